"""A text file of delimited cells, read in chunks that are parsed in parallel."""

from __future__ import annotations

import functools
import io
import itertools
from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from os.path import getsize
from typing import NamedTuple

import numpy as np
import polars as pl
from numpy.typing import NDArray

from slopewise.errors import SlopewiseError, counted, listed, quoted
from slopewise.sources import footers
from slopewise.sources.base import Column, Floats, Kind
from slopewise.sources.convert import read_text
from slopewise.sources.dates import ORDERS
from slopewise.sources.fields import PROBED_ROWS, Field
from slopewise.sources.hints import DELIMITERS, Hints, option
from slopewise.sources.layout import RULER, SEARCHED_LINES, find_layout, is_comment
from slopewise.sources.names import Header
from slopewise.sources.notation import VALUES, Cells, Notation, infer_table, settle, shape
from slopewise.sources.parts import Part, Piece
from slopewise.sources.records import LONGEST_LINE, Chunk, Records, chunks, regularised, separator, too_long
from slopewise.sources.streams import File, decoded, encoding_of, first_bytes

_SUMMED_COLUMNS = 20


class _Plan(NamedTuple):
    """What a chunk holds besides observations. It is worked out once, and reused by later passes."""

    end: int  # Bytes before the footer.
    dropped: NDArray[np.intp]  # Records before that.
    rows: int
    skipped: Counter[str]


