"""Best subsets against R's leaps, and cross-validated penalties against scikit-learn."""

import shutil
import subprocess
import tempfile
from contextlib import contextmanager
from functools import partial
from pathlib import Path

import numpy as np
import polars as pl
from bench_relevance import size_of, survey
from harness import Figure, Job, Peer, as_columns, best_time, duration, regression_data
from interfaces import (
    EVERY_FORM,
    forms,
    our_command,
    peak_memory,
    printed,
    printed_json,
    python_command,
    real_file,
    start_up,
)
from sklearn.datasets import load_diabetes
from sklearn.linear_model import ElasticNet, ElasticNetCV, Ridge

import slopewise as sw
from slopewise.moments.folds import Folds

TITLE = "Choosing a model"

LEAPS = """
library(leaps)
data <- as.matrix(read.csv(commandArgs(TRUE)[1]))
search <- function() {
  fit <- regsubsets(data[, -1], data[, 1], nvmax = ncol(data) - 1, really.big = TRUE)
  cat(format(fit$ress[-1, 1], digits = 15), "\\n")
}
"""
ON_REQUEST = 'input <- file("stdin", "r"); while (length(readLines(input, 1))) { search(); flush(stdout()) }'
LASSO_SCRIPT = """
import sys, polars as pl
from sklearn.linear_model import LassoCV
table = pl.read_csv(sys.argv[1], infer_schema_length=2000).to_numpy()
x, y = table[:, 1:], table[:, 0]
print(LassoCV(cv=10).fit((x - x.mean(axis=0)) / x.std(axis=0), y).mse_path_.mean(axis=1).min())
"""


def has_leaps():
    command = ["Rscript", "-e", "library(leaps)"]
    return bool(shutil.which("Rscript")) and not subprocess.run(command, capture_output=True).returncode


def some_matter(rows, columns, used):
    x, _ = regression_data(rows, columns)
    y = x[:, :used].sum(axis=1) + np.random.default_rng(1).standard_normal(rows)
    return pl.DataFrame(as_columns(x, y))


def diabetes():
    return pl.DataFrame(as_columns(*load_diabetes(return_X_y=True, scaled=False)))


def floats(text):
    return list(map(float, text.split()))


@contextmanager
def running_leaps(table):
    """R stays open with the table loaded, so neither its start-up nor its reading counts against it."""
    with tempfile.TemporaryDirectory() as folder:
        table.write_csv(path := Path(folder, "data.csv"))
        command = ["Rscript", "-e", LEAPS + ON_REQUEST, path]
        with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, bufsize=0) as r:
            lines = open(r.stdout.fileno(), closefd=False)  # noqa: SIM115 (the process closes it)

            def search():
                r.stdin.write(b"\n")
                return floats(lines.readline())

            yield search


def subsets(name, table, wanted, target=2):
    with running_leaps(table) as search:
        for form in forms(table, wanted):

            def ours(form=form):
                return sw.select("y ~ .", form.data).by_size["rss"][1:]

            peer = Peer("R's leaps, on a matrix in memory", search, target)
            yield Job(f"select, {name}, {form.name}", ours, [peer], 1e-8, form.floor())


def subsets_command(name, table, target=2):
    for form in forms(table, ["CSV"]):

        def ours(form=form):
            found = printed_json(our_command("select", "y ~ .", form.data, "--json"))
            return [row["rss"] for row in found["by_size"][1:]]

        def theirs(form=form):
            return floats(printed(["Rscript", "-e", LEAPS + "search()", form.data]))

        peers = [Peer("Rscript with leaps", theirs, target)]
        yield Job(f"`slopewise select`, {name}", ours, peers, 1e-8, start_up(form.data))


def equal_effects(columns):
    """The hardest kind: the subsets of one size all fit about as well."""
    table = some_matter(500, columns, columns)
    found, seconds = best_time(lambda: sw.select("y ~ .", table), patience=1)
    return f"{duration(seconds)}, {found.by_size['proven'].sum()} of {columns + 1} sizes proven"


def standardised(x, weights=None):
    x = x - np.average(x, axis=0, weights=weights)
    return x / np.sqrt(np.average(x * x, axis=0, weights=weights))


def least_error(x, y, l1_ratio, folds, weights=None):
    """scikit-learn's, given each row's fold."""
    splits = [(np.flatnonzero(folds != k), np.flatnonzero(folds == k)) for k in range(10)]
    model = ElasticNetCV(l1_ratio=l1_ratio, cv=splits).fit(standardised(x, weights), y, weights)
    return model.mse_path_.mean(axis=1).min()


def our_folds(rows):
    folds = np.empty(rows, dtype=int)
    for fold, members in enumerate(Folds(10).members(0, rows)):
        folds[members] = fold
    return folds


