"""Branch and bound over the tree that drops one term at a time (Gatu and Kontoghiorghes, 2006).

A node is an ordered list of terms, of which the first few are fixed, and the triangular factor of the others
and the response, with the fixed ones projected out. The factor gives the RSS of every leading run of the
list. Child j fixes the terms before j and drops term j, with any term that needs it. No subset beneath the
child fits better than the child itself, so it is skipped unless that could break a record. Each node puts its
strongest terms first (Hofmann, Gatu and Kontoghiorghes, 2007), so the largest subtrees have the worst bounds.

Importing this module loads Numba.
"""

import math
from typing import Any, NamedTuple

from slopewise.moments.simd import helper, kernel
from slopewise.relevance.records import BETTER, Records, enter

DONE, UNSTARTED = -1, -2  # Depths. An unstarted search has its root in the scratch level.
MOST_SORTED_COLUMNS = 128  # Beyond this, sorting a node costs more than it saves.
_SURE = 1 - 1e-5  # The share of an estimated rise in RSS that is relied on.
_WELL_CONDITIONED = 1e16  # The largest variance inflation under which it is.
MOST_SCREENED = 3
_LEAST_PIVOT, _MARGIN = 1e-3, 1e-5  # Two such pivots leave rounding errors well within the margin.
_ROTATION = 24  # The cost of a root and a division, in updated cells.


class Tree(NamedTuple):
    """The path from the root to the current node, a level for each depth. The last level is scratch."""

    factor: Any  # (levels, rows, columns). The response follows the last term's columns.
    order: Any  # (levels, terms)
    column: Any  # (levels, terms + 1): where each free term's columns start in the factor.
    row: Any  # The same for its rows. An aliased column takes none.
    bound: Any  # (levels, terms): no subset beneath each child has a smaller RSS.
    fixed: Any  # (levels,)
    count: Any
    rank: Any  # Of the fixed terms.
    child: Any  # The next child to visit; they go from last to first.
    picked: Any  # Scratch: positions in a node,
    cost: Any  # the rise in RSS without each term,
    inverse: Any  # the factor's inverse,
    gram: Any  # and cross-products with each number of columns projected out.


class Rules(NamedTuple):
    widths: Any
    needs: Any
    is_nested: bool
    has_idle: bool
    tolerance: Any  # For each term.
    most_terms: int


_keep = helper(enter)


@kernel
def explore(tree: Tree, records: Records, rules: Rules, depth: int, allowance: float) -> tuple[int, float]:
    """Searches on from a depth, for about so many operations. Returns the new depth and the work."""
    scratch, work = len(tree.count) - 1, 0.0
    if depth == UNSTARTED:
        depth = 0
        work += _triangularise(tree, rules, scratch, tree.factor.shape[1])
        work += _settle(tree, records, rules, depth, tree.fixed[0])
    while depth >= 0 and work < allowance:
        place = tree.child[depth]
        if place < tree.fixed[depth]:
            depth -= 1
            continue
        tree.child[depth] -= 1
        count, rank = tree.count[depth], tree.rank[depth] + tree.row[depth, place]
        work += count - place
        reach = _reach(records, rules, tree.bound[depth, place], place, count - 1, rank)
        are_single = tree.column[depth, count] - tree.column[depth, place + 1] == count - place - 1
        if reach and are_single and not rules.has_idle:
            reach, spent = _screen(tree, records, rules, depth, place, reach)
            work += spent
        if not reach:
            continue
        dropped, kept = tree.order[depth, place], 0
        for later in range(place + 1, count):
            if not (rules.is_nested and rules.needs[tree.order[depth, later], dropped]):
                tree.picked[kept] = later
                kept += 1
        work += _derive(tree, rules, depth, scratch, place, kept)
        if _reach(records, rules, _rss(tree, records, scratch), place, place + kept, rank):
            depth += 1
            work += _settle(tree, records, rules, depth, place)
    return depth, work


@helper
def _reach(records: Records, rules: Rules, bound: float, fixed: int, count: int, rank: int) -> int:
    """The most terms that a subset beneath a node could add to the fixed ones and break a record, or 0."""
    for added in range(min(count, rules.most_terms) - fixed, 0, -1):
        if bound < _to_beat(records, rules, fixed, rank, added):
            return added
    return 0


