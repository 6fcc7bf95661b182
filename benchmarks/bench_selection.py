"""Best subsets against R's leaps, and cross-validated penalties against scikit-learn."""

import shutil
import subprocess
import sys
import tempfile
from functools import cache, partial
from pathlib import Path

import numpy as np
import polars as pl
from bench_files import peak
from harness import Figure, Job, Peer, as_columns, best_time, duration, regression_data
from sklearn.linear_model import ElasticNetCV

import slopewise as sw
from slopewise.moments.folds import Folds

TITLE = "Choosing a model"

# R times itself, so that neither its start-up nor its reading of the file counts against it.
LEAPS = """
data <- as.matrix(read.csv(commandArgs(TRUE)[1]))
library(leaps)
seconds <- system.time(fit <- regsubsets(data[, -1], data[, 1], nvmax = ncol(data) - 1, really.big = TRUE))
cat(format(c(seconds[["elapsed"]], fit$ress[-1]), digits = 15))
"""


@cache
def has_leaps():
    command = ["Rscript", "-e", "library(leaps)"]
    return bool(shutil.which("Rscript")) and not subprocess.run(command, capture_output=True).returncode


def sparse_data(rows, columns, used):
    x, _ = regression_data(rows, columns)
    return x, x[:, :used].sum(axis=1) + np.random.default_rng(1).standard_normal(rows)


def against_leaps(columns, used):
    data = as_columns(*sparse_data(500, columns, used))
    rss, ours = best_time(lambda: sw.select("y ~ .", data).by_size["rss"][1:])
    with tempfile.TemporaryDirectory() as folder:
        pl.DataFrame(data).write_csv(path := Path(folder, "data.csv"))
        printed = subprocess.check_output(["Rscript", "-e", LEAPS, path], text=True)
    theirs, *their_rss = map(float, printed.split())
    verdict = "same RSS" if np.allclose(rss, their_rss, rtol=1e-8) else "DIFFERENT RSS"
    return f"{duration(ours)} against {duration(theirs)}: {theirs / ours:.0f}×, {verdict}"


def penalty_job(name, x, y, l1_ratio, target):
    """Both sides get the same folds, and return the least held-out error."""
    data, rows = as_columns(x, y), np.arange(len(y))
    splits = [(np.delete(rows, held), held) for held in Folds(10).members(0, len(y))]
    standardised = (x - x.mean(axis=0)) / x.std(axis=0)

    def theirs():
        return ElasticNetCV(l1_ratio=l1_ratio, cv=splits).fit(standardised, y).mse_path_.mean(axis=1).min()

    def ours():
        return sw.fit_penalized("y ~ .", data, l1_ratio).cv_mse

    peer = Peer("scikit-learn's LassoCV" if l1_ratio == 1 else "scikit-learn's ElasticNetCV", theirs, target)
    return Job(name, ours, [peer], rtol=1e-4 if len(y) > 10_000 else 2e-2)


def memory(*arguments):
    with tempfile.TemporaryDirectory() as folder:
        table = pl.DataFrame(as_columns(*sparse_data(1_000_000, 20, 5))).lazy()
        pl.concat([table] * 12).sink_parquet(
            path := Path(folder, "large.parquet"), compression="uncompressed"
        )
        return peak(
            [Path(sys.executable).with_name("slopewise"), arguments[0], "y ~ .", path, *arguments[1:]]
        )


def jobs():
    for columns, used in ((40, 5), (40, 10), (45, 12)) if has_leaps() else ():
        name = f"best subsets of {columns} correlated predictors ({used} matter), against R's leaps"
        yield Figure(name, partial(against_leaps, columns, used), "5×")
    yield penalty_job("ten-fold lasso, 200k × 100, 10 matter", *sparse_data(200_000, 100, 10), 1, 8)
    yield penalty_job("ten-fold lasso, 200k × 100, all matter", *regression_data(200_000, 100), 1, 8)
    yield penalty_job("ten-fold lasso, 300 × 8", *sparse_data(300, 8, 4), 1, 2)
    yield penalty_job("ten-fold elastic net, 1,000 × 30", *sparse_data(1000, 30, 10), 0.5, 2)
    yield Figure(
        "peak memory, select on a 2 GB file", partial(memory, "select", "--folds", "10"), "under 400 MB"
    )
    yield Figure(
        "peak memory, lasso on a 2 GB file", partial(memory, "fit", "--penalty", "lasso"), "under 400 MB"
    )