def penalties(about, table, wanted, l1_ratio=1, target=2):
    """Both sides get the same folds, and return the least held-out error."""
    folds, method = our_folds(len(table)), "lasso" if l1_ratio == 1 else "elastic net"
    for form in forms(table, wanted):

        def theirs(form=form):
            both = form.numpy(*table.columns)
            return least_error(both[:, 1:], both[:, 0], l1_ratio, folds)

        def ours(form=form):
            return sw.fit_penalized("y ~ .", form.data, l1_ratio).cv_mse

        name = f"ten-fold {method}, {size_of(table)}{about}, {form.name}"
        peers = [Peer("scikit-learn's ElasticNetCV", theirs, target)]
        yield Job(name, ours, peers, rtol=1e-3 if len(table) > 10_000 else 5e-2)


def penalty_with_factors(table, wanted):
    folds = our_folds(len(table))
    for form in forms(table, wanted):

        def theirs(form=form):
            rows = form.polars().with_columns(fold=folds).drop_nulls()
            x = rows.drop("y", "w", "firm", "fold").to_dummies(["region", "plan"], drop_first=True)
            y, fold, w = (rows[name].to_numpy() for name in ("y", "fold", "w"))
            return least_error(x.to_numpy(), y, 1, fold, w)

        def ours(form=form):
            return sw.fit_penalized("y ~ . - firm", form.data, weights="w").cv_mse

        name = f"ten-fold lasso, {len(table):,} rows with factors, gaps and weights, {form.name}"
        yield Job(name, ours, [Peer("scikit-learn's ElasticNetCV", theirs)], rtol=1e-3)


def one_penalty(table, l1_ratio, alpha):
    both = table.to_numpy()
    x, y = both[:, 1:], both[:, 0]

    def theirs():
        if not l1_ratio:
            return Ridge(alpha * len(y)).fit(standardised(x), y).coef_ / x.std(axis=0)
        return ElasticNet(alpha, l1_ratio=l1_ratio, precompute=True, tol=1e-8).fit(
            standardised(x), y
        ).coef_ / x.std(axis=0)

    def ours():
        return sw.fit_penalized("y ~ .", table, l1_ratio, alpha).coef[1:]

    name = f"{'lasso' if l1_ratio else 'ridge'} at one alpha, {size_of(table)}, Polars"
    return Job(name, ours, [Peer("scikit-learn", theirs)], rtol=1e-3)


def lasso_command(name, path, response):
    def ours():
        return printed_json(our_command("fit", f"{response} ~ .", path, "--penalty", "lasso", "--json"))[
            "cv_mse"
        ]

    theirs = partial(printed_json, python_command(LASSO_SCRIPT, path))
    peer = Peer("a Polars and scikit-learn script", theirs)
    return Job(f"`slopewise fit --penalty lasso`, {name}", ours, [peer], 5e-2, start_up(path))


def memory(command, *options):
    with tempfile.TemporaryDirectory() as folder:
        table, path = some_matter(1_000_000, 20, 5).lazy(), Path(folder, "large.parquet")
        pl.concat([table] * 12).sink_parquet(path, compression="uncompressed")
        return peak_memory(our_command(command, "y ~ .", path, *options))


def subset_jobs():
    yield from subsets("diabetes (442 × 11)", diabetes(), ["pandas"])
    yield from subsets("1,001 × 22, 7 matter", some_matter(1_001, 21, 7), ["Polars"])
    yield from subsets("100,003 × 16, 5 matter", some_matter(100_003, 15, 5), EVERY_FORM[1:])
    yield from subsets("500 × 41, 10 matter", some_matter(500, 40, 10), ["arrays"], 5)
    yield from subsets("500 × 46, 12 matter", some_matter(500, 45, 12), ["arrays"], 5)
    yield from subsets("500 × 29, all matter equally", some_matter(500, 28, 28), ["arrays"], 5)


def command_jobs():
    if has_leaps():
        yield from subsets_command("diabetes (442 × 11)", diabetes())
        yield from subsets_command("500 × 41, 10 matter", some_matter(500, 40, 10), 5)
        yield from subsets_command("100,003 × 16", some_matter(100_003, 15, 5))
    yield lasso_command("randhie (20,190 × 10)", real_file("randhie").data, "mdvis")


def penalty_jobs():
    yield from penalties(", 10 matter", some_matter(200_000, 100, 10), ["arrays"], target=8)
    yield from penalties("", some_matter(50_021, 30, 12), EVERY_FORM[1:])
    yield from penalties(" (diabetes)", diabetes(), ["pandas"])
    yield from penalties("", some_matter(1_000, 30, 10), ["Polars"], 0.5)
    yield from penalties("", some_matter(101, 500, 8), ["Polars"])
    yield from penalty_with_factors(survey(50_021), ["pandas", "CSV"])
    yield one_penalty(some_matter(100_003, 50, 10), 1, 0.01)
    yield one_penalty(some_matter(503, 12, 4), 1, 0.01)
    yield one_penalty(some_matter(20_011, 200, 50), 0, 0.1)


def jobs():
    if has_leaps():
        yield from subset_jobs()
    yield Figure("select, 500 × 41, all matter equally", partial(equal_effects, 40), "all proven")
    yield from penalty_jobs()
    yield from command_jobs()
    for name, command in (("select", ("select", "--folds", "10")), ("lasso", ("fit", "--penalty", "lasso"))):
        yield Figure(f"peak memory, {name} on a 2 GB file", partial(memory, *command), "under 400 MB")
