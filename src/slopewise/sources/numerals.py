"""Numbers as people write them. The patterns are in the syntax that Python and Polars share."""

from __future__ import annotations

import functools
import re
from typing import TYPE_CHECKING, NamedTuple

if TYPE_CHECKING:
    import polars as pl

_SPACES = " \u00a0\u2009\u202f"
_MINUSES = "−–‐‑－"
_WIDE = dict(zip("０１２３４５６７８９．，＋％", "0123456789.,+%", strict=True))
_SIGN = f"[-+{_MINUSES}]?"
_GAP = f"[{_SPACES}]*"
_CURRENCY = "(?:[A-Z]{0,2}[$€£¥₹₩₽₺₪₫₱฿]|(?:USD|EUR|GBP|CHF|JPY|CAD|AUD|INR|SEK|NOK|DKK|kr|Rs|Fr)\\.? )"
_UNIT = "(?:[^\\W\\d_]|[%‰°$€£¥₹₽₺])(?:[^\\W\\d_]|[%°·²³$€£.]| ?/ ?){0,15}(?:(?:\\^|(?<=[mnst]))[23])?"
# Accounting formats write -$5 as $(5), and $0 as $-.
_SIGN_OUTSIDE = f"^ *({_CURRENCY}) *\\("
_NIL = f"^ *(?:({_CURRENCY}) *-|-{_GAP}({_CURRENCY})) *$"


class Numeral(NamedTuple):
    decimals: str  # The decimal marks under which it is a number: ".", "," or both.
    mark: str  # The "." or "," in it, if it has one but reads both ways.
    unit: tuple[str, str]  # Before and after the digits.


def _digits(decimal: str) -> str:
    group = "," if decimal == "." else "."
    grouped = f"[1-9][0-9]{{0,2}}(?:(?:[{group}][0-9]{{3}})+|(?:[{_SPACES}'’][0-9]{{3}})+)"
    lakhs = "|[1-9][0-9]?(?:,[0-9]{2})+,[0-9]{3}" if decimal == "." else ""
    whole = f"(?:{grouped}{lakhs}|[0-9]+)"
    return f"(?:{whole}(?:[{decimal}][0-9]*)?|[{decimal}][0-9]+)(?:[eE]{_SIGN}[0-9]+|[dD][-+][0-9]+)?"


def _cell(decimal: str, before: str, after: str) -> str:
    return f"{_SIGN}{_GAP}{before}{_GAP}{_SIGN}{_digits(decimal)}{_GAP}{after}"


@functools.cache
def _any_unit(decimal: str) -> re.Pattern[str]:
    return re.compile(_cell(decimal, f"({_CURRENCY})?", f"({_UNIT})?"))


_PLAIN = re.compile(r"[-+]?[0-9]*(\.[0-9]+)?([eE][-+]?[0-9]+)?(?<=[0-9])|[-+]?inf(?:inity)?", re.IGNORECASE)
_BARE = ("", "")
_WHOLE, _POINTED = Numeral(".,", "", _BARE), Numeral(".", "", _BARE)


def numeral(cell: str) -> Numeral | None:
    """How a trimmed cell is a number, if it is one."""
    if len(cell) > 400:
        return None
    if (plain := _PLAIN.fullmatch(cell)) and len(plain[1] or "") != 4 and cell[0] not in "eE":
        return _POINTED if plain[1] else _WHOLE
    cell = cell if cell.isascii() else cell.translate(str.maketrans(_WIDE))
    if "-" in cell or "(" in cell:
        cell = re.sub(_SIGN_OUTSIDE, r"(\1", re.sub(_NIL, r"\g<1>0\2", cell))
    cell = cell[1:-1] if cell.startswith("(") and cell.endswith(")") else cell.removesuffix("-")
    found = {decimal: match for decimal in ".," if (match := _any_unit(decimal).fullmatch(cell))}
    if not found:
        return None
    before, after = next(iter(found.values())).groups("")
    mark = re.search("[0-9]([.,])", cell) if len(found) == 2 else None
    return Numeral("".join(found), mark[1] if mark else "", (before.strip(), after))


def read_plain(text: pl.Series, decimal: str) -> pl.Series:
    """The quick reading, which gives null for any cell that needs `read_dressed`."""
    import polars as pl

    first = "".join(text.head(200).drop_nulls())  # Each mending is a pass, so only those that pay are made.
    if " " in first:
        text = text.str.strip_chars(" ")
    if "−" in first:
        text = text.str.replace("−", "-", literal=True)
    if decimal == ",":
        text = text.str.replace(".", "x", literal=True).str.replace(",", ".", literal=True)
    return text.cast(pl.Float64, strict=False)


def read_dressed(text: pl.Series, decimal: str, unit: tuple[str, str]) -> pl.Series:
    """Cells with thousands marks, typographic signs, an accountant's (5) or 5-, or the given unit."""
    import polars as pl

    cell = _cell(decimal, *(pl.escape_regex(part) for part in unit))
    changes = dict.fromkeys([*filter(None, unit), *_SPACES, *"\t.,'’)"], "") | dict.fromkeys(
        _MINUSES + "(", "-"
    )
    changes |= {decimal: "."} | {f"{letter}{sign}": f"e{sign}" for letter in "dD" for sign in "+-"}

    def read(text: pl.Series) -> pl.Series:
        fits = text.str.contains(f"^[{_SPACES}\t]*(?:{cell}|\\({cell}\\)|0)[{_SPACES}\t]*$")
        plain = text.str.replace_many(changes, leftmost=True).cast(pl.Float64, strict=False)
        return plain.set(~fits.fill_null(False), None)

    numbers = read(text)
    places = numbers.is_null().arg_true()
    if len(places := places.filter(text.gather(places).str.contains(".- *$|^ *- |[０-９(]"))):
        rare = text.gather(places).str.replace_many(_WIDE).str.replace(_NIL, "0")
        rare = rare.str.replace(_SIGN_OUTSIDE, "(${1}").str.replace("^(.*)- *$", "-$1")
        numbers.scatter(places, read(rare))
    return numbers
