"""Dates and durations as the names of groups."""

import numpy as np
import polars as pl
import pytest
from oracle import assert_close

import slopewise as sw

X = np.arange(12.0)
Y = X * np.repeat([1, 2, 3], 4) + X % 2
STEPS = np.repeat([1, 2, 10], 4)


@pytest.mark.parametrize(
    "key",
    [
        STEPS.astype("m8[D]").astype("m8[us]"),
        np.datetime64("2020-01-01T02:00:00", "us") + STEPS.astype("m8[us]"),
    ],
)
def test_each_key_finds_its_own_group(tmp_path, key):
    table = pl.DataFrame({"key": key, "x": X, "y": Y})
    path = tmp_path / ("d.csv" if key.dtype.kind == "M" else "d.parquet")
    (table.write_csv if key.dtype.kind == "M" else table.write_parquet)(path)
    expected = sw.fit("y ~ x * C(key)", {"key": STEPS, "x": X, "y": Y}).predict({"key": STEPS, "x": X})
    for fitted_on in (table, path):
        assert_close(sw.fit_groups("y ~ x", fitted_on, by="key").predict(table), expected)
