"""Linear algebra on many small matrices at once, written once for four kinds of number.

A *number* here holds one value for each model of a batch, in floats or in double-double, and a *sheet* is an
array of numbers. As plain Python, numbers are NumPy vectors or `DD`s. `registers` compiles the same
functions with vector registers for numbers. Models differ, so choices are made by multiplying with 0 or 1.
"""

from typing import Any, NamedTuple

import numpy as np

from slopewise.moments.dd import DD
from slopewise.moments.plan import Indices
from slopewise.moments.solution import SMALLEST_SQUARE, allowance, relative_error
from slopewise.sources.base import Floats

Number = Any
Sheet = Any

_LARGEST_SQUARE = 1e280
# The rows of `results`, which has a column for each of the design's. The directions follow them.
COEF, VARIANCE, SLACK, KEPT, DIRECTIONS = range(5)
# The entries of `totals`.
RSS, EXPLAINED, ERROR, STRICT_ERROR, IN_DOUBT, OUT_OF_RANGE, TOTALS = range(7)
_NORM, _TOLERANCE, _ROOT, _SLIP, NOTES = range(5)


class Problem(NamedTuple):
    """What a batch's models share. Columns stand in the order of elimination, with the response last."""

    entry: Indices  # (columns, columns): where each cross-product is among the sums.
    firsts: Indices  # Where each column's plain sum is. Entry 0 is the total weight.
    parts: Indices  # (count, 3): a column, a shifted input of it, and where that input's square is.
    rounding: Floats  # Of each input, relative to its size.
    base_rounding: Floats  # Of each column, were nothing shifted.
    moves: Indices  # (count, 2 + depth): the unshift map's row, column and shifted inputs (-1 to pad).
    multiples: Floats
    intercept: int


class Work(NamedTuple):
    """Square sheets of scratch. The first four hold the solver's own kind of number, and the rest floats."""

    overlap: Sheet  # (j, i): the inner product of column j and the residual of column i.
    ratio: Sheet  # The same over that residual's square. The diagonal has the square's inverse.
    mix: Sheet  # (m, j): column m's part in the residual of column j.
    raw: Sheet  # The same for the unshifted columns.
    whiten: Sheet
    spread: Sheet
    notes: Sheet  # NOTES rows.


def dot(a: Sheet, i: int, b: Sheet, j: int, first: int, stop: int, start: Number) -> Number:
    """`start` plus the inner product of a stretch of row i of a and row j of b."""
    if first >= stop:
        return start
    products = a[i, first:stop] * b[j, first:stop]
    return start + (products.sum() if isinstance(products, DD) else products.sum(axis=0))


def rounded(value: Number) -> Number:
    return value.hi if isinstance(value, DD) else value


def widened(value: Number, like: Number) -> Number:
    """Floats as the same kind of number as another."""
    return DD(value) if isinstance(like, DD) else value


def exceeds(a: Number, b: Number) -> Number:
    return np.greater(a, b).astype(np.float64)


def anywhere(value: Number) -> bool:
    return bool(value.any())


def reshift(sums: Sheet, entry: Indices, shears: Indices, changes: Sheet) -> None:
    """Turns sums into those of inputs that are larger by `changes`."""
    for step in range(len(shears)):
        a, b, change = shears[step, 0], shears[step, 1], changes[shears[step, 2]]
        square = sums[entry[a, a]] + change * sums[entry[a, b]]
        for other in range(len(entry)):
            if other != a:
                sums[entry[a, other]] = sums[entry[a, other]] + change * sums[entry[b, other]]
        sums[entry[a, a]] = square + change * sums[entry[a, b]]


def solve(
    problem: Problem,
    precision: tuple[float, float],
    sums: Sheet,
    shifts: Sheet,
    rows: Number,
    work: Work,
    results: Sheet,
    totals: Sheet,
) -> None:
    """`solution.solve_exactly` for a batch. `precision` is the cross-products' noise and one rounding."""
    noise, rounding = precision
    _measure(problem, noise, sums, shifts, work.notes, totals)
    rank = _eliminate(problem, noise, sums, rows, work, results, totals)
    _unshift(problem, shifts, work, results)
    _estimate(problem, noise, rounding, rows, rank, work, results, totals)


