"""Least squares by mini-batch descent over rows that are read again for each pass.

- The first pass makes a random sketch of the rows, whose triangular factor undoes the columns' scales and
  correlations. So one rate suits all data.
- Each batch corrects its gradient by the full gradient at an anchor (SVRG), so the noise dies away.
- On a sorted file, batches are not a fair sample and can mislead. So each pass also measures the full
  gradient at two trial points, and the next anchor is the best blend of those measured, which a quadratic
  loss gives exactly. With a rate from the user there is no such guard.
"""

import math
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple, Protocol

import numpy as np

from slopewise.descent.gram import AIM
from slopewise.descent.points import EPSILON, Vector, norm
from slopewise.descent.record import Descent, Recorder, Regime, Status

MOST_PASSES = 200
_SKETCH_CELLS = 16_000_000  # Unless there are too many columns for that.
_TRAVEL = 3.0  # The rates of one pass add up to this many Newton steps.
_SPREAD = 4  # Each row goes into so many rows of the sketch, so that no rare level is lost in a collision.


class Batch(Protocol):
    """Some rows Z and their responses, both multiplied by the root of the weights."""

    response: Vector
    count: int  # Of the rows that are used; the others are all zeros.

    def times(self, coefficients: Vector) -> Vector:
        """(Z @ coefficients).T"""

    def back(self, residuals: Vector) -> Vector:
        """residuals @ Z"""

    def matrix(self) -> Vector:
        """Z.T"""


class Stream(NamedTuple):
    read: Callable[[int], Iterable[Batch]]  # The batches of a numbered pass.
    rows: int  # In all of them.
    batch_rows: int  # In a full one.
    start: Vector  # The coefficients of the model that has no slopes.


class _Measured(NamedTuple):
    at: Vector
    gradient: Vector  # Of half the sum of squares.
    squares: float = math.nan


def descend_batches(stream: Stream, rate: float | None, seed: int) -> tuple[Vector, Descent]:
    """The coefficients and the run, which has a step for each pass after the sketch."""
    with np.errstate(all="ignore"):
        anchor, whiten, sizes = _first_pass(stream, np.random.default_rng(seed))
        best, total, df = anchor, anchor.squares or 1.0, max(1, stream.rows - len(stream.start))
        recorder, regime, status = Recorder(len(sizes), 50_000), Regime.MONOTONE, Status.MAX_STEPS
        ahead, previous, left_before = stream.start, list[_Measured](), 0.0
        for passes in range(MOST_PASSES + 1):
            remaining = norm(best.gradient @ whiten)
            recorder.add(passes, best.at, best.squares / total / 2, remaining / total**0.5, rate or math.nan)
            rounding = 16 * EPSILON * (float(sizes @ np.abs(best.at)) + math.sqrt(total))
            if not best.squares <= 1e4 * total + rounding**2:
                regime, status = Regime.DIVERGING, Status.DIVERGED
                break
            # `rounding` is the worst case, so the run goes on within it while it still gains.
            if (
                remaining <= 10 * AIM * math.sqrt(best.squares / df)
                or left_before / 2 <= remaining <= rounding
            ):
                status = Status.CONVERGED
                break
            if passes == MOST_PASSES:
                break
            before, left_before = best.squares, remaining
            if rate:
                ahead = ahead if passes else best.at - rate * whiten @ (best.gradient @ whiten)
                (anchor,), ahead = _pass(stream, passes + 1, whiten, anchor, [ahead], rate)
                best = anchor
            else:
                newton = anchor.at - whiten @ (anchor.gradient @ whiten)
                usual = min(1.0, _TRAVEL * stream.batch_rows / stream.rows)
                trials, ahead = _pass(stream, passes + 1, whiten, anchor, [newton, ahead], usual)
                best = min(trials, key=lambda trial: norm(trial.gradient @ whiten))
                anchor, previous = _blend(best, [*trials, anchor, *previous]), [anchor]
            regime = Regime.OSCILLATING if best.squares > before * (1 + 1e-9) else regime
    return best.at, recorder.descent("sgd", status, regime, best.gradient, evaluations=passes + 1, rate=rate)


def _first_pass(stream: Stream, rng: np.random.Generator) -> tuple[_Measured, Vector, Vector]:
    """The gradient at the start, a matrix that makes the columns nearly orthonormal, and their norms."""
    from scipy.linalg import qr, solve_triangular
    from scipy.sparse import csc_array

    width = len(stream.start)
    band = min(25 * width + 100, max(width, _SKETCH_CELLS // _SPREAD // width), max(stream.rows, 100))
    sketch, gradient, squares = np.zeros((_SPREAD * band, width)), np.zeros(width), 0.0
    for batch in stream.read(0):
        residuals = batch.times(stream.start) - batch.response
        gradient += batch.back(residuals)
        squares += norm(residuals) ** 2
        count = len(residuals)
        targets = (rng.integers(band, size=(count, _SPREAD)) + band * np.arange(_SPREAD)).ravel()
        touched: Any = slice(None)
        if len(sketch) > len(targets):
            touched, targets = np.unique(targets, return_inverse=True)
        signs = (rng.integers(2, size=len(targets)) - 0.5) * 2 / math.sqrt(_SPREAD)
        part = sketch[touched]
        mixer = csc_array((signs, targets, _SPREAD * np.arange(count + 1)), shape=(len(part), count))
        sketch[touched] = part + mixer @ batch.matrix().T
    triangle = qr(sketch, mode="raw", overwrite_a=True)[1]
    whiten = solve_triangular(triangle, np.eye(width))
    return _Measured(stream.start, gradient, squares), whiten, np.linalg.norm(triangle, axis=0)


def _pass(
    stream: Stream, number: int, whiten: Vector, anchor: _Measured, trials: list[Vector], rate: float
) -> tuple[list[_Measured], Vector]:
    """Measures the trial points, while stepping on from the first. Also returns where the steps lead."""
    points = np.array([*trials, trials[0] - anchor.at]).T
    gradients, squares = np.zeros((len(trials), len(whiten))), np.zeros(len(trials))
    for batch in stream.read(number):
        residuals = batch.times(points)
        residuals[:-1] -= batch.response
        sums = batch.back(residuals)
        gradients += sums[:-1]
        squares += np.einsum("ij,ij->i", residuals[:-1], residuals[:-1])
        estimate = (stream.rows * sums[-1] + batch.count * anchor.gradient) / stream.batch_rows
        points[:, -1] -= rate * (whiten @ (estimate @ whiten))
    return list(map(_Measured, trials, gradients, squares, strict=True)), anchor.at + points[:, -1]


def _blend(origin: _Measured, others: list[_Measured]) -> _Measured:
    """The lowest point in the flat through some measured points."""
    steps = np.array([other.at - origin.at for other in others])
    changes = np.array([other.gradient - origin.gradient for other in others])
    bends = np.einsum("ij,ij->i", steps, changes)
    usable = (bends > 0) & np.isfinite(bends)
    steps, changes = (each[usable] / np.sqrt(bends[usable])[:, None] for each in (steps, changes))
    shares = np.linalg.lstsq(steps @ changes.T, -steps @ origin.gradient, rcond=1e-10)[0]
    return _Measured(origin.at + shares @ steps, origin.gradient + shares @ changes)