class DelimitedPart(Part):
    def __init__(self, file: File, names: Sequence[str], hints: Hints) -> None:
        self._file, self._hints, self.label = file, hints, file.label
        self._encoding = hints.encoding or encoding_of(first_bytes(file))
        self.layout = layout = find_layout(self._first_lines(), names, hints, file.label)
        self.header, self.size = Header(layout.names), getsize(file.path)
        self.dtypes = [pl.String()] * len(layout.names)
        self._separator = separator(layout.delimiter)
        self._plans: dict[int, _Plan] = {}
        self._used: set[int] = set()
        self._often_ragged = self._has_subtotals = False
        self._dressed = False  # Its numbers are more than Polars' parser takes, so that is not worth a try.

        first = next(self._chunks())
        self._notations: list[Notation] = []
        cells = [_probe(column) for column in self._read(first, ())[:, : len(layout.names)]]
        self._notations = infer_table(cells, hints, self._separator)
        self._marks = [self._commonest_mark(*pair) for pair in zip(cells, self._notations, strict=True)]
        del self._plans[first.line]  # Totals can be checked only now that the numbers can be read.

    def _first_lines(self) -> list[str]:
        data, wanted = b"", SEARCHED_LINES + (self._hints.header or 0)
        for read in decoded(self._file, self._encoding):
            if data.count(b"\n") > 10 + (self._hints.header or 0):
                data = data[: data.rfind(b"\n") + 1]
                break
            data += read.data
            if len(data) - data.rfind(b"\n") > LONGEST_LINE:
                raise too_long(self._file, data.count(b"\n") + 1)
        if b"\0" in data[:4096]:
            raise SlopewiseError(
                f"{self.label} is not a table in a format that slopewise reads. Save it as CSV, Parquet or "
                f"Excel, or if it is text, name its encoding with {option('encoding')}."
            )
        return [line.decode() for line in itertools.islice(io.BytesIO(data), wanted)]

    def _chunks(self) -> Iterator[Chunk]:
        return chunks(
            self._file, decoded(self._file, self._encoding), self.layout.delimiter, self.layout.skipped
        )

    def field(self, position: int) -> Field:
        if position not in self._used:
            later = (self._read(chunk, ()).to_series(position) for chunk in self._chunks())
            cells = (dict(column.drop_nulls().value_counts(name="n").iter_rows()) for column in later)
            self._notations[position] = settle(self._notations[position], cells)
            self._used.add(position)
        notation = self._notations[position]
        return Field(Column(self.header.names[position], notation.kind or Kind.NUMBER), notation)

    def pieces(self, numbers: Collection[int], others: Collection[int]) -> Iterator[Piece]:
        floats = [position for position in numbers if position not in others and self._is_plain(position)]
        for chunk in self._chunks():
            yield Piece(functools.partial(self._read, chunk, floats), chunk.share)

    def _is_plain(self, position: int) -> bool:
        notation = self._notations[position]
        return notation.kind is Kind.NUMBER and not (notation.doubt or any(notation.unit))

    @staticmethod
    def _commonest_mark(cells: Cells, notation: Notation) -> str:
        marks = notation.conventions.marks(Kind.NUMBER)
        return max(
            (cell for cell in cells if cell and cell.lower() in marks), key=cells.__getitem__, default=""
        )

    def _read(self, chunk: Chunk, floats: Collection[int]) -> pl.DataFrame:
        """The chunk's observations. The given columns are floats if the parser can make them so, or else text."""
        data = regularised(chunk, self.layout.delimiter)
        plan, skipped = self._plans.get(chunk.line), Counter[str]()
        end = plan.end if plan else self._footer_start(data, skipped) if chunk.last else len(data)
        data = data[:end]
        frame, suspect = self._parse(data, floats, chunk)
        if plan is None:
            dropped = self._odd_records(data, frame, chunk, skipped) if suspect else np.zeros(0, np.intp)
            if self._notations and self._hints.totals != "keep":
                totals = self._totals(_without(frame, dropped), chunk)
                if len(totals):
                    skipped["totals row"] += len(totals)
                    dropped = np.union1d(dropped, np.delete(np.arange(frame.height), dropped)[totals])
            plan = self._plans[chunk.line] = _Plan(end, dropped, frame.height - len(dropped), skipped)
        return _without(frame, plan.dropped)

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

    def _parse(self, data: bytes, floats: Collection[int], chunk: Chunk) -> tuple[pl.DataFrame, bool]:
        """One row for each record, and whether some record may not be a row of the table."""
        width = self.layout.width
        text: dict[str, type[pl.DataType]] = {str(position): pl.String for position in range(width)}
        # With a header of our own, a chunk's first line is as any other. All columns are read, since
        # selecting some turns off the check for long rows.
        source = self._separator.join(f'"{name}"' for name in text).encode() + b"\n" + data
        read = functools.partial(pl.read_csv, source, separator=self._separator, raise_if_empty=False)
        decimals = {self._decimal(position) for position in floats}
        attempts = [functools.partial(read, schema=text)]
        if not self._dressed and (decimals == {"."} or (decimals == {","} and b"." not in data)):
            typed = text | {str(position): pl.Float64 for position in floats}
            marks = {str(position): self._marks[position] for position in floats if self._marks[position]}
            attempts.insert(
                0,
                functools.partial(
                    read, schema=typed, null_values=marks or None, decimal_comma="," in decimals
                ),
            )
        for attempt in attempts:
            try:
                frame = attempt()
            except pl.exceptions.PolarsError:
                self._dressed |= chunk.line == self.layout.skipped + 1
                continue
            return frame, self._is_suspect(frame, data)
        try:
            return read(schema=text, truncate_ragged_lines=True), True
        except pl.exceptions.PolarsError as error:
            raise SlopewiseError(
                f"Cannot read {self.label} from line {chunk.line} on: {str(error).splitlines()[0]}. "
                "Check its quotes, or save it again."
            ) from None

    def _decimal(self, position: int) -> str:
        notation = self._notations[position]
        return notation.decimal or notation.conventions.assumed.get(".", ",")

    def _is_suspect(self, frame: pl.DataFrame, data: bytes) -> bool:
        first, names = frame.to_series(0), len(self.layout.names)
        if any(column.null_count() < len(column) for column in frame[:, names:]):
            return True
        if first.dtype == pl.String and (b"#" in data or first.is_in([self.layout.names[0]]).any()):
            return True
        if not frame.to_series(-1).has_nulls():
            return False
        # No record is too long, so any that is short shows in the count of separators.
        separators = np.count_nonzero(np.frombuffer(data, np.uint8) == ord(self._separator))
        return b'"' in data or bool(separators != frame.height * (frame.width - 1))

    def _odd_records(
        self, data: bytes, frame: pl.DataFrame, chunk: Chunk, skipped: Counter[str]
    ) -> NDArray[np.intp]:
        """The empty lines, comments and repeats of the header. Refuses a row whose cells may have slipped."""
        records, names = Records(data, self._separator), self.layout.names
        widths, first = records.widths(), frame.to_series(0)
        empty = (records.ends - records.starts <= 1) & (records.first_codes() <= 13) & (widths == 1)
        empty &= len(names) > 1  # In a single column, an empty line is a missing cell.
        odd = (widths != self.layout.width) | (records.first_codes() == ord("#"))
        for column in frame[:, len(names) :]:
            odd |= (column.str.strip_chars() != "").fill_null(False).to_numpy()
        if first.dtype == pl.String:
            odd |= first.is_in([names[0]]).fill_null(False).to_numpy()
        dropped, ragged = [], []
        for index in np.flatnonzero(odd & ~empty).tolist():
            cells = records.cells(index)
            whole = len(cells) == self.layout.width
            if not any(cells) or RULER.fullmatch("".join(cells)):
                dropped.append(index)
            elif is_comment(records.text(index)) and not (whole and "number" in map(shape, cells)):
                dropped.append(index)
                skipped["comment line"] += 1
            elif cells[: len(names)] == names:
                dropped.append(index)
                skipped["repeated header"] += 1
            elif any(cells[len(names) :]) or (records.ends[index] == len(data) and len(cells) < len(names)):
                raise self._ragged(records, index, chunk)
            elif not whole and len(cells) != len(names):
                ragged.append(index)
        # Some programs leave out the empty cells that end a row. A lone ragged row is more likely an accident.
        often = len(ragged) > 1 or self._often_ragged
        if chunk.line == self.layout.skipped + 1:
            self._often_ragged = often
        if ragged and (not often or self._separator != self.layout.delimiter):
            raise self._ragged(records, ragged[0], chunk)
        skipped["short row"] = int((widths[ragged] < len(names)).sum())
        return np.union1d(np.flatnonzero(empty), np.array(dropped, np.intp))

    def _ragged(self, records: Records, index: int, chunk: Chunk) -> SlopewiseError:
        cells, names = len(records.cells(index)), len(self.layout.names)
        if cells > names:
            advice = "Quote any cell that holds the delimiter, or remove the extra one"
        elif records.ends[index] == len(records.data):
            advice = "The file seems truncated: fetch it again, or complete the line"
        else:
            advice = "Complete the line, marking any missing cell as NA"
        return SlopewiseError(
            f"There {'is' if cells == 1 else 'are'} {counted(cells, 'cell')} on "
            f"{self._line(chunk.line + records.lines_before(index))}, but the table has {counted(names, 'column')}: "
            f"{quoted(records.text(index))}. {advice}. If the table ends above it, use {option('footer')}."
        )

    def _numbers(self, frame: pl.DataFrame) -> Floats:
        positions = [place for place, notation in enumerate(self._notations) if notation.kind is Kind.NUMBER]
        numbers = np.empty((frame.height, min(len(positions), _SUMMED_COLUMNS)), order="F")
        for values, position in zip(numbers.T, positions, strict=False):
            column = frame.to_series(position)
            values[:] = (
                read_text(column, self._notations[position])[0] if column.dtype == pl.String else column
            )
        return numbers

    def _totals(self, frame: pl.DataFrame, chunk: Chunk) -> NDArray[np.intp]:
        shapes, is_first = self.layout.shapes, chunk.line == self.layout.skipped + 1
        totals = np.zeros(0, np.intp)
        for position in {0, *[place for place, usual in enumerate(shapes) if usual == "word"][:2]}:
            column = frame.to_series(position)
            if column.dtype == pl.String and len(rows := footers.labelled_totals(column)):
                on_top = (
                    is_first
                    and rows.tolist() == [0]
                    and frame.height > 3
                    and column.head(1).str.contains(footers.TOTAL)[0]
                )
                summed = self._has_subtotals or footers.are_subtotals(rows, self._numbers(frame))
                if shapes[position] in VALUES or on_top or summed:
                    totals = np.union1d(totals, rows)
                    self._has_subtotals |= is_first and summed

        def earlier_sums() -> Floats:
            earlier = itertools.takewhile(lambda other: not other.last, self._chunks())
            return np.sum(
                [np.nansum(self._numbers(self._read(other, ())), axis=0) for other in earlier], axis=0
            )  # type: ignore[no-any-return]

        if chunk.last and frame.height > 3 and not len(totals):
            cells = ["" if cell is None else str(cell).strip() for cell in frame.row(-1)]
            cells = [cell for cell, usual in zip(cells, shapes, strict=False) if usual != "empty"]
            with np.errstate(all="ignore"):
                if footers.ends_in_total(self._numbers(frame), cells, None if is_first else earlier_sums):
                    return np.array([frame.height - 1])
        return totals

    def _line(self, line: int) -> str:
        return f"line {line} of {self.label}"

    def place(self, row: int) -> str:
        for chunk in self._chunks():
            if chunk.line not in self._plans:
                self._read(chunk, ())
            plan = self._plans[chunk.line]
            if row < plan.rows:
                index = np.delete(np.arange(plan.rows + len(plan.dropped)), plan.dropped)[row]
                records = Records(regularised(chunk, self.layout.delimiter), self._separator)
                return self._line(chunk.line + records.lines_before(index))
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
        counts = sum((plan.skipped for plan in self._plans.values()), Counter[str]())
        if short := counts.pop("short row", 0):
            form[f"missing cells at the end of {counted(short, 'short row')}"] = None
        skipped = [f"{counted(self.layout.above, 'line')} above the table"] * bool(self.layout.above)
        skipped += ["a units row"] * self.layout.units + [
            counted(n, what) for what, n in sorted(counts.items())
        ]
        clauses = [f" with {listed(form)}"] * bool(form) + [f", skipping {listed(skipped)}"] * bool(skipped)
        return [f"Read {self.label}{''.join(clauses)}."] if clauses else []


def _probe(column: pl.Series) -> Cells:
    filled = column.drop_nulls()
    return Counter(filled.gather_every(len(filled) // PROBED_ROWS + 1).to_list())


def _without(frame: pl.DataFrame, rows: NDArray[np.intp]) -> pl.DataFrame:
    if not len(rows):
        return frame
    kept = np.ones(frame.height, bool)
    kept[rows] = False
    return frame.filter(pl.Series(kept))
