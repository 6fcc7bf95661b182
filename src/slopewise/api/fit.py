"""Fitting one linear model."""

from typing import Any

from slopewise.api.model import Model
from slopewise.design.binding import bind, needed_names
from slopewise.errors import SlopewiseError, choose
from slopewise.inference.fit import Fit
from slopewise.inference.robust import COVARIANCES, sandwich
from slopewise.moments.fitting import least_squares
from slopewise.sources.arrays import array_source
from slopewise.sources.base import Source
from slopewise.sources.opening import open_source

SOLVERS = ("direct",)


def fit(
    formula: str,
    data: Any,
    weights: str | None = None,
    cov: str = "classical",
    cluster: str | None = None,
    solver: str = "direct",
) -> Model:
    """Fits a formula such as "mass ~ flipper + species" by least squares.

    `data` is a path, a pattern, a list of paths, a data frame, a dict of columns or an iterator of tables.
    `weights` names a column of precision weights. `cov` is "classical", or "HC0" to "HC3" for standard errors
    that allow unequal variance; `cluster` names a column within whose groups the errors may be correlated.
    """
    cov, solver = _checked(cov, cluster, solver)
    with open_source(data, needed_names(formula, weights=weights, cluster=cluster)) as source:
        return _fit(formula, source, weights, cov, cluster, solver, by_position=False)


def fit_xy(
    X: Any,
    y: Any,
    intercept: bool = True,
    weights: Any = None,
    cov: str = "classical",
    cluster: Any = None,
    solver: str = "direct",
) -> Model:
    """Fits y on the columns of X, named x1, x2, ... The options are `fit`'s, with arrays for names."""
    cov, solver = _checked(cov, cluster, solver)
    if y is None:
        raise SlopewiseError("y is None. Pass an array with one value for each row of X.")
    extra = {
        name: values for name, values in (("weights", weights), ("cluster", cluster)) if values is not None
    }
    names = [name if name in extra else None for name in ("weights", "cluster")]
    formula = "y ~ ." if intercept else "y ~ 0 + ."
    return _fit(formula, array_source(X, y, extra), names[0], cov, names[1], solver, by_position=True)


def _checked(cov: str, cluster: Any, solver: str) -> tuple[str, str]:
    cov = choose("cov", cov, COVARIANCES)
    if cluster is not None and cov not in ("classical", "HC1"):
        raise SlopewiseError(f"Clustered errors use HC1's scaling, not {cov}'s. Leave out cov or cluster.")
    return cov, choose("solver", solver, SOLVERS)


def _fit(
    formula: str,
    source: Source,
    weights: str | None,
    cov: str,
    cluster: str | None,
    solver: str,
    by_position: bool,
) -> Model:
    design = bind(formula, source, weights, required=() if cluster is None else (cluster,))
    result = Fit(*least_squares(design, source))
    if cov != "classical" or cluster is not None:
        result = Fit(result.moments, result.solution, sandwich(result, source, cov, cluster))
    return Model(result, source.flavour, source.notes(), by_position)
