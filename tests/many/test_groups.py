import datetime
import json
import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
from alone import FORMULAS, assert_matches, quietly, with_gaps
from comparing import refusal
from oracle import assert_close, exact, exact_fit, mixed_table, take
from statsmodels.stats.multitest import multipletests

import slopewise as sw
from slopewise.moments.many import groups

pytestmark = pytest.mark.filterwarnings("error")


def chunks(table, size):
    return (take(table, slice(first, first + size)) for first in range(0, len(table["y"]), size))


@pytest.mark.parametrize("formula", FORMULAS)
def test_each_group_is_its_own_fit(engine, formula):
    table = with_gaps(mixed_table(400), "a", "y", "w")
    table["g"][(table["k"] == 9) & (table["g"] == "p")] = "s"
    table["g"][(table["k"] == 10) & (table["g"] == "q") & (table["h"] == "v")] = "r"
    table["w"][:5] = 0
    whole = sw.fit_groups(formula, table, by="k", weights="w")
    streamed = sw.fit_groups(
        formula, chunks(take(table, np.argsort(table["g"])[::-1]), 130), by="k", weights="w"
    )
    intervals = quietly(whole.predict_interval, table, weights="w")
    for index, key in enumerate(range(8, 12)):
        rows = table["k"] == key
        alone = sw.fit(formula, take(table, rows), weights="w")
        assert_matches(whole, index, alone)
        assert_matches(streamed, index, alone)
        expected = quietly(alone.predict_interval, take(table, rows), weights="w")
        assert_close(intervals.filter(rows)[:, :3], expected[:, :3], 1e-8)


@pytest.mark.parametrize("size", [120, 17])
def test_groups_far_apart_keep_their_digits(engine, size):
    rng = np.random.default_rng(1)
    k = rng.permutation(np.arange(120) % 4)
    x = np.array([0, 2010, 1.7e9, -3e5])[k] + rng.uniform(0, 10, 120)
    z = x + 1e-4 * rng.standard_normal(120)
    y = np.array([1, 1e12, 1, 1e-9])[k] * (5 + np.sin(x))
    w = rng.uniform(0.1, 9, 120)
    table = {"y": y, "x": x, "z": z, "k": k, "w": w}
    models = sw.fit_groups("y ~ poly(x, 4, raw=True) + z", chunks(table, size), by="k", weights="w")
    for key in range(4):
        own = {name: exact(column[k == key]) for name, column in table.items()}
        columns = [[value**power for value in own["x"]] for power in range(5)]
        assert_close([models.coef[key], models.se[key]], exact_fit([*columns, own["z"]], own["y"], own["w"]))
    assert models.glance()["digits"].min() >= 10


@pytest.mark.parametrize("unit", [1e-170, 1e200])
def test_units_do_not_matter(engine, unit):
    table = mixed_table()
    usual = sw.fit_groups("y ~ a + b", table, by="k")
    scaled = table | {"a": table["a"] * unit, "y": table["y"] * unit}
    models = sw.fit_groups("y ~ a + b", scaled, by="k")
    assert_close(np.array([models.coef, models.se]) / [unit, 1, unit], [usual.coef, usual.se])
    assert_close(models.predict(scaled) / unit, usual.predict(table))


def test_the_unit_of_the_weights_does_not_matter(engine):
    table = mixed_table()
    small = table | {"w": table["w"] * 1e-251}
    usual, models = (sw.fit_groups("y ~ a", each, by="k", weights="w") for each in (table, small))
    assert_matches(models, 0, sw.fit("y ~ a", take(small, table["k"] == 8), weights="w"))
    assert_close(
        models.predict_interval(small, weights="w")[:, :3], usual.predict_interval(table, weights="w")[:, :3]
    )


def test_an_outlying_first_row_hides_no_alias():
    rng = np.random.default_rng(0)
    a, b, y = rng.standard_normal((3, 100_000))
    a[:2] = 1e9
    table = {"y": y, "a": a, "b": b, "total": a + b, "k": np.arange(100_000) % 2}
    assert np.isnan(sw.fit_groups("y ~ a + b + total", table, by="k").coef).tolist() == [[0, 0, 0, 1]] * 2


def test_a_degenerate_group_gets_a_reason_and_stops_nothing(engine):
    rng = np.random.default_rng(2)
    sizes = {"aliased": 9, "constant": 9, "empty": 3, "exact": 9, "fine": 70, "flat": 9, "huge": 9, "just": 3}
    k = np.repeat([*sizes, "small", "tiny"], [*sizes.values(), 9, 2])
    a, b, y = rng.standard_normal((3, len(k)))
    b[k == "aliased"], a[k == "constant"], y[k == "empty"] = 0.1 * a[k == "aliased"] + 3, 0.7, np.nan
    a[k == "exact"], y[k == "exact"], y[k == "flat"] = np.arange(9), 2 * np.arange(9), 4
    a[k == "huge"] *= 1e200
    a[k == "small"] *= 1e-200
    table = {"y": y, "a": a, "b": b, "k": k}
    models = sw.fit_groups("y ~ a + b", table, by="k")
    notes = dict(models.glance().select("k", "note").iter_rows())
    reasons = [
        "for b",
        "for a",
        "no complete",
        "is exact",
        None,
        "never varies",
        "too large",
        "no standard",
        "too small",
        "too few",
    ]
    for index, ((key, note), reason) in enumerate(zip(notes.items(), reasons, strict=True)):
        assert note is None if reason is None else reason in note
        if key in ("empty", "huge", "small", "tiny"):
            assert np.isnan([models.coef[index], models.se[index]]).all()
        else:
            assert_matches(models, index, sw.fit("y ~ a + b", take(table, k == key)))
    assert "(tiny): too few rows" in repr(sw.fit_groups("y ~ a + b", take(table, k > "t"), by="k"))
    new = {"a": [0.7, 1, 1, 1, None, 1], "b": 1, "k": ["constant", "constant", "tiny", "new", "fine", None]}
    with pytest.warns(sw.SlopewiseWarning, match="5 of 6 rows"):
        predicted = models.predict_interval(new)
    assert predicted["note"].to_list() == [
        None,
        "the group's fit cannot identify this combination",
        "the group has no fit",
        "the fit never saw this group",
        "'a' is missing",
        "'k' is missing",
    ]


