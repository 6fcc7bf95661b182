"""The estimator's arithmetic on whole arrays, for input that needs none of scikit-learn's conversions."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from slopewise.api.new_rows import headers_of
from slopewise.moments.accumulate import COMPILED_CELLS, MOST_STREAMS
from slopewise.sources.arrays import array_source
from slopewise.sources.base import Block, Floats, Request
from slopewise.sources.vectors import is_a

_CACHED_CELLS = 2**16


def whole_array(data: Any) -> NDArray[Any] | None:
    """The numbers in an array, a series or a frame with names. None if it is empty, or anything else."""
    if type(data) is not np.ndarray:
        data = _from_table(data)
    is_plain = data is not None and data.size and data.ndim in (1, 2)
    return data if is_plain and data.dtype.char in "dfbhilBHIL" and data.dtype.isnative else None


def _from_table(data: Any) -> Any:
    if is_a(data, "pandas", "Series"):
        return data.to_numpy() if isinstance(data.dtype, np.dtype) else None
    if is_a(data, "pandas", "DataFrame") and headers_of(data):
        kinds = set(data.dtypes.tolist())
        if all(isinstance(kind, np.dtype) and kind.kind in "fiub" for kind in kinds):
            return data.to_numpy(np.float32 if np.result_type(*kinds) == np.float32 else np.float64)
    return data.to_numpy() if _is_polars_numbers(data) else None


def _is_polars_numbers(data: Any) -> bool:
    if not is_a(data, "polars", "DataFrame", "Series"):
        return False
    kinds = set(data.dtypes if hasattr(data, "dtypes") else [data.dtype])
    return all(kind.is_float() or kind.is_integer() for kind in kinds)


def suits_columns(X: Any) -> bool:
    """Whether X is a Polars frame of numbers, long and narrow enough for `by_columns`."""
    if not is_a(X, "polars", "DataFrame") or X.width > MOST_STREAMS:
        return False
    return X.height * X.width >= COMPILED_CELLS and _is_polars_numbers(X)


def by_columns(X: Any, coef: Floats, intercept: Any) -> Floats | None:
    """X @ coef + intercept, without making a matrix. None where a sum is not finite."""
    from slopewise.moments.compiled import weighted_sum

    def fill(block: Block) -> bool:
        own = result[block.start : block.start + block.rows]
        return weighted_sum(block.numbers, terms, (0.0, float(intercept)), own)

    result, source, terms = np.empty(len(X)), array_source(X), np.column_stack([np.zeros(len(coef)), coef])
    return result if all(list(source.map(Request(source.names), fill))) else None


def times(X: Any, coef: Floats) -> Any:
    """X @ coef in doubles. Other types are converted a few rows at a time, and never leave the cache."""
    if type(X) is not np.ndarray or X.dtype == np.float64 or X.size <= _CACHED_CELLS:
        return X @ coef
    result, step = np.empty((len(X), *coef.shape[1:])), max(8, _CACHED_CELLS // X.shape[1])
    for start in range(0, len(X), step):
        np.matmul(X[start : start + step].astype(np.float64), coef, out=result[start : start + step])
    return result


def unexplained_share(y: NDArray[Any], predictions: Floats) -> float:
    """1 − R². Not finite if y is constant or has a gap."""
    with np.errstate(all="ignore"):
        centred = np.subtract(y, y.mean(dtype=np.float64), dtype=np.float64)
        total = float(centred @ centred)
        residuals = np.subtract(y, predictions, out=centred)
        return float(residuals @ residuals) / total if total else math.nan
