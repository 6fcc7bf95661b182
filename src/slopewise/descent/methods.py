"""First-order methods. Each is a direction with a rule for how far to follow it."""

import math
from abc import ABC, abstractmethod
from collections import deque

import numpy as np

from slopewise.descent.line_search import SUFFICIENT_FALL, Move, search_steepest
from slopewise.descent.objective import Objective
from slopewise.descent.points import Point, Vector


class Method(ABC):
    guarded = False  # It checks each step against f, and so cannot diverge.
    leaps = False  # It may step along any direction that is found for it.
    patience = math.inf  # Steps without a new lowest value or gradient that mean it is stuck.
    calm_steps = 1  # Steps of negligible gain that suggest it has arrived.

    def __init__(self, objective: Objective, rate: float) -> None:
        self.objective, self.rate = objective, rate

    @abstractmethod
    def step(self, here: Point) -> Move | None:
        """None if it can go nowhere from here."""


class Fixed(Method):
    """x − rate·∇f(x)."""

    def step(self, here: Point) -> Move | None:
        step = self.rate * self.heading(here.gradient)
        point = self.objective.at(here.x - step)
        return Move(point, self.rate, abs(float(here.gradient.dot(step)))) if point else None

    def heading(self, gradient: Vector) -> Vector:
        return gradient


class Momentum(Fixed):
    """Polyak's heavy ball: each step keeps most of the one before."""

    KEPT = 0.9
    calm_steps = 5
    _velocity: Vector | float = 0.0

    def heading(self, gradient: Vector) -> Vector:
        self._velocity = velocity = self.KEPT * self._velocity + gradient
        return velocity


class Adam(Fixed):
    """Kingma and Ba's method: the gradient's running mean, over the root of its running mean square."""

    USUAL_RATE, KEPT_MEAN, KEPT_SQUARE = 0.1, 0.9, 0.999
    calm_steps = 5
    _mean: Vector | float = 0.0
    _square: Vector | float = 0.0
    _steps, _unit = 0, 0.0

    def heading(self, gradient: Vector) -> Vector:
        self._steps += 1
        self._unit = self._unit or float(np.abs(gradient).max())  # So that f's scale does not matter.
        gradient = gradient / self._unit
        self._mean = mean = self.KEPT_MEAN * self._mean + (1 - self.KEPT_MEAN) * gradient
        self._square = square = self.KEPT_SQUARE * self._square + (1 - self.KEPT_SQUARE) * gradient**2
        spread: Vector = np.sqrt(square / (1 - self.KEPT_SQUARE**self._steps))
        return mean / (1 - self.KEPT_MEAN**self._steps) / (spread + 1e-12)


class Adaptive(Method):
    """The steepest direction, at a rate set by the curvature of the last step (ABBmin).

    The last step gives two estimates of 1/curvature. Where they agree, the gradient lies along one axis of
    the bowl and the long one is right; where not, the least recent short one damps the steep axes. f may
    rise, which such rates need, but never above its highest recent value.
    """

    guarded, patience, calm_steps = True, 2000, 5

    def __init__(self, objective: Objective, rate: float) -> None:
        super().__init__(objective, rate)
        self._values: deque[float] = deque(maxlen=30)
        self._short_rates: deque[float] = deque(maxlen=5)
        self._agreement = 0.5

    def step(self, here: Point) -> Move | None:
        self._values.append(here.value)
        move = self._backtrack(here) or search_steepest(self.objective, here)
        if move:
            self._adapt(move.point.x - here.x, (move.point.gradient - here.gradient) * move.rate, move.rate)
        return move

    def _backtrack(self, here: Point) -> Move | None:
        ceiling, rate = max(self._values) + self.objective.blur(here.value), self.rate
        while ((x := here.x - rate * here.gradient) != here.x).any() and rate < math.inf:
            value, fall = self.objective.value(x), rate * here.steepness * here.steepness
            if value <= ceiling - SUFFICIENT_FALL * fall and (point := self.objective.point(x, value)):
                return Move(point, rate, fall)
            rise = value - here.value + fall
            rate *= min(max(fall / (2 * rise), 0.01), 0.5) if 0 < rise < math.inf else 0.1
        return None

    def _adapt(self, step: Vector, change: Vector, rate: float) -> None:
        """`change` is the gradient's change times the rate, which gives it the step's units."""
        bend, squares = float(step.dot(change)), float(change.dot(change))
        if not (bend > 0 and squares > 0):
            self.rate = 0.0  # No curvature to go by, so the next step searches for its length.
            return
        long, short = rate * float(step.dot(step)) / bend, rate * bend / squares
        self._short_rates.append(short)
        if short < self._agreement * long:
            self.rate, self._agreement = min(self._short_rates), self._agreement * 0.9
        else:
            self.rate, self._agreement = long, self._agreement * 1.1
