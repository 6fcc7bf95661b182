import numpy as np
import pandas as pd
import polars as pl
import pytest
from oracle import assert_close, mixed_table, take

import slopewise as sw

DATA = mixed_table(600)


def changed(**cells):
    data = {
        name: column.astype(object if column.dtype.kind == "U" else None) for name, column in DATA.items()
    }
    data = DATA | {name: data[name] for name in cells}
    for name, (rows, value) in cells.items():
        data[name][rows] = value
    return data


def test_dropped_rows_are_counted_by_column(backend):
    data = changed(
        a=([0, 300], np.nan), b=([300, 599], np.nan), g=([5], None), w=([6, 7], 0), c=([0], np.inf)
    )
    model = sw.fit("y ~ I(a / b) + g + c", data, weights="w")
    assert model.to_dict()["dropped"] == {"rows": 6, "missing": {"a": 2, "b": 2, "g": 1}, "zero_weight": 2}
    clean = take(DATA, np.delete(np.arange(600), [0, 5, 6, 7, 300, 599]))
    assert_close(model.se, sw.fit("y ~ I(a / b) + g + c", clean, weights="w").se)
    assert "Used 594 of 600 rows" in str(model)


def test_a_level_seen_only_in_dropped_rows_is_no_level(backend):
    assert sw.fit("y ~ g", changed(y=(DATA["g"] == "p", np.nan))).names == ("Intercept", "g[T.r]", "g[T.s]")


@pytest.mark.parametrize(
    ("formula", "cells", "message"),
    [
        ("y ~ a", {"a": (400, np.inf)}, "'a' is infinite in row 401"),
        ("y ~ I(1 / a)", {"a": (400, -np.inf)}, "'a' is infinite in row 401"),
        ("log(y) ~ a", {"y": (7, 0)}, "'y' is 0 in row 8"),
        ("y ~ sqrt(a)", {"a": (599, -1)}, "'a' is -1 in row 600"),
        ("y ~ a", {"w": (2, -1)}, r"'w' is negative \(-1\) in row 3"),
        ("y ~ a", {"w": (2, np.inf)}, "'w' is infinite in row 3"),
        ("y ~ a + g", {"a": (slice(None), np.nan)}, "No row can be used.*'a' is missing in 600"),
    ],
)
def test_refused_rows(backend, formula, cells, message):
    with pytest.raises(sw.SlopewiseError, match=message):
        sw.fit(formula, changed(**cells), weights="w")


def test_no_rows():
    with pytest.raises(sw.SlopewiseError, match="no rows"):
        sw.fit("y ~ a + g", take(DATA, slice(0)))


def test_an_id_column_is_named_before_anything_is_allocated():
    rows = np.arange(200_000)
    with pytest.raises(sw.SlopewiseError, match=r"5,000 columns.*'customer id'.*- `customer id`"):
        sw.fit("y ~ .", {"y": rows * 1.0, "x": rows % 7, "customer id": np.char.add("c", rows.astype(str))})


def test_aliased_and_nearly_aliased_columns_show_their_relation():
    data = DATA | {"total": DATA["a"] + 2 * DATA["b"] + 3, "rounded": np.round(DATA["a"] + DATA["c"], 2)}
    notes = " ".join(sw.fit("y ~ a + b + c + total + rounded + I(0 * a)", data).notes)
    assert "total = 3 + a + 2 * b." in notes
    assert "rounded is nearly" in notes
    assert "zero in every row" in notes


def test_a_factor_with_one_level_is_explained():
    model = sw.fit("y ~ a * h", take(DATA, DATA["h"] == "u"))
    assert model.names == ("Intercept", "a")
    assert "'h' is 'u' in every row" in str(model)


def test_fewer_rows_than_columns():
    model = sw.fit("y ~ a + b + c", take(DATA, slice(3)))
    assert np.isnan(model.coef).tolist() == [False, False, False, True]
    assert np.isnan([*model.se, *model.pvalues, model.sigma]).all()
    assert_close(model.predict(take(DATA, slice(3))), DATA["y"][:3])


