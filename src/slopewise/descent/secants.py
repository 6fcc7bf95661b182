"""What steps s and their gradient changes y say about the inverse Hessian, by the BFGS formula.

Three refinements save evaluations:
- f's values correct each y to the curvature at the step's end (Zhang, Deng and Chen).
- Where f looks quadratic, each pair is made conjugate to the one before, which gives the effect of exact
  line searches for nothing (Vlček and Lukšan).
- The starting matrix is a diagonal that learns each variable's scale (Gilbert and Lemaréchal).

A pair's "bend" is s·y, and a step's "excess" is how much further f fell than its tangent did.
"""

import math

import numpy as np

from slopewise.descent.points import Point, Vector

MOST_PAIRS, FEWEST_PAIRS = 50, 6
_NUMBERS_KEPT = 600_000  # Past this the pairs leave the cache, and cost more time than they save.
_KEPT = 1 + 1e-12  # Rounding must not make an entry of the diagonal negative.


def _stretch(bend: float, excess: float, blur: float) -> float:
    """The curvature at a step's end over its mean curvature, by the cubic through both ends."""
    cubic = 6 * excess + 3 * bend
    if abs(cubic) <= 30 * blur + 1e-8 * bend:
        return 1.0
    ratio = 1 + cubic / bend
    return 0.3 if ratio < 0.3 else 3.0 if ratio > 3 else ratio


def _conjugate_bend(bend: float, last_bend: float, u: float, v: float) -> float:
    """The bend of (s − u·last s, y − v·last y); zero unless u and v agree, as they do on a quadratic."""
    left = bend - u * v * last_bend
    return left if left > 1e-4 * bend and (u - v) * (u - v) * last_bend < 0.03 * left else 0.0


