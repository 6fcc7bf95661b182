"""A solved model with its covariance, and the statistics that follow from them."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from slopewise.design.layout import Layout
from slopewise.design.terms import Design
from slopewise.inference.distributions import f_p, interval_bounds, two_sided_p
from slopewise.inference.quality import Quality
from slopewise.moments.moments import Moments
from slopewise.moments.solution import Solution, digits_within
from slopewise.moments.submodels import effects
from slopewise.sources.base import Floats

NEGLIGIBLE = 1e-12


@dataclass(frozen=True, eq=False)
class Sandwich:
    """A robust covariance in the solution's orthonormal directions, relative to the classical one."""

    kind: str  # HC0 to HC3, or "cluster".
    meat: Floats
    blind: Floats | None = None  # Projects on the directions that only rows of leverage 1 determine.
    cluster: str | None = None
    clusters: int = 0
    error: float = 0.0


class FTest(NamedTuple):
    f: float
    df: int
    df_resid: Any  # An int, except in a jackknife's tests.
    p: float


@dataclass(frozen=True, eq=False)
class Fit:
    """A *loading* is a vector in the solution's directions: row j of `solution.spread` is estimate j's."""

    moments: Moments
    solution: Solution
    sandwich: Sandwich | None = None

    @property
    def design(self) -> Design:
        return self.moments.design

    @property
    def layout(self) -> Layout:
        return self.moments.layout

    @property
    def cov(self) -> str:
        return self.sandwich.kind if self.sandwich else "classical"

    @property
    def nobs(self) -> int:
        return self.moments.sums.rows

    @property
    def df_resid(self) -> int:
        return self.nobs - self.solution.rank

    @property
    def df_tests(self) -> int:
        """The degrees of freedom of t and F."""
        return self.sandwich.clusters - 1 if self.sandwich and self.sandwich.clusters else self.df_resid

    @property
    def digits(self) -> int:
        return digits_within(max(self.solution.error, self.sandwich.error if self.sandwich else 0.0))

    @property
    def sigma(self) -> float:
        return self.solution.residual_norm / math.sqrt(self.df_resid) if self.df_resid else math.nan

    @cached_property
    def effects(self) -> Floats:
        return effects(self.moments, self.solution)

    @cached_property
    def quality(self) -> Quality:
        solution, explained = self.solution, math.hypot(*self.effects)
        sizes = self.nobs, solution.rank, self.design.intercept
        return Quality(*sizes, solution.residual_norm, explained, self.moments.sums.log_weights)

    @property
    def total_norm(self) -> float:
        """The root of the total sum of squares: about the mean, or about zero if there is no intercept."""
        return float(self.quality.total_norm)

    @property
    def r2(self) -> float:
        return float(self.quality.r2)

    @property
    def adj_r2(self) -> float:
        return float(self.quality.adj_r2)

    @property
    def log_likelihood(self) -> float:
        return float(self.quality.log_likelihood)

    @property
    def aic(self) -> float:
        return float(self.quality.aic)

    @property
    def bic(self) -> float:
        return float(self.quality.bic)

    def variances(self, loadings: Floats) -> Floats:
        """The variance, over sigma², of what each column of `loadings` estimates."""
        if self.sandwich is None:
            return np.asarray(np.einsum("ij,ij->j", loadings, loadings))
        variances = np.maximum(np.einsum("ij,ij->j", self.sandwich.meat @ loadings, loadings), 0.0)
        return np.where(self._is_blind(loadings), np.nan, variances)

    def _is_blind(self, loadings: Floats) -> Any:
        if self.sandwich is None or self.sandwich.blind is None:
            return False
        hidden = self.sandwich.blind @ loadings
        return (hidden * hidden).sum(axis=0) > NEGLIGIBLE * (loadings * loadings).sum(axis=0)

    @cached_property
    def se(self) -> Floats:
        solution, loadings = self.solution, self.solution.spread.T
        sigma = np.where(solution.kept, self.sigma, np.nan) if len(solution.slack) else self.sigma
        if self.moments.basis.exponent is None:
            return np.sqrt(self.variances(loadings)) * sigma
        size = np.abs(loadings).max(axis=0, initial=np.finfo(float).tiny)  # Squares could leave the range.
        return np.asarray(np.sqrt(self.variances(loadings / size)) * size * sigma)

    @property
    def t(self) -> Floats:
        with np.errstate(divide="ignore", invalid="ignore"):
            return self.solution.coef / self.se

    @cached_property
    def pvalues(self) -> Floats:
        return np.asarray(two_sided_p(self.t, self.df_tests))

    def coefficients(self, level: float = 0.95) -> dict[str, Any]:
        coef = self.solution.coef
        columns = {"term": list(self.layout.names), "estimate": coef, "se": self.se, "t": self.t}
        return columns | {"p": self.pvalues} | interval_bounds(coef, self.se, level, self.df_tests)

    def wald(self, directions: Floats, values: Floats) -> float:
        """The Wald statistic for estimates along orthonormal directions that exceed the null by `values`."""
        with np.errstate(all="ignore"):
            if self.sandwich is None or not len(values):
                return float((np.hypot.reduce(values, initial=0.0) / self.sigma) ** 2) if len(values) else 0.0
            scores = values / self.sigma
        variances, axes = np.linalg.eigh(directions.T @ self.sandwich.meat @ directions)
        if (
            np.any(self._is_blind(directions))
            or not variances[0] > NEGLIGIBLE * np.abs(self.sandwich.meat).max()
        ):
            return math.nan
        return float(((scores @ axes) ** 2 / variances).sum())

    def f_test(self, wald: float, df: int) -> FTest:
        f = wald / df if df else math.nan
        return FTest(f, df, self.df_tests, float(f_p(f, df, self.df_tests)))

    @cached_property
    def overall(self) -> FTest:
        """The test that every coefficient but the intercept is zero."""
        first = int(self.design.intercept)
        values = self.effects[first:]
        directions = np.eye(self.solution.rank)[:, first:] if self.sandwich else np.empty((0, 0))
        return self.f_test(self.wald(directions, values), len(values))

    def glance(self) -> dict[str, Any]:
        return {
            "nobs": self.nobs,
            "df": self.overall.df,
            "df_resid": self.df_resid,
            "r2": self.r2,
            "adj_r2": self.adj_r2,
            "sigma": self.sigma,
            "f": self.overall.f,
            "p": self.overall.p,
            "log_likelihood": self.log_likelihood,
            "aic": self.aic,
            "bic": self.bic,
            "cov": self.cov,
            "digits": self.digits,
        }
