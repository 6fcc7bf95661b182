"""Correlations and verdicts."""

import numpy as np
import pandas as pd
import polars as pl
import scipy.stats
from harness import Figure, Job, Peer, as_columns, best_time, duration, regression_data
from sklearn.linear_model import LinearRegression

import slopewise as sw

TITLE = "Which predictors matter"


def upper(matrix):
    matrix = np.asarray(matrix)
    return matrix[np.triu_indices(len(matrix), 1)]


def named(x):
    return {f"x{j}": x[:, j] for j in range(x.shape[1])}


def pearson(rows, columns, order):
    x = np.asarray(regression_data(rows, columns)[0], order=order)
    frame = pl.DataFrame(named(x))
    data, kind = (frame, "Polars frame") if order == "F" else (named(x), "row-major array")
    peers = [Peer("NumPy corrcoef", lambda: upper(np.corrcoef(x, rowvar=False)))]
    if order == "F":
        peers.append(Peer("Polars corr", lambda: upper(frame.corr())))
    return Job(f"correlate, {rows:,} × {columns}, {kind}", lambda: sw.correlate(data)["r"], peers)


def small_pearson(rows, columns):
    """NumPy gives r alone. SciPy is the peer that also gives p and an interval."""
    x = regression_data(rows, columns)[0]
    data, (first, second) = named(x), np.triu_indices(columns, 1)

    def with_scipy():
        result = scipy.stats.pearsonr(x[:, first], x[:, second])
        result.confidence_interval()
        return result.statistic

    peers = [
        Peer("SciPy pearsonr", with_scipy),
        Peer("NumPy corrcoef, r only", lambda: upper(np.corrcoef(x.T)), None),
    ]
    return Job(f"correlate, {rows:,} × {columns}", lambda: sw.correlate(data)["r"], peers)


def with_gaps(rows, columns, method):
    x = regression_data(rows, columns)[0]
    x[np.random.default_rng(1).random(x.shape) < 0.05] = np.nan
    frame = pd.DataFrame(named(x))
    peers = [Peer("pandas corr", lambda: upper(frame.corr(method)))]
    name = f"correlate, {method}, {rows:,} × {columns}, 5% missing"
    return Job(name, lambda: sw.correlate(frame, method=method)["r"], peers)


def spearman(rows, columns):
    x = regression_data(rows, columns)[0]
    frame = pl.DataFrame(named(x))
    peers = [
        Peer("SciPy spearmanr", lambda: upper(scipy.stats.spearmanr(x).statistic)),
        Peer("Polars rank and corr", lambda: upper(frame.select(pl.all().rank()).corr())),
    ]
    name = f"correlate, spearman, {rows:,} × {columns}"
    return Job(name, lambda: sw.correlate(frame, method="spearman")["r"], peers)


def explain(rows, columns):
    x, y = regression_data(rows, columns)
    data = as_columns(x, y)
    peer = Peer("one scikit-learn fit", lambda: LinearRegression().fit(x, y), target=1.0, compare=False)
    return Job(f"explain, {rows:,} × {columns}", lambda: sw.explain("y ~ .", data).table, [peer])


def wide_explain(rows, columns):
    """Every column shares one factor with the response, so most are redundant and need partners."""

    def measure():
        x, y = regression_data(rows, columns)
        data = as_columns(x, y + x[:, : columns // 10].sum(axis=1))
        return duration(best_time(lambda: sw.explain("y ~ .", data))[1])

    return Figure(f"explain, {rows:,} × {columns}, most terms redundant", measure, "seconds")


def jobs():
    yield pearson(1_000_000, 50, "F")
    yield pearson(1_000_000, 50, "C")
    yield small_pearson(1_000, 10)
    yield with_gaps(200_000, 50, "pearson")
    yield spearman(500_000, 20)
    yield with_gaps(50_000, 10, "spearman")
    yield explain(1_000_000, 20)
    yield wide_explain(20_000, 200)
