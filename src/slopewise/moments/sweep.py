"""The running totals of one frame, and the NumPy way of filling them. `compiled` has the other way."""

import math

import numpy as np

from slopewise.design.frame import Frame, Mask
from slopewise.moments.basis import Basis
from slopewise.moments.dd import DD
from slopewise.moments.plan import Indices, Plan
from slopewise.sources.base import Floats, Labels

_RUN = 1024  # The most terms added in plain floats, which the fast pass's error estimate assumes.
_TILE_CELLS = 2**18  # Stays in the cache. With smaller tiles, threads spend their time waiting for the GIL.
_EXACT_TILE = 2048
_FEW_LINES = 30
_MOST_RUNS = 64
_NO_TABLES = np.zeros(1, dtype=np.intp), DD(np.zeros(0))
_CELL_SUM_BITS = 40  # Slices this wide add up exactly over a tile.


class Sweep:
    def __init__(self, plan: Plan, rows: int, labels: list[Labels], excluded: Mask | None) -> None:
        inputs, dense = len(plan.design.inputs), len(plan.dense)
        self.labels = labels
        self.has_exclusions = excluded is not None
        self.dropped = np.zeros(rows, dtype=bool) if excluded is None else excluded
        self.missing = np.zeros(inputs + len(plan.design.label_names), dtype=np.int64)
        self.low = np.array([np.inf] * inputs)
        self.high = -self.low
        self.gram = DD(np.zeros((dense, dense)), np.zeros((dense, dense)))
        self.shapes = [tuple(len(labels[factor].levels) for factor in table.factors) for table in plan.tables]
        self.tables: list[DD] = []
        self.offsets, self.cells = _NO_TABLES
        if labels:
            # All tables are views of one array, which a compiled kernel can take as one argument.
            shapes = [
                (*shape, len(table.pairs)) for shape, table in zip(self.shapes, plan.tables, strict=True)
            ]
            self.offsets = np.cumsum([0, *map(math.prod, shapes)])
            self.cells = DD(np.zeros(self.offsets[-1]))
            for shape, start, stop in zip(shapes, self.offsets, self.offsets[1:], strict=False):
                self.tables.append(
                    DD(*(half[start:stop].reshape(shape) for half in (self.cells.hi, self.cells.lo)))
                )


def sweep_with_numpy(basis: Basis, frame: Frame, sweep: Sweep, exact: bool) -> None:
    plan = basis.plan
    step = _EXACT_TILE if exact else _RUN * min(_MOST_RUNS, max(2, _TILE_CELLS // (_RUN * plan.lines)))
    if not exact and sweep.tables:
        step = max(step, _RUN * min(256, len(sweep.cells.hi) // (_RUN * plan.lines)))
    with np.errstate(all="ignore"):
        for start in range(0, frame.rows, step):
            rows = slice(start, min(start + step, frame.rows))
            buffer = basis.gather(frame, rows)
            codes = [labels.codes[rows] for labels in sweep.labels]
            weights = None if frame.weights is None else frame.weights[rows].astype(np.float64)
            inputs = buffer[1 : 1 + len(sweep.low)]
            low, high = np.minimum.reduce(inputs, axis=1), np.maximum.reduce(inputs, axis=1)
            if sweep.has_exclusions or not math.isfinite(low @ high):
                gaps = np.isnan(inputs)
                sweep.missing[: len(inputs)] += gaps.sum(axis=1)
                sweep.dropped[rows] |= gaps.any(axis=0)
                kept = np.flatnonzero(~sweep.dropped[rows])
                if not len(kept):
                    continue
                buffer, codes = buffer.take(kept, axis=1), [each[kept] for each in codes]
                weights = None if weights is None else weights[kept]
                inputs = buffer[1 : 1 + len(inputs)]
                low, high = np.minimum.reduce(inputs, axis=1), np.maximum.reduce(inputs, axis=1)
            if start:
                low, high = np.minimum(sweep.low, low), np.maximum(sweep.high, high)
            sweep.low, sweep.high = low, high
            cells = [
                np.ravel_multi_index([codes[factor] for factor in table.factors], shape)
                for table, shape in zip(plan.tables, sweep.shapes, strict=True)
            ]
            gram = (_add_exactly if exact else _add_quickly)(basis, buffer, weights, cells, sweep)
            sweep.gram = sweep.gram + gram if start else gram


def _add_quickly(
    basis: Basis, buffer: Floats, weights: Floats | None, cells: list[Indices], sweep: Sweep
) -> DD:
    plan, rows = basis.plan, buffer.shape[1]
    basis.expand(buffer)
    if weights is not None:
        buffer *= np.sqrt(weights, out=weights)
    for table, cell, totals in zip(plan.tables, cells, sweep.tables, strict=True):
        size = totals.hi[..., 0].size
        # A crowded cell is summed in several runs.
        runs = 1 if rows <= _RUN else -(-int(np.bincount(cell).max()) // _RUN)
        bins = cell if runs == 1 else cell + size * (np.arange(rows) % runs)
        sums = np.empty((len(table.pairs), size * runs))
        for place, (i, j) in enumerate(table.pairs.tolist()):
            products = buffer[i] * buffer[j] if i or weights is not None else buffer[j]
            sums[place] = np.bincount(bins, products, size * runs)
        totals[...] += DD(sums.reshape(-1, runs, size).sum(axis=1).T.reshape(totals.hi.shape), 0.0)
    gram = _cross(buffer[plan.dense_index])
    return DD(gram, np.zeros(gram.shape))


def _cross(lines: Floats) -> Floats:
    """lines @ lines.T, added up in runs."""
    count, rows = lines.shape
    if rows <= _RUN:
        return lines @ lines.T
    whole = rows - rows % _RUN
    runs, rest = lines[:, :whole].reshape(count, -1, _RUN).swapaxes(0, 1), lines[:, whole:]
    gram = rest @ rest.T
    if count > _FEW_LINES:
        for run in runs:
            gram += run @ run.T
        return gram
    # On so few lines BLAS's general product is several times as fast as the symmetric one that NumPy
    # picks for a matrix and its own transpose, so the first line goes alone.
    gram[1:] += (runs[:, 1:] @ runs.swapaxes(1, 2)).sum(axis=0)
    gram[0, 0] += np.vecdot(runs[:, 0], runs[:, 0]).sum()
    return np.where(np.tri(count, dtype=bool), gram, gram.T)


def _add_exactly(
    basis: Basis, buffer: Floats, weights: Floats | None, cells: list[Indices], sweep: Sweep
) -> DD:
    plan = basis.plan
    lines = basis.expand_exactly(buffer)
    weighted = lines if weights is None else lines * DD(weights, 0.0)
    for table, cell, totals in zip(plan.tables, cells, sweep.tables, strict=True):
        occupied, bins = np.unique(cell, return_inverse=True)
        products = weighted[table.pairs[:, 0]] * lines[table.pairs[:, 1]]
        place = np.unravel_index(occupied, totals.hi.shape[:-1])
        for piece in products.slices(_CELL_SUM_BITS, axis=1):
            totals[place] += DD(np.transpose([np.bincount(bins, line) for line in piece]), 0.0)
    return weighted[plan.dense_index] @ lines[plan.dense_index].T
