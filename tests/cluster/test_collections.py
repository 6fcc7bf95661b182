"""Dask frames and arrays give the answers and refusals of the same rows in one table."""

import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from comparing import assert_same_model, refusal

import slopewise as sw
from slopewise.errors import SlopewiseWarning
from slopewise.sources.base import Request
from slopewise.sources.opening import open_source

pytestmark = pytest.mark.usefixtures("one_thread")


def watched(pieces, reads):
    """A frame of these partitions, which lists each one that it computes."""

    def read(index):
        reads.append(index)
        return pieces[index]

    parts = [dask.delayed(read, pure=False)(index) for index in range(len(pieces))]
    return dd.from_delayed(parts, meta=pieces[0][:0], verify_meta=False)


def cut(frame, count):
    return [frame.iloc[rows] for rows in np.array_split(np.arange(len(frame)), count)]


@pytest.mark.parametrize("partitions", [1, 7, 70])
def test_the_number_of_partitions_does_not_matter(table, partitions):
    formula = "y ~ a * g + poly(b, 2) + C(firm)"
    assert_same_model(sw.fit(formula, dd.from_pandas(table, partitions)), sw.fit(formula, table))


def test_empty_partitions_and_a_column_that_starts_blank(table):
    table.loc[:900, "c"] = np.nan
    frame = dd.from_pandas(table, 12)
    assert_same_model(sw.fit("y ~ .", frame[frame.g != "z"]), sw.fit("y ~ .", table[table.g != "z"]))
    assert refusal(sw.fit, "y ~ a", frame[frame.w < 0]) == refusal(sw.fit, "y ~ a", table[:0])


def test_a_plain_fit_reads_each_partition_once_besides_the_sample(table):
    reads = []
    sw.fit("y ~ a + b", watched(cut(table, 6), reads))
    assert sorted(reads) == [0, 0, 1, 2, 3, 4, 5]


def test_blocks_know_their_start_when_a_pass_asks(table):
    reads, pieces = [], [table[:100], table[:0], table[100:750], table[750:]]
    with open_source(watched(pieces, reads)) as source:
        for _ in range(2):
            reads.clear()
            starts = source.reduce(Request(("a",)), lambda block: [block.start], list.__add__)
            assert starts == [0, 100, 100, 750]
        assert sorted(reads) == [0, 1, 2, 3]  # The second pass has the lengths already.
        assert list(source.map(Request(("b",)), lambda block: block.start)) == [0, 100, 100, 750]
        assert source.rows == len(table)


@pytest.mark.parametrize(
    ("formula", "column", "cell"),
    [
        ("y ~ a", "a", np.inf),
        ("y ~ log(abs(c))", "c", 0.0),
        ("y ~ a", "w", -1.0),
        ("y ~ text", "text", "oops"),
    ],
)
def test_the_earliest_bad_cell_is_refused_by_its_row_in_the_whole(table, formula, column, cell):
    table["text"] = table.b.astype(str)
    table.loc[[650, 1101], column] = cell
    message = refusal(sw.fit, formula, dd.from_pandas(table, 9), weights="w")
    assert "row 651" in message
    assert message == refusal(sw.fit, formula, table, weights="w")


