"""One file or stream of a source that is read piece by piece, and the parts whose columns have types."""

import contextlib
import functools
import itertools
import os
from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterator
from typing import NamedTuple

import numpy as np
import polars as pl

from slopewise.sources.fields import Field, describe
from slopewise.sources.hints import Hints
from slopewise.sources.names import Header
from slopewise.sources.notation import Conventions
from slopewise.sources.streams import File, Stamp, refusing, stamp_of
from slopewise.sources.vectors import from_polars

PIECE_CELLS = 2**21
_MOST_PIECES_AT_ONCE = 4
_SMALL_FILE = 2**18
POLARS_ERRORS = (pl.exceptions.PolarsError, pl.exceptions.PanicException)


class Piece(NamedTuple):
    read: Callable[[], pl.DataFrame]  # Its columns are named by position: "0", "1", ...
    share: float  # Of its part.


class Part(ABC):
    label: str  # What messages call it.
    header: Header
    dtypes: list[pl.DataType]  # Of the columns as they stand.
    size = 1  # Its weight in the progress bar.
    rows: int | None = None
    flavour = "polars"
    stamp: Stamp | None = None

    @abstractmethod
    def field(self, position: int) -> Field: ...

    @abstractmethod
    def pieces(self, numbers: Collection[int], others: Collection[int]) -> Iterator[Piece]:
        """At least one piece, with at least these columns. The others come as they stand."""

    def first_rows(self, numbers: Collection[int], others: Collection[int], rows: int) -> pl.DataFrame:
        """Some rows from the start, cheaply: so many or more, unless its first piece has fewer."""
        return next(self.pieces(numbers, others)).read()

    def place(self, row: int) -> str:
        """Where in the part a row is, such as "line 3 of a.csv"."""
        return f"row {row + 1} of {self.label}"

    def notes(self) -> list[str]:
        return []

    def forget(self) -> None:  # noqa: B027 (most parts hold no rows)
        """Lets go of any rows that it read on opening."""


class TypedPart(Part):
    def __init__(self, label: str, schema: pl.Schema, hints: Hints) -> None:
        self.label, self.header, self.dtypes = label, Header(schema.names()), schema.dtypes()
        self._conventions = Conventions(hints)
        self._fields: dict[int, Field] = {}

    def field(self, position: int) -> Field:
        if position not in self._fields:
            name, key = self.header.names[position], str(position)
            first = _empty(self.dtypes[position])
            if first.dtype in (pl.String, pl.Binary, pl.Object):
                first = self.first_rows((), [position], 50_000).get_column(key)
            later = self.pieces((), [position])
            rest = (from_polars(piece.read().get_column(key), name) for piece in later)
            field = describe(name, from_polars(first, name), len(first), self._conventions, rest)
            if first.dtype == pl.Null:
                field = field._replace(notation=field.notation._replace(kind=None))
            self._fields[position] = field
        return self._fields[position]


@functools.lru_cache(maxsize=32)
def _empty(dtype: pl.DataType) -> pl.Series:
    return pl.Series(dtype=dtype)


def _selected(frame: pl.LazyFrame, *positions: Collection[int]) -> pl.LazyFrame:
    # By position, since Polars reads some names as patterns. One column at least, to count the rows by.
    return frame.select(
        pl.nth(position).alias(str(position)) for position in sorted(set().union(*positions) or {0})
    )


