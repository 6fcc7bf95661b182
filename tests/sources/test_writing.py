import gzip
import io

import polars as pl
import pytest

import slopewise as sw
from slopewise.sources.writing import write_tables

FRAME = pl.DataFrame({"id": ["a07", None], "v": [0.1, float("nan")]})
READERS = {
    None: pl.read_csv,
    "out.CSV.gz": lambda content: pl.read_csv(gzip.decompress(content)),
    "out.csv.zst": pl.read_csv,
    "v1.2/out.tsv": lambda content: pl.read_csv(content, separator="\t"),
    "out.v2.jsonl": pl.read_ndjson,
    "out.parquet": pl.read_parquet,
    "out.arrow": pl.read_ipc,
}


def written(frames, name=None, file=io.BytesIO):
    write_tables(iter(frames), output := file(), name)
    return output.getvalue()


@pytest.mark.parametrize("name", READERS)
def test_frames_stream_into_one_table(name):
    assert READERS[name](written([FRAME[:0], FRAME, FRAME], name)).rows() == [("a07", 0.1), (None, None)] * 2


@pytest.mark.parametrize("name", ["out.xlsx", "out.parquet.gz"])
def test_other_extensions_are_refused(name):
    with pytest.raises(sw.SlopewiseError, match="extension"):
        written([FRAME], name)


def test_text_stays_text_in_a_spreadsheet():
    formulas, harmless = (
        ["=1+1", "@SUM(A1)", "-2+3", "+A1", " =x"],
        ["-1.5", "+3e-4", "-5 kg", "-", "007", "a=b"],
    )
    lines = written([pl.DataFrame({"=h": [*formulas, *harmless, "-1,5"]})]).decode().splitlines()
    assert lines == ["'=h", *(f"'{cell}" for cell in formulas), *harmless, '"-1,5"']


def test_control_characters_reach_a_file_but_not_a_terminal():
    class Terminal(io.BytesIO):
        def isatty(self):
            return True

    frames = [pl.DataFrame({"\x07": ["\x1b[2J"]})]
    assert written(frames) == b"\x07\n\x1b[2J\n"
    assert written(frames, file=Terminal) == b"\\x07\n\\x1b[2J\n"
