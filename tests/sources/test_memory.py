"""Frames, dicts and arrays."""

import datetime as dt
import decimal
import subprocess
import sys

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import slopewise as sw
from slopewise.sources.arrays import array_source
from slopewise.sources.base import Kind, Labels, Request
from slopewise.sources.opening import open_source
from slopewise.sources.tables import make_table

BIG = 2**53 + 1
COLUMNS = {
    "x": [1.5, None, 2.0],
    "id": [BIG, None, 7],
    "flag": [True, None, False],
    "day": [dt.date(1970, 1, 3), None, dt.date(1969, 12, 31)],
    "g": [" a", None, "NA"],
}
MAKERS = {
    "dict": dict,
    "records": lambda columns: pl.DataFrame(columns).to_dicts(),
    "pandas objects": lambda columns: pd.DataFrame(columns, dtype=object),
    "pandas nullable": lambda columns: pd.DataFrame({n: pd.array(v) for n, v in columns.items()}),
    "pandas on arrow": lambda columns: pa.table(columns).to_pandas(types_mapper=pd.ArrowDtype),
    "polars": pl.DataFrame,
    "lazy": pl.LazyFrame,
    "arrow": pa.table,
    "arrow reader": lambda columns: pa.table(columns).to_reader(),
    "iterator": lambda columns: pl.DataFrame(columns).iter_slices(1),
    "iterator of dicts": lambda columns: ({n: v[i : i + 1] for n, v in columns.items()} for i in range(3)),
}


@pytest.mark.parametrize("repeats", [1, 300])
@pytest.mark.parametrize("maker", MAKERS)
def test_every_library_gives_the_same_cells(maker, repeats, cells):
    repeats = 1 if "iterator" in maker else repeats
    with open_source(MAKERS[maker]({name: values * repeats for name, values in COLUMNS.items()})) as source:
        assert [source.column(name).kind for name in source.names] == [
            "number",
            "number",
            "boolean",
            "date",
            "text",
        ]
        numbers, labels = cells(source, numbers=["x", "flag", "day"]), cells(source, labels=list(COLUMNS))
    assert [values[-3:] for values in numbers.values()] == [[1.5, None, 2], [1, None, 0], [2, None, -1]]
    assert [values[-3:] for values in labels.values()] == [
        ["1.5", None, "2"],
        [str(BIG), None, "7"],
        ["True", None, "False"],
        ["1970-01-03", None, "1969-12-31"],
        ["a", None, "NA"],
    ]


@pytest.mark.parametrize(
    ("values", "expected"),
    [
        (np.ma.masked_array([1, 2], [False, True]), [1, None]),
        (np.array([1, 2], ">f8"), [1, 2]),
        (np.array([1, 2], "f2"), [1, 2]),
        (np.array([[1], [2]]), [1, 2]),
        ([decimal.Decimal("1.5"), pd.NA], [1.5, None]),
        (["1.5", "?"], [1.5, None]),
        ([1, "2.5"], [1, 2.5]),
        (["1", "2"], ["1", "2"]),
        (["a", float("nan")], ["a", None]),
        (np.array([b"a", b"b"]), ["a", "b"]),
        (np.array([12, "NaT"], "m8[h]"), [0.5, None]),
        (pd.Series(pd.to_datetime(["1970-01-02 01:00+01:00", None])), [1, None]),
        (pl.Series([dt.datetime(1970, 1, 2, tzinfo=dt.UTC)]).dt.convert_time_zone("Asia/Tokyo"), [1]),
        (pd.Categorical([2, None, 1]), ["2", None, "1"]),
        (pd.array(["a", None], pd.StringDtype("python")), ["a", None]),
        ((n for n in (1, 2)), [1, 2]),
    ],
)
def test_column_types(values, expected, cells):
    assert cells({"v": values})["v"] == expected


@pytest.mark.parametrize("dtype", ["i1", "u8", "f4", "U9", "O"])
def test_a_level_that_a_probe_would_miss(dtype, cells):
    values = np.array([-100 if dtype == "i1" else 1] * 5001 + [120] + [1] * 5000).astype(dtype)
    assert cells({"v": values}, labels=["v"])["v"][5000:5003] == [str(int(v)) for v in values[5000:5003]]
    assert cells(pl.DataFrame({"v": ["a"] * 5001 + ["b", "a"]}))["v"][5000:] == ["a", "b", "a"]


def test_a_categorical_keeps_its_order():
    frame = pd.DataFrame({"g": pd.Categorical(["lo", "hi"], ["lo", "hi"])})
    enum = pl.DataFrame({"g": pl.Series(["lo", "hi"], dtype=pl.Enum(["lo", "hi"]))})
    for data in (frame, enum, enum.lazy(), pa.table(frame), [frame, frame]):
        with open_source(data) as source:
            assert source.column("g")[1:3] == (Kind.TEXT, ("lo", "hi"))


