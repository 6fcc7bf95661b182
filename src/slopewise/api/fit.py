"""Fitting one linear model."""

from dataclasses import replace
from typing import Any, cast

import numpy as np

from slopewise.api.model import Model
from slopewise.api.new_rows import headers_of
from slopewise.api.solvers import Solver, by_descent, checked_solver
from slopewise.design.binding import bind, needed_names
from slopewise.design.terms import MAX_COLUMNS, Design, TooWide
from slopewise.errors import SlopewiseError, choose, quoted
from slopewise.inference.fit import Fit
from slopewise.inference.robust import COVARIANCES, sandwich
from slopewise.moments.fitting import least_squares
from slopewise.moments.moments import Moments
from slopewise.moments.solution import Solution
from slopewise.sources.arrays import array_source
from slopewise.sources.base import Source
from slopewise.sources.opening import open_source
from slopewise.sources.sparse import SparseSource

_WAY_PAST_THE_LIMIT = ' To fit it anyway, without standard errors, use solver="descent".'
_SPARSE_WORK = 2**27  # Dense products below this many take less time than loading Numba.


def fit(
    formula: str,
    data: Any,
    weights: str | None = None,
    cov: str = "classical",
    cluster: str | None = None,
    solver: str = "direct",
    rate: float | None = None,
    seed: int | None = 0,
) -> Model:
    """Fits a formula such as "mass ~ flipper + species" by least squares.

    `data` is a path, a pattern, a list of paths, a data frame, a dict of columns or an iterator of tables.
    `weights` names a column of precision weights. `cov` is "classical", or "HC0" to "HC3" for standard errors
    that allow unequal variance; `cluster` names a column within whose groups the errors may be correlated.

    `solver` is "direct", "descent" (on the cross-products) or "sgd" (mini-batches, shuffled by `seed`).
    The last two choose their own `rate` unless given one. Past the column limit, "descent" gives a model
    without standard errors.
    """
    cov, method = _checked(cov, cluster), checked_solver(solver, rate, seed)
    with open_source(data, needed_names(formula, weights=weights, cluster=cluster)) as source:
        try:
            design = _bound(formula, source, weights, cluster)
        except TooWide as error:
            raise TooWide(f'{error} For so many numeric columns, use fit_xy with solver="descent".') from None
        try:
            return _fit(design, source, cov, cluster, method, by_position=False)
        except TooWide as error:
            _allow_wide(str(error), cov, cluster, method)
        from slopewise.api.wide_fitting import fit_wide

        return cast(Model, fit_wide(design, source, method.rate))


def fit_xy(
    X: Any,
    y: Any,
    intercept: bool = True,
    weights: Any = None,
    cov: str = "classical",
    cluster: Any = None,
    solver: str = "direct",
    rate: float | None = None,
    seed: int | None = 0,
) -> Model:
    """Fits y on the columns of X, named x1, x2, ... The options are `fit`'s, with arrays for names.

    X may be a SciPy sparse matrix.
    """
    cov, method = _checked(cov, cluster), checked_solver(solver, rate, seed)
    if not isinstance(intercept, int | np.bool_):
        raise SlopewiseError(f"intercept must be True or False, not {quoted(intercept)}.")
    if y is None:
        raise SlopewiseError("y is None. Pass an array with one value for each row of X.")
    extra = {
        name: values for name, values in (("weights", weights), ("cluster", cluster)) if values is not None
    }
    names = [name if name in extra else None for name in ("weights", "cluster")]
    shape: Any = getattr(X, "shape", ())
    source = None if len(shape) == 2 and shape[1] + intercept > MAX_COLUMNS else array_source(X, y, extra)
    if source is None or len(source.names) - 1 + intercept > MAX_COLUMNS:
        _allow_wide(
            f"The model needs over {MAX_COLUMNS:,} columns, which is the limit.", cov, cluster, method
        )
        from slopewise.api.wide_fitting import fit_wide_xy

        return cast(Model, fit_wide_xy(X, y, weights, intercept, method.rate))
    design = _bound("y ~ ." if intercept else "y ~ 0 + .", source, *names)
    model = _fit(design, source, cov, names[1], method, by_position=True)
    return replace(model, _headers=headers) if (headers := headers_of(X)) else model


def _checked(cov: str, cluster: Any) -> str:
    cov = choose("cov", cov, COVARIANCES)
    if cluster is not None and cov not in ("classical", "HC1"):
        raise SlopewiseError(f"Clustered errors use HC1's scaling, not {cov}'s. Leave out cov or cluster.")
    return cov


def _allow_wide(refusal: str, cov: str, cluster: Any, solver: Solver) -> None:
    if solver.name != "descent":
        raise TooWide(refusal + _WAY_PAST_THE_LIMIT) from None
    if cov != "classical" or cluster is not None:
        raise TooWide(
            f"Past {MAX_COLUMNS:,} columns there are no standard errors. Leave out cov and cluster."
        ) from None


def _bound(formula: str, source: Source, weights: str | None, cluster: str | None) -> Design:
    return bind(formula, source, weights, required=() if cluster is None else (cluster,))


def _fit(
    design: Design, source: Source, cov: str, cluster: str | None, solver: Solver, by_position: bool
) -> Model:
    moments, solution = (by_position and _from_nonzeros(design, source)) or least_squares(design, source)
    run, notes = None, source.notes()
    if solver.name != "direct":
        solution, run, note = by_descent(moments, solution, source, solver)
        notes += (note,)
    result = Fit(moments, solution)
    if cov != "classical" or cluster is not None:
        result = Fit(moments, solution, sandwich(result, source, cov, cluster))
    return Model(result, source.flavour, notes, by_position, run)


def _from_nonzeros(design: Design, source: Source) -> tuple[Moments, Solution] | None:
    """The fit of a sparse matrix, where that is quicker than making its blocks dense."""
    if not isinstance(source, SparseSource) or design.required:
        return None
    rows, width = source.matrix.shape
    if rows * width * (width + 100) < _SPARSE_WORK or source.matrix.nnz > 0.15 * rows * width:
        return None
    from slopewise.moments.sparse import sparse_least_squares

    return sparse_least_squares(design, source)
