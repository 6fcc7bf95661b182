"""Least squares on a matrix too wide for its moments. Columns are centred and scaled on the fly."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from slopewise.descent.conjugate import descend_conjugate
from slopewise.descent.record import Descent
from slopewise.errors import SlopewiseError
from slopewise.sources.base import Floats
from slopewise.sources.parallel import one_blas_thread, ordered_map
from slopewise.sources.sparse import less_row, stretches

_CELLS_PER_PIECE = 500_000
_FAR_OFFSET = 1e3  # Past this many standard deviations from zero, a column is shifted outright.
_EXTREME = "Some values or weights are too large or too small to be squared. Rescale them."


class Estimate(NamedTuple):
    intercept: float
    slopes: Floats
    unexplained: float  # 1 − R²
    residual_norm: float
    descent: Descent


class _Piece(NamedTuple):
    span: slice
    matrix: Any
    transposed: Any


def solve_matrix_free(
    X: Any, y: Floats, weights: Floats | None, intercept: bool, rate: float | None
) -> Estimate:
    """X is dense or compressed rows, and everything is finite. Of many solutions, this gives the smallest."""
    with np.errstate(all="ignore"), one_blas_thread:
        problem = _Problem(X, y, weights, intercept)
        descent = descend_conjugate(problem, problem.first, rate)
        slopes = descent.iterates[-1] * problem.scales * problem.size
        unexplained = max(0.0, 2 * float(descent.history.value[-1]))
        constant = problem.level - float((problem.means + problem.shifts) @ slopes)
    residual_norm = problem.size * math.sqrt(unexplained)
    return Estimate(constant, slopes, unexplained if problem.first[0] else math.nan, residual_norm, descent)


class _Problem:
    def __init__(self, X: Any, y: Floats, weights: Floats | None, intercept: bool) -> None:
        self.rows, self._weights = len(y), weights
        self._total = len(y) if weights is None else float(weights.sum())
        self.level = float(y[0] + np.average(y - y[0], weights=weights)) if intercept else 0.0
        self._y = y - self.level
        self.size = math.sqrt(self._y @ self._weighted(self._y, slice(None)))
        if not (0 < self.size < math.inf or not self._y.any()):
            raise SlopewiseError(_EXTREME)
        self._y /= self.size or 1.0
        self.shifts, self._pieces = np.zeros(X.shape[1]), _pieces(X)
        squares, towards = self._describe(intercept)
        far = self.means**2 * self._total > _FAR_OFFSET**2 * squares
        if far.any():
            # By a value from the column itself, which turns a constant into exact zeros.
            row = X[[0 if weights is None else int(weights.argmax())]]
            self.shifts = np.where(far, np.ravel(row if isinstance(X, np.ndarray) else row.toarray()), 0.0)
            self._pieces = _pieces(X - self.shifts if isinstance(X, np.ndarray) else less_row(X, self.shifts))
            squares, towards = self._describe(intercept)
        if not np.isfinite(squares).all() or ((squares < 1e-290) & (towards != 0)).any():
            raise SlopewiseError(_EXTREME)
        self.scales = np.where(squares > 0, 1 / np.sqrt(squares), 0.0)
        self.first = 0.5 * bool(self.size), -towards * self.scales

    def _describe(self, intercept: bool) -> tuple[Floats, Floats]:
        """Sets the means. Returns each centred column's products with itself and with the response."""

        def describe(piece: _Piece) -> Floats:
            y = self._weighted(self._y[piece.span], piece.span)
            weights = np.ones(len(y)) if self._weights is None else self._weights[piece.span]
            transposed = piece.transposed
            return np.array([transposed @ weights, _squares(transposed, weights), transposed @ y])

        sums, squares, towards = self._summed(describe)
        self.means = sums / self._total * intercept
        drift = self._weighted(self._y, slice(None)).sum()
        return squares - self.means * sums, towards - self.means * drift

    def curve(self, direction: Floats) -> Floats:
        return self._products(direction, against_response=False)[1]

    def loss(self, slopes: Floats) -> tuple[float, Floats]:
        return self._products(slopes, against_response=True)

    def _products(self, standard: Floats, against_response: bool) -> tuple[float, Floats]:
        slopes = standard * self.scales
        centre = self.means @ slopes

        def there_and_back(piece: _Piece) -> Floats:
            residuals = piece.matrix @ slopes
            residuals -= self._y[piece.span] + centre if against_response else centre
            weighted = self._weighted(residuals, piece.span)
            return np.append(piece.transposed @ weighted, [weighted.sum(), weighted @ residuals])

        sums = self._summed(there_and_back)
        return float(sums[-1]) / 2, (sums[:-2] - self.means * sums[-2]) * self.scales

    def _weighted(self, values: Floats, span: slice) -> Floats:
        return values if self._weights is None else values * self._weights[span]

    def _summed(self, function: Callable[[_Piece], Floats]) -> Floats:
        results = ordered_map(np.errstate(all="ignore")(function), self._pieces)
        total = next(results)
        for result in results:
            total += result
        return total


def _pieces(X: Any) -> list[_Piece]:
    """Stretches of rows that share X's memory. Their number depends on X alone, and not on the threads."""
    spans = stretches(X.shape[0], X.size / _CELLS_PER_PIECE)
    if isinstance(X, np.ndarray):
        return [_Piece(span, X[span], X[span].T) for span in spans]
    from scipy.sparse import csc_array, csr_array

    pieces = []
    for span in spans:
        starts = X.indptr[span.start : span.stop + 1]
        stored, shape = slice(starts[0], starts[-1]), (len(starts) - 1, X.shape[1])
        arrays = X.data[stored], X.indices[stored], starts - starts[0]
        pieces.append(_Piece(span, _view(csr_array, shape, arrays), _view(csc_array, shape[::-1], arrays)))
    return pieces


def _view(kind: Any, shape: tuple[int, ...], arrays: tuple[Any, Any, Any]) -> Any:
    """SciPy's constructors would copy arrays that are small parts of larger ones."""
    matrix = kind(shape)
    matrix.data, matrix.indices, matrix.indptr = arrays
    return matrix


def _squares(transposed: Any, weights: Floats) -> Any:
    if isinstance(transposed, np.ndarray):
        return np.einsum("ji,ji,i->j", transposed, transposed, weights)
    arrays = np.square(transposed.data), transposed.indices, transposed.indptr
    return _view(type(transposed), transposed.shape, arrays) @ weights
