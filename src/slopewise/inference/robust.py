"""Sandwich covariances, from one more pass over the rows."""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from slopewise.design.frame import Frame, reader
from slopewise.errors import SlopewiseError, quoted
from slopewise.inference.fit import Fit, Sandwich
from slopewise.moments.accumulate import pays_to_compile, summarise
from slopewise.moments.plan import Plan
from slopewise.moments.projection import project
from slopewise.moments.rows import Forms, response_units, tiles
from slopewise.moments.submodels import in_directions
from slopewise.moments.sums import Sums, merge
from slopewise.sources.base import Floats, Source

COVARIANCES = ("classical", "HC0", "HC1", "HC2", "HC3")
FULL_LEVERAGE = 1 - 1e-10
_LEVERAGE_POWER = {"HC0": 0, "HC1": 0, "HC2": 1, "HC3": 2}


def sandwich(fit: Fit, source: Source, kind: str, cluster: str | None = None) -> Sandwich:
    """The covariance of a kind from HC0 to HC3, or by clusters, which the design must list as required."""
    rows, correction = reader(fit.design), fit.nobs / max(1, fit.df_resid)
    if cluster is None:
        power = _LEVERAGE_POWER[kind]
        sums, blind = rows.reduce(
            source, partial(_frame_meat, fit, power), partial(_merged, fit.moments.basis.plan)
        )
        meat = in_directions(fit.moments, fit.solution, sums, exact=_needs_exact(fit))
        meat = meat * correction if kind == "HC1" else meat
        return Sandwich(kind, meat, blind if np.any(blind) else None, error=_error(fit))

    from slopewise.inference.clusters import cluster_meat

    meat, count = cluster_meat(fit.moments, residual_form(fit)[:, 0], fit.solution.whiten, source, cluster)
    if count < 2:
        raise SlopewiseError(
            f"Clustered errors need at least two clusters, but {quoted(cluster)} has one value in the rows "
            "used. Cluster by another column, or use cov='HC3'."
        )
    correction *= (fit.nobs - 1) / fit.nobs * count / (count - 1)
    return Sandwich("cluster", correction * meat, None, cluster, count, _error(fit))


def residual_form(fit: Fit) -> Floats:
    """The linear form, for `project`, that gives a row's residual in units of sigma."""
    solution = fit.solution
    unit = response_units(fit.moments.basis)[1] / fit.sigma if solution.residual_norm else 0.0
    return np.append(-solution.shifted * unit, unit).reshape(-1, 1)


def _needs_exact(fit: Fit) -> bool:
    return fit.moments.rough is not fit.moments.sums


def _frame_meat(fit: Fit, power: int, frame: Frame) -> tuple[Sums, Any]:
    """The meat is the design's cross-products once more, weighted by the squared residuals."""
    moments, whiten = fit.moments, fit.solution.whiten
    blind: Any = 0.0
    adjusts = bool(power and whiten.size)
    values, _, usable = project(moments, frame, Forms(residual_form(fit), [whiten] * adjusts))
    if (weights := frame.weights) is not None:
        values *= weights if usable is None else np.where(usable, weights, 0.0)
    squares = np.square(values[0], out=values[0])
    if adjusts:
        leverage = values[1]
        if leverage.max(initial=0) > FULL_LEVERAGE:
            # Such a row is fitted exactly whatever its error, so its residual says nothing.
            alone = np.flatnonzero(leverage > FULL_LEVERAGE)
            squares[alone] = leverage[alone] = 0.0
            directions = np.hstack(
                [rows.dot(whiten) for rows in tiles(moments.basis, moments.columns, frame.take(alone))]
            )
            directions /= np.linalg.norm(directions, axis=0)
            blind = directions @ directions.T
        np.subtract(1, leverage, out=leverage)
        for _ in range(power):
            squares /= leverage
    compiled = pays_to_compile(moments.basis.plan, frame.memory_rows)
    return summarise(moments.basis, _needs_exact(fit), compiled, replace(frame, reweighted=squares)), blind


def _merged(plan: Plan, first: tuple[Sums, Any], second: tuple[Sums, Any]) -> tuple[Sums, Any]:
    return merge(plan, first[0], second[0]), first[1] + second[1]


def _error(fit: Fit) -> float:
    """Residuals and leverages are formed in floats, so they lose the digits that cancel in them."""
    solution = fit.solution
    if not solution.residual_norm:
        return 0.0
    sizes = np.linalg.norm(solution.factor[:, :-1], axis=0)
    unit = response_units(fit.moments.basis)[1]
    in_residuals = np.linalg.norm(solution.shifted * sizes) * unit / solution.residual_norm
    return float(
        2.0**-52 * (in_residuals + np.linalg.norm(solution.whiten * sizes[:, None], axis=0).max(initial=0))
    )
