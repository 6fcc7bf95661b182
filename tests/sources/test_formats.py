"""Formats other than delimited text, several files at once, and streams."""

import datetime as dt
import gzip
import io
import os
import struct
import sys
import tempfile
import zipfile

import numpy as np
import polars as pl
import pyreadstat
import pytest
import xlsxwriter

import slopewise as sw
from slopewise.sources import parts, workbooks
from slopewise.sources.base import Request
from slopewise.sources.opening import open_source

TABLE = {"y": [1 / 3, None, 1e-12, 4.0], "n": [1.0, 2.0, 3.0, 40.0], "g": ["a", "b", None, "é"]}
FRAME = pl.DataFrame(TABLE)


def write_xlsb(path, rows):
    """The least that makes a binary workbook, since no library for Python writes one."""

    def record(kind, body=b""):
        return bytes([kind % 128 + 128, kind // 128] if kind > 127 else [kind]) + bytes([len(body)]) + body

    def text(value):
        return struct.pack("<I", len(value)) + value.encode("utf-16-le")

    sheet = record(0x94, struct.pack("<4I", 0, len(rows) - 1, 0, len(rows[0]) - 1)) + record(0x91)
    for number, row in enumerate(rows):
        sheet += record(0, struct.pack("<I13x", number))
        for column, cell in enumerate(row):
            place = struct.pack("<I4x", column)
            if cell is not None:
                sheet += (
                    record(6, place + text(cell))
                    if isinstance(cell, str)
                    else record(5, place + struct.pack("<d", cell))
                )
    link = '<Relationships><Relationship Id="r" Target="worksheets/sheet1.bin"/></Relationships>'
    with zipfile.ZipFile(path, "w") as archive:
        book = record(0x9C, bytes(8) + text("r") + text("Data")) + record(0x90) + record(0x84)
        archive.writestr("xl/workbook.bin", book)
        archive.writestr("xl/_rels/workbook.bin.rels", link)
        archive.writestr("xl/worksheets/sheet1.bin", sheet + record(0x92))


WRITERS = {
    "d.csv": FRAME.write_csv,
    "d [1].PARQUET": FRAME.write_parquet,
    "d.feather": FRAME.write_ipc,
    "d.arrows": FRAME.write_ipc_stream,
    "d.jsonl": FRAME.write_ndjson,
    "d.json": FRAME.write_json,
    "d.xlsb": lambda path: write_xlsb(path, [FRAME.columns, *FRAME.rows()]),
    "d.XLSX": FRAME.write_excel,
    "d.ods": lambda path: FRAME.to_pandas().to_excel(path, engine="odf", index=False),
    "d.dta": lambda path: pyreadstat.write_dta(FRAME.to_pandas(), path),
    "d.sav": lambda path: pyreadstat.write_sav(FRAME.to_pandas(), path),
    "d.xpt": lambda path: pyreadstat.write_xport(FRAME.to_pandas(), path),
}


@pytest.mark.parametrize("name", WRITERS)
def test_format(name, tmp_path, cells, saved):
    WRITERS[name](str(tmp_path / name))
    content = (tmp_path / name).read_bytes()
    assert cells(tmp_path / name) == cells(saved(gzip.compress(content), f"{name}.gz")) == TABLE
    if name != "d.xpt":  # It has no signature to know it by, and a cut one is a shorter table.
        assert cells(io.BytesIO(content)) == TABLE
        with pytest.raises(sw.SlopewiseError, match="cut"):
            cells(saved(content[: -len(content) // 5 if name != "d.csv" else -6], f"cut-{name}"))


def test_value_labels_become_levels(tmp_path, cells):
    frame = pl.DataFrame({"sex": [2, 1], "age": [30, 99]}).to_pandas()
    labels = {"sex": {1: "male", 2: "female"}, "age": {99: "or more"}}
    pyreadstat.write_sav(frame, tmp_path / "d.sav", variable_value_labels=labels)
    assert cells(tmp_path / "d.sav") == {"sex": ["female", "male"], "age": [30, 99]}


def test_spss_portable(tmp_path, cells):
    pyreadstat.write_por(pl.DataFrame({"Y": [0.5, None], "G": ["a", "b"]}).to_pandas(), tmp_path / "d.por")
    assert cells(tmp_path / "d.por") == {"Y": [0.5, None], "G": ["a", "b"]}


def test_json_of_nothing_but_strings_is_read_as_text_is(saved, cells):
    assert cells(saved('{"n": "12"}\n{"n": "7"}', "d.jsonl")) == {"n": [12, 7]}
    assert cells(saved('{"zip": "12", "y": 1}\n{"zip": "7", "y": 2}', "d.jsonl"))["zip"] == ["12", "7"]


def test_a_missing_extra_is_named(monkeypatch, saved, cells):
    monkeypatch.setitem(sys.modules, "pyreadstat", None)
    with pytest.raises(sw.SlopewiseError, match=r'pip install ".\[stats-files\]"'):
        cells(saved("x", "d.dta"))


def test_json_records_may_differ(saved, cells):
    data = saved('{"x": 1}\n\n{"g": "a", "x": 2.5}\n{"x": NaN}', "d.jsonl")
    assert cells(data) == {"x": [1, 2.5, None], "g": [None, "a", None]}


@pytest.fixture
def workbook(tmp_path):
    with xlsxwriter.Workbook(tmp_path / "book.xlsx", {"default_date_format": "dd/mm/yyyy"}) as book:
        book.add_worksheet("About").write_column(0, 0, ["Survey", "y is the yield"])
        sheet = book.add_worksheet("Data")
        rows = [
            ["Harvest"],
            [],
            ["y", "sown\non", "id"],
            ["t", None, None],
            [1.5, dt.date(1970, 1, 2), "007"],
        ]
        rows += [
            ["2.5", dt.date(1970, 2, 1), 7],
            [None, dt.date(1970, 1, 4), 8],
            ["Total", None, 22],
            [],
            ["Source: us"],
        ]
        for number, row in enumerate(rows, 1):
            sheet.write_row(number, 1, row)
        sheet.write_formula(7, 1, "=1/0", None, "#DIV/0!")
        other = book.add_worksheet("Other")
        other.write_column(0, 0, ["z\nvalue", 1, 2, "oops", 4])
    return tmp_path / "book.xlsx"


def test_a_workbook_follows_the_rules_for_text(workbook, cells):
    expected = {"y": [1.5, 2.5, None], "sown on": [1, 31, 3]}
    for data in (
        workbook,
        sw.read(workbook, sheet="data"),
        sw.read(workbook, sheet=2, header=4, decimal="."),
    ):
        assert cells(data, list(expected)) == expected
    assert cells(workbook, labels=["id"]) == {"id": ["007", "7", "8"]}
    with pytest.raises(sw.SlopewiseError, match="row 4 of sheet 'Other'"):
        cells(workbook, ["z value"])
    with pytest.raises(sw.SlopewiseError, match="Did you mean 'Data'"):
        cells(sw.read(workbook, sheet="Dta"))


def test_an_oversized_workbook_is_refused(workbook, tmp_path, cells, monkeypatch):
    with xlsxwriter.Workbook(tmp_path / "far.xlsx") as book:
        sheet = book.add_worksheet()
        sheet.write(0, 0, "y")
        sheet.write(1_000_000, 16_000, 1)
    with pytest.raises(sw.SlopewiseError, match="stray cell"):
        cells(tmp_path / "far.xlsx")
    monkeypatch.setattr(workbooks, "LARGEST_UNPACKED", 1000)
    with pytest.raises(sw.SlopewiseError, match="unpacks"):
        cells(workbook)


def test_an_archive_is_not_a_workbook(tmp_path, cells):
    with zipfile.ZipFile(tmp_path / "d.zip", "w") as archive:
        archive.writestr("d.csv", "x\n1\n")
    with pytest.raises(sw.SlopewiseError, match="Unpack"):
        cells(tmp_path / "d.zip")


def test_several_files_each_in_its_own_form(tmp_path, cells):
    (tmp_path / "p1.csv").write_text("x,g\n")
    (tmp_path / "p2.csv").write_text("G;X\n007;1,5\n")
    pl.DataFrame({"x": [2.5], "g": [7]}).write_parquet(tmp_path / "p10.parquet")
    assert cells(str(tmp_path / "p*"), numbers=["x"], labels=["g"]) == {"x": [1.5, 2.5], "g": ["007", "7"]}
    with open_source(str(tmp_path / "p*")) as source:
        whole = pl.concat(source.map(Request(("x",), whole_rows=True), lambda block: block.whole_rows))
        assert whole.rows() == [("1,5", "007"), ("2.5", "7")]
        assert source.locate(1) == f"row 2 (row 1 of {tmp_path / 'p10.parquet'})"
    (tmp_path / "p3.csv").write_text("x,h\n1,a\n")
    with pytest.raises(sw.SlopewiseError, match=r"disagree.*'g'.*p3\.csv"):
        cells(sorted(tmp_path.iterdir()))


@pytest.mark.parametrize(
    ("path", "message"),
    [
        ("dta.csv", "Did you mean 'data.csv'"),
        ("*.tsv", "No file matches"),
        (".", "folder"),
        ("s3://b/k", "Download"),
    ],
)
def test_a_path_that_leads_nowhere(path, message, tmp_path, monkeypatch, saved, cells):
    saved("x\n1\n")
    monkeypatch.chdir(tmp_path)
    with pytest.raises(sw.SlopewiseError, match=message):
        cells(path)


def test_typed_files_come_in_pieces(tmp_path, cells, monkeypatch):
    monkeypatch.setattr(parts, "PIECE_CELLS", 1000)
    frame = pl.DataFrame({"*": range(9000), "^a$": ["a"] * 8999 + ["z"]})
    frame.write_parquet(tmp_path / "d.parquet", row_group_size=700)
    assert cells(tmp_path / "d.parquet") == cells(frame.lazy()) == frame.to_dict(as_series=False)


def test_an_iterator_may_refill_one_buffer(cells):
    def tables(buffer):
        for value in (1, 2):
            buffer[:] = value
            yield {"x": buffer}

    assert cells(tables(np.zeros(2))) == {"x": [1, 1, 2, 2]}


def test_a_spool_lasts_until_its_owner_closes_it(tmp_path, monkeypatch, cells):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    with open_source(io.StringIO("x\n1\n")) as source:
        assert cells(source) == cells(source) == {"x": [1]}
        assert os.listdir(tmp_path)

    def interrupted():
        yield FRAME
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        open_source(interrupted())
    assert not os.listdir(tmp_path)


@pytest.mark.parametrize(("fitted", "new"), [("2024-05-04", "45416"), ("5 kg", "5 g"), ("7%", "0.07")])
def test_a_column_on_another_scale_is_refused(fitted, new, saved):
    column = open_source(saved(f"n,x\n1,{fitted}\n")).column("x")
    open_source(saved("n,x\n1,\n")).expect(column)
    with pytest.raises(sw.SlopewiseError, match=r"'x'.*same way"):
        open_source(saved(f"n,x\n1,{new}\n")).expect(column)


def test_stored_numbers_keep_their_point_beside_text_with_decimal_commas(tmp_path, cells):
    with xlsxwriter.Workbook(tmp_path / "d.xlsx") as book:
        sheet = book.add_worksheet()
        for row, values in enumerate([["x", "y"], [1.125, "1,5"], [2.375, "2,5"], [4.625, 3.125]]):
            sheet.write_row(row, 0, values)
    assert cells(tmp_path / "d.xlsx", ["x"]) == {"x": [1.125, 2.375, 4.625]}
    with pytest.raises(sw.SlopewiseError, match="row 4"):
        cells(tmp_path / "d.xlsx", ["y"])
    assert cells(sw.read(tmp_path / "d.xlsx", decimal=","), ["y"]) == {"y": [1.5, 2.5, 3.125]}


def test_an_old_workbook_with_an_archive_inside_is_not_taken_for_one(cells):
    import statsmodels

    path = os.path.join(statsmodels.__path__[0], "tsa/statespace/tests/results/frbny_nowcast/Nowcasting")
    assert zipfile.is_zipfile(f"{path}/test_spec_blocks.xls")
    assert cells(f"{path}/test_spec_blocks.xls", ["SeriesID"])["SeriesID"]
