"""The best subset of each size and by a criterion, within a budget of work, and which are proven."""

from __future__ import annotations

import functools
import math
import threading
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from slopewise.design.frame import Mask
from slopewise.moments.plan import Indices
from slopewise.relevance import branching
from slopewise.relevance.branching import BETTER, MOST_SORTED_COLUMNS, PER_TERM, Records, Rules, Tree
from slopewise.relevance.candidates import Candidates
from slopewise.relevance.stepwise import Step, Stepper
from slopewise.sources.base import Floats
from slopewise.sources.progress import Advance

# Work is counted, not timed, so that the answer is the same on every machine.
OPERATIONS_PER_SECOND = 1.25e9
_BEFORE_STEPS = 3e7  # A search that ends this soon needs no head start from forward steps.
_LEAST_STEPS = 1e9  # Forward steps may always do this much, so that any budget gives a useful answer.
_FOR_SMALL_SIZES = 0.2  # The share of the budget that is held back for them.
_DONE, _UNSTARTED = -1, -2
_SLICE = 5e7
_INTERPRETED_SLICE, _MOST_INTERPRETED = 2e4, 6e5
_MOST_TREE_CELLS = 2**27


class Limits(NamedTuple):
    kept: Mask
    most_terms: int
    most_rank: int  # For the criterion's choice, not counting the intercept.
    surcharge: float = 0.0  # Added to the criterion's own penalty.
    penalty: float | None = None  # The criterion's, for each coefficient.


class Subsets(NamedTuple):
    """A row for each size and, last, for the criterion's choice. The RSS is NaN where there is none."""

    members: Mask
    rss: Floats  # As a share of the response's variation.
    rank: Indices
    proven: Mask
    work: float


class _Engine:
    """Runs the search as plain Python until that has cost about as long as loading Numba would."""

    def __init__(self) -> None:
        self.interpreted = 0.0
        self._loading = threading.Lock()

    def __call__(
        self, tree: Tree, records: Records, rules: Rules, depth: int, allowance: float
    ) -> tuple[int, float]:
        """Where it stops depends on the allowance alone, whichever way it runs."""
        work = 0.0
        is_small = tree.factor.shape[2] <= 24
        while is_small and self.interpreted < _MOST_INTERPRETED and depth != _DONE and work < allowance:
            depth, step = branching.explore(
                tree, records, rules, depth, min(allowance - work, _INTERPRETED_SLICE)
            )
            work, self.interpreted = work + step, self.interpreted + step
        if depth != _DONE and work < allowance:
            self.interpreted = math.inf
            with self._loading:
                compiled = _compiled()
            depth, step = compiled(tree, records, rules, depth, allowance - work)
            work += step
        return int(depth), float(work)


@functools.cache
def _compiled() -> Callable[..., tuple[int, float]]:
    from numba.extending import register_jitable

    from slopewise.moments.simd import kernel

    for function in branching.HELPERS:
        register_jitable(error_model="numpy", _nrt=False)(function)
    return kernel(branching.explore)


_explore = _Engine()


def best_subsets(candidates: Candidates, limits: Limits, budget: float, advance: Advance) -> Subsets:
    """Searches for about `budget` operations at most, reporting them to `advance`."""
    terms, columns = len(candidates.widths), len(candidates.owners)
    run = _Run(candidates, limits, advance)
    walk, lateness = None, np.arange(terms)
    if columns <= MOST_SORTED_COLUMNS and budget:
        walk = run.walk(run.planted(lateness, limits.most_terms), min(budget, _BEFORE_STEPS))
    if walk is None or walk.depth != _DONE:
        lateness = run.step_forward(max(budget, _LEAST_STEPS))
    if (terms + 2) * (len(candidates.scaled) + 1) * (columns + 1) <= _MOST_TREE_CELLS and budget:
        walk = run.walk(walk or run.planted(lateness, limits.most_terms), (1 - _FOR_SMALL_SIZES) * budget)
    proven = _proven(walk, run.records) if walk else np.zeros(terms + 2, dtype=bool)
    proven[[limits.kept.sum(), terms]] = True  # Each of these sizes has one subset.
    until = run.work + _FOR_SMALL_SIZES * budget
    # The tree reaches the smallest subsets last, yet they are quick to settle on their own.
    for size in range(limits.most_terms + 1) if walk else ():
        if not proven[size]:
            if run.work >= until or run.walk(run.planted(lateness, size), until).depth != _DONE:
                break
            proven[size] = True
    return Subsets(run.records.members, run.records.rss, run.records.rank, proven, run.work)


class _Walk(NamedTuple):
    tree: Tree
    rules: Rules
    depth: int