def _measure(problem: Problem, noise: float, sums: Sheet, shifts: Sheet, notes: Sheet, totals: Sheet) -> None:
    """Each column's norm, and how far the rounding of its inputs could have moved it."""
    weight = rounded(sums[0])
    zero = exceeds(weight, weight)
    wild = zero
    for j in range(len(problem.entry)):
        square = rounded(sums[problem.entry[j, j]])
        is_used = exceeds(square + np.abs(rounded(sums[problem.firsts[j]])), zero)
        wild = wild + (1.0 - exceeds(zero + _LARGEST_SQUARE, square))
        wild = wild + is_used * exceeds(zero + SMALLEST_SQUARE, square)
        notes[_NORM, j], notes[_TOLERANCE, j] = np.sqrt(square), zero + problem.base_rounding[j]
    for part in range(len(problem.parts)):
        j, index, square = (
            problem.parts[part, 0],
            problem.parts[part, 1],
            rounded(sums[problem.parts[part, 2]]),
        )
        varies = exceeds(square, zero)
        growth = np.abs(shifts[index]) * np.sqrt(weight * varies / (square + (1.0 - varies)))
        notes[_TOLERANCE, j] = notes[_TOLERANCE, j] + growth * problem.rounding[index]
    for j in range(len(problem.entry)):
        notes[_TOLERANCE, j] = np.maximum(notes[_TOLERANCE, j], zero + noise) * notes[_NORM, j]
    totals[OUT_OF_RANGE] = wild


def _eliminate(
    problem: Problem, noise: float, sums: Sheet, rows: Number, work: Work, results: Sheet, totals: Sheet
) -> Number:
    """Sets aside each column that earlier ones explain, as `elimination.eliminate` does. Returns the rank."""
    overlap, ratio, mix, _, _, _, notes = work
    last, zero, like = len(problem.entry) - 1, rows * 0.0, sums[0]
    rank, doubt, root_weight = zero, zero, np.sqrt(rounded(like))
    for j in range(last + 1):
        for i in range(j + 1):
            overlap[j, i] = -dot(overlap, j, ratio, i, 0, i, -sums[problem.entry[j, i]])
            if i < j:
                ratio[j, i] = overlap[j, i] * ratio[i, i]
        mix[j, j] = widened(zero + 1.0, like)
        limit, reach = notes[_TOLERANCE, j], notes[_NORM, j]
        for m in range(j):
            mix[m, j] = -dot(mix, m, ratio, j, m + 1, j, ratio[j, m])
            size = np.abs(rounded(mix[m, j]))
            limit, reach = limit + size * notes[_TOLERANCE, m], reach + size * notes[_NORM, m]
        if j == last:
            limit = reach * noise
        kept = exceeds(rounded(overlap[j, j]), limit * limit) * exceeds(rows, rank)
        overlap[j, j] = overlap[j, j] * widened(kept, like)
        ratio[j, j] = widened(kept, like) / (overlap[j, j] + widened(1.0 - kept, like))
        notes[_ROOT, j] = np.sqrt(rounded(ratio[j, j]))
        results[KEPT, j], results[SLACK, j] = kept, allowance(limit, reach) / root_weight
        doubt = doubt + (1.0 - kept) * exceeds(notes[_NORM, j], zero)
        if j < last:
            rank = rank + kept
    totals[IN_DOUBT], totals[RSS] = doubt, np.abs(rounded(overlap[last, last]))
    return rank


