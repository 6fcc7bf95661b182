"""F tests of terms and of linear restrictions, under whichever covariance the fit has."""

import math
from collections.abc import Collection, Iterable
from typing import Any

import numpy as np

from slopewise.errors import SlopewiseError, listed
from slopewise.inference.fit import Fit, FTest
from slopewise.moments.submodels import lost_directions
from slopewise.moments.ties import unshifted_ties
from slopewise.syntax.restrictions import parse_restrictions

_RANK_TOLERANCE = 1e-10


def containing(fit: Fit, term: int) -> list[int]:
    """The other terms that contain a term, as a:b contains a."""
    terms = fit.design.terms
    return [index for index, other in enumerate(terms) if other.variables > terms[term].variables]


def _loss(fit: Fit, terms: Iterable[int]) -> tuple[float, int, float]:
    """The Wald statistic, rank and sum of squares lost by dropping some terms."""
    dropped = [column for term in terms for column in fit.layout.term_columns[term]]
    if not dropped:
        return 0.0, 0, 0.0
    directions = lost_directions(fit.moments, fit.solution, dropped)
    values = fit.effects @ directions
    with np.errstate(over="ignore"):
        return fit.wald(directions, values), len(values), float(values @ values)


def term_test(fit: Fit, terms: Collection[int], without: Collection[int] = ()) -> tuple[FTest, float]:
    """The test of some terms, and their sum of squares, in the model that lacks the terms in `without`."""
    (wald, df, squares), (wald_0, df_0, squares_0) = _loss(fit, {*terms, *without}), _loss(fit, without)
    return fit.f_test(float(np.maximum(wald - wald_0, 0.0)), df - df_0), max(squares - squares_0, 0.0)


def anova(fit: Fit) -> dict[str, Any]:
    terms = fit.design.terms
    results = [term_test(fit, [index], containing(fit, index)) for index in range(len(terms))]
    return {
        "term": [term.label for term in terms],
        "sum_sq": np.array([squares for _, squares in results]),
        "df": np.array([test.df for test, _ in results], dtype=np.int64),
        "df_resid": np.full(len(terms), fit.df_tests),
        "f": np.array([test.f for test, _ in results]),
        "p": np.array([test.p for test, _ in results]),
    }


def linear_test(fit: Fit, hypothesis: str) -> FTest:
    solution = fit.solution
    rows = np.array(parse_restrictions(hypothesis, fit.layout.names))
    weights, constants = rows[:, :-1], rows[:, -1]
    if len(solution.slack):
        relations = unshifted_ties(fit.moments, solution)
        unidentified = np.abs(weights @ relations) > 1e-6 * (np.abs(weights) @ np.abs(relations))
        if unidentified.any():
            aliased = np.array(fit.layout.names)[~solution.kept][unidentified.any(axis=0)]
            raise SlopewiseError(
                f"The data cannot test this: it involves columns tied to the aliased {listed(aliased)}. "
                "Drop the aliased terms and fit again."
            )
    loadings, excess = weights @ solution.spread, weights @ np.nan_to_num(solution.coef) + constants
    sizes = np.hypot.reduce(loadings, axis=1)
    left, singular, directions = np.linalg.svd(loadings / sizes[:, None], full_matrices=False)
    df = int(np.count_nonzero(singular > _RANK_TOLERANCE))
    left, excess = left[:, :df], excess / sizes
    scale = np.abs(excess).max() + np.abs(constants / sizes).max()
    if not math.isclose(np.abs(excess - left @ (excess @ left)).max(), 0, abs_tol=1e-8 * scale):
        raise SlopewiseError("These restrictions contradict each other. Remove one.")
    return fit.f_test(fit.wald(directions[:df].T, excess @ left / singular[:df]), df)
