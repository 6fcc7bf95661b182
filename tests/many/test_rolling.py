import datetime

import numpy as np
import pandas as pd
import polars as pl
import pytest
from alone import FORMULAS, assert_matches, quietly, with_gaps
from comparing import refusal
from oracle import assert_close, exact, exact_fit, mixed_table, take

import slopewise as sw
from slopewise.inference.many import rolling
from slopewise.moments.many import windows

pytestmark = pytest.mark.filterwarnings("error")


@pytest.fixture(autouse=True)
def small_batches(monkeypatch):
    monkeypatch.setattr(windows, "_BATCH_ENTRIES", 1)


@pytest.mark.parametrize("formula", FORMULAS)
def test_each_window_is_its_own_fit(engine, formula):
    table = with_gaps(mixed_table(170), "a", "y")
    table["g"][40:125][table["g"][40:125] == "p"] = "q"
    models = sw.fit_rolling(formula, table, window=70, weights="w")
    assert np.isnan(models.coef[:69]).all()
    assert np.isnan(models.prediction[:70]).all()
    for stop in (70, 115, 125, 128, 129, 169):
        alone = sw.fit(formula, take(table, slice(stop - 70, stop)), weights="w")
        assert_matches(models, stop - 1, alone)
        assert_close(models.prediction[[stop]], quietly(alone.predict, take(table, [stop])), 1e-9)


@pytest.mark.parametrize("window", [1, 2, 7, 64, 65, 200, 10**30, "expanding"])
def test_every_window_holds_just_its_rows(engine, window):
    table = with_gaps(mixed_table(400), "y")
    table["y"][100:180] = np.nan
    y = pd.Series(table["y"])
    expected = y.expanding() if window in ("expanding", 10**30) else y.rolling(window, min_periods=1)
    models = sw.fit_rolling("y ~ 1", table, window=window, min_rows=1)
    assert_close(models.nobs, expected.count())
    assert_close(models.coef[:, 0], expected.mean())
    assert_close(models.prediction, expected.mean().shift())


@pytest.mark.parametrize("outlier", [1e9, 1e300])
def test_an_outlier_leaves_no_trace(engine, outlier):
    table = mixed_table(400)
    clean = sw.fit_rolling("y ~ a + b", table, window=90)
    table["a"][127] = table["y"][130] = outlier
    models = sw.fit_rolling("y ~ a + b", table, window=90)
    outside = np.r_[:127, 220:400]
    assert_close([models.coef[outside], models.se[outside]], [clean.coef[outside], clean.se[outside]], 1e-13)


def test_a_cubic_in_timestamps_keeps_its_digits(engine):
    rng = np.random.default_rng(0)
    t = 1.7e12 + np.cumsum(rng.integers(1, 1000, 200))
    y = 1e6 + np.cumsum(rng.standard_normal(200))
    models = sw.fit_rolling("y ~ t + I(t^2) + I(t^3)", {"t": t, "y": y}, window=12)
    for stop in range(12, 200, 13):
        columns = [[value**power for value in exact(t[stop - 12 : stop])] for power in range(4)]
        assert_close(
            [models.coef[stop - 1], models.se[stop - 1]], exact_fit(columns, exact(y[stop - 12 : stop]))
        )


@pytest.mark.parametrize("window", ["30d", "36h", "2w", "1mo", "1q", datetime.timedelta(days=3)])
def test_windows_of_time_agree_with_polars(engine, window):
    rng = np.random.default_rng(4)
    t = np.datetime64("2024-01-01T00:00:00.1", "us") + rng.integers(0, 400, 500) * np.timedelta64(1, "D")
    frame = pl.DataFrame({"t": t, "y": rng.standard_normal(500)}).with_columns(
        mean=pl.col("y").rolling_mean_by("t", window)
    )
    models = sw.fit_rolling("y ~ 1", frame, window=window, order="t")
    assert_close(models.coef[:, 0], frame["mean"], 1e-9)
    assert models.tidy()["t_key"].equals(frame["t"])
    before = frame.with_row_index().sort("t").join_asof
    past = before(frame.sort("t"), on="t", allow_exact_matches=False).sort("index")
    assert_close(models.prediction, past["mean_right"].to_numpy(), 1e-9)


def test_results_stand_in_the_order_of_the_data(tmp_path):
    table = mixed_table(60) | {"t": np.random.default_rng(1).permutation(60) * 1.0}
    table["t"][5] = np.nan
    pl.DataFrame(table).fill_nan(None).write_csv(tmp_path / "rows.csv")
    models, order = (
        sw.fit_rolling("y ~ a + h", tmp_path / "rows.csv", window=20, order="t"),
        np.argsort(table["t"])[:-1],
    )
    in_order = sw.fit_rolling("y ~ a + h", take(table, order), window=20)
    assert_close(models.coef[order], in_order.coef)
    assert_close(models.prediction[order], in_order.prediction)
    assert models.glance()["note"][5] == "the row has no place in the order"
    assert models.tidy().columns[:4] == ["row", "t_key", "term", "estimate"]
    assert len(models.to_dict()["coefficients"]) == 180
    assert "40 of 60 windows have estimates" in repr(models)


def test_an_expanding_window_starts_when_it_can():
    models = sw.fit_rolling("y ~ a + b", mixed_table(20), window="expanding")
    assert np.isnan(models.coef).any(axis=1).tolist() == [True] * 2 + [False] * 18
    assert np.isnan(models.se).any(axis=1).tolist() == [True] * 3 + [False] * 17
    assert np.isnan(sw.fit_rolling("y ~ a", mixed_table(20), window=None, min_rows=8).coef).sum() == 14


def test_refusals(monkeypatch):
    table = mixed_table()
    for window in (0, -3, 2.5, True, "soon", "0d", "3 parsecs", "1M", datetime.timedelta(0)):
        assert "window cannot be" in refusal(sw.fit_rolling, "y ~ a", table, window)
    assert "column of dates" in refusal(sw.fit_rolling, "y ~ a", table, "30d")
    assert "'k' holds none" in refusal(sw.fit_rolling, "y ~ a", table, "30d", order="k")
    assert "holds text" in refusal(sw.fit_rolling, "y ~ a", table, 30, order="g")
    assert "Lower min_rows" in refusal(sw.fit_rolling, "y ~ a", table, 30, min_rows=31)
    assert "never fills" in refusal(sw.fit_rolling, "y ~ a", table, 241)
    assert "no rows" in refusal(sw.fit_rolling, "y ~ a", take(table, slice(0)), 5)
    assert "limit for windows" in refusal(sw.fit_rolling, "y ~ C(a)", table, 30)
    monkeypatch.setattr(rolling, "MAX_CELLS", 400)
    assert "240 rows of 2 columns" in refusal(sw.fit_rolling, "y ~ a", table, 30)


@pytest.mark.parametrize("year", ["1700", "2024", "2200", "9000"])
def test_a_window_of_time_has_sharp_edges_in_any_century(year):
    times = np.datetime64(f"{year}-03-05T13:00", "ms") + 100 * np.arange(200)
    fits = sw.fit_rolling("y ~ a", mixed_table(200) | {"when": times}, window="1s", order="when")
    assert fits.nobs.tolist() == np.minimum(np.arange(1, 201), 10).tolist()
