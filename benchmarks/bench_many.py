"""Groups, windows and responses, against polars-ds, polars-ols, Polars and scikit-learn.

Slopewise always works out standard errors too. A peer gives only coefficients, unless it says otherwise.
"""

import tempfile
from functools import partial
from pathlib import Path

import floors
import numpy as np
import polars as pl
import polars_ds as pds
import polars_ols  # noqa: F401 (adds the least_squares namespace)
from harness import Job, Peer, as_columns, regression_data
from interfaces import forms, our_command, printed, python_command, real_file, start_up
from sklearn.linear_model import LinearRegression

import slopewise as sw

TITLE = "Many models"
POLARS = ("Polars",)
# By default polars-ds gives up on correlated predictors.
lin_reg = partial(pds.lin_reg, add_bias=True, singular_x_tol=0.0)
LEVELS = ("east", "north", "south", "west")


def table_of(rows, width, kind=""):
    """A table, its formula, the peers' predictors, and the weights' name."""
    rng, names = np.random.default_rng(3), [f"x{j + 1}" for j in range(width)]
    table, terms, columns = pl.DataFrame(as_columns(*regression_data(rows, width))), names, names
    if kind == "10% of rows with a gap":
        holes = rng.integers(0, 10 * width, rows)
        table = table.with_columns(
            table[name].set(pl.Series(holes == j), None) for j, name in enumerate(names)
        )
    elif kind == "weights":
        table = table.with_columns(w=rng.uniform(0.5, 2, rows))
    elif kind == "integers and float32":
        table = table.cast(pl.Float32).with_columns((pl.col("x1", "x2") * 100).cast(pl.Int64))
        columns = [pl.col(name).cast(pl.Float64) for name in names]
    elif kind == "a text factor":
        table = table.with_columns(f=pl.Series(LEVELS).gather(rng.integers(0, len(LEVELS), rows)))
        terms = [*names, "f"]
        columns = names + [(pl.col("f") == level).cast(pl.Float64).alias(level) for level in LEVELS[1:]]
    elif kind == "a transform and an interaction":
        terms = [*names, "sin(x1)", "x1:x2"]
        columns = [*names, pl.col("x1").sin().alias("a"), (pl.col("x1") * pl.col("x2")).alias("b")]
    elif kind == "nearly collinear":
        table = table.with_columns(x2=pl.col("x1") + 1e-3 * pl.col("x2"))
    return table, f"y ~ {' + '.join(terms)}", columns, "w" if kind == "weights" else None


def label(*parts):
    return ", ".join(part for part in parts if part)


def intercept_first(coefficients):
    """The peers put the intercept last."""
    if coefficients.dtype == pl.Struct:
        return np.roll(coefficients.struct.unnest().to_numpy(), 1, axis=1)
    return np.roll(coefficients.list.to_array(len(coefficients[0])).to_numpy(), 1, axis=1)


def with_keys(table, count, text=False):
    """The groups are of one size, since polars-ds stops at any that is too small."""
    keys = pl.Series(np.random.default_rng(1).permutation(len(table)) % count)
    return table.with_columns(g="store " + keys.cast(pl.String).str.zfill(6) if text else keys)


def grouped_by_ds(table, columns, y="y", by="g"):
    return table.group_by(by).agg(coef=lin_reg(*columns, target=pl.col(y).cast(pl.Float64))).sort(by)


def grouped_by_ols(table, columns, weights):
    options = {"add_intercept": True, "mode": "coefficients", "null_policy": "drop"}
    fit = pl.col("y").least_squares.least_squares(*columns, sample_weights=weights, **options)
    return table.group_by("g").agg(coef=fit).sort("g")


