import weakref

import numpy as np
import polars as pl
import pytest

import slopewise as sw
from slopewise.sources import keeping, parts
from slopewise.sources.base import Request
from slopewise.sources.opening import open_source


def column(source, request):
    return np.concatenate(list(source.map(request, lambda block: block.numbers[0]))).tolist()


@pytest.fixture
def path(tmp_path):
    path = tmp_path / "data.csv"
    path.write_text("a,b,id\n" + "".join(f"{n},{-n},1.1{'0' * (n % 2)}\n" for n in range(500)))
    return path


def test_a_modest_file_is_read_once(path, small_chunks):
    with open_source(path) as source:
        assert column(source, Request(("a", "b"), ("id",))) == list(range(500))
        path.unlink()
        assert column(source, Request(("b",))) == [-n for n in range(500)]


def test_a_large_file_is_not_kept(path, small_chunks, monkeypatch):
    monkeypatch.setattr(keeping, "KEPT_CELLS", 400)
    with open_source(path) as source:
        assert column(source, Request(("a",))) == list(range(500))
        path.unlink()
        with pytest.raises(sw.SlopewiseError, match="Cannot read"):
            column(source, Request(("a",)))


def test_an_abandoned_pass_is_not_taken_for_the_whole(path, small_chunks):
    with open_source(path) as source:
        next(source.map(Request(("a",)), lambda block: block.rows))
        assert column(source, Request(("a",))) == list(range(500))


def test_kept_levels_do_not_stand_in_for_group_ids(path):
    with open_source(path) as source:
        levels = [next(source.map(Request((), ("id",), ids=n), lambda b: b.labels[0].levels)) for n in (0, 1)]
    assert levels == [("1.1",), ("1.1", "1.10")]


@pytest.mark.parametrize("group", [7, 60, 333, 700, 1499, 1500, 5000])
def test_parquet_rows_come_in_order_whatever_the_row_groups(tmp_path, monkeypatch, cells, group):
    monkeypatch.setattr(parts, "PIECE_CELLS", 1)
    pl.DataFrame({"a": range(3000)}).write_parquet(tmp_path / "a.parquet", row_group_size=group)
    assert cells(tmp_path / "a.parquet") == {"a": list(range(3000))}


def test_parquet_pieces_end_where_row_groups_do(tmp_path, monkeypatch):
    monkeypatch.setattr(parts, "PIECE_CELLS", 1)
    table = pl.DataFrame({"a": range(1000)})
    table.write_parquet(tmp_path / "a.parquet", row_group_size=300, use_pyarrow=True)
    with open_source(tmp_path / "a.parquet") as source:
        assert list(source.map(Request(("a",)), lambda block: block.rows)) == [300, 300, 300, 100]


def test_a_long_preamble_of_numbers_is_not_the_table(saved, cells):
    settings = "setting,value\n" + "".join(f"gain{n},{n}\n" for n in range(15))
    table = "t,x,y\n" + "".join(f"{n},{n % 7},{n % 5}\n" for n in range(100))
    assert list(cells(saved(settings + table))) == ["t", "x", "y"]


@pytest.mark.parametrize("name", ["a.csv", "a.parquet"])
def test_a_file_that_changes_between_passes_is_refused(tmp_path, name):
    def write(rows):
        table = pl.DataFrame({"a": range(rows), "b": range(rows)})
        table.write_csv(tmp_path / name) if name == "a.csv" else table.write_parquet(tmp_path / name)

    write(10)
    with open_source(tmp_path / name) as source:
        assert column(source, Request(("a",))) == list(range(10))
        write(200)
        with pytest.raises(sw.SlopewiseError, match="changed while it was being read"):
            column(source, Request(("b",)))


def test_each_use_of_a_file_sees_it_afresh(path, cells):
    data = sw.read(path)
    assert len(cells(data)["a"]) == 500
    path.write_text("a,b\n7,8\n")
    assert cells(data) == {"a": [7], "b": [8]}


def test_closing_lets_go_of_the_kept_rows(path):
    with open_source(path) as source:
        (kept,) = source.map(Request(("a",)), lambda block: weakref.ref(block.numbers[0]))
        assert kept() is not None
    assert kept() is None


def test_long_labels_count_towards_what_is_kept(tmp_path, monkeypatch):
    monkeypatch.setattr(keeping, "KEPT_CELLS", 1000)
    (tmp_path / "a.csv").write_text("a,text\n" + "".join(f"{n},{'word' * 1000}{n}\n" for n in range(20)))
    with open_source(tmp_path / "a.csv") as source:
        (kept,) = source.map(Request((), ("text",)), lambda block: weakref.ref(block.labels[0].codes))
        assert kept() is None


@pytest.mark.parametrize("rows", [0, 1, 32, 33, 34, 300, 1024, 1025])
def test_a_small_parquet_file_is_whole_on_either_side_of_each_limit(tmp_path, monkeypatch, cells, rows):
    monkeypatch.setattr(parts, "PIECE_CELLS", 100)
    table = pl.DataFrame({"1": range(rows), "0": [f"n{n}" for n in range(rows)]})
    table.write_parquet(tmp_path / "a.parquet")
    found = cells(tmp_path / "a.parquet", numbers=["1"], labels=["0"])
    assert found == table.to_dict(as_series=False)


@pytest.mark.parametrize("note", ["plain", '"a, b"', '"two\nlines"'])
def test_rows_are_located_by_their_lines(saved, small_chunks, note):
    text, lines = "Title\n\na,note\n", []
    for n in range(400):
        text += "\n" * (n % 37 == 5) + "# remark\n" * (n % 91 == 9)
        lines.append(text.count("\n") + 1)
        text += f"{n},{note if n % 50 == 7 else 'x'}\n"
    with open_source(saved(text), ["a"]) as source:
        assert column(source, Request(("a",))) == list(range(400))
        assert all(f"(line {line} of" in source.locate(row) for row, line in enumerate(lines))


def test_locating_a_row_does_not_read_the_file_again(path, small_chunks):
    with open_source(path) as source:
        column(source, Request(("a",)))
        path.unlink()
        assert source.locate(449).startswith("row 450 (line 451 of")


@pytest.mark.parametrize("first_gap", [3, 450])
def test_na_is_missing_wherever_it_first_appears(saved, small_chunks, cells, first_gap):
    numbers = [None if n >= first_gap and n % 3 == 0 else n for n in range(500)]
    text = "a,code\n" + "".join(f"{'NA' if n is None else n},DNA\n" for n in numbers)
    assert cells(saved(text)) == {"a": numbers, "code": ["DNA"] * 500}
