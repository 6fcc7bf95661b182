"""What a user can say about a file. Each hint is a keyword of `sw.read` and a flag of the commands."""

import io
from dataclasses import dataclass, field
from typing import Any

from slopewise.errors import SlopewiseError, choose, quoted

SPACES = " "  # Any run of spaces or tabs parts two cells.
WIDE_SPACES = "  "  # A single space stays inside its cell.
DELIMITERS = {
    "tab": "\t",
    "semicolon": ";",
    "pipe": "|",
    "comma": ",",
    "space": SPACES,
    "spaces": WIDE_SPACES,
}


def _hint(metavar: str, help: str) -> Any:
    return field(default=None, metadata={"metavar": metavar, "help": help})


@dataclass(frozen=True)
class Hints:
    """None leaves a matter to be worked out from the file."""

    delimiter: str | None = _hint(
        "CHAR", "What parts cells: a character, tab, space (any run) or spaces (2+)."
    )
    decimal: str | None = _hint("MARK", "The decimal mark: '.' or ','.")
    encoding: str | None = _hint("NAME", "The text encoding, such as shift_jis.")
    header: int | None = _hint("LINE", "The line that holds the column names, or 'false' for x1, x2, ...")
    footer: int | None = _hint("LINES", "How many lines at the end are not data.")
    totals: str | None = _hint("drop|keep", "What to do with rows that look like totals.")
    missing: tuple[str, ...] | None = _hint(
        "MARK", "A mark for a missing cell; repeatable. Replaces the usual ones."
    )
    date_order: str | None = _hint("dmy|mdy|ymd", "How to read a date such as 01/02/03.")
    sheet: str | int | None = _hint("NAME", "A workbook's sheet, by name or by number from 1.")


@dataclass(frozen=True)
class Files:
    """Files and the hints for reading them. Nothing is opened until it is used as data."""

    files: Any
    hints: Hints
    scheduler: Any = None  # A Dask scheduler's address, or a client: its workers read the files.


def option(name: str, value: str = "") -> str:
    """A hint as a message names it, for both kinds of user."""
    flag = f"--{name.replace('_', '-')}"
    if not value:
        return f"{name}= in sw.read ({flag})"
    bare = value.strip("'")
    return f"{name}={value} in sw.read ({flag} {bare.lower()})"


def checked_hints(**given: Any) -> Hints:
    return Hints(**{name: _CHECKS[name](value) for name, value in given.items() if value is not None})


def _delimiter(value: Any) -> str:
    mark = (DELIMITERS | {"\\t": "\t"}).get(str(value).lower(), value)
    if mark in DELIMITERS.values() or (
        isinstance(mark, str) and len(mark.encode()) == 1 and mark not in '"\r\n'
    ):
        return str(mark)
    raise SlopewiseError(
        f"delimiter cannot be {quoted(value)}. Use one ASCII character, or one of: {', '.join(DELIMITERS)}."
    )


def _decimal(value: Any) -> str:
    mark = {"point": ".", "comma": ","}.get(str(value).lower(), value)
    if mark not in (".", ","):
        raise SlopewiseError(f"decimal cannot be {quoted(value)}. Use '.' or ','.")
    return str(mark)


def _encoding(value: Any) -> str:
    try:
        io.TextIOWrapper(io.BytesIO(), value)
    except LookupError, TypeError, ValueError:
        raise SlopewiseError(
            f"encoding cannot be {quoted(value)}. Use a name that Python knows, such as utf-8, cp1250 "
            "or shift_jis."
        ) from None
    return str(value)


def _header(value: Any) -> int | None:
    """A line number from 1, or 0 for no header."""
    text = str(value).lower()
    if text in ("true", "yes"):
        return None
    if text in ("false", "no", "none"):
        return 0
    if not text.isdecimal() or int(text) == 0:
        raise SlopewiseError(
            f"header cannot be {quoted(value)}. Use the header's line, counting from 1, or False if "
            "there is none."
        )
    return int(text)


def _footer(value: Any) -> int:
    if not str(value).isdecimal():
        raise SlopewiseError(f"footer cannot be {quoted(value)}. Use a number of lines, 0 or more.")
    return int(value)


def _missing(value: Any) -> tuple[str, ...]:
    marks = value if isinstance(value, list | tuple | set | frozenset) else [value]
    return tuple(str(mark).strip() for mark in marks)


_CHECKS: dict[str, Any] = {
    "delimiter": _delimiter,
    "decimal": _decimal,
    "encoding": _encoding,
    "header": _header,
    "footer": _footer,
    "totals": lambda value: choose("totals", value, ("drop", "keep")),
    "missing": _missing,
    "date_order": lambda value: choose("date_order", value, ("dmy", "mdy", "ymd")),
    "sheet": lambda value: value,
}
