"""Tables as they come: small, gappy, weighted, with factors and transforms; robust errors; prediction."""

import tempfile
from functools import partial
from pathlib import Path

import floors
import numpy as np
import pandas as pd
import peers
import polars as pl
import polars_ds as pds
import pyfixest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from glum import GeneralizedLinearRegressor
from harness import Figure, Job, Peer, as_columns, best_time, regression_data
from interfaces import forms
from peers import with_p_values

import slopewise as sw

TITLE = "Everyday tables, robust errors and prediction"
PENGUINS = Path(__file__).parent.parent / "examples" / "penguins.csv"
NAMES = [f"x{j}" for j in range(1, 11)]
ALL = "y ~ " + " + ".join(NAMES)


def ours(formula, table, **options):
    return lambda: with_p_values(sw.fit(formula, table, **options))


def by_name(model):
    """Estimates in the order of their names, since statsmodels puts factors first."""
    names = model.names if hasattr(model, "names") else model.params.index
    return with_p_values(model)[np.argsort(list(names))]


def against_formula_api(name, formula, frame, target=5):
    peer = Peer("statsmodels", lambda: by_name(smf.ols(formula, frame).fit()), target)
    return Job(name, lambda: by_name(sw.fit(formula, frame)), [peer])


def against_polars_ds(name, frame, formula="y ~ .", predictors=None, **options):
    predictors = predictors or [column for column in frame.columns if column.startswith("x")]
    peer = Peer("polars-ds", partial(peers.polars_ds, frame, predictors, **options))
    is_wide, (form,) = frame.width > 100, forms(frame, ["Polars"])
    floor = (
        floors.blas(frame.to_numpy())
        if is_wide
        else form.floor(None if formula == "y ~ ." else ["y", *NAMES[:4]])
    )
    return Job(name, ours(formula, frame), [peer], 1e-5, floor)


def small_jobs():
    x, y = regression_data(200, 10)
    frame = pd.DataFrame(as_columns(x, y))
    yield against_formula_api("200 × 10, a formula fit with p-values", ALL, frame)
    yield against_formula_api(
        "penguins, with factors and gaps",
        "body_mass_g ~ flipper_length_mm + species * sex",
        pd.read_csv(PENGUINS),
    )
    yield Job(
        "200 × 10, fit_xy with p-values",
        lambda: with_p_values(sw.fit_xy(x, y)),
        [Peer("statsmodels", partial(peers.statsmodels, x, y), 1)],
    )
    with tempfile.TemporaryDirectory() as folder:
        sw.fit(ALL, frame).save(Path(folder, "model.json"))
        model, theirs = sw.load(Path(folder, "model.json")), smf.ols(ALL, frame).fit()
    for kind, row in (("a dict", {name: [1.5] for name in NAMES}), ("pandas", frame[:1])):
        peer = Peer("statsmodels", partial(theirs.predict, row), 10)
        yield Job(f"predicting one row of {kind} from a loaded model", partial(model.predict, row), [peer])


def untuned_jobs():
    rng = np.random.default_rng(1)
    for rows, columns in ((5_003, 7), (37_777, 12), (250_001, 3), (333_333, 23), (20_011, 150)):
        yield against_polars_ds(
            f"{rows:,} × {columns}", pl.DataFrame(as_columns(*regression_data(rows, columns)))
        )
    frame = pl.DataFrame(as_columns(*regression_data(1_234_567, 10)))
    yield against_polars_ds("1.2M × 10, integers", frame.with_columns((pl.col(NAMES) * 100).cast(pl.Int64)))
    yield against_polars_ds("1.2M × 10, float32", frame.cast(pl.Float32))
    weights = rng.uniform(0.5, 2, len(frame))
    # polars-ds 0.13 cannot take weights under Polars 2.
    peer = Peer("scikit-learn", partial(peers.scikit_learn, frame[NAMES].to_numpy(), frame["y"], weights), 6)
    yield Job("1.2M × 10, weights", ours("y ~ .", frame.with_columns(w=weights), weights="w"), [peer])
    gappy = frame.with_columns(
        pl.when(pl.lit(rng.random(len(frame)) > 0.1)).then(pl.col(name)).alias(name) for name in NAMES
    )
    yield against_polars_ds("1.2M × 10, 10% of cells missing", gappy, null_policy="skip")
    x1, x2, x3, x4 = map(pl.col, NAMES[:4])
    yield against_polars_ds(
        "1.2M rows, transforms and an interaction",
        frame,
        "y ~ x1 + x2 + I(x1^2) + log(abs(x3)) + sqrt(abs(x4)) + x1:x2",
        [x1, x2, (x1**2).alias("a"), x3.abs().log(), x4.abs().sqrt(), (x1 * x2).alias("b")],
    )


