"""Arrays for a model past the column limit, taken whole and not a column at a time."""

from typing import Any

import numpy as np

from slopewise.design.frame import Mask
from slopewise.errors import SlopewiseError
from slopewise.sources.sparse import by_rows, finite_rows, is_sparse


def as_matrix(X: Any) -> Any:
    """Compressed rows if X is sparse, and otherwise a dense matrix, of doubles."""
    if is_sparse(X):
        return by_rows(X)
    try:
        matrix = np.ma.asarray(X) if np.ma.isMaskedArray(X) else np.asarray(X)
        if matrix.ndim == 2 and matrix.dtype.kind in "fiubO":
            return np.ma.filled(matrix.astype(np.float64, copy=False), np.nan)
    except TypeError, ValueError:
        pass
    raise SlopewiseError(
        "X must be a matrix of real numbers, dense or sparse, with a row for each observation."
    )


def complete_rows(matrix: Any) -> Mask:
    """The rows without a missing cell. Refuses an infinity."""
    is_dense = isinstance(matrix, np.ndarray)
    with np.errstate(all="ignore"):
        if np.isfinite((matrix if is_dense else matrix.data).sum()):
            return np.ones(matrix.shape[0], dtype=bool)
    rows, columns = (abs(matrix) == np.inf).nonzero()
    if len(rows):
        raise SlopewiseError(
            f"The column 'x{columns[0] + 1}' is infinite in row {rows[0] + 1}. "
            "Correct that cell, or use NaN to drop the row."
        )
    return np.asarray(np.isfinite(matrix).all(axis=1)) if is_dense else finite_rows(matrix)
