"""One pass over the rows that gathers all that the checks and the plots need. Its results merge."""

from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np

from slopewise.design.frame import Frame, reader
from slopewise.inference.curves import RESET_POWERS, Probes
from slopewise.inference.fit import Fit
from slopewise.inference.influence import Measured, are_own_rows, measure, standardized
from slopewise.inference.row_sample import RowSample
from slopewise.inference.unusual import unusual
from slopewise.sources.base import Floats, Source

# Standardised residuals are counted in bins that are narrow near zero and wide in the tails.
_BINS, _REACH = 4096, 8.0
BIN_EDGES = np.sinh(np.linspace(-_REACH, _REACH, _BINS + 1))


class Totals(NamedTuple):
    """Sums over the rows used. With e the scaled residual, q the scores and z the probes:"""

    powers: Floats  # Of e, from the 0th to the 4th.
    along: Floats  # q times each of z, e² and 1, with q unweighted for the last two.
    probes: Floats  # (2, probes): z² and z e.
    reset: Floats  # The cross-products of RESET's probes.
    gram: Floats  # Of the unweighted q, in a weighted fit; otherwise it is the identity, and left empty.


class Steps(NamedTuple):
    """Squared differences between consecutive rows, of e and of q. `first` and `last` hold e, then q."""

    squares: Floats
    first: Floats
    last: Floats

    def then(self, other: Steps) -> Steps:
        if not len(self.first) or not len(other.first):
            return self if len(self.first) else other
        gap = (other.first - self.last) ** 2
        return Steps(self.squares + other.squares + [gap[0], gap[1:].sum()], self.first, other.last)


_NO_STEPS = Steps(np.zeros(2), np.zeros(0), np.zeros(0))


@dataclass(frozen=True, eq=False)
class Survey:
    totals: Totals
    steps: Steps
    press: float  # The sum of squared leave-one-out errors, over sigma².
    counts: np.ndarray  # Of the rows that are influential, and of those that are only notable.
    histogram: np.ndarray  # Of the standardised residuals, between BIN_EDGES.
    sample: RowSample

    @property
    def rows(self) -> int:
        return int(self.totals.powers[0])

    def is_of(self, fit: Fit) -> bool:
        return are_own_rows(fit, self.rows, float(self.totals.powers[2]))


def survey(fit: Fit, source: Source, size: int = 0) -> Survey:
    """Keeps the extreme rows, and `size` more at random."""
    work = partial(_survey_frame, fit, Probes(fit), size)
    result: Survey = reader(fit.design).reduce(source, work, partial(_merge, fit, size))
    return result


def _survey_frame(fit: Fit, probes: Probes, size: int, frame: Frame) -> Survey:
    rank, count = fit.solution.rank, len(probes)
    side = 0 if fit.design.weight is None else rank
    shapes = ((5,), (rank, count + 2), (2, count), (RESET_POWERS, RESET_POWERS), (side, side))
    totals, steps = Totals(*(np.zeros(shape) for shape in shapes)), _NO_STEPS
    measures, usable = np.empty((4, frame.rows)), np.ones(frame.rows, dtype=bool)
    for tile in measure(fit, frame):
        span = tile.rows.span
        measures[:, span] = tile.fitted, tile.residual, tile.scaled, tile.leverage
        if tile.rows.usable is not None:
            usable[span] = tile.rows.usable
        _add_tile(totals, probes, tile)
        steps = steps.then(_steps(tile))
    if frame.offset is not None:
        measures[0] += frame.offset
    rows = np.flatnonzero(usable)
    if len(rows) < frame.rows:
        measures = measures[:, rows]
    leverage = measures[3]
    standard = measures[2] = standardized(fit, measures[2], leverage)
    with np.errstate(divide="ignore", invalid="ignore"):
        press = float(standard @ (standard / (1 - leverage)))
    counts = np.array([np.count_nonzero(each) for each in unusual(fit, standard, leverage)])
    histogram = _histogram(standard if size else standard[:0])
    return Survey(totals, steps, press, counts, histogram, RowSample.of(fit, frame, rows, measures, size))


def _add_tile(totals: Totals, probes: Probes, tile: Measured) -> None:
    powers, along, products, reset, gram = totals
    rows, error = tile.rows, tile.scaled
    lines = np.empty((len(probes) + 2, len(error)))
    extra, squares, ones = lines[:-2], lines[-2], lines[-1]
    probes.fill(tile, extra)
    np.multiply(error, error, out=squares)
    ones[:] = 1.0 if rows.usable is None else rows.usable
    powers += ones.sum(), error.sum(), squares.sum(), squares @ error, squares @ squares
    products += np.einsum("ij,ij->i", extra, extra), extra @ error
    reset += extra[:RESET_POWERS] @ extra[:RESET_POWERS].T
    if rows.weights is not None:
        unweigh = np.divide(1.0, np.sqrt(rows.weights), out=np.zeros(len(error)), where=ones > 0)
        lines[-2:] *= unweigh
        plain = tile.scores * unweigh
        gram += plain @ plain.T
    along += tile.scores @ lines.T


def _steps(tile: Measured) -> Steps:
    error, scores, usable = tile.scaled, tile.scores, tile.rows.usable
    if usable is not None:
        error, scores = error[usable], scores[:, usable]
    if not len(error):
        return _NO_STEPS
    squares = np.array([np.vdot(gaps, gaps) for gaps in (np.diff(error), np.diff(scores))])
    return Steps(squares, np.append(error[0], scores[:, 0]), np.append(error[-1], scores[:, -1]))


def _histogram(standard: Floats) -> np.ndarray:
    places = (np.arcsinh(standard[~np.isnan(standard)]) + _REACH) * (_BINS / (2 * _REACH))
    return np.bincount(np.clip(places, 0, _BINS - 1).astype(np.intp), minlength=_BINS)


def _merge(fit: Fit, size: int, first: Survey, second: Survey) -> Survey:
    return Survey(
        Totals(*map(np.add, first.totals, second.totals, strict=True)),
        first.steps.then(second.steps),
        first.press + second.press,
        first.counts + second.counts,
        first.histogram + second.histogram,
        first.sample.merged(second.sample, fit, size),
    )
