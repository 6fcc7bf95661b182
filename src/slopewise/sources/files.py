"""Paths, patterns and streams become parts, each by the format that its content shows."""

import dataclasses
import functools
import glob
import os
import re
import sys
import tempfile
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import polars as pl

from slopewise.errors import SlopewiseError, printable, quoted, suggestion
from slopewise.sources import foreign
from slopewise.sources.delimited import DelimitedPart
from slopewise.sources.hints import Hints, option
from slopewise.sources.parts import Part, ScannedPart
from slopewise.sources.progress import tracking
from slopewise.sources.spooling import SpooledPart
from slopewise.sources.streams import READ, File, first_bytes, packing, refusing, unpacked

_SIGNATURES = {
    b"PAR1\x15": "parquet",
    b"ARROW1\0": "arrow",
    b"\xff\xff\xff\xff": "arrows",
    b"PK\x03\x04": "workbook",
    b"\xd0\xcf\x11\xe0": "workbook",
    b"<stata_dta>": "dta",
    b"$FL2": "sav",
    b"$FL3": "sav",
}
_EXTENSIONS = {"parquet": "parquet", "pq": "parquet", "arrow": "arrow", "feather": "arrow", "ipc": "arrow"}
_EXTENSIONS |= dict.fromkeys(["jsonl", "ndjson", "json"], "json") | {
    name: name for name in foreign.STATS_READERS
}


class Scratch:
    """Paths for temporary files, in a private folder that is made on first use."""

    def __init__(self) -> None:
        self._folder: tempfile.TemporaryDirectory[str] | None = None
        self._count = 0

    def __call__(self) -> str:
        self._folder = self._folder or tempfile.TemporaryDirectory(
            prefix="slopewise-", ignore_cleanup_errors=True
        )
        self._count += 1
        return os.path.join(self._folder.name, str(self._count))

    def keep(self, blocks: Iterable[bytes], label: str) -> File:
        file = File(self(), label, os.path.basename(label))
        try:
            with open(file.path, "wb") as spool, tracking("Receiving", None) as advance:
                for block in blocks:
                    advance(spool.write(block))
        except OSError as error:
            raise SlopewiseError(
                f"Cannot copy {label} to a temporary file: {error.strerror or error}. Check that it "
                "can be read, and that the folder in TMPDIR has room."
            ) from None
        return file

    def close(self) -> None:
        if self._folder:
            self._folder.cleanup()


def is_file_like(item: Any) -> bool:
    return isinstance(item, str | os.PathLike) or (hasattr(item, "read") and hasattr(item, "readline"))


def open_parts(item: Any, names: Sequence[str], hints: Hints, scratch: Scratch) -> Iterator[Part]:
    if isinstance(item, str) and item == "-":
        if sys.stdin is None or sys.stdin.isatty():
            raise SlopewiseError(
                "'-' means standard input, but nothing is piped in. Pipe a table in, or name a file."
            )
        item = getattr(sys.stdin, "buffer", sys.stdin)
    if not isinstance(item, str | os.PathLike):
        name = getattr(item, "name", None)
        label = (
            "standard input"
            if name == "<stdin>"
            else printable(name)
            if isinstance(name, str)
            else "the stream"
        )
        if isinstance(item.read(0), str):  # Its encoding has been dealt with.
            hints = dataclasses.replace(hints, encoding="utf-8")
        yield open_part(scratch.keep(_blocks(item, label), label), names, hints, scratch)
        return
    for path in matching_paths(os.fsdecode(item)):
        file = File(path, printable(path), printable(os.path.basename(path)))
        if not os.path.isfile(path):  # A pipe or a device.
            with refusing(file), open(path, "rb") as stream:
                file = scratch.keep(_blocks(stream, file.label), file.label)
        yield open_part(file, names, hints, scratch)


def _blocks(stream: Any, label: str) -> Iterator[bytes]:
    with refusing(File("", label), UnicodeError):
        for block in iter(functools.partial(stream.read, READ), stream.read(0)):
            yield block.encode() if isinstance(block, str) else block


def matching_paths(given: str) -> list[str]:
    path = given if os.path.exists(given) else os.path.expanduser(given)
    if os.path.isdir(path):
        raise SlopewiseError(
            f"{quoted(given, 200)} is a folder. Name a file, or a pattern such as "
            f"{quoted(os.path.join(given, '*.csv'), 200)}."
        )
    if os.path.exists(path):
        return [path]
    if re.match(r"\w+://", path):
        raise SlopewiseError(f"{quoted(given, 200)} is a web address. Download the file, and pass its path.")
    if "\0" not in path and (
        found := sorted(filter(os.path.isfile, glob.glob(path, recursive=True)), key=_natural)
    ):
        return found
    folder, name = os.path.split(path)
    nearby = (
        os.listdir(folder or ".")
        if os.path.isdir(folder or ".") and os.access(folder or ".", os.R_OK)
        else []
    )
    problem = "No file matches" if re.search(r"[*?]", path) else "There is no file"
    raise SlopewiseError(
        f"{problem} {quoted(given, 200)}.{suggestion(name, nearby[:2000]) or ' Check the path.'}"
    )


def _natural(path: str) -> list[str]:
    """A key by which part2 comes before part10."""
    return [piece.zfill(20) if piece.isdecimal() else piece for piece in re.split(r"(\d+)", path)]


def _format(file: File) -> str:
    start = first_bytes(file)
    if not start:
        raise SlopewiseError(
            f"{file.label} is empty. Check that it is the one you meant, and was saved in full."
        )
    extension = re.sub(r"\.(gz|zstd?|bz2|xz)$", "", file.label.lower()).rpartition(".")[2]
    signed = next((name for signature, name in _SIGNATURES.items() if start.startswith(signature)), None)
    looks_json = re.match(rb'(\xef\xbb\xbf)?\s*(\[\s*)?\{\s*"', start)
    return signed or _EXTENSIONS.get(extension) or ("json" if looks_json else "text")


def open_part(file: File, names: Sequence[str], hints: Hints, scratch: Scratch) -> Part:
    form = _format(file)
    if hints.sheet is not None and form != "workbook":
        raise SlopewiseError(
            f"{file.label} is not a workbook, so it has no sheets. Leave out {option('sheet')}."
        )
    if form == "text":
        return DelimitedPart(file, names, hints)
    if form == "json":
        return SpooledPart(foreign.json_tables(file, hints), scratch(), file.label, hints, is_json=True)
    with refusing(file), open(file.path, "rb") as raw:
        if packing(raw.read(8)):
            file = scratch.keep((read.data for read in unpacked(file)), file.label)
    if form in ("parquet", "arrow"):
        return ScannedPart(file, pl.scan_parquet if form == "parquet" else pl.scan_ipc, hints)
    if form == "workbook":
        from slopewise.sources.workbooks import open_workbook

        return open_workbook(file, names, hints, scratch)
    tables = foreign.arrow_stream(file) if form == "arrows" else foreign.stats_tables(file, form, hints)
    return SpooledPart(tables, scratch(), file.label, hints)
