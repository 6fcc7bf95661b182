"""What center(), scale() and poly() learn from a column, in one pass whose parts merge.

All three are read off the recurrence of the column's orthogonal polynomials. The polynomials up to degree d
depend only on the first 2d + 1 moments, which a Gauss rule of d + 1 weighted points reproduces. So each
block shrinks to such a rule, and rules merge by pooling their points.
"""

import math
from functools import reduce
from typing import NamedTuple

import numpy as np

from slopewise.sources.base import Floats

_MOST_POINTS = 2048
_CACHED_ROWS = 2**15
_BREAKDOWN = 1e-13  # What is left of a polynomial once the distinct values have run out.


class Recurrence(NamedTuple):
    """p[0] = 1 / norms[0], and norms[k+1] p[k+1] = (x - origin - centres[k]) p[k] - norms[k] p[k-1]."""

    origin: float
    centres: tuple[float, ...]
    norms: tuple[float, ...]

    def centred(self, x: Floats) -> Floats:
        centred = x - self.origin
        centred -= self.centres[0]
        return centred

    def scaled(self, x: Floats) -> Floats:
        count, scaled = round(self.norms[0] ** 2), self.centred(x)
        scaled /= self.norms[1] * math.sqrt(count / (count - 1))
        return scaled

    def polynomials(self, x: Floats) -> list[Floats]:
        """The orthonormal columns of degree 1 and up."""
        t = x - self.origin
        columns = [np.zeros(1), np.array([1 / self.norms[0]])]
        for centre, norm, next_norm in zip(self.centres, self.norms, self.norms[1:], strict=False):
            columns.append(((t - centre) * columns[-1] - norm * columns[-2]) / next_norm)
        return columns[2:]


class Points(NamedTuple):
    """Weighted points that stand in for a column, as far as polynomials up to a degree can tell."""

    degree: int
    origin: float
    places: Floats  # Measured from the origin, so that a large offset costs no digits.
    weights: Floats

    @classmethod
    def of(cls, values: Floats, degree: int) -> Points:
        starts = range(0, len(values) or 1, _CACHED_ROWS)
        return reduce(cls.merge, (cls._of_some(values[at : at + _CACHED_ROWS], degree) for at in starts))

    @classmethod
    def _of_some(cls, values: Floats, degree: int) -> Points:
        if not (finite := np.isfinite(values)).all():
            values = values[finite]
        count, origin = len(values), float(values[0]) if len(values) else 0.0
        places = values - origin
        if degree < 2 and count:  # Two points that have the mean and the variance will do.
            with np.errstate(all="ignore"):
                mean = places.sum() / count
                deviations = places - mean
                squares = float(deviations @ deviations)
            if 1e-250 < squares < 1e250:
                spread = math.sqrt(squares / count)
                return cls(degree, origin, np.array([mean - spread, mean + spread]), np.full(2, count / 2))
        return cls(degree, origin, places, np.ones(count))._shrunk()

    def merge(self, other: Points) -> Points:
        if not len(self.places):
            return other
        places = np.concatenate([self.places, other.places + (other.origin - self.origin)])
        return self._replace(places=places, weights=np.concatenate([self.weights, other.weights]))._shrunk()

    def recurrence(self) -> Recurrence:
        """Lanczos' process. It stops short of the degree if there are too few distinct values."""
        if not len(self.places):
            return Recurrence(self.origin, (), ())
        unit = float(np.abs(self.places).max()) or 1.0
        places = self.places / unit
        centres, norms = [], [float(self.weights.sum()) ** 0.5]
        basis = np.empty((self.degree + 1, len(places)))
        basis[0] = np.sqrt(self.weights) / norms[0]
        for step in range(1, self.degree + 2):
            direction = places * basis[step - 1]
            centres.append(float((direction * basis[step - 1]).sum()) * unit)
            if step > self.degree:
                break
            for _ in range(2):  # Twice is enough to keep orthogonality.
                direction -= (basis[:step] @ direction) @ basis[:step]
            norm = float(np.linalg.norm(direction))
            if norm < _BREAKDOWN:
                break
            norms.append(norm * unit)
            basis[step] = direction / norm
        return Recurrence(self.origin, tuple(centres), tuple(norms))

    def _shrunk(self) -> Points:
        if len(self.places) <= _MOST_POINTS:
            return self
        _, centres, norms = self.recurrence()
        places, vectors = np.linalg.eigh(np.diag(centres) + np.diag(norms[1:], -1))
        return self._replace(places=places, weights=(vectors[0] * norms[0]) ** 2)