def test_text_means_the_same_in_every_partition(table):
    """Alone, the first partition would take 01/02/2020 either way, and the last '1,250' for 1250."""
    days = pd.Timestamp("2020-01-01") + pd.to_timedelta(np.arange(len(table)) // 20, "D")
    table["day"] = days.strftime("%d/%m/%Y")
    table["size"] = [f"{value:.{3 if row > 900 else 2}f}".replace(".", ",") for row, value in table.c.items()]
    frame, local = dd.from_pandas(table, 6), sw.fit("y ~ day + size", table)
    assert_same_model(sw.fit("y ~ day + size", frame), local)
    np.testing.assert_allclose(local.predict(frame).compute(), local.predict(table))


@pytest.mark.parametrize("column", ["g", "firm"])
def test_categories_that_each_partition_found_for_itself(table, column):
    table = table.sort_values(column, ascending=False, ignore_index=True)
    frame, kinds = dd.from_pandas(table, 5), {column: "category"}
    assert_same_model(
        sw.fit(f"y ~ {column}", frame.astype(kinds)), sw.fit(f"y ~ {column}", table.astype(kinds))
    )


def test_a_categorical_keeps_its_own_order_through_parquet(table, tmp_path):
    table["g"] = pd.Categorical(table.g, ["m", "z", "k"])
    dd.from_pandas(table, 4).to_parquet(tmp_path)
    for frame in (dd.from_pandas(table, 4), dd.read_parquet(tmp_path)):
        assert sw.fit("y ~ g", frame).names == ("Intercept", "g[T.z]", "g[T.k]")


def test_look_alike_levels_in_different_partitions_get_one_warning(table):
    table["g"] = table.g.replace("z", "K")
    with pytest.warns(SlopewiseWarning, match="'K' / 'k'") as caught:
        sw.fit("y ~ g", dd.from_pandas(table, 6), cov="HC1")
    assert len(caught) == 1


def test_data_that_changes_between_passes_is_refused(table):
    sizes = iter(range(300, 0, -1))
    parts = [dask.delayed(lambda: table[: next(sizes)], pure=False)() for _ in range(3)]
    frame = dd.from_delayed(parts, meta=table[:0])
    assert "changed while it was being read" in refusal(sw.fit, "y ~ a", frame, cov="HC1")


def test_arrays_are_paired_by_position_however_they_are_cut(table, tmp_path):
    X, y, w = table[["a", "b", "c"]].to_numpy(), table.y.to_numpy(), table.w.to_numpy()
    frame = dd.from_pandas(table, 5)
    frame.to_parquet(tmp_path)
    stored = dd.read_parquet(tmp_path)
    columns = frame[["a", "b", "c"]]
    local = sw.fit_xy(X, y, weights=w)
    for spread in [
        (da.from_array(X, (300, 2)), da.from_array(y, 500), list(w)),
        (X, da.from_array(y[:, None], 500), w),
        (columns, frame.y, frame.w),
        (stored[["a", "b", "c"]], stored.y, stored.w),
        (columns.to_dask_array(), frame.y.to_dask_array(), da.from_array(w, 250)),
        (columns, dd.from_pandas(table, 3).y, table.w),
    ]:
        assert_same_model(sw.fit_xy(*spread[:2], weights=spread[2]), local)


def test_a_dict_of_dask_columns(table):
    columns = {"y": da.from_array(table.y.to_numpy(), 500), "g": table.g, "a": table.a.to_numpy()}
    assert_same_model(sw.fit("y ~ a + g", columns), sw.fit("y ~ a + g", table))
    model = sw.fit("y ~ b + g", table)
    lazy = model.predict({"b": da.from_array(table.b.to_numpy(), 500), "g": "m"})
    np.testing.assert_allclose(lazy.compute(), model.predict(table.assign(g="m")))


def test_arrays_that_cannot_be_paired_are_refused(table):
    x, frame = da.ones((10, 2), chunks=4), dd.from_pandas(table, 3)
    assert refusal(sw.fit_xy, x, da.ones(9)) == refusal(sw.fit_xy, np.ones((10, 2)), np.ones(9))
    assert "cannot be paired" in refusal(sw.fit_xy, frame.a, frame.y[frame.w > 1])
    assert "no named columns" in refusal(sw.fit, "y ~ x", x)
    assert "concat" in refusal(sw.fit, "y ~ a", [frame, frame])
    assert "Join them" in refusal(sw.fit_xy, [x, x], np.ones(10))
    assert "single value" in refusal(sw.fit_xy, x, x.sum())


def test_per_row_results_are_lazy_and_keep_the_index(table):
    table = table.dropna().set_axis(np.arange(len(table) - 2) // 3)  # Labels that repeat.
    model, reads = sw.fit("y ~ a + g", table), []
    frame = watched(cut(table, 4), reads)
    predictions, intervals = model.predict(frame), model.predict_interval(frame, weights="w")
    augmented = model.augment(frame)
    assert not reads
    np.testing.assert_allclose(frame.assign(p=predictions).compute().p, model.predict(table))
    for lazy, local in [
        (intervals, model.predict_interval(table, weights="w")),
        (augmented, model.augment(table)),
    ]:
        pd.testing.assert_frame_equal(lazy.compute(), local, check_dtype=False)


def test_predictions_line_up_with_files_that_dask_joins_into_partitions(table, tmp_path):
    table = table.dropna().assign(**{f"unused{number}": 0.5 for number in range(20)})
    dd.from_pandas(table, 12).to_parquet(tmp_path, write_index=False)
    model, frame = sw.fit("y ~ a + g", table), dd.read_parquet(tmp_path)
    both = frame.assign(p=model.predict(frame))[["y", "p"]].compute()
    np.testing.assert_allclose(both, np.column_stack([table.y, model.predict(table)]))
    np.testing.assert_allclose(model.predict(frame).head(3), model.predict(table[:3]))


def test_an_array_gives_a_lazy_array(table):
    X = table[["b", "c"]].to_numpy()
    model = sw.fit_xy(X, table.y)
    lazy = model.predict(da.from_array(X, (500, 1)))
    assert lazy.chunks == ((500, 500, 200),)
    np.testing.assert_allclose(lazy.compute(), model.predict(X))
    unknown = dd.from_pandas(table, 3)[["b", "c"]].to_dask_array()
    np.testing.assert_allclose(model.predict(unknown).compute(), model.predict(X))
    intervals = model.predict_interval(da.from_array(X, 500)).compute()
    np.testing.assert_allclose(intervals.upper, model.predict_interval(X)["upper"])
    assert list(intervals.index) == list(range(len(X)))


def test_a_lazy_result_refuses_a_missing_column_at_once_and_a_bad_cell_when_computed(table):
    model = sw.fit("y ~ b", table)
    assert "no column 'b'" in refusal(model.predict, dd.from_pandas(table[["a"]], 4))
    table.loc[650, "b"] = np.inf
    assert "row 51 of partition 2" in refusal(model.predict(dd.from_pandas(table, 4)).compute)
