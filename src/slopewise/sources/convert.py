"""A column's values become the numbers or the labels that a request asks for."""

from __future__ import annotations

import re
import unicodedata
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from slopewise.errors import SlopewiseError, quoted
from slopewise.sources.base import Floats, Kind, Labels
from slopewise.sources.dates import read_days
from slopewise.sources.hints import option
from slopewise.sources.labels import factorise_array, label_of, relabelled
from slopewise.sources.notation import TRUTHS, Cells, Notation, infer
from slopewise.sources.numerals import read_dressed, read_plain
from slopewise.sources.vectors import Values

if TYPE_CHECKING:
    import polars as pl

_DAY = np.timedelta64(1, "D")
DAY_MICROSECONDS = 86_400_000_000
_FINE_DAYS = 2**16
_ZERO_FRACTION = re.compile(r"[.,]00?\x00")
_ENDS_IN_ZERO = re.compile(r"[0-9]+[.,][0-9]+0")
_WHOLE_WITH_ZEROS = re.compile(r"(-?[0-9]+)[.,]00?")


class UnreadableCell(Exception):
    """Raised with a place in the block. The source, which knows more, turns it into a refusal."""

    def __init__(self, index: int, cell: str, notation: Notation) -> None:
        self.index, self.cell, self.notation = index, cell, notation

    def refusal(self, name: str, locate: Callable[[int], str]) -> SlopewiseError:
        notation, column = self.notation, f"Column {quoted(name)}"
        if notation.doubt and notation.kind is Kind.DATE:
            return SlopewiseError(
                f"{column} has dates such as {quoted(notation.doubt)}, and all of them read both day "
                f"first and month first. Say which with {option('date_order', repr('dmy'))} or 'mdy'."
            )
        if notation.doubt:
            return SlopewiseError(
                f"{column} has numbers such as {quoted(notation.doubt)}, whose mark may be for "
                f"decimals or for thousands. Name the decimal mark, '.' or ',', with {option('decimal')}."
            )
        content = {Kind.DATE: "dates", Kind.BOOLEAN: "True and False"}.get(
            notation.kind or Kind.TEXT, "numbers"
        )
        if any(notation.unit):
            content += f" in {quoted(''.join(notation.unit))}"
        elif notation.decimal == ",":
            content += " with decimal commas"
        spelt = name if name.isidentifier() else f"`{name}`"
        declare = "" if notation.conventions.typed else f" mark it as missing with {option('missing')},"
        return SlopewiseError(
            f"{column} should hold {content}, but {locate(self.index)} has {quoted(self.cell)}. "
            f"Correct the cell,{declare} or fit C({spelt}) to treat the column as categories."
        )


def counted_cells(labels: Labels) -> Cells:
    counts = np.bincount(labels.codes + 1, minlength=len(labels.levels) + 1)[1:].tolist()
    return {level: count for level, count in zip(labels.levels, counts, strict=True) if count}


def as_numbers(values: Values | pl.Series, notation: Notation) -> NDArray[Any]:
    """The values are text where they are labels or a series."""
    numbers = _from_array(values) if isinstance(values, np.ndarray) else _from_text(values, notation)
    conventions = notation.conventions
    if (conventions.hints.missing or conventions.sentinel) and (sentinels := conventions.sentinels()):
        return np.where(np.isin(numbers, sentinels), np.nan, numbers)
    return numbers


def _from_array(values: NDArray[Any]) -> NDArray[Any]:
    if type(values) is not np.ndarray:
        plain = _from_array(np.asarray(values))
        return np.where(np.ma.getmaskarray(values), np.nan, plain) if np.ma.is_masked(values) else plain
    dtype = values.dtype
    if dtype.kind == "b":
        return values.view(np.uint8)
    if dtype.kind == "M":
        return np.asarray((values - np.datetime64(0, "D")) / _DAY)
    if dtype.kind == "m":
        return np.asarray(values / _DAY)
    return values if dtype.isnative and dtype.char not in "eg" else values.astype(np.float64)


def _from_text(values: Labels | pl.Series, notation: Notation) -> Floats:
    import polars as pl

    text = pl.Series([*values.levels, None], dtype=pl.String) if isinstance(values, Labels) else values
    numbers, stray, notation = read_text(text, notation)
    if isinstance(values, Labels):
        numbers, stray = numbers[values.codes], stray[values.codes]
    if stray.any():
        index = int(stray.argmax())
        cell = values.levels[values.codes[index]] if isinstance(values, Labels) else text[index]
        raise UnreadableCell(index, cell, notation)
    return numbers


