"""Moments of a sparse matrix from its nonzeros alone, in double-double. Importing this loads Numba."""

from typing import Any

import numpy as np

from slopewise.design.frame import reader
from slopewise.design.terms import Design
from slopewise.moments import dd
from slopewise.moments.accumulate import summarise
from slopewise.moments.basis import Basis
from slopewise.moments.kernels import two_sum
from slopewise.moments.moments import Moments
from slopewise.moments.simd import fma, kernel
from slopewise.moments.solution import Solution, solve_exactly, solve_quickly
from slopewise.moments.sums import Sums, merge
from slopewise.sources.parallel import cpu_count, ordered_map
from slopewise.sources.sparse import SparseSource, finite_rows

_MOST_THREADS = 4  # Each reads every row, so more would gain little.


def sparse_least_squares(design: Design, source: SparseSource) -> tuple[Moments, Solution] | None:
    """For a design of X's columns as they stand. None where the values are so extreme as to need scaling."""
    basis, matrix, y = Basis.sampled(design, source), source.matrix, source.companion("y")
    weights = np.ones(source.rows) if design.weights is None else source.companion(design.weights)
    plain = finite_rows(matrix) & np.isfinite(y) & np.isfinite(weights) & (weights > 0)
    if not plain.any():
        return None
    sums = _plain_sums(basis, matrix, y, weights, plain)
    if basis.fitted_to(sums.low, sums.high).exponent is not None:
        return None
    rows = reader(design)
    for picked, block in source.picked(rows.request, np.flatnonzero(~plain)):
        frame = rows.frame(block)  # The general pass counts these rows, or refuses them.
        frame.picked = picked
        sums = merge(basis.plan, sums, summarise(basis, False, False, frame))
    moments = Moments.of(basis, sums, rough=sums)
    if solution := solve_quickly(moments):
        return moments, solution
    moments = Moments.of(basis, sums, rough=None)
    return moments, solve_exactly(moments)


def _plain_sums(basis: Basis, matrix: Any, y: Any, weights: Any, plain: Any) -> Sums:
    width = matrix.shape[1]
    gram, ranges = np.zeros((width + 2, width + 2, 2)), np.tile([np.inf, -np.inf, 0.0], (width, 1))
    # Each thread owns some rows of the result, so the sums do not depend on how many threads there are.
    threads = min(cpu_count(), _MOST_THREADS)
    data = matrix.indptr, matrix.indices, matrix.data, y.copy(), weights.copy(), plain, basis.shift
    owners = np.arange(width + 2) % threads
    list(ordered_map(lambda part: _sweep(*data, owners == part, gram, ranges), range(threads)))
    count = int(np.count_nonzero(plain))
    low, high = ranges[:, 0], ranges[:, 1]
    has_zeros = ranges[:, 2] < count
    others = [y[plain], weights[plain]][: len(basis.shift) - width]
    return Sums(
        gram=dd.DD(gram[..., 0], gram[..., 1]).apply(lambda half: half + np.triu(half, 1).T),
        tables=(),
        levels=(),
        low=np.append(np.where(has_zeros, np.minimum(low, 0), low), [each.min() for each in others]),
        high=np.append(np.where(has_zeros, np.maximum(high, 0), high), [each.max() for each in others]),
        rows=count,
        dropped=0,
        missing=np.zeros(len(basis.shift), dtype=np.int64),
        log_weights=float(np.log(weights[plain]).sum()),
    )


@kernel
def _sweep(
    starts: Any,
    columns: Any,
    values: Any,
    y: Any,
    weights: Any,
    plain: Any,
    shift: Any,
    owned: Any,
    gram: Any,
    ranges: Any,
) -> None:
    """Adds each row's products to the upper triangle. Only a column that is mostly nonzero has a shift."""
    width = len(ranges)
    shifted = np.flatnonzero(shift[:width])
    lines, hi, lo = np.zeros(width + 2, np.uint64), np.ones(width + 2), np.zeros(width + 2)
    for row in range(len(y)):
        if not plain[row]:
            continue
        count, entry, waiting = 1, starts[row], 0
        while entry < starts[row + 1] or waiting < len(shifted):
            stored = columns[entry] if entry < starts[row + 1] else width
            column, value = min(stored, shifted[waiting] if waiting < len(shifted) else width), 0.0
            if column == stored:
                value, entry = values[entry], entry + 1
                if owned[0]:
                    ranges[column, 0] = min(ranges[column, 0], value)
                    ranges[column, 1] = max(ranges[column, 1], value)
                    ranges[column, 2] += 1
            waiting += shift[column] != 0
            lines[count] = column + 1
            hi[count], lo[count] = two_sum(value, -shift[column])
            count += 1
        lines[count] = width + 1
        hi[count], lo[count] = two_sum(y[row], -shift[width])
        for i in range(count + 1):
            if not owned[lines[i]]:
                continue
            a = hi[i] * weights[row]
            a_lo = fma(hi[i], weights[row], -a) + lo[i] * weights[row]
            for j in range(np.uint64(i), np.uint64(count + 1)):  # Unsigned, to skip the test for -1.
                product = a * hi[j]
                total, lost = two_sum(gram[lines[i], lines[j], 0], product)
                lost += gram[lines[i], lines[j], 1] + (fma(a, hi[j], -product) + (a * lo[j] + a_lo * hi[j]))
                gram[lines[i], lines[j], 0], gram[lines[i], lines[j], 1] = two_sum(total, lost)
