"""Tables streamed as one strict JSON array, with an object on a line for each row."""

import io
import json
from collections.abc import Iterable
from typing import BinaryIO

import polars as pl


def write_json(tables: Iterable[pl.DataFrame], file: BinaryIO) -> None:
    """Polars writes null for NaN and infinity."""
    opening = b"["
    for table in tables:
        if not len(table):
            continue
        buffer = io.BytesIO()
        table.with_columns(pl.col(pl.Binary).bin.encode("base64")).write_ndjson(buffer)
        lines = buffer.getvalue()[:-1]
        if file.isatty():  # JSON may hold characters that a terminal obeys, unless it is all ASCII.
            lines = "\n".join(json.dumps(json.loads(line)) for line in lines.split(b"\n")).encode()
        file.write(opening + b"\n")
        file.write(lines.replace(b"\n", b",\n"))
        opening = b","
    file.write(b"[]\n" if opening == b"[" else b"\n]\n")
