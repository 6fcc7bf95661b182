"""Tests that stay honest when few clusters carry a term, by leaving out each cluster in turn (CR3).

In the solution's orthonormal directions, a cluster with cross-products H and total of residual times row s
moves the estimates by (I - H)⁻¹s when it leaves. The usual clustered errors take s alone, which is then far
too little. The moves' variance is scaled to be unbiased if the errors are independent, and gets the degrees
of freedom that match its spread in that case, by Satterthwaite's method.

H is large, so it is gathered only for the clusters that have some leverage.
"""

import math
from collections.abc import Collection
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from slopewise.design.binding import is_plain_number
from slopewise.design.frame import Frame, reader
from slopewise.inference.clusters import Totals, cluster_ids, pooled
from slopewise.inference.distributions import critical_t, f_p
from slopewise.inference.fit import NEGLIGIBLE, Fit, FTest, Sandwich
from slopewise.inference.robust import residual_form
from slopewise.moments.projection import project
from slopewise.moments.rows import Forms, tiles
from slopewise.moments.submodels import lost_directions
from slopewise.sources.base import Floats, Request, Source

_FEW_CLUSTERS = 100  # So few are all left out, which saves a pass to choose among them.
_LEAST_LEVERAGE = 0.02  # (I - H)⁻¹ stretches nothing by more than about this part.
_MOST_CELLS = 2**22
_ALONE = 1 - 1e-7  # The leverage at which one cluster alone determines a direction.


@dataclass(frozen=True, eq=False)
class Jackknife:
    fit: Fit
    sandwich: Sandwich  # Its meat is the moves' cross-products.
    expected: Floats  # What that is on average, if the errors are independent.
    odds: Floats  # H (I - H)⁻¹ for each cluster that was left out.
    blind: Floats  # Rows: the directions that one cluster alone determines, so that nothing can check them.

    @classmethod
    def of(cls, fit: Fit, usual: Sandwich, source: Source) -> Jackknife:
        """Clusters that are not left out count as they do in the `usual` clustered errors."""
        products = _products(fit, usual, source)
        scores, (leverages, axes) = products[:, -1, :-1], np.linalg.eigh(products[:, :-1, :-1])
        is_alone = leverages > _ALONE
        stretch = 1 / np.where(is_alone, np.inf, 1 - leverages)
        moves = np.matvec(axes, np.vecmat(scores, axes) * stretch)
        meat = moves.T @ moves
        if len(moves) < usual.clusters:
            meat += usual.meat - scores.T @ scores
        odds = axes * (leverages * stretch)[:, None] @ axes.mT
        expected = np.eye(len(meat)) + (odds @ products[:, :-1, :-1]).sum(axis=0)
        return cls(fit, replace(usual, meat=meat), expected, odds, axes.mT[is_alone])

    def test(self, terms: Collection[int], without: Collection[int] = ()) -> FTest:
        """Of what some terms add to the model that lacks those in `without`, as far as clusters can check."""
        directions = self._checkable({*terms, *without})
        if (others := self._checkable(without)).size:
            directions = directions @ np.linalg.svd(directions.T @ others).U[:, others.shape[1] :]
        count, scaled = directions.shape[1], self._unbiased(directions)
        df = self._df(scaled)
        if not count or (df_resid := df - count + 1) <= 0:
            return FTest(math.nan, count, 0, math.nan)
        wald = replace(self.fit, sandwich=self.sandwich).wald(scaled, self.fit.effects @ directions)
        f = wald * df_resid / (df * count)  # Hotelling's.
        return FTest(f, count, df_resid, float(f_p(f, count, df_resid)))

    def reach(self, directions: Floats, level: float) -> float:
        """Half an interval along some orthonormal columns, in classical standard errors."""
        scaled = self._unbiased(directions)
        variance = np.vdot(scaled, self.sandwich.meat @ scaled) / max(1, scaled.shape[1])
        return float(math.sqrt(max(variance, 1.0)) * critical_t(level, self._df(scaled)))

    def _checkable(self, terms: Collection[int]) -> Floats:
        """Orthonormal columns for what the model loses without some terms, less what is blind."""
        fit = self.fit
        if not (dropped := [column for term in terms for column in fit.layout.term_columns[term]]):
            return np.empty((fit.solution.rank, 0))
        directions = lost_directions(fit.moments, fit.solution, dropped)
        hidden = self.blind @ directions
        squares, axes = np.linalg.eigh(hidden.T @ hidden)
        return np.asarray(directions @ axes[:, squares < NEGLIGIBLE])

    def _unbiased(self, directions: Floats) -> Floats:
        sizes, axes = np.linalg.eigh(directions.T @ self.expected @ directions)
        return np.asarray(directions @ (axes / np.sqrt(sizes) @ axes.T))

    def _df(self, scaled: Floats) -> float:
        """Those of the Wishart matrix that varies as much as the meat does along some unbiased directions.

        The covariance of two clusters' moves is `scaled`' `pulls` if they are one, and else minus the product
        of their `pulls`. The spread sums the squared entries and the squared trace of each such block.
        """
        pulls, count = self.odds @ scaled, scaled.shape[1]
        by_cluster = pulls.reshape(len(pulls), scaled.size)
        by_direction = pulls.mT.reshape(-1, len(scaled))
        between = _gram_squares(by_cluster) + _gram_squares(by_direction) - _spread(pulls.mT @ pulls)
        spread = _spread(scaled.T @ pulls) + max(between, 0.0)
        return min(count * (count + 1) / spread if spread else math.inf, self.sandwich.clusters - 1)


