"""The functions that a formula may call, and the arguments that each takes."""

from typing import NamedTuple

import numpy as np

from slopewise.errors import quoted, suggestion
from slopewise.syntax.parser import refusal
from slopewise.syntax.spelling import spell
from slopewise.syntax.tree import Call, Chain, Dot, Name, Negate, Node, Number, Text, walk

MAX_DEGREE = 20

ELEMENTWISE: dict[str, np.ufunc] = {
    "I": np.positive,
    "log": np.log,
    "log2": np.log2,
    "log10": np.log10,
    "log1p": np.log1p,
    "exp": np.exp,
    "sqrt": np.sqrt,
    "abs": np.abs,
    "sin": np.sin,
    "cos": np.cos,
}
_WHOLE_TERM = ("C", "poly", "offset")
_FUNCTIONS = (*ELEMENTWISE, "center", "scale", *_WHOLE_TERM)
_FLAGS = {"true": True, "t": True, "false": False, "f": False}


class Polynomial(NamedTuple):
    degree: int
    raw: bool


def check_variable(text: str, variable: Node, numeric: bool = False) -> None:
    """Refuses what cannot be computed. With `numeric`, the variable must be one column of numbers."""
    for node in walk(variable):
        if isinstance(node, Call):
            problem = _problem_with(node, is_term=node is variable and not numeric)
        elif isinstance(node, Dot | Text):
            problem = "Expected a column or a number here. Put an awkward name in `backticks`."
        elif isinstance(node, Chain) and node.rest[0][0] == ":":
            problem = "':' joins terms. To multiply here, use '*'."
        else:
            continue
        if problem:
            raise refusal(text, node.position, problem)
    if not any(isinstance(node, Name) for node in walk(variable)):
        problem = "This uses no column. Put a name like `2020` in backticks."
        raise refusal(text, variable.position, problem)


def _problem_with(call: Call, is_term: bool) -> str | None:
    function, keywords = call.function, [keyword for keyword, _ in call.keywords]
    if function not in _FUNCTIONS:
        return (
            f"There is no function {quoted(function)}.{suggestion(function, _FUNCTIONS)} The functions are "
            f"{', '.join(_FUNCTIONS)}. If this is a column's name, put it in `backticks`."
        )
    if function in _WHOLE_TERM and not is_term:
        return f"{function}() must be a predictor of its own, outside any other call."
    if function == "C":
        is_column = len(call.arguments) == 1 and isinstance(call.arguments[0], Name)
        return (
            None if is_column and keywords in ([], ["ref"]) else 'Write C(column) or C(column, ref="level").'
        )
    if function == "poly":
        usage = f"Write poly(x, degree) or poly(x, degree, raw=True), with a degree from 1 to {MAX_DEGREE}."
        return None if polynomial(call) else usage
    if len(call.arguments) != 1 or keywords:
        return f"{function}() takes one argument."
    return (
        None
        if any(isinstance(node, Name) for node in walk(call)) or function in ELEMENTWISE
        else (f"{function}() needs a column.")
    )


def polynomial(call: Call) -> Polynomial | None:
    """The settings of a call of poly(), or None if they are not valid."""
    settings = dict(call.keywords)
    raw = _FLAGS.get(spell(settings.pop("raw", Name("false"))).lower())
    degrees = [*call.arguments[1:], *([settings.pop("degree")] if "degree" in settings else [])]
    match degrees:
        case [Number(degree)] if degree in range(1, MAX_DEGREE + 1) and call.arguments and not settings:
            return None if raw is None else Polynomial(int(degree), raw)
    return None


def reference_level(call: Call) -> str | None:
    """The level that C(g, ref=...) names."""
    match dict(call.keywords).get("ref"):
        case Text(level) | Name(level):
            return level
        case None:
            return None
        case Number() | Negate() as number:
            return spell(number)
        case other:
            return spell(other, backticks=False).replace(" ", "")
