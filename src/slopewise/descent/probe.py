"""Measurements of a function around one point, which owe nothing to the method that came there."""

import math
from typing import NamedTuple

import numpy as np

from slopewise.descent.objective import Objective
from slopewise.descent.points import ROUNDING, Point, Vector, largest, magnitudes, norm, scattered

NUDGE = 1e-7  # The length of a probe, as a share of a variable's size.
_SHORTENINGS = 8


class Line(NamedTuple):
    """f along a nudge s: f(x + t·s) ≈ f(x) + slope·t + bend·t²/2."""

    nudge: Vector
    slope: float
    bend: float

    @property
    def distance(self) -> float:
        """How many nudges away the slope vanishes, up to the variables' own size."""
        return self.slope and min(abs(self.slope / self.bend) if self.bend else math.inf, 1 / NUDGE)

    def reach(self, units: Vector) -> float:
        """The distance in other units."""
        return self.distance * largest(self.nudge / units)

    @property
    def gain(self) -> float:
        """How far f would fall on the way."""
        return abs(self.slope) * self.distance / 2


def nudges(objective: Objective, x: Vector) -> Vector:
    """A short distance for each variable. One with a large offset, like a date, goes by its travel."""
    sizes = magnitudes(x, objective.start)
    travel = np.maximum(np.abs(x - objective.start), np.maximum(1e-5 * sizes, 1.0))
    return NUDGE * np.minimum(sizes, travel)


def resolvable(objective: Objective, x: Vector, units: Vector) -> Vector:
    """The units, lengthened where a gradient by differences would not notice so short a move."""
    return np.maximum(units, objective.differences.spacings(x)) if objective.differences else units


def survey(objective: Objective, here: Point, units: Vector, most: int) -> list[Line] | None:
    """f along mutually conjugate lines; None if f is undefined close by.

    Along such lines the gains add up, and the distances make Newton's step. Each line's bend is measured on
    that line, so a flat valley is not lost in the rounding of its steep sides. With fewer lines than
    variables, they follow what is left of the gradient, by turns as it stands and evened out.
    """
    size = len(units)
    lines: list[Line] = []
    steps, duals = np.empty((min(size, most), size)), np.empty((min(size, most), size))
    gradient, used = here.gradient, 0
    metrics = () if size <= most else (units**2, _evened(objective, here, units) ** 2)
    for index in range(len(steps)):
        if size <= most:
            direction = np.zeros(size)
            direction[index] = units[index]
        elif here.steepness == 0:
            direction = scattered(size + index)[index:] * units
        elif norm(gradient) > 1e-9 * here.steepness or index < 2:
            direction = gradient / here.steepness * metrics[index % 2]
        else:
            break
        if used:
            direction -= duals[:used].dot(direction).dot(steps[:used])
        length = largest(direction / units)
        if not 0 < length < math.inf:
            break
        direction /= -length if gradient.dot(direction) > 0 else length
        there = objective.at(here.x + direction)
        if there is None:
            return None
        step, change = there.x - here.x, there.gradient - here.gradient
        lines.append(line := Line(step, float(gradient.dot(step)), float(change.dot(step))))
        if len(lines) == len(steps):
            break
        if line.bend > 0 and line.distance < 1 / NUDGE:
            steps[used], duals[used] = step, change / line.bend
            gradient = gradient - line.slope * duals[used]
            used += 1
        elif size > most and here.steepness:
            break
    return lines


def _evened(objective: Objective, here: Point, units: Vector) -> Vector:
    """Units in which f bends about equally along every variable, so that none hides behind stiffer ones."""
    evened, signs = units, np.sign(scattered(len(units) + 4))
    for turn in range(4):
        there = objective.at(here.x + evened * signs[turn : turn + len(units)])
        response = np.abs(there.gradient - here.gradient) * evened if there else np.zeros(1)
        if not response.any():
            break
        evened = evened / np.sqrt(np.where(response > 0, response, response[response > 0].min()))
        evened /= (evened / units).max()
    return evened


def newton_step(lines: list[Line]) -> Vector:
    """The step to the bottom of the bowl that the lines describe; downhill also where f bends down."""
    first, *rest = (line.nudge * math.copysign(line.distance, -line.slope) for line in lines)
    return sum(rest, first)


