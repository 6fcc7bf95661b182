"""Regression by descent, against statsmodels' QR solution."""

import pickle

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from statsmodels.datasets import longley

import slopewise as sw

each_solver = pytest.mark.parametrize("solver", ["descent", "sgd"])


def standard_errors_away(model, oracle):
    return np.max(np.abs(model.coef - np.asarray(oracle.params)) / np.asarray(oracle.bse))


@pytest.fixture(scope="module")
def arrays():
    rng = np.random.default_rng(0)
    x = (rng.standard_normal((20_000, 5)) + rng.standard_normal((20_000, 1)) + 50) * np.logspace(-3, 3, 5)
    return x, x @ np.logspace(3, -3, 5) + rng.standard_normal(20_000)


@each_solver
def test_raw_longley_needs_no_scaling(solver):
    data = longley.load_pandas()
    model = sw.fit_xy(data.exog, data.endog, solver=solver)
    oracle = sm.OLS(data.endog, sm.add_constant(data.exog)).fit(method="qr")
    assert standard_errors_away(model, oracle) <= 0.01
    assert model.se == pytest.approx(oracle.bse.to_numpy(), rel=1e-6)
    assert model.descent.converged
    assert model.descent.history.value[[0, -1]] == pytest.approx([0.5, (1 - oracle.rsquared) / 2])


@each_solver
@pytest.mark.parametrize("intercept", [True, False])
def test_weights_and_robust_errors(arrays, solver, intercept):
    x, y = arrays
    weights = np.exp(np.sin(np.arange(len(y))) * 3)
    model = sw.fit_xy(x, y, intercept, weights, cov="HC1", solver=solver)
    oracle = sm.WLS(y, sm.add_constant(x) if intercept else x, weights).fit(method="qr", cov_type="HC1")
    assert standard_errors_away(model, oracle) <= 0.01
    assert model.se == pytest.approx(oracle.bse, rel=1e-4)


@each_solver
def test_a_file_sorted_by_a_rare_category_with_gaps(tmp_path, solver):
    rng = np.random.default_rng(1)
    group, x = np.sort(rng.zipf(1.6, 9000) % 40), np.arange(9000.0)
    table = pd.DataFrame(
        {"g": [f"g{g:02}" for g in group], "x": x, "y": group + x + rng.standard_normal(9000)}
    )
    table.loc[::50, "x"] = np.nan
    table.to_csv(tmp_path / "sorted.csv", index=False)
    model = sw.fit("y ~ g + x", tmp_path / "sorted.csv", solver=solver)
    assert standard_errors_away(model, smf.ols("y ~ g + x", table).fit(method="qr")) <= 0.01
    assert solver == "descent" or model.descent.evaluations <= 25


@each_solver
def test_aliased_columns_and_exact_fits(solver):
    a = np.linspace(1, 2, 30)
    model = sw.fit(
        "y ~ a + b + total", {"a": a, "b": a * a, "total": a + a * a, "y": 3 + a - a * a}, solver=solver
    )
    assert model.coef == pytest.approx([3, 1, -1, np.nan], nan_ok=True)
    assert sw.fit("y ~ 1", {"y": a}, solver=solver).coef == pytest.approx([1.5])


def test_sgd_is_seeded(arrays):
    first, again, other = (sw.fit_xy(*arrays, solver="sgd", rate=0.3, seed=seed).coef for seed in (1, 1, 2))
    assert np.array_equal(first, again)
    assert not np.array_equal(first, other)


@each_solver
def test_a_good_rate_works_and_a_bad_one_gives_no_model(arrays, solver):
    x, y = arrays
    model = sw.fit_xy(x, y, solver=solver, rate=0.2)
    assert model.descent.rate == 0.2
    assert standard_errors_away(model, sm.OLS(y, sm.add_constant(x)).fit(method="qr")) <= 0.01
    with pytest.raises(sw.SlopewiseError, match=r"diverged.*Leave out the rate"):
        sw.fit_xy(x, y, solver=solver, rate=50)


def test_a_crawl_gives_no_model(arrays):
    with pytest.raises(sw.SlopewiseError, match="did not converge"):
        sw.fit_xy(arrays[0][:99], arrays[1][:99], solver="sgd", rate=1e-4)


@each_solver
def test_the_run_is_saved_with_the_model(penguins, tmp_path, solver):
    model = sw.fit("body_mass_g ~ flipper_length_mm + species", penguins, solver=solver)
    model.save(tmp_path / "model.json")
    for copy in (sw.load(tmp_path / "model.json"), pickle.loads(pickle.dumps(model))):
        assert (str(copy), str(copy.descent)) == (str(model), str(model.descent))
        assert len(copy.descent.plot().axes) == 2


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"rate": 0.1}, "for descent"),
        ({"solver": "sgd", "rate": 0}, "positive"),
        ({"solver": "sgd", "seed": -1}, "whole"),
    ],
)
def test_refusals(arrays, options, cause):
    with pytest.raises(sw.SlopewiseError, match=cause):
        sw.fit_xy(*arrays, **options)


def test_descent_reaches_the_answer_where_rounded_cross_products_miss_it():
    rng = np.random.default_rng(0)
    powers = np.vander(1 + rng.random(2000), 10, increasing=True)[:, 1:]
    y = powers @ rng.standard_normal(9) + rng.standard_normal(2000)
    direct, descended = sw.fit_xy(powers, y), sw.fit_xy(powers, y, solver="descent")
    assert np.max(np.abs(descended.coef - direct.coef) / direct.se) < 0.01


def test_intercept_must_be_true_or_false():
    with pytest.raises(sw.SlopewiseError, match="True or False"):
        sw.fit_xy([1, 2, 3], [1, 2, 4], intercept="no")


def test_sgd_goes_on_while_rounding_allows_when_the_noise_is_tiny():
    rng = np.random.default_rng(0)
    x = rng.standard_normal((100_000, 8)) + rng.standard_normal((100_000, 1)) + 3
    y = 1e10 * x @ rng.standard_normal(8) + rng.standard_normal(100_000)
    direct, descended = sw.fit_xy(x, y), sw.fit_xy(x, y, solver="sgd")
    assert np.max(np.abs(descended.coef - direct.coef) / direct.se) < 0.01
    assert "0.01 standard errors" in descended.notes[-1]
