"""What a column of text holds, and how it is written, judged from its cells."""

import contextlib
import functools
import re
from collections import Counter
from collections.abc import Iterable, Mapping
from typing import NamedTuple

from slopewise.sources.base import Kind
from slopewise.sources.dates import date_orders
from slopewise.sources.hints import Hints
from slopewise.sources.numerals import Numeral, numeral

_MISSING = r"""na n/a n.a. n.a nan -nan null <na> nat \n ? . .. ... … : *** **** ***** --- [x] [c] [z]
#n/a #na #div/0! #value! #ref! #name? #num! #null! #spill! #calc! #error! err:502
#nv #wert! #zahl! #bezug! #valeur! #n/d #n/b #¡div/0! #¡valor!"""
MISSING_MARKS = frozenset(["", *_MISSING.split()])
TRUTHS = {"true": "True", "false": "False"}
_DIGIT = re.compile("[0-9]")

Cells = Mapping[str, int]  # How often each cell occurs.


class Conventions(NamedTuple):
    """What holds for a whole table."""

    hints: Hints = Hints()
    typed: bool = True  # The format has number types and nulls of its own, so its text is meant as text.
    # The decimal mark for a cell such as 1.234 or 1,234, by its mark.
    assumed: Mapping[str, str] = {".": "."}
    sentinel: str = ""  # A number that the file itself declares to stand for a missing cell.

    def marks(self, kind: Kind | None) -> frozenset[str]:
        """What stands for a missing cell: in lower case, unless the column is text."""
        if kind in (Kind.TEXT, None):
            usual = () if self.typed else ("NA",)
            return frozenset(["", *(usual if self.hints.missing is None else self.hints.missing)])
        if self.hints.missing is None:
            return MISSING_MARKS
        return frozenset(["", *map(str.lower, self.hints.missing)])

    def sentinels(self) -> list[float]:
        """The missing marks that are numbers, such as -999."""
        found = []
        for mark in [self.sentinel] if self.hints.missing is None else self.hints.missing:
            with contextlib.suppress(ValueError):
                found.append(float(mark.replace(",", ".")))
        return found


class Notation(NamedTuple):
    conventions: Conventions
    kind: Kind | None = None  # None while every cell seen is missing.
    decimal: str = ""  # Empty while no cell settles it.
    unit: tuple[str, str] = ("", "")
    order: str = ""  # Of day, month and year; empty while no cell settles it.
    doubt: str = ""  # A cell that reads two ways, with nothing to decide between them.

    @property
    def settled(self) -> bool:
        return self.kind is not None and not self.doubt


def infer(cells: Cells, conventions: Conventions) -> Notation:
    marks = conventions.marks(Kind.NUMBER)
    present: Counter[str] = Counter()
    for cell, count in cells.items():
        if (cell := cell.strip()).lower() not in marks:
            present[cell] += count
    if not present:
        return Notation(conventions)
    if all(cell.lower() in TRUTHS for cell in present):
        return Notation(conventions, Kind.BOOLEAN)
    if _DIGIT.search("".join(present)):
        numerals = {cell: found for cell in present if (found := numeral(cell))}
        if _mostly(numerals, present) and not _are_codes(numerals, present, cells, conventions):
            return _of_numbers(numerals, conventions)
        dates = {cell: orders for cell in present if (orders := date_orders(cell)) is not None}
        if _mostly(dates, present) and not (len(dates) > 1 and all(map(_spans_two_years, dates))):
            return _of_dates(dates, conventions)
    return Notation(conventions, Kind.TEXT)


def settle(notation: Notation, more: Iterable[Cells]) -> Notation:
    """Reads on while the column is blank, or could be read two ways."""
    batches = iter(more)
    while not notation.settled and (cells := next(batches, None)) is not None:
        later = infer(cells, notation.conventions)
        if notation.kind is None or (later.kind is notation.kind and (later.decimal or later.order)):
            notation = later
    return notation


def _mostly(some: Mapping[str, object], present: Cells) -> bool:
    """Most cells are among these, or most distinct ones are: measurements, with many an 'ND' between."""
    return 2 * sum(present[cell] for cell in some) > sum(present.values()) or (
        len(some) > 10 and 2 * len(some) > len(present)
    )


def _spans_two_years(cell: str) -> bool:
    """A season or a fiscal year, such as 2008-09."""
    return len(cell) == 7 and cell[:4].isdecimal() and cell[5:] == str(int(cell[:4]) + 1)[2:]


def _are_codes(
    numerals: Mapping[str, Numeral], present: Cells, cells: Cells, conventions: Conventions
) -> bool:
    """Whether cells that look like numbers are the names of categories."""
    few = len(present) <= 50 and 2 * len(present) <= sum(present.values())
    units = Counter(found.unit for cell, found in numerals.items() if cell != "0")
    if units and 2 * units["", ""] <= units.total():  # 1st, 2nd, 3rd; or 10mg, 20mg, placebo.
        return (len(units) > 1 or len(numerals) < len(present)) and (few or len(present) <= 4)
    if conventions.typed and len(numerals) == sum(bool(cell.strip()) for cell in cells):
        return few or all(cell.lstrip("-").isdecimal() for cell in numerals)
    return False


def _of_numbers(numerals: Mapping[str, Numeral], conventions: Conventions) -> Notation:
    unit = Counter(found.unit for found in numerals.values()).most_common(1)[0][0]
    votes = Counter(found.decimals for found in numerals.values() if len(found.decimals) == 1)
    decimal = conventions.hints.decimal or (votes.most_common(1)[0][0] if votes else "")
    doubt = ""
    if not decimal and (marked := {found.mark: cell for cell, found in numerals.items() if found.mark}):
        assumed = {conventions.assumed.get(mark, "") for mark in marked}
        decimal = assumed.pop() if len(assumed) == 1 else ""
        doubt = "" if decimal else min(marked.values())
    return Notation(conventions, Kind.NUMBER, decimal, unit, doubt=doubt)


def _of_dates(dates: Mapping[str, tuple[str, ...]], conventions: Conventions) -> Notation:
    votes = Counter(orders[0] for orders in dates.values() if len(orders) == 1)
    order = conventions.hints.date_order or (votes.most_common(1)[0][0] if votes else "")
    doubt = "" if order else next((cell for cell, orders in dates.items() if orders), "")
    return Notation(conventions, Kind.DATE, order=order, doubt=doubt)


def infer_table(columns: list[Cells], hints: Hints, delimiter: str, sentinel: str) -> list[Notation]:
    """A text file's columns. Where one has only numbers such as 1.234, the others say what the mark means."""
    alone = [infer(cells, Conventions(hints, False, {})) for cells in columns]
    proven = {notation.decimal for notation in alone} - {""}
    assumed = {",": {".": ".", ",": "."}, ";": {",": ","}}.get(delimiter, {".": "."})
    if proven == {","} and delimiter == ",":
        assumed = {",": ","}
    elif len(proven) == 1:
        assumed = dict.fromkeys(".,", proven.pop())
    conventions = Conventions(hints, False, assumed, sentinel)
    return [
        infer(cells, conventions) if notation.doubt else notation._replace(conventions=conventions)
        for cells, notation in zip(columns, alone, strict=True)
    ]


@functools.lru_cache(maxsize=4096)
def shape(cell: str) -> str:
    """What a trimmed cell looks like on its own: empty, missing, number, quantity, date or word."""
    if cell.lower() in MISSING_MARKS:
        return "missing" if cell else "empty"
    if found := numeral(cell):
        return "quantity" if any(found.unit) else "number"
    return "word" if date_orders(cell) is None else "date"


VALUES = ("number", "quantity", "date")
