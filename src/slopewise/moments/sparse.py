"""Moments of a sparse matrix from its nonzeros alone, in double-double. Importing this loads Numba."""

import math
from functools import partial, reduce
from typing import Any

import numpy as np

from slopewise.design.frame import Mask, reader
from slopewise.design.terms import Design
from slopewise.moments.accumulate import summarise
from slopewise.moments.basis import Basis
from slopewise.moments.dd import DD
from slopewise.moments.fitting import thrifty_blas
from slopewise.moments.moments import Moments
from slopewise.moments.simd import dd_add, fma, kernel, two_sum
from slopewise.moments.solution import Solution, solve_exactly, solve_quickly
from slopewise.moments.sums import Sums, merge
from slopewise.sources.base import Floats
from slopewise.sources.parallel import ordered_map
from slopewise.sources.sparse import SparseSource, stretches

_SMALL = 2.0**10  # Products of whole numbers up to this add up exactly in doubles, for 2**33 rows.


def sparse_least_squares(design: Design, source: SparseSource) -> tuple[Moments, Solution] | None:
    """For a design of X's columns as they stand. None where the values are so extreme as to need scaling."""
    basis, matrix = Basis.sampled(design, source), source.matrix
    y = np.ascontiguousarray(source.companion("y"))
    weights = np.ascontiguousarray(source.companion(design.weights)) if design.weights else np.empty(0)
    skipped = np.zeros(source.rows, dtype=bool)
    # Each stretch of rows costs a matrix of its own, so there are more of them only as the products grow.
    products = matrix.nnz * (matrix.nnz / source.rows / 2 + 3)
    spans = stretches(source.rows, math.sqrt(products / (2 * matrix.shape[1] ** 2 + 200_000)))
    add = partial(merge, basis.plan)
    sums = reduce(add, ordered_map(partial(_sums, basis, matrix, y, weights, skipped), spans))
    if not sums.rows or basis.fitted_to(sums.low, sums.high).exponent is not None:
        return None
    rows = reader(design)
    for picked, block in source.picked(rows.request, np.flatnonzero(skipped)):
        frame = rows.frame(block)  # The general pass counts these rows, or refuses them.
        frame.picked = picked
        sums = add(sums, summarise(basis, False, False, frame))
    moments = Moments.of(basis, sums, rough=sums)
    with thrifty_blas(moments):
        if solution := solve_quickly(moments):
            return moments, solution
        moments = Moments.of(basis, sums, rough=None)
        return moments, solve_exactly(moments)


def _sums(basis: Basis, matrix: Any, y: Floats, weights: Floats, skipped: Mask, span: slice) -> Sums:
    lines, skipped, weights = matrix.shape[1] + 2, skipped[span], weights[span]
    gram, counts = np.zeros((lines, lines, 2)), np.zeros((lines, lines))
    ranges = np.tile([np.inf, -np.inf, 0.0], (lines - 1, 1))
    starts = matrix.indptr[span.start : span.stop + 1]
    _sweep(starts, matrix.indices, matrix.data, y[span], weights, basis.shift, skipped, gram, counts, ranges)
    _fold(gram, counts)
    rows, (low, high, stored) = len(skipped) - int(np.count_nonzero(skipped)), ranges.T
    zeros = np.where(stored < rows, 0.0, np.nan)
    low, high = np.fmin(low, zeros), np.fmax(high, zeros)
    if len(weights):
        weights = weights[~skipped]
        low, high = np.append(low, weights.min(initial=np.inf)), np.append(high, weights.max(initial=-np.inf))
    missing, log_weights = np.zeros(len(low), dtype=np.int64), float(np.log(weights).sum())
    return Sums(DD(gram[..., 0], gram[..., 1]), (), (), low, high, rows, 0, missing, 0, log_weights)


@kernel
def _sweep(
    starts: Any,
    columns: Any,
    values: Any,
    y: Any,
    weights: Any,
    shift: Any,
    skipped: Any,
    gram: Any,
    counts: Any,
    ranges: Any,
) -> None:
    """Adds each product of a row's entries on one side of the diagonal, and skips rows that have a gap.

    Products of small whole numbers, such as dummies, go into `counts`. A row's entries are listed with those
    first and the others from the far end. Only the response and mostly nonzero columns have a shift.
    """
    index, size = np.uint64, len(gram)  # Unsigned indices skip the test for -1.
    response, end = index(size - 2), index(size)
    shifted = np.append(np.flatnonzero(shift[:response]), size - 2).astype(np.uint64)
    held, lines, hi, lo = np.zeros(size), np.zeros(size, np.uint64), np.zeros(size), np.zeros(size)
    one = index(1)

    def widen(column: Any, value: float) -> None:
        ranges[column, 0], ranges[column, 1] = min(ranges[column, 0], value), max(ranges[column, 1], value)
        ranges[column, 2] += 1

    def enter(line: Any, value: float, rest: float, limit: float, whole: Any, other: Any) -> Any:
        if rest == 0 and abs(value) <= limit and value == np.rint(value):
            lines[whole], hi[whole] = line, value
            return whole + one, other
        other -= one
        lines[other], hi[other], lo[other] = line, value, rest
        return whole, other

    def add(i: Any, j: Any, a: float, b: float, small: float) -> None:
        product = a * b
        gram[i, j, 0], gram[i, j, 1] = dd_add(
            gram[i, j, 0], gram[i, j, 1], product, fma(a, b, -product) + small
        )

    for row in range(len(y)):
        first, last, weight = (
            index(starts[row]),
            index(starts[row + 1]),
            weights[row] if len(weights) else 1.0,
        )
        is_plain = (abs(y[row]) < np.inf) & (0 < weight < np.inf)
        for entry in range(first, last):
            is_plain &= abs(values[entry]) < np.inf
        if not is_plain:
            skipped[row] = True
            continue
        limit = _SMALL if weight == 1 else -1.0
        whole, other = enter(index(0), 1.0, 0.0, limit, index(0), end)
        for entry in range(first, last):
            column, value = index(columns[entry]), values[entry]
            widen(column, value)
            if shift[column]:
                held[column] = value
            else:
                whole, other = enter(column + one, value, 0.0, limit, whole, other)
        held[response] = y[row]
        widen(response, y[row])
        for column in shifted:
            value, rest = two_sum(held[column], -shift[column])
            whole, other = enter(column + one, value, rest, limit, whole, other)
            held[column] = 0.0
        for i in range(whole):
            line, a = lines[i], hi[i]
            for j in range(i, whole):
                counts[line, lines[j]] += a * hi[j]
        for i in range(other, end):
            line, a = lines[i], hi[i] * weight
            a_lo = fma(hi[i], weight, -a) + lo[i] * weight
            for j in range(whole):
                add(line, lines[j], a, hi[j], a_lo * hi[j])
            for j in range(i, end):
                add(line, lines[j], a, hi[j], fma(a, lo[j], a_lo * hi[j]))


@kernel
def _fold(gram: Any, counts: Any) -> None:
    """Makes `gram` the symmetric total of both sides of both matrices."""
    for i in range(len(gram)):
        for j in range(i + 1):
            hi, lo = dd_add(gram[i, j, 0], gram[i, j, 1], counts[i, j], 0.0)
            if j < i:
                hi, lo = dd_add(hi, lo, counts[j, i], 0.0)
                hi, lo = dd_add(hi, lo, gram[j, i, 0], gram[j, i, 1])
            gram[i, j, 0], gram[i, j, 1] = gram[j, i, 0], gram[j, i, 1] = hi, lo
