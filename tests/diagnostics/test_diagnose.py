import json
import pickle

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from statsmodels.stats.diagnostic import het_breuschpagan, linear_reset
from statsmodels.stats.outliers_influence import variance_inflation_factor
from statsmodels.stats.stattools import durbin_watson, jarque_bera

import slopewise as sw

# F. J. Anscombe, "Graphs in Statistical Analysis", The American Statistician 27 (1973).
X = [10, 8, 13, 9, 11, 14, 6, 4, 12, 7, 5]
ANSCOMBE = [
    (X, [8.04, 6.95, 7.58, 8.81, 8.33, 9.96, 7.24, 4.26, 10.84, 4.82, 5.68], (), ()),
    (X, [9.14, 8.14, 8.74, 8.77, 9.26, 8.10, 6.13, 3.10, 9.13, 7.26, 4.74], ("nonlinearity",), ()),
    (
        X,
        [7.46, 6.77, 12.74, 7.11, 7.81, 8.84, 6.08, 5.39, 8.15, 6.42, 5.73],
        ("non_normality", "influence"),
        (3,),
    ),
    (
        [8] * 7 + [19] + [8] * 3,
        [6.58, 5.76, 7.71, 8.84, 8.47, 7.04, 5.25, 12.5, 5.56, 7.91, 6.89],
        ("influence",),
        (8,),
    ),
]


def diagnose(formula, data, **options):
    return sw.fit(formula, data, **options).diagnose(data)


def numbers(check):
    return pytest.approx((check.statistic, check.p), rel=1e-7)


@pytest.mark.parametrize("formula", ["y ~ x + z", "y ~ x * g + z", "y ~ 0 + x + z", "y ~ 0 + g + x"])
def test_statistics_agree_with_statsmodels(table, formula):
    found, results = diagnose(formula, table), smf.ols(formula, table).fit()
    reset, design = linear_reset(results, power=3, use_f=True), results.model.exog
    assert (reset.fvalue, reset.pvalue) == numbers(found["nonlinearity"])
    with_constant = np.c_[np.ones(300), design[:, 1:] if results.k_constant else design]
    assert tuple(het_breuschpagan(results.resid, with_constant))[:2] == numbers(found["unequal_variance"])
    assert tuple(jarque_bera(results.resid))[:2] == numbers(found["non_normality"])
    assert found["autocorrelation"].statistic == pytest.approx(durbin_watson(results.resid))
    influence = results.get_influence()
    assert found["influence"].statistic == pytest.approx(influence.cooks_distance[0].max())
    assert found.loo_rmse == pytest.approx(np.sqrt(influence.ess_press / 300))
    total = results.centered_tss if "0 +" not in formula else results.uncentered_tss
    assert found.predicted_r2 == pytest.approx(1 - influence.ess_press / total)


def test_weighted_statistics_with_gaps(table):
    table.loc[[0, 17], "x"], table.loc[40, "w"], table.loc[299, "w"] = np.nan, 0, np.nan
    found, used = diagnose("y ~ x + g", table, weights="w"), table.dropna().query("w > 0")
    results = smf.wls("y ~ x + g", used, weights=used.w).fit()
    design, fitted = results.model.exog, results.fittedvalues
    curved = sm.WLS(used.y, np.c_[design, fitted**2, fitted**3], weights=used.w).fit()
    assert curved.compare_f_test(results)[:2] == numbers(found["nonlinearity"])
    assert tuple(het_breuschpagan(results.wresid, design))[:2] == numbers(found["unequal_variance"])
    assert tuple(jarque_bera(results.wresid))[:2] == numbers(found["non_normality"])
    assert found["autocorrelation"].statistic == pytest.approx(durbin_watson(results.wresid))


def test_vif_agrees_with_statsmodels_and_ignores_powers(table):
    table["near"] = table.x + 0.3 * table.w
    check = diagnose("y ~ x + near + z + I(x^2) + x:z", table)["collinearity"]
    design = sm.add_constant(table[["x", "near", "z"]]).to_numpy()
    assert list(check.details["vif"].values()) == pytest.approx(
        [variance_inflation_factor(design, j) for j in (1, 2, 3)]
    )
    assert diagnose("y ~ x + I(x^2) + x:z + z", table)["collinearity"].status == "ok"


@pytest.mark.parametrize(("x", "y", "problems", "rows"), ANSCOMBE)
def test_anscombes_quartet(x, y, problems, rows):
    found = diagnose("y ~ x", {"x": x, "y": y})
    assert (found.problems, found.influential_rows) == (problems, rows)


def planted(fault, rows=1000):
    rng = np.random.default_rng(2)
    x, z, error = rng.uniform(1, 9, rows), rng.normal(size=rows), rng.normal(size=rows)
    match fault:
        case "nonlinearity":
            error += 0.3 * z**2  # With no slope in z, so that RESET alone would miss it.
        case "unequal_variance":
            error *= 1 + x / 6
        case "non_normality":
            error = rng.gamma(6, size=rows)
        case "autocorrelation":
            error = np.convolve(error, [1, 0.6], "same")
        case "collinearity":
            z = x + 0.2 * z
        case "influence":
            error[41] = -12
    return {"x": x, "z": z, "y": 30 + 2 * x + error}


@pytest.mark.parametrize(
    ("fault", "words"),
    [
        ("nonlinearity", "Add I(z^2)"),
        ("unequal_variance", 'cov="HC3"'),
        ("non_normality", "log(y)"),
        ("autocorrelation", "cluster"),
        ("collinearity", "drop or combine"),
        ("influence", "Row 42 "),
    ],
)
def test_a_planted_fault_fires_its_own_check(fault, words):
    found = diagnose("y ~ x + z", planted(fault))
    # An outlier is itself a heavy tail.
    assert found.problems == (("non_normality", fault) if fault == "influence" else (fault,))
    assert words in f"{found[fault].verdict} {found[fault].advice}"


