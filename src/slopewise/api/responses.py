"""One regression for each of several responses."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from slopewise.api.many import Columns, ManyModels
from slopewise.api.model import Model
from slopewise.api.new_rows import open_new_rows
from slopewise.api.output import PathLike
from slopewise.api.prediction import (
    Failures,
    appended,
    columns_of,
    failures,
    per_row,
    target_of,
    warn_of,
    with_notes,
    with_warning,
)
from slopewise.design.binding import needed_names
from slopewise.design.frame import Frame, reader
from slopewise.design.responses import bind_responses, for_response
from slopewise.design.terms import Design
from slopewise.errors import SlopewiseError, counted, listed, quoted, suggestion
from slopewise.inference.fit import Fit
from slopewise.inference.many.estimates import Estimates
from slopewise.inference.many.responses import ResponseFits
from slopewise.inference.prediction import Interval, Predicted, Predictor
from slopewise.moments.moments import dropped_record
from slopewise.present.document import Document
from slopewise.present.summary import rows_sentence
from slopewise.sources.base import Floats, Labels, Request, Source
from slopewise.sources.memory import MemorySource
from slopewise.sources.opening import open_source

if TYPE_CHECKING:
    import polars as pl

_NO_FIT = ("a response has no fit",)


def fit_responses(formula: str, data: Any, weights: str | None = None) -> ResponseModels:
    """Fits each response of a formula such as "y1 + log(y2) ~ x" on its own complete rows, in one pass.

    '.' leaves out every response. `data` and `weights` are as for `fit`.
    """
    with open_source(data, needed_names(formula, weights=weights)) as source:
        design, responses = bind_responses(formula, source, weights)
        fits = ResponseFits.fitted(design, list(responses.values()), source)
        fits.estimates  # noqa: B018 (any refusal comes now)
        return ResponseModels(formula, tuple(responses), fits, source.flavour, source.notes())


@dataclass(frozen=True, eq=False, repr=False)
class ResponseModels(ManyModels):
    """A linear model for each response. `models["y1"]` is that response's, as `fit` would return it."""

    formula: str
    responses: tuple[str, ...]
    _fits: ResponseFits
    _flavour: str
    notes: tuple[str, ...]

    @property
    def _estimates(self) -> Estimates:
        return self._fits.estimates

    def _keys(self) -> Columns:
        return {"response": Labels(np.arange(len(self)), self.responses)}

    def _design_of(self, index: int) -> Design:
        return for_response(self._fits.design, self.responses[index])

    def __iter__(self) -> Iterator[str]:
        return iter(self.responses)

    def __getitem__(self, response: str) -> Model:
        if response not in self.responses:
            raise SlopewiseError(
                f"There is no response {quoted(response)}.{suggestion(str(response), self.responses)} "
                f"Use one of {listed(map(quoted, self.responses))}."
            )
        index = self.responses.index(response)
        moments = self._fits.members[index].moments(self._design_of(index))
        return Model(Fit(moments, self._fits.single(index).solution), self._flavour, self.notes)

    def to_dict(self, level: float = 0.95) -> dict[str, Any]:
        """What `slopewise fit --json` prints for several responses."""
        dropped = {
            name: dropped_record(self._design_of(index), member.sums)
            for index, (name, member) in enumerate(zip(self.responses, self._fits.members, strict=True))
        }
        return (
            {"formula": self.formula} | self._records(level) | {"dropped": dropped, "notes": list(self.notes)}
        )

    def _document(self, level: float = 0.95) -> Document:
        members, nobs = self._fits.members, self._estimates.quality.nobs
        if any(member.summed.own for member in members):
            total = members[0].sums.rows + members[0].sums.dropped
            counts = f"{nobs.min():,}" + f" to {nobs.max():,}" * int(nobs.max() > nobs.min())
            rows = f"Each response uses its own complete rows: {counts} of {total:,}."
        else:
            rows = rows_sentence(self._fits.design, members[0].sums)
        title = f"Linear regression of {counted(len(self), 'response')}: {self.formula}"
        return self._overview(title, "response", "response", self.responses, [rows, *self.notes])

    def _new_rows(self, data: Any, also: tuple[str, ...] = ()) -> Source:
        return open_new_rows(self._fits.design, False, data, also)

    def predict(self, data: Any) -> Floats:
        """A matrix of the rows of `data` by the responses. For Dask data it is a lazy frame."""
        with self._new_rows(data) as source:
            names = self.responses if hasattr(source, "lazily") else None
            request = reader(self._fits.design, "predict").request
            return per_row(source, request, partial(_predictions, self._fits, names))  # type: ignore[no-any-return]

    def _beside_input(
        self, source: Source, level: float, kind: str, weights: str | None
    ) -> Iterator[pl.DataFrame]:
        """Four columns for each response: y_prediction, y_lower, y_upper and y_note."""
        target = target_of(self._fits.design, kind, weights)
        intervals: dict[str, Interval | None] = dict.fromkeys(self.responses)
        for index in np.flatnonzero(self._estimates.is_fitted).tolist():
            intervals[self.responses[index]] = Interval(self._fits.single(index), level, target)
        rows, also = reader(self._fits.design, "predict"), Request(target.weights, whole_rows=True)
        return with_warning(rows.map(source, partial(_beside, intervals), also))

    def save(self, path: PathLike) -> None:
        """Writes the models as JSON, which `slopewise.load` reads."""
        from slopewise.api.many_files import save_responses

        save_responses(self, path)


