"""Least squares in exact rational arithmetic, and a way to compare with it."""

import math
from fractions import Fraction

import numpy as np


def exact(values):
    return [Fraction(value) for value in np.asarray(values, dtype=float).tolist()]


def exact_fit(columns, y, weights=None):
    """Estimates and standard errors for independent columns of Fractions, rounded only at the end."""
    size, weights = len(columns), weights or [1] * len(y)
    vectors = [*columns, y]
    gram = [[sum(map(math.prod, zip(a, b, weights, strict=True))) for b in vectors] for a in vectors]
    work = [row + [Fraction(i == j) for j in range(size)] for i, row in enumerate(gram[:size])]
    for pivot in range(size):
        work[pivot] = [Fraction(value) / work[pivot][pivot] for value in work[pivot]]
        for i, row in enumerate(work):
            if i != pivot:
                work[i] = [a - row[pivot] * b for a, b in zip(row, work[pivot], strict=True)]
    coef = [row[size] for row in work]
    variance = (gram[size][size] - sum(map(math.prod, zip(coef, gram[size], strict=False)))) / (len(y) - size)
    se = [_root(variance * work[j][size + 1 + j]) for j in range(size)]
    return np.array([float(value) for value in coef]), np.array(se)


def _root(value):
    half = (value.numerator.bit_length() - value.denominator.bit_length()) // 2
    return math.ldexp(math.sqrt(value / Fraction(4) ** half), half)


def assert_close(actual, expected, rtol=1e-10):
    actual, expected = np.asarray(actual, dtype=float), np.asarray(expected, dtype=float)
    assert actual.shape == expected.shape
    np.testing.assert_allclose(actual, expected, rtol=rtol, equal_nan=True)


def mixed_table(rows=240, seed=0):
    """Numbers, factors and weights, with a response that depends on most of them."""
    rng = np.random.default_rng(seed)
    a, b, c = rng.uniform(1, 5, (3, rows))
    g, h = rng.choice(list("qprs"), rows), rng.choice(list("vu"), rows)
    y = 9 + a - 0.5 * b + 0.2 * a * c + (g == "r") - (h == "v") * b + rng.standard_normal(rows) * a / 3
    others = {"k": rng.integers(8, 12, rows), "flag": rng.random(rows) < 0.4, "w": rng.uniform(0.5, 2, rows)}
    return {"y": y, "a": a, "b": b, "c": c, "g": g, "h": h} | others


def take(table, rows):
    return {name: column[rows] for name, column in table.items()}
