"""Exact relations among a fit's columns, rid of the parts that are only rounding.

Which column the fit calls aliased depends on their order. Which columns are tied together must not, even
where one is a billionth of another, as a duration is of a timestamp.
"""

import numpy as np

from slopewise.moments.moments import Moments
from slopewise.moments.solution import Solution
from slopewise.sources.base import Floats

_ROUNDING = 1e-14


def column_noise(moments: Moments, solution: Solution) -> Floats:
    """How far rounding could have moved each column, and last the response."""
    sizes = np.linalg.norm(solution.factor, axis=0)
    return np.asarray(np.maximum(moments.tolerance(sizes**2), _ROUNDING * sizes))


def exact_ties(moments: Moments, solution: Solution) -> Floats:
    """(columns, aliased columns): combinations of the shifted columns that are zero in every row."""
    columns, aliased = solution.factor[:, :-1], np.flatnonzero(~solution.kept)
    sizes, limits = np.abs(solution.null), column_noise(moments, solution)[:-1] @ np.abs(solution.null)
    is_large = sizes * np.linalg.norm(columns, axis=0)[:, None] > limits
    is_large[aliased, np.arange(len(aliased))] = True
    is_large[0] |= moments.design.intercept
    ties = solution.null * is_large
    # Between near-copies, rounding can hand one a large part that the other could take over.
    is_needed = is_large & (sizes > np.linalg.norm(solution.whiten, axis=1)[:, None] * limits)
    is_needed[0] |= moments.design.intercept
    for place in np.flatnonzero((is_large & ~is_needed).any(axis=0)):
        sources, own = np.flatnonzero(is_needed[:, place] & solution.kept), aliased[place]
        axes, triangle = np.linalg.qr(columns[:, sources])
        along = columns[:, own] @ axes
        if np.linalg.norm(columns[:, own] - axes @ along) <= limits[place]:
            ties[:, place] = 0.0
            ties[own, place], ties[sources, place] = 1.0, -np.linalg.solve(triangle, along)
    return np.asarray(ties)


def unshifted_ties(moments: Moments, solution: Solution) -> Floats:
    """The same combinations, of the columns as users know them."""
    ties, aliased = exact_ties(moments, solution), np.flatnonzero(~solution.kept)
    unshift = moments.columns.unshift(moments.basis, exact=False)
    raw: Floats = unshift.times(np.vstack([ties, np.zeros(len(aliased))]))[:-1]
    # Unshifting leaves a residue wherever its terms should cancel.
    sizes, limits = (
        np.linalg.norm(solution.factor[:, :-1], axis=0),
        column_noise(moments, solution)[:-1] @ np.abs(ties),
    )
    is_real = (np.abs(raw) * sizes[:, None] > limits) | (sizes[:, None] == 0)
    is_real[aliased, np.arange(len(aliased))] = True
    raw *= is_real
    if (exponents := moments.columns.exponents(moments.basis)) is None:
        return raw
    with np.errstate(over="ignore"):
        return np.asarray(np.ldexp(raw, exponents[:-1, None] - exponents[aliased]))
