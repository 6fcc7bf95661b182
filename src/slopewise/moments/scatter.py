"""The design's own columns about their means, for the whole data and for each fold: what a penalty needs.

Unlike least squares, a penalty sees the columns as the user wrote them, so the shifts are undone here, all
but the constant part, which would cost digits. Where there are few rows for the columns, the rows themselves
are smaller than their cross-products, and stand in for them.
"""

import itertools
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property, partial
from operator import attrgetter
from typing import NamedTuple

import numpy as np

from slopewise.design.frame import Frame, reader
from slopewise.design.terms import Coded, Design, Term
from slopewise.errors import SlopewiseError
from slopewise.moments.accumulate import accumulate
from slopewise.moments.basis import Basis
from slopewise.moments.columns import columns_for
from slopewise.moments.folds import Folds, accumulate_folds, check_enough_folds, leave_one_out, splits
from slopewise.moments.moments import Moments
from slopewise.moments.plan import plan_for
from slopewise.moments.rows import tiles
from slopewise.sources.base import Floats, Request, Source

_WIDE = 150  # With fewer lines, cross-products are small whatever the number of rows.
_CANCELLATION = 1e-13  # A variance this far below the squares that it came from is rounding.
_ROUNDING = 2.0**-50
_FAR_SHIFT = 1e-4  # A variance this far below the mean square has lost digits that a better shift saves.


class Scatter(NamedTuple):
    """The response is the last column. Without an intercept, nothing is centred and `mean` is zero."""

    weight: float
    mean: Floats  # Less a constant that all folds share.
    deviation: Floats  # The standard deviation; 0 for a column that is constant but for rounding.
    matrix: Floats  # The centred columns' cross-products, or their rows times the roots of the weights.
    is_rows: bool

    def squares(self, combinations: Floats, mean: Floats) -> Floats:
        """The weighted sum of squares of each combination of the columns, measured from another mean."""
        product = self.matrix @ combinations
        within = np.einsum("ij,ij->j", product, product if self.is_rows else combinations)
        return np.asarray(np.maximum(within, 0.0) + self.weight * ((self.mean - mean) @ combinations) ** 2)


@dataclass(frozen=True, eq=False)
class Centring:
    """Turns shifted columns into scatters, and estimates for a scatter's columns into a model's."""

    moments: Moments  # Only its basis, columns and counts are used.

    @cached_property
    def _lift(self) -> tuple[np.ndarray, Floats, Floats]:
        """Unshifted columns = shifted + shifted[:, rows] @ lift + constant."""
        moments = self.moments
        unshift = moments.columns.unshift(moments.basis, exact=False)
        rows, size = unshift.rows, moments.columns.count + 1
        identity = (np.arange(size) == rows[:, None]).astype(np.float64)
        lift = unshift.undone(identity) - identity
        if moments.design.intercept and len(rows) and rows[0] == 0:
            return rows[1:], lift[1:], lift[0]
        return rows, lift, np.zeros(size)

    def scatter(self, matrix: Floats, weight: float, is_rows: bool) -> Scatter:
        """From the shifted columns' cross-products or weighted rows."""
        rows, lift, constant = self._lift

        def unshifted(values: Floats) -> Floats:
            return values + values[..., rows] @ lift if len(rows) else values

        def squares(values: Floats) -> Floats:
            return np.asarray(np.einsum("ij,ij->j", values, values) if is_rows else values.diagonal())

        size, mean = np.sqrt(squares(matrix) / weight), np.zeros(matrix.shape[1])
        if not np.isfinite(size).all():
            raise SlopewiseError("The weights are so large that their sums overflow. Rescale them.")
        if self.moments.design.intercept:
            mean = (matrix[:, 0] @ matrix if is_rows else matrix[0]) / weight
            matrix = matrix - np.outer(matrix[:, 0], mean)
            mean[0] = 0.0
        matrix = unshifted(matrix) if is_rows else unshifted(unshifted(matrix).T)
        mean, variance = unshifted(mean), squares(matrix) / weight
        size += size[rows] @ np.abs(lift)
        floor = _CANCELLATION * size**2 + (_ROUNDING * (mean + constant)) ** 2
        return Scatter(weight, mean, np.sqrt(np.where(variance > floor, variance, 0.0)), matrix, is_rows)

    def of_moments(self, moments: Moments) -> Scatter:
        products = moments.columns.cross_products(moments.sums, exact=False).hi
        return self.scatter(products, moments.total_weight, is_rows=False)

    def estimates(self, combinations: Floats, mean: Floats) -> tuple[Floats, Floats]:
        """The coefficients in the user's units, and for shifted rows. A combination makes fit - response."""
        rows, lift, constant = self._lift
        coef, shifted = combinations.copy(), combinations.copy()
        shifted[rows] += lift @ combinations
        if self.moments.design.intercept:
            shifted[0] = -mean @ combinations
            coef[0] = shifted[0] - constant @ combinations
        if (exponents := self.moments.columns.exponents(self.moments.basis)) is not None:
            coef = np.ldexp(coef, exponents[:, None] - exponents[-1])
        return coef[:-1] + 0.0, shifted[:-1]


