"""A stack solved in batches: in floats where the error estimate allows, and otherwise in double-double."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from slopewise.design.frame import Mask
from slopewise.moments.basis import Basis
from slopewise.moments.dd import DD
from slopewise.moments.many import lanes
from slopewise.moments.many.coding import Coding, coding_for
from slopewise.moments.many.stack import Stack, padded
from slopewise.moments.many.stretches import Inputs, feature_values
from slopewise.moments.moments import EXACT_ERROR, FAST_ERROR
from slopewise.moments.plan import Indices
from slopewise.moments.solution import PROMISED_DIGITS, ROUNDING
from slopewise.sources.base import Floats

_STRICT_LIMIT = 1e-8  # On an estimate's error relative to itself. The exact solve needs no rows, so is cheap.


@dataclass(frozen=True, eq=False)
class Solved:
    """Arrays have a last axis of models. Estimates are in the stack's layout, with NaN for none."""

    coef: Floats
    unit_se: Floats  # The standard errors over sigma.
    residual_norm: Floats
    explained_norm: Floats
    rank: Indices
    width: Indices  # How many columns a fit on just these rows would have.
    error: Floats
    out_of_range: Mask
    references: Indices  # (factors, models): the first level that occurs.
    # What predictions need, in the order of each model's coding:
    features: Indices  # (columns, models), or (columns, 1) if all are alike.
    results: Floats  # As `lanes.solve` leaves them.

    @np.errstate(all="ignore")
    def fitted(self, stack: Stack, models: Indices | slice, inputs: Inputs) -> Floats:
        """Each row's value under its model, or NaN if the model cannot identify it."""
        basis, rows = stack.basis, self._rows(stack, models, inputs)
        response = basis.plan.design.response
        fitted = self._along(len(rows), models, rows)
        if basis.plan.shifted[len(basis.plan.design.terms), (response,)]:
            fitted += stack.shifts[response][models]
        if len(self._aliased):
            doubtful = np.flatnonzero(self.rank[models] < len(rows))
            theirs = doubtful + models.start if isinstance(models, slice) else models[doubtful]
            rows = [each[doubtful] for each in rows]
            for column in self._aliased:
                strays = np.abs(self._along(column, theirs, rows)) > self.results[lanes.SLACK, column, theirs]
                fitted[doubtful[strays & (self.results[lanes.KEPT, column, theirs] == 0)]] = np.nan
        return fitted if basis.exponent is None else fitted / basis.scale[response]

    @np.errstate(all="ignore")
    def variances(self, stack: Stack, models: Indices, inputs: Inputs) -> Floats:
        """Of the fitted values, over sigma²."""
        rows, variances = self._rows(stack, models, inputs), np.zeros(len(models))
        for column in range(len(rows)):
            squares = np.square(self._along(column, models, rows))
            variances += (
                squares * self.results[lanes.KEPT, column][models] if column in self._aliased else squares
            )
        return variances * _weight_scale(stack.basis)

    @cached_property
    def _aliased(self) -> list[int]:
        """The columns that some model sets aside."""
        return np.flatnonzero(~self.results[lanes.KEPT, :-1].all(axis=1)).tolist()

    def _rows(self, stack: Stack, models: Indices | slice, inputs: Inputs) -> list[Floats]:
        """Each row's predictors, under its model's shift and coding."""
        count, design = len(inputs.values[0]), stack.basis.plan.design
        shifts = [0.0 if i == design.response else each[models] for i, each in enumerate(stack.shifts)]
        values = feature_values(stack.features.recipe, inputs.values, shifts, inputs.cells, np.ones(count))
        if self.features.shape[1] == 1:
            return [values[feature] for feature in self.features[:-1, 0].tolist()]
        return list(np.array(values)[self.features[:-1, models], np.arange(count)])

    def _along(self, direction: int, models: Indices | slice, rows: list[Floats]) -> Floats:
        total = np.zeros(len(rows[0]) if rows else len(self.rank[models]))
        for column, values in enumerate(rows[: direction + 1]):
            total += values * self.results[lanes.DIRECTIONS + column, direction][models]
        return total


def _weight_scale(basis: Basis) -> float:
    weight = basis.plan.design.weight
    return 1.0 if weight is None else float(basis.scale[weight])


