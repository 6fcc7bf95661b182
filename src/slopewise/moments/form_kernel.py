"""The compiled pass that works out linear and quadratic forms of each row in a `tile`."""

from typing import Any

import numpy as np

from slopewise.moments.simd import (
    LANES,
    STEP,
    add_three,
    greater,
    helper,
    if_less,
    kernel,
    load,
    muladd,
    read_f8,
    splat,
    store,
)
from slopewise.moments.tile import SPARE_LINES, close_gate, expand, gather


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
    """Linear forms of each row's columns. Form f goes to result line target[f], squared if so marked."""
    rows, tile, base, pitch, layer = geometry
    has_exclusions, marks = dropped
    results, result_pitch, beyond = outputs
    matrix, reach, target, is_squared, constants = forms
    dense, slot_lines, slot_columns = terms
    gate = base + layer - (SPARE_LINES - 1) * pitch
    squares, sums = gate + pitch, gate + 2 * pitch
    for first in range(0, rows, tile):
        count = min(tile, rows - first)
        width = (count + LANES - 1) // LANES * STEP
        gather(columns, first, count, width, base, pitch, gate, ranges)
        close_gate(gate, marks, has_exclusions, first, count, width)
        if len(limits):
            _find_beyond(limits, base, pitch, width, sums, beyond[first : first + count])
        expand(columns, first + tile, geometry, width, gate, recipe, ranges, False)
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
                    for at in range(0, width, STEP):
                        value, so_far = load(line + at), splat(0.0) if is_first else load(squares + at)
                        store(squares + at, muladd(value, value, so_far))
                    if form + k + 1 < len(target) and target[form + k + 1] == target[form + k]:
                        continue
                    line = squares
                result, constant = results + target[form + k] * result_pitch + 8 * first, constants[form + k]
                whole = count // LANES * STEP
                for at in range(0, whole, STEP):
                    store(result + at, load(line + at) + splat(constant))
                for at in range(whole, 8 * count, 8):
                    store(result + at, read_f8(line + at) + constant)


@helper
def _find_beyond(limits: Any, base: int, pitch: int, width: int, scratch: int, beyond: Any) -> None:
    """For each row, the last input that lies outside its limits, or -1."""
    for at in range(0, width, STEP):
        store(scratch + at, splat(0.0))
    for index in range(len(limits)):
        low, high, mark = splat(limits[index, 0]), splat(limits[index, 1]), splat(index + 1.0)
        for at in range(0, width, STEP):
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
    for at in range(0, width, 4 * STEP):
        sa = sb = sc = sd = (splat(0.0), splat(0.0), splat(0.0))
        for index in range(reach):
            line, column = base + dense[index, 0] + at, dense[index, 1]
            weights = (
                splat(matrix[form, column]),
                splat(matrix[form + 1, column]),
                splat(matrix[form + 2, column]),
            )
            sa, sb = add_three(sa, load(line), weights), add_three(sb, load(line + STEP), weights)
            sc = add_three(sc, load(line + 2 * STEP), weights)
            sd = add_three(sd, load(line + 3 * STEP), weights)
        _store_three(sums + at, pitch, sa)
        _store_three(sums + at + STEP, pitch, sb)
        _store_three(sums + at + 2 * STEP, pitch, sc)
        _store_three(sums + at + 3 * STEP, pitch, sd)


@helper
def _store_three(line: int, pitch: int, values: Any) -> None:
    store(line, values[0])
    store(line + pitch, values[1])
    store(line + 2 * pitch, values[2])