@pytest.mark.parametrize("maker", [dict, pd.DataFrame, pl.DataFrame, pl.LazyFrame])
def test_a_stray_word_among_numbers_is_refused(maker, cells):
    with pytest.raises(sw.SlopewiseError, match=r"'h'.*row 2002 has 'tall'.*C\(h\)"):
        cells(maker({"h": [None] * 1001 + [f"{n}.5" for n in range(1000)] + ["tall", "1.5"]}))


def test_the_request_decides_how_a_column_is_read(cells, saved):
    for data in ({"a": ["5"], "b": [None], "c": [2.0]}, saved("a,b,c\n5,,2.0\n")):
        assert cells(data, numbers=["a", "b", "c"]) == {"a": [5], "b": [None], "c": [2]}
        assert cells(data, labels=["a", "b", "c"]) == {"a": ["5"], "b": [None], "c": ["2"]}
    with pytest.raises(sw.SlopewiseError, match="row 1 has 'tall'"):
        cells({"a": "tall"}, numbers=["a"])


def test_blocks_are_views_in_row_order():
    X = np.arange(3_000_000, dtype=np.float32).reshape(-1, 3)
    for data in (X, pd.DataFrame(X, copy=False)):
        source = array_source(data)
        blocks = list(source.map(Request(source.names), lambda block: block))
        assert len(blocks) > 1
        assert source.column("x1").single
        assert all(np.shares_memory(block.numbers[2], X) for block in blocks)
        assert [block.numbers[0][0] for block in blocks] == [3 * block.start for block in blocks]


def test_arrays_go_by_position(cells):
    for X in ([[1, 2], [3, 4]], np.ma.array([[1, 2], [3, 4]]), pl.DataFrame({"b": [1, 3], "a": [2, 4]})):
        source = array_source(X, pd.DataFrame({"t": [5, 6]}), {"weights": [1, 2]})
        assert cells(source) == {"x1": [1, 3], "x2": [2, 4], "y": [5, 6]}
        assert source.has("weights")


@pytest.mark.parametrize(
    ("X", "y", "message"),
    [
        (np.ones((3, 2)), [1, 2], "3 rows, but 'y' has 2"),
        (np.ones((2, 2, 2)), None, "3 dimensions"),
        ([[1, 2], [3]], None, "differ in length"),
        ([1j, 2], None, "complex"),
        ([1, 2], np.ones((2, 2)), "shape"),
        ([1, 2], "y", "Pass an array"),
    ],
)
def test_bad_arrays_are_refused(X, y, message, cells):
    with pytest.raises(sw.SlopewiseError, match=message):
        cells(array_source(X, y))


@pytest.mark.parametrize(
    "data", [None, 3, np.ones((2, 2)), [[1, 2]], [], {"a": [1], "b": [1, 2]}, {"a": [[1], [1, 2]]}]
)
def test_other_data_is_refused(data, cells):
    with pytest.raises(sw.SlopewiseError):
        cells(data)


def test_tables_go_back_in_the_users_library():
    columns = {"v": np.array([1.0, 2.0]), "note": Labels(np.array([-1, 0]), ("far",))}
    table = open_source(pd.DataFrame({"x": [1, 2]}, index=["p", "q"])).row_table(columns)
    assert table["note"].isna().to_dict() == {"p": True, "q": False}
    blank = make_table({"note": Labels(np.array([-1, -1]), ())}, "pandas")["note"]
    assert (blank.dtype, blank.count(), len(blank)) == (table["note"].dtype, 0, 2)
    assert make_table(columns, "polars").rows() == [(1, None), (2, "far")]


def test_a_dict_loads_no_table_library():
    script = """if True:
        import sys
        from slopewise.sources.base import Request
        from slopewise.sources.opening import open_source
        open_source({"x": [1, 2], "g": ["a", "b1"]}).sample(Request(("x",), ("g",)), 9)
        print(*{"polars", "pandas", "pyarrow"} & set(sys.modules))"""
    assert subprocess.check_output([sys.executable, "-c", script]).strip() == b""


def test_blocks_share_the_levels_of_a_column_that_has_many():
    ids = np.arange(2_500_000) % 1009
    source = open_source(pl.DataFrame({"g": pl.Series([f" g{n}" for n in range(1009)]).gather(ids)}))
    first, *_, last = source.map(Request(labels=("g",)), lambda block: block.labels[0])
    assert first.levels is last.levels
    assert last.levels[last.codes[-1]] == f"g{ids[-1]}"
