"""Double-double arrays: each number is the unrounded sum of two floats, which gives about 106 bits."""

from collections.abc import Callable
from typing import Any

import numpy as np

from slopewise.sources.base import Floats

_SPLITTER = 2.0**27 + 1


def two_sum(a: Any, b: Any) -> tuple[Any, Any]:
    """The rounded sum, and what the rounding lost (Knuth)."""
    total = a + b
    share = total - a
    return total, (a - (total - share)) + (b - share)


def _halves(a: Any) -> tuple[Any, Any]:
    spread = _SPLITTER * a
    upper = spread - (spread - a)
    return upper, a - upper


def _two_product(a: Any, b: Any) -> tuple[Any, Any]:
    """The rounded product, and what the rounding lost (Dekker)."""
    product = a * b
    (a1, a2), (b1, b2) = _halves(a), _halves(b)
    return product, ((a1 * b1 - product) + a1 * b2 + a2 * b1) + a2 * b2


class DD:
    """Sums are accurate relative to their operands, as a float's are."""

    __slots__ = ("hi", "lo")

    def __init__(self, hi: Any, lo: Any = None) -> None:
        self.hi: Floats = hi
        self.lo: Floats = np.zeros(np.shape(hi)) if lo is None else lo

    @classmethod
    def normalised(cls, hi: Any, lo: Any) -> DD:
        return cls(*two_sum(hi, lo))

    def apply(self, function: Callable[[Floats], Floats]) -> DD:
        """Both halves through a function that only moves entries, or scales them by powers of two."""
        return DD(function(self.hi), function(self.lo))

    @property
    def T(self) -> DD:
        return DD(self.hi.T, self.lo.T)

    def __getitem__(self, index: Any) -> DD:
        return DD(self.hi[index], self.lo[index])

    def __setitem__(self, index: Any, value: DD) -> None:
        self.hi[index], self.lo[index] = value.hi, value.lo

    def __neg__(self) -> DD:
        return DD(-self.hi, -self.lo)

    def __add__(self, other: DD) -> DD:
        total, error = two_sum(self.hi, other.hi)
        return DD.normalised(total, error + (self.lo + other.lo))

    def __sub__(self, other: DD) -> DD:
        return self + -other

    def __mul__(self, other: DD) -> DD:
        product, error = _two_product(self.hi, other.hi)
        error = error + (self.hi * other.lo + self.lo * other.hi)
        total = product + error
        return DD(total, error - (total - product))

    def __truediv__(self, other: DD) -> DD:
        quotient = self.hi / other.hi
        product, error = _two_product(quotient, other.hi)
        remainder = ((self.hi - product) - error) + (self.lo - quotient * other.lo)
        return DD.normalised(quotient, remainder / other.hi)

    def sum(self) -> DD:
        """The sum along the first axis, by halves."""
        total = self
        while (count := len(total.hi)) > 1:
            half = count // 2
            paired = total[:half] + total[half : 2 * half]
            if count % 2:
                paired[0] += total[-1]
            total = paired
        return total[0]

    def slices(self, bits: int, axis: int) -> list[Floats]:
        """Three pieces of so many bits each, on a grid shared along the axis, and what is left."""
        _, exponent = np.frexp(np.abs(self.hi).max(axis=axis, keepdims=True, initial=0))
        pieces, rest, tail = [], self.hi, self.lo
        for level in (1, 2, 3):
            rounder = np.ldexp(1.5, exponent + (52 - level * bits))
            pieces.append((rest + rounder) - rounder)
            rest = rest - pieces[-1]
            if level * bits < 53 <= (level + 1) * bits:
                rest, tail = two_sum(rest, tail)
        return [*pieces, rest + tail]

    def __matmul__(self, other: DD) -> DD:
        """Products of narrow slices are exact in BLAS, whatever order it adds them in (Ozaki)."""
        bits = (53 - (self.hi.shape[-1] - 1).bit_length()) // 2
        a1, a2, a3, a4 = self.slices(bits, axis=-1)
        b1, b2, b3, b4 = other.slices(bits, axis=-2)
        error = a1 @ b4 + a2 @ (b3 + b4) + a3 @ (b2 + b3 + b4) + a4 @ other.hi
        total = a1 @ b3
        for a, b in ((a2, b2), (a3, b1), (a1, b2), (a2, b1), (a1, b1)):
            total, lost = two_sum(total, a @ b)
            error += lost
        return DD.normalised(total, error)
