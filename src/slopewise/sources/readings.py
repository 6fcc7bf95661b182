"""A file's first lines as one delimiter splits them, and the rows that may be its header."""

import contextlib
import csv
import functools
import itertools
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from slopewise.sources.arrays import numbered_names
from slopewise.sources.hints import SPACES, WIDE_SPACES
from slopewise.sources.names import folded
from slopewise.sources.notation import VALUES, shape
from slopewise.sources.records import split

_JUDGED_ROWS = 40
_COMMENT = re.compile(r"\s*(#+|//|%)(\s|$)|##|#(?=[^,;\t|]*$).*[a-z] ")
_NAMES_MARK = re.compile(r"^\s*(#+|//|%(?=\s)|\w+:(?=  ))\s*")
RULER = re.compile(r"(?=[-=_+|: ]+$).*?[-=_]{2}.*")
_UNIT = re.compile(r"\(.*\)|\[.*\]|[-%]|°.?|deg[CFT]?|[kmµ]?[gm]/[a-zL]{1,3}[23²³]?|[kmµ][gmsVW]|[hkM]Pa")
_YEAR = re.compile(r"(1[89]|20)\d\d")


class Row(NamedTuple):
    start: int  # Lines before it.
    end: int
    cells: list[str]
    comment: bool

    @property
    def extent(self) -> int:
        """Its cells up to the last that is filled."""
        count = len(self.cells)
        while count and not self.cells[count - 1]:
            count -= 1
        return count

    @property
    def filled(self) -> int:
        return sum(map(bool, self.cells))

    @property
    def has_values(self) -> bool:
        return any(shape(cell) in ("number", "date", "missing") for cell in self.cells) or all(
            shape(cell) == "quantity" for cell in self.cells[1:] or self.cells
        )


def _bare(cells: list[str]) -> list[str]:
    cells = list(map(str.strip, cells))
    if "'" not in "".join(cells):
        return cells
    return [cell[1:-1] if len(cell) > 2 and cell[0] == cell[-1] == "'" else cell for cell in cells]


def _may_be_units(cells: list[str]) -> bool:
    return len(set(cells)) < len(cells) or any(map(_UNIT.fullmatch, cells))


def is_comment(line: str) -> bool:
    return bool(_COMMENT.match(line))