def groups(rows, width, count, kind="", wanted=POLARS, target=2.0):
    table, formula, columns, weights = table_of(rows, width, kind)
    for form in forms(with_keys(table, count, kind == "named by text"), wanted):

        def peer(form=form):
            own = form.polars()
            fits = grouped_by_ols(own, columns, weights) if weights else grouped_by_ds(own, columns)
            return intercept_first(fits["coef"])

        yield Job(
            label(f"{count:,} groups, {rows:,} × {width}", kind, form.name),
            lambda form=form: sw.fit_groups(formula, form.data, "g", weights).coef,
            [Peer("polars-ols" if weights else "polars-ds", peer, target)],
            rtol=1e-5,
            floor=form.floor(),
        )


def real_groups():
    form, columns = real_file("randhie"), ["lpi", "fmde", "disea"]
    yield Job(
        "2 groups, the RAND health file, 20,190 × 3",
        lambda: sw.fit_groups("mdvis ~ lpi + fmde + disea", form.data, "hlthg").coef,
        [
            Peer(
                "polars-ds",
                lambda: intercept_first(grouped_by_ds(form.polars(), columns, y="mdvis", by="hlthg")["coef"]),
            ),
        ],
        floor=form.floor(["mdvis", "hlthg", *columns]),
    )


def group_results(rows, count):
    table, formula, columns, _ = table_of(rows, 5)
    table, size = with_keys(table, count), f"{count:,} groups, {rows:,} × 5"
    models, fits = sw.fit_groups(formula, table, "g"), grouped_by_ds(table, columns)
    slopes = fits.select("g", *(pl.col("coef").list.get(j).alias(f"b{j}") for j in range(6)))

    def report():
        found = table.group_by("g").agg(fit=pds.lin_reg_report(*columns, target="y", add_bias=True))
        errors = found.sort("g").explode("fit").unnest("fit")["std_err"]
        return np.roll(errors.to_numpy().reshape(count, 6), 1, axis=1)

    def joined():
        fitted = sum((pl.col(name) * pl.col(f"b{j}") for j, name in enumerate(columns)), pl.col("b5"))
        return table.lazy().join(slopes.lazy(), "g", "left", maintain_order="left").select(fitted).collect()

    yield Job(
        f"{size}, fit and tidy()",
        lambda: sw.fit_groups(formula, table, "g").tidy()["se"],
        [Peer("polars-ds, its report", report)],
    )
    yield Job(f"{size}, predict", lambda: models.predict(table), [Peer("Polars, a join", joined)])


def windows(rows, width, window, kind="", wanted=POLARS):
    table, formula, columns, weights = table_of(rows, width, kind)
    y, has_gaps = pl.col("y").cast(pl.Float64), kind == "10% of rows with a gap"

    def with_ds(form):
        if window == "expanding":
            fit = pds.recursive_lin_reg(*columns, target=y, start_with=50, add_bias=True)
        else:
            gaps = {"null_policy": "skip", "min_valid_rows": width + 2} if has_gaps else {}
            fit = pds.rolling_lin_reg(*columns, target=y, window_size=window, add_bias=True, **gaps)
        return intercept_first(form.polars().select(fit).to_series().struct.field("coeffs")[-3:])

    def with_ols(form):
        options = {"add_intercept": True, "mode": "coefficients", "sample_weights": weights}
        size = rows if window == "expanding" else window
        fit = y.least_squares.rolling_ols(*columns, window_size=size, min_periods=50, **options)
        return intercept_first(form.polars().select(fit).to_series()[-3:])

    name = "expanding windows" if window == "expanding" else f"windows of {window:,} rows"
    # polars-ds takes no weights, and polars-ols gives a window with a gap no estimates of its own.
    peers = ({} if has_gaps else {"polars-ols": with_ols}) | ({} if weights else {"polars-ds": with_ds})
    for form in forms(table, wanted):
        yield Job(
            label(f"{name}, {rows:,} × {width}", kind, form.name),
            lambda form=form: sw.fit_rolling(formula, form.data, window, weights=weights).coef[-3:],
            [Peer(name, partial(run, form)) for name, run in peers.items()],
            rtol=1e-5,
            floor=form.floor(outputs=2 * (len(columns) + 1)),
        )


