"""The peers' ways of fitting a line. Each returns the estimates with the intercept first."""

import numpy as np
import polars_ds as pds
import statsmodels.api as sm
from sklearn.linear_model import LinearRegression


def polars_ds(frame, predictors, **options):
    """Coefficients only. Without `singular_x_tol=0` it gives null on correlated data."""
    fit = pds.lin_reg(*predictors, target="y", add_bias=True, singular_x_tol=0, **options)
    return np.roll(frame.select(fit).item().to_numpy(), 1)


def scikit_learn(x, y, weights=None):
    fit = LinearRegression().fit(x, y, sample_weight=weights)
    return np.r_[fit.intercept_, fit.coef_]


def statsmodels(x, y):
    return with_p_values(sm.OLS(y, sm.add_constant(x, has_constant="add")).fit())


def with_p_values(fit):
    """The estimates of our model or of statsmodels', after making it work out its p-values."""
    assert fit.pvalues is not None
    return np.asarray(fit.params if hasattr(fit, "params") else fit.coef)
