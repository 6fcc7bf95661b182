"""The statistics that follow from a fit's sizes and sums of squares, for one model or an array of them."""

from typing import Any, NamedTuple

import numpy as np


def _over(a: Any, b: Any) -> Any:
    """NaN where b is zero."""
    return a / np.where(b, b, np.nan)


class Quality(NamedTuple):
    nobs: Any
    rank: Any
    intercept: bool
    residual_norm: Any
    explained_norm: Any  # About the mean, or about zero if there is no intercept.
    log_weights: Any

    @property
    def df_resid(self) -> Any:
        return self.nobs - self.rank

    @property
    def sigma(self) -> Any:
        return _over(self.residual_norm, np.sqrt(self.df_resid))

    @property
    def total_norm(self) -> Any:
        return np.hypot(self.residual_norm, self.explained_norm)

    @property
    def r2(self) -> Any:
        return _over(self.explained_norm, self.total_norm) ** 2

    @property
    def adj_r2(self) -> Any:
        adjusted = 1 - _over(self.sigma, self.total_norm) ** 2 * (self.nobs - self.intercept)
        return np.where(self.rank == self.intercept, adjusted - adjusted, adjusted)

    @property
    def log_likelihood(self) -> Any:
        norm = np.where(self.residual_norm, self.residual_norm, np.nan)
        log_variance = 2 * np.log(norm) - np.log(np.maximum(self.nobs, 1))
        return (self.log_weights - self.nobs * (np.log(2 * np.pi) + 1 + log_variance)) / 2

    @property
    def aic(self) -> Any:
        """As in R, sigma counts as a parameter."""
        return 2 * (self.rank + 1) - 2 * self.log_likelihood

    @property
    def bic(self) -> Any:
        return np.log(np.maximum(self.nobs, 1)) * (self.rank + 1) - 2 * self.log_likelihood