class _Run:
    """The records of one search, and the work spent on them."""

    def __init__(self, candidates: Candidates, limits: Limits, advance: Advance) -> None:
        self.candidates, self.limits, self._advance = candidates, limits, advance
        self.records, self.work = _no_records(candidates, limits), 0.0

    def _spend(self, work: float) -> None:
        self.work += work
        self._advance(work)

    def planted(self, lateness: Indices, most_terms: int) -> _Walk:
        own = self.candidates
        is_nested = bool(own.needs.any())
        has_idle = not own.widths.all() or (is_nested and own.has_aliases)
        rules = Rules(own.widths, own.needs, is_nested, has_idle, own.tolerance, own.floor, most_terms)
        self._spend(own.scaled.size * min(own.scaled.shape) / 20)
        return _Walk(_planted(own, self.limits.kept, lateness), rules, _UNSTARTED)

    def walk(self, walk: _Walk, until: float) -> _Walk:
        tree, rules, depth = walk
        while depth != _DONE and self.work < until:
            depth, work = _explore(tree, self.records, rules, depth, min(until - self.work, _SLICE))
            self._spend(work)
        return _Walk(tree, rules, depth)

    def step_forward(self, until: float) -> Indices:
        """Returns how many of the steps each term was absent from."""
        stepper = Stepper(self.candidates, self.limits.kept)
        lateness = np.zeros(len(self.limits.kept), dtype=np.intp)
        for step in stepper.steps():
            _enter(self.records, step, self.candidates.floor)
            lateness += ~step.members
            self._spend(step.work)
            stepper.may_swap = self.work < until / 2
            if step.members.sum() >= self.limits.most_terms or self.work > until:
                break
        return lateness


def _no_records(candidates: Candidates, limits: Limits) -> Records:
    terms = len(candidates.widths)
    sizes, ranks = np.arange(terms + 2), np.arange(len(candidates.owners) + 2)
    best = np.where((limits.kept.sum() <= sizes) & (sizes <= limits.most_terms), np.inf, 0.0)
    best[-1] = 0.0 if limits.penalty is None else np.inf
    growth = np.exp(((limits.penalty or 0.0) + limits.surcharge) * np.minimum(ranks / candidates.rows, 1))
    growth[ranks > min(limits.most_rank, candidates.rows - candidates.intercept - 1)] = np.inf
    if not candidates.intercept:  # Then no terms make no model.
        best[0], growth[0] = 0.0, np.inf
    members = np.zeros((terms + 2, terms), dtype=bool)
    return Records(best, np.full(terms + 2, np.nan), np.zeros(terms + 2, dtype=np.intp), members, growth)


def _enter(records: Records, step: Step, floor: float) -> None:
    size, rss = int(step.members.sum()), max(step.rss, floor)
    for place, value in ((size, rss), (-1, rss * records.growth[step.rank] * (1 + PER_TERM * size))):
        if value < BETTER * records.best[place]:
            records.best[place], records.rss[place], records.rank[place] = value, step.rss, step.rank
            records.members[place] = step.members


def _planted(candidates: Candidates, kept: Mask, lateness: Indices) -> Tree:
    """A tree whose root has the kept terms first, and then the others by `lateness`, margins ahead."""
    terms, scaled = len(kept), candidates.scaled
    order = np.lexsort([lateness, ~kept])
    columns = np.append(np.argsort(np.argsort(order)[candidates.owners], kind="stable"), -1)
    triangle = np.linalg.qr(scaled[:, columns], mode="r")
    levels, size = terms + 2, len(columns)
    side = min(size, MOST_SORTED_COLUMNS)
    tree = Tree(
        factor=np.zeros((levels, len(triangle) + 1, size)),
        order=np.zeros((levels, terms), dtype=np.intp),
        bound=np.zeros((levels, terms)),
        picked=np.zeros(max(size, terms, branching.MOST_SCREENED), dtype=np.intp),
        cost=np.zeros(terms),
        inverse=np.zeros((side, side)),
        gram=np.zeros((branching.MOST_SCREENED, side, side)),
        **{name: np.zeros((levels, terms + 1), dtype=np.intp) for name in ("column", "row")},
        **{name: np.zeros(levels, dtype=np.intp) for name in ("fixed", "count", "rank", "child")},
    )
    tree.factor[-1, :-1], tree.order[-1], tree.count[-1], tree.fixed[0] = triangle, order, terms, kept.sum()
    return tree


def _proven(walk: _Walk, records: Records) -> Mask:
    """A record stands if no child that is still unvisited could break it."""
    tree, proven = walk.tree, np.full(len(records.best), walk.depth != _UNSTARTED)
    for level in range(walk.depth + 1):
        for place in range(tree.fixed[level], tree.child[level] + 1):
            sizes, bound = slice(place + 1, tree.count[level]), tree.bound[level, place]
            proven[sizes] &= bound >= BETTER * records.best[sizes]
            rank = tree.rank[level] + tree.row[level, place]
            proven[-1] &= bound * records.growth[rank + 1] >= BETTER * records.best[-1]
    return proven
