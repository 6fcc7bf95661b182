"""Points on a function's surface, and the sizes that steps between them are judged against."""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

Vector = NDArray[np.float64]
EPSILON = 2.0**-52
ROUNDING = 16 * EPSILON  # The share of a value that a few operations can get wrong.
_FEW = 16  # Up to so many numbers, plain Python is quicker than a call of NumPy.


@dataclass(slots=True)
class Point:
    x: Vector
    value: float
    gradient: Vector
    steepness: float  # The gradient's Euclidean norm.


def norm(vector: Vector) -> float:
    """The Euclidean norm, even where the squares overflow or underflow."""
    if len(vector) <= _FEW:
        return math.hypot(*vector.tolist())
    squares = float(vector.dot(vector))
    if 1e-280 < squares < 1e280:
        return math.sqrt(squares)
    unit = largest(vector)
    return unit * norm(vector / unit) if 0 < unit < math.inf else unit


def distance(a: Vector, b: Vector) -> float:
    return math.dist(a.tolist(), b.tolist()) if len(a) <= _FEW else norm(b - a)


def largest(vector: Vector) -> float:
    """The largest entry in size; NaN if there is one."""
    if len(vector) > _FEW:
        return float(np.abs(vector).max())
    entries: list[float] = vector.tolist()
    return math.nan if math.isnan(math.hypot(*entries)) else max(map(abs, entries))


def magnitudes(x: Vector, start: Vector) -> Vector:
    """How large each variable is. One that nears zero keeps the size that its start suggests."""
    overall = min(1.0, max(largest(x), largest(start))) or 1.0
    typical = np.where(start, np.maximum(np.abs(start), 1e-3 * overall), overall)
    return np.maximum(np.abs(x), np.minimum(typical, 1.0))


def scattered(size: int) -> Vector:
    """A fixed direction with no pattern that a problem is likely to share."""
    return _SCATTERED[:size] if size <= len(_SCATTERED) else _scatter(size)


def _scatter(size: int) -> Vector:
    direction = np.arange(1.0, size + 1) ** 2 * 0.6180339887498949 % 2 - 1
    direction.flags.writeable = False
    return direction


_SCATTERED = _scatter(256)
