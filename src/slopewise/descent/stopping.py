"""Decides whether a run has reached a minimum.

Small gains only prompt the question, since a method also slows in a narrow valley. The answer comes from a
survey of the surroundings, which says how far off the minimum is. Every test is relative, so neither f's
units nor a constant added to it can pass for convergence.
"""

import math

from slopewise.descent import probe
from slopewise.descent.line_search import Move, search
from slopewise.descent.methods import Method
from slopewise.descent.objective import Objective
from slopewise.descent.points import EPSILON, ROUNDING, Point, Vector, largest, norm
from slopewise.descent.record import Status
from slopewise.descent.valleys import further_down

NEGLIGIBLE_GAIN = 1e-11
_CLOSE = 10  # In nudges: about a millionth of each variable's size.
_NEAR = 1e4
_FULL_SURVEY = 30  # Up to this many variables, or as many as there were steps, every direction is looked at.
_RESCUES = 3
_MOST_NOISE = 1e-4  # As a share of f's fall.

# An end, a better place to go on from, the same place with a better gradient, or nothing to say.
Ruling = Status | Move | Point | None


class Judge:
    def __init__(self, objective: Objective, method: Method, first: Point, tol: float | None) -> None:
        self._objective, self._method, self._first, self._tol = objective, method, first, tol
        self._lowest, self._gentlest = first.value, first.steepness
        self._steps = self._calm = self._idle = 0
        self._gain, self._steepness_before = math.inf, 0.0
        self._next_survey, self._gain_surveyed = 0, math.inf
        self._rescues, self._least_left, self._lowest_calibrated = 0, math.inf, math.inf

    def observe(self, here: Point, there: Point, gain: float) -> None:
        """Note a step, and the fall in f that the gradient promised for it."""
        self._steps += 1
        self._gain, self._steepness_before = gain, here.steepness
        self._idle += 1
        if there.value < self._lowest:
            self._lowest, self._idle = there.value, 0
        if there.steepness < 0.9 * self._gentlest:
            self._gentlest, self._idle = there.steepness, 0
        self._calm = self._calm + 1 if gain <= self._negligible(there) else 0

    def rule(self, here: Point, stuck: bool) -> Ruling:
        stuck = stuck or here.steepness == 0 or self._idle >= self._method.patience
        if self._tol is not None:
            due = here.steepness <= self._tol
        else:
            due = self._calm >= self._method.calm_steps and (
                self._steps >= self._next_survey or self._gain < 1e-3 * self._gain_surveyed
            )
        if not (due or stuck):
            return None
        objective = self._objective
        progressed = self._lowest + objective.blur(self._lowest) < self._lowest_calibrated
        if objective.differences and progressed and objective.differences.calibrate(here.x, here.value):
            self._idle, self._gentlest, self._lowest_calibrated = 0, math.inf, self._lowest
            return objective.point(here.x, here.value) or Status.STALLED
        units = probe.nudges(objective, here.x)
        ruling = Status.CONVERGED if due and self._tol is not None else self._examine(here, units, stuck)
        suspect = isinstance(ruling, Status) and not objective.differences
        return (
            Status.WRONG_GRADIENT if suspect and probe.gradient_is_wrong(objective, here, units) else ruling
        )

    def _negligible(self, here: Point) -> float:
        fall, size = self._first.value - here.value, abs(here.value)
        if size >= fall:
            return max(NEGLIGIBLE_GAIN * fall, EPSILON * size)  # A start at the minimum has no fall to go by.
        floor = 1e-4 * fall if fall < 1e4 else 1.0  # For an f whose minimum is zero.
        usual, asked = NEGLIGIBLE_GAIN * (size if size > floor else floor), self._objective.precision * size
        return asked if asked < usual else usual

    def _examine(self, here: Point, units: Vector, stuck: bool) -> Ruling:
        objective, size = self._objective, len(units)
        far_out = norm(here.x) > 1e12 * max(1.0, norm(self._first.x))
        if far_out and here.steepness > 1e-3 * self._first.steepness:
            return Status.UNBOUNDED if stuck else None  # On a slope that x has grown too large to follow.
        affordable = size <= max(_FULL_SURVEY, min(self._steps, 300))
        most = size if affordable else max(6, min(self._steps // 10, 200, 1_000_000 // size))
        lines = probe.survey(objective, here, probe.resolvable(objective, here.x, units), most)
        self._next_survey, self._gain_surveyed = self._steps * 9 // 8 + min(most, 10), self._gain
        if not lines:
            return Status.STALLED if stuck else None
        blur = ROUNDING * abs(here.value)
        if here.steepness == 0 and not any(line.bend for line in lines):
            arrived_abruptly = self._steepness_before > 1e-8 * self._first.steepness
            return self._escape(here, lines, units, 100 * blur) or (
                Status.CONVERGED if arrived_abruptly else Status.FLAT
            )
        step = probe.newton_step(lines)
        distance, gain = largest(step / units), sum(line.gain for line in lines)
        negligible = self._negligible(here)
        # At a minimum as flat as x⁴'s, x closes in slowly long after f has nothing left to give.
        spent = gain <= min(1e-15, 1e-20 * (self._first.value - here.value))
        spent = spent and not NEGLIGIBLE_GAIN * abs(here.value) < gain < 1e-3 * abs(here.value)
        arrived = (distance <= _CLOSE and gain <= negligible) or (distance <= _NEAR and spent)
        if not arrived and here.steepness < 1e-30 * self._first.steepness and gain <= negligible:
            return Status.FLAT
        if objective.differences or (stuck and not arrived):
            blur += 4 * self._measure_noise(here, units)
        if stuck and not arrived:
            unseen = blur + 1e-12 * max(line.bend for line in lines)
            arrived = all(line.reach(units) <= 0.01 or line.gain <= unseen for line in lines)
        done = arrived and self._tol is None
        if done and (escape := self._escape(here, lines, units, max(negligible, 4 * gain) + 100 * blur)):
            return escape
        doubtful = objective.differences and len(lines) == size and (arrived or stuck)
        lower = further_down(objective, here, lines, units, negligible, blur) if doubtful else None
        if done and lower is None:
            lower = probe.on_a_finer_scale(objective, here, lines, units, negligible)
        if done and lower is None:
            return Status.CONVERGED
        if lower and self._method.leaps:
            return Move(lower, math.nan, 0.0)
        if stuck:
            self._rescues = 0 if gain < self._least_left / 2 else self._rescues + 1
            self._least_left, self._idle = min(gain, self._least_left), 0
            if arrived or self._rescues > _RESCUES or not self._method.guarded:
                return Status.STALLED
        return search(objective, here, step, 1.0) if self._method.leaps else None

    def _measure_noise(self, here: Point, units: Vector) -> float:
        """Steps may then rise by the noise. Beside a pole it is huge, and must not undo the whole descent."""
        noise = probe.rounding_noise(self._objective, here, units)
        self._objective.noise = min(noise, _MOST_NOISE * max(0.0, self._first.value - here.value))
        return noise

    def _escape(self, here: Point, lines: list[probe.Line], units: Vector, margin: float) -> Ruling:
        """The way on from a saddle, peak or inflection; None at a minimum."""
        lower = probe.way_down(self._objective, here, lines, units, margin)
        return lower and (Move(lower, math.nan, math.inf) if self._method.guarded else Status.SADDLE)
