"""A formula's algebra: `(a + b)^2 - a:b` becomes a list of terms, in R's order."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import lru_cache

from slopewise.design.calls import check_variable
from slopewise.errors import SlopewiseError
from slopewise.syntax.parser import parse_formula, refusal
from slopewise.syntax.spelling import spell
from slopewise.syntax.tree import Call, Chain, Dot, Name, Negate, Node, Number, Power, walk

MAX_TERMS = 5_000

# An ordered set of terms, each a set of indices into the list of variables.
_Terms = dict[frozenset[int], None]


@dataclass(frozen=True)
class Sides:
    """A formula as parsed, before it meets any data."""

    left: Node
    right: Node
    names: tuple[str, ...]  # Every column that it mentions.
    response_names: tuple[str, ...]
    has_dot: bool


@dataclass(frozen=True)
class Formula:
    """A formula with its algebra worked out. A term is the variables that it multiplies."""

    text: str
    dot: tuple[str, ...]  # What '.' stood for.
    response: Node
    terms: tuple[tuple[Node, ...], ...]
    offsets: tuple[Node, ...]
    intercept: bool
    names: tuple[str, ...]  # The columns that it uses.

    @property
    def one_line(self) -> str:
        return " ".join(self.text.split())


def names_in(*nodes: Node) -> tuple[str, ...]:
    return tuple({part.name: None for node in nodes for part in walk(node) if isinstance(part, Name)})


def sides(text: str) -> Sides:
    if not isinstance(text, str):
        raise SlopewiseError(
            f"The formula comes first, as text such as 'y ~ x', not as {type(text).__name__}. "
            "For arrays, use fit_xy(X, y)."
        )
    return _sides(text)


@lru_cache(maxsize=128)
def _sides(text: str) -> Sides:
    left, right = parse_formula(text)
    check_variable(text, left, numeric=True)
    has_dot = any(isinstance(node, Dot) for node in walk(right))
    return Sides(left, right, names_in(left, right), names_in(left), has_dot)


def responses_of(text: str) -> list[Node]:
    """The responses of a formula, which has several if it starts like `y1 + y2 ~`."""
    left = sides(text).left
    parts = [("+", left.first), *left.rest] if isinstance(left, Chain) else []
    is_a_list = parts and all(sign == "+" and names_in(part) for sign, part in parts)
    return [part for _, part in parts] if is_a_list else [left]


@lru_cache(maxsize=128)
def expand(text: str, dot: tuple[str, ...]) -> Formula:
    """The formula's terms, with '.' standing for the columns named in `dot`."""
    parsed = sides(text)
    if len(responses_of(text)) > 1:
        problem = "This has several responses, as only fit_responses may. Use one, or put their sum in I()."
        raise refusal(text, parsed.left.position, problem)
    algebra = _Algebra(text, dot)
    found = sorted(algebra.sum([("+", parsed.right)], positive=True), key=len)
    variables = list(algebra.variables)
    terms, offsets = [], []
    for indices in found:
        term = tuple(variables[index] for index in sorted(indices))
        offset = next((node for node in term if isinstance(node, Call) and node.function == "offset"), None)
        if offset and len(term) > 1:
            raise refusal(text, offset.position, "An offset cannot be part of an interaction.")
        if term == (parsed.left,):
            raise refusal(text, term[0].position, "The response cannot also be a predictor. Remove it here.")
        if offset:
            offsets.append(offset.arguments[0])
        else:
            terms.append(term)
    if not terms and not algebra.intercept:
        raise refusal(text, parsed.right.position, "This leaves nothing to fit. Add a term or an intercept.")
    names = names_in(*(node for term in terms for node in term), *offsets, parsed.left)
    return Formula(text, dot, parsed.left, tuple(terms), tuple(offsets), algebra.intercept, names)


class _Algebra:
    def __init__(self, text: str, dot: tuple[str, ...]) -> None:
        self.text, self.dot = text, dot
        self.variables: dict[Node, int] = {}
        self.intercept = True

    def sum(self, parts: Iterable[tuple[str, Node]], positive: bool) -> _Terms:
        terms: _Terms = {}
        for sign, node in parts:
            while isinstance(node, Negate):
                sign, node = "+" if sign == "-" else "-", node.operand
            adds = (sign == "+") == positive
            if isinstance(node, Number) and node.value in (0, 1):
                self.intercept = adds == bool(node.value)
            elif sign == "+":
                terms |= self._terms(node, adds)
                self._check(terms, node)
            else:
                for term in self._terms(node, adds):
                    terms.pop(term, None)
        return terms

    def _terms(self, node: Node, positive: bool = True) -> _Terms:
        match node:
            case Chain(first, rest) if rest[0][0] in "+-":
                return self.sum([("+", first), *rest], positive)
            case Chain(first, rest):
                terms = self._terms(first)
                for operator, operand in rest:
                    left = {frozenset[int]().union(*terms): None} if operator == "/" else terms
                    right = self._terms(operand)
                    crossed = self._cross(left, right, operand)
                    terms = {":": {}, "*": terms | right, "/": terms}[operator] | crossed
                    self._check(terms, operand)
                return terms
            case Power():
                return self._power(node)
            case Dot():
                return {self._variable(Name(name)): None for name in self.dot}
            case Name() | Call():
                check_variable(self.text, node)
                return {self._variable(node): None}
            case Number():
                problem = "A number is not a term. Put arithmetic in I(), as in I(2 * x), and a name"
                raise refusal(self.text, node.position, f"{problem} like `2020` in backticks.")
        problem = "Expected a column here. Put arithmetic in I(), and an awkward name in `backticks`."
        raise refusal(self.text, node.position, problem)

    def _power(self, node: Power) -> _Terms:
        if isinstance(node.base, Name | Call):
            problem = f"In a formula '^' crosses terms, as in (a + b)^2. For a power, write I({spell(node)})."
            raise refusal(self.text, node.position, problem)
        order = node.exponent
        if not isinstance(order, Number) or order.value < 1 or not order.value.is_integer():
            raise refusal(self.text, order.position, "Expected a whole number from 1 up, as in (a + b)^2.")
        terms = base = self._terms(node.base)
        for _ in range(min(int(order.value), len(base)) - 1):
            terms = self._cross(base, terms, node)
        return terms

    def _variable(self, node: Node) -> frozenset[int]:
        return frozenset([self.variables.setdefault(node, len(self.variables))])

    def _cross(self, left: _Terms, right: _Terms, place: Node) -> _Terms:
        terms: _Terms = {}
        for first in left:
            terms.update((first | second, None) for second in right)
            self._check(terms, place)
        return terms

    def _check(self, terms: _Terms, place: Node) -> None:
        if len(terms) > MAX_TERMS:
            problem = f"This expands to over {MAX_TERMS:,} terms, which is the limit."
            raise refusal(self.text, place.position, f"{problem} Use fewer columns or interactions.")
