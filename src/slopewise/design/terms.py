"""A formula bound to the kinds of its columns.

Every design column is a *monomial* of numeric *inputs*, times the indicator of a *cell* of factor levels.
An input is a column or a transform of columns. Powers and products stay symbolic, so that they can be
formed later from shifted values, without rounding.
"""

import copy
import math
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, lru_cache
from typing import Any, NamedTuple, cast

from slopewise.design.calls import MAX_DEGREE, polynomial, reference_level
from slopewise.design.formula import Formula, expand, names_in
from slopewise.design.orthogonal import Recurrence
from slopewise.errors import SlopewiseError, quoted
from slopewise.sources.base import Column, Kind
from slopewise.syntax.spelling import backticked, spell
from slopewise.syntax.tree import Call, Chain, Name, Node, Number, Power

MAX_COLUMNS = 5_000

Monomial = tuple[int, ...]  # Sorted indices of inputs, repeated for powers.


class TooWide(SlopewiseError):
    """The design has more columns than the limit."""


class Input(NamedTuple):
    node: Node
    degree: int = 0  # Which of poly()'s orthogonal columns this is.


class Factor(NamedTuple):
    label: str
    column: Column
    reference: str | None


class Coded(NamedTuple):
    """A factor in a term: with a column for every level, or for all but the reference."""

    factor: int
    full: bool


class Numeric(NamedTuple):
    """A numeric variable in a term. Only poly() has more than one column."""

    names: tuple[str, ...]
    monomials: tuple[Monomial, ...]


class Required(NamedTuple):
    """A column outside the formula, such as the clusters, without which a row is dropped."""

    name: str
    as_labels: bool


class Term(NamedTuple):
    label: str  # To read: no backticks.
    text: str  # To paste into a formula.
    variables: frozenset[Node]  # A term contains another if these are a superset of the other's.
    parts: tuple[Coded | Numeric, ...]


@dataclass(frozen=True, eq=False)
class Design:
    formula: Formula
    columns: tuple[Column, ...]  # Named as the formula names them.
    weights: str | None
    required: tuple[Required, ...]
    terms: tuple[Term, ...]
    inputs: tuple[Input, ...]
    factors: tuple[Factor, ...]
    response: int  # The input that holds the response, less any offsets.
    weight: int | None  # The input that holds the weights.
    learned: Mapping[str, Recurrence] = field(default_factory=dict)

    def with_learned(self, learned: Mapping[str, Recurrence]) -> Design:
        if not learned:
            return self
        design = replace(self, learned=learned)
        vars(design)["_bare"] = self
        return design

    @property
    def bare(self) -> Design:
        """The design before it learned anything. What is worked out from that serves every fit."""
        return cast(Design, vars(self).get("_bare", self))

    @property
    def intercept(self) -> bool:
        return self.formula.intercept

    @property
    def response_label(self) -> str:
        return spell(self.formula.response, backticks=False)

    @cached_property
    def label_names(self) -> tuple[str, ...]:
        """The columns read as labels: the factors', then the required ones."""
        required = (name for name, as_labels in self.required if as_labels)
        return (*(factor.column.name for factor in self.factors), *required)

    @cached_property
    def single(self) -> tuple[bool, ...]:
        """Which inputs come from float32 columns."""
        names = {column.name for column in self.columns if column.single}
        return tuple(bool(names and names.intersection(names_in(node))) for node, _ in self.inputs)

    def check_width(self, level_counts: Sequence[int]) -> None:
        """Refuses a design of more than MAX_COLUMNS columns, given so many levels of each factor."""
        widths = [
            math.prod(
                max(0, level_counts[part.factor] - (not part.full))
                if isinstance(part, Coded)
                else len(part.names)
                for part in term.parts
            )
            for term in self.terms
        ]
        if self.intercept + sum(widths) <= MAX_COLUMNS:
            return
        message = f"The model needs over {MAX_COLUMNS:,} columns, which is the limit. "
        widest = self.terms[widths.index(max(widths))]
        factors = [part.factor for part in widest.parts if isinstance(part, Coded)]
        if not factors:
            raise TooWide(message + "Use fewer terms.")
        culprit = max(factors, key=level_counts.__getitem__)
        name = self.factors[culprit].column.name
        raise TooWide(
            f"{message}The column {quoted(name)} has at least {level_counts[culprit]:,} levels, and each "
            f"takes a column in {quoted(widest.label)}. If it is an id, leave it out with "
            f"'- {backticked(name)}'."
        )


