"""Least squares by descent on cross-products, so that a step costs p² however many rows there were.

Every least-squares descent reports the same loss: half the mean squared error, with the response in units
of its standard deviation. That is (1 − R²)/2.
"""

from collections.abc import Callable

import numpy as np

from slopewise.descent.loop import descend
from slopewise.descent.objective import Objective
from slopewise.descent.points import Vector
from slopewise.descent.record import Descent

AIM = 1e-4  # In standard errors.
_MOST_PAIRS = 1000


def descend_gram(
    gram: Vector,
    intercept: bool,
    rows: int,
    rate: float | None,
    exact_product: Callable[[Vector], Vector] | None = None,
) -> tuple[Vector, Descent]:
    """The coefficients and the run. The response is the last column, and an intercept the first.

    `exact_product` multiplies a vector by the cross-products as they were before rounding.
    """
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

    def coefficients(slopes: Vector) -> Vector:
        found: Vector = slopes * (sizes[-1] / sizes[:-1])
        if intercept:
            found[0] += means[-1] - means[:-1] @ found
        return found

    def exact_loss(slopes: Vector) -> tuple[float, Vector]:
        assert exact_product is not None
        mix = np.append(coefficients(slopes), -1.0)
        products = exact_product(mix)
        gradient = (products - means * products[0]) / (sizes * sizes[-1])
        return mix.dot(products) / sizes[-1] ** 2 / 2, gradient[:-1]

    objective = Objective(exact_loss if exact_product else loss, True, np.zeros(len(towards)))
    objective.precision, objective.pairs_wanted = AIM**2 / rows, min(2 * len(towards), _MOST_PAIRS)
    objective.noise = 0.0 if exact_product else 1e-16  # The plain loss is a difference of numbers near 1.
    descent = descend(objective, "fixed" if rate else "lbfgs", rate)
    return coefficients(descent.iterates[-1]), descent
