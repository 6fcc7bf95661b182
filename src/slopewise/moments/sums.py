"""All that a pass keeps of some rows. Sums merge, so chunks, threads, folds and workers are one mechanism."""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np
from numpy.typing import NDArray

from slopewise.design.layout import Levels
from slopewise.moments.dd import DD
from slopewise.moments.plan import Plan
from slopewise.sources.base import Floats


@dataclass(frozen=True, slots=True, eq=False)
class Sums:
    gram: DD  # Weighted cross-products of the plan's dense lines.
    tables: tuple[DD, ...]  # For each of its tables: (levels of each factor..., pairs).
    levels: Levels
    low: Floats  # The range of each input over the rows used.
    high: Floats
    rows: int  # Rows used.
    dropped: int
    missing: NDArray[np.int64]  # Missing cells in each input, then in each column of labels.
    weightless: int = 0  # Rows whose weight is zero.
    log_weights: float = 0.0

    def arranged(self, plan: Plan, levels: Levels) -> Sums:
        """The same sums under other lists of levels. Levels that are new get zeros."""
        if levels == self.levels:
            return self
        sources = []
        for old, new in zip(self.levels, levels, strict=True):
            position = {level: index for index, level in enumerate(old)}
            sources.append(np.array([position.get(level, -1) for level in new], dtype=np.intp))
        tables = tuple(
            sums.apply(partial(_take, [sources[factor] for factor in table.factors]))
            for table, sums in zip(plan.tables, self.tables, strict=True)
        )
        return replace(self, tables=tables, levels=levels)

    def used_levels(self, plan: Plan) -> Levels:
        """The levels that occur in the rows used."""
        used: dict[int, tuple[str, ...]] = {}
        for table, sums in zip(plan.tables, self.tables, strict=True):
            for axis, factor in enumerate(table.factors):
                if factor not in used:
                    others = tuple(other for other in range(len(table.factors)) if other != axis)
                    occurs = np.flatnonzero(sums.hi[..., 0].any(axis=others))
                    used[factor] = tuple(self.levels[factor][index] for index in occurs)
        return tuple(used[factor] for factor in range(len(self.levels)))


def _take(sources: list[NDArray[np.intp]], values: Floats) -> Floats:
    if not values.size:
        return np.zeros((*map(len, sources), values.shape[-1]))
    for axis, source in enumerate(sources):
        values = values.take(source, axis)
        values.swapaxes(0, axis)[source < 0] = 0.0
    return values


def merge(plan: Plan, first: Sums, second: Sums) -> Sums:
    """The sums of both sets of rows, which must have been taken under one basis."""
    if first.levels != second.levels:
        pairs = zip(first.levels, second.levels, strict=True)
        levels = tuple(tuple(dict.fromkeys(ours + theirs)) for ours, theirs in pairs)
        plan.design.check_width([len(each) for each in levels])
        first, second = first.arranged(plan, levels), second.arranged(plan, levels)
    with np.errstate(all="ignore"):  # An overflow is found, and cured by scaling, when the sums are solved.
        return Sums(
            gram=first.gram + second.gram,
            tables=tuple(ours + theirs for ours, theirs in zip(first.tables, second.tables, strict=True)),
            levels=first.levels,
            low=np.minimum(first.low, second.low),
            high=np.maximum(first.high, second.high),
            rows=first.rows + second.rows,
            dropped=first.dropped + second.dropped,
            missing=first.missing + second.missing,
            weightless=first.weightless + second.weightless,
            log_weights=first.log_weights + second.log_weights,
        )


def counts_only(rows: int, dropped: int, missing: NDArray[np.int64], weightless: int) -> Sums:
    nothing = np.zeros(0)
    return Sums(DD(nothing), (), (), nothing, nothing, rows, dropped, missing, weightless)