def _unshift(problem: Problem, shifts: Sheet, work: Work, results: Sheet) -> None:
    overlap, _, mix, raw, _, _, notes = work
    size, like = len(problem.entry), mix[0, 0]
    zero = rounded(like) * 0.0
    for m in range(size):
        notes[_SLIP, m] = zero
        for j in range(m, size):
            raw[m, j] = mix[m, j]
    for move in range(len(problem.moves)):
        row, column = problem.moves[move, 0], problem.moves[move, 1]
        value = widened(zero + problem.multiples[move], like)
        for place in range(2, problem.moves.shape[1]):
            if problem.moves[move, place] >= 0:
                value = value * widened(-shifts[problem.moves[move, place]], like)
        for j in range(column, size):
            raw[row, j] = raw[row, j] + value * mix[column, j]
        notes[_SLIP, row] = notes[_SLIP, row] + np.abs(rounded(value) * rounded(mix[column, size - 1]))
        if column == size - 1:  # With no intercept, the response's effects are measured about zero.
            for i in range(row + 1):
                overlap[column, i] = overlap[column, i] - value * overlap[row, i]
    # Unshifting can give weight to an aliased column. Its relation undoes that.
    for aliased in range(size - 2, -1, -1):
        if anywhere(1.0 - results[KEPT, aliased]):
            for j in range(aliased + 1, size):
                taint = raw[aliased, j] * widened(1.0 - results[KEPT, aliased], like)
                if anywhere(rounded(taint)):
                    for m in range(aliased + 1):
                        raw[m, j] = raw[m, j] - raw[m, aliased] * taint


def _estimate(
    problem: Problem,
    noise: float,
    rounding: float,
    rows: Number,
    rank: Number,
    work: Work,
    results: Sheet,
    totals: Sheet,
) -> None:
    overlap, _, mix, raw, whiten, spread, notes = work
    last, zero = len(problem.entry) - 1, rows * 0.0
    explained, disturbance = zero, zero
    for j in range(last + 1):
        root = notes[_ROOT, j]
        scale = root + (1.0 - results[KEPT, j]) if j < last else zero - 1.0
        for m in range(j + 1):
            results[DIRECTIONS + m, j] = rounded(mix[m, j]) * scale
            whiten[m, j], spread[m, j] = (
                rounded(mix[m, j]) * root * notes[_NORM, m],
                rounded(raw[m, j]) * root,
            )
        weighted = rounded(mix[j, last]) * notes[_NORM, j] * noise
        disturbance = disturbance + weighted * weighted
        if problem.intercept <= j < last:
            effect = rounded(overlap[last, j]) * root
            explained = explained + effect * effect
    inexact, worst, strict = results[KEPT, last], zero, zero
    rss, rows_per_df = totals[RSS] + (1.0 - inexact), rows / np.maximum(rows - rank, zero + 1.0)
    for j in range(last):
        variance, reach = dot(spread, j, spread, j, j, last, zero), zero
        for m in range(last):
            along = dot(spread, j, whiten, m, max(j, m), last, zero) * noise
            reach = reach + along * along
        coef, kept = 0.0 - rounded(raw[j, last]), results[KEPT, j]
        error = np.sqrt(reach) * np.sqrt(disturbance) + notes[_SLIP, j] * (2 * rounding)
        # In an exact fit, estimates that are only noise become zeros.
        is_real = np.maximum(inexact, exceeds(np.abs(coef), error))
        by_size = kept * is_real * error / np.maximum(np.abs(coef), zero + SMALLEST_SQUARE)
        usual = relative_error(
            error, np.abs(coef), reach, variance + (1.0 - kept), disturbance, rss, rows_per_df
        )
        worst = np.maximum(worst, kept * inexact * usual + (1.0 - inexact) * by_size)
        strict = np.maximum(strict, by_size)
        results[COEF, j], results[VARIANCE, j] = coef * is_real + 0.0, variance
    totals[EXPLAINED], totals[ERROR], totals[STRICT_ERROR] = explained, worst, strict


SHARED = (reshift, solve, _measure, _eliminate, _unshift, _estimate, allowance, relative_error)
