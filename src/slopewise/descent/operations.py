"""The functions that a typed objective may use, each with its derivative."""

import math
from collections.abc import Callable
from typing import NamedTuple


class Operation(NamedTuple):
    value: Callable[[float], float]
    slope: Callable[[float, float], float]  # Given the argument and the value.


def _overflowing(function: Callable[[float], float], odd: bool = False) -> Callable[[float], float]:
    """The function with infinity for an overflow, so that 1/(1 + exp(x)) is 0 for a large x."""

    def value(x: float) -> float:
        try:
            return function(x)
        except OverflowError:
            return math.copysign(math.inf, x) if odd else math.inf

    return value


CONSTANTS = {"pi": math.pi, "π": math.pi, "e": math.e}
SYNONYMS = {"ln": "log", "arcsin": "asin", "arccos": "acos", "arctan": "atan"}
_cosh, _sinh = _overflowing(math.cosh), _overflowing(math.sinh, odd=True)
FUNCTIONS = {
    "exp": Operation(_overflowing(math.exp), lambda _, value: value),
    "log": Operation(math.log, lambda x, _: 1 / x),
    "log2": Operation(math.log2, lambda x, _: 1 / (x * math.log(2))),
    "log10": Operation(math.log10, lambda x, _: 1 / (x * math.log(10))),
    "log1p": Operation(math.log1p, lambda x, _: 1 / (1 + x)),
    "sqrt": Operation(math.sqrt, lambda _, value: 0.5 / value),
    "abs": Operation(abs, lambda x, _: (x > 0) - (x < 0)),
    "sin": Operation(math.sin, lambda x, _: math.cos(x)),
    "cos": Operation(math.cos, lambda x, _: -math.sin(x)),
    "tan": Operation(math.tan, lambda _, value: 1 + value * value),
    "asin": Operation(math.asin, lambda x, _: 1 / math.sqrt(1 - x * x)),
    "acos": Operation(math.acos, lambda x, _: -1 / math.sqrt(1 - x * x)),
    "atan": Operation(math.atan, lambda x, _: 1 / (1 + x * x)),
    "sinh": Operation(_sinh, lambda x, _: _cosh(x)),
    "cosh": Operation(_cosh, lambda x, _: _sinh(x)),
    "tanh": Operation(math.tanh, lambda x, _: (1 / _cosh(x)) ** 2),
    "erf": Operation(math.erf, lambda x, _: 2 / math.sqrt(math.pi) * math.exp(-x * x)),
}
FUNCTIONS |= {synonym: FUNCTIONS[name] for synonym, name in SYNONYMS.items()}


def power(base: float, exponent: float) -> float:
    try:
        return math.pow(base, exponent)
    except OverflowError:
        return -math.inf if base < 0 and exponent % 2 == 1 else math.inf