def read_text(text: pl.Series, notation: Notation) -> tuple[Floats, NDArray[np.bool_], Notation]:
    """The numbers, which cells are neither numbers nor missing, and the notation that they were read by."""
    import polars as pl

    if notation.kind in (None, Kind.TEXT) or not (notation.decimal or notation.order or notation.doubt):
        notation = _sharpened(notation, text)
    decimal = notation.decimal or "."
    if notation.doubt:
        numbers = pl.repeat(None, len(text), dtype=pl.Float64, eager=True)
    elif notation.kind is Kind.DATE:
        numbers = read_days(text.str.strip_chars(), notation.order or "dmy")
    elif notation.kind is Kind.BOOLEAN:
        truths = {"true": 1.0, "false": 0.0, "1": 1.0, "0": 0.0}
        words = text.str.strip_chars().str.to_lowercase()
        numbers = words.replace_strict(truths, default=None, return_dtype=pl.Float64)
    elif any(notation.unit):
        numbers = read_dressed(text, decimal, notation.unit)
    else:
        numbers = read_plain(text, decimal)
    stray = np.zeros(len(text), bool)
    if numbers.null_count() > text.null_count():
        places = (numbers.is_null() & text.is_not_null()).arg_true()
        words = text.gather(places).str.strip_chars().str.to_lowercase()
        places = places.filter(~words.is_in(list(notation.conventions.marks(Kind.NUMBER))))
        if len(places) and notation.kind is Kind.NUMBER and not notation.doubt:
            dressed = read_dressed(text.gather(places), decimal, notation.unit)
            numbers, places = numbers.scatter(places, dressed), places.filter(dressed.is_null())
        stray[places.to_numpy()] = True
    return numbers.to_numpy(), stray, notation


def _sharpened(notation: Notation, text: pl.Series) -> Notation:
    """The notation, with what it left open decided by these cells."""
    if notation.kind is Kind.BOOLEAN:
        return notation
    if notation.kind is Kind.NUMBER:
        text = text.filter(text.str.contains("[0-9][.,]|[.,][0-9]"))
    elif notation.kind is Kind.DATE:
        text = text.filter(~text.str.contains("^[0-9]{4}"))
    distinct = text.drop_nulls().unique(maintain_order=True)
    cells = dict.fromkeys(distinct.gather_every(len(distinct) // 2000 + 1).to_list(), 1)
    found = infer(cells, notation.conventions._replace(typed=False))._replace(
        conventions=notation.conventions
    )
    if notation.kind in (None, Kind.TEXT):
        return found._replace(kind=Kind.NUMBER) if found.kind in (None, Kind.TEXT) else found
    return found._replace(unit=notation.unit) if found.kind is notation.kind else notation


def as_labels(values: Values, notation: Notation, are_ids: bool = False) -> Labels:
    if isinstance(values, Labels):
        return relabelled(values.codes, spelt_levels(values.levels, notation, are_ids))
    codes, levels = factorise_array(_from_array(values) if values.dtype.kind == "m" else values)
    marks = notation.conventions.hints.missing
    return (
        relabelled(codes, [None if level in marks else level for level in levels])
        if marks
        else Labels(codes, levels)
    )


def spelt_levels(cells: tuple[str, ...], notation: Notation, are_ids: bool = False) -> list[str | None]:
    """Each cell as the level that every source would give it, or None where it is missing."""
    kind, marks = notation.kind, notation.conventions.marks(notation.kind)
    levels = list(map(str.strip, cells))
    joined = "\0".join([*levels, ""])  # One search of them all usually shows that none needs work.
    if joined.count("\0") > len(levels):  # Fixed-width exports pad with them.
        return spelt_levels(tuple(level.replace("\0", " ") for level in levels), notation, are_ids)
    if "\r" in joined or not unicodedata.is_normalized("NFC", joined):
        levels = [unicodedata.normalize("NFC", level.replace("\r\n", "\n")) for level in levels]
    if kind in (Kind.TEXT, None):
        if marks.isdisjoint(levels) and not _ZERO_FRACTION.search(joined):
            return list(levels)
        return [None if level in marks else _without_zeros(level) for level in levels]
    spelt = [None if level.lower() in marks else level for level in levels]
    if kind is Kind.BOOLEAN:
        return [level and TRUTHS.get(level.lower(), level) for level in spelt]
    # Bare digits stay as they are: 007 is not 7, and a long id does not survive being a float.
    places = [place for place, level in enumerate(spelt) if level and not level.isdecimal()]
    if places and not any(notation.unit):
        import polars as pl

        numbers = read_text(pl.Series([levels[place] for place in places]), notation)[0]
        values = (
            microseconds(np.nan_to_num(numbers)).view("M8[us]") if kind is Kind.DATE else numbers.tolist()
        )
        for place, number, value in zip(places, numbers.tolist(), values, strict=True):
            if not abs(number) < 2**53:
                spelt[place] = _without_zeros(levels[place])
            elif are_ids and number % 1 and _ENDS_IN_ZERO.fullmatch(levels[place]):
                spelt[place] = levels[place].replace(",", ".")
            else:
                spelt[place] = label_of(value)
    return spelt


def microseconds(days: NDArray[Any]) -> NDArray[np.int64]:
    """Since 1970. Far from then a count of days holds only milliseconds, and the rest is rounding."""
    whole, grain = np.floor(days), np.where(np.abs(days) < _FINE_DAYS, 1, 1000)
    within = np.rint((days - whole) * (DAY_MICROSECONDS // grain)).astype(np.int64) * grain
    return np.asarray(whole.astype(np.int64) * DAY_MICROSECONDS + within)


def _without_zeros(level: str) -> str:
    return match[1] if (match := _WHOLE_WITH_ZEROS.fullmatch(level)) else level
