"""Least squares on large numeric tables in memory."""

import subprocess
import sys
import tempfile
from functools import partial
from os import environ

import floors
import numpy as np
import pandas as pd
import peers
import polars as pl
from harness import Figure, Job, Peer, as_columns, duration, regression_data
from peers import with_p_values

import slopewise as sw

TITLE = "Fitting in memory, standard errors included"
SHAPES = {
    "10M × 1": (10_000_000, 1),
    "4M × 10": (4_000_000, 10),
    "1M × 50": (1_000_000, 50),
    "200k × 300": (200_000, 300),
}
FIRST_CALL = """
import time, numpy as np, slopewise as sw
x = np.random.default_rng(0).standard_normal((4_000_000, 11))
start = time.perf_counter()
sw.fit_xy(x[:, 1:], x[:, 0]).pvalues
print(time.perf_counter() - start)
"""


def fit_arrays(x, y):
    return with_p_values(sw.fit_xy(x, y))


def fit_table(table):
    return with_p_values(sw.fit("y ~ .", table))


def shape_jobs(shape, rows, columns):
    x, y = regression_data(rows, columns)
    frame, is_wide = pl.DataFrame(as_columns(x, y)), columns > 100
    fastest = Peer("polars-ds", partial(peers.polars_ds, frame, frame.columns[1:]), 1.5 if is_wide else 2)
    others = [
        Peer("scikit-learn", partial(peers.scikit_learn, x, y), 6),
        Peer("statsmodels", partial(peers.statsmodels, x, y), 20),
    ]
    if is_wide:
        others.append(Peer("bare X.T @ X", lambda: x.T @ x, 0.87, compare=False))
    job = partial(Job, floor=floors.blas(x) if is_wide else floors.memory(x, y))
    yield job(f"{shape}, Fortran-order array", partial(fit_arrays, x, y), [fastest, *others])
    yield job(f"{shape}, C-order array", partial(fit_arrays, np.ascontiguousarray(x), y), [fastest])
    yield job(f"{shape}, pandas", partial(fit_table, pd.DataFrame(as_columns(x, y))), [fastest])
    yield job(f"{shape}, Polars", partial(fit_table, frame), [fastest])


def first_call(**variables):
    done = subprocess.run(
        [sys.executable, "-c", FIRST_CALL], env=environ | variables, capture_output=True, check=True
    )
    return duration(float(done.stdout))


def first_call_ever():
    with tempfile.TemporaryDirectory() as empty:
        return first_call(NUMBA_CACHE_DIR=empty)


def jobs():
    for shape, size in SHAPES.items():
        yield from shape_jobs(shape, *size)
    x, y = regression_data(4_000_000, 10)
    x[:, 1] = x[:, 0] + 1e-4 * x[:, 1]
    yield Job(
        "4M × 10, so collinear that the exact pass follows the fast one",
        partial(fit_arrays, x, y),
        [Peer("scikit-learn", partial(peers.scikit_learn, x, y), 3)],
    )
    yield Figure("4M × 10, the first call in a process (imports, loads the kernels)", first_call)
    yield Figure("4M × 10, the first call after installing (compiles the kernels)", first_call_ever)
