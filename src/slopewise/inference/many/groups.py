"""A fit for each group, and predictions that send each row to its own."""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from slopewise.design.frame import Frame, reader, recode
from slopewise.design.terms import Design
from slopewise.errors import quoted
from slopewise.inference.many.estimates import Estimates
from slopewise.inference.prediction import NO_NOTE, Predicted
from slopewise.inference.quality import critical_values
from slopewise.moments.many import keys as key_columns
from slopewise.moments.many.groups import Grouped
from slopewise.moments.many.solving import Solved, solve_stack
from slopewise.moments.many.stretches import Inputs, pays_to_compile
from slopewise.moments.plan import Indices
from slopewise.moments.rows import MISSING, UNSEEN
from slopewise.sources.base import Labels
from slopewise.sources.labels import factorise_array

_TILE_CELLS = 2**16
_OWN_NOTES = (
    "the group's fit cannot identify this combination",
    "the weight is missing or not positive",
    "the group has no fit",
    "the fit never saw this group",
)
_UNIDENTIFIED, _NO_WEIGHT, _NO_FIT, _NEW_GROUP = range(len(_OWN_NOTES))


@dataclass(frozen=True, eq=False)
class GroupFits:
    by: tuple[str, ...]
    grouped: Grouped
    solved: Solved
    estimates: Estimates

    @classmethod
    def of(cls, by: Sequence[str], grouped: Grouped, lack: NDArray[np.int8] | None = None) -> GroupFits:
        stack = grouped.stack
        solved = solve_stack(stack, pays_to_compile(stack.features, len(stack.rows)))
        return cls(tuple(by), grouped, solved, Estimates.of(stack, solved, grouped.log_weights, lack))

    @property
    def design(self) -> Design:
        return self.estimates.layout.design

    @cached_property
    def labels(self) -> list[Labels]:
        """The keys as any source spells them."""
        return [key if isinstance(key, Labels) else factorise_array(key) for key in self.grouped.keys]

    @cached_property
    def _positions(self) -> list[dict[str, int]]:
        return [{level: code for code, level in enumerate(levels)} for _, levels in self.labels]

    @cached_property
    def _trail(self) -> list[Indices]:
        """For each further key, the sorted codes of the keys so far; and last, each final code's group."""
        codes, trail = self.labels[0].codes.astype(np.intp), []
        for more, levels in self.labels[1:]:
            distinct, codes = np.unique(codes * len(levels) + more, return_inverse=True)
            trail.append(distinct)
        groups = np.full(max(len(codes), len(self.labels[0].levels)) + 1, -1)
        groups[codes] = np.arange(len(codes))
        return [*trail, groups]

    def groups_of(self, keys: Sequence[Labels]) -> Indices:
        """Each row's group, or -1."""
        codes, *others = map(recode, keys, self._positions)
        for more, (_, levels), distinct in zip(others, self.labels[1:], self._trail, strict=False):
            both = codes * len(levels) + more
            places = np.minimum(np.searchsorted(distinct, both), len(distinct) - 1)
            codes = np.where((distinct[places] == both) & (more >= 0), places, -1)
        return self._trail[-1][codes]

    @cached_property
    def notes(self) -> tuple[str, ...]:
        """Every note that a predicted row can get."""
        request = reader(self.design, "predict").request
        return (
            *_OWN_NOTES,
            *(f"{quoted(name)} is missing" for name in (*request.numbers, *request.labels, *self.by)),
            *(f"{quoted(name)} has a level that the fit never saw" for name in request.labels),
        )

    def predict(
        self, frame: Frame, level: float | None = None, for_new_row: bool = True, weighted: bool = False
    ) -> Predicted:
        """The frame's block ends with the keys as labels, and if `weighted`, with the new rows' weights."""
        stack, keys = self.grouped.stack, frame.block.labels[-len(self.by) :]
        groups = self.groups_of(keys)
        codes = list(map(recode, frame.labels, stack.layout.level_positions, itertools.repeat(UNSEEN)))
        note = self._obstacles(frame, keys, groups, codes)
        frame.refuse_infinity(note == NO_NOTE)
        prediction, variance = np.full((2, frame.rows), np.nan)
        ready, step = np.flatnonzero(note == NO_NOTE), max(256, _TILE_CELLS // stack.features.count)
        for rows in (ready[first : first + step] for first in range(0, len(ready), step)):
            values = [each[rows] for each in frame.values]
            inputs = Inputs.of(stack.features, stack.basis, values, [each[rows] for each in codes])
            prediction[rows], variance[rows] = self.solved.apply(
                stack, groups[rows], inputs, level is not None
            )
        note[ready[np.isnan(prediction[ready])]] = _UNIDENTIFIED
        if frame.offset is not None:
            prediction += frame.offset
        if level is None:
            return Predicted(prediction, note, None)
        own: Any = float(for_new_row)
        if weighted:
            weights = frame.block.numbers[-1].astype(np.float64)
            note[~(weights > 0) & (note == NO_NOTE)] = _NO_WEIGHT
            own = 1 / np.where(weights > 0, weights, np.nan)
        margin = critical_values(level, self.estimates.df_resid[groups]) * self._sigma[groups]
        return Predicted(prediction, note, np.sqrt(variance + own) * margin)

    @cached_property
    def _sigma(self) -> Any:
        return self.estimates.quality.sigma

    def _obstacles(
        self, frame: Frame, keys: Sequence[Labels], groups: Indices, codes: Sequence[Indices]
    ) -> Any:
        """For each row, the note that says why it has no prediction, if that is plain beforehand."""
        note = np.full(frame.rows, NO_NOTE, dtype=np.int16)
        note[self.estimates.lack[groups] != 0] = _NO_FIT
        note[groups < 0] = _NEW_GROUP
        numbers = frame.block.numbers[: len(reader(self.design, "predict").request.numbers)]
        gaps = [
            *map(np.isnan, numbers),
            *(each == MISSING for each in codes),
            *map(key_columns.is_missing, keys),
        ]
        for place, gap in reversed(
            list(enumerate([*gaps, *(each == UNSEEN for each in codes)], len(_OWN_NOTES)))
        ):
            note[gap] = place
        return note
