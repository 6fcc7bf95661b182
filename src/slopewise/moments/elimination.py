"""Gram-Schmidt on cross-products, in double-double, setting aside each column that earlier ones explain."""

from typing import NamedTuple

import numpy as np

from slopewise.design.frame import Mask
from slopewise.moments.dd import DD
from slopewise.sources.base import Floats


class Elimination(NamedTuple):
    """Column j less its regression on the kept columns before it is `columns @ mix[:, j]`."""

    mix: DD
    squares: DD  # The squared norm of each such residual; 0 where it is within tolerance.
    overlap: Floats  # (k, j): the inner product of residual k and column j.
    kept: Mask


def eliminate(gram: DD, tolerance: Floats, noise: Floats, most: int) -> Elimination:
    """Keeps a column if its residual exceeds `tolerance @ abs(mix)`, and no more than `most` columns.

    The last column is the response, whose residual counts however small it is, unless it is all `noise`.
    """
    size = len(tolerance)
    # With columns of about unit norm, one grid of slices suits every entry of a matrix product.
    scale = np.ldexp(1.0, -(np.frexp(gram.hi.diagonal())[1] // 2))
    gram, tolerance = (
        gram.apply(lambda half: half * scale * scale[:, None]),
        np.array([tolerance, noise]) * scale,
    )
    result = Elimination(
        DD(np.zeros((size, size))), DD(np.zeros(size)), np.zeros((size, size)), np.zeros(size, dtype=bool)
    )
    width = 48 if size < 400 else 96 if size < 1500 else 256
    for start in range(0, size, width):
        _eliminate_panel(gram, tolerance, most, result, slice(start, min(start + width, size)))
    return Elimination(
        result.mix.apply(lambda half: half * scale[:, None] / scale),
        result.squares.apply(lambda half: half / scale / scale),
        result.overlap / scale / scale[:, None],
        result.kept,
    )


def _eliminate_panel(gram: DD, tolerance: Floats, most: int, result: Elimination, panel: slice) -> None:
    start, width = panel.start, panel.stop - panel.start
    earlier = np.flatnonzero(result.kept[:start])
    block, back = gram[panel, panel], DD(np.zeros((0, width)))
    if len(earlier):
        square = np.ix_(earlier, earlier)
        mix, across = result.mix[square], gram[earlier, panel]
        overlap = mix.T @ across
        result.overlap[earlier, panel] = overlap.hi
        back = -(mix @ (overlap / result.squares[earlier, None]))
        # In this form, an error in `back` reaches the residuals' cross-products only as its square.
        block = block + across.T @ back + back.T @ (gram[square] @ back + across)

    work = DD(np.hstack([block.hi, np.eye(width)]), np.hstack([block.lo, np.zeros((width, width))]))
    rank = len(earlier)
    for j in range(width):
        mixture = work.hi[j, width:]
        own_tolerance = tolerance[int(start + j == len(result.kept) - 1)]
        limit = own_tolerance[panel] @ np.abs(mixture) + own_tolerance[earlier] @ np.abs(back.hi @ mixture)
        if rank == most or not work.hi[j, j] > limit**2:
            continue
        rank += 1
        result.kept[start + j], result.squares[start + j] = True, work[j, j]
        result.overlap[start + j, start + j : panel.stop] = work.hi[j, j:width]
        live = slice(j + 1, width + j + 1)
        work[j + 1 :, live] -= (work[j, j + 1 : width] / work[j, j])[:, None] * work[j, live]
    result.mix[panel, panel] = own = work[:, width:].T
    if len(earlier):
        result.mix[earlier, panel] = back @ own
