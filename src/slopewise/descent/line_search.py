"""Finds a step along a direction that lowers f and flattens its slope (the Wolfe conditions)."""

import math
from dataclasses import dataclass

from slopewise.descent.objective import Objective
from slopewise.descent.points import Point, Vector, distance, norm

SUFFICIENT_FALL = 1e-4
FAR = 1e100  # A variable this large is taken to be running away.
_SUFFICIENT_FLATTENING = 0.9
_MOST_TRIALS = 60


@dataclass(slots=True)
class Move:
    point: Point
    rate: float  # The multiple of the direction that was taken.
    gain: float  # The fall in f that the gradient promised.


@dataclass(slots=True)
class _Trial:
    rate: float
    value: float
    slope: float


def first_length(here: Point) -> float:
    """A step length for when no curvature is known: at most x's size, and less if f would pass zero."""
    reach = max(1.0, norm(here.x))
    return min(reach, max(2 * here.value / here.steepness, 1e-8 * reach)) if here.value > 0 else reach


def search(objective: Objective, here: Point, direction: Vector, rate: float) -> Move | None:
    """None if no step helps. Where rounding hides changes in f, the slope alone decides."""
    slope = float(here.gradient.dot(direction))
    if not -math.inf < slope < 0:
        return None
    blur = objective.blur(here.value)
    low = earlier = _Trial(0.0, here.value, slope)
    high = best = None
    for _ in range(_MOST_TRIALS):
        x = here.x + (direction if rate == 1.0 else rate * direction)
        point = objective.point(x, objective.value(x))
        if point is None:
            high = _Trial(rate, math.inf, math.nan)
        else:
            new_slope = float(point.gradient.dot(direction))
            ceiling = low.value if low.rate else here.value + SUFFICIENT_FALL * rate * slope
            overshot = point.value > ceiling - blur and new_slope > -slope
            if point.value > ceiling + blur or overshot:
                high = _Trial(rate, point.value, new_slope)
            elif new_slope >= _SUFFICIENT_FLATTENING * slope or norm(point.x) > FAR:
                return Move(point, rate, -rate * slope)
            else:
                earlier, low = low, _Trial(rate, point.value, new_slope)
                best = Move(point, rate, -rate * slope) if point.value < here.value - blur else None
        if high is None:
            rate = _beyond(earlier, low)
            continue
        rate = _between(low, high, blur)
        if not low.rate < rate < high.rate or high.rate - low.rate < 1e-6 * low.rate:
            break
        if not distance(here.x, here.x + high.rate * direction) or (low.rate and best is None):
            break
    return best


def search_steepest(objective: Objective, here: Point, rate: float = 0.0) -> Move | None:
    """A search straight downhill, which tries the rate first if there is one."""
    move = search(
        objective, here, here.gradient / -here.steepness, rate * here.steepness or first_length(here)
    )
    return move and Move(move.point, move.rate / here.steepness, move.gain)


def _beyond(earlier: _Trial, low: _Trial) -> float:
    guess = _cubic_minimum(earlier, low)
    if guess > low.rate and low.slope > earlier.slope:
        return min(max(guess, 1.5 * low.rate), 100 * low.rate)
    return low.rate * (100 if low.slope == earlier.slope else 4)


def _between(low: _Trial, high: _Trial, blur: float) -> float:
    width = high.rate - low.rate
    rise = high.value - low.value - low.slope * width
    # The power of the distance that f rises like, above its tangent. A cubic underrates a steep wall.
    power = (high.slope - low.slope) * width / rise if rise > 4 * blur else 2.0
    if high.value == math.inf:
        share = 0.5 if low.rate else 0.1
    elif high.slope > 0 and (power > 2.5 or rise <= 4 * blur):
        share = (low.slope / (low.slope - high.slope)) ** (1 / (min(power, 12) - 1))
    else:
        share = (_cubic_minimum(low, high) - low.rate) / width
    return low.rate + width * (0.5 if math.isnan(share) else min(max(share, 0.1 if low.rate else 1e-6), 0.9))


def _cubic_minimum(a: _Trial, b: _Trial) -> float:
    """The minimum of the cubic that matches both trials' values and slopes; NaN if it has none."""
    width = b.rate - a.rate
    middle = (a.slope + b.slope - 3 * (b.value - a.value) / width) / -a.slope
    end = b.slope / -a.slope  # In units of the first slope, so that squares stay in range.
    square = middle * middle + end
    if not square >= 0:
        return math.nan
    root = math.sqrt(square)
    denominator = end + 1 + 2 * root
    return b.rate - width * (end + root - middle) / denominator if denominator else math.nan
