"""One regression for each group."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from slopewise.api import prediction
from slopewise.api.many import Columns, ManyModels, failures, interval_columns, is_for_new_row, warn_of
from slopewise.api.output import PathLike
from slopewise.design.binding import bind, needed_names
from slopewise.design.frame import Frame, reader
from slopewise.design.terms import Design
from slopewise.errors import SlopewiseError, counted, listed, quoted
from slopewise.inference.many.estimates import Estimates
from slopewise.inference.many.groups import GroupFits, GroupPredictor
from slopewise.inference.prediction import Predicted
from slopewise.moments.many.groups import gather_groups
from slopewise.moments.many.keys import KeyRequest, as_labels, names_by_number
from slopewise.moments.moments import dropped_record
from slopewise.moments.sums import Sums
from slopewise.present.document import Document
from slopewise.present.summary import rows_sentence
from slopewise.sources.base import Floats, Request, Source, Table
from slopewise.sources.opening import open_source

if TYPE_CHECKING:
    import polars as pl


def fit_groups(formula: str, data: Any, by: str | Sequence[str], weights: str | None = None) -> GroupModels:
    """Fits the formula to each group of rows that agree in the column or columns `by`, in one pass.

    A group that is too small or degenerate gets NaN and a reason in the tables' `note`, and stops nothing.
    `data` and `weights` are as for `fit`, and '.' in the formula leaves out `by`.
    """
    names = tuple(by) if isinstance(by, list | tuple) else (by,)
    if not names or not all(isinstance(name, str) for name in names):
        raise SlopewiseError(
            "by must be the name of a column, or a list of names. Add the groups to the data."
        )
    with open_source(data, (*needed_names(formula, weights=weights), *names)) as source:
        names = tuple({source.column(name).name: name for name in names}.values())
        gathered = gather_groups(bind(formula, source, weights, reserved=names), source, names)
        fits = GroupFits.of(names, [source.column(name).kind for name in names], gathered.pieces[0])
        return GroupModels(fits, gathered.counts, gathered.keyless, source.flavour, source.notes())


@dataclass(frozen=True, eq=False, repr=False)
class GroupModels(ManyModels):
    """A linear model for each group, in the order of the groups' keys. It holds no rows."""

    _fits: GroupFits
    _counts: Sums
    _keyless: int
    _flavour: str
    _notes: tuple[str, ...]

    @property
    def formula(self) -> str:
        return self._design.formula.text

    @property
    def by(self) -> tuple[str, ...]:
        return self._fits.by

    @property
    def notes(self) -> tuple[str, ...]:
        keyless = (
            f"Left out {counted(self._keyless, 'row')} where {' or '.join(map(quoted, self.by))} is missing."
        )
        return (keyless,) * bool(self._keyless) + self._notes

    @property
    def _design(self) -> Design:
        return self._fits.design

    @property
    def _estimates(self) -> Estimates:
        return self._fits.estimates

    def _keys(self) -> Columns:
        return dict(zip(self.by, self._fits.keys, strict=True))

    def to_dict(self, level: float = 0.95) -> dict[str, Any]:
        """What `slopewise fit --by --json` prints."""
        dropped = dropped_record(self._design, self._counts) | {"no_group": self._keyless}
        head = {"formula": self.formula, "by": list(self.by)}
        return head | self._records(level) | {"dropped": dropped, "notes": list(self.notes)}

    def _document(self, level: float = 0.95) -> Document:
        keys = (
            [levels[code] for code in codes.tolist()]
            for codes, levels in map(as_labels, self._fits.grouped.keys)
        )
        names = ["/".join(parts) for parts in zip(*keys, strict=True)]
        title = f"Linear regression in {counted(len(self), 'group')} of {listed(self.by)}: {self.formula}"
        notes, rows = list(self.notes), rows_sentence(self._design, self._counts)
        notes.insert(0, f"{notes.pop(0)} Of the rest: {rows[0].lower()}{rows[1:]}" if self._keyless else rows)
        return self._overview(title, "/".join(self.by), "group", names, notes)

    def _new_rows(self, data: Any, also: tuple[str, ...] = ()) -> Source:
        return prediction.open_new_rows(self._design, False, data, self.by + also)

    def predict(self, data: Any) -> Floats:
        """One value for each row of `data`, from its group's model; NaN, with a warning, if it has none."""
        with self._new_rows(data) as source:
            job = _Job(GroupPredictor(self._fits, self._keys_in(source)))
            return prediction.per_row(source, job.request, job.vector)

    def predict_interval(
        self, data: Any, level: float = 0.95, kind: str = "prediction", weights: str | None = None
    ) -> Table:
        """A table of prediction, lower, upper and note. The options are those of a single model's."""
        with self._new_rows(data, () if weights is None else (weights,)) as source:
            job = self._job(source, level, kind, weights)
            return prediction.per_row(source, job.request, job.table)

    def _keys_in(self, source: Source) -> KeyRequest:
        columns = zip(self.by, self._fits.directory.columns, strict=True)
        numbers = (name for name, column in columns if column.takes_numbers and names_by_number(source, name))
        return KeyRequest(self.by, tuple(numbers))

    def _job(self, source: Source, level: float, kind: str, weights: str | None) -> _Job:
        margins, for_new_row = self._fits.margins(level), is_for_new_row(self._design, kind, weights)
        weighted = (weights,) if for_new_row and weights is not None else ()
        return _Job(
            GroupPredictor(self._fits, self._keys_in(source), margins, for_new_row, bool(weighted)), weighted
        )

    def _beside_input(
        self, source: Source, level: float, kind: str, weights: str | None
    ) -> Iterator[pl.DataFrame]:
        job, rows, failed = self._job(source, level, kind, weights), 0, Counter[str]()
        for table, own in reader(self._design, "predict").map(
            source, job.beside, job.also._replace(whole_rows=True)
        ):
            rows, failed = rows + len(table), failed + own
            yield table
        warn_of(failed, rows)

    def save(self, path: PathLike) -> None:
        """Writes the models as JSON, which `slopewise.load` reads."""
        from slopewise.api.many_files import save_groups

        save_groups(self, path)