class Scatters(NamedTuple):
    centring: Centring
    whole: Scatter
    splits: Callable[[], Iterator[tuple[Scatter, Scatter]]]  # For each fold: the other folds, and itself.


def gather_scatters(design: Design, source: Source, folds: Folds | None) -> Scatters:
    basis = Basis.sampled(design, source)
    lines = basis.plan.lines
    if lines > _WIDE and _has_at_most(source, lines * min(10, folds.count if folds else 1), design):
        return _from_rows(basis, source, folds)
    moments, parts = accumulate_folds(source, folds, basis)
    if better := _better_basis(moments):
        moments, parts = accumulate_folds(source, folds, better)
    centring = Centring(moments)

    def each_split() -> Iterator[tuple[Scatter, Scatter]]:
        for others, own in splits(moments, parts):
            yield centring.of_moments(others), centring.of_moments(own)

    return Scatters(centring, centring.of_moments(moments), each_split)


def _better_basis(moments: Moments) -> Basis | None:
    """Another basis, if the sampled one overflows or lies far from the rows that carry the weight."""
    basis, sums = moments.basis, moments.sums
    fitted = basis.fitted_to(sums.low, sums.high)
    if fitted.exponent is not None:
        return fitted
    inputs = np.flatnonzero(basis.plan.is_shifted)
    lines = np.searchsorted(basis.plan.dense, inputs + 1)
    with np.errstate(all="ignore"):
        mean, square = np.array([sums.gram.hi[0, lines], sums.gram.hi[lines, lines]]) / moments.total_weight
        if not (square - mean**2 < _FAR_SHIFT * square).any():
            return None
    shift = basis.shift.copy()
    shift[inputs] += mean
    return replace(basis, shift=shift).fitted_to(sums.low, sums.high)


def _has_at_most(source: Source, rows: int, design: Design) -> bool:
    if source.rows is not None or source.expected_rows > 2 * rows:
        return source.expected_rows <= rows
    request = Request(numbers=reader(design).request.numbers[:1])
    counts = source.map(request, attrgetter("rows"))
    return all(total <= rows for total in itertools.accumulate(counts))


def _from_rows(basis: Basis, source: Source, folds: Folds | None) -> Scatters:
    moments = _counts_only(basis, source)
    centring = Centring(moments)
    blocks = list(reader(moments.design).map(source, partial(_weighted_rows, moments)))
    rows, weights = (np.concatenate(each) for each in zip(*blocks, strict=True))
    members = [own[weights[own] > 0] for own in folds.members(0, len(rows))] if folds else []
    members = [own for own in members if len(own)]
    if folds:
        check_enough_folds(len(members), moments.sums.rows)
    is_rows = moments.sums.rows < rows.shape[1]

    def summary(which: np.ndarray) -> tuple[Floats, float]:
        picked = rows[which]
        return picked if is_rows else picked.T @ picked, float(weights[which].sum())

    def combine(first: tuple[Floats, float], second: tuple[Floats, float]) -> tuple[Floats, float]:
        return np.vstack([first[0], second[0]]) if is_rows else first[0] + second[0], first[1] + second[1]

    def each_split() -> Iterator[tuple[Scatter, Scatter]]:
        for others, own in leave_one_out(list(map(summary, members)), combine):
            yield centring.scatter(*others, is_rows), centring.scatter(*own, is_rows)

    return Scatters(centring, centring.scatter(*summary(weights > 0), is_rows), each_split)


def _counts_only(basis: Basis, source: Source) -> Moments:
    """Moments with the design's levels, ranges and counts, from a pass that multiplies next to nothing."""
    design = basis.plan.design
    factors = tuple(
        Term(factor.label, factor.label, frozenset(), (Coded(index, False),))
        for index, factor in enumerate(design.factors)
    )
    bare = Basis(plan_for(replace(design, terms=factors)), np.zeros(len(design.inputs)))
    counts = Moments.of(bare, accumulate(source, bare), rough=None)
    sums = counts.sums
    return Moments(basis.fitted_to(sums.low, sums.high), columns_for(basis.plan, sums.levels), sums, None)


def _weighted_rows(moments: Moments, frame: Frame) -> tuple[Floats, Floats]:
    """Every row of a frame, shifted and times the root of its weight, and the weights: 0 if it is dropped."""
    matrix, weights = np.empty((frame.rows, moments.columns.count + 1)), np.ones(frame.rows)
    for rows in tiles(moments.basis, moments.columns, frame):
        matrix[rows.span, :-1], matrix[rows.span, -1] = rows.matrix().T, rows.response
        for factor in (rows.weights, rows.usable):
            if factor is not None:
                weights[rows.span] *= factor
    return matrix * np.sqrt(weights)[:, None], weights
