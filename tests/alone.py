"""Checks one of many models against `fit` on just its rows."""

import warnings

import numpy as np
import pytest

FORMULAS = [
    "y ~ a + b",
    "y ~ 1",
    "y ~ 0 + a + b",
    "y ~ 0 + g + a",
    "y ~ a * g + h",
    "y ~ g * h + a:b",
    "y ~ h / a + flag",
    "y ~ a * b * c + I(a^2) + I(a^3)",
    "log(y) ~ sqrt(a) + offset(b) + C(g, ref='r')",
]
STATISTICS = ["nobs", "df", "df_resid", "r2", "adj_r2", "sigma", "f", "p", "log_likelihood", "aic", "bic"]


def with_gaps(table, *names):
    rng = np.random.default_rng(5)
    return table | {
        name: np.where(rng.random(len(table[name])) < 0.05, np.nan, table[name]) for name in names
    }


def assert_matches(models, index, alone):
    """Terms that the single fit lacks must be NaN."""
    assert set(alone.names) <= set(models.names)
    for part in ("coef", "se", "pvalues"):
        known = dict(zip(alone.names, getattr(alone, part), strict=True))
        expected = [known.get(name, np.nan) for name in models.names]
        np.testing.assert_allclose(
            getattr(models, part)[index], expected, rtol=1e-7 if part == "pvalues" else 1e-9
        )
    ours, theirs = models.glance().row(index, named=True), alone.glance().row(0, named=True)
    for name in set(STATISTICS) & set(ours):
        assert ours[name] == pytest.approx(theirs[name], rel=1e-7, abs=1e-12, nan_ok=True), name


def quietly(function, *arguments, **options):
    with warnings.catch_warnings(action="ignore"):
        return function(*arguments, **options)
