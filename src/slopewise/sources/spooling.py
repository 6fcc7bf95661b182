"""Tables that come only once are kept in a temporary file, to be read again."""

import functools
import io
from collections.abc import Collection, Iterable, Iterator
from typing import Any, NamedTuple

import polars as pl

from slopewise.errors import SlopewiseError
from slopewise.sources.base import Column, Kind
from slopewise.sources.fields import Field
from slopewise.sources.hints import Hints
from slopewise.sources.memory import memory_source
from slopewise.sources.names import Header, check_same_columns
from slopewise.sources.notation import Notation
from slopewise.sources.parts import PIECE_CELLS, Piece, TypedPart, common_type
from slopewise.sources.progress import tracking


class _Segment(NamedTuple):
    offset: int
    size: int
    rows: int


class SpooledPart(TypedPart):
    """With `is_json`, a table may lack columns that others have."""

    rows: int

    def __init__(
        self, tables: Iterable[Any], path: str, label: str, hints: Hints, is_json: bool = False
    ) -> None:
        self._path = path
        self._segments: list[_Segment] = []
        self._categories: dict[str, Column] = {}
        dtypes: dict[str, dict[pl.DataType, None]] = {}
        with open(path, "wb") as spool, tracking("Receiving", None) as advance:
            for number, table in enumerate(tables, 1):
                frame = self._frame(table, number, label)
                if dtypes and not is_json and frame.columns != list(dtypes):
                    first, this = Header(list(dtypes)), Header(frame.columns)
                    check_same_columns(first, "the first table", this, f"table {number} of {label}")
                    frame = pl.DataFrame({name: frame.to_series(this.position(name)) for name in first.named})
                for column in frame:
                    blank = column.null_count() == len(column)  # Libraries give such a column any type.
                    dtypes.setdefault(column.name, {})[pl.Null() if blank else column.dtype] = None
                for start in range(0, frame.height, size := max(PIECE_CELLS // max(frame.width, 1), 1)):
                    rows, buffer = frame.slice(start, size), io.BytesIO()
                    rows.write_ipc(buffer)
                    self._segments.append(
                        _Segment(spool.tell(), spool.write(buffer.getbuffer()), rows.height)
                    )
                advance(1)
        if not dtypes:
            raise SlopewiseError(
                f"There is no table in {label}. If it is an iterator, it may have been used up."
            )
        super().__init__(label, pl.Schema({name: common_type(seen) for name, seen in dtypes.items()}), hints)
        if is_json and not any(dtype.is_numeric() for dtype in self.dtypes):  # As if made from a text file.
            self._conventions = self._conventions._replace(typed=False)
        self.rows = sum(segment.rows for segment in self._segments)

    def _frame(self, table: Any, number: int, label: str) -> pl.DataFrame:
        source = memory_source(table.collect() if isinstance(table, pl.LazyFrame) else table)
        if source is None:
            raise SlopewiseError(
                f"Item {number} of {label} is of type {type(table).__name__}. Pass tables (data "
                "frames or dicts of columns) or paths, or use sw.fit_xy for arrays."
            )
        if number == 1:
            self.flavour = source.flavour
        frame = source.to_polars()
        for series in frame:
            if series.dtype in (pl.Enum, pl.Categorical) and series.name not in self._categories:
                self._categories[series.name] = source.column(series.name)
        return frame

    def field(self, position: int) -> Field:
        if column := self._categories.get(self.header.names[position]):
            return Field(column, Notation(self._conventions, Kind.TEXT))
        return super().field(position)

    def _read(self, segments: list[_Segment], positions: list[int]) -> pl.DataFrame:
        frames = [pl.DataFrame(schema={str(position): self.dtypes[position] for position in positions})]
        with open(self._path, "rb") as spool:
            for offset, size, rows in segments:
                spool.seek(offset)
                stored = pl.read_ipc(spool.read(size)).to_dict()
                columns = {}
                for position in positions:
                    column = stored.get(self.header.names[position])
                    if column is None or column.null_count() == rows:
                        column = pl.repeat(None, rows, eager=True)
                    columns[str(position)] = column.cast(self.dtypes[position])
                frames.append(pl.DataFrame(columns))
        return pl.concat(frames, rechunk=True)

    def pieces(self, numbers: Collection[int], others: Collection[int]) -> Iterator[Piece]:
        positions = sorted({*numbers, *others} or {0})
        groups: list[list[_Segment]] = [[]]
        cells = 0
        for segment in self._segments:
            if cells >= PIECE_CELLS // 2:
                groups, cells = [*groups, []], 0
            groups[-1].append(segment)
            cells += segment.rows * len(self.dtypes)
        for group in groups:
            yield Piece(functools.partial(self._read, group, positions), 1 / len(groups))
