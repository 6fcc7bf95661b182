"""Dask frames and arrays as a source."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np

from slopewise.errors import SlopewiseError
from slopewise.sources.arrays import array_source
from slopewise.sources.base import Column, Request, Source
from slopewise.sources.cluster.alignment import (
    aligned,
    empty_piece,
    graph_of,
    is_array,
    known_lengths,
    partition_count,
)
from slopewise.sources.cluster.connection import Scheduler
from slopewise.sources.cluster.source import PartitionedSource, Partitions
from slopewise.sources.cluster.tables import Assemble, TablePartition, merge_probes, probe
from slopewise.sources.fields import Field
from slopewise.sources.memory import MemorySource, memory_source

_UNKNOWN_CATEGORIES = ("__UNKNOWN_CATEGORIES__",)


class CollectionSource(PartitionedSource):
    in_memory = True

    def __init__(self, collections: Sequence[Any], assemble: Assemble, names: Sequence[str] = ()) -> None:
        from dask.base import get_scheduler

        super().__init__(Scheduler(get_scheduler(collections=collections[:1])))
        self._collections, self._assemble, self._expected = collections, assemble, names
        self._empty = assemble(*map(empty_piece, collections))
        self._lengths = next(filter(None, map(known_lengths, collections)), None)
        self.rows = sum(self._lengths) if self._lengths else None
        self._fields: dict[str, Field] = {}
        self._plans: dict[tuple[int, ...] | None, Partitions] = {}

    @property
    def names(self) -> tuple[str, ...]:
        return self._empty.names

    @property
    def flavour(self) -> str:
        return self._empty.flavour

    @property
    def expected_rows(self) -> int:
        seen = ((rows, len(plan)) for plan in self._plans.values() for rows in plan.lengths if rows)
        return self.rows or next((rows * count for rows, count in seen), 0)

    def has(self, name: str) -> bool:
        return self._empty.has(name)

    def notes(self) -> tuple[str, ...]:
        return self._empty.notes()

    def column(self, name: str) -> Column:
        if not self._is_untyped(name):
            return self._empty.column(name)
        if name not in self._fields:
            # Each round trip reads partitions, so the columns that will be asked for next come along.
            likely = self._expected if name in self._expected else self.names
            others = [each for each in likely if len(self._empty._header.matches(each)) == 1]
            self._probe(self._untyped([name, *others]), name)
        return self._fields[name].column

    def _is_untyped(self, name: str) -> bool:
        """Whether only the rows can say what a column holds."""
        values = self._empty.values_at(self._empty._header.position(name))
        if not isinstance(values, list) and values.dtype.kind not in "OSTU":  # A list stands for a constant.
            return False
        return self._empty.column(name).levels in ((), _UNKNOWN_CATEGORIES)

    def _untyped(self, names: Sequence[str]) -> list[str]:
        return [name for name in dict.fromkeys(names) if name not in self._fields and self._is_untyped(name)]

    def _probe(self, names: list[str], wanted: str) -> None:
        """Text is judged by three partitions if they leave no doubt. Categories' order needs them all."""
        partitions = self._partitions(Request(labels=tuple(names)))
        opener = partial(TablePartition, self._assemble, {})
        try:
            for which in (_spread(len(partitions)), range(len(partitions))):
                probes = self._run(partitions, which, opener, partial(probe, names), merge_probes)
                self._fields.update({name: probed.field() for name, probed in probes.items()})
                names = [name for name, probed in probes.items() if not probed.is_conclusive]
                if not names or len(which) == len(partitions):
                    break
        except SlopewiseError:
            if names == [wanted]:
                raise
            self._probe([wanted], wanted)  # The fault may be in a column that is never used.

    def _positions(self, request: Request) -> tuple[int, ...] | None:
        """The columns of a frame that Dask needs to read, or None for all."""
        if request.whole_rows or self._assemble is not _table or self._collections[0].ndim == 1:
            return None
        positions = {self._empty._header.position(name) for name in request.numbers + request.labels} or {0}
        is_some = len(positions) < self._empty.width and self._collections[0].columns.is_unique
        return tuple(sorted(positions)) if is_some else None

    def _selected(self, positions: tuple[int, ...] | None) -> Sequence[Any]:
        frame = self._collections[0]
        return self._collections if positions is None else [frame[frame.columns[list(positions)].tolist()]]

    def _partitions(self, request: Request) -> Partitions:
        """Dask may cut the rows differently for other columns, so each choice has its own lengths."""
        from dask.task_spec import TaskRef

        positions = self._positions(request)
        if positions not in self._plans:
            graph, keys = graph_of(self._selected(positions))
            lengths = list(self._lengths or [None] * len(keys))
            self._plans[positions] = Partitions([list(map(TaskRef, own)) for own in keys], lengths, graph)
        return self._plans[positions]

    def _opener(self, request: Request) -> Callable[..., TablePartition]:
        for name in request.numbers + request.labels:
            self.column(name)
        return partial(TablePartition, self._assemble, self._fields)

    def lazily(self, request: Request, compute: Callable[[Source], Any]) -> Any:
        """A lazy collection of `compute`'s vector or table for each partition. Nothing is read yet."""
        from slopewise.sources.cluster.lazy import lazy_rows

        collections = self._selected(self._positions(request))
        untyped = self._untyped(request.numbers + request.labels)
        spread = _spread(partition_count(collections[0]))
        return lazy_rows(collections, self._assemble, self._fields, untyped, spread, compute)