def way_down(
    objective: Objective, here: Point, lines: list[Line], units: Vector, margin: float
) -> Point | None:
    """A point lower by the margin along the flattest line, as there is at a saddle, peak or inflection."""
    line = min(lines, key=lambda line: line.bend)
    directions = [line.nudge]
    if line.bend == 0:  # f may be level along every variable and still fall between them, as x·y does.
        pattern = scattered(len(units) + 6)
        directions += [units * pattern[turn : turn + len(units)] for turn in range(6)]
    for direction in directions:
        for distance in (1e4, -1e4, 1e6, -1e6) if line.bend < 0 else (1e4, -1e4):
            x = here.x + distance * direction
            if (value := objective.value(x)) < here.value - margin:
                return objective.point(x, value)
    return None


def on_a_finer_scale(
    objective: Objective, here: Point, lines: list[Line], units: Vector, margin: float
) -> Point | None:
    """A point lower by the margin, where a variable that seemed to be at zero only lives on a tiny scale.

    Its nudge then changes f so much that the survey says nothing of the surroundings.
    """
    if not margin < abs(here.value) < 1e6 * max(line.bend for line in lines):
        return None
    own = NUDGE * np.abs(here.x)
    shrunk = (own > 0) & (own < 1e-3 * units)
    units = np.where(shrunk, own, resolvable(objective, here.x, units))
    finer = survey(objective, here, units, len(lines)) if shrunk.any() else None
    if not finer:
        return None
    gain = sum(line.gain for line in finer)
    return along(objective, here, newton_step(finer), gain, margin + 100 * ROUNDING * abs(here.value))


def along(objective: Objective, here: Point, step: Vector, gain: float, margin: float) -> Point | None:
    """A point lower by the margin along a step, which is shortened where a valley curves away from it."""
    for _ in range(_SHORTENINGS):
        if not gain > 2 * margin:
            break
        if (value := objective.value(x := here.x + step)) < here.value - margin:
            return objective.point(x, value)
        step, gain = step / 4, gain / 4
    return None


def rounding_noise(objective: Objective, here: Point, units: Vector) -> float:
    """The error in f's values, seen in fourth differences over short steps, where f's bend cancels."""
    step = 1e-4 * units * scattered(len(units))
    values = np.array([objective.value(here.x + k * step) if k else here.value for k in range(-4, 5)])
    noise = float(np.abs(np.diff(values, 4)).max()) / 6
    return noise if math.isfinite(noise) else 0.0


def gradient_is_wrong(objective: Objective, here: Point, units: Vector) -> bool:
    """Whether f's values show a steady slope that is plainly not the gradient's."""
    step = 10 * units * scattered(len(units))
    claimed, errors = float(here.gradient.dot(step)), []
    for k in (1, 3, 7):
        stride = k * step
        before, after = objective.value(here.x - stride), objective.value(here.x + stride)
        error = (after - before) / 2 - k * claimed
        doubt = 10 * abs(before + after - 2 * here.value) + 100 * objective.blur(here.value)
        if before == here.value == after or not abs(error) > doubt + 0.01 * k * abs(claimed):
            return False
        errors.append(error / k)
    there, slack = objective.at(here.x + step), abs(errors[0])
    steady = there is not None and abs(there.gradient.dot(step) - claimed) < 0.2 * slack
    return bool(steady and max(errors) - min(errors) < 0.01 * slack)


def sharpest_curvature(objective: Objective, here: Point, direction: Vector) -> float:
    """The Hessian's largest eigenvalue among the axes that a direction touches, by Lanczos's method."""
    if not direction.any():
        return math.nan
    length = 10 * float(resolvable(objective, here.x, nudges(objective, here.x)).max())
    basis: list[Vector] = []
    products: list[Vector] = []
    while len(basis) < min(len(direction), 12):
        unit = direction / norm(direction)
        there = objective.at(here.x + length * unit)
        if there is None:
            break
        basis.append(unit)
        products.append(product := (there.gradient - here.gradient) / length)
        direction = product - np.dot(np.dot(basis, product), basis)
        if not norm(direction) > 1e-5 * norm(product):
            break
    projected = np.inner(basis, products)
    if not (basis and np.isfinite(projected).all()):
        return math.nan
    return float(np.linalg.eigvalsh((projected + projected.T) / 2)[-1])
