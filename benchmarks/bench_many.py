"""Groups, windows and responses, against polars-ds, polars-ols and scikit-learn."""

import numpy as np
import polars as pl
import polars_ds as pds
import polars_ols  # noqa: F401 (adds the least_squares namespace)
from harness import Job, Peer, as_columns, regression_data
from sklearn.linear_model import LinearRegression

import slopewise as sw

TITLE = "Many models"
PREDICTORS = [f"x{j}" for j in range(1, 6)]
FORMULA = f"y ~ {' + '.join(PREDICTORS)}"


def intercept_first(lists):
    """The peers put the intercept last."""
    return np.roll(lists.list.to_array(6).to_numpy(), 1, axis=1)


def groups(rows, count, text=False, target=3.0):
    keys = pl.Series(np.random.default_rng(1).integers(0, count, rows))
    keys = "store " + keys.cast(pl.String).str.zfill(6) if text else keys
    frame = pl.DataFrame(as_columns(*regression_data(rows, 5))).with_columns(g=keys)

    def peer():
        fits = frame.group_by("g").agg(coef=pds.lin_reg(*PREDICTORS, target="y", add_bias=True))
        return intercept_first(fits.sort("g")["coef"])

    name = f"{count:,} groups{' named by text' * text}, {rows:,} x 5"
    peers = [Peer("polars-ds, coefficients only", peer, target)]
    yield Job(f"{name}, with standard errors", lambda: sw.fit_groups(FORMULA, frame, by="g").coef, peers)
    if rows >= 10**6 and not text:
        yield Job(
            f"{name}, the whole tidy table",
            lambda: sw.fit_groups(FORMULA, frame, by="g").tidy()["estimate"],
            [Peer("polars-ds, coefficients only", peer, None)],
        )


def windows(rows, window):
    frame = pl.DataFrame(as_columns(*regression_data(rows, 5)))

    def with_ds():
        fits = frame.select(pds.rolling_lin_reg(*PREDICTORS, target="y", window_size=window, add_bias=True))
        return intercept_first(fits.to_series().struct.field("coeffs")[-100:])

    def with_ols():
        options = {"window_size": window, "add_intercept": True, "mode": "coefficients"}
        fits = frame.select(pl.col("y").least_squares.rolling_ols(*PREDICTORS, **options))
        return np.roll(fits.to_series()[-100:].struct.unnest().to_numpy(), 1, axis=1)

    return Job(
        f"windows of {window:,} rows, {rows:,} x 5, with standard errors",
        lambda: sw.fit_rolling(FORMULA, frame, window=window).coef[-100:],
        [Peer("polars-ds, coefficients only", with_ds), Peer("polars-ols, coefficients only", with_ols)],
        rtol=1e-5,
    )


def responses(rows):
    rng, x = np.random.default_rng(2), regression_data(rows, 50)[0]
    y = np.asfortranarray(x @ rng.uniform(-1, 1, (50, 100)) / 7 + rng.standard_normal((rows, 100)))
    columns = {f"x{j}": x[:, j] for j in range(50)} | {f"y{j}": y[:, j] for j in range(100)}
    formula = " + ".join(f"y{j}" for j in range(100)) + " ~ ."
    return Job(
        f"100 responses, {rows:,} x 50, with standard errors",
        lambda: sw.fit_responses(formula, columns).coef[:, 1:],
        [Peer("scikit-learn, coefficients only", lambda: LinearRegression().fit(x, y).coef_, 3.0)],
    )


def jobs():
    yield from groups(1_000_000, 10_000)
    yield from groups(1_000_000, 10_000, text=True, target=2.0)
    yield from groups(20_000, 200, target=2.0)
    yield windows(1_000_000, 250)
    yield windows(1_000_000, 100_000)
    yield windows(10_000, 250)
    yield responses(100_000)
    yield responses(10_000)
