"""A replacement for scikit-learn's LinearRegression, with slopewise's accuracy, speed and inference."""

import math
from typing import Any, Self

import numpy as np

from slopewise.api.estimates import singular_values
from slopewise.api.model import Model
from slopewise.api.new_rows import headers_of
from slopewise.api.outputs import Batch, Outputs
from slopewise.api.whole_arrays import by_columns, suits_columns, times, unexplained_share, whole_array
from slopewise.design.formula import MAX_TERMS
from slopewise.design.terms import MAX_COLUMNS
from slopewise.errors import SlopewiseError, counted, needs_extra
from slopewise.sources.base import Floats
from slopewise.sources.sparse import is_sparse

try:
    from sklearn import linear_model
    from sklearn.metrics import r2_score
    from sklearn.utils import assert_all_finite, check_array
    from sklearn.utils.validation import check_is_fitted, validate_data
except ModuleNotFoundError as error:
    raise ModuleNotFoundError(needs_extra("slopewise.sklearn", "sklearn")) from error

__all__ = ["LinearRegression"]

# Past these widths, solving the cross-products costs far more than a solver that works on the rows.
_WIDEST_UNDERDETERMINED, _WIDEST_SPARSE = 100, 1000
_TIGHT = 1e-12
_FLOATS = [np.float64, np.float32]


class LinearRegression(linear_model.LinearRegression):  # type: ignore[misc]
    """Ordinary least squares, with the parameters of `sklearn.linear_model.LinearRegression`.

    X is never changed, whatever `copy_X` says, and no column is discarded for being small, whatever `tol`
    says. Where columns are aliased, `coef_` is the solution of least norm. `model_` is the fit as a
    `slopewise.Model`, with standard errors, tests and intervals; for a 2-D y it is a list of them.
    """

    _outputs: Outputs | None  # None where X was too wide for its cross-products.

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        batch, is_flat = self._batch(X, y, sample_weight, reset=True)
        if _suits_moments(batch):
            return self._adopt(self._started(batch, X, y), is_flat)
        options = self.get_params() | {"tol": min(self.tol, _TIGHT), "copy_X": True}
        solver = linear_model.LinearRegression(**options)
        solver.fit(
            batch.X.astype(np.float64), batch.outputs[0] if is_flat else batch.outputs.T, batch.weights
        )
        self.coef_, self.intercept_, self._outputs = solver.coef_, solver.intercept_, None
        self._spectrum = {name: vars(solver)[name] for name in ("rank_", "singular_") if name in vars(solver)}
        return self

    def partial_fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Adds rows. The result is that of one fit on all the rows so far, in whatever batches they came."""
        is_first = not hasattr(self, "coef_")
        batch, is_flat = self._batch(X, y, sample_weight, reset=is_first)
        if is_first:
            return self._adopt(self._started(batch, X, y), is_flat)
        if self._outputs is None:
            raise SlopewiseError("fit kept no summary of so wide an X. Use partial_fit for every batch.")
        if len(batch.outputs) != len(self._outputs):
            now, before = counted(len(batch.outputs), "output"), len(self._outputs)
            raise SlopewiseError(f"y has {now}, but earlier batches had {before}. Call fit to start again.")
        if self.fit_intercept != self._outputs.fit().design.intercept:
            raise SlopewiseError("fit_intercept has changed since the first batch. Call fit to start again.")
        _refuse_non_finite(batch.X)
        return self._adopt(self._outputs.updated(batch), self.coef_.ndim == 1)

    def predict(self, X: Any) -> Any:
        if not hasattr(self, "coef_"):
            check_is_fitted(self)
        coef = np.asarray(self.coef_, dtype=np.float64)
        is_quick = suits_columns(X) and coef.shape == X.shape[1:] and self._is_as_fitted(X, headers_of(X))
        if is_quick and (quick := by_columns(X, coef, self.intercept_)) is not None:
            return quick
        matrix = whole_array(X)
        if matrix is None or not self._is_as_fitted(matrix, headers_of(X)):
            options = {"accept_sparse": ["csr", "csc", "coo"], "ensure_all_finite": False}
            matrix = validate_data(self, X, reset=False, **options)
        with np.errstate(all="ignore"):
            predictions = times(matrix, coef.T)
            predictions += self.intercept_
            # A gap in X shows in the predictions, which are far fewer to check, unless its coefficient is 0.
            if not (coef.all() and math.isfinite(predictions.sum())):
                _refuse_non_finite(matrix)
        return predictions

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """R², as `sklearn.metrics.r2_score` gives it."""
        predictions, truth = self.predict(X), whole_array(y)
        if sample_weight is None and truth is not None and truth.shape == predictions.shape == (len(truth),):
            unexplained = unexplained_share(truth, predictions)
            if math.isfinite(unexplained):
                return 1 - unexplained
        return float(r2_score(y, predictions, sample_weight=sample_weight))

    @property
    def model_(self) -> Model | list[Model]:
        check_is_fitted(self)
        if self.positive or self._outputs is None:
            cause = "positive=True constrains the fit" if self.positive else "X was too wide to summarise"
            raise AttributeError(f"There is no model_, because {cause}. For inference, use slopewise.fit_xy.")
        features = tuple(map(str, getattr(self, "feature_names_in_", ())))
        models = self._outputs.named(features, self._responses, self._flavour)
        return models[0] if self.coef_.ndim == 1 else models

    @property
    def rank_(self) -> Any:
        check_is_fitted(self)
        if self._outputs is None:
            return self._from_solver("rank_")
        fit = self._outputs.fit()
        return fit.solution.rank - fit.design.intercept

    @property
    def singular_(self) -> Any:
        check_is_fitted(self)
        return singular_values(self._outputs.fit()) if self._outputs else self._from_solver("singular_")

    def _from_solver(self, name: str) -> Any:
        if name not in self._spectrum:
            raise AttributeError(f"{name} is not computed for so wide an X.")
        return self._spectrum[name]

    def _is_as_fitted(self, matrix: Any, headers: tuple[str, ...]) -> bool:
        has_width = matrix.shape[1:] == (getattr(self, "n_features_in_", None),)
        return has_width and headers == tuple(getattr(self, "feature_names_in_", ()))

    def _batch(self, X: Any, y: Any, sample_weight: Any, reset: bool) -> tuple[Batch, bool]:
        """The checked input, and whether y is a vector. X's gaps are left for the fit to find."""
        # scikit-learn's validation costs more than a small fit, so what is plainly valid skips it.
        has_flags = all(type(flag) is bool for flag in (self.fit_intercept, self.copy_X, self.positive))
        if not (has_flags and self.n_jobs is None and type(self.tol) is float and 0 <= self.tol < 1):
            self._validate_params()
        matrix, response = (whole_array(X), whole_array(y)) if reset else (None, None)
        if matrix is not None and response is not None and _make_a_problem(matrix, response):
            self.n_features_in_ = matrix.shape[1]
            self.__dict__.pop("feature_names_in_", None)
            if headers := headers_of(X):
                self.feature_names_in_ = np.array(headers, dtype=object)
            X, y = matrix, response
        else:
            options = {"accept_sparse": False if self.positive else "csr", "ensure_all_finite": False}
            X, y = validate_data(
                self, X, y, reset, dtype=_FLOATS, multi_output=True, y_numeric=True, **options
            )
            y = y.toarray() if is_sparse(y) else y
        y = y if y.dtype in _FLOATS else y.astype(np.float64)
        return Batch(X, y.reshape(len(y), -1).T, _checked_weights(sample_weight, len(y))), y.ndim == 1

    def _started(self, batch: Batch, X: Any, y: Any) -> Outputs:
        try:
            outputs = Outputs.fitted(batch, bool(self.fit_intercept))
        except SlopewiseError:
            _refuse_non_finite(batch.X)
            raise
        if outputs.dropped_rows:  # Which saves a pass over an X that has no gaps.
            _refuse_non_finite(batch.X)
        self._responses = headers_of(y) or (getattr(y, "name", None),)
        self._flavour = "pandas" if type(X).__module__.startswith("pandas") else "polars"
        return outputs

    def _adopt(self, outputs: Outputs, is_flat: bool) -> Self:
        coef = outputs.coefficients(self.positive)
        coef = coef[0] if is_flat else coef
        self.coef_ = coef[..., int(self.fit_intercept) :].copy()
        self.intercept_ = coef[..., 0].copy()[()] if self.fit_intercept else 0.0
        self._outputs = outputs
        return self


