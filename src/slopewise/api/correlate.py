"""How strongly columns move together."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from slopewise.design.terms import MAX_COLUMNS
from slopewise.errors import SlopewiseError, choose, listed, quoted, warn
from slopewise.inference.distributions import check_level
from slopewise.present.correlations import correlation_summary, undefined_notes
from slopewise.present.document import Displayed, Document
from slopewise.relevance.correlation import METHODS, Associations, associate
from slopewise.sources.arrays import array_source
from slopewise.sources.base import Column, Floats, Kind, Source, Table
from slopewise.sources.opening import open_source
from slopewise.sources.tables import as_records, make_table

if TYPE_CHECKING:
    from matplotlib.figure import Figure


@dataclass(frozen=True, eq=False, repr=False)
class Correlations(Displayed):
    """Correlations that print as a matrix and a ranked list."""

    _found: Associations
    _flavour: str
    _notes: tuple[str, ...]

    @property
    def table(self) -> Table:
        """A row for each pair: a, b, r, lower, upper, p, n."""
        return make_table(self._found.columns(), self._flavour)

    @property
    def names(self) -> tuple[str, ...]:
        return self._found.names

    @property
    def matrix(self) -> Floats:
        """A square array in the order of `names`. With a target, only its row and column are filled in."""
        return self._found.matrix()

    @property
    def notes(self) -> tuple[str, ...]:
        return (*undefined_notes(self._found), *self._notes)

    def plot(self) -> Figure:
        """A heat map or, with a target, ranked bars in the same colours."""
        from slopewise.present.heat_map import correlation_plot

        return correlation_plot(self._found)

    def to_dict(self) -> dict[str, Any]:
        """What `slopewise correlate --json` prints."""
        found = self._found
        return {
            "method": found.method,
            "target": found.names[0] if found.has_target else None,
            "table": as_records(found.columns(most_listed=np.inf)),
            "notes": list(self.notes),
        }

    def _document(self) -> Document:
        return correlation_summary(self._found, self.notes)


def correlate(
    data: Any,
    columns: Iterable[str] | None = None,
    method: str = "pearson",
    target: str | None = None,
    level: float = 0.95,
) -> Table:
    """A table of a, b, r, lower, upper, p and n, with a row for every pair of numeric columns.

    `method` is "pearson", "spearman" (by ranks) or "partial" (given all the other columns). With a `target`,
    that column is `a` in every row, and the strongest come first. A pair uses the rows that have both.
    """
    result = correlations(data, columns, method, target, level)
    for note in undefined_notes(result._found):
        warn(note)
    return result.table


def correlations(
    data: Any,
    columns: Iterable[str] | None = None,
    method: str = "pearson",
    target: str | None = None,
    level: float = 0.95,
) -> Correlations:
    """`correlate`'s result as an object that prints as a matrix and can plot itself."""
    method = choose("method", method, METHODS)
    check_level(level)
    first = [] if target is None else [_name("target", target)]
    given = None if columns is None else [_name("columns", name) for name in _listed(columns)]
    data = array_source(data) if isinstance(data, np.ndarray) and data.dtype.names is None else data
    with open_source(data, [*first, *(given or ())]) as source:
        chosen, notes = _numeric_columns(source, first + (given or []), add_rest=given is None)
        found = associate(source, chosen, bool(first), method, level)
        if len(found.constant) == len(chosen) and not found.n.any():
            raise SlopewiseError("The data has no rows with two numbers. Check that this is the right table.")
        return Correlations(found, source.flavour, notes + source.notes())


def _listed(columns: Any) -> Iterable[Any]:
    return columns if isinstance(columns, Iterable) and not isinstance(columns, str) else [columns]


def _name(option: str, name: Any) -> str:
    """pandas numbers the columns that have no names."""
    if not isinstance(name, str | int | np.integer):
        raise SlopewiseError(
            f"{option} takes column names, not {type(name).__name__}. Put the values in the data."
        )
    return str(name)


def _numeric_columns(
    source: Source, names: list[str], add_rest: bool
) -> tuple[list[Column], tuple[str, ...]]:
    """The named columns and, if asked, all others that are not text; and a note on those that are."""
    chosen, text = {}, []
    for place, name in enumerate([*names, *(source.names if add_rest else ())]):
        column = source.column(name)
        if column.kind is not Kind.TEXT:
            chosen[column.name] = column
        elif place < len(names):
            raise SlopewiseError(
                f"The column {quoted(name)} holds text, and a correlation needs numbers. To see how much a "
                "category matters, use explain."
            )
        else:
            text.append(quoted(name))
    notes = (f"Left out, as text: {listed(text)}.",) if text else ()
    if len(chosen) < 2:
        found = f"only {quoted(next(iter(chosen)))}" if chosen else "none"
        advice = "Check that this is the right table." if add_rest else "Name more columns, or give a target."
        raise SlopewiseError(
            " ".join([f"A correlation needs two numeric columns, and there is {found}.", *notes, advice])
        )
    if len(chosen) > MAX_COLUMNS:
        raise SlopewiseError(
            f"There are {len(chosen):,} columns, and the limit is {MAX_COLUMNS:,}. Name fewer in columns."
        )
    return list(chosen.values()), notes
