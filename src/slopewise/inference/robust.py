"""Sandwich covariances, from one more pass over the rows."""

from __future__ import annotations

from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from slopewise.design.binding import is_plain_number
from slopewise.design.frame import Frame, reader
from slopewise.errors import SlopewiseError, quoted
from slopewise.inference.fit import Fit, Sandwich
from slopewise.moments.accumulate import pays_to_compile, summarise
from slopewise.moments.plan import Plan
from slopewise.moments.projection import project
from slopewise.moments.rows import Forms, response_units, tiles
from slopewise.moments.submodels import in_directions
from slopewise.moments.sums import Sums, merge
from slopewise.sources.base import Floats, Request, Source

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

    is_number = is_plain_number(source, cluster)
    also = Request(numbers=(cluster,)) if is_number else None
    scores = rows.reduce(source, partial(_frame_scores, fit, is_number), _pooled, also).totalled().scores
    count = len(scores)
    if count < 2:
        raise SlopewiseError(
            f"Clustered errors need at least two clusters, but {quoted(cluster)} has one value in the rows "
            "used. Cluster by another column, or use cov='HC3'."
        )
    scores = scores @ fit.solution.whiten
    correction *= (fit.nobs - 1) / fit.nobs * count / (count - 1)
    return Sandwich("cluster", correction * (scores.T @ scores), None, cluster, count, _error(fit))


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


class _Clusters(NamedTuple):
    keys: NDArray[Any]
    scores: Floats  # (keys, shifted columns)
    distinct: int  # How many of the first keys are known to differ.

    def totalled(self) -> _Clusters:
        if self.distinct == len(self.keys):
            return self
        keys, codes = _numbered(self.keys)
        return _Clusters(keys, _sum_rows(codes, len(keys), self.scores), len(keys))


def _pooled(first: _Clusters, second: _Clusters) -> _Clusters:
    """Totals only when the list has doubled, so that many blocks of new clusters cost linear time."""
    both = _Clusters(
        np.concatenate([first.keys, second.keys]), np.vstack([first.scores, second.scores]), first.distinct
    )
    return both.totalled() if len(both.keys) > 2 * first.distinct else both


def _numbered(keys: NDArray[Any]) -> tuple[NDArray[Any], NDArray[np.intp]]:
    """The distinct keys, and each key's place among them."""
    if keys.dtype == object:
        places: dict[str, int] = {}
        codes = np.array([places.setdefault(key, len(places)) for key in keys], dtype=np.intp)
        return np.array(list(places), dtype=object), codes
    if len(keys) and keys.dtype.kind == "i" and int(keys.max()) - int(least := keys.min()) < 8 * len(keys):
        offsets = keys.astype(np.int64, copy=False) - least
        occurs = np.bincount(offsets) > 0
        return np.flatnonzero(occurs) + least, (np.cumsum(occurs) - 1)[offsets]
    return np.unique(keys, return_inverse=True)


def _sum_rows(codes: NDArray[np.intp], count: int, values: Floats) -> Floats:
    from scipy.sparse import csc_array

    members = csc_array((np.ones(len(codes)), codes, np.arange(len(codes) + 1)), shape=(count, len(codes)))
    return np.asarray(members @ values)


def _frame_scores(fit: Fit, is_number: bool, frame: Frame) -> _Clusters:
    design, usable = fit.design, frame.usable()
    if is_number:
        ids, levels = frame.block.numbers[-1], None
    else:
        ids, levels = frame.labels[len(design.factors)]
    if not usable.all():
        frame, ids = frame.take(np.flatnonzero(usable)), ids[usable]
    keys, codes = _numbered(ids)
    totals = np.zeros((fit.moments.columns.count + 1, len(keys)))
    form = residual_form(fit)[:, 0]
    for rows in tiles(fit.moments.basis, fit.moments.columns, frame):
        own, residuals = codes[rows.span], rows.dot(form[:-1]) + rows.response * form[-1]
        residuals = residuals if rows.weights is None else residuals * rows.weights
        for column, values in zip(rows.dense_columns, rows.dense * residuals, strict=True):
            np.add.at(totals[column], own, values)
        for columns, values in rows.sparse:
            np.add.at(totals, (columns, own), values * residuals)
    return _Clusters(
        keys if levels is None else np.array(levels, dtype=object)[keys], totals[:-1].T, len(keys)
    )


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
