"""The compiled twin of `influence`'s per-row columns, on the tiles of `moments.kernels`. It loads Numba."""

import math
from typing import Any

import numpy as np

from slopewise.design.frame import Frame, Mask, recode
from slopewise.inference.fit import Fit
from slopewise.inference.robust import FULL_LEVERAGE
from slopewise.moments.compiled import address, describe
from slopewise.moments.kernels import SPARE_LINES, _close_gate, _expand, _gather
from slopewise.moments.rows import response_units
from slopewise.moments.simd import LANES, helper, kernel, load, muladd, read_f8, splat, store
from slopewise.sources.base import Floats

_TILE = 256
_STEP = 8 * LANES
_PITCH = 8 * _TILE + 64
_SHIFTED, _LEVERAGE, _WEIGHTS, _SQUARES = range(4)  # The lines that follow the tile's own.


def fill_with_numba(fit: Fit, frame: Frame, values: Floats) -> tuple[Mask, float]:
    """Writes the columns, and returns which rows a fit drops and the others' sum of squares over sigma²."""
    basis, columns, solution = fit.moments.basis, fit.moments.columns, fit.solution
    plan, excluded = basis.plan, frame.excluded()
    codes = [recode(*pair) for pair in zip(frame.labels, fit.layout.level_positions, strict=False)]
    dropped = np.zeros(frame.rows, dtype=bool) if excluded is None else excluded.copy()
    for each in codes:
        dropped |= each < 0
    cells = np.empty((len(columns.slots), frame.rows), dtype=np.int64)
    for cell, (factors, _, lookup) in zip(cells, columns.slots, strict=True):
        cell[:] = lookup[*(codes[factor] for factor in factors)]

    # After the tile come four working lines, then a line for each dummy column and one for no column.
    first_spare, dense = plan.lines + SPARE_LINES, columns.groups[()].columns[:-1]
    size = (first_spare + 4 + columns.count + 1) * _PITCH // 8
    memory = np.zeros(size + 8)
    lines = memory[-address(memory) % 64 // 8 :][:size].reshape(-1, _PITCH // 8)
    homes = first_spare + 4 + np.arange(columns.count + 1)
    dummies = np.delete(homes[:-1], dense)
    homes[dense] = columns.line[dense]

    directions = np.ascontiguousarray(np.vstack([solution.whiten.T, solution.shifted]))
    reach = columns.count - (directions[:, ::-1] != 0).argmax(axis=1)
    inputs, _alive = describe(frame.values)
    ranges = np.empty((len(inputs), 3, LANES))
    ranges[:] = [[np.inf], [-np.inf], [0.0]]
    _influence(
        (frame.rows, _TILE, address(lines), _PITCH, first_spare * _PITCH),
        inputs,
        (basis.shift * basis.scale, basis.scale, plan.copies.astype(np.int64), plan.products * _PITCH),
        (
            -1 if plan.design.weight is None else plan.design.weight,
            int(columns.line[-1]),
            bool(dropped.any()),
        ),
        dropped,
        address(ranges),
        lines,
        (homes, dummies, np.array([line for _, line, _ in columns.slots], dtype=np.int64), cells),
        (directions, reach),
        (*response_units(basis), 1 / fit.sigma, float(fit.df_resid), float(solution.rank)),
        tuple(values),
    )
    if np.isneginf(ranges[:, 0]).any() or np.isposinf(ranges[:, 1]).any():
        frame.refuse_infinity(~dropped)
    return dropped, float(lines[first_spare + _SQUARES].sum())


@kernel
def _influence(
    geometry: Any,
    inputs: Any,
    recipe: Any,
    roles: Any,
    dropped: Any,
    ranges: int,
    lines: Any,
    factors: Any,
    solution: Any,
    constants: Any,
    results: Any,
) -> None:
    rows, tile, base, pitch, layer = geometry
    weight, response, has_exclusions = roles
    gate, work = base + layer - (SPARE_LINES - 1) * pitch, lines[layer // pitch :]
    work[_WEIGHTS] = 1.0
    for first in range(0, rows, tile):
        count = min(tile, rows - first)
        width = (count + LANES - 1) // LANES * _STEP
        _gather(inputs, first, count, width, base, pitch, gate, ranges)
        _close_gate(gate, dropped, has_exclusions, first, count, width)
        if weight >= 0:
            for row in range(count):
                work[_WEIGHTS, row] = 0.0 if read_f8(gate + 8 * row) != 0 else lines[weight + 1, row]
        _expand(inputs, first + tile, geometry, width, gate, recipe, ranges, False)
        _spread_dummies(lines, factors, first, count)
        _project(base, layer, width, factors[0], solution[0], solution[1])
        _finish(lines[response], work, constants, results, first, count)


@helper
def _spread_dummies(lines: Any, factors: Any, first: int, count: int) -> None:
    homes, dummies, sources, cells = factors
    for line in dummies:
        for row in range(count):
            lines[line, row] = 0.0
    for slot in range(len(sources)):
        for row in range(count):
            lines[homes[cells[slot, first + row]], row] = lines[sources[slot], row]


@helper
def _project(base: int, layer: int, width: int, homes: Any, directions: Any, reach: Any) -> None:
    """Sums the squares along all directions but the last, which gives the fitted values."""
    zero, last = splat(0.0), len(directions) - 1
    for at in range(base, base + width, 4 * _STEP):
        h0 = h1 = h2 = h3 = q0 = q1 = q2 = q3 = zero
        for direction in range(last + 1):
            h0, h1, h2, h3 = muladd(q0, q0, h0), muladd(q1, q1, h1), muladd(q2, q2, h2), muladd(q3, q3, h3)
            q0 = q1 = q2 = q3 = zero
            for column in range(reach[direction]):
                times, line = splat(directions[direction, column]), at + homes[column] * _PITCH
                q0, q1 = muladd(times, load(line), q0), muladd(times, load(line + _STEP), q1)
                q2, q3 = muladd(times, load(line + 2 * _STEP), q2), muladd(times, load(line + 3 * _STEP), q3)
        _store_four(at + layer + _SHIFTED * _PITCH, q0, q1, q2, q3)
        _store_four(at + layer + _LEVERAGE * _PITCH, h0, h1, h2, h3)


@helper
def _store_four(at: int, a: Any, b: Any, c: Any, d: Any) -> None:
    store(at, a)
    store(at + _STEP, b)
    store(at + 2 * _STEP, c)
    store(at + 3 * _STEP, d)


@helper
def _finish(response: Any, work: Any, constants: Any, results: Any, first: int, count: int) -> None:
    shift, unit, per_sigma, df, rank = constants
    shifted, plain, weights, squares = work[_SHIFTED], work[_LEVERAGE], work[_WEIGHTS], work[_SQUARES]
    fitted, residual, student = results[0][first:], results[1][first:], results[2][first:]
    leverage, cooks = results[3][first:], results[4][first:]
    # Short loops over few arrays are the ones that the compiler turns into vector code.
    for row in range(count):
        fitted[row] = shifted[row] * unit + shift
        residual[row] = (response[row] - shifted[row]) * unit
    for row in range(count):
        leverage[row] = plain[row] * weights[row]
        shifted[row] = residual[row] * per_sigma
    for row in range(count):
        squares[row] += shifted[row] * shifted[row] * weights[row]
    spare, per_rank = df - 1 if df > 1 else np.nan, 1 / rank
    for row in range(count):
        own, error = leverage[row], shifted[row]
        inflation = 1 / (1 - own) if own < FULL_LEVERAGE else np.nan
        share = weights[row] * inflation
        square = error * error * share
        student[row] = error * math.sqrt(share * spare / max(df - square, 0.0))
        cooks[row] = square * own * inflation * per_rank
