"""A chunk of delimited text as a frame, with a check that each record is a row of the table."""

import contextlib
import functools
from collections import Counter
from collections.abc import Callable, Mapping

import numpy as np
import polars as pl
from numpy.typing import NDArray

from slopewise.errors import SlopewiseError, counted, quoted
from slopewise.sources.hints import option
from slopewise.sources.layout import RULER, Layout, is_comment
from slopewise.sources.notation import shape
from slopewise.sources.records import Records, separator
from slopewise.sources.streams import count_byte

Rows = NDArray[np.intp]
NO_ROWS: Rows = np.zeros(0, np.intp)


class Parser:
    """A file's chunks may come in any order once its first has been parsed, which shows its habits."""

    def __init__(self, layout: Layout, place: Callable[[int], str]) -> None:
        self._layout, self._place = layout, place
        self._separator = separator(layout.delimiter)
        self._first_line = layout.skipped + 1
        self._often_ragged = False
        self._dressed: set[int] = set()  # Columns whose numbers Polars' parser does not take.

    def parse(
        self, data: bytes, line: int, floats: Mapping[int, str], decimal: str
    ) -> tuple[pl.DataFrame, bool]:
        """One row for each record, and whether some record may not be a row of the table.

        The columns in `floats`, each with its usual missing mark, are floats where that works.
        """
        text: dict[str, type[pl.DataType]] = {
            str(position): pl.String for position in range(self._layout.width)
        }
        # All columns are read, since selecting some turns off the check for long rows.
        read = functools.partial(pl.read_csv, separator=self._separator)

        def typed(source: bytes, positions: set[int]) -> pl.DataFrame | None:
            schema = text | {str(position): pl.Float64 for position in positions}
            marks = {str(position): floats[position] for position in positions if floats[position]}
            with contextlib.suppress(pl.exceptions.PolarsError):
                return read(source, schema=schema, null_values=marks or None, decimal_comma=decimal == ",")
            return None

        # Even when told of decimal commas, Polars would read 1.234 as a little over one.
        plain = set() if decimal == "," and b"." in data else floats.keys() - self._dressed
        frame = typed(data, plain)
        if frame is None and plain:
            frame = typed(data, set())
            if line == self._first_line:
                self._dressed |= plain
        if frame is not None:
            return frame, self._is_suspect(frame, data)
        try:
            return read(data, schema=text, truncate_ragged_lines=True), True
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
        if not frame.to_series(-1).has_nulls():
            return False
        # No record is too long, so any that is short shows in the count of separators.
        expected = (frame.height + 1) * (frame.width - 1)
        return b'"' in data or count_byte(data, self._separator.encode()) != expected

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


def without(frame: pl.DataFrame, rows: Rows) -> pl.DataFrame:
    if not len(rows):
        return frame
    kept = np.ones(frame.height, bool)
    kept[rows] = False
    return frame.filter(pl.Series(kept))
