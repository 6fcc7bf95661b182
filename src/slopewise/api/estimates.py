"""Coefficients as machine learning expects them: finite even where columns are aliased."""

import numpy as np

from slopewise.inference.fit import Fit
from slopewise.moments.submodels import square_root
from slopewise.sources.base import Floats


def shortest(fit: Fit, coef: Floats) -> Floats:
    """Of all the least-squares solutions, the one whose slopes have the least norm.

    `coef` is any solution on the fit's columns, with NaN where they are aliased, or several side by side.
    """
    solution, first = fit.solution, int(fit.design.intercept)
    if not solution.relations.size:
        return coef
    coef = np.nan_to_num(coef)
    return np.asarray(
        coef - solution.relations @ np.linalg.lstsq(solution.relations[first:], coef[first:])[0]
    )


def nonnegative(fit: Fit) -> Floats:
    """The least-squares solution with no negative slope."""
    from scipy.optimize import nnls

    root, first = square_root(fit.moments, fit.solution), int(fit.design.intercept)
    columns = root[first:, first:-1]
    sizes = np.abs(columns).max(axis=0, initial=0)
    sizes[sizes == 0] = 1.0
    slopes = nnls(columns / sizes, root[first:, -1])[0] / sizes
    return np.append((root[:first, -1] - root[:first, first:-1] @ slopes) / root[0, :first], slopes)


def singular_values(fit: Fit) -> Floats:
    """Those of the weighted predictors, centred if there is an intercept."""
    first = int(fit.design.intercept)
    values = np.linalg.svd(square_root(fit.moments, fit.solution)[first:, first:-1], compute_uv=False)
    count = min(fit.nobs, fit.moments.columns.count - first)
    return np.append(values, np.zeros(count))[:count]
