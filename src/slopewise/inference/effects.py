"""Partial effects: the fit as one or two predictors vary, with the others held at typical values."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from slopewise.design.formula import names_in
from slopewise.design.frame import Frame, reader
from slopewise.inference.fit import Fit
from slopewise.inference.prediction import MEAN, Interval, Predictor
from slopewise.inference.row_sample import RowSample
from slopewise.moments.plan import Indices
from slopewise.sources.base import Block, Floats, Labels
from slopewise.syntax.tree import Name

_GRID_POINTS = 81
_MOST_SERIES, _MOST_LEVELS = 6, 20
_QUANTILES = (0.1, 0.5, 0.9)
Cells = dict[str, NDArray[Any]]  # Numbers, or the codes of a factor's levels.


class Curve(NamedTuple):
    value: float | None  # Of the second predictor: a number, or a level's code.
    estimate: Floats
    confidence: Floats  # Half-widths.
    prediction: Floats


@dataclass(frozen=True, eq=False)
class Effect:
    names: tuple[str, ...]  # The one along the axis, the one that tells curves apart, and any held.
    levels: dict[str, tuple[str, ...]]  # Of those that are factors.
    grid: NDArray[Any]
    curves: list[Curve]
    along: NDArray[Any]  # The sample's values of the first predictor.
    partial: Floats  # Each row's residual, added to the effect at that row's own values.
    curve_of: Indices  # The nearest curve to each row; -1 if its level has none.
    is_whole: bool  # Nothing is held, so `partial` is the response itself.


def effect_variables(fit: Fit) -> list[tuple[str, ...]]:
    """The columns of each plot. Terms in the same columns share one, as do an interaction and its parts."""
    sets: dict[frozenset[str], tuple[str, ...]] = {}
    for term, columns in zip(fit.design.formula.terms, fit.layout.term_columns, strict=True):
        if fit.solution.kept[columns].any():
            sets.setdefault(frozenset(names := names_in(*term)), names)
    factors = {factor.column.name for factor in fit.design.factors}
    larger = [each for each in sets if len(each) > 1]
    own = (names for each, names in sets.items() if not any(each < other for other in larger))
    return [tuple(sorted(names, key=factors.__contains__)) for names in own]


class Effects:
    def __init__(self, fit: Fit, sample: RowSample, size: int, level: float) -> None:
        design = fit.design
        self._fit, self._sample, self._reader = fit, sample, reader(design, "predict")
        self._interval = Interval(fit, level, MEAN)
        present = ((design.inputs[index].node, index) for index in self._reader.present)
        self._inputs = {node.name: index for node, index in present if isinstance(node, Name)}
        names = [factor.column.name for factor in design.factors]
        self._levels = dict(zip(names, fit.layout.levels, strict=True))
        self._cells: Cells = {name: sample.inputs[index] for name, index in self._inputs.items()}
        self._cells |= dict(zip(names, sample.codes, strict=True))
        self._drawn = sample.at_random(size)
        self._typical = {name: self._values(name, 1)[0] for name in self._cells}

    def _values(self, name: str, count: int) -> NDArray[Any]:
        """A factor's commonest levels, in their order; a number's median, or its low, middle and high."""
        cells = self._cells[name][self._drawn]
        if name in self._levels:
            frequency = np.bincount(cells, minlength=len(self._levels[name]))
            return np.sort(np.argsort(-frequency, kind="stable")[:count])
        if count > 1 and len(distinct := np.unique(cells)) <= len(_QUANTILES):
            return distinct
        return np.unique(np.quantile(cells, _QUANTILES if count > 1 else [0.5], method="lower"))

    def of(self, names: tuple[str, ...]) -> Effect:
        first, second = names[0], names[1] if len(names) > 1 else None
        along, sums = self._cells[first], self._fit.moments.sums
        if first in self._levels:
            grid = self._values(first, _MOST_LEVELS)
        else:
            index = self._inputs[first]
            grid = np.linspace(
                min(sums.low[index], along.min()), max(sums.high[index], along.max()), _GRID_POINTS
            )
        curve_of = np.zeros(len(along), dtype=np.intp)
        if second is None:
            curves = [self._curve(None, {first: grid})]
        else:
            values = self._values(second, _MOST_SERIES)
            curves = [
                self._curve(value, {first: grid, second: np.full(len(grid), value)}) for value in values
            ]
            gaps = np.abs(self._cells[second] - values[:, None])
            curve_of = np.where((second in self._levels) & (gaps.min(axis=0) > 0), -1, gaps.argmin(axis=0))
        own = self._frame({name: self._cells[name] for name in names[:2]})
        partial = (
            Predictor(self._fit.moments, self._fit.solution.shifted)(own).prediction + self._sample.residual
        )
        levels = {name: self._levels[name] for name in names if name in self._levels}
        return Effect(
            names, levels, grid, curves, along, partial, curve_of, len(self._cells) == len(names[:2])
        )

    def _curve(self, value: float | None, varied: Cells) -> Curve:
        fit, frame, interval = self._fit, self._frame(varied), self._interval
        estimate, _, width = Predictor.of(fit)(frame, interval)
        if np.isnan(estimate).mean() > 0.5:
            # An aliased column cannot stay fixed as this one moves, so leave it out, as the summary does.
            estimate, _, width = Predictor(fit.moments, fit.solution.shifted)(frame, interval)
        assert width is not None
        return Curve(value, estimate, width, np.hypot(width, interval.margin))

    def _frame(self, varied: Cells) -> Frame:
        rows, request = len(next(iter(varied.values()))), self._reader.request
        cells = {name: np.full(rows, value) for name, value in self._typical.items()} | varied
        numbers = [self._numbers(name, cells[name]) for name in request.numbers]
        labels = [Labels(cells[name], self._levels[name]) for name in request.labels]
        frame = self._reader.frame(Block(0, rows, numbers, labels))
        # A transform may be undefined between the values that were fitted, which leaves a gap in the curve.
        frame.values = [np.where(np.isinf(values), np.nan, values) for values in frame.values]
        return frame

    def _numbers(self, name: str, cells: NDArray[Any]) -> NDArray[Any]:
        if name not in self._levels:
            return cells
        numbers = np.full(len(self._levels[name]), np.nan)  # The column is both a number and a factor.
        numbers[self._cells[name]] = self._sample.inputs[self._inputs[name]]
        return np.asarray(numbers[cells])
