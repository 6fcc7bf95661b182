"""The compiled side of `stretches`. Importing this module is what loads Numba.

Rows become features a tile at a time. A tile has four layers: both halves of the features, and of those times
the weights. Long stretches are summed with a row in each lane of a vector. That takes the least arithmetic,
but the lanes must be added up at the end, so short stretches and running sums have a feature in each lane.
"""

from typing import Any, NamedTuple

import numpy as np

from slopewise.moments.many.registers import address, aligned, load_some, store_some
from slopewise.moments.simd import (
    LANES,
    STEP,
    dd_add,
    dd_multiply,
    fma,
    helper,
    if_less,
    kernel,
    load,
    prefetch,
    read_f8,
    splat,
    store,
    total,
    two_sum,
)

_TILE = 64  # Rows whose products are added before the sums are normalised.
_LINE = 8 * _TILE
_LONG = 24
_ROW, _MODEL, _SOON = range(3)  # What is known of each row that a tile visits.


class Feed(NamedTuple):
    """What a tile is made from: a `Recipe`, the `Inputs` by address, and room to work in."""

    steps: Any  # `Recipe.lines`
    features: Any
    columns: Any
    weights: Any
    cells: Any
    order: Any
    shifts: Any
    visits: Any
    scratch: Any


def add_stretches(recipe: Any, rows: Any, shifts: Any, stretches: Any, sums: Any, adding: bool) -> None:
    columns = np.array([(each.ctypes.data, each.strides[0]) for each in rows.values], dtype=np.int64)
    size, lengths = len(recipe.features), stretches.stops - stretches.firsts
    feed = Feed(
        recipe.lines,
        recipe.features,
        columns,
        np.ascontiguousarray(rows.weights),
        np.ascontiguousarray(rows.cells),
        np.ascontiguousarray(rows.order),
        np.ascontiguousarray(shifts),
        np.zeros((3, _TILE), dtype=np.intp),
        aligned(2 * len(recipe.lines) + len(rows.cells) + 2, _TILE),
    )
    tile = aligned(4, size, _TILE)
    if not adding and stretches.restarts.all() and lengths.sum() >= _LONG * len(lengths):
        _add_long(feed, tile, stretches.firsts, stretches.stops, sums, aligned(sums.shape[2], 2, LANES))
    else:
        pitch = size + -size % LANES
        _add_short(
            feed, tile, tuple(stretches), sums, adding, aligned(2, _TILE, pitch), aligned(size, pitch, 2)
        )


@helper
def _visit(feed: Feed, at: int, model: int, place: int) -> None:
    order, visits, to = feed.order, feed.visits, np.uint64(place)
    visits[_ROW, to] = order[np.uint64(at)] if len(order) else at
    visits[_SOON, to] = order[np.uint64(min(at + _TILE, len(order) - 1))] if len(order) else 0
    visits[_MODEL, to] = model


@helper
def _expand(feed: Feed, count: int, tile: Any) -> None:
    """Fills the tile from the rows that were visited, and the rest of its last vector with zeros."""
    steps, features, columns, weights, cells, _, shifts, visits, scratch = feed
    lines, width = address(scratch), 8 * (count + -count % LANES)
    low = _LINE * len(steps)
    scales, keys = lines + 2 * low, lines + 2 * low + _LINE
    has_one_shift = visits[_MODEL, 0] == visits[_MODEL, count - 1]
    for line in range(1, len(steps)):
        own, index = lines + line * _LINE, np.uint64(steps[line, 1])
        column, stride = columns[index, 0], columns[index, 1]
        for row in range(count):
            prefetch(column + visits[_SOON, row] * stride)
            store(own + 8 * row, read_f8(column + visits[_ROW, row] * stride))
        for row in range(0 if has_one_shift else count):
            store(own + low + 8 * row, shifts[index, np.uint64(visits[_MODEL, row])])
    # A feature is its line where a key matches its cell. The first key only tells real rows from padding.
    for factors in range(-1, len(cells)):
        own = keys + (1 + factors) * _LINE
        for at in range(0, width, STEP):
            store(own + at, splat(0.0))
        for row in range(count if factors >= 0 else 0):
            store(own + 8 * row, float(cells[factors, np.uint64(visits[_ROW, row])]))
        for at in range(8 * count, width, 8):
            store(own + at, -1.0)
    for row in range(count if len(weights) else 0):
        store(scales + 8 * row, weights[np.uint64(visits[_ROW, row])])

    for at in range(0, width, STEP):
        store(lines + at, splat(1.0))
    for line in range(1, len(steps)):
        own, earlier = lines + line * _LINE, lines + steps[line, 0] * _LINE
        common = splat(shifts[steps[line, 1], visits[_MODEL, 0]] if steps[line, 2] else 0.0)
        for at in range(0, width, STEP):
            shift = common if has_one_shift or not steps[line, 2] else load(own + low + at)
            hi, lo = two_sum(load(own + at), -shift)
            if earlier != lines:
                hi, lo = dd_multiply(hi, lo, load(earlier + at), load(earlier + low + at))
                hi, lo = two_sum(hi, lo)
            store(own + at, hi)
            store(own + low + at, lo)
    layer, half = tile.strides[0], splat(0.5)
    for feature in range(len(features)):
        own, key = lines + features[feature, 0] * _LINE, keys + (1 + features[feature, 1]) * _LINE
        to, cell = address(tile) + feature * _LINE, splat(float(features[feature, 2]))
        for at in range(0, width, STEP):
            gap = np.abs(load(key + at) - cell)
            hi, lo = if_less(gap, half, load(own + at)), if_less(gap, half, load(own + low + at))
            store(to + at, hi)
            store(to + layer + at, lo)
            if len(weights):
                hi, lo = dd_multiply(hi, lo, load(scales + at), splat(0.0))
                store(to + 2 * layer + at, hi)
                store(to + 3 * layer + at, lo)


