"""A second opinion on a minimum, from f's values alone.

Differences along the variables are too short to feel the floor of a narrow valley that runs across them.
Here each axis is stretched until f bends clearly along it, and the axes are turned until they are the
valley's own.
"""

import math

import numpy as np

from slopewise.descent.objective import Objective
from slopewise.descent.points import Point, Vector, largest, scattered
from slopewise.descent.probe import Line, along

_CLEAR = 100  # A bend this many times f's rounding is well measured.
_LONGEST = 1e6  # In nudges.
_TURNS, _STRETCHES = 5, 6


def further_down(
    objective: Objective, here: Point, lines: list[Line], units: Vector, margin: float, blur: float
) -> Point | None:
    """A point lower by the margin, which the survey that gave the lines could not see."""
    wanted = max(_CLEAR * blur, margin)
    if not wanted > 0:
        return None
    axes = np.array([line.nudge for line in lines])
    expected = np.array([line.bend for line in lines])
    for _ in range(_TURNS):
        measured = [
            _stretched(objective, here, units, wanted, *pair) for pair in zip(axes, expected, strict=True)
        ]
        factors, slopes, bends = np.array(measured).T
        axes *= factors[:, None]
        if not np.isfinite(bends).all():
            return None
        each_agrees = np.all(np.abs(bends - expected * factors**2) <= 0.1 * bends + blur)
        as_expected = each_agrees and _bends_add_up(objective, here, axes, bends, 0.1 * wanted)
        if not as_expected:
            hessian = _hessian(objective, here, axes, bends)
            if not np.isfinite(hessian).all():
                return None
            bends, turn = np.linalg.eigh(hessian)
            axes, slopes = turn.T @ axes, slopes @ turn
        distances = slopes / -np.maximum(np.abs(bends), blur or margin)
        lower = along(objective, here, distances @ axes, -distances.dot(slopes), margin + blur)
        if lower or as_expected:
            return lower
        expected = bends
    return None


def _across(objective: Objective, here: Point, step: Vector) -> tuple[float, float]:
    """f's slope and bend over the step."""
    before, after = objective.value(here.x - step), objective.value(here.x + step)
    return (after - before) / 2, before + after - 2 * here.value


def _bends_add_up(objective: Objective, here: Point, axes: Vector, bends: Vector, slack: float) -> bool:
    """They do along conjugate axes, and not along axes that all climb the same steep wall."""
    shares = 1 + scattered(len(axes)) / 4
    return bool(abs(_across(objective, here, shares @ axes)[1] - bends.dot(shares**2)) <= slack)


def _stretched(
    objective: Objective, here: Point, units: Vector, wanted: float, axis: Vector, bend: float
) -> tuple[float, float, float]:
    """The multiple of the axis over which f bends about as much as is wanted, and its slope and bend."""
    factor, slope, longest = 1.0, 0.0, _LONGEST / largest(axis / units)
    for _ in range(_STRETCHES):
        factor = min(longest, factor * (math.sqrt(wanted / abs(bend)) if bend else 100))
        slope, bend = _across(objective, here, factor * axis)
        if not (abs(bend) > 4 * wanted or (abs(bend) < wanted / 4 and factor < longest)):
            break
    return factor, slope, bend


def _hessian(objective: Objective, here: Point, axes: Vector, bends: Vector) -> Vector:
    hessian = np.diag(bends)
    for i, j in zip(*np.tril_indices(len(axes), -1), strict=True):
        bend = _across(objective, here, axes[i] + axes[j])[1]
        hessian[i, j] = hessian[j, i] = (bend - bends[i] - bends[j]) / 2
    return hessian
