"""Formats that are read once, as a series of tables: JSON, Arrow streams, Stata, SPSS and SAS."""

import functools
import json
from collections.abc import Iterator
from typing import Any

import polars as pl

from slopewise.errors import SlopewiseError, needs_extra
from slopewise.sources.hints import Hints
from slopewise.sources.parallel import ordered_map
from slopewise.sources.parts import POLARS_ERRORS
from slopewise.sources.records import LONGEST_LINE, too_long
from slopewise.sources.streams import File, Read, count_lines, decoded, encoding_of, refusing

STATS_READERS = {
    "dta": "dta",
    "sav": "sav",
    "zsav": "sav",
    "por": "por",
    "sas7bdat": "sas7bdat",
    "xpt": "xport",
}
_STATS_ROWS = 200_000
_MOST_THREADS = 4  # Polars works out the types of a stretch on one.


def json_tables(file: File, hints: Hints) -> Iterator[pl.DataFrame]:
    """From an object on each line, or from one array of objects."""
    reads = functools.partial(decoded, file, hints.encoding or encoding_of(file))
    if next(reads()).data.lstrip().startswith(b"["):
        with refusing(file, *POLARS_ERRORS):
            yield pl.read_json(b"".join(read.data for read in reads()), infer_schema_length=None)
        return
    yield from ordered_map(
        lambda lines: _json_table(file, *lines), _whole_lines(file, reads()), _MOST_THREADS
    )


def _whole_lines(file: File, reads: Iterator[Read]) -> Iterator[tuple[bytes, int]]:
    """Stretches that are not blank, each with the number of its first line."""
    rest, line = b"", 1
    for read in reads:
        data, _, rest = (rest + read.data).rpartition(b"\n")
        if data.strip():
            yield data, line
        line += count_lines(read.data)
        if len(rest) > LONGEST_LINE:
            raise too_long(file, line)
    if rest.strip():
        yield rest, line


def _json_table(file: File, data: bytes, line: int) -> pl.DataFrame:
    try:
        return pl.read_ndjson(data, infer_schema_length=None)
    except POLARS_ERRORS:
        # Python's parser names the line, and takes the NaN that Python's own writer puts out.
        records = [
            _json_record(file, text, number)
            for number, text in enumerate(data.split(b"\n"), line)
            if text.strip()
        ]
        with refusing(file, *POLARS_ERRORS):
            return pl.DataFrame(records, infer_schema_length=None, strict=False)


def _json_record(file: File, text: bytes, line: int) -> dict[str, Any]:
    try:
        record = json.loads(text, parse_constant=lambda word: None if word == "NaN" else float(word))
    except ValueError, RecursionError:
        record = None
    if not isinstance(record, dict):
        raise SlopewiseError(
            f"Line {line} of {file.label} is not a whole JSON object. JSON Lines has one on each line: "
            "correct it, or save the table as CSV."
        )
    return record


def arrow_stream(file: File) -> Iterator[pl.DataFrame]:
    with refusing(file, *POLARS_ERRORS), open(file.path, "rb") as raw:
        yield pl.read_ipc_stream(raw)


def stats_tables(file: File, extension: str, hints: Hints) -> Iterator[pl.DataFrame]:
    """A variable whose values all have labels becomes categorical, in the order of its codes."""
    try:
        import pyreadstat
    except ImportError:
        raise SlopewiseError(needs_extra(f"Reading {file.label}", "stats-files")) from None
    read = getattr(pyreadstat, f"read_{STATS_READERS[extension]}")
    options = {"encoding": hints.encoding} if hints.encoding and extension != "por" else {}

    def tables() -> Iterator[tuple[pl.DataFrame, Any]]:
        offset, rows = 0, _STATS_ROWS
        while rows == _STATS_ROWS:
            with refusing(file, pyreadstat.ReadstatError, pyreadstat.PyreadstatError, UnicodeError):
                frame, meta = read(
                    file.path, row_offset=offset, row_limit=_STATS_ROWS, output_format="polars", **options
                )
            yield frame, meta
            offset, rows = offset + frame.height, frame.height

    labelled: dict[str, dict[Any, str]] | None = None
    for frame, meta in tables():
        if labelled is None:
            labelled = {
                name: labels
                for name, labels in meta.variable_value_labels.items()
                if _covers(labels, frame[name])
            }
        yield frame.with_columns(_with_labels(frame[name], labels) for name, labels in labelled.items())


def _covers(labels: dict[Any, str], column: pl.Series) -> bool:
    return set(column.drop_nulls().unique()) <= labels.keys()


def _with_labels(column: pl.Series, labels: dict[Any, str]) -> pl.Series:
    codes = sorted({*labels, *column.drop_nulls().unique()}, key=lambda code: (isinstance(code, str), code))
    names = {code: labels.get(code, str(code)) for code in codes}
    return pl.Series(column.name, map(names.get, column), pl.Enum(list(dict.fromkeys(names.values()))))