def test_an_aliased_column_inside_an_interaction(engine):
    table = mixed_table()
    table["a"][table["k"] == 8] = 3.0
    table["b"][table["k"] == 9] = 2 * table["a"][table["k"] == 9] + 1
    for formula in ("y ~ a * b * h", "y ~ I(a^2) + a + b"):
        models = sw.fit_groups(formula, table, by="k")
        for index in range(3):
            assert_matches(models, index, sw.fit(formula, take(table, table["k"] == 8 + index)))


def test_false_discovery_is_adjusted_for_each_term():
    table = mixed_table(600) | {"k": np.append(np.arange(599) % 40, 99)}
    for _, rows in sw.fit_groups("y ~ a + c", pd.DataFrame(table), by="k").tidy().groupby("term"):
        assert_close(rows["p_adjusted"], [*multipletests(rows["p"][:-1], method="fdr_bh")[1], np.nan])


def test_keys_keep_their_types_and_order_from_any_source(tmp_path):
    table = mixed_table()
    days = [datetime.date(2024, 1, 1 + row % 2) for row in range(240)]
    frame = pl.DataFrame(table).with_columns(day=pl.Series(days), half=pl.col("k") // 10 / 2)
    frame.write_csv(tmp_path / "rows.csv")
    by = ["half", "day", "flag", "k", "h"]
    models, from_file = (sw.fit_groups("y ~ 1", data, by=by) for data in (frame, tmp_path / "rows.csv"))
    means = frame.group_by(by).agg(pl.col("y").mean()).sort(by)
    for each in (models, from_file):
        assert each.tidy().select(by).equals(means.select(by))
        assert_close(each.coef[:, 0], means["y"])
        for data in (frame, tmp_path / "rows.csv"):
            assert_close(each.predict(data), frame.select(pl.col("y").mean().over(by)).to_series())
    assert json.dumps(models.to_dict()["models"][0]["day"]) == '"2024-01-01"'


def test_ids_stay_apart(tmp_path):
    (tmp_path / "ids.csv").write_text("id,y\n007,1\n7,2\n007,3\n,5\n")
    assert sw.fit_groups("y ~ 1", tmp_path / "ids.csv", by="id").tidy()["id"].to_list() == ["007", "7"]
    for first in (5, 2**60):
        models = sw.fit_groups(
            "y ~ 1", pl.DataFrame({"id": [first + 1, first, None], "y": [1, 2, 3]}), by="id"
        )
        assert models.tidy().select("id", "estimate").rows() == [(first, 2), (first + 1, 1)]
        assert models.tidy()["id"].dtype == pl.Int64
        assert models.notes == ("Left out 1 row where 'id' is missing.",)


def test_a_key_named_like_a_result_is_kept():
    models = sw.fit_groups("y ~ .", {"term": ["x"] * 4, "a": [1, 2, 3, 5], "y": [1, 3, 2, 7]}, by="term")
    assert models.tidy().select("term_key", "term").rows() == [("x", "Intercept"), ("x", "a")]


def test_many_small_blocks_some_with_nothing_to_use(engine):
    table = mixed_table(200)
    table["y"][:12] = np.nan
    table["k"] = np.where(np.arange(200) // 12 == 3, np.nan, table["k"])
    streamed, whole = (sw.fit_groups("y ~ a + h", data, by="k") for data in (chunks(table, 4), table))
    assert_close([streamed.coef, streamed.se], [whole.coef, whole.se])
    assert streamed.to_dict()["dropped"] == {
        "rows": 12,
        "missing": {"y": 12},
        "zero_weight": 0,
        "no_group": 12,
    }
    assert_close(pickle.loads(pickle.dumps(whole)).coef, whole.coef)


def test_a_table_of_several_blocks():
    rng = np.random.default_rng(3)
    k, x = rng.integers(0, 70_000, 400_000), rng.standard_normal(400_000)
    table = {"k": k, "x": x.astype(np.float32), "y": k * x + rng.standard_normal(400_000)}
    models = sw.fit_groups("y ~ x", table, by="k")
    keys, counts = np.unique(k, return_counts=True)
    assert_close(models.nobs, counts)
    for index in np.flatnonzero(counts > 2)[::9000].tolist():
        assert_matches(models, index, sw.fit("y ~ x", take(table, k == keys[index])))


def test_refusals(monkeypatch):
    table = mixed_table()
    assert "name of a column" in refusal(sw.fit_groups, "y ~ a", table, by=table["k"])
    assert "no column 'z'" in refusal(sw.fit_groups, "y ~ a", table, by="z")
    assert "every row" in refusal(sw.fit_groups, "y ~ a", table | {"k": np.full(240, np.nan)}, by="k")
    assert "no rows" in refusal(sw.fit_groups, "y ~ a + g", take(table, slice(0)), by="k")
    assert "over 500 columns" in refusal(sw.fit_groups, "y ~ C(a) * b * c", table, by="k")
    table["a"][6] = np.inf
    assert "'a' is infinite in row 7" in refusal(sw.fit_groups, "y ~ a", table, by="k")
    monkeypatch.setattr(groups, "MAX_CELLS", 30)
    assert "4 groups of 3 columns" in refusal(sw.fit_groups, "y ~ b", table, by="k")
