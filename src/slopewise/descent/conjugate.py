"""Least squares by conjugate gradients, which needs the matrix only through products with it."""

import math
from typing import Protocol

import numpy as np

from slopewise.descent.points import Vector, norm
from slopewise.descent.record import Descent, Recorder, Regime, Status

MOST_STEPS = 20_000
# In units of sigma. It puts every estimate within 0.01 standard errors, unless some combination of the
# standardised columns has a variance below 1e-8.
_SMALL_GRADIENT = 1e-6
_ROUNDING = 1e-13


class Standardised(Protocol):
    """Columns Z and a response y, all of unit length."""

    rows: int

    def curve(self, direction: Vector) -> Vector:
        """ZᵀZ @ direction"""

    def loss(self, slopes: Vector) -> tuple[float, Vector]:
        """Half of |Z @ slopes − y|², and its gradient."""


def descend_conjugate(problem: Standardised, first: tuple[float, Vector], rate: float | None) -> Descent:
    """From zero slopes, where the loss is `first`. With a rate, plain descent at that rate."""
    value, gradient = first
    slopes, direction, squares = np.zeros(len(gradient)), -gradient, float(gradient @ gradient)
    recorder, status, regime = Recorder(len(slopes), 0), Status.MAX_STEPS, Regime.MONOTONE
    recorder.add(0, slopes, value, math.sqrt(squares), math.nan)
    steps, curvature = 0, 0.0

    def arrived() -> bool:
        sigma = math.sqrt(2 * max(value, 0.0) / problem.rows)
        return squares <= max(_SMALL_GRADIENT * sigma, _ROUNDING * max(1.0, norm(slopes))) ** 2

    while not arrived() and steps < MOST_STEPS and value <= 2 * first[0]:
        steps += 1
        change = problem.curve(direction)
        bend = float(direction @ change)
        curvature = max(curvature, bend / float(direction @ direction))
        length = rate or (squares / bend if bend > 0 else 0.0)
        value += length * (float(gradient @ direction) + length * bend / 2)
        slopes, gradient = slopes + length * direction, gradient + length * change
        before, squares = squares, float(gradient @ gradient)
        direction = -gradient if rate else squares / before * direction - gradient
        if arrived() or not length:  # The running figures drift, so the end is confirmed from the rows.
            value, gradient = problem.loss(slopes)
            direction, squares = -gradient, float(gradient @ gradient)
        recorder.add(steps, slopes, value, math.sqrt(squares), length)
    if not value <= 2 * first[0]:
        status, regime = Status.DIVERGED, Regime.DIVERGING
    elif arrived():
        status = Status.CONVERGED
    if regime == Regime.MONOTONE and (rate or 0) * curvature > 1:
        regime = Regime.OSCILLATING
    method = "fixed" if rate else "conjugate gradients"
    return recorder.descent(
        method, status, regime, gradient, evaluations=steps + 2, rate=rate, curvature=curvature or math.nan
    )