def factor_jobs(frame):
    rng = np.random.default_rng(2)
    codes = rng.integers(500, size=len(frame))
    wide = frame.assign(
        g=pd.Categorical.from_codes(codes, [f"g{n:03}" for n in range(500)]), y=frame["y"] + codes / 500
    )

    def glum():
        fit = GeneralizedLinearRegressor(family="normal", alpha=0, drop_first=True).fit(
            wide.drop(columns="y"), wide["y"]
        )
        return np.r_[fit.intercept_, fit.coef_]

    def fixest(formula, table):
        return pyfixest.feols(formula, table, vcov="iid", lean=True, store_data=False, copy_data=False).coef()

    yield Job("1M × 10 and a factor of 500 levels", ours("y ~ .", wide), [Peer("glum", glum, 3)], rtol=1e-4)
    text = frame.assign(g=rng.choice(["north", "south", "east", "west", "centre"], len(frame)))
    yield Job(
        "1M × 10 and a text column",
        lambda: with_p_values(sw.fit("y ~ .", text))[1:11],
        [Peer("pyfixest", partial(fixest, ALL + " | g", text))],
    )
    yield against_formula_api("1M rows, slopes by a text column", "y ~ (x1 + x2 + x3) * g", text, target=2)


def robust_jobs(frame):
    table = pl.from_pandas(frame)
    report = pds.lin_reg_report(*NAMES, target="y", add_bias=True, std_err="hc3").alias("report")
    peer = Peer("polars-ds", lambda: np.roll(table.select(report).unnest("report")["hc3_se"].to_numpy(), 1))
    yield Job("1M × 10, HC3", lambda: sw.fit(ALL, table, cov="HC3").se, [peer])
    ids = np.random.default_rng(3).integers(50_000, size=len(frame))
    for kind, site in (("numbered", ids), ("named", np.char.add("site ", ids.astype(str)))):
        sites = frame.assign(site=site)
        peer = Peer("pyfixest", lambda sites=sites: pyfixest.feols(ALL, sites, vcov={"CRV1": "site"}).se(), 5)
        yield Job(
            f"1M × 10, 50,000 {kind} clusters",
            lambda sites=sites: sw.fit(ALL, sites, cluster="site").se,
            [peer],
        )


def prediction_jobs(x, y):
    model, with_ones = sw.fit_xy(x, y), sm.add_constant(x)
    theirs, estimator = sm.OLS(y, with_ones).fit(), peers.LinearRegression().fit(x, y)
    peer = Peer("statsmodels", lambda: theirs.get_prediction(with_ones).conf_int(obs=True)[:, 1], 3)
    yield Job(
        "1M × 10, prediction intervals",
        lambda: model.predict_interval(x)["upper"],
        [peer],
        floor=floors.memory(x, outputs=3),
    )
    yield Job(
        "1M × 10, predictions",
        partial(model.predict, x),
        [Peer("scikit-learn", partial(estimator.predict, x))],
        floor=floors.memory(x, outputs=1),
    )


def growth():
    times = [best_time(partial(sw.fit_xy, *regression_data(rows, 10)))[1] for rows in (1_000_000, 10_000_000)]
    return f"{times[1] / times[0]:.1f} times"


def jobs():
    yield from small_jobs()
    yield from untuned_jobs()
    x, y = regression_data(1_000_000, 10)
    frame = pd.DataFrame(as_columns(x, y))
    yield from factor_jobs(frame)
    yield from robust_jobs(frame)
    yield from prediction_jobs(x, y)
    yield Figure("the time for 10M × 10 over that for 1M × 10", growth, "about 10 times")
