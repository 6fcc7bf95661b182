"""How well predictions meet what was observed. Tallies merge."""

import math
from typing import NamedTuple

import numpy as np

from slopewise.design.frame import Frame
from slopewise.inference.influence import observed
from slopewise.inference.prediction import Interval, Predictor
from slopewise.sources.base import Floats


class Tally(NamedTuple):
    """Squares are kept as their roots, which cannot overflow."""

    rows: int = 0
    skipped: int = 0  # For want of a response or a prediction.
    error_norm: float = 0.0
    absolute: float = 0.0
    errors: float = 0.0
    origin: float = 0.0  # One of the responses. Their mean is taken from here, so that it keeps its digits.
    mean: float = 0.0
    spread_norm: float = 0.0
    bounded: int = 0  # Rows that have an interval. Those of an exact fit are points, and do not count.
    covered: int = 0

    @classmethod
    def of(cls, actual: Floats, prediction: Floats, half_width: Floats | None) -> Tally:
        errors = actual - prediction
        known = ~np.isnan(errors)
        rows = int(np.count_nonzero(known))
        if not rows:
            return cls(skipped=len(known))
        widths = np.full(len(known), np.nan) if half_width is None else half_width
        if rows < len(known):
            errors, actual, widths = errors[known], actual[known], widths[known]
        sizes, offsets = np.abs(errors), actual - actual[0]
        mean = float(offsets.mean())
        return cls(
            rows,
            len(known) - rows,
            _norm(sizes),
            float(sizes.sum()),
            float(errors.sum()),
            float(actual[0]),
            mean,
            _norm(np.abs(offsets - mean)),
            int(np.count_nonzero(widths > 0)),
            int(np.count_nonzero((sizes <= widths) & (widths > 0))),
        )

    def merge(self, other: Tally) -> Tally:
        if not self.rows or not other.rows:
            return (self if self.rows else other)._replace(skipped=self.skipped + other.skipped)
        rows, gap = self.rows + other.rows, (other.origin - self.origin) + (other.mean - self.mean)
        return Tally(
            rows,
            self.skipped + other.skipped,
            math.hypot(self.error_norm, other.error_norm),
            self.absolute + other.absolute,
            self.errors + other.errors,
            self.origin,
            self.mean + gap * other.rows / rows,
            math.hypot(self.spread_norm, other.spread_norm, gap * math.sqrt(self.rows * other.rows / rows)),
            self.bounded + other.bounded,
            self.covered + other.covered,
        )


def _norm(sizes: Floats) -> float:
    largest = float(sizes.max()) or 1.0
    return largest * float(np.linalg.norm(sizes / largest))


def tally_frame(predictor: Predictor, interval: Interval, frame: Frame) -> Tally:
    predicted = predictor(frame, interval)
    return Tally.of(observed(frame), predicted.prediction, predicted.half_width)
