"""What a source knows of a column before reading it all, and the block that it makes from such columns."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from typing import TYPE_CHECKING, Any, NamedTuple

from numpy.typing import NDArray

from slopewise.sources.base import Column, Kind, Labels
from slopewise.sources.convert import UnreadableCell, as_numbers, counted_cells, spelt_levels
from slopewise.sources.notation import Cells, Conventions, Notation, infer, settle
from slopewise.sources.vectors import Values, Vector

if TYPE_CHECKING:
    import polars as pl

PROBED_ROWS = 400


class Field(NamedTuple):
    column: Column
    notation: Notation


def text_field(name: str, notation: Notation) -> Field:
    """A column with nothing in it counts as numbers."""
    return Field(Column(name, notation.kind or Kind.NUMBER, unit="".join(notation.unit)), notation)


def describe(
    name: str, vector: Vector, rows: int, conventions: Conventions, rest: Iterable[Vector] = ()
) -> Field:
    """A typed column. Text is judged by a probe, and by every row only if that leaves a doubt."""
    if vector.kind is None:

        def everything() -> Iterator[Cells]:
            if rows > PROBED_ROWS:
                yield _cells(vector.take(slice(0, rows)))
            for more in rest:
                yield _cells(more.take(slice(0, 2**62)))

        probe = _cells(vector.take(slice(0, rows, rows // (PROBED_ROWS + 1) + 1)))
        notation = settle(infer(probe, conventions), everything())
        return text_field(name, notation)
    notation = Notation(conventions, vector.kind)
    levels = (
        tuple(dict.fromkeys(filter(None, spelt_levels(vector.levels, notation)))) if vector.levels else ()
    )
    return Field(Column(name, vector.kind, levels, vector.single), notation)


def _cells(values: Values) -> Cells:
    assert isinstance(values, Labels)
    return counted_cells(values)


def numbers_of(values: Values | pl.Series, field: Field, locate: Callable[[int], str]) -> NDArray[Any]:
    try:
        return as_numbers(values, field.notation)
    except UnreadableCell as cell:
        raise cell.refusal(field.column.name, locate) from None