def time_windows(rows):
    table, formula, columns, _ = table_of(rows, 3)
    minutes = np.cumsum(np.random.default_rng(4).integers(1, 60, rows)).astype("m8[m]")
    table = table.with_columns(time=np.datetime64("2020-01-01", "us") + minutes)

    def peer():
        fit = pl.col("y").least_squares.ols(*columns, add_intercept=True, mode="coefficients")
        fits = table.rolling("time", period="7d").agg(coef=fit)
        return intercept_first(fits["coef"][-3:])

    yield Job(
        f"windows of 7 days, {rows:,} × 3, Polars",
        lambda: sw.fit_rolling(formula, table, "7d", "time").coef[-3:],
        [Peer("polars-ols", peer)],
    )


def window_table(rows):
    from statsmodels.regression.rolling import RollingOLS

    table, formula, columns, _ = table_of(rows, 5)
    x, y = np.column_stack([np.ones(rows), table[columns].to_numpy()]), table["y"].to_numpy()

    def peer():
        fits = RollingOLS(y, x, 250).fit(use_t=True)
        return fits.conf_int(), fits.pvalues[-1]

    yield Job(
        f"windows of 250 rows, {rows:,} × 5, fit and tidy()",
        lambda: sw.fit_rolling(formula, table, 250).tidy()["p"][-6:],
        [Peer("statsmodels, with p-values and intervals", lambda: peer()[1])],
    )


def response_table(rows, width, count):
    rng, x = np.random.default_rng(2), regression_data(rows, width)[0]
    y = x @ rng.uniform(-1, 1, (width, count)) / 7 + rng.standard_normal((rows, count))
    xs, ys = [f"x{j}" for j in range(width)], [f"y{j}" for j in range(count)]
    return pl.DataFrame(dict(zip(xs + ys, (*x.T, *y.T), strict=True))), " + ".join(ys) + " ~ .", xs, ys


def responses(rows, width, count, wanted=("arrays",), target=2.0):
    table, formula, xs, ys = response_table(rows, width, count)

    def with_sklearn(form):
        both = form.numpy(*xs, *ys)
        return LinearRegression().fit(both[:, :width], both[:, width:]).coef_

    def with_ds(form):
        fits = form.polars().select(lin_reg(*xs, target=ys)).to_series().struct.unnest()
        return [each[0][:-1].to_numpy() for each in fits]

    for form in forms(table, wanted):
        peers = [
            Peer("scikit-learn", partial(with_sklearn, form), target),
            Peer("polars-ds", partial(with_ds, form)),
        ]
        yield Job(
            f"{count} responses, {rows:,} × {width}, {form.name}",
            lambda form=form: sw.fit_responses(formula, form.data).coef[:, 1:],
            peers,
            floor=form.floor(),
        )


def responses_with_gaps(rows, width, count):
    table, formula, xs, ys = response_table(rows, width, count)
    rng = np.random.default_rng(5)
    table = table.with_columns(table[y].set(pl.Series(rng.random(rows) < 0.1), None) for y in ys)

    def peer():
        fits = table.select(lin_reg(*xs, target=y).alias(y) for y in ys)
        return [each[0][:-1].to_numpy() for each in fits]

    yield Job(
        f"{count} responses, {rows:,} × {width}, each with its own 10% missing, Polars",
        lambda: sw.fit_responses(formula, table).coef[:, 1:],
        [Peer("polars-ds", peer)],
    )


def response_predictions(rows, width, count):
    table, formula, xs, ys = response_table(rows, width, count)
    x, models = table[xs].to_numpy(), sw.fit_responses(formula, table)
    theirs = LinearRegression().fit(x, table[ys].to_numpy())
    yield Job(
        f"{count} responses, {rows:,} × {width}, predict",
        lambda: models.predict(table),
        [Peer("scikit-learn", lambda: theirs.predict(x))],
        floor=floors.memory(x, outputs=count),
    )


