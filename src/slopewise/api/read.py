"""`sw.read`: files, with hints on how to read them."""

from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from slopewise.errors import SlopewiseError
from slopewise.sources.hints import Files, checked_hints


def read(
    files: Any,
    *,
    delimiter: str | None = None,
    decimal: str | None = None,
    encoding: str | None = None,
    header: bool | int | None = None,
    footer: int | None = None,
    totals: str | None = None,
    missing: str | float | Iterable[str | float] | None = None,
    date_order: str | None = None,
    sheet: str | int | None = None,
    scheduler: Any = None,
) -> Files:
    """Files to pass as data, with hints for whatever slopewise cannot work out for itself.

    Nothing is read until the result is used, and it can be used any number of times.

    Args:
        files: A path, a pattern, a list of them, an open file, or "-" for standard input.
        delimiter: One character, "tab", "space" (any run of spaces) or "spaces" (two or more).
        decimal: "." or ",".
        encoding: Any text encoding that Python knows.
        header: The line of the column names, counting from 1, or False for the names x1, x2, ...
        footer: How many lines at the end are not data.
        totals: "keep" to fit rows that look like totals, or "drop" to leave out doubtful ones too.
        missing: The marks for a missing cell, in place of the usual ones. An empty cell is always missing.
        date_order: "dmy", "mdy" or "ymd", for dates such as 01/02/03.
        sheet: A workbook's sheet, by name or by number from 1.
        scheduler: A Dask scheduler's address, or a Client, whose workers are to read the files.
    """
    given = {name: value for name, value in locals().items() if name not in ("files", "scheduler")}
    if isinstance(files, Mapping) or hasattr(files, "columns"):
        raise SlopewiseError("sw.read takes files. Pass a table that is in memory as it is, without sw.read.")
    if isinstance(files, Iterator) and not hasattr(files, "read"):
        files = list(files)
    return Files(files, checked_hints(**given), scheduler)
