"""F tests of adding terms to a sub-model, with a bound on how much each could add."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from slopewise.design.frame import Mask
from slopewise.inference.distributions import critical_t, f_p
from slopewise.moments.plan import Indices
from slopewise.sources.base import Floats

ALPHA = 0.05


@dataclass(frozen=True, eq=False)
class Evidence:
    """Several tests, one in each place. A test with no residual degrees of freedom is NaN throughout."""

    gain: Floats  # The fall in RSS.
    rank: Indices  # The rank added.
    rss: Floats  # What is left afterwards.
    df: Indices  # Residual degrees of freedom afterwards.

    @classmethod
    def gathered(cls, count: int, parts: Iterable[tuple[list[int], Evidence]]) -> Evidence:
        """Tests that were made in groups, each put in its place. Places left over show nothing."""
        whole = cls(np.zeros(count), np.zeros(count, np.intp), np.zeros(count), np.zeros(count, np.intp))
        for places, part in parts:
            whole.gain[places], whole.rank[places] = part.gain, part.rank
            whole.rss[places], whole.df[places] = part.rss, part.df
        return whole

    @classmethod
    def between(cls, rss: Floats, df: Indices, larger_rss: Floats, larger_df: Indices) -> Evidence:
        """The tests of smaller models against larger ones."""
        rank = df - larger_df
        return cls(np.maximum(rss - larger_rss, 0.0) * (rank > 0), rank, larger_rss, larger_df)

    def __getitem__(self, places: list[int]) -> Evidence:
        return Evidence(self.gain[places], self.rank[places], self.rss[places], self.df[places])

    @property
    def before(self) -> Floats:
        return self.gain + self.rss

    @cached_property
    def _is_empty(self) -> Mask:
        return np.asarray((self.rank < 1) | (self.before == 0))

    def _unless_empty(self, values: Floats, otherwise: float) -> Floats:
        return np.where(self.df < 1, np.nan, np.where(self._is_empty, otherwise, values))

    @cached_property
    def wald(self) -> Floats:
        """F times the rank added."""
        with np.errstate(divide="ignore", invalid="ignore"):
            return self._unless_empty(self.gain * self.df / self.rss, 0.0)

    @cached_property
    def f(self) -> Floats:
        return self.wald / np.maximum(self.rank, 1)

    @cached_property
    def p(self) -> Floats:
        return self._unless_empty(f_p(self.f, self.rank, self.df), 1.0)

    @cached_property
    def bound(self) -> Floats:
        """An upper confidence bound on the size of the partial correlation."""
        distinct, places = np.unique(self.df, return_inverse=True)
        return self.bound_at(critical_t(1 - ALPHA, distinct)[places])

    def bound_at(self, t: Floats) -> Floats:
        """That bound, if it lies `t` classical standard errors beyond the estimate."""
        noncentrality = np.maximum(t**2, (np.sqrt(self.wald) + t) ** 2 - self.rank + 1)
        return self._unless_empty((1 + self.df / noncentrality) ** -0.5, 0.0)

    @property
    def correlation(self) -> Floats:
        """The size of the partial correlation; NaN where the term or the response has nothing left."""
        with np.errstate(invalid="ignore"):
            return np.where(self._is_empty, np.nan, np.sqrt(self.gain / self.before))

    def interval(self, level: float, widening: Floats | float = 1.0) -> tuple[Floats, Floats]:
        """Fisher's interval for `correlation`, less the part that several columns get by chance."""
        with np.errstate(divide="ignore", invalid="ignore"):
            centre = np.arctanh(self.correlation)
            half = critical_t(level, np.inf) * widening / np.sqrt(np.where(self.df > 1, self.df - 1, np.nan))
            ends, chance = np.array([centre - half, centre + half]), (self.rank - 1) / self.df
            odds = np.maximum(np.sinh(np.maximum(ends, 0)) ** 2 - chance, [0 * half, np.sinh(half) ** 2])
            lower, upper = np.where(self.rank > 1, (1 + 1 / odds) ** -0.5, np.tanh(ends))
        return lower, upper

    def is_dispensable(self, small: float) -> Mask:
        return (self.bound < small) | (self.p >= ALPHA)

    def is_covered(self, small: float, base_gain: Floats | float) -> Mask:
        """Whether a term is dispensable, and has surely lost over half of the gain that it began with."""
        return self.is_dispensable(small) & (self.bound**2 * self.before < base_gain / 2)


def holm(p: Floats) -> Floats:
    """Holm's adjusted p-values. A NaN counts as a test that found nothing, and stays NaN."""
    order = np.argsort(p)
    adjusted = np.empty(len(p))
    adjusted[order] = np.minimum(np.maximum.accumulate(p[order] * np.arange(len(p), 0, -1)), 1.0)
    return adjusted
