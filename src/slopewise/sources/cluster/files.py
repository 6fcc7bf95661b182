"""Files that a cluster's workers find and read. The client needs no access to them."""

import bisect
import operator
import os
from collections.abc import Callable, Iterable, Sequence
from contextlib import ExitStack
from functools import partial
from typing import Any

import polars as pl

from slopewise.errors import SlopewiseError
from slopewise.sources.base import Column, Request
from slopewise.sources.cluster.connection import Scheduler, WatchedCluster, connected
from slopewise.sources.cluster.file_tasks import (
    Description,
    FilePartition,
    Reading,
    column_order,
    describe,
    find,
    not_a_file,
)
from slopewise.sources.cluster.partition import Partition
from slopewise.sources.cluster.source import PartitionedSource, Partitions
from slopewise.sources.cluster.tree import Outcome, run_tree
from slopewise.sources.files import Scratch, is_file_like
from slopewise.sources.hints import Files
from slopewise.sources.parts import common_type
from slopewise.sources.streaming import StreamSource

SLICE_CELLS = 2**25  # A Parquet or Arrow file with more is shared among workers.


class ClusterFiles(PartitionedSource):
    def __init__(self, scheduler: Scheduler, patterns: list[str], reading: Reading, held: ExitStack) -> None:
        super().__init__(scheduler)
        self._reading, self._held = reading, held
        self._files = self._gathered(find, [(os.getcwd(), patterns)])
        self._parts = self._described(reading.names)
        # The local source checks the files against each other from their descriptions alone.
        self._catalogue = StreamSource(list(self._parts), Scratch())
        self.rows = self._catalogue.rows
        self._used: dict[str, None] = {}
        shares = [(place, rows) for place, part in enumerate(self._parts) for rows in _slices(part)]
        self._owners = [self._parts[place] for place, _ in shares]
        self._shares = Partitions(
            [(self._files[place], rows) for place, rows in shares],
            [self._parts[place].rows if rows is None else len(rows) for place, rows in shares],
        )

    def _gathered[T](self, task: Callable[..., Outcome[list[T]]], arguments: list[Any]) -> list[T]:
        outcome = run_tree(self._scheduler, task, arguments, operator.add, {})
        if outcome.problem:
            raise outcome.problem
        return outcome.value or []

    def _described(self, names: Sequence[str] | None) -> list[Description]:
        return self._gathered(partial(describe, self._reading, names), [(file,) for file in self._files])

    def _look_at(self, name: str) -> None:
        """A column that was not named at the start comes with a '.', so the others are fetched with it."""
        if any(part.header.position(name, part.label) not in part.fields for part in self._parts):
            for part, fuller in zip(self._parts, self._described(None), strict=True):
                part.fields = fuller.fields
        self._used[name] = None

    @property
    def names(self) -> tuple[str, ...]:
        return self._catalogue.names

    def has(self, name: str) -> bool:
        return self._catalogue.has(name)

    def column(self, name: str) -> Column:
        self._look_at(name)
        return self._catalogue.column(name)

    def expect(self, fitted: Column) -> None:
        if self.has(fitted.name):
            self._look_at(fitted.name)
            self._catalogue.expect(fitted)

    def notes(self) -> tuple[str, ...]:
        for index, notes in self._notes.items():
            self._owners[index].tidying = list(notes)
        return self._catalogue.notes()

    def _partitions(self, request: Request) -> Partitions:
        return self._shares

    def _opener(self, request: Request) -> Callable[..., Partition]:
        schema = self._schema() if request.whole_rows else {}
        return partial(FilePartition, self._reading, tuple(self._used), schema)

    def _schema(self) -> dict[str, pl.DataType]:
        """The first file's columns, with types that hold every file's values."""
        names = self._parts[0].header.distinct()
        dtypes = [
            [part.dtypes[at] for at in column_order(names, part.header.distinct())] for part in self._parts
        ]
        return dict(zip(names, map(common_type, zip(*dtypes, strict=True)), strict=True))

    def locate(self, row: int) -> str:
        starts = [start for start in self._shares.starts() if start is not None]
        index = bisect.bisect_right(starts, row) - 1
        work = operator.methodcaller("locate", row - starts[index])
        return str(self._run(self._shares, [index], self._opener(Request()), work))

    def close(self) -> None:
        self._held.close()


def _slices(part: Description) -> Sequence[range | None]:
    size = max(SLICE_CELLS // max(len(part.dtypes), 1), 1)
    if not part.is_sliceable or not part.rows or part.rows <= size:
        return [None]
    return [range(part.rows)[at : at + size] for at in range(0, part.rows, size)]


def _pattern(item: Any) -> str:
    if not isinstance(item, str | os.PathLike):
        raise not_a_file(f"a {type(item).__name__}")
    given = os.fsdecode(item)
    if given == "-":
        raise not_a_file("standard input")
    if given.startswith(("/dev/fd/", "/dev/std", "/proc/self/")):  # To a worker, these are its own.
        raise not_a_file(given)
    return given if os.path.exists(given) else os.path.expanduser(given)


def files_source(data: Files, names: Sequence[str]) -> ClusterFiles:
    items = data.files if isinstance(data.files, Iterable) and not is_file_like(data.files) else [data.files]
    patterns = list(map(_pattern, items))
    if not patterns:
        raise SlopewiseError("The list of files is empty. Name at least one.")
    with ExitStack() as on_failure:
        held = on_failure.enter_context(ExitStack())
        client = held.enter_context(connected(data.scheduler))
        source = ClusterFiles(WatchedCluster(client.get), patterns, Reading(tuple(names), data.hints), held)
        on_failure.pop_all()
    return source
