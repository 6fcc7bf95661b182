"""Exact relations among a fit's shifted columns, rid of the parts that are only rounding.

Which column the fit calls aliased depends on their order. Which columns are tied together must not, even
where one is a billionth of another, as a duration is of a timestamp.
"""

import numpy as np

from slopewise.inference.fit import Fit
from slopewise.sources.base import Floats

_ROUNDING = 1e-14


def column_noise(fit: Fit) -> Floats:
    """How far rounding could have moved each column, and last the response."""
    sizes = np.linalg.norm(fit.solution.factor, axis=0)
    return np.asarray(np.maximum(fit.moments.tolerance(sizes**2), _ROUNDING * sizes))


def exact_ties(fit: Fit) -> Floats:
    """(columns, aliased columns): combinations that are zero in every row."""
    solution = fit.solution
    columns, aliased = solution.factor[:, :-1], np.flatnonzero(~solution.kept)
    sizes, limits = np.abs(solution.null), column_noise(fit)[:-1] @ np.abs(solution.null)
    is_large = sizes * np.linalg.norm(columns, axis=0)[:, None] > limits
    is_large[aliased, np.arange(len(aliased))] = is_large[0] = True
    ties = solution.null * is_large
    # Between near-copies, rounding can hand one a large part that the other could take over.
    is_needed = is_large & (sizes > np.linalg.norm(solution.whiten, axis=1)[:, None] * limits)
    is_needed[0] = True
    for place in np.flatnonzero((is_large & ~is_needed).any(axis=0)):
        sources, own = np.flatnonzero(is_needed[:, place] & solution.kept), aliased[place]
        axes, triangle = np.linalg.qr(columns[:, sources])
        along = columns[:, own] @ axes
        if np.linalg.norm(columns[:, own] - axes @ along) <= limits[place]:
            ties[:, place] = 0.0
            ties[own, place], ties[sources, place] = 1.0, -np.linalg.solve(triangle, along)
    return np.asarray(ties)