def _predicted(fit: Fit | None, frame: Frame, interval: Interval | None) -> tuple[Predicted, tuple[str, ...]]:
    if fit is None:
        nothing = np.full(frame.rows, np.nan)
        return Predicted(nothing, np.zeros(frame.rows, dtype=np.int16), nothing), _NO_FIT
    predictor = Predictor.of(fit)
    return predictor(frame, interval), predictor.notes


def _with_failures(fits: ResponseFits, whole: Floats | None, frame: Frame) -> tuple[Floats, Failures]:
    """A row that lacks several predictions is counted once, under the first response's reason."""
    out = None if whole is None else whole[:, frame.block.start : frame.block.start + frame.rows]
    values, failed = fits.predict(frame, out), Failures()
    if not np.isnan(values.min(initial=0)):
        return values, failed
    gaps = np.isnan(values)
    rows = np.flatnonzero(gaps.any(axis=0))
    firsts = gaps[:, rows].argmax(axis=0)
    for index in np.unique(firsts).tolist():
        fit = fits.single(index) if fits.estimates.is_fitted[index] else None
        predicted, notes = _predicted(fit, frame.take(rows[firsts == index]), None)
        failed.update(failures(predicted.prediction, predicted.note, notes))
    return values, failed


def _predictions(fits: ResponseFits, names: Sequence[str] | None, source: Source) -> Any:
    whole = np.empty((len(fits.members), source.rows)) if isinstance(source, MemorySource) else None
    parts, failed = zip(
        *reader(fits.design, "predict").map(source, partial(_with_failures, fits, whole)), strict=True
    )
    values = np.hstack(parts) if whole is None else whole
    warn_of(sum(failed, Failures()), values.shape[1])
    return values.T if names is None else source.row_table(dict(zip(names, values, strict=True)))


def _beside(intervals: dict[str, Interval | None], frame: Frame) -> tuple[pl.DataFrame, Failures]:
    columns: Columns = {}
    failed, uncounted = Failures(), np.ones(frame.rows, dtype=bool)
    for name, interval in intervals.items():
        predicted, notes = _predicted(interval.fit if interval else None, frame, interval)
        own = with_notes(columns_of(predicted, {}), notes)
        columns |= {f"{name}_{part}": values for part, values in own.items()}
        failed.update(failures(predicted.prediction[uncounted], predicted.note[uncounted], notes))
        uncounted &= ~np.isnan(predicted.prediction)
    assert frame.block.whole_rows is not None
    return appended(frame.block.whole_rows, columns), failed


def restore(record: dict[str, Any]) -> ResponseModels:
    from slopewise.api.many_files import responses_from

    return responses_from(record)
