"""Watches the shape of a run: does it slide down, zigzag, go round in circles or fly apart?"""

import math

from slopewise.descent import probe
from slopewise.descent.line_search import FAR
from slopewise.descent.objective import Objective
from slopewise.descent.points import Point, distance, norm
from slopewise.descent.record import Regime, Status

_SWELLING_STEPS = 8
_SAMPLED = 4  # The curvature is measured on one step in so many.
_BLOWN_UP = 1e6  # A step this many times the first.


class Watcher:
    def __init__(self, objective: Objective, first: Point, guarded: bool) -> None:
        self._objective, self._first, self._guarded = objective, first, guarded
        self._lowest = self._anchor = first
        self._steps = self._rises = self._swelling = 0
        self._length = self._growth = self._first_length = self._curvature = 0.0
        self.still = False  # The last step was too short to change x.

    def observe(self, here: Point, there: Point) -> Status | None:
        """Note a step, and say if it shows that the run is going nowhere."""
        self._steps += 1
        rose = there.value > here.value and there.value - here.value > self._unseen(here)
        self._rises += rose
        if there.value < self._lowest.value:
            self._lowest = there
            if self._steps % _SAMPLED == 1 and (length := distance(here.x, there.x)):
                self._curvature = max(self._curvature, distance(here.gradient, there.gradient) / length)
            if there.value < -1e250 or (norm(there.x) > FAR and norm(there.x) > norm(here.x)):
                return Status.UNBOUNDED
        if self._guarded:
            return None
        status = self._trouble(there, distance(here.x, there.x), rose)
        if status == Status.CYCLED:
            self._look_between(here, there)
        return status

    def _look_between(self, here: Point, there: Point) -> None:
        """A cycle straddles the sharp bend that causes it, and f may be gentle at both of its ends."""
        if middle := self._objective.at((here.x + there.x) / 2):
            curvature = probe.sharpest_curvature(self._objective, middle, there.x - here.x)
            self._curvature = curvature if curvature > self._curvature * (1 + 1e-4) else self._curvature

    def _unseen(self, here: Point) -> float:
        return self._objective.blur(here.value) + 1e-9 * (self._first.value - self._lowest.value)

    def _trouble(self, there: Point, length: float, rose: bool) -> Status | None:
        self.still = length == 0
        if self.still:
            return None
        growth = length / self._length if self._length else 0.0
        # Steps that grow ever more slowly may be settling into a cycle.
        swelling = rose and growth > 1 and growth >= self._growth * (1 - 1e-9)
        self._swelling = self._swelling + 1 if swelling else 0
        self._length, self._growth, self._first_length = length, growth, self._first_length or length
        blown_up = rose and length > _BLOWN_UP * self._first_length
        if there.value > self._first.value and (self._swelling >= _SWELLING_STEPS or blown_up):
            return Status.DIVERGED
        if self._steps >= 6 and distance(self._anchor.x, there.x) <= 1e-10 * length:
            if length > 1e-12 * norm(there.x):
                return Status.CYCLED
            self.still = True
        if self._steps < 5 or self._steps % 64 == 0:
            self._anchor = there
        return None

    def ending(self) -> Status:
        """Why a step at a constant rate led to where f is not finite."""
        if self._rises:
            return Status.DIVERGED
        return Status.UNBOUNDED if self._length > _BLOWN_UP * self._first_length else Status.LEFT_DOMAIN

    def conclusion(self, status: Status, fixed_rate: float | None) -> tuple[Regime, float]:
        """The regime, and the sharpest curvature met. `fixed_rate` is given for plain descent."""
        curvature, zigzags = self._curvature, self._rises > 0
        if not self._guarded:
            local = probe.sharpest_curvature(self._objective, self._lowest, self._first.gradient)
            curvature = local if local > curvature * (1 + 1e-4) else curvature
            # Past 1/L each step overshoots along the sharpest axis, though f may fall all the while.
            zigzags = zigzags or (self._steps > 1 and (fixed_rate or 0) * local > 1 + 1e-4)
        if status in (Status.DIVERGED, Status.UNBOUNDED, Status.LEFT_DOMAIN):
            regime = Regime.DIVERGING
        elif status == Status.CYCLED:
            regime = Regime.CYCLING
        else:
            regime = Regime.OSCILLATING if zigzags else Regime.MONOTONE
        return regime, curvature or math.nan
