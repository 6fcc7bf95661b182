"""The best subset of each size and by a criterion, within a budget of work, and which are proven.

Three searches add to the same records. The `sieve` goes first, and settles most problems. Forward steps and
swaps then give good subsets, whether or not a proof follows. Last comes the compiled `walk`, which suits
many terms, and columns so correlated that the best order of the terms differs from branch to branch.
"""

from __future__ import annotations

from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from slopewise.design.frame import Mask
from slopewise.moments.plan import Indices
from slopewise.relevance.candidates import Candidates
from slopewise.relevance.records import Limits, Records, enter
from slopewise.relevance.sieve import Sieve
from slopewise.relevance.stepwise import Stepper
from slopewise.sources.base import Floats
from slopewise.sources.progress import Advance

if TYPE_CHECKING:
    from slopewise.relevance.walk import Walk

# Work is counted, not timed, so that the answer is the same on every machine.
OPERATIONS_PER_SECOND = 1.25e9
_BEFORE_STEPS = 1e8  # A search that ends this soon needs no head start from forward steps.
_LEAST_STEPS = 1e9  # Forward steps may always do this much, so that any budget gives a useful answer.
_LOADING_NUMBA = 3e8
_FOR_SMALL_SIZES = 0.2  # The share of the budget that is held back for them.
_MOST_CELLS = 2**27


class Subsets(NamedTuple):
    """A row for each size and, last, for the criterion's choice. The RSS is NaN where there is none."""

    members: Mask
    rss: Floats  # As a share of the response's variation.
    rank: Indices
    proven: Mask
    work: float


def best_subsets(candidates: Candidates, limits: Limits, budget: float, advance: Advance) -> Subsets:
    """Searches for about `budget` operations at most, reporting them to `advance`."""
    run, size = _Run(candidates, limits, advance), candidates.scaled.shape[1]
    may_branch = budget > 0 and (len(limits.kept) + 2) * size * size <= _MOST_CELLS
    main, patience = (1 - _FOR_SMALL_SIZES) * budget, _LOADING_NUMBA / limits.searches
    sieve = Sieve(candidates, limits, run.records) if may_branch and Sieve.takes(candidates) else None
    if sieve and run.settles(sieve, min(main, patience, _BEFORE_STEPS)):
        return run.outcome()
    lateness = run.step_forward(max(budget, _LEAST_STEPS))
    if sieve and run.settles(sieve, main if sieve.is_best() else min(main, patience)):
        return run.outcome()
    if may_branch and not (run.work < main and run.settles(run.walk(lateness, limits.most_terms), main)):
        # The smallest subsets are reached last, yet they are quick to settle on their own.
        until = run.work + _FOR_SMALL_SIZES * budget
        for most in range(limits.most_terms + 1):
            if not run.proven[most] and not (
                run.work < until and run.settles(run.walk(lateness, most), until, most)
            ):
                break
    return run.outcome()


class _Run:
    """The records of one search, which of them are proven, and the work spent on them."""

    def __init__(self, candidates: Candidates, limits: Limits, advance: Advance) -> None:
        self._candidates, self._limits, self._advance = candidates, limits, advance
        self.records, self.work = Records.none(candidates, limits), 0.0
        self.proven = self.records.best == 0

    def outcome(self) -> Subsets:
        return Subsets(self.records.members, self.records.rss, self.records.rank, self.proven, self.work)

    def _spend(self, work: float) -> None:
        self.work += work
        self._advance(work)

    def settles(self, search: Sieve | Walk, until: float, only: int | slice = slice(None)) -> bool:
        """Whether a search finishes in time. It may speak for `only` some of the records."""
        while not search.is_done and self.work < until:
            self._spend(search.step(until - self.work))
        self.proven[only] |= search.proven()[only]
        return search.is_done

    def walk(self, lateness: Indices, most_terms: int) -> Walk:
        from slopewise.relevance.walk import Walk

        scaled, records = self._candidates.scaled, self.records
        self._spend(scaled.size * min(scaled.shape) / 20)
        records.best[self.proven & ~np.isnan(records.rss)] = 0.0
        return Walk(self._candidates, self._limits._replace(most_terms=most_terms), records, lateness)

    def step_forward(self, until: float) -> Indices:
        """Returns how many of the steps each term was absent from."""
        stepper = Stepper(self._candidates, self._limits.kept)
        lateness = np.zeros(len(self._limits.kept), dtype=np.intp)
        for step in stepper.steps():
            size, fit = int(step.members.sum()), (step.rss, step.rank)
            if size in (self._limits.kept.sum(), len(lateness)):  # No other subset has this size.
                fit, self.proven[size] = self._candidates.measured(step.members), True
            enter(self.records, np.flatnonzero(step.members), *fit)
            lateness += ~step.members
            self._spend(step.work)
            stepper.may_swap = self.work < until / 2
            if size >= self._limits.most_terms or self.work > until:
                break
        return lateness
