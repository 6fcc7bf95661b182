"""A formula's arithmetic, carried out on one block's columns."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from slopewise.design.calls import ELEMENTWISE
from slopewise.design.formula import names_in
from slopewise.design.orthogonal import Recurrence
from slopewise.sources.base import Floats
from slopewise.syntax.spelling import spell
from slopewise.syntax.tree import Call, Chain, Name, Negate, Node, Number, Power

_OPERATORS = {"+": np.add, "-": np.subtract, "*": np.multiply, "/": np.divide}


class Evaluator:
    def __init__(self, columns: Mapping[str, NDArray[Any]], learned: Mapping[str, Recurrence]) -> None:
        self._columns, self._learned = columns, learned
        self._polynomials: dict[Node, list[Floats]] = {}

    def __call__(self, node: Node, degree: int = 0) -> NDArray[Any]:
        """An expression's values: NaN only where a cell is missing, and infinite where they are undefined."""
        if isinstance(node, Name):
            return self._columns[node.name]
        with np.errstate(all="ignore"):
            values = self._polynomial(node)[degree - 1] if degree else self._value(node)
        undefined = np.isnan(values)
        if undefined.any():
            for name in names_in(node):
                undefined &= ~np.isnan(self._columns[name])
            values = np.where(undefined, np.inf, values)
        return np.asarray(values)

    def _polynomial(self, call: Node) -> list[Floats]:
        assert isinstance(call, Call)
        if call not in self._polynomials:
            self._polynomials[call] = self._learned[spell(call)].polynomials(self._value(call.arguments[0]))
        return self._polynomials[call]

    def _value(self, node: Node) -> Any:
        match node:
            case Name(name):
                return self._columns[name].astype(np.float64, copy=False)
            case Number(value):
                return np.float64(value)
            case Negate(operand):
                return -self._value(operand)
            case Power(base, exponent):
                return self._value(base) ** self._value(exponent)
            case Chain(first, rest):
                result = self._value(first)
                for operator, operand in rest:
                    result = _OPERATORS[operator](result, self._value(operand))
                return result
            case Call("center", (argument,)):
                return self._learned[spell(node)].centred(self._value(argument))
            case Call("scale", (argument,)):
                return self._learned[spell(node)].scaled(self._value(argument))
            case Call(function, (argument,)):
                return ELEMENTWISE[function](self._value(argument))
        raise AssertionError(f"{node} passed the formula's checks")
