"""Influence measures, checks, plots and the HTML report, against statsmodels and Matplotlib."""

import subprocess
import tempfile
import time
from functools import partial
from pathlib import Path

import polars as pl
import statsmodels.api as sm
from harness import Figure, Job, Peer, as_columns, regression_data
from interfaces import EVERY_FORM, PEAK, forms, our_command, printed, python_command, real_file
from report_by_hand import four_tests, overview, write_report

import slopewise as sw

TITLE = "Diagnostics, plots and the report"
BY_HAND = "statsmodels and Matplotlib"


def our_influence(model, data):
    table = model.augment(data)
    return table["leverage"].to_numpy(), table["cooks_distance"].to_numpy()


def our_tests(model, data):
    return [check.statistic for check in model.diagnose(data).checks[:4]]


def their_influence(results):
    measures = results.get_influence()
    return measures.hat_matrix_diag, measures.cooks_distance[0]


def table_of(rows, width):
    return pl.DataFrame(as_columns(*regression_data(rows, width)))


def their_fit(form, names):
    both = form.numpy(*names)
    return sm.OLS(both[:, 0], sm.add_constant(both[:, 1:])).fit()


def after_fit(rows, width, target=2.0):
    """statsmodels has kept the residuals and a pseudoinverse from its fit. Slopewise reads the rows again."""
    x, y = regression_data(rows, width)
    model, results, size = sw.fit_xy(x, y), sm.OLS(y, sm.add_constant(x)).fit(), f"{rows:,} × {width}"
    peer = Peer("statsmodels, leverage and Cook's", partial(their_influence, results), target)
    yield Job(f"augment, {size}, arrays", partial(our_influence, model, (x, y)), [peer])
    peer = Peer("statsmodels, four tests", partial(four_tests, results))
    yield Job(f"diagnose, {size}, arrays", partial(our_tests, model, (x, y)), [peer])


def with_fit(form, names, label):
    formula = f"{names[0]} ~ {' + '.join(names[1:])}"
    yield Job(
        f"fit and augment, {label}",
        lambda: our_influence(sw.fit(formula, form.data), form.data),
        [Peer("statsmodels, leverage and Cook's", lambda: their_influence(their_fit(form, names)))],
        floor=form.floor(names),
    )
    yield Job(
        f"fit and diagnose, {label}",
        lambda: our_tests(sw.fit(formula, form.data), form.data),
        [Peer("statsmodels, four tests", lambda: four_tests(their_fit(form, names)))],
        floor=form.floor(names),
    )


def in_forms(rows, width, wanted=EVERY_FORM[1:]):
    table = table_of(rows, width)
    for form in forms(table, wanted):
        yield from with_fit(form, table.columns, f"{rows:,} × {width}, {form.name}")


def real_data():
    names = ["mdvis", "lpi", "fmde", "disea", "physlm"]
    yield from with_fit(real_file("randhie"), names, "the RAND health file, 20,190 × 4")


def pictures(rows, width):
    table, size = table_of(rows, width), f"{rows:,} × {width}"
    (form,) = forms(table, ["Polars"])
    with tempfile.TemporaryDirectory() as folder:
        picture, page = Path(folder, "fit.png"), Path(folder, "report.html")
        yield Job(
            f"fit and plot, {size}, Polars",
            lambda: sw.fit("y ~ .", table).plot(table).savefig(picture),
            [Peer(BY_HAND, lambda: overview(their_fit(form, table.columns)).savefig(picture), compare=False)],
        )
        yield Job(
            f"report, {size}, Polars",
            lambda: sw.report("y ~ .", table, page).model.coef,
            [Peer(BY_HAND, lambda: write_report(table, page))],
        )


def report_command(rows, width):
    script = Path(__file__).with_name("report_by_hand.py").read_text()
    with tempfile.TemporaryDirectory() as folder:
        data, page = Path(folder, "rows.csv"), Path(folder, "report.html")
        table_of(rows, width).write_csv(data)
        yield Job(
            f"slopewise report, {rows:,} × {width} CSV",
            lambda: printed(our_command("report", "y ~ .", data, "-o", page)),
            [
                Peer(
                    f"a script of {BY_HAND}",
                    lambda: printed(python_command(script, data, page)),
                    compare=False,
                )
            ],
        )


def costs_of(*arguments):
    """Seconds, and megabytes at the peak."""
    start = time.perf_counter()
    finished = subprocess.run(python_command(PEAK, *our_command(*arguments)), capture_output=True, check=True)
    return time.perf_counter() - start, int(finished.stdout) / 1e6


def report_costs():
    with tempfile.TemporaryDirectory() as folder:
        data, page = Path(folder, "rows.csv"), Path(folder, "report.html")
        table_of(4_000_000, 10).write_csv(data, float_precision=5)
        fit_seconds = min(costs_of("fit", "y ~ .", data)[0] for _ in range(2))
        seconds, peak = costs_of("report", "y ~ .", data, "-o", page)
        size = page.stat().st_size / 1e6
    return (
        f"{seconds:.1f} s ({seconds / fit_seconds:.1f}× fit), {peak:.0f} MB of memory, {size:.2f} MB of HTML"
    )


CASES = [
    partial(after_fit, 1_000_000, 10, target=5.0),
    partial(after_fit, 20_011, 100),
    partial(after_fit, 20_011, 5),
    partial(after_fit, 333, 4),
    partial(in_forms, 200_003, 7),
    partial(in_forms, 333, 4),
    real_data,
    partial(pictures, 333, 4),
    partial(pictures, 200_003, 7),
    partial(report_command, 333, 4),
]


def jobs():
    for case in CASES:
        yield from case()
    yield Figure("slopewise report, 4M × 10 CSV", report_costs, "8× fit, 500 MB, 2 MB")
