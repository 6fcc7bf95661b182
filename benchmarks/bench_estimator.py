"""The scikit-learn estimator, beside the one that it replaces."""

import floors
import numpy as np
import pandas as pd
import polars as pl
import scipy.sparse
from harness import Job, Peer, regression_data
from interfaces import real_file
from sklearn import linear_model
from sklearn.model_selection import cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, PolynomialFeatures, StandardScaler

from slopewise.sklearn import LinearRegression

TITLE = "The scikit-learn estimator"


def race(name, call, target=2.0, rtol=1e-6, fitted_on=None, floor=None, **options):
    """`call` gets each library's estimator."""
    ours, theirs = LinearRegression(**options), linear_model.LinearRegression(**options)
    if fitted_on:
        ours.fit(*fitted_on), theirs.fit(*fitted_on)
    return Job(name, lambda: call(ours), [Peer("scikit-learn", lambda: call(theirs), target)], rtol, floor)


def fitting(name, *data, **options):
    return race(f"fit, {name}", lambda estimator: estimator.fit(*data).coef_, **options)


def each_form(x, y):
    columns = {f"c{j}": column.copy() for j, column in enumerate(x.T)}
    yield "arrays", np.ascontiguousarray(x), y
    yield "pandas", pd.DataFrame(columns), pd.Series(y, name="y")
    yield "Polars", pl.DataFrame(columns), pl.Series("y", y)


def form_jobs(rows, columns, size):
    for form, x, y in each_form(*regression_data(rows, columns)):
        label, fitted = (
            f"{size}, {form}",
            {"fitted_on": (x, y), "floor": floors.memory(np.asarray(x), outputs=1)},
        )
        yield fitting(label, x, y, target=6.0 if rows >= 10**6 else 2.0)
        yield race(f"predict, {label}", lambda estimator, x=x: estimator.predict(x), **fitted)
        yield race(f"score, {label}", lambda estimator, x=x, y=y: estimator.score(x, y), **fitted)


def kind_jobs(rows, columns, size):
    x, y = regression_data(rows, columns)
    x, weights = np.ascontiguousarray(x), np.random.default_rng(1).uniform(0.5, 2, rows)
    single, whole = x.astype(np.float32), (100 * x).astype(np.int64)
    yield fitting(f"{size}, float32", single, y.astype(np.float32), rtol=1e-2)
    yield race(
        f"predict, {size}, float32",
        lambda each: each.predict(single),
        2.0,
        1e-2,
        (single, y),
        floors.memory(single, outputs=1),
    )
    yield fitting(f"{size}, integers", whole, y)
    yield fitting(f"{size}, weights", x, y, weights)
    yield fitting(f"{size}, positive", x, y, positive=True)
    yield fitting(f"{size}, with a redundant column", np.c_[x, x[:, 0] + x[:, 1]], y)
    yield fitting(f"{size}, 3 outputs", x, np.c_[y, y * y, weights])


def shape_jobs():
    rng = np.random.default_rng(0)
    x, y = regression_data(100_000, 100)
    yield fitting("100k × 100", np.ascontiguousarray(x), y)
    yield fitting("10k × 50, 200 outputs", regression_data(10_000, 50)[0], rng.standard_normal((10_000, 200)))
    yield fitting("1,201 × 700", *regression_data(1201, 700))
    yield fitting("40 × 90", *regression_data(40, 90))


def sparse_jobs():
    rng = np.random.default_rng(0)
    for rows, factors, levels, size in ((200_000, 5, 20, "200k × 100"), (3001, 3, 7, "3,001 × 21")):
        x = OneHotEncoder().fit_transform(rng.integers(levels, size=(rows, factors)))
        yield fitting(f"sparse one-hot {size}", x, rng.standard_normal(rows), rtol=1e-3)
    codes = (rng.random((150_001, 6)) ** 3 * [3, 8, 12, 30, 50, 200]).astype(int)
    x = scipy.sparse.hstack([OneHotEncoder().fit_transform(codes), rng.normal(3, 1, (150_001, 2))], "csr")
    y = x @ rng.standard_normal(x.shape[1]) + rng.standard_normal(150_001)
    yield fitting("sparse 150,001 × 305, uneven levels and two numbers", x, y, rtol=1e-1)
    x = scipy.sparse.random_array((100_003, 400), density=0.02, format="csr", rng=rng)
    yield fitting("sparse 100,003 × 400, 2% filled", x, x @ rng.standard_normal(400) + y[:100_003], rtol=1e-3)


def workflow_jobs():
    table = real_file("randhie").pandas()
    x, y = table.drop(columns="mdvis"), table["mdvis"]
    yield fitting("RAND health data, 20,190 × 9, pandas", x, y)
    yield race("cross_val_score, RAND health data", lambda estimator: cross_val_score(estimator, x, y))

    def quadratic(estimator):
        return make_pipeline(StandardScaler(), PolynomialFeatures(2), estimator).fit(x, y).predict(x)

    yield race("a pipeline with all squares and products, RAND health data", quadratic)
    rows, response = regression_data(100_003, 23)
    yield race("cross_val_score, 100,003 × 23", lambda estimator: cross_val_score(estimator, rows, response))


def jobs():
    yield from form_jobs(1_000_000, 10, "1M × 10")
    yield from form_jobs(200, 10, "200 × 10")
    yield from kind_jobs(301, 7, "301 × 7")
    yield from kind_jobs(250_007, 13, "250,007 × 13")
    yield from shape_jobs()
    yield from sparse_jobs()
    yield from workflow_jobs()
