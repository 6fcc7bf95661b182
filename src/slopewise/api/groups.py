"""One regression for each group."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from slopewise.api.many import Columns, ManyModels
from slopewise.api.new_rows import open_new_rows
from slopewise.api.output import PathLike
from slopewise.api.prediction import Job, target_of
from slopewise.design.binding import bind, needed_names
from slopewise.design.terms import Design
from slopewise.errors import SlopewiseError, counted, listed, quoted
from slopewise.inference.many.estimates import Estimates
from slopewise.inference.many.groups import GroupFits, GroupPredictor
from slopewise.inference.prediction import MEAN, Target
from slopewise.moments.many.groups import gather_groups
from slopewise.moments.many.keys import KeyRequest, as_labels, names_by_number
from slopewise.moments.moments import dropped_record
from slopewise.moments.sums import Sums
from slopewise.present.document import Document
from slopewise.present.summary import rows_sentence
from slopewise.sources.base import Floats, Source, Table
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
        return open_new_rows(self._design, False, data, self.by + also)

    def predict(self, data: Any) -> Floats:
        """One value for each row of `data`, from its group's model; NaN, with a warning, if it has none."""
        with self._new_rows(data) as source:
            return self._job(source).vector(source)

    def predict_interval(
        self, data: Any, level: float = 0.95, kind: str = "prediction", weights: str | None = None
    ) -> Table:
        """A table of prediction, lower, upper and note. The options are those of a single model's."""
        margins, target = self._fits.margins(level), target_of(self._design, kind, weights)
        with self._new_rows(data, target.weights) as source:
            return self._job(source, margins, target).table(source)

    def _beside_input(
        self, source: Source, level: float, kind: str, weights: str | None
    ) -> Iterator[pl.DataFrame]:
        job = self._job(source, self._fits.margins(level), target_of(self._design, kind, weights))
        return job.beside_input(source)

    def _job(self, source: Source, margins: Floats | None = None, target: Target = MEAN) -> Job:
        columns = zip(self.by, self._fits.directory.columns, strict=True)
        numbers = (name for name, column in columns if column.takes_numbers and names_by_number(source, name))
        keys = KeyRequest(self.by, tuple(numbers))
        also = keys.also._replace(numbers=keys.numbers + target.weights)
        return Job(self._design, GroupPredictor(self._fits, keys, margins, target), self._fits.notes, also)

    def save(self, path: PathLike) -> None:
        """Writes the models as JSON, which `slopewise.load` reads."""
        from slopewise.api.many_files import save_groups

        save_groups(self, path)


def restore(record: dict[str, Any]) -> GroupModels:
    from slopewise.api.many_files import groups_from

    return groups_from(record)
