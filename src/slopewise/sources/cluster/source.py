"""The client's side of a source whose partitions are read by Dask's workers."""

import itertools
import operator
from abc import abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any

from slopewise.errors import SlopewiseError
from slopewise.sources.base import Block, Request, Source
from slopewise.sources.cluster.connection import Scheduler
from slopewise.sources.cluster.partition import (
    Partition,
    Passed,
    merge_passed,
    reduce_partition,
    sample_partition,
    visit,
)
from slopewise.sources.cluster.tree import Outcome, StartUnknown, run_tree
from slopewise.sources.labels import LookAlikes


@dataclass(eq=False)
class Partitions:
    """How workers come by the rows of a pass."""

    arguments: Sequence[Sequence[Any]]  # For the opener, after the start. They may refer to `inputs`.
    lengths: list[int | None]  # Filled in as passes find them out.
    inputs: Mapping[Any, Any] = field(default_factory=dict)

    def __len__(self) -> int:
        return len(self.lengths)

    def starts(self) -> list[int | None]:
        known: list[Any] = list(itertools.takewhile(lambda rows: rows is not None, self.lengths))
        return [0, *itertools.accumulate(known), *[None] * (len(self) - len(known))][: len(self)]

    def learn(self, which: Sequence[int], lengths: Sequence[int | None]) -> None:
        for index, rows in zip(which, lengths, strict=True):
            if rows is not None and self.lengths[index] not in (None, rows):
                raise SlopewiseError(
                    f"The data changed while it was being read: partition {index} had "
                    f"{self.lengths[index]:,} rows, and now has {rows:,}. Call .persist() on data that is "
                    "computed at random, and let files be written in full first."
                )
            self.lengths[index] = self.lengths[index] if rows is None else rows


class PartitionedSource(Source):
    def __init__(self, scheduler: Scheduler) -> None:
        self._scheduler = scheduler
        self._look_alikes = LookAlikes()
        self._notes: dict[int, tuple[str, ...]] = {}  # By partition.

    @abstractmethod
    def _partitions(self, request: Request) -> Partitions: ...

    @abstractmethod
    def _opener(self, request: Request) -> Callable[..., Partition]:
        """Makes a partition on a worker, from its start and its arguments."""

    def _run[T](
        self,
        partitions: Partitions,
        which: Sequence[int],
        opener: Callable[..., Partition],
        work: Callable[[Partition], T],
        merge: Callable[[T, T], T] = operator.add,
    ) -> T:
        """The work's results on some partitions, merged."""

        def attempt(some: Sequence[int]) -> Outcome[T]:
            starts = partitions.starts()
            arguments = [(starts[index], *partitions.arguments[index]) for index in some]
            leaf = partial(visit, opener, work)
            outcome = run_tree(self._scheduler, leaf, arguments, merge, partitions.inputs)
            partitions.learn(some, outcome.lengths)
            if isinstance(outcome.problem, SlopewiseError):
                raise outcome.problem
            return outcome

        while isinstance((outcome := attempt(which)).problem, StartUnknown):
            stalled = which[outcome.at]
            if uncounted := [index for index in range(stalled) if partitions.lengths[index] is None]:
                self._run(partitions, uncounted, opener, Partition.count)
            attempt([stalled])  # Often it wanted the position for a refusal, which spares a whole pass.
        return outcome.value  # type: ignore[return-value]

    def _pass[T](
        self, request: Request, which: range, function: Callable[[Block], T], merge: Callable[[T, T], T]
    ) -> T:
        work = partial(reduce_partition, request, function, merge)
        partitions = self._partitions(request)
        passed: Passed[T] = self._run(
            partitions, which, self._opener(request), work, partial(merge_passed, merge)
        )
        self._look_alikes.add(request.labels, passed.labels())
        self._notes.update(zip(which, passed.notes, strict=True))
        if which.stop == len(partitions):
            self.rows = sum(filter(None, partitions.lengths))
            self._look_alikes.report()
        return passed.result

    def reduce[T](self, request: Request, function: Callable[[Block], T], merge: Callable[[T, T], T]) -> T:
        return self._pass(request, range(len(self._partitions(request))), function, merge)

    def map[T](self, request: Request, function: Callable[[Block], T]) -> Iterator[T]:
        """The results come to the client, so only a few partitions are under way at once."""
        every, step = range(len(self._partitions(request))), 2 * self._scheduler.threads()
        for at in every[::step]:
            yield from self._pass(request, every[at : at + step], partial(_listed, function), operator.add)

    def on_sample[T](self, request: Request, rows: int, function: Callable[[Block], T]) -> T:
        """The sample is from the first partition that has any rows."""
        partitions, opener = self._partitions(request), self._opener(request)
        which = range(1)
        while which:
            work = partial(sample_partition, request, rows, function, False)
            if found := self._run(partitions, which, opener, work):
                return found[0]
            which = range(which.stop, min(4 * which.stop, len(partitions)))
        return self._run(partitions, [0], opener, partial(sample_partition, request, rows, function, True))[0]

    def sample(self, request: Request, rows: int) -> Block:
        return self.on_sample(request, rows, _itself)


def _listed[T](function: Callable[[Block], T], block: Block) -> list[T]:
    return [function(block)]


def _itself(block: Block) -> Block:
    return block
