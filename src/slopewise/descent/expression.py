"""An objective typed as mathematics, flattened to a list of floating-point operations.

The list runs forwards for the value and backwards, by the chain rule, for the exact gradient. Both take
time in proportion to the text, however many variables it has.
"""

import math
import operator
import re
from collections.abc import Callable, Collection

import numpy as np

from slopewise.descent.operations import CONSTANTS, FUNCTIONS, power
from slopewise.descent.points import Vector
from slopewise.errors import SlopewiseError, quoted, suggestion
from slopewise.syntax.parser import parse_math, refusal
from slopewise.syntax.tree import Call, Chain, Name, Negate, Node, Number, Power, walk

_Slope = Callable[[float, float, float], float]  # Given both operands and the result.
_Rule = tuple[Callable[[float, float], float], _Slope, _Slope]

_OPERATORS: dict[str, _Rule] = {
    "+": (operator.add, lambda a, b, r: 1.0, lambda a, b, r: 1.0),
    "-": (operator.sub, lambda a, b, r: 1.0, lambda a, b, r: -1.0),
    "*": (operator.mul, lambda a, b, r: b, lambda a, b, r: a),
    "/": (operator.truediv, lambda a, b, r: 1 / b, lambda a, b, r: -r / b),
    "^": (power, lambda a, b, r: b and b * power(a, b - 1), lambda a, b, r: r and r * math.log(a)),
}


class Expression:
    """`named` are the names that have a starting value, which makes even `e` a variable."""

    def __init__(self, text: str, named: Collection[str] = ()) -> None:
        if not text.strip():
            raise SlopewiseError("There is nothing to minimise. Give a function, such as 'x^2/2 - 2x'.")
        self.text = text = _without_title(text)
        self._named = named
        self.tree = parse_math(text, FUNCTIONS)
        uses = [node for node in walk(self.tree) if isinstance(node, Name) and self._is_variable(node)]
        self.positions = {node.name: node.position for node in reversed(uses)}
        self.names = tuple(sorted(self.positions, key=_natural_order))
        self._slots = {name: slot for slot, name in enumerate(self.names)}
        self._numbers = [0.0] * len(self.names)  # Variables first, then constants and results.
        self._varies = [True] * len(self.names)
        self._steps: list[tuple[_Rule, int, int, int]] = []
        self._result = self._compile(self.tree)
        if not self.names:
            raise SlopewiseError(f"{quoted(text)} has no variable to adjust. Use one, as in 'x^2/2 - 2x'.")

    def __reduce__(self) -> tuple[type, tuple[str, tuple[str, ...]]]:
        return Expression, (self.text, self.names)

    def value(self, x: Vector) -> float:
        try:
            return self._forwards(x)[self._result]
        except ArithmeticError, ValueError:
            return math.nan

    def gradient(self, x: Vector) -> Vector:
        slopes, varies = [0.0] * len(self._numbers), self._varies
        slopes[self._result] = 1.0
        try:
            numbers = self._forwards(x)
            for (_, by_left, by_right), left, right, result in reversed(self._steps):
                if slope := slopes[result]:
                    operands = numbers[left], numbers[right], numbers[result]
                    if varies[left]:
                        slopes[left] += slope * by_left(*operands)
                    if varies[right]:
                        slopes[right] += slope * by_right(*operands)
        except ArithmeticError, ValueError:
            return np.full(x.shape, math.nan)
        return np.array(slopes[: len(self.names)]).reshape(x.shape)

    def _forwards(self, x: Vector) -> list[float]:
        numbers = self._numbers.copy()
        numbers[: len(self.names)] = x.ravel().tolist()
        for rule, left, right, result in self._steps:
            numbers[result] = rule[0](numbers[left], numbers[right])
        return numbers

    def _is_variable(self, node: Name) -> bool:
        name = node.name
        if name in self._named:
            return True
        if name in FUNCTIONS:
            raise refusal(self.text, node.position, f"{name} needs brackets, as in {name}(x).")
        if len(name) > 1 and name.isalpha() and name not in CONSTANTS:
            called = self.text.startswith("(", node.position + len(name))
            if called:
                hint = suggestion(name, FUNCTIONS) or f" Use one of: {', '.join(FUNCTIONS)}."
                problem = f"There is no function {quoted(name)}.{hint} To multiply, write '*'."
                raise refusal(self.text, node.position, problem)
        return name not in CONSTANTS

    def _compile(self, node: Node) -> int:
        """The slot that will hold the node's value."""
        match node:
            case Number(value):
                return self._store(value)
            case Name(name):
                return self._slots[name] if name in self._slots else self._store(CONSTANTS[name])
            case Negate(operand):
                return self._apply(_OPERATORS["*"], self._store(-1.0), self._compile(operand), node)
            case Power(base, exponent):
                return self._apply(_OPERATORS["^"], self._compile(base), self._compile(exponent), node)
            case Chain(first, rest):
                slot = self._compile(first)
                for sign, operand in rest:
                    slot = self._apply(_OPERATORS[sign], slot, self._compile(operand), operand)
                return slot
            case Call(function, (argument,), ()):
                value_of, slope_of = FUNCTIONS[function]
                rule: _Rule = (lambda a, _: value_of(a), lambda a, _, r: slope_of(a, r), lambda *_: 0.0)
                return self._apply(rule, self._compile(argument), self._store(0.0), node)
        raise refusal(self.text, node.position, "This function takes one argument. Remove the others.")

    def _store(self, value: float, varies: bool = False) -> int:
        self._numbers.append(value)
        self._varies.append(varies)
        return len(self._numbers) - 1

    def _apply(self, rule: _Rule, left: int, right: int, node: Node) -> int:
        if self._varies[left] or self._varies[right]:
            self._steps.append((rule, left, right, result := self._store(0.0, varies=True)))
            return result
        try:
            value = rule[0](self._numbers[left], self._numbers[right])
        except ArithmeticError, ValueError:
            value = math.nan
        if not math.isfinite(value):
            problem = "is not a real number" if math.isnan(value) else "is too large a number"
            raise refusal(self.text, node.position, f"This part {problem}. Change it.")
        return self._store(value)


def _without_title(text: str) -> str:
    """The right side of "f(x) = ..." or "y = ...". An equation to solve, such as "x = cos(x)", is kept."""
    titled = re.fullmatch(r"\s*([^\W\d]\w*)\s*(?:\([\w\s,]*\)\s*)?=([^=]*)", text)
    if titled is None or titled[1] in FUNCTIONS or titled[1] in re.findall(r"[^\W\d]\w*", titled[2]):
        return text
    return titled[2].strip()


def _natural_order(name: str) -> list[tuple[int, str]]:
    """x2 before x10."""
    pieces = re.split(r"([0-9]+)", name)
    return [(len(piece) * (index % 2), piece) for index, piece in enumerate(pieces)]
