"""Coefficients as machine learning expects them: finite even where columns are aliased."""

from dataclasses import replace

import numpy as np

from slopewise.api.model import Model
from slopewise.design.terms import build_design
from slopewise.inference.fit import Fit
from slopewise.moments.basis import Basis
from slopewise.moments.moments import Moments
from slopewise.moments.plan import plan_for
from slopewise.moments.submodels import square_root
from slopewise.moments.sums import Sums
from slopewise.sources.base import Column, Floats, Kind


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


def with_unit_weights(model: Model, name: str) -> Model:
    """An unweighted model of plain columns, as if weighted by a column of ones, to take weighted rows."""
    old = model._fit.moments
    formula, basis = old.design.formula, old.basis
    design = build_design(
        formula.text, formula.dot, (*old.design.columns, Column(name, Kind.NUMBER)), name, ()
    )
    exponent = None if basis.exponent is None else np.append(basis.exponent, np.intc(0))

    def widened(sums: Sums) -> Sums:
        low, high, missing = np.append(sums.low, 1.0), np.append(sums.high, 1.0), np.append(sums.missing, 0)
        return replace(sums, low=low, high=high, missing=missing)

    sums = widened(old.sums)
    rough = sums if old.rough is old.sums else old.rough and widened(old.rough)
    moments = Moments.of(Basis(plan_for(design), np.append(basis.shift, 0.0), exponent), sums, rough)
    return replace(model, _fit=Fit(moments, model._fit.solution))
