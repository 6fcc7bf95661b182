"""Where the table starts in a text file, and what parts its cells.

Every delimiter is tried. The best header is one that has the names the caller needs, and the width of the
rows below it. With no names to go by, it is the row of words just above the first rows of values.
"""

import contextlib
import csv
import itertools
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from slopewise.errors import SlopewiseError
from slopewise.sources.arrays import numbered_names
from slopewise.sources.hints import DELIMITERS, SPACES, WIDE_SPACES, Hints, option
from slopewise.sources.names import folded
from slopewise.sources.notation import VALUES, shape
from slopewise.sources.records import split

SEARCHED_LINES = 1000
_JUDGED_ROWS = 40
_MOST_UNITS_ROWS = 12
_COMMENT = re.compile(r"\s*(#+|//|%)(\s|$)|##|#(?=[^,;\t|]*$).*[a-z] ")
_COMMENT_MARK = re.compile(r"^\s*(#+|//|%(?=\s))\s*")
RULER = re.compile(r"(?=[-=_+|: ]+$).*?[-=_]{2}.*")
_BRACKETED = re.compile(r"\(.*\)|\[.*\]")
_YEAR = re.compile(r"(1[89]|20)\d\d")


class Layout(NamedTuple):
    delimiter: str
    names: list[str]
    width: int  # Cells in a record. Those past the names are empty.
    shapes: list[str]  # What most of each column's first cells look like.
    above: int  # Lines of text above the header.
    units: bool
    skipped: int  # Lines before the first row.
    matched: int  # How many of the caller's names the header has.


class _Row(NamedTuple):
    start: int  # Lines before it.
    end: int
    cells: list[str]
    comment: bool

    @property
    def extent(self) -> int:
        """Its cells up to the last that is filled."""
        return next((count for count in range(len(self.cells), 0, -1) if self.cells[count - 1]), 0)

    @property
    def filled(self) -> int:
        return sum(map(bool, self.cells))

    @property
    def has_values(self) -> bool:
        return any(shape(cell) in ("number", "date", "missing") for cell in self.cells) or all(
            shape(cell) == "quantity" for cell in self.cells[1:] or self.cells
        )


def is_comment(line: str) -> bool:
    return bool(_COMMENT.match(line))


