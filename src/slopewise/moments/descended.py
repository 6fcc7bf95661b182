"""Estimates by descent, on the moments or over the rows, and their audit against the direct solution."""

import math
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from slopewise.descent.gram import descend_gram
from slopewise.descent.record import Descent
from slopewise.descent.stochastic import Stream, descend_batches
from slopewise.design.frame import Frame, Mask, reader
from slopewise.errors import SlopewiseError
from slopewise.moments.dd import DD
from slopewise.moments.moments import Moments
from slopewise.moments.rows import Rows, response_units, tiles
from slopewise.moments.solution import Solution
from slopewise.moments.submodels import moved_to
from slopewise.sources.base import Floats, Source

_FEWEST_BATCHES = 32  # Where there are rows enough.
_TILE_CELLS = 2**16


def descended(
    moments: Moments, kept: Mask, source: Source | None, rate: float | None, seed: int, exact: bool = False
) -> tuple[Floats, Descent]:
    """Coefficients for the shifted columns, by mini-batches if given the source. Aliased columns get zero."""
    if not kept.any():
        raise SlopewiseError("Every column is zero, so there is nothing to descend on. Check the predictors.")
    live = np.append(kept, True)
    products, block = moments.columns.cross_products(moments.sums, exact), np.ix_(live, live)
    gram = products.hi[block]
    intercept, rows = moments.design.intercept, moments.sums.rows
    if source is None:
        found, descent = descend_gram(
            gram, intercept, rows, rate, partial(_times, products[block]) if exact else None
        )
    else:
        start = np.zeros(len(gram) - 1)
        start[0] = gram[0, -1] / gram[0, 0] if intercept else 0.0
        batch_rows = max(256, min(_TILE_CELLS // moments.basis.plan.lines, rows // _FEWEST_BATCHES))
        read = partial(_batches, moments, kept, source, batch_rows, seed, rate is not None)
        found, descent = descend_batches(Stream(read, rows, min(rows, batch_rows), start), rate, seed)
    shifted = np.zeros(len(kept))
    shifted[kept] = found
    return shifted, descent


def _times(matrix: DD, vector: Floats) -> Floats:
    return (matrix * DD(vector[:, None])).sum().hi


class Audit(NamedTuple):
    solution: Solution  # With the descent's estimates.
    gap: float  # No estimate is more than so many standard errors from the direct one.
    only_rounding: bool  # The fit is too nearly exact to be judged by sigma, and agrees to nine digits.


def audited(moments: Moments, direct: Solution, shifted: Floats) -> Audit:
    unit, rows = response_units(moments.basis)[1], moments.sums.rows
    distance = float(np.linalg.norm(direct.factor[:, :-1] @ (shifted - direct.shifted)))
    sigma = direct.residual_norm / math.sqrt(max(1, rows - direct.rank))
    moved = moved_to(moments, direct, shifted)
    if not sigma:
        moved = replace(moved, residual_norm=0.0)
    sizes = np.maximum(np.abs(direct.coef), math.sqrt(rows) * np.hypot.reduce(sigma * direct.spread, axis=1))
    errors = np.abs(moved.coef - direct.coef)[sizes > 0] / sizes[sizes > 0]
    terms = float(np.linalg.norm(np.abs(direct.factor[:, :-1]) @ np.abs(direct.shifted)))
    is_exact = sigma <= 1e-12 * unit * terms
    return Audit(
        replace(moved, error=float(errors.max(initial=direct.error))),
        distance * unit / sigma if sigma else math.inf,
        is_exact and distance <= 1e-9 * float(np.linalg.norm(direct.factor[:, -1])),
    )


class _Batch:
    """A tile as the descent wants it: weighted, without aliased columns, and with dummies left as codes."""

    def __init__(self, rows: Rows, kept: Mask) -> None:
        self._kept = kept
        self.count = len(rows.response) if rows.usable is None else int(rows.usable.sum())
        rows.inputs = np.empty(0)  # A block's batches are all held at once, and need no raw copy.
        if rows.weights is not None:
            root = np.sqrt(rows.weights)
            sparse = [(columns, values * root) for columns, values in rows.sparse]
            rows = replace(rows, dense=rows.dense * root, sparse=sparse, response=rows.response * root)
        self._rows, self.response = rows, rows.response

    def times(self, coefficients: Floats) -> Floats:
        whole = np.zeros((len(self._kept), *coefficients.shape[1:]))
        whole[self._kept] = coefficients
        return self._rows.dot(whole)

    def back(self, residuals: Floats) -> Floats:
        rows, several = self._rows, np.atleast_2d(residuals)
        sums = np.zeros((len(several), rows.count))
        sums[:, rows.dense_columns] = several @ rows.dense.T
        for columns, values in rows.sparse:
            for total, each in zip(sums, several, strict=True):
                total += np.bincount(columns + 1, each * values, rows.count + 1)[1:]
        return sums[:, self._kept].reshape(*residuals.shape[:-1], -1)

    def matrix(self) -> Floats:
        return self._rows.matrix()[self._kept]


def _batches(
    moments: Moments, kept: Mask, source: Source, batch_rows: int, seed: int, mix_rows: bool, number: int
) -> Iterator[_Batch]:
    """Each block's batches in a random order. Only unguarded steps need the costlier mixing of rows."""

    def shuffled(frame: Frame) -> list[_Batch]:
        rng = np.random.default_rng([seed, number, frame.block.start])
        if mix_rows:
            frame = frame.take(rng.permutation(frame.rows))
        batches = [
            _Batch(rows, kept)
            for rows in tiles(moments.basis, moments.columns, frame, _TILE_CELLS // batch_rows)
        ]
        return [batches[index] for index in rng.permutation(len(batches))]

    for batches in reader(moments.design).map(source, shuffled):
        yield from batches
