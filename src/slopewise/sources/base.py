"""What every source offers: its columns, and a function mapped over its blocks of rows."""

from __future__ import annotations

import copy
import enum
import functools
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

if TYPE_CHECKING:
    import polars as pl

Floats = NDArray[np.float64]
Table = Any  # A pandas DataFrame when pandas went in, and a Polars one otherwise.


class Kind(enum.StrEnum):
    NUMBER = "number"
    DATE = "date"
    BOOLEAN = "boolean"
    TEXT = "text"


class Column(NamedTuple):
    name: str  # As the source spells it.
    kind: Kind
    levels: tuple[str, ...] = ()  # A categorical type's own order.
    single: bool = False  # Stored with no more than float32's precision.
    unit: str = ""  # Written beside each number, such as "kg", "$" or "%". 7% is read as 7.


class Labels(NamedTuple):
    """A column of categories. The levels are distinct, in no set order, and need not all be used."""

    codes: NDArray[np.signedinteger[Any]]  # Indices into levels; -1 where missing.
    levels: tuple[str, ...]


class Request(NamedTuple):
    """The columns that a pass needs, by any name that `Source.column` accepts.

    As numbers, a date is days since 1970-01-01 and a boolean is 0 or 1. As labels, a boolean is "False"
    or "True", a date is ISO text and a number is its shortest text ("2", not "2.0").
    """

    numbers: tuple[str, ...] = ()
    labels: tuple[str, ...] = ()
    whole_rows: bool = False  # Also hand over every column as it stands, for copying to an output.
    ids: int = 0  # How many of the last labels name groups. In a file, their 1.10 is not 1.1.


@dataclass(frozen=True, slots=True)
class Block:
    """Consecutive rows of a source, with columns in the order of the request."""

    start: int  # How many rows of the source come before this block.
    rows: int
    numbers: list[NDArray[Any]]  # Floats (NaN where missing) or integers; maybe strided or read-only.
    labels: list[Labels]
    whole_rows: pl.DataFrame | None = None


class Source(ABC):
    """A table that can be read any number of times. Close it to release what it spooled."""

    in_memory: bool = False  # Reading costs next to nothing, so the arithmetic sets the pace.
    rows: int | None = None  # Where that is known without reading.

    @property
    @abstractmethod
    def names(self) -> tuple[str, ...]:
        """The columns that a formula's '.' stands for."""

    @abstractmethod
    def column(self, name: str) -> Column:
        """The column that a name means. Refuses a name that matches none, or several."""

    @abstractmethod
    def has(self, name: str) -> bool:
        """Whether any column answers to a name."""

    @abstractmethod
    def map[T](self, request: Request, function: Callable[[Block], T]) -> Iterator[T]:
        """The function's result on each block, in row order. Blocks run in parallel, a few at a time.

        There is always at least one block, though it may have no rows.
        """

    @abstractmethod
    def sample(self, request: Request, rows: int) -> Block:
        """Up to so many rows, cheaply and always the same, from across the source where it allows."""

    def on_sample[T](self, request: Request, rows: int, function: Callable[[Block], T]) -> T:
        """The function's result on a sample, worked out where the rows are. It can be pickled."""
        return function(self.sample(request, rows))

    @property
    def expected_rows(self) -> int:
        """Roughly how many rows there are, for choosing a method; 0 if there is no telling."""
        return self.rows or 0

    def reduce[T](self, request: Request, function: Callable[[Block], T], merge: Callable[[T, T], T]) -> T:
        """Every block's result, merged. `merge` is associative, and both functions can be pickled."""
        return functools.reduce(merge, self.map(request, function))

    def expect(self, fitted: Column) -> None:  # noqa: B027 (values in memory are taken as given)
        """Refuses a file whose column is on another scale than a model's, such as g for kg."""

    def notes(self) -> tuple[str, ...]:
        """Sentences for a summary on how the source was read; complete once a pass has ended."""
        return ()

    def locate(self, row: int) -> str:
        """Where a user will find the row at a 0-based position, such as "row 31 (line 34 of a.csv)"."""
        return f"row {row + 1}"

    @property
    def flavour(self) -> str:
        """The library whose tables go back to the user: "pandas" or "polars"."""
        return "polars"

    def row_table(self, columns: Mapping[str, NDArray[Any] | Labels]) -> Table:
        """A table with one row for each of this source's, under its index if it has one."""
        from slopewise.sources.tables import make_table

        return make_table(columns, self.flavour)

    def close(self) -> None:  # noqa: B027 (most sources hold nothing)
        pass

    def borrowed(self) -> Self:
        """This source in a form that its borrower cannot close."""
        twin = copy.copy(self)
        vars(twin)["close"] = lambda: None
        return twin

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
