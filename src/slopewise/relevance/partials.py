"""Partial correlations: each pair, given all the other columns, on the rows that have every column."""

import numpy as np

from slopewise.design.terms import Design
from slopewise.inference.fit import Fit
from slopewise.moments.fitting import least_squares
from slopewise.moments.rows import response_units
from slopewise.moments.submodels import contributions
from slopewise.moments.ties import exact_ties
from slopewise.relevance.pairs import Estimates, correlation_of, pairs_of
from slopewise.relevance.space import Space
from slopewise.sources.base import Floats, Source

_PARALLEL = 1 - 1e-9


def partial_correlations(design: Design, source: Source, has_target: bool) -> Estimates:
    """The columns are the design's terms and then its response.

    A column that the others determine has nothing left to correlate, except with a column without which it
    would not be determined: then the two are tied exactly.
    """
    fit = Fit(*least_squares(design, source))
    moments, solution = fit.moments, fit.solution
    ties = np.zeros((len(design.inputs), len(solution.slack)))
    if len(solution.slack):
        ties[:-1] = contributions(moments, solution, exact_ties(fit.moments, fit.solution), unshifted=False)[
            1:
        ]
    # The inner products of these rows are the inverse of the cross-products.
    duals = np.zeros((len(design.inputs), solution.rank + 1))
    duals[:-1, :-1], rank = solution.whiten[1:], solution.rank
    if tie := _response_tie(fit):
        ties = np.column_stack([ties, tie])
    else:
        duals[:, -1] = (
            np.append(-solution.shifted[1:], 1.0) * response_units(moments.basis)[1] / solution.residual_norm
        )
        rank += 1

    first, second = pairs_of(len(duals), has_target)
    r = -_cosines(duals, has_target)[first, second]
    df = np.full(len(r), fit.nobs - rank + 1)
    if ties.size:
        is_tied = np.count_nonzero(ties, axis=1) > 0
        cosines = _cosines(np.linalg.qr(ties / np.abs(ties).max(axis=0)).Q * is_tied[:, None], has_target)[
            first, second
        ]
        exactly = np.where(np.abs(cosines) > _PARALLEL, -np.sign(cosines), np.nan)
        r = np.where(is_tied[first] | is_tied[second], exactly, r)
        df -= is_tied[first] & is_tied[second]
    constant = np.flatnonzero(moments.sums.low == moments.sums.high).tolist()
    return Estimates(r, np.full(len(r), fit.nobs), df, constant)


def _response_tie(fit: Fit) -> list[float]:
    """Each column's part in the relation by which the others determine the last; nothing if they do not."""
    if not (floor := Space.of(fit).floor):
        return []
    parts = contributions(fit.moments, fit.solution, fit.solution.shifted[:, None], unshifted=False)[1:, 0]
    size = float(np.linalg.norm(fit.solution.factor[1:, -1])) or 1.0
    limits = floor * size**2 * (fit.solution.whiten[1:] ** 2).sum(axis=1)
    return [*np.where(fit.solution.shifted[1:] ** 2 > limits, parts / size, 0.0), -1.0]


def _cosines(rows: Floats, has_target: bool) -> Floats:
    squares, left = np.einsum("ij,ij->i", rows, rows), slice(1 if has_target else None)
    return correlation_of(rows[left] @ rows.T, squares[left, None], squares)
