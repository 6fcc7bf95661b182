"""A chunk of delimited text as a frame, with a check that each record is a row of the table."""

import contextlib
import functools
from collections import Counter
from collections.abc import Callable, Collection, Mapping
from typing import NamedTuple

import numpy as np
import polars as pl
from numpy.typing import NDArray

from slopewise.errors import SlopewiseError, counted, quoted
from slopewise.sources.hints import option
from slopewise.sources.layout import Layout
from slopewise.sources.notation import shape
from slopewise.sources.readings import RULER, is_comment
from slopewise.sources.records import Records, separator
from slopewise.sources.streams import count_byte

Rows = NDArray[np.intp]
NO_ROWS: Rows = np.zeros(0, np.intp)


class Needs(NamedTuple):
    """What a pass would like of the parser. Where that cannot be had, every column comes, as text."""

    floats: Mapping[int, str] = {}  # Columns of plain numbers, each with its usual missing mark.
    decimal: str = "."
    text: bool = True  # Whether any cell is wanted as it is spelt.
    only: Collection[int] = ()  # If there are any, the other columns may be left null.
    is_guess: bool = False  # The missing marks are not known yet, so a failure shows nothing.


class Parser:
    """A file's chunks may come in any order once its first has been parsed, which shows its habits."""

    def __init__(self, layout: Layout, place: Callable[[int], str]) -> None:
        self._layout, self._place = layout, place
        self._separator = separator(layout.delimiter)
        self._first_line = layout.skipped + 1
        self._often_ragged = False
        self._may_select = True
        self._dressed: set[int] = set()  # Columns whose numbers Polars' parser does not take.

    def parse(self, data: bytes, line: int, needs: Needs) -> tuple[pl.DataFrame, bool]:
        """One row for each record, and whether some record may not be a row of the table."""
        text: dict[str, type[pl.DataType]] = {
            str(position): pl.String for position in range(self._layout.width)
        }
        source = data if needs.text or b"\xe2" not in data else data.replace("−".encode(), b"-")
        read = functools.partial(pl.read_csv, source, separator=self._separator)

        def typed(floats: Collection[int], columns: list[int] | None = None) -> pl.DataFrame | None:
            schema = text | {str(position): pl.Float64 for position in floats}
            marks = {str(position): needs.floats[position] for position in floats if needs.floats[position]}
            with contextlib.suppress(pl.exceptions.PolarsError):
                return read(
                    schema=schema,
                    columns=columns,
                    null_values=marks or None,
                    decimal_comma=needs.decimal == ",",
                )
            return None

        # Even when told of decimal commas, Polars would read 1.234 as a little over one.
        floats = set() if needs.decimal == "," and b"." in data else needs.floats.keys() - self._dressed
        if needs.only and self._may_select:
            # Selecting turns off the check for long rows, but with none short, a long one shows by count.
            some = typed(floats, sorted({0, *needs.only, len(text) - 1}))
            if some is not None and not some.to_series(-1).has_nulls() and self._has_full_rows(some, data):
                some = some.select(name if name in some else pl.lit(None).alias(name) for name in text)
                if not self._is_suspect(some, data):
                    return some, False
            self._may_select = False
        frame = typed(floats)
        if frame is None and floats and (frame := typed(())) is not None and not needs.is_guess:
            self._dressed |= {
                p for p in floats if not _is_plain(frame.to_series(p), needs.floats[p], needs.decimal)
            }
        if frame is not None:
            return frame, self._is_suspect(frame, data)
        try:
            return read(schema=text, truncate_ragged_lines=True), True
        except pl.exceptions.PolarsError as error:
            raise SlopewiseError(
                f"Cannot read on from {self._place(line)}: {str(error).splitlines()[0]}. "
                "Check the file's quotes, or save it again."
            ) from None

    def _is_suspect(self, frame: pl.DataFrame, data: bytes) -> bool:
        first, names = frame.to_series(0), self._layout.names
        if any(column.null_count() < len(column) for column in frame[:, len(names) :]):
            return True
        if first.dtype == pl.String and (b"#" in data or (first == names[0]).any()):
            return True
        # No record is too long, so any that is short shows in the count of separators.
        return frame.to_series(-1).has_nulls() and (b'"' in data or not self._has_full_rows(frame, data))

    def _has_full_rows(self, frame: pl.DataFrame, data: bytes) -> bool:
        return count_byte(data, self._separator.encode()) == (frame.height + 1) * (self._layout.width - 1)

    def odd_records(self, data: bytes, line: int, frame: pl.DataFrame, skipped: Counter[str]) -> Rows:
        """The empty lines, comments and repeats of the header. Refuses a row whose cells may have slipped."""
        records, names, width = Records(data, self._separator), self._layout.names, self._layout.width
        widths, first = records.widths(), frame.to_series(0)
        # In a single column, an empty line is a missing cell.
        empty = np.isin(records.first_codes(), (10, 13)) & (len(names) > 1)
        odd = (widths != width) | (records.first_codes() == ord("#"))
        for column in frame[:, len(names) :]:
            odd |= (column.str.strip_chars() != "").fill_null(False).to_numpy()
        if first.dtype == pl.String:
            odd |= (first == names[0]).fill_null(False).to_numpy()
        dropped, ragged = [], []
        for index in np.flatnonzero(odd & ~empty).tolist():
            cells = records.cells(index)
            if not any(cells) or RULER.fullmatch("".join(cells)):
                dropped.append(index)
            elif is_comment(records.text(index)) and not (
                len(cells) == width and "number" in map(shape, cells)
            ):
                dropped.append(index)
                skipped["comment line"] += 1
            elif cells[: len(names)] == names:
                dropped.append(index)
                skipped["repeated header"] += 1
            elif any(cells[len(names) :]) or (len(cells) < len(names) and records.ends[index] == len(data)):
                raise self._ragged(records, index, line)
            elif len(cells) not in (width, len(names)):
                ragged.append(index)
        # Some programs leave out the empty cells that end a row. A lone ragged row is likely an accident,
        # and between spaces there is no telling which cell is the empty one.
        often = len(ragged) > 1 or self._often_ragged
        if line == self._first_line:
            self._often_ragged = often
        if ragged and (not often or self._separator != self._layout.delimiter):
            raise self._ragged(records, ragged[0], line)
        skipped["short row"] = int((widths[ragged] < len(names)).sum())
        return np.union1d(np.flatnonzero(empty), np.array(dropped, np.intp))

    def _ragged(self, records: Records, index: int, line: int) -> SlopewiseError:
        cells, names = len(records.cells(index)), len(self._layout.names)
        if cells > names:
            advice = "Quote any cell that holds the delimiter, or remove the extra one"
        elif records.ends[index] == len(records.data):
            advice = "The file seems truncated: fetch it again, or complete the line"
        else:
            advice = "Complete the line, marking any missing cell as NA"
        place = self._place(line + records.lines_before(index))
        return SlopewiseError(
            f"The table has {counted(names, 'column')}, but {place} has {counted(cells, 'cell')}: "
            f"{quoted(records.text(index))}. {advice}. If the table ends above it, use {option('footer')}."
        )


def _is_plain(text: pl.Series, mark: str, decimal: str) -> bool:
    text = text.filter(text != mark).str.replace(decimal, ".", literal=True)
    return not text.cast(pl.Float64, strict=False).has_nulls()


def without(frame: pl.DataFrame, rows: Rows) -> pl.DataFrame:
    if not len(rows):
        return frame
    kept = np.ones(frame.height, bool)
    kept[rows] = False
    return frame.filter(pl.Series(kept))
