"""The compiled side of `stretches` and `stack`. Importing this module is what loads Numba."""

import math
from typing import Any

import numpy as np

from slopewise.moments.kernels import dd_add as add_exactly
from slopewise.moments.kernels import dd_multiply as multiply_exactly
from slopewise.moments.kernels import two_sum
from slopewise.moments.many import lanes
from slopewise.moments.many.registers import load_some, sheet_of, store_some
from slopewise.moments.simd import LANES, fma, helper, kernel, load, prefetch, read_f8, splat, store

_STEP = 8 * LANES
_TILE = 32  # Rows whose products are added before the sums are normalised.


def aligned(*shape: int) -> Any:
    """Zeros that start on a cache line."""
    size = math.prod(shape)
    memory = np.zeros(size + 8)
    first = -memory.ctypes.data % 64 // 8
    return memory[first : first + size].reshape(shape)


def add_stretches(recipe: Any, rows: Any, shifts: Any, stretches: Any, sums: Any, adding: bool) -> None:
    count = len(recipe.features)
    pitch, flat = count + -count % LANES, sums.shape[2] + -sums.shape[2] % LANES + LANES
    lines = aligned(2, len(recipe.lines), _TILE)
    lines[0, 0] = 1.0
    scratch = lines, aligned(4, _TILE, pitch), aligned(2, count, pitch), aligned(2, flat)
    columns = np.array([(each.ctypes.data, each.strides[0]) for each in rows.values], dtype=np.int64)
    arrays = columns, *map(np.ascontiguousarray, (rows.weights, rows.cells, rows.order, shifts))
    _add_stretches(tuple(recipe), arrays, tuple(stretches), sums, adding, scratch)


@kernel
def _add_stretches(recipe: Any, rows: Any, stretches: Any, sums: Any, adding: bool, scratch: Any) -> None:
    """Rows become features a tile at a time, across stretches, since a window's stretch is often one row."""
    firsts, stops, restarts, backward = stretches
    lines, tile, running, flat = scratch
    visits = np.zeros((3, _TILE), dtype=np.uint64)  # Each one's row and model, and a row soon to come.
    order = rows[3]
    start, step = (len(firsts) - 1, -1) if backward else (0, 1)
    ahead, passed, used, filled = start, 0, 0, 0
    features = _address(tile), tile.strides[0], tile.strides[1], 2 * tile.strides[0] * (len(rows[1]) > 0)
    totals = _address(running), running.strides[0], running.shape[1], _address(flat) + _STEP, flat.strides[0]
    for model in range(start, start + step * len(firsts), step):
        left, fresh = stops[model] - firsts[model], restarts[model]
        while True:
            if left and used == filled:
                used = filled = 0
                while filled < _TILE and 0 <= ahead < len(firsts):
                    if firsts[ahead] + passed < stops[ahead]:
                        row = soon = firsts[ahead] + passed
                        if len(order):
                            row, soon = order[row], order[min(row + _TILE, len(order) - 1)]
                        visits[0, filled], visits[1, filled], visits[2, filled] = row, ahead, soon
                        filled, passed = filled + 1, passed + 1
                    else:
                        ahead, passed = ahead + step, 0
                _expand(recipe, rows, visits, lines, tile)
            count = min(left, filled - used)
            _cross(features, used, count, fresh, totals)
            left, used, fresh = left - count, used + count, False
            if not left:
                break
        _emit(totals, _address(sums) + model * sums.strides[0], sums.shape[2], adding)


@helper
def _address(array: Any) -> Any:
    return np.int64(array.ctypes.data)


@helper
def _expand(recipe: Any, rows: Any, visits: Any, lines: Any, tile: Any) -> None:
    """Fills the tile's layers with both halves of some rows' features, and of those times the weights."""
    steps, features = recipe
    columns, weights, cells, _, shifts = rows
    base, low, pitch = _address(lines), lines.strides[0], 8 * _TILE
    for line in range(1, len(steps)):
        own, earlier = base + line * pitch, base + steps[line, 0] * pitch
        index, is_shifted = np.uint64(steps[line, 1]), steps[line, 2]
        source, stride = columns[index, 0], columns[index, 1]
        for row in range(_TILE):
            prefetch(source + np.int64(visits[2, row]) * stride)
            store(own + 8 * row, read_f8(source + np.int64(visits[0, row]) * stride))
            store(own + low + 8 * row, -shifts[index, visits[1, row]] if is_shifted else 0.0)
        for at in range(0, pitch, _STEP):
            hi, lo = two_sum(load(own + at), load(own + low + at))
            if earlier != base:
                hi, lo = multiply_exactly(hi, lo, load(earlier + at), load(earlier + low + at))
                hi, lo = two_sum(hi, lo)
            store(own + at, hi)
            store(own + low + at, lo)
    layer, down = tile.strides[0], tile.strides[1]
    for feature in range(len(features)):
        own, to = base + features[feature, 0] * pitch, _address(tile) + down - 8 * (len(features) - feature)
        for row in range(_TILE):
            store(to + row * down, read_f8(own + 8 * row))
            store(to + layer + row * down, read_f8(own + low + 8 * row))
        factors, cell = features[feature, 1], features[feature, 2]
        for row in range(_TILE if factors >= 0 else 0):
            if cells[factors, visits[0, row]] != cell:
                store(to + row * down, 0.0)
                store(to + layer + row * down, 0.0)
    for row in range(_TILE if len(weights) else 0):
        first, weight = _address(tile) + row * down, splat(weights[visits[0, row]])
        for at in range(first, first + down, _STEP):
            hi, lo = multiply_exactly(load(at), load(at + layer), weight, splat(0.0))
            store(at + 2 * layer, hi)
            store(at + 3 * layer, lo)