def _spread(count: int) -> list[int]:
    return sorted({0, count // 2, count - 1})


def table_source(data: Any, names: Sequence[str] = ()) -> CollectionSource:
    """For a Dask frame or series, or a dict of columns of which some are Dask's."""
    if isinstance(data, dict):
        given = {str(name): values for name, values in data.items()}
        columns = {name: values for name, values in given.items() if not np.isscalar(values)}
        constants = given | dict.fromkeys(columns)  # The columns keep their places.
        return CollectionSource(aligned(columns), partial(_columns, constants, tuple(columns)), names)
    if isinstance(data, list):
        raise SlopewiseError("The data is a list of Dask collections. Join them with dask.dataframe.concat.")
    if not getattr(data, "ndim", 0) or (is_array(data) and not data.dtype.names):
        raise SlopewiseError(
            f"A Dask {type(data).__name__} has no named columns. Pass a Dask DataFrame or a dict of "
            "columns, or use sw.fit_xy for arrays."
        )
    return CollectionSource([data], _table, names)


def matrix_source(X: Any, y: Any, extra: Mapping[str, Any] | None) -> CollectionSource:
    """As `array_source`, where some of the arrays are Dask's."""
    named = {"X": X} | ({} if y is None else {"y": y}) | dict(extra or {})
    return CollectionSource(aligned(named), partial(_matrix, tuple(named)))


def _table(piece: Any) -> MemorySource:
    source = memory_source(piece.to_frame() if hasattr(piece, "to_frame") and piece.ndim == 1 else piece)
    assert source is not None
    return source


def _columns(constants: dict[str, Any], names: Sequence[str], *pieces: Any) -> MemorySource:
    return _table(constants | _paired(names, pieces))


def _matrix(names: Sequence[str], *pieces: Any) -> Any:
    named = _paired(names, pieces)
    return array_source(named.pop("X"), named.pop("y", None), named)


def _paired(names: Sequence[str], pieces: Sequence[Any]) -> dict[str, Any]:
    for name, piece in zip(names, pieces, strict=True):
        if piece.shape[0] != pieces[0].shape[0]:
            raise SlopewiseError(
                f"The partitions of {names[0]} and {name} differ in length, so their rows cannot be paired. "
                "Take both from one Dask DataFrame, or pass arrays after .compute_chunk_sizes()."
            )
    return dict(zip(names, pieces, strict=True))
