"""Fitting past the column limit, from a formula or from arrays."""

from typing import Any

import numpy as np

from slopewise.api.run import Run
from slopewise.api.solvers import effort, require_convergence
from slopewise.api.wide import WideModel
from slopewise.api.wide_rows import as_matrix, complete_rows
from slopewise.design.layout import Layout
from slopewise.design.terms import MAX_COLUMNS, Design
from slopewise.design.wide import Observations, WideDesign, observe
from slopewise.errors import SlopewiseError, counted
from slopewise.moments.matrix_free import solve_matrix_free
from slopewise.sources.arrays import array_source
from slopewise.sources.base import Floats, Request, Source
from slopewise.sources.vectors import is_a


def fit_wide(design: Design, source: Source, rate: float | None) -> WideModel:
    layout, rows = observe(WideDesign.of(design), source)
    return _fitted(rows, design.intercept, rate, layout, source.flavour, source.notes())


def fit_wide_xy(X: Any, y: Any, weights: Any, intercept: bool, rate: float | None) -> WideModel:
    matrix = as_matrix(X)
    companions = array_source(
        np.empty((matrix.shape[0], 0)), y, {} if weights is None else {"weights": weights}
    )
    usable, y = complete_rows(matrix), _vector(companions, "y")
    usable &= ~np.isnan(y)
    if weights is not None:
        weights = _vector(companions, "weights")
        if (weights < 0).any():
            raise SlopewiseError(
                f"The weight in row {np.argmax(weights < 0) + 1} is negative. "
                "Correct it, or use 0 to leave the row out."
            )
        usable &= weights > 0
    if not usable.all():
        matrix, y, weights = matrix[usable], y[usable], None if weights is None else weights[usable]
    rows = Observations(matrix, y, weights, len(usable) - len(y))
    return _fitted(
        rows, bool(intercept), rate, None, "pandas" if is_a(X, "pandas", "DataFrame") else "polars", ()
    )


def _vector(source: Source, name: str) -> Floats:
    blocks = source.map(Request(numbers=(name,)), lambda block: block.numbers[0])
    values = np.concatenate(list(blocks), dtype=np.float64)
    if np.isinf(values).any():
        row = np.argmax(np.isinf(values)) + 1
        raise SlopewiseError(f"{name} is infinite in row {row}. Correct it, or use NaN to drop the row.")
    return values


def _fitted(
    rows: Observations,
    intercept: bool,
    rate: float | None,
    layout: Layout | None,
    flavour: str,
    notes: tuple[str, ...],
) -> WideModel:
    if not len(rows.response):
        raise SlopewiseError("No row is complete, with a positive weight. Check the data for gaps.")
    found = solve_matrix_free(rows.matrix, rows.response, rows.weights, intercept, rate)
    require_convergence(found.descent)
    notes += (
        f"Fitted matrix-free by {effort(found.descent)}. Past {MAX_COLUMNS:,} columns there are no standard "
        "errors, tests or intervals.",
        "Redundant columns are not detected. If there are any, these estimates are one of many sets that fit "
        "equally well, and sigma is too large.",
    )
    if rows.dropped:
        notes += (f"Dropped {counted(rows.dropped, 'row')} with a missing cell or a weight of zero.",)
    coef = np.append([found.intercept] * intercept, found.slopes)
    figures = len(rows.response), rows.dropped, 1 - found.unexplained, found.residual_norm
    return WideModel(coef, intercept, layout, flavour, *figures, notes, Run(found.descent))