@helper
def _add_product(hi: Any, lo: Any, a: Any, a_lo: Any, b: Any, b_lo: Any) -> Any:
    """A two-sum of hi and the unrounded product, which is left to be normalised."""
    rounded = hi + a * b
    share = rounded - hi
    error = fma(a, b, -share) + (hi - (rounded - share))
    return rounded, lo + fma(a, b_lo, fma(a_lo, b, error))


@kernel
def _add_long(feed: Feed, tile: Any, firsts: Any, stops: Any, sums: Any, running: Any) -> None:
    size, layer, zero = tile.shape[1], tile.strides[0], splat(0.0)
    weighted = address(tile) + 2 * layer * (len(feed.weights) > 0)
    for model in range(len(firsts)):
        for first in range(firsts[model], stops[model], _TILE):
            count, own = min(_TILE, stops[model] - first), address(running)
            for row in range(count):
                _visit(feed, first + row, model, row)
            _expand(feed, count, tile)
            for i in range(size):
                for j in range(i, size):
                    a, b = weighted + i * _LINE, address(tile) + j * _LINE
                    hi, lo = load(own), load(own + STEP)
                    for _ in range(0, count, LANES):
                        hi, lo = _add_product(hi, lo, load(a), load(a + layer), load(b), load(b + layer))
                        a, b = a + STEP, b + STEP
                    hi, lo = two_sum(hi, lo)
                    store(own, hi)
                    store(own + STEP, lo)
                    own += 2 * STEP
        for entry in range(sums.shape[2]):
            own = address(running) + 2 * STEP * entry
            # Rounded to one coarse grid, the lanes add up exactly.
            hi = load(own)
            coarse = splat(4 * total(np.abs(hi)))
            upper = (hi + coarse) - coarse
            rest = total((hi - upper) + load(own + STEP))
            sums[model, 0, entry], sums[model, 1, entry] = two_sum(total(upper), rest)
            store(own, zero)
            store(own + STEP, zero)


@kernel
def _add_short(
    feed: Feed, tile: Any, stretches: Any, sums: Any, adding: bool, turned: Any, running: Any
) -> None:
    """A tile holds many stretches, since a window's stretch is often one row."""
    firsts, stops, restarts, backward = stretches
    # Where each stretch ends in the tile, whether it restarts, and the address of its sums once it is whole.
    pieces = np.zeros((_TILE, 3), dtype=np.int64)
    filled = count = 0
    for place in range(len(firsts)):
        model = len(firsts) - 1 - place if backward else place
        first, is_fresh, is_whole = firsts[model], restarts[model], False
        while not is_whole:
            stop = min(stops[model], first + _TILE - filled)
            for at in range(first, stop):
                _visit(feed, at, model, filled + at - first)
            filled, is_whole = filled + stop - first, stop == stops[model]
            pieces[count, 0], pieces[count, 1] = filled, is_fresh
            pieces[count, 2] = (address(sums) + model * sums.strides[0]) * is_whole
            first, is_fresh, count = stop, False, count + 1
            if filled == _TILE or count == _TILE or place == len(firsts) - 1:
                if filled:
                    _expand(feed, filled, tile)
                    _turn(tile, filled, turned)
                _cross(tile, len(feed.weights) > 0, turned, pieces, count, address(running), adding)
                filled = count = 0


@helper
def _turn(tile: Any, count: int, turned: Any) -> None:
    for half in range(2):
        for feature in range(tile.shape[1]):
            own = address(tile) + half * tile.strides[0] + feature * _LINE
            to = address(turned) + half * turned.strides[0] + 8 * feature
            for row in range(count):
                store(to + row * turned.strides[1], read_f8(own + 8 * row))


@helper
def _cross(
    tile: Any, weighted: bool, turned: Any, pieces: Any, count: int, running: int, adding: bool
) -> None:
    """Adds the tile's rows to the running sums, a vector of the upper triangle at a time."""
    size, layer, (across, pitch, _) = tile.shape[1], tile.strides[0], turned.strides
    entry, low = 0, 4 * size * (size + 1)
    for i in range(size):
        for j in range(i, size, LANES):
            hi, lo, row, width = load(running), load(running + STEP), 0, min(LANES, size - j)
            a, b = address(tile) + 2 * layer * weighted + i * _LINE, address(turned) + 8 * j
            for piece in range(count):
                if pieces[piece, 1]:
                    hi = lo = splat(0.0)
                while row < pieces[piece, 0]:
                    left, left_lo = splat(read_f8(a)), splat(read_f8(a + layer))
                    hi, lo = _add_product(hi, lo, left, left_lo, load(b), load(b + across))
                    a, b, row = a + 8, b + pitch, row + 1
                if pieces[piece, 2]:
                    to = pieces[piece, 2] + entry
                    if adding:
                        upper, lower = dd_add(hi, lo, load_some(to, width), load_some(to + low, width))
                    else:
                        upper, lower = two_sum(hi, lo)
                    store_some(to, upper, width)
                    store_some(to + low, lower, width)
            hi, lo = two_sum(hi, lo)
            store(running, hi)
            store(running + STEP, lo)
            running, entry = running + 2 * STEP, entry + 8 * width