@helper
def _to_beat(records: Records, rules: Rules, fixed: int, rank: int, added: int) -> float:
    """The RSS below which the fixed terms and so many more might break a record."""
    least_rank = rank + (1 if rules.has_idle else added)
    return float(BETTER * max(records.best[fixed + added], records.best[-1] / records.growth[least_rank]))


@helper
def _screen(
    tree: Tree, records: Records, rules: Rules, level: int, place: int, reach: int
) -> tuple[int, float]:
    """Tries every way of adding up to `reach` single columns beneath a child, if that is few.

    Returns a reach of 0 if none comes near a record. Cross-products are far quicker than a subtree, and
    as this only ever rules out, with a margin, their lost digits do no harm.
    """
    size = tree.count[level] - place - 1
    if reach > MOST_SCREENED or size >= MOST_SORTED_COLUMNS:
        return reach, 0.0
    top, first = tree.row[level, place], tree.column[level, place + 1]
    factor, gram = tree.factor[level], tree.gram
    for a in range(size + 1):
        own = gram[0, a, a : size + 1]
        for b in range(len(own)):
            own[b] = 0.0
        for row in range(top, tree.row[level, place + 1 + a] + 1):
            weight, other = factor[row, first + a], factor[row, first + a : first + size + 1]
            for b in range(len(own)):
                own[b] += weight * other[b]
    work = size * size * (5 + size / (3 if reach == MOST_SCREENED else 24))
    rank, margin = tree.rank[level] + top, _MARGIN * gram[0, size, size]
    added, tree.picked[0] = 0, 0
    while added >= 0:
        a = tree.picked[added]
        if a == size:
            added -= 1
            continue
        tree.picked[added] += 1
        own = gram[added, a, a : size + 1]
        if not own[0] > _LEAST_PIVOT * gram[0, a, a]:
            return reach, work
        share = 1 / own[0]
        slope = own[-1] * share
        rss = gram[added, size, size] - slope * own[-1]
        if rss - margin < _to_beat(records, rules, place, rank, added + 1):
            return reach, work
        if added + 2 == reach:
            room, doubts = rss - margin - _to_beat(records, rules, place, rank, reach), 0
            for b in range(a + 1, size):
                product = gram[added, a, b]
                along = gram[added, b, size] - slope * product
                square = gram[added, b, b] - share * product * product - _MARGIN * gram[0, b, b]
                doubts += along * along >= room * square
            if doubts:
                return reach, work
        elif added + 2 < reach:
            for b in range(a + 1, size + 1):
                weight, other = share * own[b - a], own[b - a :]
                old, new = gram[added, b, b : size + 1], gram[added + 1, b, b : size + 1]
                for at in range(len(new)):
                    new[at] = old[at] - weight * other[at]
            added += 1
            tree.picked[added] = a + 1
    return 0, work


@helper
def _rss(tree: Tree, records: Records, level: int) -> float:
    count = tree.count[level]
    return float(
        max(tree.factor[level, tree.row[level, count], tree.column[level, count]] ** 2, records.floor)
    )


@helper
def _derive(tree: Tree, rules: Rules, source: int, level: int, fixed: int, kept: int) -> float:
    """Makes a node of another's first `fixed` terms and, after them, those at the picked positions."""
    old, new = tree.factor[source], tree.factor[level]
    top = tree.row[source, fixed]
    rows = tree.row[source, tree.count[source]] + 1 - top
    for place in range(fixed):
        tree.order[level, place] = tree.order[source, place]
    filled = 0
    for place in range(kept + 1):
        origin, width = tree.count[source], 1
        if place < kept:
            origin = tree.picked[place]
            tree.order[level, fixed + place] = tree.order[source, origin]
            width = rules.widths[tree.order[source, origin]]
        for column in range(tree.column[source, origin], tree.column[source, origin] + width):
            for row in range(rows):
                new[row, filled] = old[top + row, column]
            filled += 1
    tree.fixed[level], tree.count[level], tree.rank[level] = fixed, fixed + kept, tree.rank[source] + top
    return float(2 * rows * filled + _triangularise(tree, rules, level, rows))


