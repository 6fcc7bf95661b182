"""The compiled pass that adds up the cross-products of a `tile`'s lines."""

from typing import Any

from slopewise.moments.simd import (
    LANES,
    STEP,
    add_three,
    dd_add,
    dd_multiply,
    helper,
    kernel,
    load,
    nan_to_zero,
    read_f8,
    read_i4,
    root,
    splat,
    store,
    total,
    two_sum,
)
from slopewise.moments.tile import SPARE_LINES, close_gate, convert, expand, gather

_TILES_PER_RUN = 16  # So many tiles' sums are added in plain floats.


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
        width = (count + LANES - 1) // LANES * STEP
        gather(columns, first, count, width, base, pitch, gate, ranges)
        close_gate(gate, dropped, has_exclusions, first, count, width)
        expand(columns, first + tile, geometry, width, gate, recipe, ranges, exact)
        if weighted:
            convert(weight[0, 0] + first * weight[0, 1], weight[0, 1], weight[0, 2], count, weights)
            for at in range(0, width, STEP):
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


@helper
def _weigh(base: int, stop: int, pitch: int, layer: int, width: int, weights: int, exact: bool) -> None:
    """The fast pass scales the lines by the weights' roots. The exact one keeps a copy times the weights."""
    if not exact:
        for at in range(0, width, STEP):
            store(weights + at, root(load(weights + at)))
    for line in range(base, stop, pitch):
        for at in range(0, width, STEP):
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
            for at in range(0, width, STEP):
                others = load(x + at), load(y + at), load(z + at)
                sa, sb = add_three(sa, load(a + at), others), add_three(sb, load(b + at), others)
                sc, sd = add_three(sc, load(c + at), others), add_three(sd, load(d + at), others)
            _deposit(gram, i, j, sa)
            _deposit(gram, i + 1, j, sb)
            _deposit(gram, i + 2, j, sc)
            _deposit(gram, i + 3, j, sd)


@helper
def _deposit(gram: Any, i: int, j: int, sums: Any) -> None:
    gram[2, i, j] += total(sums[0])
    gram[2, i, j + 1] += total(sums[1])
    gram[2, i, j + 2] += total(sums[2])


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
            for at in range(0, width, STEP):
                term, term_lo = dd_multiply(
                    load(a + at), load(a + layer + at), load(b + at), load(b + layer + at)
                )
                hi, error = two_sum(hi, term)
                lo = lo + (error + term_lo)
            store(scratch, hi)
            tile_hi, tile_lo = 0.0, total(lo)
            for at in range(0, STEP, 8):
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
