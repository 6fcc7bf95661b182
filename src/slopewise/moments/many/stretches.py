"""Exact running sums over stretches of rows, which serve groups and windows alike."""

from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from slopewise.design.frame import Mask, reader
from slopewise.design.terms import Design
from slopewise.moments.basis import SAMPLE_ROWS, Basis
from slopewise.moments.dd import DD
from slopewise.moments.many.features import Features, Recipe
from slopewise.moments.plan import Indices, plan_for
from slopewise.sources.base import Block, Floats, Source

_LOADING = 2**20  # NumPy sums about so many products in the time that loading Numba takes.
_CALLS = 100  # What NumPy's calls cost for each pair of columns, in products.
_CACHED_PRODUCTS = 2**15
_NO_WEIGHTS, _AS_THEY_STAND = np.zeros(0), np.zeros(0, dtype=np.intp)


class Inputs(NamedTuple):
    """Rows as the sums take them."""

    values: list[Floats]  # Each input, scaled.
    weights: Floats  # Empty if there are none.
    cells: NDArray[np.int32]  # (sets of factors, rows)
    order: Indices = _AS_THEY_STAND  # The rows that stretches count along.

    @classmethod
    def of(
        cls, features: Features, basis: Basis, values: Sequence[NDArray[Any]], codes: Sequence[NDArray[Any]]
    ) -> Inputs:
        """A row with a negative code gets the first level, and must not be used."""
        floats, weight = [each.astype(np.float64, copy=False) for each in values], basis.plan.design.weight
        if basis.exponent is not None:
            with np.errstate(over="ignore"):
                floats = [each * scale for each, scale in zip(floats, basis.scale, strict=True)]
        weights = _NO_WEIGHTS if weight is None else floats[weight].copy()
        return cls(floats, weights, features.cells([np.maximum(each, 0) for each in codes], len(floats[0])))

    def among(self, rows: Indices | slice) -> Inputs:
        weights = self.weights[rows] if len(self.weights) else self.weights
        return Inputs([each[rows] for each in self.values], weights, self.cells[:, rows])

    def at(self, places: Indices) -> Floats:
        """(inputs, places), counted along the order."""
        rows = self.order[places] if len(self.order) else places
        return np.array([each[rows] for each in self.values])


class Stretches(NamedTuple):
    """Model m takes the running sums once rows firsts[m] to stops[m] have been added to them."""

    firsts: Indices
    stops: Indices
    restarts: Mask  # The running sums start from zero here. Only then may the shift change.
    backward: bool = False  # The last model comes first.


def scaled_basis(design: Design, source: Source) -> Basis:
    """No shifts, since each model has its own, and a scale for any input that is typically huge or tiny."""
    typical = source.on_sample(reader(design).request, SAMPLE_ROWS, partial(_typical_sizes, design))
    return Basis(plan_for(design), np.zeros(len(typical))).fitted_to(-typical, typical)


def _typical_sizes(design: Design, block: Block) -> Floats:
    sample = np.abs(np.array(reader(design).frame(block).values, dtype=np.float64))
    sizes = (np.sort(each[(each > 0) & (each < np.inf)]) for each in sample)
    return np.array([each[len(each) // 2] if len(each) else 1.0 for each in sizes])


class _Demand:
    """The work asked of this process so far. One small job never loads Numba, but a loop of them does."""

    products = 0


def pays_to_compile(features: Features, rows: int) -> bool:
    _Demand.products += rows * features.entries + _CALLS * features.count**2
    return _Demand.products >= _LOADING


def feature_values(recipe: Recipe, values: Any, shifts: Any, cells: NDArray[np.int32], one: Any) -> list[Any]:
    """Each feature on some rows. The values, the shifts and `one` are all floats or all double-double."""
    lines = [one]
    for earlier, index, is_shifted in recipe.lines[1:].tolist():
        part = values[index] - shifts[index] if is_shifted else values[index]
        lines.append(lines[earlier] * part if earlier else part)
    as_number = DD if isinstance(one, DD) else np.asarray
    return [
        lines[line] if factors < 0 else lines[line] * as_number((cells[factors] == cell) * 1.0)
        for line, factors, cell in recipe.features.tolist()
    ]


def add_stretches(
    features: Features,
    rows: Inputs,
    shifts: Floats,
    stretches: Stretches,
    sums: Floats,
    adding: bool,
    compiled: bool,
) -> None:
    """Fills `sums`, (models, 2, entries), or adds to it. `shifts` is (inputs, models)."""
    if compiled:
        from slopewise.moments.many import compiled_sums

        compiled_sums.add_stretches(features.recipe, rows, shifts, stretches, sums, adding)
        return
    along = slice(None, None, -1 if stretches.backward else 1)
    firsts, stops, restarts = (each[along] for each in stretches[:3])
    sums, counts = sums[along], stops - firsts
    ends = np.cumsum(counts)
    model = np.repeat(np.arange(len(counts)), counts)
    picked = np.arange(len(model)) + (stops - ends)[model]
    run_starts = np.maximum.accumulate(np.where(restarts, ends - counts, 0))
    filled = np.flatnonzero(ends > run_starts)
    depth = np.arange(len(model)) - run_starts[model]
    steps = list(_doublings(depth, stops[model] - 1 - picked if restarts.all() else None))
    if not adding:
        sums[:] = 0.0
    width = max(1, _CACHED_PRODUCTS // max(1, len(model)))
    with np.errstate(all="ignore"):
        left, right = _factors(features, rows, picked, shifts[:, along][:, model])
        for first in range(0, features.entries, width):
            entries = slice(first, first + width)
            terms = (left[features.pairs[0][entries]] * right[features.pairs[1][entries]]).T
            for later, earlier in steps:
                terms[later] += terms[earlier]
            DD(sums[:, 0], sums[:, 1])[filled, entries] += terms[ends[filled] - 1]


def _factors(features: Features, rows: Inputs, picked: Indices, shifts: Floats) -> tuple[DD, DD]:
    """(features, rows), with the weights and without."""
    one, rows = DD(np.ones(len(picked))), rows.among(rows.order[picked] if len(rows.order) else picked)
    lines = feature_values(features.recipe, DD(np.array(rows.values)), DD(shifts), rows.cells, one)
    plain = DD(np.array([line.hi for line in lines]), np.array([line.lo for line in lines]))
    return plain * DD(rows.weights) if len(rows.weights) else plain, plain


def _doublings(depth: Indices, remaining: Indices | None) -> Iterator[tuple[Indices, Indices]]:
    """Additions that leave each term plus the `depth` terms before it.

    Given how many terms remain after each in its run, only the runs' last terms are completed.
    """
    live, step = np.flatnonzero(depth), 1
    while len(live):
        if remaining is not None:
            live = live[remaining[live] & step == 0]
        yield live, live - step
        step *= 2
        live = live[depth[live] >= step]
