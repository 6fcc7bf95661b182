"""Predictions and their intervals for one frame, with the reason wherever there is none."""

from __future__ import annotations

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from slopewise.design.frame import Frame, reader
from slopewise.errors import counted, listed, quoted
from slopewise.inference.fit import Fit
from slopewise.moments.moments import Moments
from slopewise.moments.rows import MISSING, UNSEEN, Rows, response_units, tiles
from slopewise.sources.base import Floats
from slopewise.syntax.tree import Name

NO_NOTE = -1
_UNIDENTIFIED, _NO_WEIGHT = 0, 1
Codes = NDArray[np.int32]


class Interval(NamedTuple):
    """The half-width is `margin` times the root of (the fit's variance + a new row's) over sigma²."""

    fit: Fit
    margin: float
    for_new_row: bool
    weighted: bool = False  # The last numbers of each block are the new rows' weights.


class Predicted(NamedTuple):
    prediction: Floats
    note: Codes  # Indices into `Predictor.notes`.
    half_width: Floats | None


@dataclass(frozen=True, eq=False)
class Predictor:
    """Predicts from coefficients for the shifted columns; `null` and `slack` are as in a `Solution`."""

    moments: Moments
    shifted: Floats
    null: Floats | None = None
    slack: Floats | None = None

    @classmethod
    def of(cls, fit: Fit) -> Predictor:
        solution = fit.solution
        return cls(
            fit.moments, solution.shifted, solution.null if len(solution.slack) else None, solution.slack
        )

    @property
    def _columns(self) -> list[tuple[int, str]]:
        """The numeric columns that a prediction reads, each with its place among the inputs."""
        design = self.moments.design
        nodes = ((index, design.inputs[index].node) for index in reader(design, "predict").present)
        return [(index, node.name) for index, node in nodes if isinstance(node, Name)]

    @property
    def notes(self) -> tuple[str, ...]:
        """Every note that a row can get: those for no prediction first, then those for extrapolation."""
        numbers = [quoted(name) for _, name in self._columns]
        factors = [quoted(factor.column.name) for factor in self.moments.design.factors]
        return (
            "the fit cannot identify this combination",
            "the weight is missing or not positive",
            *(f"{name} is missing" for name in numbers + factors),
            *(f"{name} has a level that the fit never saw" for name in factors),
            *(f"{name} is outside the range that was fitted" for name in numbers),
        )

    def __call__(self, frame: Frame, interval: Interval | None = None) -> Predicted:
        """Rows outside the fitted range get a note only along with an interval."""
        moments = self.moments
        shift, unit = response_units(moments.basis)
        prediction, note = np.empty(frame.rows), np.full(frame.rows, NO_NOTE, dtype=np.int32)
        half_width = np.empty(frame.rows) if interval else None
        for rows in tiles(
            moments.basis, moments.columns, frame, interval.fit.solution.rank if interval else 0
        ):
            own, own_note = prediction[rows.span], note[rows.span]
            np.add(rows.dot(self.shifted) if unit == 1 else rows.dot(self.shifted) * unit, shift, out=own)
            if interval and half_width is not None:
                self._note_extrapolation(rows, own_note)
                half_width[rows.span] = _half_width(interval, frame, rows, own_note)
            if self.null is not None and self.slack is not None:
                unidentified = (np.abs(rows.dot(self.null)) > self.slack[:, None]).any(axis=0)
                own[unidentified], own_note[unidentified] = np.nan, _UNIDENTIFIED
            if rows.usable is not None:
                own[~rows.usable] = np.nan
                self._note_gaps(rows, own_note)
        if frame.offset is not None:
            prediction += frame.offset
        return Predicted(prediction, note, half_width)

    def _note_extrapolation(self, rows: Rows, note: Codes) -> None:
        sums, columns = self.moments.sums, self._columns
        first = 2 + len(columns) + 2 * len(rows.codes)
        beyond = (np.fmin.reduce(rows.inputs, axis=1) < sums.low) | (
            np.fmax.reduce(rows.inputs, axis=1) > sums.high
        )
        for place, (index, _) in reversed(list(enumerate(columns))):
            if beyond[index]:
                note[(rows.inputs[index] < sums.low[index]) | (rows.inputs[index] > sums.high[index])] = (
                    first + place
                )

    def _note_gaps(self, rows: Rows, note: Codes) -> None:
        gaps = [np.isnan(rows.inputs[index]) for index, _ in self._columns]
        gaps += [codes == cause for cause in (MISSING, UNSEEN) for codes in rows.codes]
        for place, gap in reversed(list(enumerate(gaps))):
            note[gap] = 2 + place

    def failures(self, predicted: Predicted) -> NDArray[np.intp] | None:
        """How many rows have each note and no prediction, if any do."""
        failed = np.isnan(predicted.prediction)
        if not failed.any():
            return None
        return np.bincount(np.maximum(predicted.note[failed], 0), minlength=len(self.notes))

    def describe(self, failures: NDArray[np.intp], rows: int) -> str:
        pairs = zip(failures.tolist(), self.notes, strict=True)
        causes = listed(f"in {count:,}, {note}" for count, note in pairs if count)
        return f"No prediction (NaN) for {failures.sum():,} of {counted(rows, 'row')}: {causes}."


def _half_width(interval: Interval, frame: Frame, rows: Rows, note: Codes) -> Floats:
    variances = interval.fit.variances(rows.dot(interval.fit.solution.whiten))
    if interval.weighted:
        weights = frame.block.numbers[-1][rows.span].astype(np.float64)
        note[~(weights > 0)] = _NO_WEIGHT
        variances += 1 / np.where(weights > 0, weights, np.nan)
    elif interval.for_new_row:
        variances += 1
    return np.sqrt(variances, out=variances) * interval.margin
