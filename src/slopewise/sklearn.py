"""A replacement for scikit-learn's LinearRegression, with slopewise's accuracy, speed and inference."""

from __future__ import annotations

from dataclasses import replace
from typing import Any, NamedTuple, Self

import numpy as np

from slopewise.api import estimates
from slopewise.api.fit import fit, fit_xy
from slopewise.api.model import Model
from slopewise.design.terms import MAX_COLUMNS
from slopewise.errors import SlopewiseError, counted
from slopewise.sources.base import Floats
from slopewise.sources.opening import open_source
from slopewise.sources.sparse import is_sparse
from slopewise.syntax.spelling import backticked

try:
    from sklearn import linear_model
    from sklearn.utils import assert_all_finite, check_array
    from sklearn.utils.validation import check_is_fitted, validate_data
except ModuleNotFoundError as error:
    raise ModuleNotFoundError(
        "slopewise.sklearn needs scikit-learn. Install it with: pip install 'slopewise[sklearn]'"
    ) from error

__all__ = ["LinearRegression"]

# Past these sizes, cross-products of the columns cost far more than a solver that works on the rows.
_WIDEST_UNDERDETERMINED = 100
_MOST_SPARSE_PRODUCTS = 4e9
_TIGHT = 1e-12
_FLOATS = [np.float64, np.float32]


class _Batch(NamedTuple):
    X: Any
    y: Floats
    weights: Floats | None

    @property
    def outputs(self) -> Floats:
        return self.y.reshape(len(self.y), -1).T


class _Naming(NamedTuple):
    """What the models call the columns, where X has names of its own."""

    features: tuple[str, ...]
    responses: tuple[str, ...]
    weights: str

    def table(self, batch: _Batch, output: int) -> dict[str, Any]:
        columns = dict(zip(self.features, batch.X.T, strict=True))
        columns[self.responses[output]] = batch.outputs[output]
        return columns if batch.weights is None else columns | {self.weights: batch.weights}


