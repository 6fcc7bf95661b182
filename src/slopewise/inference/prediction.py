"""Predictions and their intervals for one frame, with the reason wherever there is none."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from slopewise.design.frame import Frame, reader
from slopewise.errors import quoted
from slopewise.inference.distributions import check_level, critical_t
from slopewise.inference.fit import NEGLIGIBLE, Fit
from slopewise.moments.moments import Moments
from slopewise.moments.projection import project
from slopewise.moments.rows import MISSING, UNSEEN, Forms, level_codes, response_units
from slopewise.sources.base import Floats
from slopewise.syntax.tree import Name

NO_NOTE = -1
UNIDENTIFIED, NO_WEIGHT = 0, 1  # The first notes of every kind of model.
Codes = NDArray[np.int16]


class Target(NamedTuple):
    """What an interval is for: one new observation, or the mean of many."""

    is_new_row: bool
    weights: tuple[str, ...] = ()  # The new rows' column of weights, if any. It is read last.

    def deviations(self, variances: Floats, frame: Frame, note: Codes) -> Floats:
        """Turns the fit's variances, over sigma², into the target's standard deviations over sigma."""
        if self.weights:
            weights = frame.block.numbers[-1].astype(np.float64)
            note[~(weights > 0)] = NO_WEIGHT
            variances += 1 / np.where(weights > 0, weights, np.nan)
        elif self.is_new_row:
            variances += 1
        return np.sqrt(variances, out=variances)


MEAN = Target(is_new_row=False)


@dataclass(frozen=True, eq=False)
class Interval:
    fit: Fit
    level: float
    target: Target

    def __post_init__(self) -> None:
        check_level(self.level)

    @cached_property
    def margin(self) -> float:
        """The half-width where the target's standard deviation is sigma."""
        return float(critical_t(self.level, self.fit.df_tests)) * self.fit.sigma

    @cached_property
    def roots(self) -> list[Floats]:
        """|z @ root|² is the fit's variance at z; then, if a sandwich is blind, how much of z it misses."""
        whiten, sandwich = self.fit.solution.whiten, self.fit.sandwich
        if sandwich is None or not whiten.size:
            return [whiten if whiten.size else np.zeros((len(whiten), 1))]
        variances, axes = np.linalg.eigh(sandwich.meat)
        root = whiten @ (axes * np.sqrt(np.maximum(variances, 0.0)))
        return [root] if sandwich.blind is None else [root, whiten @ sandwich.blind, whiten]

    def half_width(self, squares: Floats, frame: Frame, note: Codes) -> Floats:
        variances: Floats = squares[0]
        if len(squares) > 1:
            variances[squares[1] > NEGLIGIBLE * squares[2]] = np.nan
        widths = self.target.deviations(variances, frame, note)
        widths *= self.margin
        return widths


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

    @cached_property
    def _columns(self) -> list[tuple[int, str]]:
        """The numeric columns that a prediction reads, each with its place among the inputs."""
        design = self.moments.design
        nodes = ((index, design.inputs[index].node) for index in reader(design, "predict").present)
        return [(index, node.name) for index, node in nodes if isinstance(node, Name)]

    @cached_property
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

    @cached_property
    def _forms(self) -> Forms:
        shift, unit = response_units(self.moments.basis)
        linear = np.column_stack([self.shifted * unit, *([] if self.null is None else [self.null])])
        return Forms(np.vstack([linear, np.zeros(linear.shape[1])]), constants=(shift,))

    def __call__(
        self, frame: Frame, interval: Interval | None = None, out: Floats | None = None
    ) -> Predicted:
        """Rows outside the fitted range get a note only along with an interval."""
        moments, half_width = self.moments, None
        if interval is None:
            into = None if out is None or self.null is not None else out[None]
            values, _, usable = project(moments, frame, self._forms, out=into)
            note = np.full(frame.rows, NO_NOTE, dtype=np.int16)
        else:
            watched = [index for index, _ in self._columns]
            limits = np.tile([-np.inf, np.inf], (len(frame.values), 1))
            limits[watched] = np.column_stack([moments.sums.low, moments.sums.high])[watched]
            values, note, usable = project(
                moments, frame, self._forms._replace(squared=interval.roots), limits
            )
            if note.max(initial=NO_NOTE) != NO_NOTE:
                codes = np.full(len(limits) + 1, NO_NOTE, dtype=np.int16)
                codes[watched] = len(self.notes) - len(watched) + np.arange(len(watched))
                note = codes[note]
            half_width = interval.half_width(values[-len(interval.roots) :], frame, note)
        prediction = values[0] if out is None else out
        if out is not None and len(values) > 1:
            out[:] = values[0]
        if self.null is not None and self.slack is not None:
            unidentified = (np.abs(values[1 : 1 + len(self.slack)]) > self.slack[:, None]).any(axis=0)
            prediction[unidentified], note[unidentified] = np.nan, UNIDENTIFIED
        if usable is not None:
            unusable = np.flatnonzero(~usable)
            prediction[unusable], note[unusable] = np.nan, self._gap_notes(frame.take(unusable))
        if frame.offset is not None:
            prediction += frame.offset
        return Predicted(prediction, note, half_width)

    def _gap_notes(self, frame: Frame) -> NDArray[np.intp]:
        codes = level_codes(self.moments.columns, frame)
        gaps = [np.isnan(frame.values[index]) for index, _ in self._columns]
        gaps += [each == cause for cause in (MISSING, UNSEEN) for each in codes]
        return np.asarray(2 + np.argmax(gaps, axis=0))
