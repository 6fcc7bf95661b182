"""The compiled passes take rows through a cache-sized tile, so memory is read once and never copied whole.

A tile holds the plan's lines, `pitch` bytes apart, and then the spare lines. The exact pass has three more
layers of lines, `layer` bytes apart: the low halves, and both halves of the weighted lines. Everything is
reached by address. A row that is left out becomes zeros, which add nothing to any sum.
"""

from typing import Any

import numpy as np

from slopewise.moments.simd import (
    LANES,
    STEP,
    dd_multiply,
    greater,
    helper,
    if_less,
    is_nan,
    lesser,
    load,
    load_f4,
    load_i4,
    load_i8,
    muladd,
    nan_to_zero,
    prefetch,
    read_f4,
    read_f8,
    read_i4,
    read_i8,
    splat,
    store,
    total,
    two_sum,
)

DTYPES = {np.dtype(name): code for code, name in enumerate(["float64", "float32", "int64", "int32"])}
SPARE_LINES = 6  # Zeros, the gate, and four to work in.


@helper
def gather(
    columns: Any, first: int, count: int, width: int, base: int, pitch: int, gate: int, ranges: int
) -> None:
    """Copies the inputs into the tile. The gate counts each row's gaps, and `ranges` each input's."""
    for at in range(0, width, STEP):
        store(gate + at, splat(0.0))
    for index in range(len(columns)):
        stride, dtype = columns[index, 1], columns[index, 2]
        source, line = columns[index, 0] + first * stride, base + (index + 1) * pitch
        if dtype == 0 and stride == 8 and 8 * count == width:
            origin = source
        else:
            origin = line
            store(line + width - STEP, splat(0.0))
            convert(source, stride, dtype, count, line)
        gaps = load(ranges + (3 * index + 2) * STEP)
        ahead = _ahead(columns, index, first + count, width)
        for at in range(0, width, STEP):
            prefetch(ahead + at // 2)
            values = load(origin + at)
            store(line + at, values)
            gap = is_nan(values)
            store(gate + at, load(gate + at) + gap)
            gaps = gaps + gap
        store(ranges + (3 * index + 2) * STEP, gaps)


@helper
def _ahead(columns: Any, index: int, upcoming: int, width: int) -> Any:
    """Where an input's part of the next tile starts. `gather` asks memory for half, and `expand` the rest.

    Columns that interleave in memory each take a different stretch of the rows that they share.
    """
    stride = columns[index, 1]
    return columns[index, 0] + upcoming * stride + index % max(1, stride // 8) * width


@helper
def convert(source: int, stride: int, dtype: int, count: int, line: int) -> None:
    if dtype and stride == (8 if dtype == 2 else 4):
        for _ in range(count // LANES):
            store(line, load_f4(source) if dtype == 1 else load_i8(source) if dtype == 2 else load_i4(source))
            source, line = source + LANES * stride, line + STEP
        count %= LANES
    if dtype == 0:
        for row in range(count):
            store(line + 8 * row, read_f8(source + row * stride))
    elif dtype == 1:
        for row in range(count):
            store(line + 8 * row, np.float64(read_f4(source + row * stride)))
    elif dtype == 2:
        for row in range(count):
            store(line + 8 * row, np.float64(read_i8(source + row * stride)))
    else:
        for row in range(count):
            store(line + 8 * row, np.float64(read_i4(source + row * stride)))


@helper
def close_gate(gate: int, dropped: Any, has_exclusions: bool, first: int, count: int, width: int) -> None:
    """Leaves the gate at 0 for the rows that are used, and at NaN for the others and for the padding."""
    gaps = splat(0.0)
    for at in range(0, width, STEP):
        gaps = gaps + load(gate + at)
    if has_exclusions or total(gaps) > 0:
        marks = dropped[first : first + count]
        for row in range(count):
            mark = marks[row] | (read_f8(gate + 8 * row) > 0)
            marks[row] = mark
            store(gate + 8 * row, np.float64(mark))
        for at in range(0, width, STEP):  # Gaps fall at random, so a branch would often be mispredicted.
            store(gate + at, if_less(splat(0.0), load(gate + at), splat(np.nan)))
    for at in range(8 * count, width, 8):
        store(gate + at, np.nan)


@helper
def expand(
    columns: Any, upcoming: int, geometry: Any, width: int, gate: int, recipe: Any, ranges: int, exact: bool
) -> None:
    """Turns the raw inputs into the plan's lines."""
    _, _, base, pitch, layer = geometry
    shifts, scales, copies, products = recipe
    for at in range(0, width, STEP):
        store(base + at, nan_to_zero(load(gate + at) + splat(1.0)))
    line = base + (1 + len(columns)) * pitch
    for index in copies:
        source, scale = base + (index + 1) * pitch, splat(scales[index])
        for at in range(0, width, STEP):
            store(line + at, nan_to_zero(muladd(load(source + at), scale, load(gate + at))))
        line += pitch
    for index in range(len(columns)):
        own, limits = base + (index + 1) * pitch, ranges + 3 * index * STEP
        low, high = load(limits), load(limits + STEP)
        shift, scale = splat(-shifts[index]), splat(scales[index])
        ahead = _ahead(columns, index, upcoming, width) + width // 2
        for at in range(0, width, STEP):
            prefetch(ahead + at // 2)
            values = load(own + at) + load(gate + at)
            low, high = lesser(low, values), greater(high, values)
            if exact:
                values, error = two_sum(values * scale, shift)
                store(own + layer + at, nan_to_zero(error))
            else:
                values = muladd(values, scale, shift)
            store(own + at, nan_to_zero(values))
        store(limits, low)
        store(limits + STEP, high)
    for product in range(len(products)):
        a, b = base + products[product, 0], base + products[product, 1]
        for at in range(0, width, STEP):
            if exact:
                hi, lo = dd_multiply(load(a + at), load(a + layer + at), load(b + at), load(b + layer + at))
                hi, lo = two_sum(hi, lo)
                store(line + layer + at, lo)
            else:
                hi = load(a + at) * load(b + at)
            store(line + at, hi)
        line += pitch
