"""A text file of delimited cells, read in chunks that are parsed in parallel."""

import functools
import io
import itertools
import re
from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from slopewise.errors import SlopewiseError, counted, listed, quoted
from slopewise.sources import footers
from slopewise.sources.base import Kind
from slopewise.sources.dates import ORDERS
from slopewise.sources.fields import PROBED_ROWS, Field, text_field
from slopewise.sources.hints import DELIMITERS, Hints, option
from slopewise.sources.layout import SEARCHED_LINES, find_layout
from slopewise.sources.names import Header
from slopewise.sources.notation import Cells, Notation, infer_table, settle
from slopewise.sources.parsing import NO_ROWS, Needs, Parser, Rows, without
from slopewise.sources.parts import Part, Piece
from slopewise.sources.records import LONGEST_LINE, Chunk, Records, chunks, regularised, separator, too_long
from slopewise.sources.streams import File, count_lines, decoded, encoding_of, stamp_of
from slopewise.sources.totals import Totals

_TEXT = Needs()
_PROBED_NUMBERS = 12
_QUOTED_NUMBER = re.compile(rb',"[ +-]*[0-9.,]++(?:[eE][+-]?[0-9]+)? *"')
_BARE_NA = re.compile(rb"NA[,\r\n]")


class _Plan(NamedTuple):
    """What a chunk holds besides observations. It is worked out once, and reused by later passes."""

    end: int  # Bytes before the footer.
    dropped: Rows  # Records before that.
    rows: int
    skipped: Counter[str]
    is_checked: bool  # For totals.
    has_line_per_record: bool

    def record(self, row: Any) -> Any:
        return np.delete(np.arange(self.rows + len(self.dropped)), self.dropped)[row]


class _Opening(NamedTuple):
    """The first chunk, as it was read to learn the file's habits."""

    frame: pl.DataFrame
    share: float
    last: bool

    def serves(self, floats: Collection[int], used: Collection[int]) -> bool:
        dtypes = self.frame.dtypes
        return all(isinstance(dtypes[position], pl.Float64) == (position in floats) for position in used)