@lru_cache(maxsize=128)
def build_design(
    text: str,
    dot: tuple[str, ...],
    columns: tuple[Column, ...],
    weights: str | None,
    required: tuple[Required, ...],
) -> Design:
    formula = expand(text, dot)
    binder = _Binder({column.name: column for column in columns})
    terms = binder.terms(formula)
    target = formula.response
    if formula.offsets:
        target = Chain(target, tuple(("-", offset) for offset in formula.offsets))
    response = binder.input(target)
    weight = None if weights is None else binder.input(Name(weights))
    # Columns inside transforms are inputs too, so that their gaps are counted and their ranges known.
    watched = [name for name, as_labels in required if not as_labels]
    for name in (*names_in(*(node for node, _ in binder.inputs)), *watched):
        binder.input(Name(name))
    factors = tuple(binder.factors.values())
    design = Design(
        formula, columns, weights, required, terms, tuple(binder.inputs), factors, response, weight
    )
    design.check_width([2] * len(factors))
    return design


class _Binder:
    def __init__(self, columns: Mapping[str, Column]) -> None:
        self.columns = columns
        self.inputs: dict[Input, int] = {}
        self.factors: dict[Node, Factor] = {}

    def terms(self, formula: Formula) -> tuple[Term, ...]:
        """R's coding: a factor has contrasts if the rest of its term lies within an earlier term.

        Without an intercept, the first factor has a column for every level.
        """
        terms = []
        holders: defaultdict[Node, set[int]] = defaultdict(set)
        needs_constant = not formula.intercept
        for number, variables in enumerate(formula.terms):
            parts: list[Coded | Numeric] = []
            for node in variables:
                factor = self._factor(node)
                if factor is None:
                    parts.append(self._numeric(node))
                    continue
                others = [holders[other] for other in variables if other is not node]
                full = needs_constant or (bool(others) and not set.intersection(*others))
                needs_constant = False
                parts.append(Coded(factor, full))
            for node in variables:
                holders[node].add(number)
            label, text = (":".join(spell(node, ticks) for node in variables) for ticks in (False, True))
            terms.append(Term(label, text, frozenset(variables), tuple(parts)))
        return tuple(terms)

    def _factor(self, node: Node) -> int | None:
        match node:
            case Name(name) if self.columns[name].kind in (Kind.TEXT, Kind.BOOLEAN):
                reference = None
            case Call("C", (Name(name),)):
                reference = reference_level(node)
            case _:
                return None
        self.factors.setdefault(node, Factor(spell(node, backticks=False), self.columns[name], reference))
        return list(self.factors).index(node)

    def _numeric(self, node: Node) -> Numeric:
        label = spell(node, backticks=False)
        if not (isinstance(node, Call) and node.function == "poly" and (settings := polynomial(node))):
            return Numeric((label,), (self._monomial(node),))
        degrees = range(1, settings.degree + 1)
        if settings.raw:
            base = self.input(node.arguments[0])
            monomials = [(base,) * degree for degree in degrees]
        else:
            monomials = [(self.input(node, degree),) for degree in degrees]
        return Numeric(tuple(f"{label}[{degree}]" for degree in degrees), tuple(monomials))

    def _monomial(self, node: Node) -> Monomial:
        powers = _powers(node)
        if powers.total() > MAX_DEGREE:
            return (self.input(node),)
        return product((self.input(base),) * power for base, power in powers.items())

    def input(self, node: Node, degree: int = 0) -> int:
        if isinstance(node, Name) and self.columns[node.name].kind is Kind.TEXT:
            raise SlopewiseError(
                f"The column {quoted(node.name)} holds text, but the response, the weights and anything "
                "inside a function must be numbers. Use another column there, or code this one as numbers."
            )
        return self.inputs.setdefault(Input(node, degree), len(self.inputs))


def copy_with[T](original: T, **attributes: Any) -> T:
    twin = copy.copy(original)
    vars(twin).update(attributes)
    return twin


def product(monomials: Iterable[Monomial]) -> Monomial:
    return tuple(sorted(index for monomial in monomials for index in monomial))


def _powers(node: Node) -> Counter[Node]:
    """An expression as a product of whole powers of simpler ones."""
    match node:
        case Call("I", (inner,)):
            return _powers(inner)
        case Power(base, Number(exponent)) if exponent in range(1, MAX_DEGREE + 1):
            return Counter({part: power * int(exponent) for part, power in _powers(base).items()})
        case Chain(first, rest) if all(
            sign == "*" and names_in(part) for sign, part in [("*", first), *rest]
        ):
            return sum((_powers(part) for _, part in rest), _powers(first))
    return Counter([node])
