"""Sums of squares from Moré, Garbow and Hillstrom, "Testing Unconstrained Optimization Software" (1981).

Each is a residual function that accepts complex input, so the complex step gives its exact Jacobian.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy import arange, array, cos, exp, sin, sqrt
from scipy.optimize import least_squares


class Problem(NamedTuple):
    name: str
    residual: Callable
    start: np.ndarray

    def f(self, x):
        r = self.residual(x)
        return r @ r

    def jacobian(self, x):
        return array([self.residual(row).imag for row in x + 1e-100j * np.eye(len(x))]).T * 1e100

    def grad(self, x):
        return 2 * self.residual(x) @ self.jacobian(x)

    def least_near(self, x):
        """The value at the minimum that SciPy's Gauss-Newton method finds from x."""
        with np.errstate(all="ignore"):
            found = least_squares(self.residual, x, self.jacobian, xtol=1e-15, ftol=1e-15, gtol=None)
        return 2 * found.cost


PROBLEMS = []


def starting_at(*start):
    return lambda residual: PROBLEMS.append(Problem(residual.__name__, residual, np.hstack(start) * 1.0))


def numbers(text):
    return array(text.split(), dtype=float)


def neighbours(x):
    return np.append(0, x[:-1]), np.append(x[1:], 0)


@starting_at(-1.2, 1)
def rosenbrock(x):
    return array([10 * (x[1] - x[0] ** 2), 1 - x[0]])


@starting_at(0.5, -2)
def freudenstein_roth(x):
    a, b = x
    return array([a - 13 + ((5 - b) * b - 2) * b, a - 29 + ((b + 1) * b - 14) * b])


@starting_at(0, 1)
def powell_badly_scaled(x):
    return array([1e4 * x[0] * x[1] - 1, exp(-x[0]) + exp(-x[1]) - 1.0001])


@starting_at(1, 1)
def brown_badly_scaled(x):
    return array([x[0] - 1e6, x[1] - 2e-6, x[0] * x[1] - 2])


@starting_at(0.3, 0.4)
def jennrich_sampson(x):
    i = arange(1, 11)
    return 2 + 2 * i - exp(i * x[0]) - exp(i * x[1])


BARD = numbers(".14 .18 .22 .25 .29 .32 .35 .39 .37 .58 .73 .96 1.34 2.1 4.39")


@starting_at(1, 1, 1)
def bard(x):
    u = arange(1, 16)
    return BARD - x[0] - u / ((16 - u) * x[1] + np.minimum(u, 16 - u) * x[2])


MEYER = numbers("34780 28610 23650 19630 16370 13720 11540 9744 8261 7030 6005 5147 4427 3820 3307 2872")


@starting_at(0.02, 4000, 250)
def meyer(x):
    return x[0] * exp(x[1] / (45 + 5 * arange(1, 17) + x[2])) - MEYER


@starting_at(5, 2.5, 0.15)
def gulf(x):
    t = arange(1, 21) / 100
    y = 25 + (-50 * np.log(t)) ** (2 / 3)
    return exp(-(((y - x[1]) ** 2) ** (x[2] / 2)) / x[0]) - t


@starting_at(0, 10, 20)
def box(x):
    t = arange(1, 11) / 10
    return exp(-t * x[0]) - exp(-t * x[1]) - x[2] * (exp(-t) - exp(-10 * t))


KOWALIK = numbers(".1957 .1947 .1735 .16 .0844 .0627 .0456 .0342 .0323 .0235 .0246")
KOWALIK_AT = numbers("4 2 1 .5 .25 .167 .125 .1 .0833 .0714 .0625")


@starting_at(0.25, 0.39, 0.415, 0.39)
def kowalik_osborne(x):
    u = KOWALIK_AT
    return KOWALIK - x[0] * (u * u + u * x[1]) / (u * u + u * x[2] + x[3])


@starting_at(25, 5, -5, -1)
def brown_dennis(x):
    t = arange(1, 21) / 5
    return (x[0] + t * x[1] - exp(t)) ** 2 + (x[2] + x[3] * sin(t) - cos(t)) ** 2


OSBORNE = numbers(
    ".844 .908 .932 .936 .925 .908 .881 .85 .818 .784 .751 .718 .685 .658 .628 .603 .58 .558 .538 .522 "
    ".506 .49 .478 .467 .457 .448 .438 .431 .424 .42 .414 .411 .406"
)


@starting_at(0.5, 1.5, -1, 0.01, 0.02)
def osborne(x):
    t = 10 * arange(33)
    return OSBORNE - x[0] - x[1] * exp(-t * x[3]) - x[2] * exp(-t * x[4])


@starting_at(1, 2, 1, 1, 4, 3)
def biggs(x):
    t = arange(1, 14) / 10
    y = exp(-t) - 5 * exp(-10 * t) + 3 * exp(-4 * t)
    return x[2] * exp(-t * x[0]) - x[3] * exp(-t * x[1]) + x[5] * exp(-t * x[4]) - y


@starting_at(np.zeros(9))
def watson(x):
    powers = (arange(1, 30)[:, None] / 29) ** arange(len(x))
    slopes = powers[:, :-1] @ (arange(1, len(x)) * x[1:])
    return np.append(slopes - (powers @ x) ** 2 - 1, [x[0], x[1] - x[0] ** 2 - 1])


@starting_at([3, -1, 0, 1] * 5)
def extended_powell(x):
    a, b, c, d = x.reshape(-1, 4).T
    return np.hstack([a + 10 * b, sqrt(5) * (c - d), (b - 2 * c) ** 2, sqrt(10) * (a - d) ** 2])


@starting_at([0.5] * 10)
def penalty_2(x):
    i, e = arange(2, len(x) + 1), exp(x / 10)
    pairs = e[1:] + e[:-1] - exp(i / 10) - exp((i - 1) / 10)
    small = sqrt(1e-5) * np.append(pairs, e[1:] - exp(-0.1))
    return np.hstack([x[0] - 0.2, small, arange(len(x), 0, -1) @ x**2 - 1])


@starting_at([0.5] * 10)
def brown_almost_linear(x):
    return np.append(x[:-1] + x.sum() - len(x) - 1, x.prod() - 1)


GRID = arange(1, 21) / 21


@starting_at(GRID * (GRID - 1))
def boundary_value(x):
    return 2 * x - sum(neighbours(x)) + (x + GRID + 1) ** 3 / (2 * 21**2)


@starting_at([-1] * 60)
def broyden_tridiagonal(x):
    before, after = neighbours(x)
    return (3 - 2 * x) * x - before - 2 * after + 1


BAND = np.tri(15, k=1) - np.tri(15, k=-6) - np.eye(15)


@starting_at([-1] * 15)
def broyden_banded(x):
    return x * (2 + 5 * x**2) + 1 - BAND @ (x * (1 + x))


@starting_at([1] * 5)
def linear_rank_one(x):
    return arange(1, 11) * (arange(1, 6) @ x) - 1


@starting_at(arange(1, 9) / 9)
def chebyquad(x):
    means = np.polynomial.chebyshev.chebvander(2 * x - 1, len(x)).mean(axis=0)[1:]
    return means + [0 if i % 2 else 1 / (i * i - 1) for i in range(1, len(x) + 1)]
