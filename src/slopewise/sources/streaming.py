"""A source of one or more parts, read a few pieces at a time."""

import bisect
import contextlib
import dataclasses
import functools
import itertools
from collections.abc import Callable, Generator, Iterator, Sequence
from typing import Any, NamedTuple

import polars as pl

from slopewise.errors import SlopewiseError, counted, quoted
from slopewise.sources.base import Block, Column, Kind, Labels, Request, Source
from slopewise.sources.convert import as_labels
from slopewise.sources.fields import Field, numbers_of
from slopewise.sources.files import Scratch, is_file_like, open_parts
from slopewise.sources.hints import Hints
from slopewise.sources.keeping import KEPT_CELLS, Gathering, Keeper, label_keys
from slopewise.sources.labels import LookAlikes
from slopewise.sources.names import check_same_columns
from slopewise.sources.parallel import ordered_map
from slopewise.sources.parts import LazyPart, Part, Piece, common_type, every
from slopewise.sources.progress import tracking
from slopewise.sources.spooling import SpooledPart
from slopewise.sources.streams import check_stamps
from slopewise.sources.vectors import Values, from_polars

_SMALL_BYTES = 2**23
_REMEMBERING_PARTS = 8  # So many files may keep the rows that they read on opening.
_MOST_THREADS = 6  # Each holds a piece, and Polars spreads every piece over the remaining cores.


class _Wanted(NamedTuple):
    """A request, in one part's positions."""

    part: Part
    numbers: list[int]
    labels: list[int]
    whole: list[int]
    are_ids: list[bool]  # For each of the labels.

    @property
    def others(self) -> set[int]:
        return {*self.labels, *self.whole}


class _Rows(NamedTuple):
    """A piece that has been read."""

    wanted: _Wanted
    frame: pl.DataFrame
    weight: float  # In the progress bar.
    start: int = 0


class StreamSource(Source):
    _is_reread = True

    def __init__(self, parts: list[Part], scratch: Scratch) -> None:
        self._parts, self._scratch, self._header = parts, scratch, parts[0].header
        for part in parts[1:]:
            check_same_columns(self._header, parts[0].label, part.header, part.label)
        counts = [part.rows for part in parts if part.rows is not None]
        self.rows = sum(counts) if len(counts) == len(parts) else None
        self._starts = {parts[0]: 0}
        self._size = None if isinstance(parts[0], LazyPart) else sum(part.size for part in parts)
        self._look_alikes, self._keeper = LookAlikes(), Keeper()

    @property
    def names(self) -> tuple[str, ...]:
        return self._header.named

    @property
    def flavour(self) -> str:
        return self._parts[0].flavour

    def has(self, name: str) -> bool:
        return bool(self._header.matches(name))

    def _fields(self, name: str) -> list[tuple[Part, Field]]:
        return [(part, part.field(part.header.position(name, part.label))) for part in self._parts]

    def column(self, name: str) -> Column:
        fields = self._fields(name)
        first_part, first = next((pair for pair in fields if pair[1].notation.kind), fields[0])
        for part, field in fields:
            _check_scale(first.column, first_part.label, field, part.label)
        return first.column._replace(name=fields[0][1].column.name)

    def expect(self, fitted: Column) -> None:
        for part, field in self._fields(fitted.name) if self.has(fitted.name) else ():
            _check_scale(fitted, "the model", field, part.label)

    def _wanted(self, part: Part, request: Request) -> _Wanted:
        numbers, labels = (
            [part.header.position(name, part.label) for name in names] for names in request[:2]
        )
        for position in numbers + labels:
            part.field(position)
        whole = list(range(len(self._header.names))) if request.whole_rows else []
        if whole and list(part.header.names) != list(self._header.names):
            whole = [part.header.position(name, part.label) for name in self._header.names]
        return _Wanted(part, numbers, labels, whole, [is_id for _, is_id in label_keys(request)])

    def _block(self, wanted: _Wanted, frame: pl.DataFrame, start: int, step: int = 1) -> Block:
        def cells(position: int) -> pl.Series:
            return frame.get_column(str(position))

        def values(column: pl.Series) -> Values:
            return from_polars(column, "").take(slice(0, frame.height))

        def locate(index: int) -> str:
            return self.locate(start + index * step)

        field = wanted.part.field
        numbers = [
            numbers_of(column if isinstance(column.dtype, pl.String) else values(column), field(at), locate)
            for at, column in zip(wanted.numbers, map(cells, wanted.numbers), strict=True)
        ]
        labels = [
            as_labels(values(cells(at)), field(at).notation, are_ids)
            for at, are_ids in zip(wanted.labels, wanted.are_ids, strict=True)
        ]
        return Block(start, frame.height, numbers, labels)

    def map[T](self, request: Request, function: Callable[[Block], T]) -> Iterator[T]:
        blocks = self._keeper.blocks(request)
        return ordered_map(function, blocks) if blocks else self._pass(request, function)

    def _read(self, requests: list[_Wanted]) -> Generator[_Rows]:
        """Reading has threads of its own, which keep Polars at work while the others hold the GIL."""

        def read(task: tuple[_Wanted, Piece]) -> _Rows:
            wanted, piece = task
            return _Rows(wanted, piece.read(), piece.share * wanted.part.size)

        tasks = ((each, piece) for each in requests for piece in each.part.pieces(each.numbers, each.others))
        start = 0
        with contextlib.closing(ordered_map(read, tasks, _MOST_THREADS)) as results:
            for rows in results:
                self._starts.setdefault(rows.wanted.part, start)
                yield rows._replace(start=start)
                start += rows.frame.height

    def _pass[T](self, request: Request, function: Callable[[Block], T]) -> Iterator[T]:
        requests = [self._wanted(part, request) for part in self._parts]
        dtypes = zip(
            *([wanted.part.dtypes[position] for position in wanted.whole] for wanted in requests), strict=True
        )
        schema = dict(zip(self._header.distinct(), map(common_type, dtypes), strict=False))
        gathering = Gathering(self._is_reread and not request.whole_rows)
        if gathering.is_wanted:
            self._keeper.forget()  # Or two passes' blocks would be held at once.

        def run(rows: _Rows) -> tuple[T, Block | None, float]:
            wanted, frame = rows.wanted, rows.frame
            block = self._block(wanted, frame, rows.start)
            self._look_alikes.add(request.labels, block.labels)
            if request.whole_rows:
                columns = zip(schema.items(), wanted.whole, strict=True)
                whole = {
                    name: frame.get_column(str(position)).cast(dtype) for (name, dtype), position in columns
                }
                block = dataclasses.replace(block, whole_rows=pl.DataFrame(whole))
            return function(block), block if gathering.is_wanted else None, rows.weight

        with (
            self._unchanged(),
            tracking("Reading", self._size) as advance,
            contextlib.closing(self._read(requests)) as pieces,
            contextlib.closing(ordered_map(run, pieces, _MOST_THREADS)) as results,
        ):
            for result, block, weight in results:
                advance(weight)
                if block and gathering.is_wanted:
                    gathering.add(block, weight / self._size if self._size else 0)
                yield result
        if gathering.is_wanted:
            self._keeper.keep(request, gathering.blocks)
        self._look_alikes.report()

    @contextlib.contextmanager
    def _unchanged(self) -> Iterator[None]:
        """Refuses a file that has changed, in place of any other refusal that the change may have caused."""
        stamps = [part.stamp for part in self._parts if part.stamp]
        try:
            yield
        except SlopewiseError:
            check_stamps(stamps)
            raise
        check_stamps(stamps)

    def _is_modest(self, request: Request) -> bool:
        """Whether a pass is all but sure to be kept."""
        if self.rows is None:
            return self._size is not None and self._size <= _SMALL_BYTES
        return self.rows * len(request.numbers + request.labels) <= KEPT_CELLS

    def sample(self, request: Request, rows: int) -> Block:
        request = request._replace(whole_rows=False)
        if self._is_reread and self._is_modest(request):  # The pass to come then has nothing to read.
            samples = list(self.map(request, functools.partial(_thinned, rows)))
            return next((block for block in samples if block.rows), samples[0])
        for part in self._parts:
            wanted = self._wanted(part, request)
            self._starts.setdefault(part, 0)
            frame = part.first_rows(wanted.numbers, wanted.others, rows)
            if frame.height:
                break
        step = _step(frame.height, rows)
        return self._block(wanted, every(frame, step), 0, step)

    def locate(self, row: int) -> str:
        parts = [part for part in self._parts if part in self._starts]
        part = parts[bisect.bisect_right(parts, row, key=self._starts.__getitem__) - 1]
        place, plain = part.place(row - self._starts[part]), f"row {row + 1}"
        return (
            plain
            if place == f"{plain} of the data"
            else place
            if place.startswith(f"{plain} ")
            else f"{plain} ({place})"
        )

    def notes(self) -> tuple[str, ...]:
        notes = [note for part in self._parts for note in part.notes()]
        if len(notes) > 3:
            notes[2:] = [f"{counted(len(notes) - 2, 'more file')} needed such tidying."]
        return (*notes, *self._header.notes())

    def close(self) -> None:
        self._keeper.forget()
        for part in self._parts:  # A part refers to itself, so its rows would wait for the collector.
            part.forget()
        self._scratch.close()


