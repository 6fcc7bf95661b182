"""One answer, however the rows arrive."""

import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import joblib
import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from oracle import assert_close, mixed_table, take
from threadpoolctl import threadpool_info

import slopewise as sw

FORMULA = "y ~ a * g + poly(b, 2) + log(c):h + flag"
DATA = mixed_table()
DATA["a"][::17] = np.nan
COVARIANCES = [{}, {"cov": "HC3"}, {"cluster": "k"}, {"cluster": "site"}]
DATA["site"] = np.char.add("s", (np.arange(240) // 7).astype(str))
seeds = st.integers(0, 2**32 - 1)


def assert_same(model, reference):
    assert (model.names, model.nobs) == (reference.names, reference.nobs)
    assert_close([model.coef, model.se], [reference.coef, reference.se], 1e-9)
    assert_close([model.r2, model.aic], [reference.r2, reference.aic])


@settings(max_examples=15)
@given(seeds, st.lists(st.integers(0, 240), max_size=5), st.sampled_from(COVARIANCES))
def test_chunking_and_row_order(seed, cuts, cov):
    order = np.random.default_rng(seed).permutation(240) if seed % 2 else np.argsort(DATA["g"])[::-1]
    chunks = (take(DATA, rows) for rows in np.split(order, sorted(cuts)))
    assert_same(sw.fit(FORMULA, chunks, weights="w", **cov), sw.fit(FORMULA, DATA, weights="w", **cov))


@given(st.integers(-40, 40), st.integers(0, 30), st.integers(0, 30))
def test_units_and_offsets(unit, offset, y_offset):
    data = mixed_table(60)
    data |= {name: np.round(data[name] * 1024) for name in ("a", "y")}
    moved = data | {"a": (data["a"] + 2.0**offset) * 10.0**unit, "y": data["y"] + 2.0**y_offset}
    model, reference = sw.fit("y ~ a + g + b", moved), sw.fit("y ~ a + g + b", data)
    assert_close(model.pvalues[1:], reference.pvalues[1:], 1e-7)
    assert_close(model.predict(moved) - 2.0**y_offset, reference.predict(data), 1e-8)


def test_kinds_of_source(tmp_path):
    frame = pl.DataFrame(DATA, nan_to_null=True)
    frame.write_csv(tmp_path / "d.csv")
    frame.write_parquet(tmp_path / "d.parquet")
    frame.write_ipc(tmp_path / "d.arrow")
    for source in [frame, frame.lazy(), frame.to_arrow(), pd.DataFrame(DATA), *tmp_path.iterdir()]:
        assert_same(sw.fit(FORMULA, source, cluster="k"), sw.fit(FORMULA, DATA, cluster="k"))


@pytest.mark.parametrize("dtype", ["f8", "f4", "f2", "i8", "i4", "i2", "u1", "u8", ">f8"])
def test_layouts_and_dtypes(backend, dtype):
    rng = np.random.default_rng(0)
    x, y = rng.integers(0, 100, (1031, 7)), rng.standard_normal(1031)
    reference = np.linalg.lstsq(np.c_[np.ones(1031), x], y)[0]
    x = x.astype(dtype)
    for matrix in (x, np.asfortranarray(x), np.repeat(x, 2, axis=1)[:, ::2], x[::-1].copy()[::-1]):
        assert_close(sw.fit_xy(matrix, y).coef, reference, 1e-9)


def test_update_is_as_if_fitted_together(backend):
    formula, order = "y ~ a * g + I(b^2) + b", np.argsort(DATA["g"])[::-1]
    model = sw.fit(formula, take(DATA, order[:100]), weights="w")
    for rows in (order[100:200], order[:0], order[200:]):  # The last rows bring a new reference level.
        model = model.update(take(DATA, rows))
    assert_same(model, sw.fit(formula, DATA, weights="w"))


def test_update_keeps_what_transforms_learned():
    old, new = take(DATA, slice(100)), take(DATA, slice(100, None))
    frozen = DATA | {"z": DATA["b"] - old["b"].mean()}
    assert_close(sw.fit("y ~ center(b)", old).update(new).coef, sw.fit("y ~ z", frozen).coef)
    with pytest.raises(sw.SlopewiseError, match="every row again"):
        sw.fit("y ~ b", old, cov="HC1").update(new)


def test_concurrent_fits_are_right_and_leave_blas_alone():
    rng = np.random.default_rng(0)
    x, responses = rng.standard_normal((300_000, 5)), rng.standard_normal((6, 300_000))
    expected = np.linalg.lstsq(np.c_[np.ones(len(x)), x], responses.T)[0].T
    before = {pool["filepath"]: pool["num_threads"] for pool in threadpool_info()}
    with ThreadPoolExecutor(6) as pool:
        assert_close([model.coef for model in pool.map(sw.fit_xy, [x] * 6, responses)], expected, 1e-8)
    models = joblib.Parallel(2)(joblib.delayed(sw.fit_xy)(x, y) for y in responses[:2])
    assert_close([model.coef for model in models], expected[:2], 1e-8)
    assert before.items() <= {pool["filepath"]: pool["num_threads"] for pool in threadpool_info()}.items()


def test_data_in_memory_is_not_copied():
    x = np.random.default_rng(0).standard_normal((500_000, 11))
    sw.fit_xy(x[:, 1:], x[:, 0])
    tracemalloc.start()
    sw.fit_xy(x[:, 1:], x[:, 0])
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < x.nbytes / 10


def test_fits_of_one_formula_each_keep_what_they_learned():
    tables = [take(DATA, slice(100)), take(DATA, slice(100, None)) | {"b": 50 + 9 * DATA["b"][100:]}]
    models = [sw.fit("y ~ scale(b) + g", table) for table in tables]
    for model, table in zip(models, tables, strict=True):
        scaled = table | {"z": (table["b"] - table["b"].mean()) / table["b"].std(ddof=1)}
        reference = sw.fit("y ~ z + g", scaled)
        assert_close(model.coef, reference.coef)
        assert_close(model.predict(table), reference.predict(scaled))


@pytest.mark.parametrize("rows", [1024, 1025, 5000, 70_001])
@pytest.mark.parametrize("columns", [1, 6, 35])
def test_sums_in_runs_of_any_length(backend, rows, columns):
    rng = np.random.default_rng(rows)
    x, y = rng.normal(2, 1, (rows, columns)), rng.standard_normal(rows)
    assert_close(sw.fit_xy(x, y).coef, np.linalg.lstsq(np.c_[np.ones(rows), x], y)[0], 1e-8)


def test_negative_whole_numbers_beyond_float32(backend):
    rng = np.random.default_rng(0)
    x, y = rng.integers(-(2**31), 2**31, (3, 1031)).T, rng.standard_normal(1031)
    for whole in (x.astype("i4"), x << 20):
        assert_close(sw.fit_xy(whole, y).coef, sw.fit_xy(whole.astype(float), y).coef, 1e-12)


@pytest.mark.parametrize("rows", [31, 32, 33, 1031])
@pytest.mark.parametrize("formula", ["y ~ a + b + c + d", "y ~ 0 + a + d", "y ~ 1", "y ~ log(a) + offset(b)"])
def test_predictions_from_columns_of_every_type(backend, rows, formula):
    rng = np.random.default_rng(rows)
    x = rng.integers(1, 1000, (4, rows))
    table = {
        name: each.astype(kind) for name, each, kind in zip("abcd", x, ["f8", "f4", "i8", "i4"], strict=True)
    }
    model = sw.fit(formula, table | {"y": rng.standard_normal(rows) + x.sum(axis=0)})
    columns = table | {"Intercept": np.ones(rows), "log(a)": np.log(table["a"])}
    expected = sum(
        coef * columns[name].astype(float) for name, coef in zip(model.names, model.coef, strict=True)
    )
    expected += table["b"] * ("offset" in formula)
    assert_close(model.predict(table), expected)
    if "a" in model.names:
        table["a"][-1] = expected[-1] = np.nan
        with pytest.warns(match="'a' is missing"):
            np.testing.assert_allclose(model.predict(table), expected, rtol=1e-10)
        table["a"][0] = np.inf
        with pytest.raises(sw.SlopewiseError, match="infinite in row 1"):
            model.predict(table)
