"""The compiled weighted sum of contiguous columns. It needs no tile, and so keeps pace with memory."""

from typing import Any

from slopewise.moments.simd import (
    LANES,
    STEP,
    kernel,
    load,
    load_f4,
    load_i4,
    load_i8,
    muladd,
    splat,
    store,
    total,
)

ROWS_AT_ONCE = 4 * LANES
_ROWS_PER_CHECK = 128 * ROWS_AT_ONCE


@kernel
def weighted_sum(rows: int, columns: Any, terms: Any, constants: Any, out: int) -> bool:
    """Whether all sums are finite. `terms` are shifts and weights. `constants` are added first and last."""
    zero, last = splat(0.0), splat(constants[1])
    doubt = zero
    for start in range(0, rows, ROWS_AT_ONCE):
        first = min(start, rows - ROWS_AT_ONCE)  # The last group overlaps the one before it.
        a = b = c = d = splat(constants[0])
        for index in range(len(columns)):
            at, dtype = columns[index, 0] + first * columns[index, 1], columns[index, 2]
            half = STEP // 2
            if dtype == 0:
                p, q, r, s = load(at), load(at + STEP), load(at + 2 * STEP), load(at + 3 * STEP)
            elif dtype == 1:
                p, q, r, s = load_f4(at), load_f4(at + half), load_f4(at + 2 * half), load_f4(at + 3 * half)
            elif dtype == 2:
                p, q, r, s = load_i8(at), load_i8(at + STEP), load_i8(at + 2 * STEP), load_i8(at + 3 * STEP)
            else:
                p, q, r, s = load_i4(at), load_i4(at + half), load_i4(at + 2 * half), load_i4(at + 3 * half)
            shift, weight = splat(terms[index, 0]), splat(terms[index, 1])
            a, b = muladd(p - shift, weight, a), muladd(q - shift, weight, b)
            c, d = muladd(r - shift, weight, c), muladd(s - shift, weight, d)
        doubt = muladd((a + b) + (c + d), zero, doubt)
        if start % _ROWS_PER_CHECK == 0 and total(doubt) != 0:  # The caller will start again.
            return False
        at = out + 8 * first
        store(at, a + last)
        store(at + STEP, b + last)
        store(at + 2 * STEP, c + last)
        store(at + 3 * STEP, d + last)
    return bool(total(doubt) == 0)