class Pairs:
    """The pairs, in a ring. With the inverse of the triangle sᵢ·yⱼ (i no later than j) kept up to date, the
    usual two loops over the pairs become a few matrix products."""

    def __init__(self, size: int, wanted: int = 0) -> None:
        room = min(MOST_PAIRS, max(FEWEST_PAIRS, _NUMBERS_KEPT // size))
        room = max(room, wanted)
        self._s, self._y = np.zeros((room, size)), np.zeros((room, size))
        self._bends, self._inverse = np.zeros(room), np.zeros((room, room))
        self._last: tuple[Vector, Vector, float] | None = None
        self._diagonal, self._reciprocal = np.ones(size), np.ones(size)  # The Hessian's, up to a factor.
        self.count = 0

    def direction(self, gradient: Vector) -> Vector:
        weights = self._inverse.dot(self._s.dot(gradient))
        direction: Vector = weights.dot(self._y)
        direction -= gradient
        direction *= self._reciprocal
        direction -= (self._bends * weights + self._y.dot(direction)).dot(self._inverse).dot(self._s)
        return direction

    def add(self, here: Point, there: Point, excess: float, blur: float) -> None:
        s, y = there.x - here.x, there.gradient - here.gradient
        bend = float(s.dot(y))
        if not 0 < bend < math.inf:
            return
        if (stretch := _stretch(bend, excess, blur)) != 1:
            y *= stretch
            bend *= stretch
        if self._last:
            last_s, last_y, last_bend = self._last
            u, v = float(s.dot(last_y)) / last_bend, float(y.dot(last_s)) / last_bend
            if left := _conjugate_bend(bend, last_bend, u, v):
                s -= u * last_s
                y -= v * last_y
                bend = left
        self._last = s, y, bend
        slot, inverse = self.count % len(self._bends), self._inverse
        if self.count > slot:
            inverse[slot] = 0.0  # The oldest pair's column holds nothing but its diagonal entry.
        self.count += 1
        self._s[slot], self._y[slot], self._bends[slot] = s, y, bend
        scaled = y * (-1 / bend)
        inverse[:, slot] = inverse.dot(self._s.dot(scaled))
        inverse[slot, slot] = 1 / bend
        scaled *= y
        self._rescale(s * s, scaled, bend)

    def _rescale(self, s_squares: Vector, y_squares: Vector, bend: float) -> None:
        """Give the diagonal the BFGS update. `y_squares` comes divided by minus the bend."""
        diagonal, reciprocal = self._diagonal, self._reciprocal
        size = -np.reciprocal(diagonal, reciprocal).dot(y_squares)
        kept = diagonal * s_squares
        kept *= -size / diagonal.dot(s_squares)
        kept += size * _KEPT
        diagonal *= kept
        diagonal -= y_squares
        # Midway between the long and the short estimate of the step's length.
        reciprocal *= np.sqrt(
            diagonal.dot(s_squares) / -bend / np.reciprocal(diagonal, reciprocal).dot(y_squares)
        )


class LinePair:
    """`Pairs` for one variable, where the last pair says all there is to say."""

    def __init__(self) -> None:
        self._rate, self.count = 0.0, 0

    def direction(self, gradient: Vector) -> Vector:
        return gradient * -self._rate

    def add(self, here: Point, there: Point, excess: float, blur: float) -> None:
        s, y = there.x.item() - here.x.item(), there.gradient.item() - here.gradient.item()
        if 0 < s * y < math.inf:
            self._rate, self.count = s / y / _stretch(s * y, excess, blur), 1


class PlanePairs:
    """`Pairs` for two variables in plain floats, where NumPy's calls cost far more than their arithmetic.

    The inverse Hessian is P·D·Pᵀ + B, for the diagonal's reciprocal D. Each pair multiplies P, and B on both
    sides, by I − s·yᵀ/bend, and adds s·sᵀ/bend to B. No pair needs to be kept or dropped.
    """

    def __init__(self) -> None:
        self._p, self._b = (1.0, 0.0, 0.0, 1.0), (0.0, 0.0, 0.0)
        self._diagonal = self._reciprocal = (1.0, 1.0)
        self._last = (0.0, 0.0, 0.0, 0.0, 1.0)
        self.count = 0

    def direction(self, gradient: Vector) -> Vector:
        g, h = gradient.tolist()
        (p11, p12, p21, p22), (b11, b12, b22), (d1, d2) = self._p, self._b, self._reciprocal
        q1, q2 = d1 * (p11 * g + p21 * h), d2 * (p12 * g + p22 * h)
        return np.array(
            [-(p11 * q1 + p12 * q2 + b11 * g + b12 * h), -(p21 * q1 + p22 * q2 + b12 * g + b22 * h)]
        )

    def add(self, here: Point, there: Point, excess: float, blur: float) -> None:
        (s1, s2), (y1, y2) = there.x.tolist(), there.gradient.tolist()
        (x1, x2), (g1, g2) = here.x.tolist(), here.gradient.tolist()
        s1, s2, y1, y2 = s1 - x1, s2 - x2, y1 - g1, y2 - g2
        bend = s1 * y1 + s2 * y2
        if not 0 < bend < math.inf:
            return
        stretch = _stretch(bend, excess, blur)
        y1, y2, bend = y1 * stretch, y2 * stretch, bend * stretch
        last_s1, last_s2, last_y1, last_y2, last_bend = self._last
        u, v = (s1 * last_y1 + s2 * last_y2) / last_bend, (y1 * last_s1 + y2 * last_s2) / last_bend
        if left := _conjugate_bend(bend, last_bend, u, v):
            s1, s2, y1, y2, bend = (
                s1 - u * last_s1,
                s2 - u * last_s2,
                y1 - v * last_y1,
                y2 - v * last_y2,
                left,
            )
        self._last = s1, s2, y1, y2, bend
        self.count += 1
        z1, z2 = y1 / bend, y2 / bend
        # In the plane, I − s·zᵀ is the product of the perpendiculars (z2, −z1) and (s2, −s1)ᵀ.
        (p11, p12, p21, p22), (b11, b12, b22) = self._p, self._b
        r1, r2 = s2 * p11 - s1 * p21, s2 * p12 - s1 * p22
        self._p = z2 * r1, z2 * r2, -z1 * r1, -z1 * r2
        across = s2 * (s2 * b11 - s1 * b12) - s1 * (s2 * b12 - s1 * b22)
        t1, t2 = s1 / bend, s2 / bend
        self._b = across * z2 * z2 + s1 * t1, s1 * t2 - across * z1 * z2, across * z1 * z1 + s2 * t2
        try:
            self._rescale(s1 * s1, s2 * s2, y1 * z1, y2 * z2, bend)
        except ZeroDivisionError:  # The squares underflowed, so the next step starts afresh.
            self.count = 0

    def _rescale(self, s1: float, s2: float, y1: float, y2: float, bend: float) -> None:
        d1, d2 = self._diagonal
        size, total = y1 / d1 + y2 / d2, d1 * s1 + d2 * s2
        d1, d2 = d1 * size * (_KEPT - d1 * s1 / total) + y1, d2 * size * (_KEPT - d2 * s2 / total) + y2
        factor = math.sqrt((d1 * s1 + d2 * s2) / bend / (y1 / d1 + y2 / d2))
        self._diagonal, self._reciprocal = (d1, d2), (factor / d1, factor / d2)
