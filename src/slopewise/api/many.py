"""What the results of `fit_groups`, `fit_responses` and `fit_rolling` have in common."""

from abc import abstractmethod
from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from slopewise.inference.many.estimates import Estimates
from slopewise.present import many
from slopewise.present.document import Bullets, Displayed, Document, Heading
from slopewise.present.summary import reference_levels
from slopewise.sources.base import Floats, Labels, Table
from slopewise.sources.tables import as_records, make_table

Columns = dict[str, Any]


class ManyModels(Displayed):
    """Models of one formula. Arrays have a row for each model, and a column for each of `names`."""

    _flavour: str
    # Each model tests the same terms on other data, so false discoveries are adjusted for.
    _are_rivals = True

    @property
    @abstractmethod
    def _estimates(self) -> Estimates: ...

    @abstractmethod
    def _keys(self) -> Columns:
        """The columns that tell the models apart."""

    def _extras(self) -> Columns:
        return {}

    @property
    def names(self) -> tuple[str, ...]:
        return self._estimates.layout.names

    @property
    def coef(self) -> Floats:
        """The estimates; NaN where a model has none."""
        return read_only(self._estimates.coef.T)

    @property
    def se(self) -> Floats:
        return read_only(self._estimates.se.T)

    @property
    def pvalues(self) -> Floats:
        """Not adjusted for the number of models."""
        return read_only(self._estimates.pvalues.T)

    @property
    def nobs(self) -> Any:
        return read_only(self._estimates.quality.nobs)

    def __len__(self) -> int:
        return self._estimates.count

    def tidy(self, level: float = 0.95) -> Table:
        """A row for each model and term. `note` gives the reason for any NaN."""
        return make_table(self._tidy(level), self._flavour)

    def glance(self) -> Table:
        """A row of statistics for each model."""
        return make_table(self._glance(), self._flavour)

    @cached_property
    def _model_notes(self) -> Labels:
        return many.model_notes(self._estimates)

    def _tidy(self, level: float = 0.95) -> Columns:
        def repeated(columns: Columns) -> Columns:
            return {name: _repeated(values, len(self.names)) for name, values in columns.items()}

        terms = {"term": Labels(np.tile(np.arange(len(self.names), dtype=np.int32), len(self)), self.names)}
        numbers = self._estimates.coefficients(level, self._are_rivals)
        return _after(
            repeated(self._keys()), terms | numbers | repeated(self._extras() | {"note": self._model_notes})
        )

    def _glance(self) -> Columns:
        keys, extras = (
            {name: _repeated(values, 1) for name, values in each.items()}
            for each in (self._keys(), self._extras())
        )
        return _after(
            keys, self._estimates.statistics(self._are_rivals) | extras | {"note": self._model_notes}
        )

    def _records(self, level: float) -> Columns:
        tables = {"models": self._glance(), "coefficients": self._tidy(level)}
        return {
            key: as_records({name: _plain(values) for name, values in table.items()})
            for key, table in tables.items()
        }

    def _overview(
        self, title: str, heading: str, noun: str, names: Sequence[str], notes: Sequence[str]
    ) -> Document:
        estimates = self._estimates
        lines = [f"Adjusted p controls the false discovery rate of each term across the {noun}s."]
        if estimates.coef.size <= many.MOST_LISTED_ROWS:
            grids = many.every_model(estimates, heading, names)
        else:
            grids = [many.across_models(estimates)]
            lines.append(f"For each {noun}'s estimates, use .tidy(), or -o FILE on the command line.")
        lines = [
            *many.note_counts(self._model_notes, noun, names),
            *notes,
            *reference_levels(estimates.layout),
            *lines,
        ]
        return [Heading(" ".join(title.split())), *grids, Bullets(lines)]


def read_only(array: NDArray[Any]) -> NDArray[Any]:
    """A view, since a copy could be as large as the data."""
    view = array.view()
    view.flags.writeable = False
    return view


def _repeated(values: Any, times: int) -> Any:
    return (
        Labels(values.codes.repeat(times), values.levels)
        if isinstance(values, Labels)
        else values.repeat(times)
    )


def _after(keys: Columns, columns: Columns) -> Columns:
    """The keys first. One that is named like a column of the table gets a suffix."""
    named: Columns = {}
    for name, values in keys.items():
        free = name
        while free in columns or free in named or (free != name and free in keys):
            free += "_key"
        named[free] = values
    return named | columns


def _plain(values: Any) -> Any:
    if isinstance(values, Labels):
        return np.array([*values.levels, None], dtype=object)[values.codes]
    if values.dtype.kind == "M":
        return np.where(np.isnat(values), None, np.datetime_as_string(values).astype(object))
    return values
