"""The estimates of many models of one formula, and their tables."""

import enum
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from slopewise.design.frame import Mask
from slopewise.design.layout import Layout
from slopewise.inference.distributions import f_p, interval_bounds, two_sided_p
from slopewise.inference.quality import Quality
from slopewise.moments.many.solving import Solved
from slopewise.moments.many.stack import Stack
from slopewise.moments.plan import Indices
from slopewise.sources.base import Floats


class Lack(enum.IntEnum):
    """Why a model has no estimates at all."""

    NONE = 0
    NO_ROWS = 1
    FEW_ROWS = 2
    OUT_OF_RANGE = 3
    NOT_FULL = 4
    BELOW_MINIMUM = 5
    UNORDERED = 6


@dataclass(frozen=True, eq=False)
class Estimates:
    """Arrays have a last axis of models."""

    layout: Layout
    coef: Floats
    se: Floats
    quality: Quality
    error: Floats
    lack: NDArray[np.int8]
    references: Indices  # (factors, models): the level that a model's contrasts are taken from.

    @classmethod
    def blank(cls, layout: Layout, count: int, lack: Lack, among: Indices | slice = slice(None)) -> Estimates:
        """Some models have no estimates for the given reason. The others must be filled in with `put`."""
        numbers, terms = np.empty((2 * len(layout.names) + 3, count)), len(layout.names)
        numbers[:, among] = np.nan
        coef, se, (residual, explained, error) = np.split(numbers, [terms, 2 * terms])
        nobs, rank = np.zeros((2, count), dtype=np.intp)
        quality = Quality(nobs, rank, layout.design.intercept, residual, explained, np.zeros(count))
        references = np.zeros((len(layout.levels), count), dtype=np.intp)
        return cls(layout, coef, se, quality, error, np.full(count, lack, dtype=np.int8), references)

    @classmethod
    def of(
        cls, stack: Stack, solved: Solved, log_weights: Floats, lack: NDArray[np.int8] | None = None
    ) -> Estimates:
        """`lack` marks models that are to have no estimates, whatever their rows allow."""
        found = np.zeros(len(stack.rows), dtype=np.int8)
        found[(stack.rows < solved.width) & (stack.rows == solved.rank)] = Lack.FEW_ROWS
        found[solved.out_of_range] = Lack.OUT_OF_RANGE
        found[stack.rows == 0] = Lack.NO_ROWS
        lack = found if lack is None else np.where(lack, lack, found)
        parts, rank = [solved.coef, solved.residual_norm, solved.explained_norm, solved.error], solved.rank
        if lack.any():
            parts, rank = [np.where(lack, np.nan, part) for part in parts], np.where(lack, 0, rank)
        coef, residual, explained, error = parts
        quality = Quality(stack.rows, rank, stack.layout.design.intercept, residual, explained, log_weights)
        return cls(
            stack.layout, coef, solved.unit_se * quality.sigma, quality, error, lack, solved.references
        )

    def _arrays(self) -> list[NDArray[Any]]:
        parts = (self.coef, self.se, *self.quality, self.error, self.lack, self.references)
        return [part for part in parts if isinstance(part, np.ndarray)]

    def put(self, models: Indices | slice, others: Estimates) -> None:
        for ours, theirs in zip(self._arrays(), others._arrays(), strict=True):
            ours[..., models] = theirs

    @property
    def count(self) -> int:
        return len(self.lack)

    @property
    def is_fitted(self) -> Mask:
        return np.asarray(self.lack == Lack.NONE)

    @cached_property
    def df_resid(self) -> Indices:
        return np.where(self.lack, 0, self.quality.df_resid)

    @cached_property
    def digits(self) -> Indices:
        """As `solution.digits_within`."""
        error = np.where(self.error < 1, np.maximum(self.error, 1e-15), 1.0)
        return (-np.log10(error)).astype(np.intp)

    @cached_property
    def t(self) -> Floats:
        with np.errstate(divide="ignore", invalid="ignore"):
            return self.coef / self.se

    @cached_property
    def pvalues(self) -> Floats:
        return np.asarray(two_sided_p(self.t, self.df_resid))

    def coefficients(self, level: float, adjusted: bool) -> dict[str, Floats]:
        """The numbers of a table with a row for each model and term."""
        columns = {"estimate": self.coef, "se": self.se, "t": self.t, "p": self.pvalues}
        columns |= interval_bounds(self.coef, self.se, level, self.df_resid)
        if adjusted:
            columns["p_adjusted"] = self.adjusted
        return {name: values.T.flatten() for name, values in columns.items()}

    @cached_property
    def adjusted(self) -> Floats:
        return np.array([false_discovery(each) for each in self.pvalues]).reshape(self.coef.shape)

    def statistics(self, adjusted: bool) -> dict[str, NDArray[Any]]:
        """The numbers of a table with a row for each model."""
        quality = self.quality
        df = np.maximum(quality.rank - quality.intercept, 0)
        with np.errstate(divide="ignore", invalid="ignore"):
            f = np.where(df, (quality.explained_norm / quality.sigma) ** 2 / df, np.nan)
        p = f_p(f, df, self.df_resid)
        columns = {"nobs": quality.nobs.copy(), "df": df, "df_resid": self.df_resid.copy()}
        columns |= {"r2": quality.r2, "adj_r2": quality.adj_r2, "sigma": quality.sigma, "f": f, "p": p}
        if adjusted:
            columns["p_adjusted"] = false_discovery(p)
            columns |= {"log_likelihood": quality.log_likelihood, "aic": quality.aic, "bic": quality.bic}
        return columns | {"digits": self.digits.copy()}


def false_discovery(p: Floats) -> Floats:
    """Benjamini and Hochberg's adjustment, among the p-values that exist."""
    known = np.flatnonzero(~np.isnan(p))
    falling, adjusted = known[np.argsort(-p[known])], np.full(len(p), np.nan)
    adjusted[falling] = np.minimum.accumulate(p[falling] * (len(known) / np.arange(len(known), 0, -1)))
    return adjusted
