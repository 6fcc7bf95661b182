"""A few thousand rows that stand for any number: a random sample, and the most extreme of every kind."""

from dataclasses import dataclass, fields
from typing import Any

import numpy as np
from numpy.typing import NDArray

from slopewise.design.frame import Frame, Mask
from slopewise.inference.fit import Fit
from slopewise.inference.influence import cooks_distance
from slopewise.moments.folds import scrambled
from slopewise.moments.plan import Indices
from slopewise.moments.rows import level_codes
from slopewise.sources.base import Floats

EXTREME_ROWS = 25  # Of each kind.
_MOST_ROWS, _FEWEST_ROWS, _MOST_CELLS = 3000, 300, 2**20


def sample_size(fit: Fit) -> int:
    return max(_FEWEST_ROWS, min(_MOST_ROWS, _MOST_CELLS // len(fit.design.inputs)))


@dataclass(frozen=True, eq=False)
class RowSample:
    """In row order. The last axis of every array runs over the rows."""

    position: Indices
    fitted: Floats
    residual: Floats
    standard: Floats  # The standardised residual.
    leverage: Floats
    inputs: Floats  # A line for each of the design's inputs.
    codes: Indices  # A line for each factor, of its levels in the layout.

    @classmethod
    def of(cls, fit: Fit, frame: Frame, rows: Indices, measures: Floats, size: int) -> RowSample:
        """From some of a frame's rows, with their fitted values, residuals and so on in the fields' order."""
        chosen = _chosen(fit, frame.block.start + rows, measures, size)
        few, (fitted, residual, standard, leverage) = frame.take(rows[chosen]), measures[:, chosen]
        codes = level_codes(fit.moments.columns, few)
        inputs = np.array(few.values, dtype=np.float64)
        levels = np.array(codes, dtype=np.intp).reshape(len(codes), few.rows)
        return cls(frame.block.start + rows[chosen], fitted, residual, standard, leverage, inputs, levels)

    def merged(self, other: RowSample, fit: Fit, size: int) -> RowSample:
        pairs = zip(self._arrays(), other._arrays(), strict=True)
        both = RowSample(*(np.concatenate(pair, axis=-1) for pair in pairs))
        measures = np.array([both.fitted, both.residual, both.standard, both.leverage])
        chosen = _chosen(fit, both.position, measures, size)
        return RowSample(*(array[..., chosen] for array in both._arrays()))

    def _arrays(self) -> list[NDArray[Any]]:
        return [getattr(self, field.name) for field in fields(self)]

    def at_random(self, size: int) -> Mask:
        """Which rows the lottery chose, as against those that are here only for being extreme."""
        drawn = np.zeros(len(self.position), dtype=bool)
        drawn[_largest(_lots(self.position), size)] = True
        return drawn


def _chosen(fit: Fit, position: Indices, measures: Floats, size: int) -> Indices:
    fitted, _, standard, leverage = measures
    kinds = (standard, -standard, leverage, cooks_distance(fit, standard, leverage), fitted, -fitted)
    extremes = [_largest(values, EXTREME_ROWS) for values in kinds]
    drawn = [_largest(_lots(position), size)] if size else []
    return np.unique(np.concatenate(drawn + extremes))


def _largest(values: Floats, count: int) -> Indices:
    """Where the largest values are, NaN being the smallest. Ties go to the earliest, whatever the chunks."""
    if len(values) <= count or not count:
        return np.arange(min(count, len(values)))
    floor = -np.partition(-values, count - 1)[count - 1]
    if np.isnan(floor):
        return np.flatnonzero(~np.isnan(values))
    above = np.flatnonzero(values > floor)
    return np.concatenate([above, np.flatnonzero(values == floor)[: count - len(above)]])


def _lots(position: Indices) -> Floats:
    """A fixed pseudo-random number for each position, so that a sample is the same however it is read."""
    bits = scrambled(position.astype(np.uint64)) >> np.uint64(11)
    return np.asarray(bits.view(np.int64), np.float64)
