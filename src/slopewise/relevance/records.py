"""What the subset searches share: their limits, and the best subsets that any of them has found."""

from typing import Any, NamedTuple

import numpy as np

from slopewise.design.frame import Mask
from slopewise.relevance.candidates import Candidates

BETTER = 1 - 1e-11  # A record must be beaten by more than rounding, so that ties prune.
PER_TERM = 1e-10  # Among models of one rank and fit, this favours that with fewer terms.


class Limits(NamedTuple):
    kept: Mask
    most_terms: int
    most_rank: int  # For the criterion's choice, not counting the intercept.
    surcharge: float = 0.0  # Added to the criterion's own penalty.
    penalty: float | None = None  # The criterion's, for each coefficient.
    searches: int = 1  # How many like this one share the cost of loading Numba.


class Records(NamedTuple):
    """The best subset so far of each size and, in the last place, by the criterion."""

    best: Any  # The RSS; last, the RSS times `growth`. 0 for a size that is not wanted.
    rss: Any
    rank: Any
    members: Any  # (places, terms)
    growth: Any  # The criterion's penalty for each rank, as a factor.
    floor: float  # Every RSS below this counts as equal to it.

    @classmethod
    def none(cls, candidates: Candidates, limits: Limits) -> Records:
        terms = len(candidates.widths)
        sizes, ranks = np.arange(terms + 2), np.arange(len(candidates.owners) + terms + 2)
        best = np.where((limits.kept.sum() <= sizes) & (sizes <= limits.most_terms), np.inf, 0.0)
        best[-1] = 0.0 if limits.penalty is None else np.inf
        growth = np.exp(((limits.penalty or 0.0) + limits.surcharge) * np.minimum(ranks / candidates.rows, 1))
        growth[ranks > min(limits.most_rank, candidates.rows - candidates.intercept - 1)] = np.inf
        if not candidates.intercept:  # Then no terms make no model.
            best[0], growth[0] = 0.0, np.inf
        rss, rank = np.full(terms + 2, np.nan), np.zeros(terms + 2, dtype=np.intp)
        return cls(best, rss, rank, np.zeros((terms + 2, terms), dtype=bool), growth, candidates.floor)


def enter(records: Records, terms: Any, rss: float, rank: int) -> None:
    """Keeps a subset wherever it breaks a record. Numba compiles this too."""
    fit = max(rss, records.floor)
    score = fit * records.growth[rank] * (1 + PER_TERM * len(terms))
    for place, value in ((len(terms), fit), (len(records.best) - 1, score)):
        if value < BETTER * records.best[place]:
            records.best[place], records.rss[place], records.rank[place] = value, rss, rank
            for term in range(records.members.shape[1]):
                records.members[place, term] = False
            for term in terms:
                records.members[place, term] = True
