"""Triangular factors of many sub-models at once, stacked on the last axis, with the response last.

Taking the first column into the model strikes out a row and a column, and leaving it out takes a sweep of
rotations. Doing both, for one term after another, reaches every subset.
"""

from typing import Any

import numpy as np

from slopewise.sources.base import Floats

_TINY = 1e-100  # Its square does not underflow.
_FEW = 12  # Fewer triangles do not repay a NumPy call for each row,
_SMALL = 100  # unless they are larger than this.


def triangular(matrices: Floats) -> Floats:
    """The R of a QR factorisation, or of each in a stack."""
    return np.asarray(np.linalg.qr(matrices, mode="r"))


def first_triangle(columns: Floats) -> Floats:
    """A stack of one, which is square even if the rows are fewer than the columns."""
    rows, count = columns.shape
    triangle = np.zeros((count, count, 1))
    triangle[:rows, :, 0] = triangular(columns)
    return triangle


def taking_in(triangles: Floats, tolerance: Floats) -> tuple[Floats, Any]:
    """What the first columns leave of the rest, and the rank they add. A tolerance of 0 is not tested."""
    rank: Any = len(tolerance)
    for limit in tolerance:
        rest = triangles[1:, 1:]
        if limit and (is_dependent := np.abs(triangles[0, 0]) <= limit).any():
            rest = np.where(is_dependent, leaving_out(triangles, 1, np.zeros(rest.shape)), rest)
            rank = rank - is_dependent
        triangles = rest
    return triangles, rank


def leaving_out(triangles: Floats, width: int, out: Floats) -> Floats:
    """Fills the upper triangles of `out` with the factors that lack the first columns."""
    if width != 1 or _are_few(triangles):
        out[...] = triangular(triangles[:, width:].transpose(2, 0, 1)).transpose(1, 2, 0)
        return out
    carried = triangles[0, 1:]
    for row in range(len(out)):
        below = triangles[row + 1, row + 1 :]
        # Kept off zero, so that the rotation is a true one even between two dependent rows.
        above = carried[0] + np.copysign(_TINY, carried[0])
        out[row, row] = length = np.sqrt(above**2 + below[0] ** 2)
        if len(below) > 1:
            cosine, sine = above / length, below[0] / length
            carried, below = carried[1:], below[1:]
            np.add(cosine * carried, sine * below, out=out[row, row + 1 :])
            carried = cosine * below - sine * carried
    return out


def slopes(triangles: Floats) -> Floats:
    """(columns, triangles): the response's coefficients, where no column is dependent."""
    if _are_few(triangles):
        stack = triangles[:-1].transpose(2, 0, 1)
        return np.asarray(np.linalg.solve(stack[..., :-1], stack[..., -1:])[..., 0].T)
    result = np.full(triangles.shape[1:], -1.0)
    for row in range(len(result) - 2, -1, -1):
        result[row] = (
            np.einsum("jk,jk->k", triangles[row, row + 1 :], result[row + 1 :]) / -triangles[row, row]
        )
    return result[:-1]


def _are_few(triangles: Floats) -> bool:
    return triangles.shape[2] <= _FEW and len(triangles) <= _SMALL