def solve_stack(stack: Stack, compiled: bool) -> Solved:
    """Each model in floats if its error estimate allows, and otherwise in double-double."""
    features, count = stack.features, len(stack.rows)
    occurs = [stack.sums[:, 0, features.level_entries(factor)] > 0 for factor in range(len(features.levels))]
    references = np.array([each.argmax(axis=1) for each in occurs], dtype=np.intp).reshape(-1, count)
    pieces = []
    for members, first_levels in _alike(references):
        coding = coding_for(features, None if stack.basis.exponent is None else stack.basis, first_levels)
        with np.errstate(all="ignore"):
            results, totals = _solve_alike(stack, coding.problem, members, compiled)
            pieces.append(
                (members, _finish(stack.basis, coding, results, totals, [each[members] for each in occurs]))
            )
    if len(pieces) == 1:
        return Solved(**pieces[0][1], references=references)
    whole = {name: np.empty((*part.shape[:-1], count), part.dtype) for name, part in pieces[0][1].items()}
    for members, piece in pieces:
        for name, part in piece.items():
            whole[name][..., members] = part
    return Solved(**whole, references=references)


def _alike(references: Indices) -> Iterator[tuple[Indices, tuple[int, ...]]]:
    if not references.any():
        yield np.arange(references.shape[1]), (0,) * len(references)
        return
    order = np.lexsort(references)
    changes = np.diff(references[:, order], axis=1).any(axis=0)
    for members in np.split(order, np.flatnonzero(changes) + 1):
        yield members, tuple(references[:, members[0]].tolist())


def _solve_alike(
    stack: Stack, problem: lanes.Problem, members: Indices, compiled: bool
) -> tuple[Floats, Floats]:
    results, totals = _solve_batch(stack, problem, members, False, compiled)
    is_sure = (totals[lanes.ERROR] <= 10.0**-PROMISED_DIGITS) & (totals[lanes.STRICT_ERROR] <= _STRICT_LIMIT)
    again = np.flatnonzero(~is_sure | (totals[lanes.IN_DOUBT] > 0))
    if len(again) == len(members):
        return _solve_batch(stack, problem, members, True, compiled)
    if len(again):
        results[..., again], totals[:, again] = _solve_batch(stack, problem, members[again], True, compiled)
    return results, totals


def _solve_batch(
    stack: Stack, problem: lanes.Problem, members: Indices, exact: bool, compiled: bool
) -> tuple[Floats, Floats]:
    size, count = len(problem.entry), len(members)
    precision = (EXACT_ERROR**0.5, ROUNDING**2) if exact else (FAST_ERROR**0.5, ROUNDING)
    own = members if count < len(stack.rows) else slice(None)
    if compiled:
        from slopewise.moments.many import kernels

        given = padded(np.vstack([stack.shifts[:, own], stack.rows[own]]))
        results, totals = (
            np.empty((lanes.DIRECTIONS + size, size, given.shape[1])),
            np.empty((lanes.TOTALS, given.shape[1])),
        )
        kernels.solve(problem, precision, exact, stack.sums, members, given, results, totals)
        return results[..., :count], totals[:, :count]
    halves = stack.sums[own].transpose(1, 2, 0).copy()
    numbers = [DD(*each) if exact else each[0] for each in (halves, *np.empty((4, 2, size, size, count)))]
    work = lanes.Work(*numbers[1:], *np.empty((3, max(size, lanes.NOTES), size, count)))
    results, totals = np.empty((lanes.DIRECTIONS + size, size, count)), np.empty((lanes.TOTALS, count))
    lanes.solve(
        problem, precision, numbers[0], stack.shifts[:, own], stack.rows[own] * 1.0, work, results, totals
    )
    return results, totals


def _finish(
    basis: Basis, coding: Coding, results: Floats, totals: Floats, occurs: list[Mask]
) -> dict[str, Any]:
    kept, count = results[lanes.KEPT], totals.shape[1]
    coef, unit_se = results[lanes.COEF, coding.shown], np.sqrt(results[lanes.VARIANCE, coding.shown])
    norms = np.sqrt(totals[[lanes.RSS, lanes.EXPLAINED]])
    if (exponents := coding.exponents) is not None:
        own, root = exponents[coding.shown, None], _weight_scale(basis) ** 0.5
        coef, unit_se = np.ldexp(coef, own - exponents[-1]), np.ldexp(unit_se * root, own)
        norms = np.ldexp(norms / root, -exponents[-1])
    rank, width = kept[:-1].sum(axis=0).astype(np.intp), np.full(count, len(coef))
    if rank.min() < len(coef):
        absent = (kept[coding.shown] == 0) | (coding.shown < 0)[:, None]
        coef[absent] = unit_se[absent] = np.nan
    if occurs:
        needs = zip(occurs, coding.levels[:, :-1], strict=True)
        width = np.logical_and.reduce([each[:, level] | (level < 0) for each, level in needs]).sum(axis=1)
    return {
        "coef": coef,
        "unit_se": unit_se,
        "residual_norm": norms[0],
        "explained_norm": norms[1],
        "rank": rank,
        "width": width,
        "error": totals[lanes.ERROR].copy(),
        "out_of_range": totals[lanes.OUT_OF_RANGE] != 0,
        "features": coding.features[:, None],
        "results": results,
    }
