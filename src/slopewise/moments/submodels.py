"""Smaller models and other estimates, from a solution and without the rows."""

import math
from collections.abc import Collection
from dataclasses import replace

import numpy as np

from slopewise.moments.dd import DD
from slopewise.moments.moments import Moments
from slopewise.moments.rows import response_units
from slopewise.moments.solution import Solution
from slopewise.moments.sums import Sums
from slopewise.moments.ties import exact_ties, unshifted_ties
from slopewise.sources.base import Floats

_RANK_TOLERANCE = 1e-7


def square_root(moments: Moments, solution: Solution) -> Floats:
    """A matrix of r + 1 rows with the cross-products of the unshifted columns and, last, the response.

    Least squares on any of its columns is least squares on the data. Aliased columns are included. With an
    intercept, dropping the first row and column leaves the same for the centred data.
    """
    root = np.zeros((solution.rank + 1, moments.columns.count + 1))
    root[:-1] = moments.columns.unshift(moments.basis, exact=False).undone(solution.factor)
    if (exponents := moments.columns.exponents(moments.basis)) is not None:
        root = np.ldexp(root, -exponents)
    root[-1, -1] = solution.residual_norm
    return root


def effects(moments: Moments, solution: Solution) -> Floats:
    """The response in the solution's orthonormal directions, with a zero in place of the intercept's."""
    if not moments.design.intercept:
        return square_root(moments, solution)[:-1, -1]
    along = solution.factor[:, -1] * response_units(moments.basis)[1]
    along[0] = 0.0
    return along


def in_directions(moments: Moments, solution: Solution, sums: Sums, exact: bool) -> Floats:
    """Other sums of the same rows and columns, as cross-products in the solution's orthonormal directions."""
    sums = sums.arranged(moments.basis.plan, moments.layout.levels)
    gram, whiten = moments.columns.cross_products(sums, exact), solution.whiten
    if not exact:
        return np.asarray(whiten.T @ gram.hi[:-1, :-1] @ whiten)
    scale = np.ldexp(1.0, np.frexp(gram.hi.diagonal()[:-1])[1] // 2)[:, None]
    gram, scaled = gram[:-1, :-1].apply(lambda half: half / scale / scale.T), DD(whiten * scale)
    return (scaled.T @ (gram @ scaled)).hi


def contributions(moments: Moments, solution: Solution, combinations: Floats, unshifted: bool) -> Floats:
    """Each column's part in some combinations of columns, by the size of its variation."""
    sizes = np.linalg.norm(solution.factor[:, :-1], axis=0)
    if unshifted and (exponents := moments.columns.exponents(moments.basis)) is not None:
        sizes = np.ldexp(sizes, -exponents[:-1])
    return np.asarray(combinations * np.where(sizes > 0, sizes, 1.0)[:, None])


def alias_parts(moments: Moments, solution: Solution, unshifted: bool) -> Floats:
    """The `contributions` to each aliased column's relation, with zeros for those that are only rounding."""
    ties = (unshifted_ties if unshifted else exact_ties)(moments, solution)
    return contributions(moments, solution, ties, unshifted)


def lost_directions(moments: Moments, solution: Solution, dropped: Collection[int]) -> Floats:
    """An orthonormal basis, (r, q), of the directions that the model loses without some of its columns."""
    rows = np.array(sorted(dropped), dtype=np.intp)
    # Shifted columns are far better conditioned, and serve unless a column that stays was shifted by these.
    unshifted = moments.columns.are_needed_by_others(dropped)
    loadings = contributions(moments, solution, solution.spread if unshifted else solution.whiten, unshifted)[
        rows
    ].T
    if len(solution.slack) and len(rows):
        ties = alias_parts(moments, solution, unshifted)[rows]
        ties = ties[:, ties.any(axis=0)]
        left, singular, _ = np.linalg.svd(ties / np.abs(ties).max(axis=0))
        loadings = loadings @ left[:, np.count_nonzero(singular > _RANK_TOLERANCE) :]
    return np.asarray(np.linalg.qr(loadings).Q)


def moved_to(moments: Moments, solution: Solution, shifted: Floats) -> Solution:
    """The solution with other estimates, such as a descent's, given for the shifted columns."""
    step = solution.factor[:, :-1] @ (shifted - solution.shifted) * response_units(moments.basis)[1]
    return replace(
        solution,
        coef=solution.coef + solution.spread @ step,
        shifted=shifted,
        residual_norm=math.hypot(solution.residual_norm, *step),
    )