class Reading:
    """The first lines under one delimiter."""

    def __init__(self, lines: list[str], delimiter: str) -> None:
        self.lines, self.delimiter = lines, delimiter
        self.spaced = delimiter in (SPACES, WIDE_SPACES)
        self.rows: list[Row] = []
        self._shapes: dict[tuple[int, int], list[str]] = {}
        start = 0
        comments = list(map(is_comment, lines))
        plain = ("\n" if comment else line for line, comment in zip(lines, comments, strict=True))
        with contextlib.suppress(csv.Error):
            for end, cells in split(plain, delimiter):
                comment = comments[start]
                cells = next(split([lines[start]], delimiter))[1] if comment else cells
                row = Row(start, end, _bare(cells), comment)
                if any(row.cells) and not RULER.fullmatch("".join(row.cells)):
                    self.rows.append(row)
                start = end
        self.table = [row for row in self.rows if not row.comment]
        counts = Counter(len(row.cells) for row in self.table)
        self.width = max(counts, key=lambda width: counts[width] * min(width, 3) ** 2, default=1)
        self.support = counts[self.width]
        extents = sorted(row.extent for row in self.table if len(row.cells) == self.width)
        self.extent = extents[len(extents) // 2] if extents else 1

    def below(self, header: Row) -> list[Row]:
        return [row for row in self.table if row.start > header.start][:_JUDGED_ROWS]

    def shapes_below(self, header: Row, width: int) -> list[str]:
        if (key := (header.start, width)) not in self._shapes:
            self._shapes[key] = column_shapes(self.below(header), width)
        return self._shapes[key]

    def as_header(self, row: Row) -> Iterator[Row]:
        """The row, as it is and without the mark, such as #, that some programs put before the names."""
        if _NAMES_MARK.match(line := self.lines[row.start]):
            cells = next(split([_NAMES_MARK.sub("", line)], self.delimiter), (0, [""]))[1]
            yield self._with_row_names(row._replace(cells=_bare(cells)))
        yield self._with_row_names(row)

    def _with_row_names(self, header: Row) -> Row:
        """R and pandas may leave out the header cell above the row names."""
        if len(header.cells) + 1 != self.extent:
            return header
        body = [row for row in self.below(header) if len(row.cells) == self.width]
        first = [row.cells[0] for row in body]
        if not len(set(first)) == len(first) > 2:
            return header
        quoted = all(self.lines[row.start][0] == '"' for row in (header, *body))
        counted = first in ([str(n + start) for n in range(len(first))] for start in (0, 1))
        shapes = column_shapes(body, self.extent)
        named = (shapes[0] == "word" or all(map(str.isdecimal, first))) and shapes[-1] in VALUES
        # Between commas, the extra cell may well come of a decimal comma.
        if quoted or ((counted or named) and self.delimiter != ","):
            return header._replace(cells=["", *header.cells])
        return header

    def fits(self, header: Row) -> bool:
        if self.spaced:
            return len(header.cells) == self.width
        return header.extent >= self.extent or (len(header.cells) == self.width and header.extent > 1)

    def likeliest(self) -> Row | None:
        """The header, going by the shape of the rows alone."""
        words: list[Row] = []
        full = [row for row in self.table if row.extent >= self.extent and self.fits(row)]
        data = None
        for row, following in zip(full[:200], [*full[1:], None], strict=False):
            if not row.has_values:
                fresh = words and words[-1].end < row.start and row.filled >= words[0].filled
                words = [row] if fresh and row.cells != words[0].cells else [*words, row]
            elif following is None or following.has_values:
                data = row
                break
        if data is None:
            return next(iter(full), None)
        if words := [row for row in words if not row.cells[0].endswith(":")]:
            return max(words, key=lambda row: row.filled)
        if header := self._names_above(data):
            above = self._names_above(header) if _may_be_units(header.cells) else None
            return above if above and not _may_be_units(above.cells) else header
        return data

    def _names_above(self, row: Row) -> Row | None:
        """The line just above a row, even a comment, if it has a word for each column."""
        headers = (each for other in self.rows if other.end == row.start for each in self.as_header(other))
        return next(
            (h for h in headers if h.extent >= self.extent and self.fits(h) and not h.has_values), None
        )

    def is_plausible(self, header: Row) -> bool:
        """Whether it differs in kind from the rows below, as names do."""
        shapes = self.shapes_below(header, len(header.cells))
        pairs = [(cell, usual) for cell, usual in zip(header.cells, shapes, strict=True) if usual in VALUES]
        if not pairs:
            return self.width > 1
        years = len(pairs) > 1 and all(_YEAR.fullmatch(cell) for cell, _ in pairs)
        return years or any(shape(cell) not in (usual, "missing", "empty") for cell, usual in pairs)

    def headers(self, wanted: set[str], line: int | None) -> Iterator[tuple[Row, bool]]:
        """The rows that may be the header, and whether each is the likeliest by shape."""
        if line == 0:
            body = (
                row
                for row in self.table
                if len(row.cells) == self.width and (row.extent > 1 or row.has_values)
            )
            first = next(body, None)
            if first:
                yield Row(first.start, first.start, list(numbered_names(self.extent_at_most())), False), True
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

    @functools.cached_property
    def share_of_values(self) -> float:
        """Of its columns. A wrong delimiter leaves numbers joined to their neighbours."""
        rows = [row for row in self.table if len(row.cells) == self.width]
        shapes = column_shapes(rows[len(rows) // 2 :][:10], self.extent)
        return sum(usual in VALUES for usual in shapes) / len(shapes)

    def extent_at_most(self) -> int:
        return max(row.extent for row in self.table if len(row.cells) == self.width)


def column_shapes(rows: Sequence[Row], width: int) -> list[str]:
    valued = [row for row in rows if row.has_values]  # In a short table, notes could outnumber them.
    rows, shapes = valued if 3 * len(valued) >= len(rows) else rows, []
    for position in range(width):
        seen = Counter(shape(row.cells[position]) for row in reversed(rows) if position < len(row.cells))
        shapes.append(next((s for s, _ in seen.most_common() if s not in ("empty", "missing")), "empty"))
    return shapes
