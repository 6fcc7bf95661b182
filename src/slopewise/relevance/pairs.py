"""Pearson correlations, each on the rows where both of its columns are present, from one pass.

Blocks without gaps take the regression core's sums. Others take masked products. Either way, a pair whose
sums cancel, as when a column is constant on the rows that it shares, is summed again about its own values.
"""

from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np

from slopewise.design.frame import Frame, reader
from slopewise.design.terms import Design
from slopewise.moments.accumulate import compiles_pass, summarise
from slopewise.moments.basis import Basis
from slopewise.moments.plan import Indices
from slopewise.sources.base import Floats, Source

_CANCELS = 1e-3  # Of a sum of squares, left after centring.
_TILE_CELLS = 2**16
_FEW_ROWS = 2048
_WIDEST_FOR_TARGET = 100  # Beyond this, the whole matrix costs more than the masked products with one column.


class Estimates(NamedTuple):
    """One place for each pair of `pairs_of`."""

    r: Floats
    n: Indices
    df: Indices
    constant: list[int]  # Columns with fewer than two distinct values.


def pairs_of(count: int, has_target: bool) -> Indices:
    """(2, pairs): every pair of columns, or the first column with each of the others."""
    columns = np.arange(count)
    return np.array(np.nonzero(columns[: 1 if has_target else count, None] < columns))


@dataclass(frozen=True)
class _Comoments:
    n: Floats  # (pairs,)
    means: Floats  # (2, pairs), of the shifted values.
    squares: Floats  # (2, pairs), about those means.
    cross: Floats
    low: Floats  # Each column's range.
    high: Floats


def pearson(design: Design, source: Source, has_target: bool) -> Estimates:
    """The columns are the design's inputs."""
    basis = Basis.sampled(design, source)
    compiled = compiles_pass(source, basis.plan)
    pairs = pairs_of(len(design.inputs), has_target)
    sums = reader(design).reduce(source, partial(_summarise, basis, pairs, compiled), _merge)
    is_seen = sums.low <= sums.high
    basis = basis.fitted_to(np.where(is_seen, sums.low, 0.0), np.where(is_seen, sums.high, 0.0))
    if basis.exponent is not None:  # Squares have left the range of floats, or could have.
        sums = reader(design).reduce(source, partial(_summarise, basis, pairs, compiled), _merge)
    n = sums.n.astype(np.intp)
    constant = np.flatnonzero(~(sums.low < sums.high)).tolist()
    return Estimates(correlation_of(sums.cross, *sums.squares), n, n - 2, constant)


def correlation_of(cross: Floats, first: Floats, second: Floats) -> Floats:
    with np.errstate(divide="ignore", invalid="ignore"):
        r: Floats = cross / (np.sqrt(first) * np.sqrt(second))
    return np.asarray(np.where(np.abs(r) > 1 - 2.0**-50, np.sign(r), r))


def _merge(one: _Comoments, other: _Comoments) -> _Comoments:
    n = one.n + other.n
    with np.errstate(all="ignore"):
        part, step = other.n / np.maximum(n, 1), other.means - one.means
        return _Comoments(
            n,
            one.means + part * step,
            one.squares + other.squares + one.n * part * step**2,
            one.cross + other.cross + one.n * part * step[0] * step[1],
            np.fmin(one.low, other.low),
            np.fmax(one.high, other.high),
        )


class _Totals(NamedTuple):
    n: Floats
    sums: Floats
    squares: Floats
    cross: Floats
    low: Floats
    high: Floats


def _summarise(basis: Basis, pairs: Indices, compiled: bool, frame: Frame) -> _Comoments:
    with np.errstate(all="ignore"):
        totals = _without_gaps(basis, pairs, compiled, frame) or _despite_gaps(basis, pairs, frame)
        n, means = totals.n, totals.sums / np.maximum(totals.n, 1)
        squares, cross = totals.squares - totals.sums * means, totals.cross - totals.sums[0] * means[1]
        squares[:, n < 2] = cross[n < 2] = 0.0
        for pair in np.flatnonzero((squares < _CANCELS * totals.squares).any(axis=0) & (n > 1)):
            columns = pairs[:, pair]
            both, scale = np.array([frame.values[k] for k in columns], dtype=float), basis.scale[columns]
            both = both[:, ~np.isnan(both).any(axis=0)] * scale[:, None]
            origin = both[:, 0].copy()
            both -= origin[:, None]
            centre = both.mean(axis=1)
            both -= centre[:, None]
            means[:, pair] = origin - basis.shift[columns] * scale + centre
            squares[:, pair], cross[pair] = (both * both).sum(axis=1), both[0] @ both[1]
    return _Comoments(n, means, squares, cross, totals.low, totals.high)


def _without_gaps(basis: Basis, pairs: Indices, compiled: bool, frame: Frame) -> _Totals | None:
    is_wasteful = len(frame.values) > _WIDEST_FOR_TARGET and not pairs[0].any()
    glimpse = slice(None, None, 1 + frame.rows // 64)  # Common gaps show here, and save a wasted attempt.
    if is_wasteful or (frame.rows > _FEW_ROWS and np.isnan([each[glimpse] for each in frame.values]).any()):
        return None
    sums = summarise(basis, False, compiled, frame)
    if sums.dropped:
        return None
    gram, lines = sums.gram.hi, pairs + 1
    n = np.full(pairs.shape[1], float(sums.rows))
    return _Totals(n, gram[0, lines], gram[lines, lines], gram[*lines], sums.low, sums.high)


def _despite_gaps(basis: Basis, pairs: Indices, frame: Frame) -> _Totals:
    count = len(frame.values)
    left = count if pairs[0].any() else 1  # How many columns come first in a pair.
    low, high = np.full((2, count), np.nan)
    cross, both = np.zeros((2, left, count))
    outward, inward = np.zeros((2, left, count)), np.zeros((2, count, left))
    step = max(512, _TILE_CELLS // count)
    for start in range(0, frame.rows, step):
        buffer = basis.gather(frame, slice(start, min(start + step, frame.rows)))
        values = buffer[1:]
        low, high = (
            np.fmin(low, np.fmin.reduce(values, axis=1)),
            np.fmax(high, np.fmax.reduce(values, axis=1)),
        )
        basis.expand(buffer)
        gaps = np.isnan(values)
        np.copyto(values, 0.0, where=gaps)
        present = (~gaps).astype(float)
        cross += values[:left] @ values.T
        both += present[:left] @ present.T
        for power, powers in enumerate((values, values * values)):
            outward[power] += powers[:left] @ present.T
            if left == 1:
                inward[power] += powers @ present[:1].T
    if np.isinf([low, high]).any():
        frame.refuse_infinity(np.ones(frame.rows, dtype=bool))
    first, second = pairs
    own = np.stack([outward[:, first, second], (inward if left == 1 else outward)[:, second, first]], axis=1)
    return _Totals(both[first, second], own[0], own[1], cross[first, second], low, high)
