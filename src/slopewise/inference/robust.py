"""Sandwich covariances, from one more pass over the rows."""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from slopewise.design.binding import is_plain_number
from slopewise.design.frame import Frame, reader
from slopewise.errors import SlopewiseError, quoted
from slopewise.inference.fit import Fit, Sandwich
from slopewise.moments.rows import Rows, response_units, tiles
from slopewise.sources.base import Floats, Request, Source

COVARIANCES = ("classical", "HC0", "HC1", "HC2", "HC3")
FULL_LEVERAGE = 1 - 1e-10
_LEVERAGE_POWER = {"HC0": 0.0, "HC1": 0.0, "HC2": 0.5, "HC3": 1.0}


def sandwich(fit: Fit, source: Source, kind: str, cluster: str | None = None) -> Sandwich:
    """The covariance of a kind from HC0 to HC3, or by clusters, which the design must list as required."""
    rows, correction = reader(fit.design), fit.nobs / max(1, fit.df_resid)
    if cluster is None:
        meat, blind = rows.reduce(source, partial(_frame_meat, fit, _LEVERAGE_POWER[kind]), np.add)
        meat = meat * correction if kind == "HC1" else meat
        return Sandwich(kind, meat, blind if blind.any() else None, error=_error(fit))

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


def _residuals(fit: Fit, frame: Frame) -> Iterator[tuple[Rows, Floats]]:
    """Tiles, each with its weighted residuals in units of sigma."""
    basis, solution = fit.moments.basis, fit.solution
    unit = response_units(basis)[1] / fit.sigma if solution.residual_norm else 0.0
    for rows in tiles(basis, fit.moments.columns, frame, width=solution.rank):
        residuals = (rows.response - rows.dot(solution.shifted)) * unit
        yield rows, residuals if rows.weights is None else residuals * rows.weights


def _frame_meat(fit: Fit, power: float, frame: Frame) -> Floats:
    rank = fit.solution.rank
    meat, blind = both = np.zeros((2, rank, rank))
    for rows, residuals in _residuals(fit, frame):
        scores = rows.dot(fit.solution.whiten)
        if power:
            leverage = np.einsum("ij,ij->j", scores, scores)
            if rows.weights is not None:
                leverage *= rows.weights
            if leverage.max() > FULL_LEVERAGE:
                # Such a row is fitted exactly whatever its error, so its residual says nothing.
                alone = leverage > FULL_LEVERAGE
                directions = scores[:, alone] / np.linalg.norm(scores[:, alone], axis=0)
                blind += directions @ directions.T
                residuals[alone] = leverage[alone] = 0.0
            residuals /= (1 - leverage) ** power
        scores *= residuals
        meat += scores @ scores.T
    return both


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
    for rows, residuals in _residuals(fit, frame):
        own = codes[rows.span]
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
