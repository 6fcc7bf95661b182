"""A model's terms as short vectors, on which any sub-model is solved without the rows.

Every sub-model has the intercept, and works out its own rank. Sums of squares are parts of the total, so
that a gain is a rise in R². An interaction never enters without its *margins*, the terms that it contains;
that is what keeps every answer free of the columns' origins and the factors' reference levels.
"""

from __future__ import annotations

from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from slopewise.design.frame import Mask
from slopewise.inference.fit import Fit
from slopewise.moments.plan import Indices
from slopewise.moments.rows import response_units
from slopewise.moments.submodels import alias_parts
from slopewise.moments.ties import column_noise, exact_ties
from slopewise.sources.base import Floats

Terms = frozenset[int]

_LEAST_MISS, _MOST_MISS = (
    1e-12,
    1e-4,
)  # Bounds on what rounding may leave of a unit vector that others determine.
_PANEL = 32


@dataclass(frozen=True, eq=False)
class Space:
    vectors: Floats  # One row for each centred column, of length 1 or 0, and last the response.
    tolerance: Floats  # A column is dependent if no more is left of it; 0 if it is in no exact relation.
    floor: float  # An RSS up to this is an exact fit.
    columns: Sequence[range]  # Of each term.
    margins: Sequence[Terms]
    labels: Sequence[str]
    rows: int

    @classmethod
    def of(cls, fit: Fit) -> Space:
        """The space of a fit that has an intercept."""
        terms, layout, solution = fit.design.terms, fit.layout, fit.solution
        products = [index for index, term in enumerate(terms) if len(term.variables) > 1]
        margins = [Terms()] * len(terms)
        for index in products:
            margins[index] = Terms(
                k for k, each in enumerate(terms) if each.variables < terms[index].variables
            )

        noise = column_noise(fit.moments, fit.solution)
        root, slack = _with_exact_relations(fit, noise)
        _unshift_powers(fit, margins, root)
        residual = solution.residual_norm / response_units(fit.moments.basis)[1]
        vectors = np.zeros((root.shape[1] - 1, len(root)))
        vectors[:, :-1], vectors[-1, -1] = root[1:, 1:].T, residual
        lengths = np.linalg.norm(vectors, axis=1)
        lengths[lengths == 0] = 1.0
        vectors /= lengths[:, None]

        miss = np.clip(
            (noise[-1] + np.abs(solution.shifted) @ noise[:-1]) / lengths[-1], _LEAST_MISS, _MOST_MISS
        )
        is_exact = vectors[-1, -1] <= miss
        vectors[-1, -1] *= not is_exact
        least = _LEAST_MISS * min(100, len(solution.slack))  # Relations combine, and so do their errors.
        tolerance = np.clip(4 * slack[1:] / lengths[:-1], least, _MOST_MISS) * (slack[1:] > 0)
        columns = [range(each.start - 1, each.stop - 1) for each in layout.term_columns]
        labels = [term.label for term in terms]
        return cls(vectors, tolerance, float(4 * miss) ** 2 * is_exact, columns, margins, labels, fit.nobs)

    @cached_property
    def everything(self) -> Terms:
        return Terms(range(len(self.columns)))

    @cached_property
    def containing(self) -> list[Terms]:
        """For each term, those whose margin it is."""
        found: list[list[int]] = [[] for _ in self.columns]
        for term, margins in enumerate(self.margins):
            for margin in margins:
                found[margin].append(term)
        return list(map(Terms, found))

    @cached_property
    def widths(self) -> Indices:
        return np.array([len(each) for each in self.columns], dtype=np.intp)

    @cached_property
    def starts(self) -> Indices:
        return np.array([each.start for each in self.columns], dtype=np.intp)

    def columns_of(self, terms: Iterable[int]) -> list[int]:
        return [column for term in terms for column in self.columns[term]]

    def others(self, term: int) -> Terms:
        """What a term is tested against in a type II table."""
        return self.everything - self.containing[term] - {term}

    def containing_any(self, terms: Terms) -> Terms:
        return Terms().union(*(self.containing[term] for term in terms)) - terms

    def with_margins(self, terms: Collection[int]) -> Terms:
        return Terms(terms).union(*(self.margins[term] for term in terms))

    def settled(self, rss: float) -> float:
        return rss if rss > self.floor else 0.0


def _with_exact_relations(fit: Fit, noise: Floats) -> tuple[Floats, Floats]:
    """The shifted columns with rounding taken out of their relations, and how far each may still be off."""
    solution = fit.solution
    root = solution.factor.copy()
    if solution.kept.all():
        return root, np.zeros(len(solution.kept))
    null = exact_ties(fit.moments, fit.solution)
    aliased = np.flatnonzero(~solution.kept)
    root[:, aliased] -= root[:, :-1] @ null / null[aliased, np.arange(len(aliased))]
    size = np.abs(null)
    slack = np.divide(noise[:-1] @ size, size, out=np.zeros_like(size), where=size > 0).max(axis=1)
    is_tied = size.any(axis=1) | alias_parts(fit.moments, solution, unshifted=True).any(axis=1)
    return root, np.maximum(slack, np.finfo(float).tiny) * is_tied


def _unshift_powers(fit: Fit, margins: Sequence[Terms], root: Floats) -> None:
    """A shifted I(x^2) holds some of x, which is no margin of it, so it must stand as the user wrote it."""
    unshift = fit.moments.columns.unshift(fit.moments.basis, exact=False)
    owners = [column.term for column in fit.layout.columns]
    places, columns = np.nonzero(unshift.extra.hi[:, :-1])
    pairs = {(owners[row], owners[column]) for row, column in zip(unshift.rows[places], columns, strict=True)}
    terms = {term for lower, term in pairs if lower not in (-1, term) and lower not in margins[term]}
    if terms:
        own = [column for term in terms for column in fit.layout.term_columns[term]]
        root[:, own] = unshift.undone(root)[:, own]


def orthonormal(vectors: Floats, tolerance: Floats) -> tuple[Floats, Mask]:
    """Orthonormal rows from the vectors in order, and which vectors added one. One alone keeps its sign."""
    if len(vectors) > 1 and not tolerance.any():
        return np.linalg.qr(vectors.T).Q.T, np.ones(len(vectors), dtype=bool)
    basis, kept, rank = np.empty_like(vectors), np.zeros(len(vectors), dtype=bool), 0
    for start in range(0, len(vectors), _PANEL):
        span, first = slice(start, start + _PANEL), rank
        panel = _less(vectors[span], basis[:rank])
        live = np.flatnonzero(np.einsum("ij,ij->i", panel, panel) > tolerance[span] ** 2)
        if 2 < len(live) <= vectors.shape[1]:
            axes, triangle = np.linalg.qr(panel[live].T)
            # Householder's directions hold up to the first dependent vector.
            count = int(np.cumprod(np.abs(triangle.diagonal()) > tolerance[span][live]).sum())
            basis[rank : rank + count], kept[start + live[:count]] = axes.T[:count], True
            rank, live = rank + count, live[count:]
        for place in live:
            vector = _less(panel[place], basis[first:rank])
            if (length := np.sqrt(vector @ vector)) > tolerance[start + place]:
                basis[rank], kept[start + place] = vector / length, True
                rank += 1
    return basis[:rank], kept


def _less(vectors: Floats, basis: Floats) -> Floats:
    """What the basis leaves of the vectors. The second round removes the rounding of the first."""
    for _ in range(2 if len(basis) else 0):
        vectors = vectors - (vectors @ basis.T) @ basis
    return vectors
