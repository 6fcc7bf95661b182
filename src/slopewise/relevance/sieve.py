"""Branch and bound in batches, which NumPy runs with nothing to compile or load.

The terms are taken in or left out in one fixed order, strongest first. So all the nodes at a depth have the
same terms still free, and their triangular factors stack. Each node has a lower bound on the RSS for every
number of free terms that it could add, and lives only while one of those could break a record.
"""

from typing import Any, NamedTuple

import numpy as np

from slopewise.design.frame import Mask
from slopewise.moments.plan import Indices
from slopewise.relevance.candidates import Candidates
from slopewise.relevance.records import BETTER, PER_TERM, Limits, Records, enter
from slopewise.relevance.relaxation import Relaxation, diagonal_within
from slopewise.relevance.triangles import first_triangle, leaving_out, taking_in
from slopewise.sources.base import Floats

_MOST_TERMS = 63  # A subset is the bits of one integer.
_FEW_TERMS = 18  # So few need no bounds, which dependent columns spoil.
_BATCH_CELLS = 2**19
_FEW_SUBSETS = 2**10  # Visiting so many costs less than the relaxation that would spare them.
_MOST_RELAXED_COLUMNS, _MOST_INFLATION = 200, 1e8
_WORTH_POLISHING = 256  # Nodes.
_CALLS = 1e5  # The cost of a step's Python, in operations.


class _Batch(NamedTuple):
    """Nodes of one depth. Every array has them on its last axis."""

    triangles: Floats
    bounds: Floats  # A row for each number of terms added.
    taken: Any  # Bit k stands for the term at depth k.
    rank: Indices

    def sizes(self) -> Indices:
        """Of the subsets that each bound is for."""
        return np.asarray(np.arange(len(self.bounds))[:, None] + np.bitwise_count(self.taken))

    def only(self, which: Any) -> _Batch:
        return _Batch(*(each.take(which, axis=-1) for each in self))