def test_one_far_row_is_named_as_the_likely_cause_of_other_problems():
    data = planted("none")
    data["x"][41] = 80
    found = diagnose("y ~ x + z", data)
    assert found.influential_rows == (42,)
    assert found["nonlinearity"].advice.startswith("Check the influential rows first")


def test_following_the_advice_clears_the_problem():
    assert not diagnose("y ~ x + z + I(z^2)", planted("nonlinearity")).problems
    assert not diagnose("y ~ x + z", planted("unequal_variance"), cov="HC3").problems


def test_clean_data_stays_quiet():
    rng = np.random.default_rng(3)
    sets = [(rng.normal(size=(rows, 3)), rng.normal(size=rows)) for rows in [30, 100, 1000] * 60]
    assert np.mean([bool(sw.fit_xy(*pair).diagnose(pair).problems) for pair in sets]) < 0.07


def test_slight_departures_in_many_rows_are_minor():
    rng = np.random.default_rng(4)
    x, error = rng.normal(size=500_000), np.convolve(rng.standard_t(30, 500_000), [1, 0.02], "same")
    found = diagnose("y ~ x", {"x": x, "y": x + 0.02 * x**2 + error * (1 + 0.02 * x)})
    assert [check.status for check in found.checks[:4]] == ["minor"] * 4
    assert not found.problems


def test_group_effects_are_not_autocorrelation():
    rng = np.random.default_rng(5)
    check = diagnose("y ~ C(id)", {"id": np.repeat(np.arange(200), 3), "y": rng.normal(size=600)})[
        "autocorrelation"
    ]
    assert check.statistic > 2.5
    assert check.status == "ok"


@pytest.mark.parametrize("size", [7, 128])
def test_chunks_units_and_offsets_change_nothing(table, in_chunks, size):
    table.loc[10:30, "x"], table.loc[200, "y"] = np.nan, 70
    whole = diagnose("y ~ x + g", table)
    moved = table.assign(x=table.x * 1e-3 + 1e3, y=table.y * 1e160)
    parts = sw.fit("y ~ x + g", moved).diagnose(in_chunks(moved, size))
    assert [check.statistic for check in parts] == pytest.approx(
        [check.statistic for check in whole], rel=1e-6
    )
    assert parts.influential_rows == whole.influential_rows == (201,)


def test_unusual_rows_are_located_in_their_file(table, tmp_path):
    table.loc[99, "y"] = 90
    table.to_csv(path := tmp_path / "rows.csv", index=False)
    assert "line 101" in diagnose("y ~ x + z", path).unusual_rows[0].where


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("y", [[2, 4, 6, 8, 10, 12, 14], [5] * 7, [1, 3], [1, 3, 2]])
def test_fits_with_nothing_to_check(y):
    found = diagnose("y ~ x", {"x": np.arange(len(y)), "y": y})
    assert [check.status for check in found.checks[:4]] == ["untested"] * 4
    assert "Diagnostics" in repr(found)


def test_aliased_columns_are_collinear(table):
    found = diagnose("y ~ x + z + total + g", table.assign(total=table.x + table.z))
    assert found.problems == ("collinearity",)
    assert "total" in found["collinearity"].verdict


def test_other_rows_are_refused(table):
    model = sw.fit("y ~ x", table)
    for other in (table[:100], table.assign(y=table.y[::-1].to_numpy()), table[:0]):
        with pytest.raises(sw.SlopewiseError, match="score"):
            model.diagnose(other)


def test_it_displays_and_serialises(table):
    name = "<b>\x1b[31m"
    found = diagnose(f"y ~ x + `{name}`", pd.DataFrame(planted("nonlinearity")).rename(columns={"z": name}))
    assert "<b>" not in found._repr_html_() + found["nonlinearity"]._repr_html_()
    assert "\x1b" not in repr(found)
    assert max(map(len, repr(found).splitlines())) <= 80
    assert json.loads(json.dumps(pickle.loads(pickle.dumps(found)).to_dict()))["problems"] == ["nonlinearity"]
    assert list(found.table.status).count("problem") == 1


def test_a_factors_vif_is_named_apart_from_the_generalised_one(table):
    table["v"] = (table.g == "a") + 0.08 * table.z
    table["u"] = (table.g == "b") + 0.08 * table.w
    check = diagnose("y ~ g + v + u", table)["collinearity"]
    whole = sw.explain("y ~ g + v + u", table).table["vif"][0]
    assert check.test == "VIF per column"
    assert (check.details["generalised_vif"]["g"], check.details["vif"]["g"] ** 2) == pytest.approx(
        [whole] * 2
    )


@pytest.mark.parametrize("weights", [None, "w"])
def test_a_missing_intercept_is_named_and_not_taken_for_autocorrelation(table, weights):
    table["y"] = 5 + table.z + np.random.default_rng(0).normal(size=300) / np.sqrt(table.w if weights else 1)
    found = sw.fit("y ~ 0 + z", table, weights).diagnose(table)
    assert "autocorrelation" not in found.problems
    assert found["nonlinearity"].advice == "Give the model an intercept."
    oracle = smf.wls("y ~ z", table, weights=table.w if weights else 1.0).fit()
    assert found["nonlinearity"].details["intercept_p"] == pytest.approx(oracle.pvalues["Intercept"], 1e-6, 0)
    assert "intercept_p" not in diagnose("y ~ 0 + g + z", table)["nonlinearity"].details
