"""Where the table starts in a text file, and what parts its cells.

Every delimiter is tried. The best header is one that has the names the caller needs, and the width of the
rows below it. With no names to go by, it is the row of words just above the first rows of values.
"""

import contextlib
import re
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from slopewise.errors import SlopewiseError
from slopewise.sources.hints import DELIMITERS, SPACES, WIDE_SPACES, Hints, option
from slopewise.sources.names import folded
from slopewise.sources.notation import VALUES, shape
from slopewise.sources.readings import RULER, Reading, Row

SEARCHED_LINES = 1000
_GLANCED_LINES = 12
_MOST_UNITS_ROWS = 12
_BRACKETED = re.compile(r"\(.*\)|\[.*\]")
_NO_READING = re.compile(r"(?i)[-–—x]+|[<>].*|n\.?d\.?")
_SENTINEL = re.compile(r"(?i)\bmissing\b.{0,100}?(?<![\w.])(-9{2,}(?:\.[09]+)?)(?!\.?\d)")


class Layout(NamedTuple):
    delimiter: str
    names: list[str]
    width: int  # Cells in a record. Those past the names are empty.
    shapes: list[str]  # What most of each column's first cells look like.
    above: int  # Lines of text above the header.
    units: bool
    skipped: int  # Lines before the first row.
    matched: int  # How many of the caller's names the header has.
    sentinel: str  # The number, if any, that the lines above the header name as the mark of a missing cell.


class _Score(NamedTuple):
    """What speaks for a header, the weightiest first. Ties go to the earlier delimiter and line."""

    values: float  # Counts only where there is no header to judge.
    named_and_fits: bool
    named_outside_prose: bool
    matched: int
    plausible: bool
    makes_columns: bool
    unspaced: bool
    unspaced_values: float
    aligned_rows: int
    likeliest: bool
    complete: bool


def _score(
    reading: Reading, header: Row, likeliest: bool, wanted: set[str], line: int | None, most: int
) -> _Score:
    matched, fits = len(wanted & set(map(folded, header.cells))), reading.fits(header)
    return _Score(
        values=reading.share_of_values if line == 0 else 0,
        named_and_fits=matched > 0 and fits,
        named_outside_prose=matched > 0 and not reading.spaced,
        matched=matched,
        plausible=fits and (line is not None or reading.is_plausible(header)),
        makes_columns=reading.width > 1 and 2 * reading.support >= most,
        unspaced=not reading.spaced,
        unspaced_values=0 if reading.spaced else reading.share_of_values,
        aligned_rows=reading.support,
        likeliest=likeliest,
        complete=header.extent >= reading.extent,
    )


def find_layout(lines: list[str], names: Sequence[str], hints: Hints, label: str) -> Layout:
    """The layout of a file that starts with these lines. In a tidy file, a few of them settle it."""
    if len(lines) > 2 * _GLANCED_LINES:
        with contextlib.suppress(SlopewiseError):
            layout = _search(lines[:_GLANCED_LINES], names, hints, label)
            if layout.matched == len(set(map(folded, names))) and _is_tidy(layout, lines):
                return layout
    return _search(lines, names, hints, label)


def _is_tidy(layout: Layout, lines: list[str]) -> bool:
    """Whether the first line names every column, with values below it and rows of its width throughout."""
    if layout.skipped != 1 or layout.delimiter in (SPACES, WIDE_SPACES) or layout.width != len(layout.names):
        return False
    counts = [line.count(layout.delimiter) for line in lines]
    is_even = counts[0] == layout.width - 1 > 0 and counts.count(counts[0]) > 0.9 * len(lines)
    return is_even and "number" in layout.shapes and "empty" not in layout.shapes


