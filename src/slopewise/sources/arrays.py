"""A matrix of predictors and its companion vectors, as a table with columns x1, x2, ... and y."""

import functools
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from slopewise.errors import SlopewiseError, quoted
from slopewise.sources.base import Column, Floats, Kind, Source
from slopewise.sources.cluster import holds_dask
from slopewise.sources.memory import MemorySource, common_length, memory_source
from slopewise.sources.sparse import SparseSource, is_sparse
from slopewise.sources.vectors import is_a


@functools.lru_cache(maxsize=32)
def numbered_names(count: int) -> tuple[str, ...]:
    return tuple(f"x{number}" for number in range(1, count + 1))


@functools.lru_cache(maxsize=32)
def _double_columns(count: int) -> dict[str, Column]:
    return {name: Column(name, Kind.NUMBER) for name in numbered_names(count)}


class _ArraySource(MemorySource):
    offered: tuple[str, ...] = ()

    @property
    def names(self) -> tuple[str, ...]:
        return self.offered

    def know_doubles(self, X: Floats) -> None:
        """Saves looking at each column, which is a good part of a small fit."""
        self._columns.update(_double_columns(X.shape[1]))
        self._arrays.update(zip(self.offered, X.T, strict=False))


def array_source(X: Any, y: Any = None, extra: Mapping[str, Any] | None = None) -> Source:
    """X's columns go by position. The extras can be asked for, but '.' leaves them out."""
    if holds_dask(X, y, extra):
        from slopewise.sources.cluster.collections import matrix_source

        return matrix_source(X, y, extra)
    if type(X) is not np.ndarray and is_sparse(X):
        width = X.shape[1] if X.ndim > 1 else 1
        return SparseSource(X, numbered_names(width), array_source(np.empty((X.shape[0], 0)), y, extra))
    width, rows, column_at = _matrix(X)
    others = ({} if y is None else {"y": y}) | dict(extra or {})
    lengths = [rows]
    for name, values in others.items():
        if isinstance(values, str) or not hasattr(values, "__len__") or getattr(values, "ndim", 1) == 0:
            raise SlopewiseError(
                f"{name} is {quoted(values)}. Pass an array with one value for each row of X."
            )
        lengths.append(len(values))
    common_length(["X", *others], lengths)
    vectors = [_only_column(values) for values in others.values()]
    source = _ArraySource(
        (*numbered_names(width), *others),
        lambda position: column_at(position) if position < width else vectors[position - width],
        rows,
        X.index if type(X) is not np.ndarray and is_a(X, "pandas", "DataFrame", "Series") else None,
    )
    source.offered = numbered_names(width) + ("y",) * (y is not None)
    if type(X) is np.ndarray and X.ndim == 2 and X.dtype == np.float64:
        source.know_doubles(X)
    return source


def _only_column(values: Any) -> Any:
    if getattr(values, "shape", ())[1:] == (1,):
        return _matrix(values)[2](0)
    return values


def _matrix(X: Any) -> tuple[int, int, Callable[[int], Any]]:
    """Its width, its height, and its column at a position."""
    if type(X) is not np.ndarray:
        if is_a(X, "pandas", "Series") or is_a(X, "polars", "Series"):
            return 1, len(X), lambda _: X
        if (table := memory_source(X)) is not None:
            return table.width, table.rows, table.values_at
        X = X if np.ma.isMaskedArray(X) else _as_array(X)
    if X.ndim == 1:
        return 1, len(X), lambda _: X
    if X.ndim != 2:
        raise SlopewiseError(
            f"X has {X.ndim} dimensions. Pass a matrix with a row for each observation and a column "
            "for each predictor, or a vector for one predictor."
        )
    return X.shape[1], X.shape[0], X.T.__getitem__


def _as_array(X: Any) -> Any:
    try:
        array = np.asarray(X)
    except ValueError:
        raise SlopewiseError(
            "The rows of X differ in length. Give each row one value per predictor."
        ) from None
    return np.array(X, object) if array.dtype.kind in "US" and isinstance(X, Sequence) else array
