"""The terms that a subset search chooses among, as columns of one small matrix."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from slopewise.design.frame import Mask
from slopewise.design.terms import Coded, Design, Term
from slopewise.moments.moments import Moments
from slopewise.moments.plan import Indices
from slopewise.moments.rows import response_units
from slopewise.moments.solution import Solution
from slopewise.relevance.orthonormal import orthonormal, remainder
from slopewise.relevance.root import Root, at_unit_length, margins
from slopewise.sources.base import Floats

_INDEPENDENT, _LEAST_TOLERANCE = 1e-15, 1e-11
_EXACT_FIT = 1e-13


def prerequisites(design: Design) -> Mask:
    """(term, other): whether a term may enter only after the other.

    An interaction needs its margins. A factor's contrasts also need the term that they are contrasts to,
    which R's coding lets be another interaction.
    """
    terms, needs = design.terms, margins(design)
    coded = (index for index, term in enumerate(terms) for part in term.parts if isinstance(part, Coded))
    first_factor = next(coded, 0)
    for index, term in enumerate(terms):
        if len(term.variables) == 1:
            continue
        for node, part in zip(design.formula.terms[index], term.parts, strict=True):
            if isinstance(part, Coded) and not part.full:
                rest = term.variables - {node}
                holder = next(at for at, other in enumerate(terms) if rest <= other.variables)
                needs[index, holder] = True
                if not design.intercept and terms[holder].variables != rest and first_factor < index:
                    needs[index, first_factor] = True  # Or else this factor would get every level.
        needs[index] |= needs[needs[index]].any(axis=0)
    return needs


@dataclass(frozen=True, eq=False)
class Candidates:
    """Least squares on some terms' columns of `root` is least squares on the data."""

    root: Floats  # The intercept's column if there is one, each term's columns, and the response.
    scaled: Floats  # The centred columns, and the response, at unit length.
    norms: Floats  # Their lengths before.
    intercept: bool
    widths: Indices
    needs: Mask
    rows: int
    unit: float  # Of the response.
    tolerance: Floats  # For each term: a unit column that is this close to the span of others is aliased.
    floor: float  # Below this share of the response's variation, all fits count as exact, and so as equal.

    @classmethod
    def of(cls, moments: Moments, solution: Solution, needs: Mask) -> Candidates:
        design, spans = moments.design, moments.layout.term_columns
        root, slack, noise = Root.of(moments, solution, needs)
        widths = np.array(list(map(len, spans)), dtype=np.intp)
        # With no intercept, the first factor of any subset takes the constant's place, so each carries it.
        factors = [] if design.intercept else [t for t, term in enumerate(design.terms) if _is_factor(term)]
        if factors[1:]:
            constant = root[:, spans[factors[0]]].sum(axis=1, keepdims=True)
            root = np.insert(root, [spans[term].start for term in factors[1:]], constant, axis=1)
            widths[factors[1:]] += 1
        tolerance = np.full(len(spans), _INDEPENDENT)
        if factors[1:] or not solution.kept.all():
            tolerance = np.array([slack[span].max(initial=_LEAST_TOLERANCE) for span in spans])
        scaled, norms = at_unit_length(root, design.intercept)
        rows, unit = moments.sums.rows, response_units(moments.basis)[1]
        floor = float(max(_EXACT_FIT, noise / norms[-1] if solution.rank < rows else 0.0) ** 2)
        return cls(root, scaled, norms, design.intercept, widths, needs, rows, unit, tolerance, floor)

    @property
    def has_aliases(self) -> bool:
        return bool((self.tolerance > _INDEPENDENT).any())

    @property
    def has_idle(self) -> bool:
        """Whether some term may have no columns, or be needed as a margin though it adds no rank."""
        return not self.widths.all() or (bool(self.needs.any()) and self.has_aliases)

    @cached_property
    def owners(self) -> Indices:
        """The term of each column but the intercept and the response."""
        return np.repeat(np.arange(len(self.widths)), self.widths)

    def in_order(self, terms: Indices) -> Floats:
        """`scaled`, with the terms in another order."""
        return self.scaled[:, np.append(np.argsort(np.argsort(terms)[self.owners], kind="stable"), -1)]

    @property
    def total_norm(self) -> float:
        """The length of the centred response, in the user's units."""
        return float(self.norms[-1]) * self.unit * bool(self.scaled[:, -1].any())

    def measured(self, chosen: Mask) -> tuple[float, int]:
        """The RSS of some terms, as a share, and their rank."""
        columns = np.flatnonzero(chosen[self.owners])
        tolerance = self.tolerance[self.owners[columns]] * self.has_aliases
        basis, _ = orthonormal(self.scaled.T[columns], tolerance)
        residual = remainder(self.scaled[:, -1], basis)
        return float(residual @ residual), len(basis)

    def held_out_squares(self, chosen: Mask, rank: int, other: Candidates) -> float:
        """The sum of squared errors on other rows, of the model that some terms fit to these."""
        first, columns = int(self.intercept), np.flatnonzero(chosen[self.owners])
        left, singular, right = np.linalg.svd(self.scaled[:, columns], full_matrices=False)
        slopes = (self.scaled[:, -1] @ left[:, :rank] / singular[:rank]) @ right[:rank]
        mix = np.zeros(self.root.shape[1])
        mix[first + columns], mix[-1] = slopes * self.norms[-1] / self.norms[columns], -1.0
        if first:
            mix[0] = -(self.root[0] @ mix) / self.root[0, 0]
        errors = other.root @ mix
        return float(errors @ errors)


def _is_factor(term: Term) -> bool:
    return len(term.parts) == 1 and isinstance(term.parts[0], Coded)
