"""Sets up the compiled search of `branching`, and runs it a slice at a time."""

import numpy as np

from slopewise.design.frame import Mask
from slopewise.moments.plan import Indices
from slopewise.relevance.branching import (
    DONE,
    MOST_SCREENED,
    MOST_SORTED_COLUMNS,
    UNSTARTED,
    Rules,
    Tree,
    explore,
)
from slopewise.relevance.candidates import Candidates
from slopewise.relevance.records import BETTER, Limits, Records
from slopewise.relevance.triangles import triangular

_SLICE = 5e7


class Walk:
    def __init__(self, candidates: Candidates, limits: Limits, records: Records, lateness: Indices) -> None:
        needs = candidates.needs
        self._rules = Rules(
            candidates.widths,
            needs,
            bool(needs.any()),
            candidates.has_idle,
            candidates.tolerance,
            limits.most_terms,
        )
        self._tree, self._records, self._depth = (
            _planted(candidates, limits.kept, lateness),
            records,
            UNSTARTED,
        )

    @property
    def is_done(self) -> bool:
        return self._depth == DONE

    def step(self, allowance: float) -> float:
        """Returns the work."""
        self._depth, work = explore(
            self._tree, self._records, self._rules, self._depth, min(allowance, _SLICE)
        )
        return work

    def proven(self) -> Mask:
        """A record stands if no child that is still unvisited could break it."""
        tree, best = self._tree, BETTER * self._records.best
        proven = np.full(len(best), self._depth != UNSTARTED)
        for level in range(self._depth + 1):
            for place in range(tree.fixed[level], tree.child[level] + 1):
                sizes, bound = slice(place + 1, tree.count[level]), tree.bound[level, place]
                proven[sizes] &= bound >= best[sizes]
                rank = tree.rank[level] + tree.row[level, place]
                proven[-1] &= bound * self._records.growth[rank + 1] >= best[-1]
        return proven


def _planted(candidates: Candidates, kept: Mask, lateness: Indices) -> Tree:
    """A tree whose root has the kept terms first, and then the others by `lateness`, margins ahead."""
    terms, order = len(kept), np.lexsort([lateness, ~kept])
    triangle = triangular(candidates.in_order(order))
    levels, size = terms + 2, triangle.shape[1]
    side = min(size, MOST_SORTED_COLUMNS)
    tree = Tree(
        factor=np.zeros((levels, len(triangle) + 1, size)),
        order=np.zeros((levels, terms), dtype=np.intp),
        bound=np.zeros((levels, terms)),
        picked=np.zeros(max(size, terms, MOST_SCREENED), dtype=np.intp),
        cost=np.zeros(terms),
        inverse=np.zeros((side, side)),
        gram=np.zeros((MOST_SCREENED, side, side)),
        **{name: np.zeros((levels, terms + 1), dtype=np.intp) for name in ("column", "row")},
        **{name: np.zeros(levels, dtype=np.intp) for name in ("fixed", "count", "rank", "child")},
    )
    tree.factor[-1, :-1], tree.order[-1], tree.count[-1], tree.fixed[0] = triangle, order, terms, kept.sum()
    return tree
