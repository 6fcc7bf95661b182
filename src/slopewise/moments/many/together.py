"""A panel's responses solved with one factorisation of the predictors."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from slopewise.design.frame import Mask
from slopewise.moments.many.panels import Member
from slopewise.moments.moments import FAST_ERROR, Moments
from slopewise.moments.plan import Indices
from slopewise.moments.solution import (
    ROUNDING,
    SMALLEST_SQUARE,
    Solution,
    keeps_promise,
    relative_error,
    solve_quickly,
)
from slopewise.sources.base import Floats

_MOST_TRIES = 3  # A failure may be one response's fault, but is more likely the predictors'.


class Together(NamedTuple):
    """Arrays have a last axis of the panel's responses."""

    moments: Moments  # Of one response, and good for the predictors of all.
    solution: Solution
    is_sure: Mask  # Those that keep the promise. The others need solving one by one.
    coef: Floats
    shifted: Floats
    shifts: Floats
    residual_norm: Floats
    explained_norm: Floats
    error: Floats

    def among(self, places: Indices) -> Together:
        arrays: Any = (part[..., places] for part in self[2:])
        return Together(self.moments, self.solution, *arrays)


def solve_together(members: Sequence[Member]) -> Together | None:
    """The whole panel of some members, if its responses have the same rows and no column is aliased."""
    panel, summed = members[0].panel, members[0].summed
    if panel.exact or summed.own or not summed.joint.rows:
        return None
    for member in members[:_MOST_TRIES]:
        moments = member.moments()
        if (solution := solve_quickly(moments)) and solution.rank and solution.kept.all():
            joint = Moments.of(panel.basis, summed.joint, summed.joint)
            with np.errstate(all="ignore"):
                return _solve(moments, solution, joint)
    return None


def _solve(moments: Moments, solution: Solution, joint: Moments) -> Together:
    design, count, rows = moments.design, moments.columns.count, moments.sums.rows
    gram = joint.columns.cross_products(joint.sums, exact=False).hi[:-1, :-1]
    squares, shifts = gram.diagonal(), joint.basis.shift[len(design.inputs) :]
    along = solution.whiten.T @ gram[:count, count:]
    rss, shifted = squares[count:] - (along * along).sum(axis=0), solution.whiten @ along

    # With a shift of 1 for the response, the map's last column is what each one's own shift multiplies.
    unit = moments.basis.shift.copy()
    unit[design.response] = 1.0
    moved, extra = moments.columns.unshift(replace(moments.basis, shift=unit), exact=False)
    terms, coef = np.vstack([shifted, -shifts]), shifted.copy()
    coef[moved] += extra.hi @ terms
    effects = (along - solution.factor[:, moved] @ extra.hi[:, -1:] * shifts)[int(design.intercept) :]

    noise = np.sqrt(FAST_ERROR * squares)
    reach = ((solution.spread @ (solution.whiten.T * noise[:count])) ** 2).sum(axis=1, keepdims=True)
    variance = (solution.spread**2).sum(axis=1, keepdims=True)
    disturbance = ((shifted * noise[:count, None]) ** 2).sum(axis=0) + noise[count:] ** 2
    error, size = np.sqrt(reach * disturbance), np.abs(coef)
    error[moved] += 2 * ROUNDING * (np.abs(extra.hi) @ np.abs(terms))
    worst = relative_error(error, size, reach, variance, disturbance, rss, rows / max(1, rows - count)).max(
        axis=0
    )
    is_sure = keeps_promise(moments, worst, (error / size).max(axis=0)) & (rss > SMALLEST_SQUARE)
    norms = np.sqrt(rss), np.sqrt((effects * effects).sum(axis=0))
    return Together(moments, solution, is_sure, coef, shifted, shifts, *norms, worst)
