"""A fit for each group, and predictions that send each row to its own."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from slopewise.design.frame import Frame, reader, recode
from slopewise.design.terms import Design
from slopewise.errors import quoted
from slopewise.inference.distributions import critical_values
from slopewise.inference.many.directory import Directory
from slopewise.inference.many.estimates import Estimates
from slopewise.inference.prediction import MEAN, NO_NOTE, UNIDENTIFIED, Codes, Predicted, Target
from slopewise.moments.many.groups import Grouped
from slopewise.moments.many.keys import Key, KeyRequest, is_missing, take, typed
from slopewise.moments.many.solving import Solved, solve_stack
from slopewise.moments.many.stretches import Inputs, pays_to_compile
from slopewise.moments.plan import Indices
from slopewise.moments.rows import MISSING, UNSEEN
from slopewise.sources.base import Floats, Kind

_TILE_CELLS = 2**18
_OWN_NOTES = (
    "the group's fit cannot identify this combination",
    "the weight is missing or not positive",
    "the group has no fit",
    "the fit never saw this group",
)
_NO_FIT, _NEW_GROUP = 2, 3


@dataclass(frozen=True, eq=False)
class GroupFits:
    by: tuple[str, ...]
    kinds: tuple[Kind, ...]
    grouped: Grouped
    solved: Solved
    estimates: Estimates

    @classmethod
    def of(
        cls, by: Sequence[str], kinds: Sequence[Kind], grouped: Grouped, lack: NDArray[np.int8] | None = None
    ) -> GroupFits:
        stack = grouped.stack
        solved = solve_stack(stack, pays_to_compile(stack.features, len(stack.rows)))
        estimates = Estimates.of(stack, solved, grouped.log_weights, lack)
        return cls(tuple(by), tuple(kinds), grouped, solved, estimates)

    @property
    def design(self) -> Design:
        return self.estimates.layout.design

    @cached_property
    def keys(self) -> list[Key]:
        """As the tables show them."""
        return list(map(typed, self.grouped.keys, self.kinds, strict=True))

    @cached_property
    def directory(self) -> Directory:
        return Directory(self.keys)

    @cached_property
    def notes(self) -> tuple[str, ...]:
        """Every note that a predicted row can get."""
        request = reader(self.design, "predict").request
        return (
            *_OWN_NOTES,
            *(f"{quoted(name)} is missing" for name in (*request.numbers, *request.labels, *self.by)),
            *(f"{quoted(name)} has a level that the fit never saw" for name in request.labels),
        )

    def margins(self, level: float) -> Floats:
        """What turns the root of a variance over sigma² into each group's half-width."""
        return np.asarray(critical_values(level, self.estimates.df_resid) * self.estimates.quality.sigma)


@dataclass(frozen=True, eq=False)
class GroupPredictor:
    """Predictions, with an interval if there are margins."""

    fits: GroupFits
    keys: KeyRequest
    margins: Floats | None = None
    target: Target = MEAN

    def __call__(self, frame: Frame, out: Floats | None = None) -> Predicted:
        stack, keys = self.fits.grouped.stack, self.keys.of(frame)
        groups = self.fits.directory.groups_of(keys)
        known = zip(frame.labels, stack.layout.level_positions, strict=True)
        codes = [recode(labels, positions, UNSEEN) for labels, positions in known]
        inputs = Inputs.of(stack.features, stack.basis, frame.values, codes)
        prediction = np.empty(frame.rows) if out is None else out
        variance = None if self.margins is None else np.empty(frame.rows)
        step = max(1024, _TILE_CELLS // stack.features.count)
        for first in range(0, frame.rows, step):
            rows = slice(first, first + step)
            # A row that has no prediction takes any model here, and is blanked below.
            models, own = np.maximum(groups[rows], 0), inputs.among(rows)
            prediction[rows] = self.fits.solved.fitted(stack, models, own)
            if variance is not None:
                variance[rows] = self.fits.solved.variances(stack, models, own)
        note = self._notes(frame, keys, groups, codes, prediction)
        prediction[note != NO_NOTE] = np.nan
        if frame.offset is not None:
            prediction += frame.offset
        if self.margins is None or variance is None:
            return Predicted(prediction, note, None)
        own_note = np.full_like(note, NO_NOTE)
        half_width = self.target.deviations(variance, frame, own_note) * self.margins.take(groups)
        return Predicted(prediction, np.where(note == NO_NOTE, own_note, note), half_width)

    def _notes(
        self, frame: Frame, keys: Sequence[Key], groups: Indices, codes: Sequence[Indices], values: Floats
    ) -> Codes:
        """Why each row has no prediction. Refuses an infinity in one that would otherwise have."""
        predict, lack = reader(frame.design, "predict"), self.fits.estimates.lack
        is_sound = np.isfinite(values) & (groups >= 0)
        for index in predict.present:
            is_sound &= np.isfinite(frame.values[index])
        for each in codes:
            is_sound &= each >= 0
        if lack.any():
            is_sound &= lack.take(groups) == 0
        notes, rows = np.full(frame.rows, NO_NOTE, dtype=np.int16), np.flatnonzero(~is_sound)
        if len(rows):
            causes = [
                *(np.isnan(each[rows]) for each in frame.block.numbers[: len(predict.request.numbers)]),
                *(each[rows] == MISSING for each in codes),
                *(is_missing(take(key, rows)) for key in keys),
                *(each[rows] == UNSEEN for each in codes),
                groups[rows] < 0,
                lack[groups[rows]] != 0,
            ]
            found = [*range(len(_OWN_NOTES), len(self.fits.notes)), _NEW_GROUP, _NO_FIT]
            notes[rows] = np.select(causes, found, UNIDENTIFIED)
            frame.take(rows).refuse_infinity(notes[rows] == UNIDENTIFIED)
        return notes