class LinearRegression(linear_model.LinearRegression):  # type: ignore[misc]
    """Ordinary least squares, with the parameters of `sklearn.linear_model.LinearRegression`.

    X is never changed, whatever `copy_X` says, and no column is discarded for being small, whatever `tol`
    says. Where columns are aliased, `coef_` is the solution of least norm. `model_` is the fit as a
    `slopewise.Model`, with standard errors, tests and intervals; for a 2-D y it is a list of them.
    """

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        batch = self._batch(X, y, sample_weight, reset=True)
        if _suits_moments(batch.X):
            return self._start(batch, X, y)
        solver = linear_model.LinearRegression(
            **self.get_params() | {"tol": min(self.tol, _TIGHT), "copy_X": True}
        )
        solver.fit(batch.X.astype(np.float64, copy=False), batch.y, batch.weights)
        self.coef_, self.intercept_ = solver.coef_, solver.intercept_
        self._models: list[Model] = []
        self._spectrum = {name: vars(solver)[name] for name in ("rank_", "singular_") if name in vars(solver)}
        return self

    def partial_fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Adds rows. The result is that of one fit on all the rows so far, in whatever batches they came."""
        is_first = not hasattr(self, "coef_")
        batch = self._batch(X, y, sample_weight, reset=is_first)
        if is_first:
            return self._start(batch, X, y)
        if not self._models:
            raise SlopewiseError(
                "fit kept no summary of so wide an X. Use partial_fit from the first batch on."
            )
        if len(batch.outputs) != len(self._models):
            raise SlopewiseError(
                f"y has {counted(len(batch.outputs), 'output')}, but earlier batches had {len(self._models)}."
            )
        if self.fit_intercept != self._models[0]._design.intercept:
            raise SlopewiseError("fit_intercept has changed since the first batch. Call fit to start again.")
        models, naming = self._models, self._naming
        if batch.weights is None and models[0]._design.weights:
            batch = batch._replace(weights=np.ones(len(batch.y)))
        elif batch.weights is not None and not models[0]._design.weights:
            models = [
                estimates.with_unit_weights(each, naming.weights if naming else "weights") for each in models
            ]
        _refuse_non_finite(batch.X)
        extra = () if batch.weights is None else (batch.weights,)
        if naming and is_sparse(batch.X):
            batch = batch._replace(X=batch.X.toarray())
        updated = [
            model.update(naming.table(batch, output) if naming else (batch.X, batch.outputs[output], *extra))
            for output, model in enumerate(models)
        ]
        return self._adopt(updated, self.coef_.ndim)

    def predict(self, X: Any) -> Any:
        check_is_fitted(self)
        X = validate_data(self, X, accept_sparse=["csr", "csc", "coo"], ensure_all_finite=False, reset=False)
        with np.errstate(invalid="ignore"):
            predictions = X @ self.coef_.T
        predictions += self.intercept_
        # A gap in X shows in the predictions, which are far fewer to check, unless its coefficient is 0.
        if not (self.coef_.all() and np.isfinite(predictions).all()):
            _refuse_non_finite(X)
        return predictions

    @property
    def model_(self) -> Model | list[Model]:
        check_is_fitted(self)
        if self.positive or not self._models:
            cause = "positive=True constrains the fit" if self.positive else "X was too wide to summarise"
            raise AttributeError(f"There is no model_, because {cause}. For inference, use slopewise.fit_xy.")
        return self._models[0] if self.coef_.ndim == 1 else list(self._models)

    @property
    def rank_(self) -> Any:
        check_is_fitted(self)
        if not self._models:
            return self._from_solver("rank_")
        return self._models[0]._fit.solution.rank - self._models[0]._design.intercept

    @property
    def singular_(self) -> Any:
        check_is_fitted(self)
        return (
            estimates.singular_values(self._models[0]._fit)
            if self._models
            else self._from_solver("singular_")
        )

    def _from_solver(self, name: str) -> Any:
        if name not in self._spectrum:
            raise AttributeError(f"{name} is not computed for so large an X.")
        return self._spectrum[name]

    def _batch(self, X: Any, y: Any, sample_weight: Any, reset: bool) -> _Batch:
        self._validate_params()
        options = {"dtype": _FLOATS, "ensure_all_finite": False, "multi_output": True, "y_numeric": True}
        X, y = validate_data(
            self, X, y, reset=reset, accept_sparse=False if self.positive else "csr", **options
        )
        y = y.toarray() if is_sparse(y) else y
        return _Batch(
            X, y if y.dtype.kind == "f" else y.astype(np.float64), _checked_weights(sample_weight, len(y))
        )

    def _start(self, batch: _Batch, X: Any, y: Any) -> Self:
        naming = self._names_for(batch, y)
        try:
            models = [self._fit_output(batch, naming, output) for output in range(len(batch.outputs))]
        except SlopewiseError:
            _refuse_non_finite(batch.X)
            raise
        # The fit has counted the gaps already, which saves a pass over X.
        if models[0]._fit.moments.sums.dropped:
            _refuse_non_finite(batch.X)
        if type(X).__module__.startswith("pandas"):
            models = [replace(model, _flavour="pandas") for model in models]
        self._naming = naming
        return self._adopt(models, batch.y.ndim)

    def _fit_output(self, batch: _Batch, naming: _Naming | None, output: int) -> Any:
        if naming is None:
            return fit_xy(batch.X, batch.outputs[output], bool(self.fit_intercept), batch.weights)
        formula = f"{backticked(naming.responses[output])} ~ {'' if self.fit_intercept else '0 + '}."
        return fit(formula, naming.table(batch, output), None if batch.weights is None else naming.weights)

    def _names_for(self, batch: _Batch, y: Any) -> _Naming | None:
        if not hasattr(self, "feature_names_in_") or is_sparse(batch.X):
            return None
        features = tuple(map(str, self.feature_names_in_))
        own = list(getattr(y, "columns", [getattr(y, "name", None)] * len(batch.outputs)))
        taken = {name.casefold() for name in features}
        others = []
        for name in (*(name if name and isinstance(name, str) else "y" for name in own), "weights"):
            while name.casefold() in taken:
                name += "_"
            others.append(name)
        names = (*features, *dict.fromkeys(others))
        # A table tidies some names, and takes others for an index. Such columns go by position instead.
        with open_source(dict.fromkeys(names, np.zeros(1))) as table:
            return _Naming(features, tuple(others[:-1]), others[-1]) if table.names == names else None

    def _adopt(self, models: list[Model], dimensions: int) -> Self:
        solve = estimates.nonnegative if self.positive else estimates.shortest
        coef = np.array([solve(model._fit) for model in models])
        coef = coef[0] if dimensions == 1 else coef
        self.coef_ = np.ascontiguousarray(coef[..., int(self.fit_intercept) :])
        self.intercept_ = coef[..., 0][()] if self.fit_intercept else 0.0
        self._models = models
        return self


def _suits_moments(X: Any) -> bool:
    rows, columns = X.shape
    is_costly = is_sparse(X) and rows * columns**2 > _MOST_SPARSE_PRODUCTS
    return bool(columns < MAX_COLUMNS and columns <= max(rows, _WIDEST_UNDERDETERMINED) and not is_costly)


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
