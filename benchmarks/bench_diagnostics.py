"""Influence measures, checks, the scikit-learn estimator and the HTML report."""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import polars as pl
import statsmodels.api as sm
from bench_files import PEAK
from harness import Figure, Job, Peer, as_columns, regression_data
from sklearn import linear_model
from sklearn.preprocessing import OneHotEncoder
from statsmodels.stats import diagnostic, stattools

import slopewise as sw
from slopewise.sklearn import LinearRegression

TITLE = "Diagnostics, scikit-learn and the report"
REPORT_ROWS = 4_000_000


def influence_jobs(rows, label, target):
    x, y = regression_data(rows, 10)
    model, results = sw.fit_xy(x, y), sm.OLS(y, sm.add_constant(x)).fit()

    def augment():
        table = model.augment((x, y))
        return table["leverage"].to_numpy(), table["cooks_distance"].to_numpy()

    def influence():
        measures = results.get_influence()
        return measures.hat_matrix_diag, measures.cooks_distance[0]

    def diagnose():
        return [check.statistic for check in model.diagnose((x, y)).checks[:4]]

    def tests():
        return (
            diagnostic.linear_reset(results, power=3, use_f=True).fvalue,
            diagnostic.het_breuschpagan(results.resid, results.model.exog)[0],
            stattools.jarque_bera(results.resid)[0],
            stattools.durbin_watson(results.resid),
        )

    yield Job(f"augment, {label}", augment, [Peer("statsmodels, leverage and Cook's", influence, target)])
    yield Job(f"diagnose, {label}", diagnose, [Peer("statsmodels, four tests", tests)])


def estimator_jobs(rows, columns, label, target):
    x, y = regression_data(rows, columns)
    x = np.ascontiguousarray(x)
    ours, theirs = LinearRegression(), linear_model.LinearRegression()
    peer = Peer("scikit-learn", lambda: theirs.fit(x, y).coef_, target)
    yield Job(f"estimator's fit, {label}", lambda: ours.fit(x, y).coef_, [peer])


def other_estimator_jobs():
    ours, theirs, rng = LinearRegression(), linear_model.LinearRegression(), np.random.default_rng(0)

    def job(name, call):
        return Job(name, lambda: call(ours), [Peer("scikit-learn", lambda: call(theirs))], rtol=1e-3)

    x, y = regression_data(1_000_000, 10)
    ours.fit(x, y), theirs.fit(x, y)
    yield job("estimator's predict, 1M × 10", lambda estimator: estimator.predict(x))
    x, y = regression_data(10_000, 50)[0], rng.standard_normal((10_000, 200))
    yield job("estimator's fit, 10k × 50, 200 outputs", lambda estimator: estimator.fit(x, y).coef_)
    x, y = OneHotEncoder().fit_transform(rng.integers(20, size=(200_000, 5))), rng.standard_normal(200_000)
    yield job("estimator's fit, sparse one-hot 200k × 100", lambda estimator: estimator.fit(x, y).coef_)


def run_command(*arguments):
    """Seconds, and megabytes at the peak."""
    command = [sys.executable, "-c", PEAK, Path(sys.executable).with_name("slopewise"), *arguments]
    start = time.perf_counter()
    peak = int(subprocess.run(command, capture_output=True, check=True).stdout)
    return time.perf_counter() - start, peak / 1e6


def report_costs():
    with tempfile.TemporaryDirectory() as folder:
        data, page = os.path.join(folder, "rows.csv"), os.path.join(folder, "report.html")
        pl.DataFrame(as_columns(*regression_data(REPORT_ROWS, 10))).write_csv(data, float_precision=5)
        fit_seconds = min(run_command("fit", "y ~ .", data)[0] for _ in range(2))
        seconds, peak = run_command("report", "y ~ .", data, "-o", page)
        size = os.path.getsize(page) / 1e6
    return (
        f"{seconds:.1f} s ({seconds / fit_seconds:.1f}× fit), {peak:.0f} MB of memory, {size:.2f} MB of HTML"
    )


def jobs():
    yield from influence_jobs(1_000_000, "1M × 10", 5.0)
    yield from estimator_jobs(1_000_000, 10, "1M × 10", 6.0)
    yield from estimator_jobs(100_000, 100, "100k × 100", 2.0)
    yield from estimator_jobs(200, 10, "200 × 10", 2.0)
    yield from other_estimator_jobs()
    yield Figure("slopewise report, 4M × 10 CSV", report_costs, "8× fit, 500 MB, 2 MB")
