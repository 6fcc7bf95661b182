"""A worker's partition of a Dask collection, and the agreement of all partitions on what their text holds."""

import contextlib
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from slopewise.sources.base import Block, Labels, Request
from slopewise.sources.cluster.partition import Partition
from slopewise.sources.convert import counted_cells
from slopewise.sources.fields import PROBED_ROWS, Field, text_field
from slopewise.sources.memory import MOST_BLOCK_CELLS, MOST_BLOCK_ROWS, MemorySource
from slopewise.sources.notation import infer
from slopewise.sources.vectors import Vector

Assemble = Callable[..., MemorySource]  # Makes a table of one partition of each collection.


class TablePartition(MemorySource, Partition):
    """`fields` says what the text columns hold, which one partition alone might misjudge."""

    def __init__(
        self, assemble: Assemble, fields: Mapping[str, Field], start: int | None, *pieces: Any
    ) -> None:
        table = assemble(*pieces)
        super().__init__(table._header.names, table.values_at, table.rows, table._index)
        self.start, self._fields = start, fields

    def _open(self, name: str) -> tuple[Field, Vector]:
        own, vector = super()._open(name)
        return self._fields.get(name, own) if vector.kind is None else own, vector

    def map[T](self, request: Request, function: Callable[[Block], T]) -> Iterator[T]:
        """On one thread, since Dask gives each core a partition of its own."""
        width = max(len(request.numbers) + len(request.labels), 1)
        size = min(MOST_BLOCK_ROWS, MOST_BLOCK_CELLS // width)
        for at in range(0, max(self.rows, 1), size):
            yield function(self._block(request, slice(at, min(at + size, self.rows))))

    def locate(self, row: int) -> str:
        return super().locate(self.position(row))


@dataclass(frozen=True)
class Probe:
    """What some partitions show of a column whose type does not say what it holds."""

    fields: tuple[Field, ...]  # As each partition with anything in it would judge alone.
    cells: Counter[str]
    blank: Field

    def merge(self, other: Probe) -> Probe:
        fields = tuple({_gist(field): field for field in self.fields + other.fields}.values())
        cells = self.cells if self.cells.total() > 3 * PROBED_ROWS else self.cells + other.cells
        return Probe(fields, cells, self.blank)

    @property
    def is_conclusive(self) -> bool:
        """Whether the other partitions can be left unread."""
        field = self.field()
        is_ample = not self.cells or self.cells.total() >= PROBED_ROWS
        return bool(self.fields) and is_ample and field.notation.settled and not field.column.levels

    def field(self) -> Field:
        first = self.fields[0] if self.fields else self.blank
        if orders := [field.column.levels for field in self.fields if field.column.levels]:
            return first._replace(column=first.column._replace(levels=_one_order(orders)))
        if not self.cells:
            return first
        notation = infer(self.cells, first.notation.conventions)
        if not notation.settled:
            settled = (field.notation for field in self.fields if field.notation.settled)
            notation = next((each for each in settled if notation.kind in (None, each.kind)), notation)
        return text_field(first.column.name, notation)


def _gist(field: Field) -> tuple[Any, ...]:
    return field.column, field.notation.decimal, field.notation.order, field.notation.settled


def _one_order(orders: Sequence[tuple[str, ...]]) -> tuple[str, ...]:
    """Each partition may have found its own categories. If all sorted theirs, so would one table."""
    union = tuple(dict.fromkeys(level for order in orders for level in order))
    for key in (float, str):
        with contextlib.suppress(ValueError):
            if all(list(order) == sorted(order, key=key) for order in orders):
                return tuple(sorted(union, key=key))
    return union


def probe(names: Sequence[str], partition: Any) -> dict[str, Probe]:
    probes = {}
    for name in names:
        field, vector = partition._open(name)
        values = vector.take(slice(0, partition.rows, partition.rows // PROBED_ROWS + 1))
        is_text = vector.kind is None and isinstance(values, Labels)
        cells = Counter(counted_cells(values) if is_text else {})
        is_filled = partition.rows and field.notation.kind and (is_text or _has_values(values))
        probes[name] = Probe((field,) if is_filled or field.column.levels else (), cells, field)
    return probes


def _has_values(values: Any) -> bool:
    return not (hasattr(values, "mask") and values.mask.all())


def merge_probes(first: dict[str, Probe], second: dict[str, Probe]) -> dict[str, Probe]:
    return {name: probed.merge(second[name]) for name, probed in first.items()}
