"""An expression's derivatives as text to read. SymPy gets the parsed tree, and never the user's text."""

import math
from functools import reduce
from typing import Any

from slopewise.descent.expression import Expression
from slopewise.descent.operations import FUNCTIONS, SYNONYMS, power
from slopewise.syntax.tree import Call, Chain, Name, Negate, Node, Number, Power, children, walk

# Derivatives grow faster than the text, and are unreadable well before they are slow.
_MOST_NODES, _DEEPEST, _MOST_VARIABLES, _LONGEST = 150, 10, 12, 600


def derivatives(expression: Expression) -> dict[str, str]:
    """Each variable's derivative; empty if they are too long to be worth reading."""
    tree, names = expression.tree, expression.names
    if len(names) > _MOST_VARIABLES or len(list(walk(tree))) > _MOST_NODES or _depth(tree) > _DEEPEST:
        return {}
    import sympy

    try:
        function = _Builder(sympy, names).build(tree)
    except ArithmeticError, ValueError, TypeError:  # Terms cancelled, and left something like 1/0.
        return {}
    spelt = {name: _spell(sympy, function.diff(sympy.Symbol(name))) for name in names}
    return spelt if max(map(len, spelt.values())) <= _LONGEST else {}


def _depth(node: Node) -> int:
    return 1 + max(map(_depth, children(node)), default=0)


def _spell(sympy: Any, derivative: Any) -> str:
    whole = {n: sympy.Integer(n) for n in derivative.atoms(sympy.Float) if abs(n) < 1e9 and float(n) % 1 == 0}
    with sympy.evaluate(False):
        powers = {
            p: p.base ** whole[p.exp] for p in derivative.atoms(sympy.Pow) if abs(whole.get(p.exp, 0)) > 99
        }
    text: str = sympy.sstr(derivative.xreplace(whole | powers), full_prec=False)
    return text.replace("**", "^")


class _Builder:
    """Numbers stay floating point, since SymPy would work out a tower of integers exactly."""

    def __init__(self, sympy: Any, names: tuple[str, ...]) -> None:
        self._sympy, self._names = sympy, names
        sign = sympy.Function("sign")
        self._special: dict[str, Any] = {
            # SymPy's own abs allows for complex numbers, which clutters its derivative.
            "abs": type("abs", (sympy.Function,), {"fdiff": lambda call, _=1: sign(call.args[0])}),
            "log2": lambda x: sympy.log(x, 2),
            "log10": lambda x: sympy.log(x, 10),
            "log1p": lambda x: sympy.log(1 + x),
        }

    def build(self, node: Node) -> Any:
        sympy = self._sympy
        match node:
            case Number(value):
                return sympy.Float(value)
            case Name(name):
                return sympy.Symbol(name) if name in self._names else sympy.E if name == "e" else sympy.pi
            case Negate(operand):
                return -self.build(operand)
            case Power(base, exponent):
                left, right = self.build(base), self.build(exponent)
                if left.is_number and right.is_number:
                    return self._finite(power(float(left), float(right)))
                return left**right
            case Chain(first, rest):
                return reduce(self._join, rest, self.build(first))
        assert isinstance(node, Call)
        name, argument = SYNONYMS.get(node.function, node.function), self.build(node.arguments[0])
        if argument.is_number:
            return self._finite(FUNCTIONS[name].value(float(argument)))
        return (self._special.get(name) or getattr(sympy, name))(argument)

    def _join(self, left: Any, link: tuple[str, Node]) -> Any:
        sign, right = link[0], self.build(link[1])
        if sign in "+-":
            return left + right if sign == "+" else left - right
        return left * right if sign == "*" else left / right

    def _finite(self, value: float) -> Any:
        if not math.isfinite(value):
            raise OverflowError
        return self._sympy.Float(value)
