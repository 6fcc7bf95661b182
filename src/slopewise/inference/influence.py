"""What each row does to a fit: its residual, its leverage, and how far the estimates move without it."""

import math
from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from slopewise.design.frame import Frame, reader
from slopewise.inference.fit import Fit
from slopewise.inference.prediction import Predictor
from slopewise.inference.robust import FULL_LEVERAGE
from slopewise.moments.projection import project
from slopewise.moments.rows import Forms, Rows, response_units, tiles
from slopewise.sources.base import Floats

COLUMNS = ("fitted", "residual", "studentized_residual", "leverage", "cooks_distance")
_CACHED_ROWS = 2**15


class Measured(NamedTuple):
    """A tile of rows against a fit. A row that the fit would not use has zero residual and leverage."""

    rows: Rows
    shifted: Floats  # The fitted values, as `Solution.shifted` gives them.
    fitted: Floats  # In the response's units, without any offset.
    residual: Floats
    scaled: Floats  # The weighted residuals, in units of sigma.
    scores: Floats  # (rank, rows): the weighted rows in the solution's orthonormal directions.
    leverage: Floats


def per_sigma(fit: Fit) -> float:
    """What turns a residual into units of sigma. An exact fit's residuals are only rounding, and vanish."""
    return 1 / fit.sigma if fit.sigma > 0 else 0.0


def measure(fit: Fit, frame: Frame) -> Iterator[Measured]:
    basis, solution = fit.moments.basis, fit.solution
    (shift, unit), scale = response_units(basis), per_sigma(fit)
    for rows in tiles(basis, fit.moments.columns, frame, width=solution.rank):
        shifted, scores = rows.dot(solution.shifted), rows.dot(solution.whiten)
        residual = (rows.response - shifted) * unit
        scaled = residual * scale
        if rows.weights is not None:
            root = np.sqrt(rows.weights)
            scores *= root
            scaled *= root
        leverage = np.einsum("ij,ij->j", scores, scores)
        yield Measured(rows, shifted, shifted * unit + shift, residual, scaled, scores, leverage)


def standardized(fit: Fit, scaled: Floats, leverage: Floats) -> Floats:
    """Each residual over its own standard deviation; NaN where the fit passes through the row regardless."""
    room = 1 - leverage
    if not (fit.sigma > 0 and leverage.max(initial=0) < FULL_LEVERAGE):
        room[(leverage >= FULL_LEVERAGE) | (not fit.sigma > 0)] = np.nan
    return np.divide(scaled, np.sqrt(room, out=room), out=room)


def studentized(fit: Fit, standard: Floats, out: Floats | None = None) -> Floats:
    """The same, with sigma estimated from the other rows, which makes it a t statistic."""
    variance = np.square(standard)
    np.subtract(fit.df_resid, variance, out=variance)
    variance *= 1 / (fit.df_resid - 1) if fit.df_resid > 1 else math.nan
    np.sqrt(np.abs(variance, out=variance), out=variance)  # Only rounding can make it negative.
    with np.errstate(divide="ignore"):
        return np.divide(standard, variance, out=out)


def cooks_distance(fit: Fit, standard: Floats, leverage: Floats, out: Floats | None = None) -> Floats:
    distance = np.square(standard, out=out)
    distance *= leverage
    room = 1 - leverage
    room *= fit.solution.rank
    with np.errstate(divide="ignore", invalid="ignore"):
        return np.divide(distance, room, out=distance)


def are_own_rows(fit: Fit, rows: int, squares: float) -> bool:
    """Whether so many rows, with this sum of squared `Measured.scaled`, can be the ones that were fitted."""
    if rows != fit.nobs or not fit.sigma > 0:
        return rows == fit.nobs
    rounding = 1e-12 * fit.total_norm / fit.solution.residual_norm
    return abs(squares / fit.df_resid - 1) < 1e-5 + rounding


class Augmented(NamedTuple):
    values: Floats  # A line for each of COLUMNS.
    used: int
    squares: float


def augmented(fit: Fit, frame: Frame, values: Floats | None = None) -> Augmented:
    """A frame's COLUMNS, written to `values` if given. Rows that a fit drops get what `predict` can say."""
    values = np.empty((len(COLUMNS), frame.rows)) if values is None else values
    solution, (shift, unit) = fit.solution, response_units(fit.moments.basis)
    linear = np.vstack([np.outer(solution.shifted, [unit, -unit]), [0.0, unit]])
    whiten = solution.whiten if solution.rank else np.zeros((len(solution.whiten), 1))
    projected, _, usable = project(fit.moments, frame, Forms(linear, [whiten], (shift,)))
    squares = 0.0
    for start in range(0, frame.rows, _CACHED_ROWS):
        span = slice(start, start + _CACHED_ROWS)
        (fitted, residual, leverage), own = projected[:, span], values[:, span]
        scaled = residual * per_sigma(fit)
        if frame.weights is not None:
            weights = frame.weights[span].astype(np.float64)
            weights = weights if usable is None else np.where(usable[span], weights, 0.0)
            leverage *= weights
            scaled *= np.sqrt(weights)
        own[0], own[1], own[3] = fitted, residual, leverage
        squares += float(scaled @ scaled)
        standard = standardized(fit, scaled, leverage)
        studentized(fit, standard, out=own[2])
        cooks_distance(fit, standard, leverage, out=own[4])
    if frame.offset is not None:
        values[0] += frame.offset
    if usable is None:
        return Augmented(values, frame.rows, squares)
    others = np.flatnonzero(~usable)
    values[:, others] = np.nan
    values[:2, others] = _predicted(fit, frame.take(others))
    return Augmented(values, frame.rows - len(others), squares)


def _predicted(fit: Fit, frame: Frame) -> tuple[Floats, Floats]:
    """Fitted values and residuals of rows that lack a response, a weight or a predictor."""
    design = fit.design
    needed = set(reader(design, "predict").present)
    values = [
        np.where(np.isinf(column), np.nan, column) if index in needed else np.zeros(frame.rows)
        for index, column in enumerate(frame.values)
    ]
    fitted = Predictor.of(fit)(replace(frame, purpose="predict", values=values)).prediction
    return fitted, observed(frame) - fitted


def observed(frame: Frame) -> Floats:
    """The response. The design's own input has any offset taken off."""
    values = frame.values[frame.design.response].astype(np.float64, copy=False)
    return values if frame.offset is None else values + frame.offset