GROUPS_SCRIPT = """
import sys, polars as pl, polars_ds as pds
fit = pds.lin_reg_report("x1", "x2", "x3", "x4", "x5", target="y", add_bias=True)
found = pl.read_csv(sys.argv[1]).group_by("g").agg(fit=fit).sort("g").explode("fit").unnest("fit")
found.rename({"beta": "estimate"}).write_parquet(sys.argv[2])
"""
WINDOWS_SCRIPT = """
import sys, polars as pl, polars_ds as pds
fit = pds.rolling_lin_reg("x1", "x2", "x3", "x4", "x5", target="y", window_size=250, add_bias=True)
found = pl.read_csv(sys.argv[1]).select(estimate=fit.struct.field("coeffs")).explode("estimate")
found.write_parquet(sys.argv[2])
"""


def commands(rows, options, script):
    table, formula, _, _ = table_of(rows, 5)
    with tempfile.TemporaryDirectory() as folder:
        data, output = Path(folder, "rows.csv"), Path(folder, "estimates.parquet")
        with_keys(table, rows // 100).write_csv(data)

        def run(command):
            printed(command)
            return pl.scan_parquet(output).select("estimate").tail(6).collect().to_series().sort()

        yield Job(
            f"slopewise fit {options} -o, {rows:,} × 5 CSV",
            lambda: run(our_command("fit", formula, data, *options.split(), "-o", output)),
            [Peer("a polars-ds script", lambda: run(python_command(script, data, output)))],
            floor=start_up(data),
        )


KINDS = (
    "10% of rows with a gap",
    "weights",
    "integers and float32",
    "a text factor",
    "a transform and an interaction",
    "nearly collinear",
)
CASES = [
    partial(groups, 1_000_000, 5, 10_000, target=3.0),
    partial(groups, 1_000_000, 5, 10_000, "named by text"),
    partial(groups, 500_009, 5, 3_001, wanted=("pandas", "CSV", "Parquet")),
    *(partial(groups, 300_007, 4, 1_013, kind) for kind in KINDS),
    partial(groups, 1_000_003, 5, 4),
    partial(groups, 1_000_003, 1, 100_000),
    partial(groups, 200_003, 20, 503),
    partial(groups, 20_000, 5, 200),
    partial(groups, 333, 2, 3),
    real_groups,
    partial(group_results, 1_000_000, 10_000),
    partial(group_results, 3_001, 30),
    partial(commands, 1_000_000, "--by g", GROUPS_SCRIPT),
    partial(commands, 3_001, "--by g", GROUPS_SCRIPT),
    partial(windows, 1_000_000, 5, 250),
    partial(windows, 300_007, 5, 100_000),
    partial(windows, 10_000, 5, 250),
    partial(windows, 1_259, 1, 60),
    partial(windows, 100_003, 1, 60, wanted=("pandas", "CSV", "Parquet")),
    *(partial(windows, 50_021, 4, 120, kind) for kind in KINDS),
    partial(windows, 50_021, 10, 500),
    partial(windows, 20_011, 20, 500),
    partial(windows, 100_003, 3, "expanding"),
    partial(time_windows, 20_011),
    partial(window_table, 20_011),
    partial(commands, 200_003, "--window 250", WINDOWS_SCRIPT),
    partial(responses, 100_000, 50, 100, target=3.0),
    partial(responses, 10_000, 50, 100, target=3.0),
    partial(responses, 200_003, 7, 12, wanted=("pandas", "CSV", "Parquet")),
    partial(responses, 1_009, 3, 1_000),
    partial(responses, 333, 4, 3),
    partial(responses_with_gaps, 50_021, 10, 20),
    partial(response_predictions, 200_003, 10, 20),
]


def jobs():
    for case in CASES:
        yield from case()