@dataclass(frozen=True, eq=False)
class _Job:
    predictor: GroupPredictor
    weights: tuple[str, ...] = ()

    @property
    def fits(self) -> GroupFits:
        return self.predictor.fits

    @property
    def also(self) -> Request:
        keys = self.predictor.keys.also
        return keys._replace(numbers=keys.numbers + self.weights)

    @property
    def request(self) -> Request:
        own = reader(self.fits.design, "predict").request
        return Request(own.numbers + self.also.numbers, own.labels + self.also.labels)

    def __call__(self, frame: Frame) -> Predicted:
        return self.predictor(frame)

    def _gathered(self, source: Source) -> Predicted:
        parts = zip(*reader(self.fits.design, "predict").map(source, self, self.also), strict=True)
        values, note, half_width = (None if each[0] is None else np.concatenate(each) for each in parts)
        assert values is not None and note is not None
        warn_of(failures(values, note, self.fits.notes), len(values))
        return Predicted(values, note, half_width)

    def vector(self, source: Source) -> Floats:
        return self._gathered(source).prediction

    def table(self, source: Source) -> Table:
        return source.row_table(interval_columns(self._gathered(source), self.fits.notes))

    def beside(self, frame: Frame) -> tuple[pl.DataFrame, Counter[str]]:
        predicted, notes = self(frame), self.fits.notes
        assert frame.block.whole_rows is not None
        table = prediction.appended(frame.block.whole_rows, interval_columns(predicted, notes))
        return table, failures(predicted.prediction, predicted.note, notes)


def restore(record: dict[str, Any]) -> GroupModels:
    from slopewise.api.many_files import groups_from

    return groups_from(record)
