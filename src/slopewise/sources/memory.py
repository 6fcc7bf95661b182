"""Tables that are already in memory, read as views."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import closing
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from slopewise.errors import SlopewiseError, counted, quoted
from slopewise.sources.base import Block, Column, Kind, Labels, Request, Source, Table
from slopewise.sources.convert import as_labels
from slopewise.sources.fields import PROBED_ROWS, Field, describe, numbers_of
from slopewise.sources.labels import LookAlikes
from slopewise.sources.names import header_of
from slopewise.sources.notation import Conventions
from slopewise.sources.parallel import ordered_map
from slopewise.sources.progress import tracking
from slopewise.sources.tables import make_table, series_of
from slopewise.sources.vectors import Vector, is_a, plain_array, vector_of

if TYPE_CHECKING:
    import polars as pl


ONE_BLOCK_CELLS = 2**21  # Below this, starting threads costs more than it saves.
MOST_BLOCK_ROWS = 2**19
MOST_BLOCK_CELLS = 2**23
_LABEL_COST = 8  # A column of labels is as much work as several of numbers.
_CONVENTIONS = Conventions()


def block_rows(rows: int, columns: int) -> int:
    """Rows per block. It depends on the shape alone, so that no answer depends on the threads."""
    cells = rows * max(columns, 1)
    if cells <= ONE_BLOCK_CELLS and rows <= MOST_BLOCK_ROWS:
        return max(rows, 1)
    blocks = max(-(-rows // MOST_BLOCK_ROWS), -(-cells // MOST_BLOCK_CELLS))
    # Equal shares for 2, 4 or 8 threads.
    multiple = 2 if cells <= 2 * ONE_BLOCK_CELLS else 4 if cells <= 8 * ONE_BLOCK_CELLS else 8
    return -(-rows // (blocks + -blocks % multiple))


class MemorySource(Source):
    in_memory = True
    rows: int

    def __init__(
        self, names: Sequence[str], values_at: Callable[[int], Any], rows: int, pandas_index: Any = None
    ) -> None:
        self.rows, self.width = rows, len(names)
        self._header = header_of(tuple(names))
        self.values_at = values_at
        self._index = pandas_index
        self._columns: dict[str, Column] = {}
        self._arrays: dict[str, NDArray[Any]] = {}  # Columns that are numbers as they stand.
        self._opened: dict[str, tuple[Field, Vector]] = {}
        self._shared: dict[str, Labels] = {}
        self._look_alikes = LookAlikes()

    @property
    def names(self) -> tuple[str, ...]:
        return self._header.named

    def has(self, name: str) -> bool:
        return bool(self._header.matches(name))

    def column(self, name: str) -> Column:
        if name not in self._columns:
            if (array := self._array(name)) is None:
                self._columns[name] = self._open(name)[0].column
            else:
                spelt = self._header.names[self._header.position(name)]
                self._columns[name] = Column(spelt, Kind.NUMBER, (), array.dtype.char == "f")
        return self._columns[name]

    def _array(self, name: str) -> NDArray[Any] | None:
        array = self._arrays.get(name)
        if array is None and name not in self._opened:
            array = plain_array(self.values_at(self._header.position(name)))
            if array is not None:
                self._arrays[name] = array
        return array

    def _open(self, name: str) -> tuple[Field, Vector]:
        if name not in self._opened:
            position = self._header.position(name)
            vector = vector_of(self.values_at(position), name)
            self._opened[name] = (
                describe(self._header.names[position], vector, self.rows, _CONVENTIONS),
                vector,
            )
        return self._opened[name]

    def _numbers(self, name: str, rows: slice) -> NDArray[Any]:
        field, vector = self._open(name)
        return numbers_of(vector.take(rows), field, lambda index: self.locate(range(self.rows)[rows][index]))

    def _labels(self, name: str, rows: slice) -> Labels:
        if name in self._shared:
            return Labels(self._shared[name].codes[rows], self._shared[name].levels)
        field, vector = self._open(name)
        return as_labels(vector.take(rows), field.notation)

    def _share_if_many_levels(self, name: str) -> None:
        """Each block would find most of the levels again, so all blocks and passes share one search."""
        if name not in self._shared:
            probe = self._labels(name, slice(0, self.rows, self.rows // PROBED_ROWS + 1))
            if 2 * len(probe.levels) > PROBED_ROWS:
                codes, levels = self._labels(name, slice(0, self.rows))
                self._shared[name] = Labels(codes.astype(np.int32, copy=False), levels)

    def _block(self, request: Request, rows: slice) -> Block:
        count = len(range(self.rows)[rows])
        arrays = map(self._array, request.numbers)
        numbers = [
            self._numbers(name, rows) if array is None else array if count == self.rows else array[rows]
            for name, array in zip(request.numbers, arrays, strict=True)
        ]
        labels = [self._labels(name, rows) for name in request.labels]
        return Block(rows.start, count, numbers, labels, self.to_polars(rows) if request.whole_rows else None)

    def to_polars(self, rows: slice | None = None) -> pl.DataFrame:
        """Every column as it stands. One that Polars has no type for becomes text."""
        import polars as pl

        rows, columns = rows or slice(0, self.rows), {}
        for position, name in enumerate(self._header.distinct()):
            values = self.values_at(position)
            if isinstance(values, pl.Series) and values.dtype != pl.Object:
                columns[name] = values[rows]
                continue
            try:
                vector = vector_of(values, name)
                series = series_of(vector.take(rows))
                columns[name] = series.cast(pl.Enum(vector.levels)) if vector.levels else series
            except SlopewiseError:
                columns[name] = pl.Series([str(value) for value in values[rows]], dtype=pl.String)
        return pl.DataFrame(columns)

    def map[T](self, request: Request, function: Callable[[Block], T]) -> Iterator[T]:
        def run(rows: slice) -> T:
            block = self._block(request, rows)
            if request.labels:
                self._look_alikes.add(request.labels, block.labels)
            return function(block)

        if self._block_rows(request) >= self.rows:
            yield run(slice(0, self.rows))
        else:
            for name in request.numbers:
                self.column(name)
            for name in request.labels:
                self._share_if_many_levels(name)
            size = self._block_rows(request)
            slices = [slice(start, min(start + size, self.rows)) for start in range(0, self.rows, size)]
            with tracking("Computing", len(slices)) as advance, closing(ordered_map(run, slices)) as results:
                for result in results:
                    advance(1)
                    yield result
        if request.labels:
            self._look_alikes.report()

    def _block_rows(self, request: Request) -> int:
        labels = sum(1 if name in self._shared else _LABEL_COST for name in request.labels)
        return block_rows(self.rows, len(request.numbers) + labels)

    def sample(self, request: Request, rows: int) -> Block:
        return self._block(request, slice(0, self.rows, max(1, -(-self.rows // max(rows, 1)))))

    def notes(self) -> tuple[str, ...]:
        return self._header.notes()

    @property
    def flavour(self) -> str:
        return "polars" if self._index is None else "pandas"

    def row_table(self, columns: Mapping[str, NDArray[Any] | Labels]) -> Table:
        return make_table(columns, self.flavour, self._index)


def memory_source(data: Any) -> MemorySource | None:
    """The source for a table in memory, or None if the data is something else."""
    if isinstance(data, dict):
        return _from_mapping(data)
    if is_a(data, "polars", "DataFrame"):
        return MemorySource(data.columns, data.to_series, data.height)
    if is_a(data, "pandas", "DataFrame"):
        # Making a Series costs more than fitting a small column, so take the array where pandas offers it.
        values_at = getattr(data, "_get_column_array", lambda position: data.iloc[:, position])
        return MemorySource(list(map(str, data.columns.tolist())), values_at, len(data), data.index)
    if is_a(data, "pyarrow", "Table", "RecordBatch"):
        return MemorySource(data.column_names, data.column, data.num_rows)
    if is_a(data, "pandas", "Series"):  # A named column, or else one row of a frame.
        is_row = data.index.inferred_type == "string"
        return _from_mapping(data.to_dict()) if is_row else memory_source(data.to_frame())
    if is_a(data, "polars", "Series"):
        return memory_source(data.to_frame())
    if isinstance(data, list) and data and all(map(_is_one_row, data)):
        names = dict.fromkeys(name for record in data for name in record)
        return _from_mapping({name: [record.get(name) for record in data] for name in names})
    if fields := getattr(getattr(data, "dtype", None), "names", None):
        return _from_mapping({field: data[field] for field in fields})
    return _from_mapping(data) if isinstance(data, Mapping) else None


def _is_one_row(record: Any) -> bool:
    return isinstance(record, dict) and all(_length(value) is None for value in record.values())


def _length(values: Any) -> int | None:
    """None for a single value."""
    if type(values) is list:
        return len(values)
    if isinstance(values, (str, bytes)) or not hasattr(values, "__len__"):
        return None
    try:
        return len(values)
    except TypeError:  # An array with no dimensions.
        return None


def _from_mapping(data: Mapping[Any, Any]) -> MemorySource:
    names, columns = list(map(str, data)), list(data.values())
    lengths = list(map(_length, columns))
    if None in lengths and any(hasattr(values, "__next__") for values in columns):
        return _from_mapping({n: list(v) if hasattr(v, "__next__") else v for n, v in data.items()})
    rows = common_length(names, lengths)
    if None in lengths:  # A single value stands for every row.
        columns = [
            [values] * rows if n is None else values for values, n in zip(columns, lengths, strict=True)
        ]
    return MemorySource(names, columns.__getitem__, rows)


def common_length(names: Sequence[str], lengths: Sequence[int | None]) -> int:
    distinct = {length: name for name, length in zip(names, lengths, strict=True) if length is not None}
    if len(distinct) > 1:
        (one, first), (other, second), *_ = distinct.items()
        raise SlopewiseError(
            f"{quoted(first)} has {counted(one, 'row')}, but {quoted(second)} has {other:,}. "
            "Give every column the same length."
        )
    return next(iter(distinct), 1 if names else 0)