def _piece_rows(numbers: Collection[int], others: Collection[int]) -> int:
    return max(PIECE_CELLS // (len(numbers) + len(others) + 1), 256)


def _borders(group_ends: list[int], rows: int, size: int) -> list[int]:
    """Where reads start and end: between row groups if possible, since a cut in one costs both sides."""
    borders = [0]
    for end in group_ends:
        start = borders[-1]
        if 2 * (end - start) >= size:
            reads = -((start - end) // (_MOST_PIECES_AT_ONCE * size))
            borders += [start + (end - start) * count // reads for count in range(1, reads + 1)]
    return borders if borders[-1] == rows > 0 else [*borders, rows]


class ScannedPart(TypedPart):
    """A Parquet or Arrow file, any slice of which can be read alone."""

    rows: int

    def __init__(self, file: File, scan: Callable[..., pl.LazyFrame], hints: Hints) -> None:
        self._file, self.stamp = file, stamp_of(file)
        self._scan = functools.partial(scan, os.path.abspath(file.path), glob=False, hive_partitioning=False)
        with refusing(file, *POLARS_ERRORS):
            self._frame = self._scan()
            super().__init__(file.label, self._frame.collect_schema(), hints)
            self.size, self._kept = self.stamp.size, self._all_if_small(self.stamp.size)
            self.rows = (
                self._frame.select(pl.len()).collect().item() if self._kept is None else len(self._kept)
            )

    def _all_if_small(self, size: int) -> pl.DataFrame | None:
        """One query for everything takes less time than one for the count and one for some columns."""
        most = PIECE_CELLS // (len(self.dtypes) + 1)
        if size <= _SMALL_FILE and all(not dtype.is_nested() for dtype in self.dtypes):
            with contextlib.suppress(*POLARS_ERRORS):  # The column at fault may never be needed.
                if 0 < len(frame := self._frame.head(most).collect()) < most:
                    frame.columns = list(map(str, range(frame.width)))
                    return frame
        return None

    def forget(self) -> None:
        self._kept = None

    def _read(self, frame: pl.LazyFrame, start: int, rows: int) -> pl.DataFrame:
        with refusing(self._file, *POLARS_ERRORS):
            return frame.slice(start, rows).collect()

    def pieces(self, numbers: Collection[int], others: Collection[int]) -> Iterator[Piece]:
        if self._kept is not None:
            yield Piece(self._kept.clone, 1)
            return
        frame, size = _selected(self._frame, numbers, others), _piece_rows(numbers, others)
        ends = self._group_ends if self.rows > size else []
        # One query keeps the cores busier than several.
        whole = self._read(frame, 0, self.rows) if size < self.rows <= _MOST_PIECES_AT_ONCE * size else None
        for start, stop in itertools.pairwise(_borders(ends, self.rows, size)):
            rows = stop - start
            read = (
                functools.partial(self._read, frame, start, rows)
                if whole is None
                else whole[start:stop].clone
            )
            if rows < 2 * size:
                yield Piece(read, rows / max(self.rows, 1))
            else:  # A large row group: one at a time, which Polars spreads over the cores.
                yield from (Piece(some.clone, len(some) / self.rows) for some in read().iter_slices(size))

    @functools.cached_property
    def _group_ends(self) -> list[int]:
        """Polars shows them only as the batches of a query that filters. This one decodes no column."""
        numbered = self._scan(row_index_name="\0").filter(pl.col("\0").is_not_null()).select("\0")
        with refusing(self._file, *POLARS_ERRORS):
            return list(itertools.accumulate(map(len, numbered.collect_batches())))

    def first_rows(self, numbers: Collection[int], others: Collection[int], rows: int) -> pl.DataFrame:
        if self._kept is not None:
            return self._kept.head(rows)
        return self._read(_selected(self._frame, numbers, others), 0, rows)


class LazyPart(TypedPart):
    """A Polars query, run afresh for each pass."""

    def __init__(self, frame: pl.LazyFrame) -> None:
        self._frame = frame
        super().__init__("the data", frame.collect_schema(), Hints())

    def pieces(self, numbers: Collection[int], others: Collection[int]) -> Iterator[Piece]:
        frame = _selected(self._frame, numbers, others)
        empty = True
        for batch in frame.collect_batches(chunk_size=_piece_rows(numbers, others)):
            empty = False
            yield Piece(batch.clone, 0)
        if empty:
            yield Piece(frame.clear().collect, 0)

    def first_rows(self, numbers: Collection[int], others: Collection[int], rows: int) -> pl.DataFrame:
        return _selected(self._frame, numbers, others).head(rows).collect()


def every(frame: pl.DataFrame, step: int) -> pl.DataFrame:
    """As `gather_every`, which takes several times as long on a frame."""
    return frame[np.arange(0, frame.height, step)] if step > 1 else frame


def common_type(dtypes: Collection[pl.DataType]) -> pl.DataType:
    """A type that holds the values of all these."""
    known = [dtype for dtype in dict.fromkeys(dtypes) if dtype != pl.Null] or [pl.Null()]
    if len(known) == 1:
        return known[0]
    if all(d.is_numeric() or d == pl.Boolean for d in known) or all(
        d in (pl.Date, pl.Datetime) for d in known
    ):
        return pl.concat([pl.DataFrame(schema={"": d}) for d in known], how="vertical_relaxed").dtypes[0]
    return pl.String()