class Sieve:
    def __init__(self, candidates: Candidates, limits: Limits, records: Records) -> None:
        kept, self._most_terms = limits.kept, limits.most_terms
        self._records, self._is_dependent = records, candidates.has_aliases
        self._has_idle = candidates.has_idle
        self._order = order = np.lexsort([-_strengths(candidates), ~kept])
        self._tolerance = candidates.tolerance[order] * self._is_dependent
        self._edges = np.append(0, candidates.widths[order].cumsum())
        self._bits = 1 << np.arange(len(order), dtype=np.int64)
        self._needs = candidates.needs[order][:, order] @ self._bits
        self._is_nested, self._kept = bool(self._needs.any()), int(kept.sum())
        triangle = first_triangle(candidates.in_order(order))
        self._inverse = None if self._is_dependent or self._has_idle else _inverse(triangle[:-1, :-1, 0])
        self._diagonals: dict[tuple[int, bool], Floats] = {}
        bounds = np.zeros((len(order) + 1, 1))
        self._root_bounds = bounds[:, 0]
        self._stack = [_Batch(triangle, bounds, np.zeros(1, dtype=np.int64), np.zeros(1, dtype=np.intp))]

    @staticmethod
    def takes(candidates: Candidates) -> bool:
        return len(candidates.widths) <= (_FEW_TERMS if candidates.has_aliases else _MOST_TERMS)

    @property
    def is_done(self) -> bool:
        return not self._stack

    def is_best(self) -> bool:
        """Whether no other search would be quicker: the terms are few, or the bounds near the records."""
        bounds, best = self._root_bounds, self._records.best[:-1]
        is_open = np.isfinite(best + bounds) & (best > 0)
        is_near = bounds > (bounds.min() + best) / 2  # Over halfway from the full model's RSS.
        return len(self._order) <= _FEW_TERMS or 2 * is_near[is_open].sum() > is_open.sum()

    def step(self, _allowance: float) -> float:
        """Settles a batch, puts its children in its place, and returns the work."""
        batch, records = self._stack.pop(), self._records
        bounds, sizes, free = batch.bounds, batch.sizes(), len(batch.bounds) - 1
        depth = len(self._order) - free
        starts = self._edges[depth:] - self._edges[depth]
        # The RSS with each number of the free terms added in their order.
        runs = np.cumsum(batch.triangles[::-1, -1] ** 2, axis=0)[::-1][starts]
        least, may_take = runs[-1].copy(), True
        np.maximum(bounds, np.maximum(least, records.floor), out=bounds)
        if self._is_nested and free:
            is_barred = self._needs[depth:, None] & (~batch.taken & (1 << depth) - 1) != 0
            runs[1:][np.logical_or.accumulate(is_barred)] = np.inf
            bounds[sizes > sizes[-1] - is_barred.sum(axis=0)], may_take = np.inf, ~is_barred[0]
        is_too_large = sizes > self._most_terms
        runs[is_too_large] = bounds[is_too_large] = bounds[0] = np.inf
        if depth >= self._kept:
            known = slice(1 if self._is_dependent else None)  # A dependent column takes a row in vain.
            self._enter(batch, depth, runs[known], sizes[known], batch.rank + starts[known, None])
        if not free:
            return _CALLS

        to_beat = BETTER * np.maximum(records.best[sizes], self._for_criterion(batch))
        work = _CALLS + batch.triangles.size * (4 + len(batch.triangles) / 8 * (starts[1] > 1))
        if self._inverse is not None and len(least) << free > _FEW_SUBSETS:
            added, nodes = np.nonzero(bounds[:-1] < to_beat[:-1])
            diagonal = self._diagonal(self._inverse, depth, len(least) >= _WORTH_POLISHING)
            rise = Relaxation(batch.triangles, diagonal, starts[:-1]).least_rise(nodes, free - added)
            bounds[added, nodes] = np.maximum(bounds[added, nodes], least[nodes] + rise)
            work += free * (_CALLS / 10 + 16 * len(nodes))
        is_live = bounds < to_beat
        inside = np.flatnonzero(is_live[1:].any(axis=0) & may_take)
        outside = np.flatnonzero(is_live[:-1].any(axis=0) & (depth >= self._kept))
        if len(inside) or len(outside):
            self._branch(batch, depth, inside, outside)
        return float(work)

    def proven(self) -> Mask:
        """The records that no node still waiting could break."""
        best = self._records.best
        proven = np.ones(len(best), dtype=bool)
        for batch in self._stack:
            sizes = batch.sizes()
            proven[sizes[batch.bounds < BETTER * best[sizes]]] = False
            proven[-1] &= (batch.bounds >= BETTER * self._for_criterion(batch)).all()
        return proven

    def _for_criterion(self, batch: _Batch) -> Floats:
        """The RSS below which each number of added terms might be the criterion's choice."""
        least_ranks = batch.rank + np.arange(len(batch.bounds))[:, None] * (not self._has_idle)
        return np.asarray(min(self._records.best[-1], 1e300) / self._records.growth[least_ranks])

    def _enter(self, batch: _Batch, depth: int, runs: Floats, sizes: Indices, ranks: Indices) -> None:
        records = self._records
        fits = np.maximum(runs, records.floor).ravel()
        sizes, ranks = sizes.ravel(), ranks.ravel()
        scores = fits * records.growth[ranks] * (1 + PER_TERM * sizes)
        better = np.flatnonzero(fits < BETTER * records.best[sizes])
        winners = [_first_least(scores)] if scores.min() < BETTER * records.best[-1] else []
        for size in set(sizes[better].tolist()):
            own = better[sizes[better] == size]
            winners.append(own[_first_least(fits[own])])
        for winner in winners:
            added, node = divmod(winner, runs.shape[1])
            taken = batch.taken[node] | self._bits[depth : depth + added].sum()
            enter(records, self._order[self._bits & taken != 0], runs[added, node], ranks[winner])

    def _diagonal(self, inverse: Floats, depth: int, polish: bool) -> Floats:
        """It serves every node at a depth, since none has more terms projected out than the root's run."""
        if (depth, polish) not in self._diagonals:
            first = self._edges[depth]
            self._diagonals[depth, polish] = diagonal_within(inverse[first:, first:], polish)
        return self._diagonals[depth, polish]

    def _branch(self, batch: _Batch, depth: int, inside: Indices, outside: Indices) -> None:
        width, both = int(self._edges[depth + 1] - self._edges[depth]), np.concatenate([inside, outside])
        size, split = len(batch.triangles) - width, len(inside)
        triangles, taken, rank = np.zeros((size, size, len(both))), batch.taken[both], batch.rank[both]
        tolerance = np.full(width, self._tolerance[depth])
        triangles[..., :split], gained = taking_in(batch.triangles.take(inside, axis=2), tolerance)
        leaving_out(batch.triangles.take(outside, axis=2), width, triangles[..., split:])
        taken[:split] |= self._bits[depth]
        rank[:split] += gained
        children = _Batch(
            triangles, np.hstack([batch.bounds[1:, inside], batch.bounds[:-1, outside]]), taken, rank
        )
        if triangles.size <= _BATCH_CELLS or len(both) == 1:
            self._stack.append(children)
        else:
            self._stack += map(children.only, np.array_split(np.arange(len(both)), 2)[::-1])


def _first_least(values: Floats) -> int:
    """Ties within rounding go to the first."""
    return int((BETTER * values <= values.min()).argmax())


def _inverse(triangle: Floats) -> Floats | None:
    """That of the cross-products, if the relaxation can use it."""
    if len(triangle) > _MOST_RELAXED_COLUMNS:
        return None
    root = np.linalg.inv(triangle)
    inverse = np.asarray(root @ root.T)
    return inverse if inverse.diagonal().max(initial=0) < _MOST_INFLATION else None


def _strengths(candidates: Candidates) -> Floats:
    """About what the RSS would rise by without each term. A margin is as strong as any term that needs it."""
    if candidates.has_aliases:
        return np.zeros(len(candidates.widths))
    triangle = first_triangle(candidates.scaled)[:-1, :, 0]
    duals = np.linalg.inv(triangle[:, :-1])
    costs = (duals @ triangle[:, -1]) ** 2 / np.vecdot(duals, duals)
    own = np.bincount(candidates.owners, costs, len(candidates.widths))
    return np.asarray(np.maximum(own, (candidates.needs * own[:, None]).max(axis=0)))
