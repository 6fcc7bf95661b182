"""What a worker does with one partition, which it reads through a local source."""

import contextlib
import functools
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

from slopewise.errors import SlopewiseError
from slopewise.sources.base import Block, Labels, Request, Source
from slopewise.sources.cluster.tree import Outcome, StartUnknown, refusal
from slopewise.sources.labels import MOST_LEVELS_COMPARED
from slopewise.sources.parallel import one_blas_thread


class Partition(Source):
    """A source whose rows are a run of a larger one's. Its blocks count from its own first row."""

    start: int | None = None  # The rows before it, once they have been counted.

    def position(self, row: int) -> int:
        if self.start is None:
            raise StartUnknown
        return self.start + row

    def placed(self, block: Block) -> Block:
        """One of its blocks, as part of the whole."""
        rest = block.rows, block.numbers, block.labels, block.whole_rows
        return _Unplaced(0, *rest) if self.start is None else Block(self.start + block.start, *rest)

    def count(self) -> int:
        if self.rows is None:
            self.rows = sum(self.map(Request(), lambda block: block.rows))
        return self.rows


class _Unplaced(Block):
    """Few passes use positions, so the partitions are counted only for a pass that reaches for one."""

    def _refuse(self) -> int:
        raise StartUnknown

    start = property(_refuse, lambda self, value: None)


def visit[T](
    opener: Callable[..., Partition], work: Callable[[Partition], T], start: int | None, *data: Any
) -> Outcome[T]:
    try:
        with opener(start, *data) as partition, one_blas_thread:
            try:
                return Outcome(work(partition), (partition.rows,))
            except StartUnknown as problem:
                # If the rows cannot be counted, the repeat of this pass meets the cause in its turn.
                with contextlib.suppress(SlopewiseError):
                    partition.count()
                return refusal(problem, partition.rows)
    except SlopewiseError as error:
        return refusal(error)


@dataclass(frozen=True, slots=True)
class Passed[T]:
    """A pass's result, and what it saw on the way that the client reports."""

    result: T
    levels: tuple[frozenset[str], ...]  # Of each column of labels.
    notes: tuple[tuple[str, ...], ...]  # Of each partition.

    def labels(self) -> list[Labels]:
        return [Labels(None, tuple(levels)) for levels in self.levels]  # type: ignore[arg-type]


def reduce_partition[T](
    request: Request, function: Callable[[Block], T], merge: Callable[[T, T], T], partition: Partition
) -> Passed[T]:
    def run(block: Block) -> tuple[int, Passed[T]]:
        levels = [each.levels if len(each.levels) <= MOST_LEVELS_COMPARED else () for each in block.labels]
        return block.rows, Passed(function(partition.placed(block)), tuple(map(frozenset, levels)), ())

    def counted() -> Iterator[Passed[T]]:
        total = 0
        for rows, passed in partition.map(request, run):
            total += rows
            yield passed
        partition.rows = total

    passed = functools.reduce(functools.partial(merge_passed, merge), counted())
    return Passed(passed.result, passed.levels, (partition.notes(),))


def merge_passed[T](merge: Callable[[T, T], T], first: Passed[T], second: Passed[T]) -> Passed[T]:
    pairs = zip(first.levels, second.levels, strict=True)
    levels = tuple(ours | theirs if len(ours) <= MOST_LEVELS_COMPARED else ours for ours, theirs in pairs)
    return Passed(merge(first.result, second.result), levels, first.notes + second.notes)


def sample_partition[T](
    request: Request, rows: int, function: Callable[[Block], T], even_if_empty: bool, partition: Partition
) -> list[T]:
    block = partition.sample(request, rows)
    return [function(block)] if block.rows or even_if_empty else []
