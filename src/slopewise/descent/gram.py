"""Least squares by descent on cross-products, so that a step costs p² however many rows there were.

Every least-squares descent reports the same loss: half the mean squared error, with the response in units
of its standard deviation. That is (1 − R²)/2.
"""

import numpy as np

from slopewise.descent.loop import descend
from slopewise.descent.objective import Objective
from slopewise.descent.points import Vector
from slopewise.descent.record import Descent

AIM = 1e-4  # In standard errors.
_MOST_PAIRS = 1000


def descend_gram(gram: Vector, intercept: bool, rows: int, rate: float | None) -> tuple[Vector, Descent]:
    """The coefficients and the run. The response is the last column, and an intercept the first."""
    means = np.zeros(len(gram))
    if intercept:
        means[1:] = gram[0, 1:] / gram[0, 0]
        gram = gram - gram[0, 0] * np.outer(means, means)
        gram[0, 1:] = gram[1:, 0] = 0.0
    sizes = np.sqrt(np.where(gram.diagonal() > 0, gram.diagonal(), 1.0))
    standard = gram / sizes / sizes[:, None]
    between, towards, total = np.ascontiguousarray(standard[:-1, :-1]), standard[:-1, -1], standard[-1, -1]

    def loss(slopes: Vector) -> tuple[float, Vector]:
        gradient = between.dot(slopes) - towards
        return (total + slopes.dot(gradient - towards)) / 2, gradient

    objective = Objective(loss, True, np.zeros(len(towards)))
    objective.precision, objective.pairs_wanted = AIM**2 / rows, min(2 * len(towards), _MOST_PAIRS)
    objective.noise = 1e-16  # The loss is a difference of numbers near 1.
    descent = descend(objective, "fixed" if rate else "lbfgs", rate)
    coefficients = descent.iterates[-1] * (sizes[-1] / sizes[:-1])
    if intercept:
        coefficients[0] += means[-1] - means[:-1] @ coefficients
    return coefficients, descent
