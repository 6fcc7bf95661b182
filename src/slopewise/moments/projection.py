"""Linear and quadratic forms of every row in a frame: what predictions, residuals and leverages are."""

import numpy as np

from slopewise.design.frame import Frame
from slopewise.moments.accumulate import pays_to_compile
from slopewise.moments.moments import Moments
from slopewise.moments.rows import Forms, Projected, tiles
from slopewise.sources.base import Floats

_NO_LIMITS = np.empty((0, 2))


def project(
    moments: Moments, frame: Frame, forms: Forms, limits: Floats = _NO_LIMITS, out: Floats | None = None
) -> Projected:
    """`limits` has a least and a greatest value for each input. Refuses an infinity in a usable row.

    Each line of `out` must be contiguous.
    """
    linear = forms.linear.shape[1]
    values = np.empty((linear + len(forms.squared), frame.rows)) if out is None else out
    beyond = np.empty(frame.rows if len(limits) else 0, dtype=np.int16)
    if pays_to_compile(moments.basis.plan, frame.memory_rows):
        from slopewise.moments.compiled import project_with_numba

        return Projected(
            values, beyond, project_with_numba(moments, frame, forms, limits, Projected(values, beyond))
        )

    usable, uses_response = None, any(forms.linear[-1].tolist())
    width = max([linear, *(matrix.shape[1] for matrix in forms.squared)])
    for rows in tiles(moments.basis, moments.columns, frame, width):
        own = values[:, rows.span]
        own[:linear] = rows.dot(forms.linear[:-1])
        if uses_response:
            own[:linear] += forms.linear[-1, :, None] * rows.response
        for line, constant in enumerate(forms.constants):
            own[line] += constant
        for line, matrix in enumerate(forms.squared, linear):
            products = rows.dot(matrix)
            np.einsum("ij,ij->j", products, products, out=own[line])
        if len(limits):
            outside = (rows.inputs < limits[:, :1]) | (rows.inputs > limits[:, 1:])
            beyond[rows.span] = (outside * np.arange(1, len(limits) + 1, dtype=np.int16)[:, None]).max(
                axis=0
            ) - 1
        if rows.usable is not None:
            usable = np.ones(frame.rows, dtype=bool) if usable is None else usable
            usable[rows.span] = rows.usable
    return Projected(values, beyond, usable)