@helper
def _cross(features: Any, first: int, count: int, fresh: bool, totals: Any) -> None:
    """Adds some of the tile's rows to the running sums, and leaves their upper triangle in the flat copy.

    Rows end on a whole vector, and go last to first, so each overwrites what its successor had to spare.
    """
    tile, layer, pitch, to_weighted = features
    running, low, size, flat, flat_low = totals
    rows, zero, flat = tile + first * pitch, splat(0.0), flat + 4 * size * (size + 1)
    for i in range(size - 1, -1, -1):
        for back in range(_STEP, 8 * (size - i) + _STEP, _STEP):
            at = running + (i + 1) * pitch - back
            hi, lo = (zero, zero) if fresh else (load(at), load(at + low))
            a, b = rows + to_weighted + pitch - 8 * (size - i), rows + pitch - back
            for _ in range(count):
                left, right = splat(read_f8(a)), load(b)
                # A two-sum of hi and the unrounded product.
                total = hi + left * right
                share = total - hi
                error = fma(left, right, -share) + (hi - (total - share))
                hi, lo = total, lo + fma(left, load(b + layer), fma(splat(read_f8(a + layer)), right, error))
                a, b = a + pitch, b + pitch
            hi, lo = two_sum(hi, lo)
            store(at, hi)
            store(at + low, lo)
            store(flat - back, hi)
            store(flat + flat_low - back, lo)
        flat -= 8 * (size - i)


@helper
def _emit(totals: Any, to: int, entries: int, adding: bool) -> None:
    flat, flat_low, low = totals[3], totals[4], 8 * entries
    for first in range(0, entries, LANES):
        at, count = 8 * first, entries - first
        hi, lo = load(flat + at), load(flat + flat_low + at)
        if adding:
            hi, lo = add_exactly(hi, lo, load_some(to + at, count), load_some(to + low + at, count))
        store_some(to + at, hi, count)
        store_some(to + low + at, lo, count)


@helper
def _gather(sums: Any, half: int, members: Any, first: int, batch: Any) -> None:
    """One half of some models' sums, with a lane for each. The last model fills any lanes left over."""
    for lane in range(LANES):
        at = _address(sums) + members[min(first + lane, len(members) - 1)] * sums.strides[0]
        at, to = at + half * sums.strides[1], _address(batch) + 8 * lane
        for entry in range(sums.shape[2]):
            store(to + 8 * LANES * entry, read_f8(at + 8 * entry))


def solve(
    problem: Any, precision: Any, exact: bool, sums: Any, members: Any, given: Any, results: Any, totals: Any
) -> None:
    size = len(problem.entry)
    batch, numbers = aligned(2, sums.shape[2], LANES), aligned(4, 2, size, size, LANES)
    floats = aligned(3, max(size, lanes.NOTES), size, LANES)
    own = [tuple(each) if exact else each[0] for each in (batch, *numbers)]
    _solve(
        problem,
        precision,
        sums,
        members,
        given,
        batch[: 1 + exact],
        tuple(own),
        tuple(floats),
        results,
        totals,
    )


@kernel
def _solve(
    problem: Any,
    precision: Any,
    sums: Any,
    members: Any,
    given: Any,
    batch: Any,
    numbers: Any,
    floats: Any,
    results: Any,
    totals: Any,
) -> None:
    work = lanes.Work(
        sheet_of(numbers[1], 0), sheet_of(numbers[2], 0), sheet_of(numbers[3], 0), sheet_of(numbers[4], 0),
        sheet_of(floats[0], 0), sheet_of(floats[1], 0), sheet_of(floats[2], 0),
    )  # fmt: skip
    own = sheet_of(numbers[0], 0)
    for first in range(0, len(members), LANES):
        for half in range(len(batch)):
            _gather(sums, half, members, first, batch[half])
        shifts = sheet_of(given, first)
        lanes.solve(
            problem,
            precision,
            own,
            shifts,
            shifts[len(given) - 1],
            work,
            sheet_of(results, first),
            sheet_of(totals, first),
        )


def fold(sums: Any, entry: Any, shears: Any, changes: Any, targets: Any, places: Any, total: Any) -> None:
    _fold(sums, entry, shears, changes, targets, places, total, tuple(aligned(2, sums.shape[2], LANES)))


@kernel
def _fold(
    sums: Any, entry: Any, shears: Any, changes: Any, targets: Any, places: Any, total: Any, batch: Any
) -> None:
    members, (his, los) = np.arange(len(sums)), batch
    for first in range(0, len(sums), LANES):
        _gather(sums, 0, members, first, his)
        _gather(sums, 1, members, first, los)
        lanes.reshift(sheet_of(batch, 0), entry, shears, sheet_of(changes, first))
        for lane in range(min(LANES, len(sums) - first)):
            base = _address(total) + targets[first + lane] * total.strides[0]
            for own in range(len(places)):
                to = base + 8 * places[own]
                hi, lo = add_exactly(
                    read_f8(to), read_f8(to + total.strides[1]), his[own, lane], los[own, lane]
                )
                store(to, hi)
                store(to + total.strides[1], lo)