@helper
def _triangularise(tree: Tree, rules: Rules, level: int, rows: int) -> float:
    """Givens rotations, which skip the zeros that are already there."""
    factor, fixed, count = tree.factor[level], tree.fixed[level], tree.count[level]
    response = 0
    for place in range(fixed, count):
        tree.column[level, place] = response
        response += rules.widths[tree.order[level, place]]
    tree.column[level, count] = response
    top, work = 0, 0.0
    for place in range(fixed, count):
        tree.row[level, place] = top
        for column in range(tree.column[level, place], tree.column[level, place + 1]):
            for row in range(rows - 1, top, -1):
                below = factor[row, column]
                if abs(below) > 1e-100:
                    above = factor[row - 1, column]
                    length = math.sqrt(above * above + below * below)
                    cosine, sine = above / length, below / length
                    upper, lower = factor[row - 1, column : response + 1], factor[row, column : response + 1]
                    for at in range(len(upper)):
                        above, below = upper[at], lower[at]
                        upper[at], lower[at] = cosine * above + sine * below, cosine * below - sine * above
                    work += _ROTATION + len(upper)
                factor[row, column] = 0.0
            if abs(factor[top, column]) > rules.tolerance[tree.order[level, place]] and top < rows - 1:
                top += 1
            else:
                factor[top, column] = 0.0
    tree.row[level, count] = top
    squares = 0.0
    for row in range(top, rows):
        squares += factor[row, response] ** 2
    factor[top, response] = math.sqrt(squares)
    return work


@helper
def _settle(tree: Tree, records: Records, rules: Rules, level: int, fixed: int) -> float:
    """Moves the scratch node to its level, strongest terms first, and enters its leading runs for records."""
    scratch = len(tree.count) - 1
    count, order, picked, cost = tree.count[scratch], tree.order[scratch], tree.picked, tree.cost
    work, is_sure = _costs(tree, scratch, fixed)
    # A margin is as strong as the strongest term that needs it, and the sort is stable, so it stays ahead.
    for place in range(count - 1, fixed, -1):
        if rules.is_nested:
            for earlier in range(fixed, place):
                if rules.needs[order[place], order[earlier]]:
                    cost[earlier] = max(cost[earlier], cost[place])
    for place in range(fixed, count):
        at = place - fixed
        while at and cost[picked[at - 1]] < cost[place]:
            picked[at] = picked[at - 1]
            at -= 1
        picked[at] = place
    work += _derive(tree, rules, scratch, level, fixed, count - fixed)
    rss = _rss(tree, records, level)
    for place in range(fixed, count):
        tree.bound[level, place] = rss + (_SURE * cost[picked[place - fixed]] if is_sure else 0.0)
    tree.child[level] = min(count - 2, rules.most_terms - 1)
    _enter(tree, records, rules, level)
    return work


@helper
def _costs(tree: Tree, level: int, fixed: int) -> tuple[float, bool]:
    """The least rise in RSS that each free term's loss brings, and whether that can be relied on."""
    factor, inverse, count = tree.factor[level], tree.inverse, tree.count[level]
    response, rank = tree.column[level, count], tree.row[level, count]
    for place in range(fixed, count):
        tree.cost[place] = 0.0
    if response > MOST_SORTED_COLUMNS:
        return 0.0, False
    is_sure, row, place = rank == response, rank - 1, count - 1
    while row >= 0:  # Row by row, the inverse of the triangle that the columns not aliased make.
        while tree.row[level, place] > row:
            place -= 1
        pivot = tree.column[level, place]
        while factor[row, pivot] == 0:
            pivot += 1
        tree.picked[row] = pivot
        own = inverse[row, row:rank]
        for at in range(len(own)):
            own[at] = 0.0
        own[0] = 1 / factor[row, pivot]
        for later in range(row + 1, rank):
            weight = factor[row, tree.picked[later]] * own[0]
            part, other = inverse[row, later:rank], inverse[later, later:rank]
            for at in range(len(part)):
                part[at] -= weight * other[at]
        estimate = variance = 0.0
        for at in range(len(own)):
            estimate += own[at] * factor[row + at, response]
            variance += own[at] * own[at]
        tree.cost[place] = max(tree.cost[place], estimate * estimate / variance)
        is_sure = is_sure and variance < _WELL_CONDITIONED
        row -= 1
    return rank * rank * (3 + rank / 12), is_sure


@helper
def _enter(tree: Tree, records: Records, rules: Rules, level: int) -> None:
    count = tree.count[level]
    response, row, squares = tree.column[level, count], tree.row[level, count] + 1, 0.0
    for size in range(count, tree.fixed[level] - 1, -1):
        while row > tree.row[level, size]:
            row -= 1
            squares += tree.factor[level, row, response] ** 2
        if size <= rules.most_terms:
            _keep(records, tree.order[level, :size], squares, tree.rank[level] + row)
