"""The compiled side of `stretches` and `stack`. Importing this module is what loads Numba."""

from typing import Any

import numpy as np

from slopewise.moments.kernels import two_sum
from slopewise.moments.many import lanes
from slopewise.moments.many.registers import add_exactly, multiply_exactly, sheet_of
from slopewise.moments.simd import LANES, helper, kernel, load, read_f8, splat, store

_TILE = 32  # Rows whose products are added before the sums are normalised.


def aligned(*shape: int) -> Any:
    """Zeros that start on a cache line."""
    size = int(np.prod(shape))
    memory = np.zeros(size + 8)
    first = -memory.ctypes.data % 64 // 8
    return memory[first : first + size].reshape(shape)


def add_stretches(recipe: Any, rows: Any, shifts: Any, stretches: Any, sums: Any, adding: bool) -> None:
    count = len(recipe.features)
    pitch = count + -count % LANES + LANES
    scratch = aligned(2, len(recipe.lines), _TILE), aligned(4, _TILE, pitch), aligned(2, count, pitch)
    _add_stretches(tuple(recipe), tuple(rows), shifts, tuple(stretches), sums, adding, scratch)


@kernel
def _add_stretches(
    recipe: Any, rows: Any, shifts: Any, stretches: Any, sums: Any, adding: bool, scratch: Any
) -> None:
    firsts, stops, restarts, backward = stretches
    lines, tile, running = scratch
    lines[0, 0] = 1.0
    for step in range(len(firsts)):
        model = len(firsts) - 1 - step if backward else step
        if restarts[model]:
            _clear(running)
        for first in range(firsts[model], stops[model], _TILE):
            count = min(_TILE, stops[model] - first)
            _expand(recipe, rows, shifts, model, first, count, lines, tile)
            _cross(tile, count, len(rows[1]) > 0, running)
        _emit(running, sums, model, adding)


@helper
def _clear(running: Any) -> None:
    for at in range(0, 8 * running.size, 8 * LANES):
        store(np.int64(running.ctypes.data) + at, splat(0.0))


@helper
def _expand(
    recipe: Any, rows: Any, shifts: Any, model: int, first: int, count: int, lines: Any, tile: Any
) -> None:
    """Fills the tile's layers with both halves of some rows' features, and of those times the weights."""
    steps, features = recipe
    values, weights, cells = rows
    start, size = np.uint64(first), np.uint64(count)  # Unsigned indices need no test for being negative.
    for line in range(1, len(steps)):
        earlier, index = steps[line, 0], steps[line, 1]
        shift = -shifts[index, model] if steps[line, 2] else 0.0
        for row in range(size):
            hi, lo = two_sum(values[index, start + row], shift)
            if earlier:
                hi, lo = multiply_exactly(hi, lo, lines[0, earlier, row], lines[1, earlier, row])
                hi, lo = two_sum(hi, lo)
            lines[0, line, row], lines[1, line, row] = hi, lo
    for feature in range(len(features)):
        line, factors, cell = features[feature, 0], features[feature, 1], features[feature, 2]
        for row in range(size):
            is_inside = factors < 0 or cells[factors, start + row] == cell
            hi, lo = (lines[0, line, row], lines[1, line, row]) if is_inside else (0.0, 0.0)
            tile[0, row, feature], tile[1, row, feature] = hi, lo
            if len(weights):
                tile[2, row, feature], tile[3, row, feature] = multiply_exactly(
                    hi, lo, weights[start + row], 0.0
                )


@helper
def _cross(tile: Any, count: int, weighted: bool, running: Any) -> None:
    """Row i of the running sums starts at the diagonal."""
    right, layer, pitch = np.int64(tile.ctypes.data), tile.strides[0], tile.strides[1]
    left, size = right + 2 * layer * weighted, running.shape[1]
    for i in range(size):
        for j in range(i, size, LANES):
            at = np.int64(running.ctypes.data) + i * pitch + 8 * (j - i)
            hi, lo = load(at), load(at + running.strides[0])
            a, b = left + 8 * i, right + 8 * j
            for _ in range(count):
                term, term_lo = multiply_exactly(
                    splat(read_f8(a)), splat(read_f8(a + layer)), load(b), load(b + layer)
                )
                hi, error = two_sum(hi, term)
                lo = lo + (error + term_lo)
                a, b = a + pitch, b + pitch
            hi, lo = two_sum(hi, lo)
            store(at, hi)
            store(at + running.strides[0], lo)


@helper
def _emit(running: Any, sums: Any, model: int, adding: bool) -> None:
    size, to, low = running.shape[1], np.int64(sums.ctypes.data) + model * sums.strides[0], sums.strides[1]
    for i in range(size):
        at = np.int64(running.ctypes.data) + i * running.strides[1]
        for _ in range(size - i):
            hi, lo = read_f8(at), read_f8(at + running.strides[0])
            if adding:
                hi, lo = add_exactly(hi, lo, read_f8(to), read_f8(to + low))
            store(to, hi)
            store(to + low, lo)
            at, to = at + 8, to + 8


@helper
def _gather(sums: Any, half: int, members: Any, first: int, batch: Any) -> None:
    """One half of some models' sums, with a lane for each. The last model fills any lanes left over."""
    for lane in range(LANES):
        at = np.int64(sums.ctypes.data) + members[min(first + lane, len(members) - 1)] * sums.strides[0]
        at, to = at + half * sums.strides[1], np.int64(batch.ctypes.data) + 8 * lane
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
            base = np.int64(total.ctypes.data) + targets[first + lane] * total.strides[0]
            for own in range(len(places)):
                to = base + 8 * places[own]
                hi, lo = add_exactly(
                    read_f8(to), read_f8(to + total.strides[1]), his[own, lane], los[own, lane]
                )
                store(to, hi)
                store(to + total.strides[1], lo)
