"""A SciPy sparse matrix as a table. No more than a block of its rows is ever dense."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

from slopewise.errors import SlopewiseError
from slopewise.sources.base import Block, Column, Kind, Request
from slopewise.sources.memory import MOST_BLOCK_CELLS, MemorySource


def is_sparse(X: Any) -> bool:
    return hasattr(X, "tocsr")


def by_rows(X: Any) -> Any:
    """The matrix as compressed rows of doubles without repeats, sharing its memory if it is that already."""
    from scipy.sparse import csr_array

    if X.dtype.kind not in "fiub" or X.ndim > 2:
        raise SlopewiseError(
            f"X is sparse, with {X.ndim} dimensions of {X.dtype}. Pass a matrix of real numbers."
        )
    X = X.reshape(-1, 1) if X.ndim == 1 else X
    if X.format == "csr" and not X.has_canonical_format:
        X = X.copy()
        X.sum_duplicates()
    rows = csr_array(X, dtype=np.float64)
    if X.format != "csr":
        rows.sum_duplicates()
    return rows


def finite_rows(matrix: Any) -> NDArray[np.bool_]:
    """Which compressed rows hold neither NaN nor infinity."""
    finite = np.ones(matrix.shape[0], dtype=bool)
    finite[np.searchsorted(matrix.indptr, np.flatnonzero(~np.isfinite(matrix.data)), "right") - 1] = False
    return finite


def stretches(rows: int, wanted: float) -> list[slice]:
    """The rows in 1, 2, 4 or 8 equal parts, and no more than are wanted, for threads to share."""
    count = 2 ** int(math.log2(min(max(1, wanted), 8)))
    edges = [rows * part // count for part in range(count + 1)]
    return [slice(start, stop) for start, stop in pairwise(edges) if stop > start]


def less_row(matrix: Any, row: NDArray[np.float64]) -> Any:
    """The matrix with a row taken from each of its own. Only that row's nonzero columns fill in."""
    from scipy.sparse import csr_array

    return matrix - csr_array(np.ones((matrix.shape[0], 1))) @ csr_array(row[None]) if row.any() else matrix


class SparseSource(MemorySource):
    """X's columns under the given names, and then the columns of a table of companions, such as y."""

    def __init__(self, X: Any, names: Sequence[str], companions: Any) -> None:
        self.matrix, self._companions = by_rows(X), companions
        self._positions = {name: position for position, name in enumerate(names)}
        self._single = X.dtype.char == "f"
        super().__init__((*names, *companions._header.names), self._values_at, X.shape[0])

    @property
    def names(self) -> tuple[str, ...]:
        return (*self._positions, *self._companions.names)

    def _values_at(self, position: int) -> Any:
        width = len(self._positions)
        if position >= width:
            return self._companions.values_at(position - width)
        return self.matrix[:, [position]].toarray().ravel()

    def column(self, name: str) -> Column:
        return (
            Column(name, Kind.NUMBER, (), self._single) if name in self._positions else super().column(name)
        )

    def companion(self, name: str) -> NDArray[np.float64]:
        return np.asarray(self._numbers(name, slice(0, self.rows)), dtype=np.float64)

    def picked(self, request: Request, rows: NDArray[np.intp]) -> Iterator[tuple[NDArray[np.intp], Block]]:
        """The numbers in some rows, a block at a time, each with the rows that it holds."""
        size = max(1, MOST_BLOCK_CELLS // self.width)
        for start in range(0, len(rows), size):
            some = rows[start : start + size]
            others = [self.companion(name)[some] for name in request.numbers if name not in self._positions]
            yield some, Block(0, len(some), self._woven(request, some, others), [])

    def _block(self, request: Request, rows: slice) -> Block:
        others = tuple(name for name in request.numbers if name not in self._positions)
        block = super()._block(request._replace(numbers=others), rows)
        if len(others) == len(request.numbers):
            return block
        return replace(block, numbers=self._woven(request, rows, block.numbers))

    def _woven(self, request: Request, rows: Any, others: list[NDArray[Any]]) -> list[NDArray[Any]]:
        dense, rest = self.matrix[rows].toarray(order="F").T, iter(others)
        return [dense[self._positions[n]] if n in self._positions else next(rest) for n in request.numbers]
