"""The compiled passes. Rows go through a cache-sized tile, so memory is read once and never copied whole.

A tile holds the plan's lines, `pitch` bytes apart, and then the spare lines. The exact pass has three more
layers of lines, `layer` bytes apart: the low halves, and both halves of the weighted lines. Everything is
reached by address. A row that is left out becomes zeros, which add nothing to any sum.
"""

from typing import Any

import numpy as np

from slopewise.moments import dd
from slopewise.moments.simd import (
    LANES,
    fma,
    greater,
    helper,
    if_less,
    is_nan,
    kernel,
    lesser,
    load,
    muladd,
    nan_to_zero,
    prefetch,
    read_f4,
    read_f8,
    read_i4,
    read_i8,
    root,
    splat,
    store,
    total,
)

DTYPES = {np.dtype(name): code for code, name in enumerate(["float64", "float32", "int64", "int32"])}
SPARE_LINES = 6  # Zeros, the gate, and four to work in.
_STEP = 8 * LANES
_TILES_PER_RUN = 16  # So many tiles' sums are added in plain floats.

two_sum = helper(dd.two_sum)


@kernel
def sweep(
    geometry: Any,
    columns: Any,
    recipe: Any,
    weight: Any,
    flags: Any,
    dropped: Any,
    ranges: int,
    dense: Any,
    gram: Any,
    factors: Any,
    cells: Any,
) -> None:
    rows, tile, base, pitch, layer = geometry
    has_exclusions, exact = flags
    spare = base + layer - SPARE_LINES * pitch
    gate, weights, scratch = spare + pitch, spare + 2 * pitch, spare + 3 * pitch
    weighted = len(weight) > 0
    left = base + 2 * layer if exact and weighted else base
    for first in range(0, rows, tile):
        count = min(tile, rows - first)
        width = (count + LANES - 1) // LANES * _STEP
        _gather(columns, first, count, width, base, pitch, gate, ranges)
        _close_gate(gate, dropped, has_exclusions, first, count, width)
        _expand(columns, first + tile, geometry, width, gate, recipe, ranges, exact)
        if weighted:
            _convert(weight[0, 0] + first * weight[0, 1], weight[0, 1], weight[0, 2], count, weights)
            for at in range(0, width, _STEP):
                store(weights + at, nan_to_zero(load(weights + at) + load(gate + at)))
            _weigh(base, spare, pitch, layer, width, weights, exact)
        if exact:
            _cross_exactly(left, base, layer, width, dense, gram, scratch)
        else:
            _cross(base, width, dense, gram)
            if first + tile >= rows or first // tile % _TILES_PER_RUN == _TILES_PER_RUN - 1:
                _settle(gram)
        _sum_by_cell(left, base, layer, first, count, factors, cells, exact)
    for i in range(len(dense)):
        for j in range(i):
            gram[0, i, j], gram[1, i, j] = gram[0, j, i], gram[1, j, i]


