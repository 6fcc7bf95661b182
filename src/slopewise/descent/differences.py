"""Gradients by central differences, with spacings that can be fitted to the function.

Too fine a spacing measures rounding, and too coarse a one measures the bend. The usual compromise serves
on the way down. Before a point is called stationary, `calibrate` measures both errors there.
"""

import math
from collections.abc import Callable

import numpy as np

from slopewise.descent.points import EPSILON, Vector, magnitudes

USUAL_SPACING = EPSILON ** (1 / 3)
_LADDER = [10.0**exponent for exponent in range(-12, 0)]
_CLEAR_BEND = 1e7  # A second difference this many times the noise resolves the minimum amply.


class Differences:
    def __init__(self, f: Callable[[Vector], float], start: Vector) -> None:
        self._f, self._start = f, start
        self._relative = np.full(len(start), USUAL_SPACING)
        self._calibrated_at: Vector | None = None

    def spacings(self, x: Vector) -> Vector:
        return np.asarray(self._relative * magnitudes(x, self._start))

    def gradient(self, x: Vector, value: float) -> Vector:
        return np.array([self._slope(x, value, *pair) for pair in enumerate(self.spacings(x).tolist())])

    def calibrate(self, x: Vector, value: float) -> bool:
        """Fit the spacings to this point. False if they were already fitted close by."""
        sizes = magnitudes(x, self._start)
        if self._calibrated_at is not None and np.all(np.abs(x - self._calibrated_at) <= 1e-3 * sizes):
            return False
        self._calibrated_at = x
        self._relative = (
            np.array([self._best_spacing(x, value, *pair) for pair in enumerate(sizes.tolist())]) / sizes
        )
        return True

    def _sides(self, x: Vector, index: int, spacing: float) -> tuple[float, float, float]:
        """f before and after the point, and the distance between those two places as stored."""
        moved = x.copy()
        moved[index] = left = x[index] - spacing
        before = self._f(moved)
        moved[index] = right = x[index] + spacing
        return before, self._f(moved), float(right - left)

    def _slope(self, x: Vector, value: float, index: int, spacing: float) -> float:
        before, after, width = self._sides(x, index, spacing)
        if math.isfinite(after - before):
            return (after - before) / width
        # At the edge of f's domain, one side has to do.
        return 2 * (after - value if math.isfinite(after) else value - before) / width

    def _best_spacing(self, x: Vector, value: float, index: int, size: float) -> float:
        """Climb from fine to coarse until the bend stands clear of the noise, or the slopes drift apart."""
        rungs = [size * rung for rung in _LADDER]
        best, least_error = float(size * USUAL_SPACING), math.inf
        measured: list[tuple[float, float, float]] = []
        for spacing in rungs + [rung for rung in _LADDER if rung > 2 * rungs[-1]]:
            before, after, width = self._sides(x, index, spacing)
            if not math.isfinite(after - before):
                break
            if before == value == after:
                continue
            measured.append((spacing, (after - before) / width, before + after - 2 * value))
            if len(measured) == 1:
                best = spacing
                continue
            # The rung below is judged by its neighbours: one has ten times its noise, and the other a
            # hundred times its bias.
            spacing, slope, bend = measured[-2]
            coarser = abs(measured[-1][1] - slope)
            finer = abs(measured[-3][1] - slope) if len(measured) > 2 else 10 * coarser
            error = max(finer / 10, coarser / 100, EPSILON * abs(value) / spacing)
            if error > 30 * least_error > 0:
                break
            if error < least_error or least_error == 0:
                best, least_error = spacing, error
            if spacing >= 1e-8 * size and abs(bend) > _CLEAR_BEND * error * spacing:
                break
        return best