class _Reading:
    """The first lines under one delimiter."""

    def __init__(self, lines: list[str], delimiter: str) -> None:
        self.lines, self.delimiter = lines, delimiter
        self.spaced = delimiter in (SPACES, WIDE_SPACES)
        self.rows: list[_Row] = []
        start = 0
        plain = ("\n" if is_comment(line) else line for line in lines)
        with contextlib.suppress(csv.Error):
            for end, cells in split(plain, delimiter):
                comment = is_comment(lines[start])
                cells = next(split([lines[start]], delimiter))[1] if comment else cells
                row = _Row(start, end, [cell.strip() for cell in cells], comment)
                if any(row.cells) and not RULER.fullmatch("".join(row.cells)):
                    self.rows.append(row)
                start = end
        self.table = [row for row in self.rows if not row.comment]
        counts = Counter(len(row.cells) for row in self.table)
        self.width = max(counts, key=lambda width: counts[width] * min(width, 3) ** 2, default=1)
        self.support = counts[self.width]
        extents = sorted(row.extent for row in self.table if len(row.cells) == self.width)
        self.extent = extents[len(extents) // 2] if extents else 1

    def below(self, header: _Row) -> list[_Row]:
        return [row for row in self.table if row.start > header.start][:_JUDGED_ROWS]

    def as_header(self, row: _Row) -> Iterator[_Row]:
        """The row, as it is and without the comment mark that some programs put before the names."""
        if _COMMENT_MARK.match(line := self.lines[row.start]):
            cells = next(split([_COMMENT_MARK.sub("", line)], self.delimiter), (0, [""]))[1]
            yield self._with_row_names(row._replace(cells=[cell.strip() for cell in cells]))
        yield self._with_row_names(row)

    def _with_row_names(self, header: _Row) -> _Row:
        """R and pandas may leave out the header cell above the row names."""
        if len(header.cells) + 1 != self.extent:
            return header
        body = [row for row in self.below(header) if len(row.cells) == self.width]
        first = [row.cells[0] for row in body]
        counted = len(first) > 2 and first in (
            [str(n + start) for n in range(len(first))] for start in (0, 1)
        )
        quoted = len(set(first)) == len(first) > 2 and all(
            self.lines[r.start][0] == '"' for r in (header, *body)
        )
        return (
            header._replace(cells=["", *header.cells])
            if quoted or (counted and self.delimiter != ",")
            else header
        )

    def fits(self, header: _Row) -> bool:
        if self.spaced:
            return len(header.cells) == self.width
        return header.extent >= self.extent or (len(header.cells) == self.width and header.extent > 1)

    def likeliest(self) -> _Row | None:
        """The header, going by the shape of the rows alone."""
        words: list[_Row] = []
        full = [row for row in self.table if row.extent >= self.extent and self.fits(row)]
        data = None
        for row, following in zip(full[:200], [*full[1:], None], strict=False):
            if not row.has_values:
                fresh = words and words[-1].end < row.start and row.filled >= words[0].filled
                words = [row] if fresh else [*words, row]
            elif following is None or following.has_values:
                data = row
                break
        if data is None:
            return next(iter(full), None)
        if words := [row for row in words if not row.cells[0].endswith(":")]:
            return max(words, key=lambda row: row.filled)
        for previous in [row for row in self.rows if row.end == data.start]:
            for header in self.as_header(previous):
                if header.extent >= self.extent and self.fits(header) and not header.has_values:
                    return header
        return data

    def is_plausible(self, header: _Row) -> bool:
        """Whether it differs in kind from the rows below, as names do."""
        shapes = _shapes(self.below(header), len(header.cells))
        pairs = [(cell, usual) for cell, usual in zip(header.cells, shapes, strict=True) if usual in VALUES]
        if not pairs:
            return self.width > 1
        years = len(pairs) > 1 and all(_YEAR.fullmatch(cell) for cell, _ in pairs)
        return years or any(shape(cell) not in (usual, "missing", "empty") for cell, usual in pairs)

    def headers(self, wanted: set[str], line: int | None) -> Iterator[tuple[_Row, bool]]:
        """The rows that may be the header, and whether each is the likeliest by shape."""
        if line == 0:
            body = (
                row
                for row in self.table
                if len(row.cells) == self.width and (row.extent > 1 or row.has_values)
            )
            first = next(body, None)
            if first:
                yield _Row(first.start, first.start, list(numbered_names(self.extent_at_most())), False), True
            return
        if line:
            rows = (row for row in self.rows if row.start + 1 == line)
            yield from ((header, True) for row in rows for header in self.as_header(row))
            return
        if likeliest := self.likeliest():
            yield likeliest, True
        texts = ((row, folded(" ".join(row.cells))) for row in self.rows if wanted)
        mentions = (row for row, text in texts if any(name in text for name in wanted))
        named = (h for row in mentions for h in self.as_header(row) if wanted & set(map(folded, h.cells)))
        for header in itertools.islice(named, 20):
            # Inside the table, a name may well be some row's value.
            if (
                not likeliest
                or header.start <= likeliest.start
                or (self.below(header) and self.is_plausible(header))
            ):
                yield header, False

    def share_of_values(self, header: _Row) -> float:
        shapes = _shapes(self.below(header), len(header.cells))
        return sum(usual in VALUES for usual in shapes) / len(shapes)

    def extent_at_most(self) -> int:
        return max(row.extent for row in self.table if len(row.cells) == self.width)


def _shapes(rows: Sequence[_Row], width: int) -> list[str]:
    valued = [row for row in rows if row.has_values]  # In a short table, notes could outnumber them.
    rows, shapes = valued if 3 * len(valued) >= len(rows) else rows, []
    for position in range(width):
        seen = Counter(shape(row.cells[position]) for row in reversed(rows) if position < len(row.cells))
        shapes.append(next((s for s, _ in seen.most_common() if s not in ("empty", "missing")), "empty"))
    return shapes


def find_layout(lines: list[str], names: Sequence[str], hints: Hints, label: str) -> Layout:
    """The layout of a file that starts with these lines."""
    delimiters = [hints.delimiter] if hints.delimiter else list(DELIMITERS.values())
    if declared := re.fullmatch(r'"?sep=([ -~\t])"?[,;\t]*\s*', lines[0] if lines else "", re.IGNORECASE):
        delimiters, lines = [hints.delimiter or declared[1]], ["\n", *lines[1:]]
    text, wanted = "".join(lines), set(map(folded, names)) - {""}
    readings = [_Reading(lines, mark) for mark in delimiters if mark == delimiters[0] or mark in text]
    # Prose has spaces too, so they count as a delimiter only when they make rows of one width.
    readings[1:] = [r for r in readings[1:] if not r.spaced or (r.width > 1 and r.support > 1)]
    most = max((reading.support for reading in readings if reading.width > 1), default=0)
    best: tuple[tuple[float, ...], _Reading, _Row] | None = None
    for reading in readings:
        spaced = reading.spaced
        for header, likeliest in reading.headers(wanted if hints.header != 0 else set(), hints.header):
            matched = len(wanted & set(map(folded, header.cells))) if hints.header != 0 else 0
            fits = reading.fits(header)
            score = (
                reading.share_of_values(header) if hints.header == 0 else 0,
                bool(matched) and fits,
                bool(matched) and not spaced,
                matched,
                fits and (hints.header is not None or reading.is_plausible(header)),
                reading.width > 1 and 2 * reading.support >= most,
                not spaced,
                reading.support * spaced,
                likeliest,
                header.extent >= reading.extent,
            )
            if best is None or score > best[0]:
                best = score, reading, header
    if best is None:
        where = f"line {hints.header} of {label}" if hints.header else label
        raise SlopewiseError(
            f"There is no table in {where}: it is empty. Check that it is the one you meant."
        )
    (_, _, _, matched, plausible, *_), reading, header = best
    if hints.header is None and not matched and not plausible and header.has_values:
        raise SlopewiseError(
            f"Found no column names in {label}: line {header.start + 1} looks like data. If there is "
            f"no header, use {option('header', 'False')}, and the columns are x1, x2, ... Or else "
            "give the header's line there."
        )
    return _layout(reading, header, int(matched))


def _layout(reading: _Reading, header: _Row, matched: int) -> Layout:
    body, names = reading.below(header), list(header.cells)
    filled = max([header.extent, *(row.extent for row in reading.table if len(row.cells) == len(names))])
    names = names[:filled]
    lengths = Counter(len(row.cells) for row in body if row.extent <= len(names) <= len(row.cells))
    width = lengths.most_common(1)[0][0] if lengths else len(names)
    shapes = _shapes(body, len(names))
    skipped, units = header.end, False
    for count, row in enumerate(body[:_MOST_UNITS_ROWS] if header.end > header.start else [], 1):
        if not _is_units(row, [other for other in body[count:] if other.has_values], shapes):
            break
        skipped, units = row.end, True
    while skipped < len(reading.lines) and RULER.fullmatch(re.sub(r"[,;\s]", "", reading.lines[skipped])):
        skipped += 1
    above = sum(row.end - row.start for row in reading.rows if row.start < header.start)
    return Layout(reading.delimiter, names, width, shapes, above, units, skipped, matched)


def _is_units(row: _Row, body: list[_Row], shapes: list[str]) -> bool:
    """Words where the columns have values, and no sign of being an observation with one bad cell."""
    pairs = list(zip(row.cells, shapes, strict=False))
    under_values = [(cell, shape(cell), usual) for cell, usual in pairs if usual in VALUES]
    words = [cell for cell, found, _ in under_values if found in ("word", "quantity", "date")]
    if not words or not body or any(found == usual for _, found, usual in under_values):
        return False
    recurs = any(
        cell and usual == "word" and any(other.cells[place : place + 1] == [cell] for other in body)
        for place, (cell, usual) in enumerate(pairs)
    )
    labelled = any(cell not in ("", "-") for cell, usual in pairs if usual == "word")
    return any(map(_BRACKETED.fullmatch, words)) or (
        not recurs and (len(words) > 1 or (not labelled and len(shapes) > 1))
    )
