"""A series of frames written to one file, in the format that its name asks for."""

import contextlib
import gzip
import io
import os
import re
import tempfile
from collections.abc import Iterable, Iterator
from typing import IO, Any, BinaryIO

import polars as pl
import polars.selectors as cs

from slopewise.errors import SlopewiseError, printable, quoted

_TEXT = {"": ",", "csv": ",", "txt": ",", "tsv": "\t", "tab": "\t", "jsonl": "", "ndjson": ""}
_BINARY = {"parquet": "sink_parquet", "arrow": "sink_ipc", "feather": "sink_ipc", "ipc": "sink_ipc"}
_FORMULA = r"^\s*[-+=@]|^[\t\r]"
# A signed number, perhaps with a unit, or a lone sign: nothing that a spreadsheet could call or refer to.
_HARMLESS = r"^\s*[-+](?:[$€£¥.,]?[0-9][0-9.,'\s]*(?:[eE][-+]?[0-9]+)?[%\p{L}€°]{0,8}|[iI]nf|-*)\s*$"
_CONTROLS = [
    chr(code) for code in (*range(32), *range(127, 160), *range(0x2028, 0x202F), *range(0x2066, 0x206A))
]


def write_tables(frames: Iterable[pl.DataFrame], file: BinaryIO, name: str | None) -> None:
    """Streams frames of one schema to the file. With no name, or no extension, it writes CSV."""
    match = re.search(r"(?:\.([^./\\]*?))?(\.gz|\.zst)?$", (name or "").lower())
    assert match
    extension, packing = match.groups("")
    if extension in ("gz", "zst"):
        extension, packing = "", f".{extension}"
    if extension not in _TEXT and (extension not in _BINARY or packing):
        raise SlopewiseError(
            f"Cannot write {quoted(name, 200)}: its extension is not one that slopewise writes. "
            "Use .csv, .tsv, .jsonl (each also with .gz or .zst), .parquet or .arrow."
        )
    frames = (frame.with_columns(cs.float().fill_nan(None)) for frame in frames)
    if extension in _BINARY:
        _sink(frames, file, _BINARY[extension])
        return
    buffer = io.BytesIO()  # Python does the writing, so that a closed pipe raises what callers expect.
    with _packed(file, packing) as output:
        for number, frame in enumerate(frames):
            buffer.seek(0)
            if _TEXT[extension]:
                _as_text(frame, file.isatty()).write_csv(
                    buffer, separator=_TEXT[extension], include_header=number == 0
                )
            else:
                frame.write_ndjson(buffer)
            output.write(buffer.getbuffer()[: buffer.tell()])


def _packed(file: BinaryIO, packing: str) -> contextlib.AbstractContextManager[Any]:
    if packing == ".zst":
        from compression import zstd

        return zstd.ZstdFile(file, "wb")
    return gzip.GzipFile("", "wb", 4, file, mtime=0) if packing else contextlib.nullcontext(file)


def _as_text(frame: pl.DataFrame, terminal: bool) -> pl.DataFrame:
    names = _inert(pl.Series(frame.columns, dtype=pl.String), terminal)
    columns, harmless = {}, set() if terminal else _harmless_columns(frame)
    for name, column in zip(names, frame, strict=True):
        if column.dtype.is_nested() or column.dtype in (pl.Binary, pl.Object, pl.Duration):
            column = pl.Series(
                [None if cell is None else str(cell) for cell in column.to_list()], dtype=pl.String
            )
        is_text = column.name not in harmless and column.dtype in (pl.String, pl.Categorical, pl.Enum)
        columns[name] = _inert(column.cast(pl.String), terminal) if is_text else column
    return pl.DataFrame(columns)


def _harmless_columns(frame: pl.DataFrame) -> set[str]:
    """Text columns with no cell to make inert. A comparison quickly rules out most numbers."""
    cells = pl.col(pl.String)
    cells = cells.filter((cells < ".") | (cells >= ":"))
    found = frame.select((cells.str.contains(_FORMULA) & ~cells.str.contains(_HARMLESS)).any())
    return {column.name for column in found if not column.item()}


def _inert(text: pl.Series, terminal: bool) -> pl.Series:
    """The text, with an apostrophe before any cell that a spreadsheet would run."""
    if terminal:
        text = text.str.replace_many(_CONTROLS, list(map(printable, _CONTROLS)))
    places = text.str.contains(_FORMULA).arg_true()
    places = places.filter(~text.gather(places).str.contains(_HARMLESS))
    return text.clone().scatter(places, "'" + text.gather(places)) if len(places) else text


def _sink(frames: Iterator[pl.DataFrame], file: IO[bytes], method: str) -> None:
    """Polars cannot append to these formats, so the frames wait on disk and then stream into the file."""
    with tempfile.TemporaryDirectory(prefix="slopewise-") as folder:
        paths = []
        for number, frame in enumerate(frames):
            paths.append(os.path.join(folder, str(number)))
            is_wordy = 2 * frame.dtypes.count(pl.String()) > frame.width  # Numbers would hardly shrink.
            frame.write_ipc(paths[-1], compression="lz4" if is_wordy else "uncompressed")
        getattr(pl.scan_ipc(paths, glob=False, hive_partitioning=False), method)(file)