def _search(lines: list[str], names: Sequence[str], hints: Hints, label: str) -> Layout:
    delimiters = [hints.delimiter] if hints.delimiter else list(DELIMITERS.values())
    if declared := re.fullmatch(r'"?sep=([ -~\t])"?[,;\t]*\s*', lines[0] if lines else "", re.IGNORECASE):
        delimiters, lines = [hints.delimiter or declared[1]], ["\n", *lines[1:]]
    text, wanted = "".join(lines), set(map(folded, names)) - {""}
    readings = [Reading(lines, mark) for mark in delimiters if mark == delimiters[0] or mark in text]
    # Prose has spaces too, so they count as a delimiter only when they make rows of one width.
    readings[1:] = [r for r in readings[1:] if not r.spaced or (r.width > 1 and r.support > 1)]
    most = max((reading.support for reading in readings if reading.width > 1), default=0)
    wanted = set() if hints.header == 0 else wanted
    scored = [
        (_score(reading, header, likeliest, wanted, hints.header, most), reading, header)
        for reading in readings
        for header, likeliest in reading.headers(wanted, hints.header)
    ]
    if not scored:
        where = f"line {hints.header} of {label}" if hints.header else label
        raise SlopewiseError(
            f"There is no table in {where}: it is empty. Check that it is the one you meant."
        )
    score, reading, header = max(scored, key=lambda candidate: candidate[0])
    if hints.header is None and not score.matched and not score.plausible and header.has_values:
        raise SlopewiseError(
            f"Found no column names in {label}: line {header.start + 1} looks like data. If there is "
            f"no header, use {option('header', 'False')}, and the columns are x1, x2, ... Or else "
            "give the header's line there."
        )
    return _layout(reading, header, score.matched)


def _layout(reading: Reading, header: Row, matched: int) -> Layout:
    body, names = reading.below(header), list(header.cells)
    filled = max([header.extent, *(row.extent for row in reading.table if len(row.cells) == len(names))])
    names = names[:filled]
    lengths = Counter(len(row.cells) for row in body if row.extent <= len(names) <= len(row.cells))
    width = lengths.most_common(1)[0][0] if lengths else len(names)
    shapes = reading.shapes_below(header, len(names))
    skipped, units = header.end, False
    for count, row in enumerate(body[:_MOST_UNITS_ROWS] if header.end > header.start else [], 1):
        if _is_units(row, [other for other in body[count:] if other.has_values], shapes):
            skipped, units = row.end, True
        elif shapes[0] not in VALUES or shape(row.cells[0]) != "word":  # Details may lie among the units.
            break
    for row in [row for row in reading.rows if row.start == skipped and row.comment]:
        if len(row.cells) == len(names) and _is_units(row, body, shapes):
            skipped, units = row.end, True
    while skipped < len(reading.lines) and RULER.fullmatch(re.sub(r"[,;\s]", "", reading.lines[skipped])):
        skipped += 1
    above = sum(row.end - row.start for row in reading.rows if row.start < header.start)
    sentinel = _SENTINEL.search("".join(line[:400] for line in reading.lines[: header.start]))
    return Layout(
        reading.delimiter,
        names,
        width,
        shapes,
        above,
        units,
        skipped,
        matched,
        sentinel[1] if sentinel else "",
    )


def _is_units(row: Row, body: list[Row], shapes: list[str]) -> bool:
    """Words where the columns have values, and no sign of being an observation with one bad cell."""
    pairs = list(zip(row.cells, shapes, strict=False))
    under_values = [(cell, shape(cell), usual) for cell, usual in pairs if usual in VALUES]
    words = [cell for cell, found, _ in under_values if found in ("word", "quantity", "date")]
    words = [cell for cell in words if not _NO_READING.fullmatch(cell)]
    if not words or not body or any(found == usual for _, found, usual in under_values):
        return False
    recurs = any(
        (cell in words or (cell and usual == "word"))
        and any(other.cells[place : place + 1] == [cell] for other in body)
        for place, (cell, usual) in enumerate(pairs)
    )
    labelled = any(cell not in ("", "-") for cell, usual in pairs if usual == "word")
    return any(map(_BRACKETED.fullmatch, words)) or (
        not recurs and (len(words) > 1 or (not labelled and len(shapes) > 1))
    )
