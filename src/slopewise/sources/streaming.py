"""A source of one or more parts, read a few pieces at a time."""

from __future__ import annotations

import bisect
import contextlib
import dataclasses
import itertools
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future
from typing import Any, NamedTuple, TypeVar

import polars as pl

from slopewise.errors import SlopewiseError, counted, quoted
from slopewise.sources.base import Block, Column, Kind, Request, Source
from slopewise.sources.convert import as_labels
from slopewise.sources.fields import Field, numbers_of
from slopewise.sources.files import Scratch, is_file_like, open_parts
from slopewise.sources.hints import Hints
from slopewise.sources.labels import LookAlikes
from slopewise.sources.names import check_same_columns
from slopewise.sources.parallel import ordered_map
from slopewise.sources.parts import LazyPart, Part, Piece, common_type
from slopewise.sources.progress import tracking
from slopewise.sources.spooling import SpooledPart
from slopewise.sources.vectors import Values, from_polars

T = TypeVar("T")

_MOST_THREADS = 6  # Each holds a piece, and Polars spreads every piece over the remaining cores.


class _Wanted(NamedTuple):
    """A request, in one part's positions."""

    part: Part
    numbers: list[int]
    labels: list[int]
    whole: list[int]
    ids: int

    @property
    def others(self) -> set[int]:
        return {*self.labels, *self.whole}


class _Task(NamedTuple):
    wanted: _Wanted
    piece: Piece
    start: Future[int]  # Known once the piece before has been parsed.
    end: Future[int]


class StreamSource(Source):
    def __init__(self, parts: list[Part], scratch: Scratch) -> None:
        self._parts, self._scratch, self._header = parts, scratch, parts[0].header
        for part in parts[1:]:
            check_same_columns(self._header, parts[0].label, part.header, part.label)
        counts = [part.rows for part in parts if part.rows is not None]
        self.rows = sum(counts) if len(counts) == len(parts) else None
        self._starts = {parts[0]: 0}
        self._look_alikes = LookAlikes()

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
        return _Wanted(part, numbers, labels, whole, request.ids)

    def _block(self, wanted: _Wanted, frame: pl.DataFrame, start: int, step: int = 1) -> Block:
        def values(position: int) -> Values:
            return from_polars(frame.get_column(str(position)), "").take(slice(0, frame.height))

        def locate(index: int) -> str:
            return self.locate(start + index * step)

        numbers = []
        for position in wanted.numbers:
            column = frame.get_column(str(position))
            cells = column if column.dtype == pl.String else values(position)
            numbers.append(numbers_of(cells, wanted.part.field(position), locate))
        labels = [
            as_labels(
                values(position),
                wanted.part.field(position).notation,
                len(wanted.labels) - place <= wanted.ids,
            )
            for place, position in enumerate(wanted.labels)
        ]
        return Block(start, frame.height, numbers, labels)

    def map(self, request: Request, function: Callable[[Block], T]) -> Iterator[T]:
        requests = [self._wanted(part, request) for part in self._parts]
        dtypes = zip(
            *([wanted.part.dtypes[position] for position in wanted.whole] for wanted in requests), strict=True
        )
        schema = dict(zip(self._header.distinct(), map(common_type, dtypes), strict=False))

        def tasks() -> Iterator[_Task]:
            start: Future[int] = Future()
            start.set_result(0)
            for wanted in requests:
                for piece in wanted.part.pieces(wanted.numbers, wanted.others):
                    yield (task := _Task(wanted, piece, start, Future()))
                    start = task.end

        def run(task: _Task) -> tuple[T, float]:
            wanted = task.wanted
            try:
                frame = task.piece.read()
                start = task.start.result()
            except BaseException as error:
                task.end.set_exception(error)
                raise
            self._starts.setdefault(wanted.part, start)
            task.end.set_result(start + frame.height)
            block = self._block(wanted, frame, start)
            self._look_alikes.add(request.labels, block.labels)
            if request.whole_rows:
                columns = zip(schema.items(), wanted.whole, strict=True)
                whole = {
                    name: frame.get_column(str(position)).cast(dtype) for (name, dtype), position in columns
                }
                block = dataclasses.replace(block, whole_rows=pl.DataFrame(whole))
            return function(block), task.piece.share * wanted.part.size

        total = None if isinstance(self._parts[0], LazyPart) else sum(part.size for part in self._parts)
        results = ordered_map(run, tasks(), _MOST_THREADS)
        with tracking("Reading", total) as advance, contextlib.closing(results):
            for result, step in results:
                advance(step)
                yield result
        self._look_alikes.report()

    def sample(self, request: Request, rows: int) -> Block:
        for part in self._parts:
            wanted = self._wanted(part, request._replace(whole_rows=False))
            self._starts.setdefault(part, 0)
            frame = part.first_rows(wanted.numbers, wanted.others, rows)
            if frame.height:
                break
        step = max(1, -(-frame.height // max(rows, 1)))
        return self._block(wanted, frame.gather_every(step) if step > 1 else frame, 0, step)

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
        self._scratch.close()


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
            parts += open_parts(item, names, hints, scratch)
        return StreamSource(parts, scratch)
    except BaseException:
        scratch.close()
        raise
