"""Points on a function's surface, and the sizes that steps between them are judged against."""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

Vector = NDArray[np.float64]
EPSILON = 2.0**-52


@dataclass(slots=True)
class Point:
    x: Vector
    value: float
    gradient: Vector
    steepness: float  # The gradient's Euclidean norm.


def norm(vector: Vector) -> float:
    """The Euclidean norm, even where the squares overflow or underflow."""
    if len(vector) <= 16:
        return math.hypot(*vector.tolist())
    squares = float(vector.dot(vector))
    if 1e-280 < squares < 1e280:
        return math.sqrt(squares)
    largest = float(np.abs(vector).max())
    return largest * norm(vector / largest) if 0 < largest < math.inf else largest


def magnitudes(x: Vector, start: Vector) -> Vector:
    """How large each variable is. One that nears zero keeps the size that its start suggests."""
    size, at_start = np.abs(x), np.abs(start)
    overall = min(1.0, max(size.max(), at_start.max())) or 1.0
    typical = np.where(at_start > 0, np.maximum(at_start, 1e-3 * overall), overall)
    return np.maximum(size, np.minimum(typical, 1.0))


def scattered(size: int) -> Vector:
    """A fixed direction with no pattern that a problem is likely to share."""
    return np.arange(1.0, size + 1) ** 2 * 0.6180339887498949 % 2 - 1