@kernel
def project(
    geometry: Any,
    columns: Any,
    recipe: Any,
    dropped: Any,
    ranges: int,
    limits: Any,
    terms: Any,
    forms: Any,
    outputs: Any,
) -> None:
    """Linear forms of each row's design columns. Form f goes to outputs[target[f]], squared if so marked."""
    rows, tile, base, pitch, layer = geometry
    has_exclusions, marks = dropped
    results, beyond = outputs
    matrix, reach, target, is_squared, constants = forms
    dense, slot_lines, slot_columns = terms
    gate = base + layer - (SPARE_LINES - 1) * pitch
    squares, sums = gate + pitch, gate + 2 * pitch
    for first in range(0, rows, tile):
        count = min(tile, rows - first)
        width = (count + LANES - 1) // LANES * _STEP
        _gather(columns, first, count, width, base, pitch, gate, ranges)
        _close_gate(gate, marks, has_exclusions, first, count, width)
        if len(limits):
            _find_beyond(limits, base, pitch, width, sums, beyond[first : first + count])
        _expand(columns, first + tile, geometry, width, gate, recipe, ranges, False)
        for form in range(0, len(target), 3):
            _combine(matrix, form, dense, reach[form // 3], base, pitch, width, sums)
            for slot in range(len(slot_lines)):
                own, line = slot_columns[slot, first : first + count], base + slot_lines[slot]
                for row in range(count):
                    value, column = read_f8(line + 8 * row), own[row]
                    for k in range(3):
                        at = sums + k * pitch + 8 * row
                        store(at, muladd(value, matrix[form + k, column], read_f8(at)))
            for k in range(min(3, len(target) - form)):
                line = sums + k * pitch
                if is_squared[form + k]:
                    is_first = form + k == 0 or target[form + k - 1] != target[form + k]
                    for at in range(0, width, _STEP):
                        value, so_far = load(line + at), splat(0.0) if is_first else load(squares + at)
                        store(squares + at, muladd(value, value, so_far))
                    if form + k + 1 < len(target) and target[form + k + 1] == target[form + k]:
                        continue
                    line = squares
                result, constant = results[target[form + k], first : first + count], constants[form + k]
                for row in range(count):
                    result[row] = read_f8(line + 8 * row) + constant


@helper
def _find_beyond(limits: Any, base: int, pitch: int, width: int, scratch: int, beyond: Any) -> None:
    """For each row, the last input that lies outside its limits, or -1."""
    for at in range(0, width, _STEP):
        store(scratch + at, splat(0.0))
    for index in range(len(limits)):
        low, high, mark = splat(limits[index, 0]), splat(limits[index, 1]), splat(index + 1.0)
        for at in range(0, width, _STEP):
            values = load(base + (index + 1) * pitch + at)
            outside = if_less(values, low, mark) + if_less(high, values, mark)
            store(scratch + at, greater(load(scratch + at), outside))
    for row in range(len(beyond)):
        beyond[row] = np.int32(read_f8(scratch + 8 * row)) - 1


@helper
def _combine(
    matrix: Any, form: int, dense: Any, reach: int, base: int, pitch: int, width: int, sums: int
) -> None:
    """Three forms of the first `reach` dense columns, four vectors at a time, into three lines."""
    for at in range(0, width, 4 * _STEP):
        sa = sb = sc = sd = (splat(0.0), splat(0.0), splat(0.0))
        for index in range(reach):
            line, column = base + dense[index, 0] + at, dense[index, 1]
            weights = (
                splat(matrix[form, column]),
                splat(matrix[form + 1, column]),
                splat(matrix[form + 2, column]),
            )
            sa, sb = _add_three(sa, load(line), weights), _add_three(sb, load(line + _STEP), weights)
            sc = _add_three(sc, load(line + 2 * _STEP), weights)
            sd = _add_three(sd, load(line + 3 * _STEP), weights)
        _store_three(sums + at, pitch, sa)
        _store_three(sums + at + _STEP, pitch, sb)
        _store_three(sums + at + 2 * _STEP, pitch, sc)
        _store_three(sums + at + 3 * _STEP, pitch, sd)


@helper
def _store_three(line: int, pitch: int, values: Any) -> None:
    store(line, values[0])
    store(line + pitch, values[1])
    store(line + 2 * pitch, values[2])


@helper
def _gather(
    columns: Any, first: int, count: int, width: int, base: int, pitch: int, gate: int, ranges: int
) -> None:
    """Copies the inputs into the tile. The gate counts each row's gaps, and `ranges` each input's."""
    for at in range(0, width, _STEP):
        store(gate + at, splat(0.0))
    for index in range(len(columns)):
        stride, dtype = columns[index, 1], columns[index, 2]
        source, line = columns[index, 0] + first * stride, base + (index + 1) * pitch
        if dtype == 0 and stride == 8 and 8 * count == width:
            origin = source
        else:
            origin = line
            store(line + width - _STEP, splat(0.0))
            _convert(source, stride, dtype, count, line)
        gaps = load(ranges + (3 * index + 2) * _STEP)
        ahead = _ahead(columns, index, first + count, width)
        for at in range(0, width, _STEP):
            prefetch(ahead + at // 2)
            values = load(origin + at)
            store(line + at, values)
            gap = is_nan(values)
            store(gate + at, load(gate + at) + gap)
            gaps = gaps + gap
        store(ranges + (3 * index + 2) * _STEP, gaps)


@helper
def _ahead(columns: Any, index: int, upcoming: int, width: int) -> Any:
    """Where an input's part of the next tile starts. `_gather` asks memory for half, and `_expand` the rest.

    Columns that interleave in memory each take a different stretch of the rows that they share.
    """
    stride = columns[index, 1]
    return columns[index, 0] + upcoming * stride + index % max(1, stride // 8) * width


@helper
def _convert(source: int, stride: int, dtype: int, count: int, line: int) -> None:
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
def _close_gate(gate: int, dropped: Any, has_exclusions: bool, first: int, count: int, width: int) -> None:
    """Leaves the gate at 0 for the rows that are used, and at NaN for the others and for the padding."""
    gaps = splat(0.0)
    for at in range(0, width, _STEP):
        gaps = gaps + load(gate + at)
    if has_exclusions or total(gaps) > 0:
        marks = dropped[first : first + count]
        for row in range(count):
            mark = marks[row] | (read_f8(gate + 8 * row) > 0)
            marks[row] = mark
            store(gate + 8 * row, np.float64(mark))
        for at in range(0, width, _STEP):  # Gaps fall at random, so a branch would often be mispredicted.
            store(gate + at, if_less(splat(0.0), load(gate + at), splat(np.nan)))
    for at in range(8 * count, width, 8):
        store(gate + at, np.nan)


@helper
def _expand(
    columns: Any, upcoming: int, geometry: Any, width: int, gate: int, recipe: Any, ranges: int, exact: bool
) -> None:
    """Turns the raw inputs into the plan's lines."""
    _, _, base, pitch, layer = geometry
    shifts, scales, copies, products = recipe
    for at in range(0, width, _STEP):
        store(base + at, nan_to_zero(load(gate + at) + splat(1.0)))
    line = base + (1 + len(columns)) * pitch
    for index in copies:
        source, scale = base + (index + 1) * pitch, splat(scales[index])
        for at in range(0, width, _STEP):
            store(line + at, nan_to_zero(muladd(load(source + at), scale, load(gate + at))))
        line += pitch
    for index in range(len(columns)):
        own, limits = base + (index + 1) * pitch, ranges + 3 * index * _STEP
        low, high = load(limits), load(limits + _STEP)
        shift, scale = splat(-shifts[index]), splat(scales[index])
        ahead = _ahead(columns, index, upcoming, width) + width // 2
        for at in range(0, width, _STEP):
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
        store(limits + _STEP, high)
    for product in range(len(products)):
        a, b = base + products[product, 0], base + products[product, 1]
        for at in range(0, width, _STEP):
            if exact:
                hi, lo = dd_multiply(load(a + at), load(a + layer + at), load(b + at), load(b + layer + at))
                hi, lo = two_sum(hi, lo)
                store(line + layer + at, lo)
            else:
                hi = load(a + at) * load(b + at)
            store(line + at, hi)
        line += pitch


@helper
def dd_multiply(a: Any, a_lo: Any, b: Any, b_lo: Any) -> Any:
    product = a * b
    return product, fma(a, b, (product - product) - product) + muladd(a, b_lo, a_lo * b)


@helper
def _weigh(base: int, stop: int, pitch: int, layer: int, width: int, weights: int, exact: bool) -> None:
    """The fast pass scales the lines by the weights' roots. The exact one keeps a copy times the weights."""
    if not exact:
        for at in range(0, width, _STEP):
            store(weights + at, root(load(weights + at)))
    for line in range(base, stop, pitch):
        for at in range(0, width, _STEP):
            if exact:
                hi, lo = dd_multiply(load(line + at), load(line + layer + at), load(weights + at), splat(0.0))
                store(line + 2 * layer + at, hi)
                store(line + 3 * layer + at, lo)
            else:
                store(line + at, load(line + at) * load(weights + at))


@helper
def _cross(base: int, width: int, dense: Any, gram: Any) -> None:
    """Adds the upper triangle to gram[2], in blocks of 4 by 3, which fill sixteen vector registers."""
    count = len(dense) - 4
    for i in range(0, count, 4):
        a, b, c, d = base + dense[i], base + dense[i + 1], base + dense[i + 2], base + dense[i + 3]
        for j in range(i, count, 3):
            x, y, z = base + dense[j], base + dense[j + 1], base + dense[j + 2]
            sa = sb = sc = sd = (splat(0.0), splat(0.0), splat(0.0))
            for at in range(0, width, _STEP):
                others = load(x + at), load(y + at), load(z + at)
                sa, sb = _add_three(sa, load(a + at), others), _add_three(sb, load(b + at), others)
                sc, sd = _add_three(sc, load(c + at), others), _add_three(sd, load(d + at), others)
            _deposit(gram, i, j, sa)
            _deposit(gram, i + 1, j, sb)
            _deposit(gram, i + 2, j, sc)
            _deposit(gram, i + 3, j, sd)


@helper
def _add_three(sums: Any, one: Any, others: Any) -> Any:
    return muladd(one, others[0], sums[0]), muladd(one, others[1], sums[1]), muladd(one, others[2], sums[2])


@helper
def _deposit(gram: Any, i: int, j: int, sums: Any) -> None:
    gram[2, i, j] += total(sums[0])
    gram[2, i, j + 1] += total(sums[1])
    gram[2, i, j + 2] += total(sums[2])


@helper
def dd_add(hi: Any, lo: Any, term: Any, term_lo: Any) -> Any:
    hi, error = two_sum(hi, term)
    return two_sum(hi, error + (lo + term_lo))


@helper
def _settle(gram: Any) -> None:
    """Moves the running plain sums into the double-double ones."""
    for i in range(gram.shape[1]):
        hi, lo, running = gram[0, i, i:], gram[1, i, i:], gram[2, i, i:]
        for j in range(len(hi)):
            hi[j], lo[j] = dd_add(hi[j], lo[j], running[j], 0.0)
            running[j] = 0.0


@helper
def _cross_exactly(left: int, base: int, layer: int, width: int, dense: Any, gram: Any, scratch: int) -> None:
    count = len(dense) - 4
    for i in range(count):
        a = left + dense[i]
        for j in range(i, count):
            b = base + dense[j]
            hi = lo = splat(0.0)
            for at in range(0, width, _STEP):
                term, term_lo = dd_multiply(
                    load(a + at), load(a + layer + at), load(b + at), load(b + layer + at)
                )
                hi, error = two_sum(hi, term)
                lo = lo + (error + term_lo)
            store(scratch, hi)
            tile_hi, tile_lo = 0.0, total(lo)
            for at in range(0, _STEP, 8):
                tile_hi, lost = two_sum(tile_hi, read_f8(scratch + at))
                tile_lo += lost
            gram[0, i, j], gram[1, i, j] = dd_add(gram[0, i, j], gram[1, i, j], tile_hi, tile_lo)


@helper
def _sum_by_cell(
    left: int, base: int, layer: int, first: int, count: int, factors: Any, cells: Any, exact: bool
) -> None:
    """Each row of `tables` has an offset into the cells, a stretch of the pairs, and each factor's stride."""
    codes, tables, pairs = factors
    for table in range(len(tables)):
        offset, first_pair, pair_count = tables[table, 0], tables[table, 1], tables[table, 2]
        own = pairs[first_pair : first_pair + pair_count]
        for row in range(count):
            at = 8 * row
            if read_f8(base + at) == 0:
                continue
            cell = offset
            for factor in range(len(codes)):
                cell += tables[table, 3 + factor] * read_i4(codes[factor] + 4 * (first + row))
            his, los = cells[0] + 8 * cell, cells[1] + 8 * cell
            for pair in range(pair_count):
                a, b = left + own[pair, 0] + at, base + own[pair, 1] + at
                hi, lo = read_f8(his + 8 * pair), read_f8(los + 8 * pair)
                if exact:
                    term, term_lo = dd_multiply(
                        read_f8(a), read_f8(a + layer), read_f8(b), read_f8(b + layer)
                    )
                    hi, lo = dd_add(hi, lo, term, term_lo)
                else:
                    hi, error = two_sum(hi, read_f8(a) * read_f8(b))
                    lo += error
                store(his + 8 * pair, hi)
                store(los + 8 * pair, lo)