def _make_a_problem(X: Any, y: Any) -> bool:
    return X.ndim == 2 and len(X) == len(y) and bool(np.isfinite(y).all())


def _suits_moments(batch: Batch) -> bool:
    rows, columns = batch.X.shape
    widest = _WIDEST_SPARSE if is_sparse(batch.X) else MAX_COLUMNS - 1
    return bool(
        columns <= min(widest, max(rows, _WIDEST_UNDERDETERMINED)) and len(batch.outputs) <= MAX_TERMS
    )


def _refuse_non_finite(X: Any) -> None:
    assert_all_finite(X, estimator_name="LinearRegression", input_name="X")


def _checked_weights(weights: Any, rows: int) -> Floats | None:
    if weights is None:
        return None
    weights = np.full(rows, weights) if np.isscalar(weights) else weights
    plain = whole_array(weights)
    if plain is not None and plain.shape == (rows,) and plain.min() >= 0 and plain.max() < math.inf:
        return plain.astype(np.float64, copy=False)
    checked: Floats = check_array(
        weights, ensure_2d=False, dtype=np.float64, ensure_non_negative=True, input_name="sample_weight"
    )
    if checked.shape != (rows,):
        raise SlopewiseError(
            f"sample_weight has shape {checked.shape}. Give one weight for each of {rows:,} rows."
        )
    return checked
