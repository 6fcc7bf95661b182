"""A model's terms as short vectors: the space in which `explain` tests sub-models.

Every sub-model has the intercept, and works out its own rank. Sums of squares are parts of the total, so
that a gain is a rise in R². An interaction never enters without its *margins*, the terms that it contains;
that is what keeps every answer free of the columns' origins and the factors' reference levels.
"""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from slopewise.design.frame import Mask
from slopewise.inference.fit import Fit
from slopewise.moments.plan import Indices
from slopewise.relevance.root import LEAST_MISS, MOST_MISS, Root, at_unit_length, margins
from slopewise.sources.base import Floats

Terms = frozenset[int]


@dataclass(frozen=True, eq=False)
class Space:
    vectors: Floats  # One row for each centred column, of length 1 or 0, and last the response.
    tolerance: Floats  # A column is dependent if no more is left of it; 0 if it is in no exact relation.
    floor: float  # An RSS up to this is an exact fit.
    columns: Sequence[range]  # Of each term.
    margins: Sequence[Terms]
    containing: Sequence[Terms]  # For each term, those whose margin it is.
    labels: Sequence[str]
    rows: int

    @classmethod
    def of(cls, fit: Fit) -> Space:
        """The space of a fit that has an intercept."""
        contains = margins(fit.design)
        root = Root.of(fit.moments, fit.solution, contains)
        scaled, lengths = at_unit_length(root.matrix, intercept=True)
        miss = min(max(root.noise / lengths[-1], LEAST_MISS), MOST_MISS)
        is_exact = scaled[-1, -1] <= miss
        scaled[-1, -1] *= not is_exact
        return cls(
            vectors=np.ascontiguousarray(scaled.T),
            tolerance=root.tolerance[1:],
            floor=float(4 * miss) ** 2 * is_exact,
            columns=[range(each.start - 1, each.stop - 1) for each in fit.layout.term_columns],
            margins=list(map(_terms_in, contains)),
            containing=list(map(_terms_in, contains.T)),
            labels=[term.label for term in fit.design.terms],
            rows=fit.nobs,
        )

    @cached_property
    def everything(self) -> Terms:
        return Terms(range(len(self.columns)))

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


def _terms_in(mask: Mask) -> Terms:
    return Terms(mask.nonzero()[0].tolist())
