"""A user's function and gradient, as the minimisers see them: on flat vectors, checked and counted."""

import math
from collections.abc import Callable
from typing import Any, Literal

import numpy as np

from slopewise.descent.differences import Differences
from slopewise.descent.points import ROUNDING, Point, Vector, norm
from slopewise.errors import SlopewiseError

Function = Callable[[Any], Any]
Gradient = Function | Literal[True] | None  # True: f returns its value and its gradient together.

# How the math module's functions word a domain error.
_DOMAIN_ERRORS = ("math domain error", "expected a ", "expected argument value")
_DOUBLE = np.dtype(np.float64)


class Objective:
    """f gets its own copy of x, in the start's shape. Outside its domain it may return inf or NaN, or raise
    as `math.log` does."""

    # Hints from a caller who knows the function.
    precision = math.inf  # The share of f's value to which its minimum must be found, if that is very small.
    pairs_wanted = 0  # For L-BFGS, where f costs so much that a longer memory comes free.

    def __init__(self, f: Function, grad: Gradient, start: Vector) -> None:
        self._shape, self._paired = start.shape, grad is True
        self._f, self._grad = self._shaped(f), self._shaped(grad) if callable(grad) else None
        self.start = start.ravel()
        self.differences = Differences(self.value, self.start) if grad is None else None
        self.evaluations = 0
        self.noise = 0.0  # The rounding error seen in f, once it has been measured.
        self._paired_gradient: Any = None

    def first_point(self) -> Point:
        value = self.value(self.start)
        if not math.isfinite(value):
            state = "undefined" if math.isnan(value) else "infinite"
            raise SlopewiseError(f"f is {state} at the start. Start where f is a finite number.")
        point = self.point(self.start, value)
        if point is None and self.differences and self.differences.calibrate(self.start, value):
            point = self.point(self.start, value)
        if point is None:
            raise SlopewiseError("The gradient is not finite at the start. Start where f has a slope.")
        return point

    def at(self, x: Vector) -> Point | None:
        return self.point(x, self.value(x))

    def point(self, x: Vector, value: float) -> Point | None:
        """The point at which f has just been evaluated; None where f or its gradient is not finite."""
        if not math.isfinite(value):
            return None
        if self.differences:
            gradient = self.differences.gradient(x, value)
        else:
            try:
                returned = self._grad(x.copy()) if self._grad else self._paired_gradient
            except (ArithmeticError, ValueError) as error:
                if _is_outside_domain(error):
                    return None
                raise
            # Always a copy, since a caller may fill one buffer again and again.
            usual = (
                type(returned) is np.ndarray and returned.dtype is _DOUBLE and returned.shape == self._shape
            )
            gradient = returned.flatten() if usual else self._as_gradient(returned)
        steepness = norm(gradient)
        return Point(x, value, gradient, steepness) if steepness < math.inf else None

    def value(self, x: Vector) -> float:
        self.evaluations += 1
        try:
            value = self._f(x.copy())
        except (ArithmeticError, ValueError) as error:
            if _is_outside_domain(error):
                return math.nan
            raise
        if self._paired and value is not math.nan:
            if not isinstance(value, tuple | list) or len(value) != 2:
                raise SlopewiseError("With grad=True, f must return a pair: its value and its gradient.")
            value, self._paired_gradient = value
        return float(value) if isinstance(value, float) else _as_number(value)

    def blur(self, value: float) -> float:
        """How far apart two values near this one can be through rounding alone."""
        return ROUNDING * abs(value) + 4 * self.noise

    def _shaped(self, function: Function) -> Function:
        shape = self._shape
        return function if len(shape) == 1 else lambda x: function(x.reshape(shape)[()])

    def _as_gradient(self, returned: Any) -> Vector:
        if returned is math.nan:
            return np.full(len(self.start), math.nan)
        try:
            gradient = np.array(returned)
        except ValueError:
            gradient = np.array(None)
        if gradient.dtype.kind not in "fiu":
            raise SlopewiseError("The gradient must be real numbers, one for each variable. Check grad.")
        if gradient.shape != self._shape and not gradient.size == self.start.size == 1:
            raise SlopewiseError(
                f"The gradient has shape {gradient.shape}, but the start has shape {self._shape}. "
                "Return one number for each variable, in the start's shape."
            )
        return gradient.astype(np.float64, copy=False).ravel()


def _is_outside_domain(error: Exception) -> bool:
    return isinstance(error, ArithmeticError) or str(error).startswith(_DOMAIN_ERRORS)


def _as_number(value: Any) -> float:
    if isinstance(value, tuple):
        raise SlopewiseError(
            "f returned a tuple. Return one number, or pass grad=True for (value, gradient)."
        )
    array = np.asarray(value)
    if array.size != 1:
        raise SlopewiseError(f"f returned {array.size:,} numbers. Return one, such as their sum of squares.")
    number = array.item()
    if isinstance(number, complex):  # What Python makes of a negative number's root.
        return math.nan if number.imag else number.real
    if not hasattr(number, "__float__"):
        raise SlopewiseError(f"f returned {type(number).__name__}. Return a number.")
    return float(number)
