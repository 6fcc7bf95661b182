import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose
from scipy import sparse
from sklearn import linear_model
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import PolynomialFeatures
from sklearn.utils.estimator_checks import check_estimator

import slopewise as sw
from slopewise.sklearn import LinearRegression


def problem(rows=60, columns=4, outputs=()):
    rng = np.random.default_rng(0)
    return rng.normal(2, 1, (rows, columns)), rng.normal(size=(rows, *outputs)), rng.uniform(0.1, 2, rows)


def assert_same(ours, theirs):
    assert np.shape(ours.intercept_) == np.shape(theirs.intercept_)
    assert_allclose(ours.coef_, theirs.coef_, atol=1e-8, strict=True)
    assert_allclose(ours.intercept_, theirs.intercept_, atol=1e-8)


def test_scikit_learns_own_checks():
    results = check_estimator(LinearRegression(), on_fail=None, on_skip=None)
    assert [each["check_name"] for each in results if each["status"] == "failed"] == []


@pytest.mark.parametrize("shape", [(60, 4), (6, 15), (20, 150)])
@pytest.mark.parametrize("outputs", [(), (1,), (3,)])
@pytest.mark.parametrize("intercept", [True, False])
@pytest.mark.parametrize("form", [np.asarray, sparse.csc_array])
def test_gives_scikit_learns_answers_on_aliased_columns(shape, outputs, intercept, form):
    X, y, weights = problem(*shape, outputs)
    X, weights[0] = np.c_[X, X[:, 0] + X[:, 1], np.ones(len(X))], 0
    ours = LinearRegression(fit_intercept=intercept).fit(form(X), y, weights)
    theirs = linear_model.LinearRegression(fit_intercept=intercept).fit(X, y, weights)
    assert_same(ours, theirs)
    assert_allclose(ours.predict(form(X**2)), theirs.predict(X**2), atol=1e-7, strict=True)


@pytest.mark.parametrize("intercept", [True, False])
def test_positive_rank_and_singular_values(intercept):
    X, y, weights = problem(columns=8, outputs=(2,))
    pair = LinearRegression, linear_model.LinearRegression
    assert_same(*(kind(positive=True, fit_intercept=intercept).fit(X, y, weights) for kind in pair))
    ours, theirs = (kind(fit_intercept=intercept).fit(X, y, weights) for kind in pair)
    assert ours.rank_ == theirs.rank_
    assert_allclose(ours.singular_, theirs.singular_)


def test_as_many_outputs_as_coefficients():
    X, y, _ = problem(outputs=(5,))
    assert_same(LinearRegression().fit(X, y), linear_model.LinearRegression().fit(X, y))


def test_a_small_column_keeps_its_slope():
    X = problem(columns=2)[0] * [1e8, 1e-3]
    assert_allclose(LinearRegression().fit(X, X @ [1e-8, 2]).coef_, [1e-8, 2])


@pytest.mark.parametrize("outputs", [(), (2,)])
def test_partial_fit_equals_one_fit_with_or_without_weights(outputs):
    X, y, weights = problem(outputs=outputs)
    weights[:20], weights[40:] = 1, 1
    ours = LinearRegression().partial_fit(X[:1], y[:1]).partial_fit(X[1:20], y[1:20])
    ours = pickle.loads(pickle.dumps(ours)).partial_fit(X[20:40], y[20:40], weights[20:40])
    ours.partial_fit(sparse.csr_array(X[40:]), y[40:])
    with pytest.raises(ValueError, match="NaN"):
        ours.partial_fit(X * np.nan, y)
    assert_same(ours, linear_model.LinearRegression().fit(X, y, weights))


def test_model_has_inference_under_the_features_names(table):
    X = table[["x", "z"]].rename(columns={"z": "y"})
    model = LinearRegression().fit(X[:100], table.y[:100]).partial_fit(X[100:], table.y[100:]).model_
    assert list(model.tidy().term) == ["Intercept", "x", "y"]
    assert_allclose(model.se, sm.OLS(table.y, sm.add_constant(X)).fit().bse)


def test_each_output_has_a_model_that_takes_arrays():
    X, y, _ = problem(outputs=(3,))
    model, results = LinearRegression().fit(X, y).model_[2], sm.OLS(y[:, 2], sm.add_constant(X)).fit()
    assert_allclose(model.predict(X), results.fittedvalues)
    assert_allclose(model.augment((X, y[:, 2]))["residual"], results.resid)


def test_names_that_a_table_would_tidy(table):
    X = table[["x", "z", "w"]].set_axis(["Unnamed: 0", " a", "a"], axis=1)
    assert_same(LinearRegression().fit(X, table.y), linear_model.LinearRegression().fit(X, table.y))