class DelimitedPart(Part):
    def __init__(self, file: File, names: Sequence[str], hints: Hints) -> None:
        self._file, self._hints, self.label = file, hints, file.label
        self.stamp = stamp_of(file)
        self._encoding = hints.encoding or encoding_of(file)
        self.layout = layout = find_layout(self._first_lines(), names, hints, file.label)
        self.header, self.size = Header(layout.names), self.stamp.size
        self.dtypes = [pl.String()] * len(layout.names)
        self._separator = separator(layout.delimiter)
        self._plans: dict[int, _Plan] = {}
        self._used: set[int] = set()
        self._parser = Parser(layout, self._line)
        self._totals: Totals | None = None

        first = next(self._chunks())
        guess = self._guess(first)
        frame = self._read(first, guess)
        cells = _probes(frame)[: len(layout.names)]
        self._notations = infer_table(cells, hints, self._separator, layout.sentinel)
        self._marks = [self._commonest_mark(*pair) for pair in zip(cells, self._notations, strict=True)]
        for position, mark in guess.floats.items():
            if frame.to_series(position).dtype == pl.Float64:  # The parser has hidden the marks.
                self._marks[position] = mark
        if hints.totals != "keep":  # They can be checked only now that the numbers can be read.
            self._totals = Totals(layout.shapes, self._notations, self.label, hints.totals == "drop")
            # What the first chunk shows holds for the others, which come in any order.
            frame = self._checked(first, frame, self._plans[first.line])
        self._opening: _Opening | None = _Opening(frame, first.share, first.last)

    def _guess(self, first: Chunk) -> Needs:
        """Between commas and outside quotes, a number reads only one way, so it can be parsed at once."""
        if self.layout.delimiter != "," or self._hints.decimal == ",":
            return _TEXT
        numbers = [position for position, usual in enumerate(self.layout.shapes) if usual == "number"]
        if b'"' in first.data:
            if _QUOTED_NUMBER.search(first.data):
                return _TEXT
            if b'\n"' in first.data:  # Such as R's row names, which are numbers in quotes.
                numbers = [position for position in numbers if position > 0]
        has_na = self._hints.missing is None and b"N" in first.data and bool(_BARE_NA.search(first.data))
        return Needs(dict.fromkeys(numbers, "NA" * has_na), is_guess=True)

    def forget(self) -> None:
        self._opening = None

    def _first_lines(self) -> list[str]:
        data, wanted = b"", SEARCHED_LINES + (self._hints.header or 0)
        for read in decoded(self._file, self._encoding):
            if count_lines(data) > 10 + (self._hints.header or 0):
                data = data[: data.rfind(b"\n") + 1]
                break
            data += read.data
            if len(data) - data.rfind(b"\n") > LONGEST_LINE:
                raise too_long(self._file, data.count(b"\n") + 1)
        if data.count(b"\0", 0, 4096) > 8:
            raise SlopewiseError(
                f"{self.label} is not a table in a format that slopewise reads. Save it as CSV, Parquet or "
                f"Excel, or if it is text, name its encoding with {option('encoding')}."
            )
        return [line.decode() for line in itertools.islice(io.BytesIO(data), wanted)]

    def _chunks(self) -> Iterator[Chunk]:
        reads, layout = decoded(self._file, self._encoding), self.layout
        return chunks(self._file, reads, layout.delimiter, layout.width, layout.skipped)

    def field(self, position: int) -> Field:
        if position not in self._used:
            later = (self._read(chunk).to_series(position) for chunk in self._chunks())
            cells = (dict(column.drop_nulls().value_counts(name="n").iter_rows()) for column in later)
            self._notations[position] = settle(self._notations[position], cells)
            self._used.add(position)
        return text_field(self.header.names[position], self._notations[position])

    def pieces(self, numbers: Collection[int], others: Collection[int]) -> Iterator[Piece]:
        plain = [position for position in numbers if position not in others and self._is_plain(position)]
        decimal = max(".,", key=list(map(self._decimal, plain)).count)
        floats = {position: self._marks[position] for position in plain if self._decimal(position) == decimal}
        used = {*numbers, *others, *(self._totals.labelled if self._totals else ())}
        needs = Needs(floats, decimal, bool(others), used if 2 * len(used) < self.layout.width else ())
        rest = self._chunks()
        if (opening := self._opening) and opening.serves(floats, {*numbers, *others}):
            yield Piece(opening.frame.clone, opening.share)
            rest = iter(()) if opening.last else itertools.islice(rest, 1, None)
        for chunk in rest:
            # Any column may show that the last row is a total.
            yield Piece(
                functools.partial(self._read, chunk, needs._replace(only=()) if chunk.last else needs),
                chunk.share,
            )

    def _decimal(self, position: int) -> str:
        notation = self._notations[position]
        return notation.decimal or notation.conventions.assumed.get(".", ",")

    def _is_plain(self, position: int) -> bool:
        notation = self._notations[position]
        return notation.kind is Kind.NUMBER and not (notation.doubt or any(notation.unit))

    @staticmethod
    def _commonest_mark(cells: Cells, notation: Notation) -> str:
        marks = notation.conventions.marks(Kind.NUMBER)
        return max(
            (cell for cell in cells if cell and cell.lower() in marks), key=cells.__getitem__, default=""
        )

    def _read(self, chunk: Chunk, needs: Needs = _TEXT) -> pl.DataFrame:
        """The chunk's observations."""
        data = regularised(chunk, self.layout.delimiter)
        if plan := self._plans.get(chunk.line):
            frame = without(self._parser.parse(data[: plan.end], chunk.line, needs)[0], plan.dropped)
        else:
            skipped = Counter[str]()
            data = data[: self._footer_start(data, skipped)] if chunk.last else data
            frame, suspect = self._parser.parse(data, chunk.line, needs)
            dropped = self._parser.odd_records(data, chunk.line, frame, skipped) if suspect else NO_ROWS
            is_lined = b'"' not in data or count_lines(data) - data.endswith(b"\n") == frame.height
            frame = without(frame, dropped)
            plan = _Plan(len(data), dropped, frame.height, skipped, self._hints.totals == "keep", is_lined)
            self._plans[chunk.line] = plan
        return frame if plan.is_checked else self._checked(chunk, frame, plan)

    def _checked(self, chunk: Chunk, frame: pl.DataFrame, plan: _Plan) -> pl.DataFrame:
        """The chunk's rows without totals, which its plan drops from now on."""
        if not self._totals:
            return frame
        earlier = map(self._read, itertools.takewhile(lambda other: not other.last, self._chunks()))
        is_first = chunk.line == self.layout.skipped + 1
        totals = self._totals.find(frame, None if is_first else earlier, chunk.last)
        if len(totals):
            plan = plan._replace(
                dropped=np.union1d(plan.dropped, plan.record(totals)),
                rows=plan.rows - len(totals),
                skipped=plan.skipped + Counter({"totals row": len(totals)}),
            )
        self._plans[chunk.line] = plan._replace(is_checked=True)
        return without(frame, totals)

    def _footer_start(self, data: bytes, skipped: Counter[str]) -> int:
        records = Records(data, self._separator)
        if self._hints.footer is None:
            kept, skipped["footer line"], skipped["totals row"] = footers.find_footer(
                records, self.layout, self._hints.totals != "keep"
            )
        else:
            filled = int(np.searchsorted(records.starts, len(data.rstrip())))
            kept = max(filled - self._hints.footer, 0)
            skipped["footer line"] = filled - kept
        return int(records.starts[kept]) if kept < len(records) else len(data)

    def _line(self, line: int) -> str:
        return f"line {line} of {self.label}"

    def place(self, row: int) -> str:
        line, left = self.layout.skipped + 1, row
        while (plan := self._plans.get(line)) and plan.is_checked and plan.has_line_per_record:
            if left < plan.rows:
                return self._line(line + plan.record(left))
            if not (records := plan.rows + len(plan.dropped)):
                break
            line, left = line + records, left - plan.rows
        return self._place_by_reading(row)

    def _place_by_reading(self, row: int) -> str:
        for chunk in self._chunks():
            if not (chunk.line in self._plans and self._plans[chunk.line].is_checked):
                self._read(chunk)
            plan = self._plans[chunk.line]
            if row < plan.rows:
                records = Records(regularised(chunk, self.layout.delimiter), self._separator)
                return self._line(chunk.line + records.lines_before(plan.record(row)))
            row -= plan.rows
        return self.label

    def _form(self) -> list[str]:
        name = {mark: f"{name.removesuffix('s')}s" for name, mark in DELIMITERS.items()}.get(
            self.layout.delimiter
        )
        encoding = {"cp1252": "Windows-1252"}.get(self._encoding, self._encoding.upper())
        form = [f"{encoding} text"] * (not encoding.startswith("UTF-8"))
        if self.layout.delimiter != "," and self.layout.width > 1:
            form.append(f"{name or quoted(self.layout.delimiter)} between cells")
        return form

    def notes(self) -> list[str]:
        form = dict.fromkeys(self._form())
        for position in sorted(self._used):
            notation = self._notations[position]
            if notation.decimal == ",":
                form["decimal commas"] = None
            if notation.order:
                form[f"dates {ORDERS[notation.order]}"] = None
            if any(notation.unit):
                form[f"{quoted(self.header.names[position])} in {''.join(notation.unit)}"] = None
        if self.layout.sentinel and self._hints.missing is None:
            form[f"{self.layout.sentinel} as missing"] = None
        counts = sum((plan.skipped for plan in self._plans.values()), Counter[str]())
        if short := counts.pop("short row", 0):
            form[f"missing cells at the end of {counted(short, 'short row')}"] = None
        skipped = [f"{counted(self.layout.above, 'line')} above the table"] * bool(self.layout.above)
        skipped += ["a units row"] * self.layout.units + [
            counted(n, what) for what, n in sorted(counts.items())
        ]
        clauses = [f" with {listed(form)}"] * bool(form) + [f", skipping {listed(skipped)}"] * bool(skipped)
        return [f"Read {self._file.short}{''.join(clauses)}."] if clauses else []


def _probes(frame: pl.DataFrame) -> list[Cells]:
    """Some cells from across each column. A few will do where Polars reads them all as numbers."""
    return [_text_probe(each) if each.dtype == pl.String else _number_probe(each) for each in frame]


def _number_probe(column: pl.Series) -> Cells:
    return {f"{bound:g}": 1 for bound in (column.min(), column.max()) if isinstance(bound, float)}


def _text_probe(column: pl.Series) -> Cells:
    column = column.drop_nulls() if column.has_nulls() else column
    some = column.gather_every(len(column) // PROBED_ROWS + 1)
    step = 1 if some.cast(pl.Float64, strict=False).has_nulls() else len(some) // _PROBED_NUMBERS + 1
    return Counter(some.to_list()[::step])