def _spread(blocks: Floats) -> float:
    return float(np.vdot(blocks, blocks) + (np.trace(blocks, axis1=1, axis2=2) ** 2).sum())


def _gram_squares(matrix: Floats) -> float:
    """The sum of the squared inner products of its rows, which is the same as that of its columns."""
    gram = matrix @ matrix.T if len(matrix) < matrix.shape[1] else matrix.T @ matrix
    return float(np.vdot(gram, gram))


def _products(fit: Fit, usual: Sandwich, source: Source) -> Floats:
    """For each cluster to leave out, the cross-products of its whitened rows with their residuals last."""
    rows, name, size = reader(fit.design), str(usual.cluster), fit.solution.rank + 1
    is_number = is_plain_number(source, name)
    also = Request(numbers=(name,)) if is_number else None
    most, chosen = max(1, _MOST_CELLS // size**2), None
    if usual.clusters > min(_FEW_CLUSTERS, most):
        totals = rows.reduce(source, partial(_frame_leverages, fit, is_number), pooled, also).totalled()
        leverages = totals.dense[:, 0]
        high = np.flatnonzero(leverages > _LEAST_LEVERAGE)
        keys = totals.keys[high[np.argsort(-leverages[high])[:most]]].tolist()
        if not (chosen := {key if totals.levels is None else totals.levels[key] for key in keys}):
            return np.empty((0, size, size))
    found = rows.reduce(source, partial(_frame_products, fit, is_number, chosen), _added, also)
    return np.array(list(found.values()))


def _frame_leverages(fit: Fit, is_number: bool, frame: Frame) -> Totals:
    (ids, levels), usable = cluster_ids(frame, is_number), frame.usable()
    leverages = project(fit.moments, frame, Forms(residual_form(fit), [fit.solution.whiten])).values[1]
    if frame.weights is not None:
        leverages *= frame.weights
    return Totals(ids[usable], levels, leverages[usable, None], None).totalled()


def _frame_products(fit: Fit, is_number: bool, chosen: set[Any] | None, frame: Frame) -> dict[Any, Floats]:
    (ids, levels), usable = cluster_ids(frame, is_number), frame.usable()
    if chosen is not None:
        wanted = list(chosen) if levels is None else [k for k, level in enumerate(levels) if level in chosen]
        usable = usable & np.isin(ids, wanted)
    order = np.flatnonzero(usable)
    order = order[np.argsort(ids[order], kind="stable")]
    ids, residual = ids[order], residual_form(fit)
    forms = np.hstack([fit.solution.whiten, residual[:-1]])
    products: dict[Any, Floats] = {}
    for rows in tiles(fit.moments.basis, fit.moments.columns, frame.take(order), forms.shape[1]):
        lines = rows.dot(forms)
        lines[-1] += residual[-1] * rows.response
        if rows.weights is not None:
            lines *= np.sqrt(rows.weights)
        keys, starts = np.unique(ids[rows.span], return_index=True)
        for key, own in zip(keys.tolist(), np.split(lines, starts[1:], axis=1), strict=True):
            name = key if levels is None else levels[key]
            products[name] = products.get(name, 0.0) + own @ own.T
    return products


def _added(first: dict[Any, Floats], second: dict[Any, Floats]) -> dict[Any, Floats]:
    return first | {key: first.get(key, 0.0) + own for key, own in second.items()}
