"""A replacement for scikit-learn's LinearRegression, with slopewise's accuracy, speed and inference."""

from __future__ import annotations

from typing import Any, Self

import numpy as np

from slopewise.api.estimates import singular_values
from slopewise.api.model import Model
from slopewise.api.outputs import Batch, Naming, Outputs, numbered_outputs
from slopewise.design.formula import MAX_TERMS
from slopewise.design.terms import MAX_COLUMNS
from slopewise.errors import SlopewiseError, counted
from slopewise.sources.base import Floats
from slopewise.sources.sparse import is_sparse

try:
    from sklearn import linear_model
    from sklearn.utils import assert_all_finite, check_array
    from sklearn.utils.validation import check_is_fitted, validate_data
except ModuleNotFoundError as error:
    raise ModuleNotFoundError(
        "slopewise.sklearn needs scikit-learn. Install it with: pip install 'slopewise[sklearn]'"
    ) from error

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

    _outputs: Outputs | None  # None where scikit-learn's own solver made the fit.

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
        if self.fit_intercept != self._outputs.first._design.intercept:
            raise SlopewiseError("fit_intercept has changed since the first batch. Call fit to start again.")
        _refuse_non_finite(batch.X)
        return self._adopt(self._outputs.updated(batch), self.coef_.ndim == 1)

    def predict(self, X: Any) -> Any:
        if not hasattr(self, "coef_"):
            check_is_fitted(self)
        options = {"accept_sparse": ["csr", "csc", "coo"], "ensure_all_finite": False}
        X = validate_data(self, X, reset=False, skip_check_array=_is_plain(X, 2), **options)
        with np.errstate(invalid="ignore"):
            predictions = X @ self.coef_.T + self.intercept_
        # A gap in X shows in the predictions, which are far fewer to check, unless its coefficient is 0.
        if not (self.coef_.all() and np.isfinite(predictions).all()):
            _refuse_non_finite(X)
        return predictions

    @property
    def model_(self) -> Model | list[Model]:
        check_is_fitted(self)
        if self.positive or self._outputs is None:
            cause = "positive=True constrains the fit" if self.positive else "X was too wide to summarise"
            raise AttributeError(f"There is no model_, because {cause}. For inference, use slopewise.fit_xy.")
        return self._outputs.first if self.coef_.ndim == 1 else list(self._outputs)

    @property
    def rank_(self) -> Any:
        check_is_fitted(self)
        if self._outputs is None:
            return self._from_solver("rank_")
        fit = self._outputs.first._fit
        return fit.solution.rank - fit.design.intercept

    @property
    def singular_(self) -> Any:
        check_is_fitted(self)
        return singular_values(self._outputs.first._fit) if self._outputs else self._from_solver("singular_")

    def _from_solver(self, name: str) -> Any:
        if name not in self._spectrum:
            raise AttributeError(f"{name} is not computed for so wide an X.")
        return self._spectrum[name]

    def _batch(self, X: Any, y: Any, sample_weight: Any, reset: bool) -> tuple[Batch, bool]:
        """The checked input, and whether y is a vector. X's gaps are left for the fit to find."""
        # scikit-learn's validation costs half as much as a small fit, so what is plainly valid skips it.
        has_flags = all(type(flag) is bool for flag in (self.fit_intercept, self.copy_X, self.positive))
        if not (has_flags and self.n_jobs is None and type(self.tol) is float and 0 <= self.tol < 1):
            self._validate_params()
        if reset and _is_plain(X, 2) and _is_plain(y, 1) and len(X) == len(y) and np.isfinite(y).all():
            self.n_features_in_ = X.shape[1]
            self.__dict__.pop("feature_names_in_", None)
        else:
            options = {"accept_sparse": False if self.positive else "csr", "ensure_all_finite": False}
            X, y = validate_data(
                self, X, y, reset, dtype=_FLOATS, multi_output=True, y_numeric=True, **options
            )
            y = y.toarray() if is_sparse(y) else y
            y = y if y.dtype.kind == "f" else y.astype(np.float64)
        return Batch(X, y.reshape(len(y), -1).T, _checked_weights(sample_weight, len(y))), y.ndim == 1

    def _started(self, batch: Batch, X: Any, y: Any) -> Outputs:
        naming = None
        if hasattr(self, "feature_names_in_"):
            own = list(getattr(y, "columns", [getattr(y, "name", None)]))
            is_named = all(name and isinstance(name, str) for name in own)
            responses = own if is_named else numbered_outputs(len(batch.outputs))
            naming = Naming.usable(list(map(str, self.feature_names_in_)), responses)
        flavour = "pandas" if type(X).__module__.startswith("pandas") else "polars"
        try:
            outputs = Outputs.fitted(batch, bool(self.fit_intercept), naming, flavour)
        except SlopewiseError:
            _refuse_non_finite(batch.X)
            raise
        if outputs.first._fit.moments.sums.dropped:  # Which saves a pass over an X that has no gaps.
            _refuse_non_finite(batch.X)
        return outputs

    def _adopt(self, outputs: Outputs, is_flat: bool) -> Self:
        coef = outputs.coefficients(self.positive)
        coef = coef[0] if is_flat else coef
        self.coef_ = coef[..., int(self.fit_intercept) :].copy()
        self.intercept_ = coef[..., 0].copy()[()] if self.fit_intercept else 0.0
        self._outputs = outputs
        return self


def _is_plain(array: Any, dimensions: int) -> bool:
    """Whether scikit-learn's conversions, which cost more than a small fit, would have nothing to do."""
    return (
        type(array) is np.ndarray and array.ndim == dimensions and array.size > 0 and array.dtype in _FLOATS
    )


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
    checked: Floats = check_array(
        weights, ensure_2d=False, dtype=np.float64, ensure_non_negative=True, input_name="sample_weight"
    )
    if checked.shape != (rows,):
        raise SlopewiseError(
            f"sample_weight has shape {checked.shape}. Give one weight for each of {rows:,} rows."
        )
    return checked