def _step(rows: int, wanted: int) -> int:
    return max(1, -(-rows // max(wanted, 1)))


def _thinned(rows: int, block: Block) -> Block:
    some = slice(None, None, _step(block.rows, rows))
    labels = [Labels(codes[some].copy(), levels) for codes, levels in block.labels]
    return Block(0, len(range(block.rows)[some]), [each[some].copy() for each in block.numbers], labels)


def _check_scale(column: Column, where: str, field: Field, there: str) -> None:
    """Bare numbers may stand beside 12 kg, but not beside 7%, which a spreadsheet stores as 0.07."""
    kinds, units = {column.kind, field.notation.kind}, {column.unit, field.column.unit}
    if kinds == {Kind.NUMBER, Kind.DATE} or (
        kinds == {Kind.NUMBER} and len(units) > 1 and (all(units) or "%" in units)
    ):
        one, other = (
            f"numbers in {quoted(c.unit)}" if c.unit else f"plain {c.kind}s" for c in (column, field.column)
        )
        raise SlopewiseError(
            f"Column {quoted(column.name)} holds {one} in {where}, but {other} in {there}. "
            "Write it the same way in both."
        )


def stream_source(data: Any, names: Sequence[str], hints: Hints) -> StreamSource:
    """For files, a Polars query, or tables that come one after another."""
    scratch = Scratch()
    try:
        if isinstance(data, pl.LazyFrame):
            return StreamSource([LazyPart(data)], scratch)
        items = iter([data] if is_file_like(data) else data)
        first = list(itertools.islice(items, 1))
        items = itertools.chain(first, items)
        if not any(map(is_file_like, first)):
            return StreamSource([SpooledPart(items, scratch(), "the data", hints)], scratch)
        parts: list[Part] = []
        for item in items:
            if not is_file_like(item):
                raise SlopewiseError(f"The list of files has a {type(item).__name__} in it. Pass only paths.")
            for part in open_parts(item, names, hints, scratch):
                if len(parts) >= _REMEMBERING_PARTS:
                    part.forget()
                parts.append(part)
        return StreamSource(parts, scratch)
    except BaseException:
        scratch.close()
        raise