def test_every_new_row_gets_a_prediction_or_a_reason(backend):
    seen = ~((DATA["g"] == "s") & (DATA["h"] == "v"))
    model = sw.fit("y ~ log(a) + g * h", take(DATA, seen))
    new = pd.DataFrame(
        {"a": [2, None, 2, 2, 2, 50], "g": ["p", "p", None, "new", "s", "p"], "h": list("vvvvvv")},
        index=list("uvwxyz"),
    )
    with pytest.warns(sw.SlopewiseWarning, match="4 of 6 rows") as caught:
        table = model.predict_interval(new)
    assert len(caught) == 1
    assert table["prediction"].isna().to_dict() == dict(zip("uvwxyz", [0, 1, 1, 1, 1, 0], strict=True))
    expected = ["'a' is missing", "'g' is missing", "never saw", "cannot identify", "outside the range"]
    assert pd.isna(table["note"]["u"])
    assert all(words in note for words, note in zip(expected, table["note"][1:], strict=True))


def test_a_row_that_breaks_an_alias_has_no_prediction(backend):
    model = sw.fit("y ~ a + b + total", DATA | {"total": DATA["a"] + DATA["b"]})
    with pytest.warns(sw.SlopewiseWarning):
        predicted = model.predict({"a": [1.1, 1.1, 1e4], "b": [2.2, 2.2, 0.1], "total": [3.3, 3.31, 10000.1]})
    assert np.isnan(predicted).tolist() == [False, True, False]


def test_tables_are_of_the_kind_that_went_in():
    assert isinstance(sw.fit("y ~ a", DATA).tidy(), pl.DataFrame)
    assert isinstance(sw.fit("y ~ a", pd.DataFrame(DATA)).glance(), pd.DataFrame)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: sw.fit("y ~ a", DATA, cov="HC9"), "classical, HC0"),
        (lambda: sw.fit("y ~ a", DATA, weights=DATA["w"]), "name of a column"),
        (lambda: sw.fit("y ~ a", DATA).equation(0), "from 1 to 17"),
        (lambda: sw.load(None), "path of a file"),
        (lambda: sw.fit(DATA, "y ~ a"), "formula comes first"),
        (lambda: sw.fit("y ~ a", DATA | {"site": np.ones(600)}, cluster="site"), "two clusters"),
        (lambda: sw.fit("y ~ a", DATA).tidy(level=95), "between 0 and 1"),
        (lambda: sw.fit("y ~ a", DATA).predict({"a": [np.inf]}), "infinite in row 1"),
        (lambda: sw.fit_xy(np.c_[DATA["a"], DATA["b"]], DATA["y"]).predict([1.0, 2.0]), "fitted on 2"),
    ],
)
def test_bad_arguments(call, message):
    with pytest.raises(sw.SlopewiseError, match=message):
        call()


@pytest.mark.parametrize("table", [pd.DataFrame, pl.DataFrame, dict])
def test_a_frame_given_as_x_is_matched_by_name_later(table, tmp_path):
    a, b = DATA["a"], DATA["b"]
    sw.fit_xy(table({"a": a, "x1": b}), DATA["y"]).save(tmp_path / "m.json")
    model = sw.load(tmp_path / "m.json")
    assert_close(model.predict(table({"x1": b, "other": a, "a": a})), model.predict(np.c_[a, b]))
    with pytest.raises(sw.SlopewiseError, match="lacks 'x1'"):
        model.predict(table({"a": a, "other": b}))


def test_one_and_zero_stand_for_a_boolean():
    model = sw.fit("y ~ flag", DATA)
    assert_close(model.predict({"flag": [1, 0]}), [model.coef.sum(), model.coef[0]])
    assert_close(model.update(DATA | {"flag": DATA["flag"] * 1}).coef, model.coef)
