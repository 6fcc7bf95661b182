import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose

import slopewise as sw

MEASURES = ["studentized_residual", "leverage", "cooks_distance"]


def influence_of(results):
    influence = results.get_influence()
    return np.array(
        [influence.resid_studentized_external, influence.hat_matrix_diag, influence.cooks_distance[0]]
    ).T


@pytest.mark.parametrize("formula", ["y ~ x * g + z", "y ~ 0 + x + z", "y ~ 1"])
def test_agrees_with_statsmodels(table, formula):
    rows, results = sw.fit(formula, table).augment(table), smf.ols(formula, table).fit()
    assert_allclose(rows[["fitted", "residual"]], np.c_[results.fittedvalues, results.resid], atol=1e-10)
    assert_allclose(rows[MEASURES], influence_of(results), rtol=1e-8)


def test_weights_and_offsets(table):
    rows = sw.fit("y ~ x + offset(z)", table, weights="w").augment(table)
    root = np.sqrt(table.w.to_numpy())
    results = sm.OLS((table.y - table.z) * root, np.c_[root, table.x * root]).fit()
    assert_allclose(rows[MEASURES], influence_of(results), rtol=1e-8)
    assert_allclose(rows.residual, results.resid / root, atol=1e-10)
    assert_allclose(rows.fitted + rows.residual, table.y)


def test_dropped_rows_keep_their_places_and_index(table):
    table.loc[3, "y"], table.loc[5, "x"], table.loc[8, "g"], table.loc[9, "w"] = np.nan, np.nan, None, 0
    table.index = table.index * 10
    model = sw.fit("y ~ x + g", table, weights="w")
    rows = model.augment(table)
    assert rows.index.equals(table.index)
    assert list(rows.index[rows.leverage.isna()]) == [30, 50, 80, 90]
    assert list(rows.index[rows.residual.isna()]) == [30, 50, 80]
    assert_allclose(rows.fitted[[30, 90]], model.predict(table.loc[[30, 90]]))
    assert rows.leverage.sum() == pytest.approx(4)


def test_leverage_keeps_its_digits_on_timestamps(table):
    table["t"] = 1.7e12 + table.index
    table["i"] = table.index
    rows = sw.fit("y ~ t + I(t^2)", table).augment(table)
    assert_allclose(
        rows.leverage, smf.ols("y ~ i + I(i**2)", table).fit().get_influence().hat_matrix_diag, rtol=1e-8
    )


def test_large_tables_and_streams(in_chunks):
    rng = np.random.default_rng(0)
    data = pd.DataFrame(rng.normal(size=(150_000, 4)), columns=list("yabc"))
    data.loc[[7, 149_999], "a"] = np.nan
    model = sw.fit("y ~ .", data)
    rows, influence = model.augment(data), smf.ols("y ~ a + b + c", data).fit().get_influence()
    assert_allclose(rows.cooks_distance.dropna(), influence.cooks_distance[0], rtol=1e-6, atol=1e-18)
    assert_allclose(np.asarray(model.augment(in_chunks(data, 40_000))), rows, atol=1e-12)


def test_a_row_of_leverage_one_has_no_distance(table):
    table.loc[4, "g"] = "alone"
    row = sw.fit("y ~ x + g", table).augment(table).loc[4]
    assert row.leverage == pytest.approx(1)
    assert row[["studentized_residual", "cooks_distance"]].isna().all()


def test_other_rows_get_a_warning(table):
    with pytest.warns(sw.SlopewiseWarning, match="not the data that was fitted"):
        sw.fit("y ~ x", table[:200]).augment(table[200:])


def test_arrays_need_their_response(table):
    X = table[["x", "z"]].to_numpy()
    model = sw.fit_xy(X, table.y)
    assert_allclose(model.augment((X, table.y))["fitted"], model.predict(X))
    with pytest.raises(sw.SlopewiseError, match=r"\(X, y\)"):
        model.augment(X)