def test_in_a_grid_search(table):
    grid = {"polynomialfeatures__degree": [1, 2], "linearregression__fit_intercept": [True, False]}
    ours, theirs = (
        GridSearchCV(make_pipeline(PolynomialFeatures(), kind()), grid, cv=3).fit(table[["x", "z"]], table.y)
        for kind in (LinearRegression, linear_model.LinearRegression)
    )
    assert_allclose(ours.cv_results_["mean_test_score"], theirs.cv_results_["mean_test_score"])


@pytest.mark.filterwarnings("error")
def test_positive_slopes_survive_huge_units(table):
    X, y = table[["x", "w"]].to_numpy(), table.y.to_numpy()
    usual, huge = (LinearRegression(positive=True).fit(X * unit, y).coef_ * unit for unit in (1, 1e160))
    assert huge == pytest.approx(usual)


def test_plain_arrays_still_reset_the_names_and_check_the_parameters(table):
    X, y = table[["x", "w"]], table.y.to_numpy()
    estimator = LinearRegression().fit(X, y).fit(X.to_numpy()[:, :1], y)
    assert (estimator.n_features_in_, hasattr(estimator, "feature_names_in_")) == (1, False)
    for name, value in {"tol": -1.0, "n_jobs": "all", "positive": "yes"}.items():
        with pytest.raises(ValueError, match=name):
            LinearRegression(**{name: value}).fit(X.to_numpy(), y)


FRAMES = {
    "array": lambda columns: np.column_stack(list(columns.values())),
    "pandas": pd.DataFrame,
    "polars": pl.DataFrame,
}


@pytest.mark.parametrize("frame", FRAMES.values(), ids=FRAMES)
@pytest.mark.parametrize("kinds", ["ddd", "fff", "lhB", "d?l"])
def test_every_kind_of_column_fits_predicts_and_scores(frame, kinds):
    values, y, weights = problem(30_000, 3)
    columns = {
        f"c{j}": (values[:, j] > 2 if kind == "?" else 9 * np.abs(values[:, j])).astype(kind)
        for j, kind in enumerate(kinds)
    }
    X, doubles = frame(columns), np.column_stack(list(columns.values())).astype(float)
    ours, theirs = LinearRegression().fit(X, y), linear_model.LinearRegression().fit(doubles, y)
    assert_same(ours, theirs)
    assert list(getattr(ours, "feature_names_in_", [])) == list(getattr(X, "columns", []))
    assert_allclose(ours.predict(X), theirs.predict(doubles), atol=1e-10, strict=True)
    assert ours.score(X, pd.Series(y)) == pytest.approx(theirs.score(doubles, y), abs=1e-12)
    assert ours.score(X, y, weights) == pytest.approx(theirs.score(doubles, y, weights), abs=1e-12)
    assert ours.score(X, np.ones(len(y))) == 0


@pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame])
def test_frames_are_still_checked(frame):
    a, b, y = [1.0, 2, 4, 7], [1.0, 0, 3, 2], np.array([1.0, 3, 2, 5])
    fitted = LinearRegression().fit(frame({"a": a, "b": b}), y)
    with pytest.raises(ValueError, match="same order"):
        fitted.predict(frame({"b": b, "a": a}))
    with pytest.warns(UserWarning, match="feature names"):
        fitted.predict(np.column_stack([a, b]))
    gappy = frame({"a": a, "b": [1.0, None, 3.0, 2.0]})
    for call in (lambda: fitted.predict(gappy), lambda: LinearRegression().fit(gappy, np.c_[y, a])):
        with pytest.raises(ValueError, match="NaN"):
            call()
    with pytest.raises(ValueError, match="NaN"):
        fitted.score(frame({"a": a, "b": b}), y * np.nan)


def test_named_outputs_keep_their_names_through_batches_and_saving(table, tmp_path):
    X, Y = table[["x", "z"]], table[["y", "w"]]
    estimator = LinearRegression().fit(X[:100], Y[:100]).partial_fit(X[100:], Y[100:], np.ones(len(X) - 100))
    estimator.model_[1].save(tmp_path / "model.json")
    model, results = sw.load(tmp_path / "model.json"), sm.OLS(table.w, sm.add_constant(X)).fit()
    assert model.formula == "w ~ ."
    assert_allclose(model.se, results.bse)
    assert_allclose(model.predict(table), results.fittedvalues)


def test_a_large_polars_frame_is_predicted_and_checked_as_an_array_is():
    rng = np.random.default_rng(0)
    x, y = rng.integers(-99, 99, (200_001, 3)), rng.standard_normal(200_001)
    frame = pl.DataFrame(x, schema=["a", "b", "c"]).cast({"a": pl.Float32, "b": pl.Int16})
    estimator = LinearRegression().fit(frame, y)
    estimator.coef_ = np.array([1.0, 0.0, -2.0])
    np.testing.assert_allclose(estimator.predict(frame), x @ estimator.coef_ + estimator.intercept_)
    with pytest.raises(ValueError, match="NaN"):
        estimator.predict(frame.with_columns(frame["b"].scatter(7, None)))
    with pytest.raises(ValueError, match="feature names"):
        estimator.predict(frame["c", "b", "a"])
