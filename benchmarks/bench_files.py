"""The whole `slopewise fit` and `predict` commands on files, from the start of the process to its end."""

import pickle
import tempfile
from functools import cache, partial
from pathlib import Path

import polars as pl
import statsmodels.api as sm
from harness import Figure, Floor, Job, Peer, as_columns, best_time, regression_data
from interfaces import our_command, peak_memory, printed, printed_json, python_command, start_up

import slopewise as sw

TITLE = "Files: the whole command"

POLARS_DS = """
import json, sys, polars as pl, polars_ds as pds
scan = (pl.scan_csv if sys.argv[1].endswith("csv") else pl.scan_parquet)(sys.argv[1])
report = pds.lin_reg_report(*[f"x{j}" for j in range(1, 11)], target="y", add_bias=True)
*slopes, intercept = scan.select(report.alias("r")).unnest("r").collect()["beta"]
print(json.dumps([intercept, *slopes]))
"""
STATSMODELS = """
import json, sys, pandas as pd, statsmodels.api as sm
data = pd.read_csv(sys.argv[1])
fit = sm.OLS(data.pop("y"), sm.add_constant(data)).fit()
fit.summary()
print(json.dumps(list(fit.params)))
"""
PREDICT = """
import pickle, sys, numpy as np, polars as pl
from scipy.stats import t
coef, covariance, sigma, df = pickle.load(open(sys.argv[1], "rb"))
table = pl.read_csv(sys.argv[2])
x = table.select(pl.lit(1.0), pl.exclude("y")).to_numpy()
prediction, half = x @ coef, t.ppf(0.975, df) * np.sqrt(((x @ covariance) * x).sum(axis=1) + sigma**2)
table = table.with_columns(prediction=prediction, lower=prediction - half, upper=prediction + half)
table.write_csv(sys.argv[3])
"""
UNTIDY = {
    "title, footer and CRLF": lambda text: (b"Report\n\n" + text + b"Source: us\n").replace(b"\n", b"\r\n"),
    "semicolons and decimal commas": lambda text: text.replace(b",", b";").replace(b".", b","),
    "UTF-16 with tabs": lambda text: text.replace(b",", b"\t").decode().encode("utf-16"),
    "every cell quoted": lambda text: b'"' + text.replace(b",", b'","').replace(b"\n", b'"\n"')[:-1],
    "spaces round cells": lambda text: text.replace(b",", b" , "),
    "runs of spaces": lambda text: text.replace(b",", b"  "),
    "typographic minus": lambda text: text.replace(b"-", "−".encode()),
    "units and empty lines": lambda text: text.replace(b"\n", b" kg\n\n").replace(b" kg", b"", 1),
}


def fit_command(path):
    return our_command("fit", "y ~ .", path, "--json")


def ours(file):
    return [row["estimate"] for row in printed_json(fit_command(file()))["coefficients"]]


def peer(script, file):
    return printed_json(python_command(script, file()))


def floor(file):
    return Floor("imports and parser", lambda: start_up(file()).run())


def predicting(name, file, folder):
    """The peer is the quickest script that we could write, with the estimates at hand."""
    model, theirs, output = (Path(folder, each) for each in ("model.json", "model.pickle", "predictions.csv"))

    @cache
    def fitted():
        table = pl.read_csv(file(), n_rows=10_000)
        sw.fit("y ~ .", table).save(model)
        fit = sm.OLS(table["y"].to_numpy(), sm.add_constant(table.drop("y").to_numpy())).fit()
        theirs.write_bytes(pickle.dumps((fit.params, fit.cov_params(), fit.scale**0.5, fit.df_resid)))
        return file()

    def run(command):
        printed(command)
        return pl.read_csv(output, n_rows=100)["upper"]

    by_hand = Peer(
        "a Polars and SciPy script", lambda: run(python_command(PREDICT, theirs, fitted(), output))
    )
    return Job(
        f"`slopewise predict`, {name}",
        lambda: run(our_command("predict", model, fitted(), "-o", output)),
        [by_hand],
        floor=floor(file),
    )


def jobs():
    with tempfile.TemporaryDirectory() as folder:

        @cache
        def table(rows):
            return pl.DataFrame(as_columns(*regression_data(rows, 10))).select(pl.all().round(5))

        @cache
        def file(name, rows, copies=1, form=None):
            """Written on first use, so that a run of some jobs makes only their files."""
            path = Path(folder, name)
            frames = pl.concat([table(rows).lazy()] * copies)
            frames.sink_csv(path) if path.suffix == ".csv" else frames.sink_parquet(path)
            if form:
                path.write_bytes(UNTIDY[form](path.read_bytes()))
            return path

        def memory(name, copies):
            path = file(name, 4_000_000, copies)
            figure = peak_memory(fit_command(path))
            if copies == 1:
                return f"{figure} (Polars with polars-ds: {peak_memory(python_command(POLARS_DS, path))})"
            files = [partial(file, name.removeprefix("ten-"), 4_000_000, 1), lambda: path]
            once, often = (best_time(partial(ours, each), patience=0)[1] for each in files)
            path.unlink()
            return f"{figure}, in {often / once:.1f} times the time"

        small = partial(file, "small.csv", 300)
        yield Job(
            "300 × 11 CSV",
            partial(ours, small),
            [Peer("pandas, statsmodels", partial(peer, STATSMODELS, small))],
            floor=floor(small),
        )
        yield predicting("300 × 11 CSV", small, folder)
        yield predicting("1M × 11 CSV", partial(file, "rows.csv", 1_000_000), folder)
        for kind in ("CSV", "Parquet"):
            name = f"large.{kind.lower()}"
            large = partial(file, name, 4_000_000, 1)
            yield Job(
                f"4M × 11 {kind}",
                partial(ours, large),
                [Peer("Polars, polars-ds", partial(peer, POLARS_DS, large))],
                floor=floor(large),
            )
            yield Figure(f"peak memory, 4M rows of {kind}", partial(memory, name, 1), "under 400 MB")
            yield Figure(
                f"peak memory, 40M rows of {kind}", partial(memory, f"ten-{name}", 10), "under 400 MB"
            )
        clean = Peer("slopewise on the clean file", partial(ours, partial(file, "clean.csv", 2_000_000)), 0.5)
        for number, form in enumerate(UNTIDY):
            yield Job(
                f"untidy 2M × 11: {form}",
                partial(ours, partial(file, f"{number}.csv", 2_000_000, 1, form)),
                [clean],
            )
