"""Correlations and verdicts."""

from functools import partial
from pathlib import Path

import numpy as np
import polars as pl
import scipy.stats
import statsmodels.api as sm
import statsmodels.formula.api as smf
from harness import Figure, Job, Peer, as_columns, best_time, duration, regression_data
from interfaces import (
    EVERY_FORM,
    file_form,
    forms,
    our_command,
    printed_json,
    python_command,
    real_file,
    start_up,
)
from sklearn.linear_model import LinearRegression

import slopewise as sw

TITLE = "Which predictors matter"
PENGUINS = Path(__file__).parents[1] / "examples" / "penguins.csv"

CORRELATE_SCRIPT = """
import json, sys, numpy as np, polars as pl, scipy.stats
x = pl.read_csv(sys.argv[1], infer_schema_length=2000).to_numpy()
first, second = np.triu_indices(x.shape[1], 1)
result = scipy.stats.pearsonr(x[:, first], x[:, second])
result.confidence_interval()
print(json.dumps(result.statistic.tolist()))
"""
POLARS_SCRIPT = """
import json, sys, numpy as np, polars as pl
r = pl.read_csv(sys.argv[1], infer_schema_length=2000).corr().to_numpy()
print(json.dumps(r[np.triu_indices(len(r), 1)].tolist()))
"""
EXPLAIN_SCRIPT = """
import sys, polars as pl, statsmodels.api as sm
table = pl.read_csv(sys.argv[1], infer_schema_length=2000)
x, y = table.drop(sys.argv[2]).to_numpy(), table[sys.argv[2]].to_numpy()
fit = sm.OLS(y, sm.add_constant(x)).fit(cov_type="HC3")
fit.pvalues
print(fit.rsquared)
"""


def numbers(rows, columns, missing=0.0, dtype=pl.Float64):
    """The response y, and then x1, x2, ..."""
    table = pl.DataFrame(as_columns(*regression_data(rows, columns - 1)))
    if missing:
        rng = np.random.default_rng(1)
        table = pl.DataFrame([each.set(pl.Series(rng.random(rows) < missing), None) for each in table])
    return (table * 10 if dtype.is_integer() else table).cast(dtype)


def survey(rows):
    """Numbers with 10% of one missing, whole numbers, text factors, weights and clusters."""
    table, rng = numbers(rows, 7), np.random.default_rng(2)
    region, plan = rng.integers(12, size=rows), rng.integers(3, size=rows)
    return table.with_columns(
        pl.col("y") + 0.05 * region + pl.col("x1") * 0.2 * plan,
        table["x2"].set(pl.Series(rng.random(rows) < 0.1), None),
        age=rng.integers(18, 90, rows),
        region=np.array([f"region {k}" for k in range(12)])[region],
        plan=np.array(["basic", "plus", "top"])[plan],
        w=rng.uniform(0.5, 2, rows),
        firm=rng.integers(rows // 20, size=rows),
    )


def size_of(table):
    return f"{table.height:,} × {table.width}"


def upper(matrix):
    matrix = np.asarray(matrix)
    return matrix[np.triu_indices(len(matrix), 1)]


def correlating(name, form, peers, rtol=1e-6, **options):
    return Job(
        f"correlate, {name}, {form.name}",
        lambda: sw.correlate(form.data, **options)["r"],
        peers,
        rtol,
        form.floor(),
    )


def pearson(table, wanted, about=""):
    def by_numpy(form):
        return upper(np.corrcoef(form.numpy(*table.columns), rowvar=False))

    for form in forms(table, wanted):
        peers = [Peer("NumPy corrcoef, r only", partial(by_numpy, form))]
        yield correlating(size_of(table) + about, form, peers, 1e-4 if about else 1e-6)


def row_major(rows, columns):
    x = np.ascontiguousarray(regression_data(rows, columns)[0])
    peer = Peer("NumPy corrcoef, r only", lambda: upper(np.corrcoef(x, rowvar=False)))
    return Job(f"correlate, {rows:,} × {columns}, row-major matrix", lambda: sw.correlate(x)["r"], [peer])


def small_pearson(name, form):
    """NumPy gives r alone. SciPy is the peer that also gives p and an interval."""
    names = form.polars().columns
    first, second = np.triu_indices(len(names), 1)

    def with_scipy():
        x = form.numpy(*names)
        result = scipy.stats.pearsonr(x[:, first], x[:, second])
        result.confidence_interval()
        return result.statistic

    by_numpy = Peer("NumPy corrcoef, r only", lambda: upper(np.corrcoef(form.numpy(*names).T)), None)
    return correlating(name, form, [Peer("SciPy pearsonr", with_scipy), by_numpy])


def with_gaps(table, method, wanted):
    for form in forms(table, wanted):
        peer = Peer("pandas corr, r only", lambda form=form: upper(form.pandas().corr(method)))
        yield correlating(f"{method}, {size_of(table)}, 10% missing", form, [peer], method=method)


def spearman(table, wanted, about=""):
    def by_polars(form):
        return upper(form.polars().select(pl.all().rank()).corr())

    for form in forms(table, wanted):
        peer = Peer("Polars rank and corr, r only", partial(by_polars, form))
        yield correlating(f"spearman, {size_of(table)}{about}", form, [peer], method="spearman")


def other_correlations(table):
    def partial_by_numpy():
        inverse = np.linalg.inv(np.cov(form.numpy(*table.columns), rowvar=False))
        return upper(-inverse / np.sqrt(np.outer(inverse.diagonal(), inverse.diagonal())))

    def target_by_polars():
        r = np.array(table.select(pl.corr(name, "y") for name in table.columns[1:]).row(0))
        return r[np.argsort(-abs(r))]

    for form in forms(table, ["Polars"]):
        peers = [Peer("NumPy cov and inv, r only", partial_by_numpy)]
        yield correlating(f"partial, {size_of(table)}", form, peers, method="partial")
        peers = [Peer("Polars corr, r only", target_by_polars)]
        yield correlating(f"one target, {size_of(table)}", form, peers, target="y")


def explaining(name, form, formula, peers, **options):
    """No peer gives verdicts, so each does a part of the work, and R² is compared."""

    def ours():
        found = sw.explain(formula, form.data, **options)
        return found.r2 if len(found.table) else None

    return Job(f"explain, {name}, {form.name}", ours, peers, floor=form.floor())


def explain_numbers(table, wanted):
    def fit(form):
        both = form.numpy(*table.columns)
        return LinearRegression().fit(both[:, 1:], both[:, 0])

    for form in forms(table, wanted):
        peer = Peer("one scikit-learn fit", partial(fit, form), target=1.0, compare=False)
        yield explaining(size_of(table), form, "y ~ .", [peer])


def explain_formula(name, form, formula, **options):
    def theirs():
        table = form.pandas()
        model = smf.wls(formula, table, weights=table["w"] if "weights" in options else 1.0)
        if "cluster" in options:
            groups = table["firm"][model.data.row_labels]
            fit = model.fit(cov_type="cluster", cov_kwds={"groups": groups})
        else:
            fit = model.fit(cov_type="HC3")
        sm.stats.anova_lm(fit, typ=2)
        return fit.rsquared

    peer = Peer("statsmodels, a robust type II table", theirs)
    return explaining(name, form, formula.replace("np.", ""), [peer], **options)


def wide_explain(rows, columns):
    """Every column shares one factor with the response, so most are redundant and need partners."""

    def measure():
        x, y = regression_data(rows, columns)
        data = as_columns(x, y + x[:, : columns // 10].sum(axis=1))
        return duration(best_time(lambda: sw.explain("y ~ .", data))[1])

    return Figure(f"explain, {rows:,} × {columns}, most terms redundant", measure, "seconds")


def commands(name, path, response):
    def correlate():
        return [row["r"] for row in printed_json(our_command("correlate", path, "--json"))["table"]]

    def explain():
        return printed_json(our_command("explain", f"{response} ~ .", path, "--json"))["r2"]

    def script(text):
        return partial(printed_json, python_command(text, path, response))

    peers = [Peer("a Polars script, r only", script(POLARS_SCRIPT), None)]
    peers.append(Peer("a Polars and SciPy script", script(CORRELATE_SCRIPT)))
    yield Job(f"`slopewise correlate`, {name}", correlate, peers, floor=start_up(path))
    peer = Peer("a Polars and statsmodels script, one HC3 fit", script(EXPLAIN_SCRIPT))
    yield Job(f"`slopewise explain`, {name}", explain, [peer], floor=start_up(path))


def correlation_jobs():
    yield from pearson(numbers(1_000_000, 50), ["pandas", "Polars"])
    yield row_major(1_000_000, 50)
    yield from pearson(numbers(200_003, 23), ["arrays", "CSV", "Parquet"])
    yield from pearson(numbers(77_777, 13, dtype=pl.Float32), ["pandas"], ", float32")
    yield from pearson(numbers(333_331, 7, dtype=pl.Int32), ["Polars"], ", integers")
    yield from pearson(numbers(5_003, 400), ["Polars"])
    for form in forms(numbers(1_000, 10), ["arrays", "pandas", "Polars", "CSV"]):
        yield small_pearson("1,000 × 10", form)
    yield small_pearson("randhie (20,190 × 10)", real_file("randhie"))
    yield from with_gaps(numbers(100_003, 50, 0.1), "pearson", ["pandas", "Parquet"])
    yield from with_gaps(numbers(1_501, 12, 0.1), "pearson", ["pandas"])
    yield from with_gaps(numbers(30_011, 10, 0.1), "spearman", ["pandas"])
    yield from spearman(numbers(300_007, 20), ["Polars"])
    yield from spearman(numbers(100_003, 12, dtype=pl.Int64), ["Polars"], ", tied integers")
    yield from spearman(numbers(1_000, 10), ["Polars"])
    yield from other_correlations(numbers(300_007, 31))


def explain_jobs():
    yield from explain_numbers(numbers(1_000_000, 21), ["arrays"])
    yield from explain_numbers(numbers(300_007, 12), EVERY_FORM[1:])
    formula = "y ~ x1 * plan + x2 + x3 + x4 + x5 + x6 + np.log(age) + region"
    for form in forms(survey(50_021), ["pandas", "CSV"]):
        yield explain_formula("50,021 rows with factors, gaps and weights", form, formula, weights="w")
    for form in forms(survey(50_021), ["Polars"]):
        yield explain_formula("50,021 rows with factors, gaps and clusters", form, formula, cluster="firm")
    formula = (
        "body_mass_g ~ species + island + bill_length_mm + bill_depth_mm + flipper_length_mm + sex + year"
    )
    yield explain_formula("penguins (344 rows)", file_form("CSV", PENGUINS, null_values="NA"), formula)
    for form in forms(pl.from_pandas(sm.datasets.longley.load_pandas().data), ["pandas"]):
        yield explain_formula(
            "Longley (16 rows)", form, "TOTEMP ~ GNPDEFL + GNP + UNEMP + ARMED + POP + YEAR"
        )
    yield wide_explain(20_000, 200)


def command_jobs():
    yield from commands("randhie (20,190 × 10)", real_file("randhie").data, "mdvis")
    for form in forms(numbers(500_009, 11), ["CSV"]):
        yield from commands("500,009 × 11, CSV", form.data, "y")


def jobs():
    yield from correlation_jobs()
    yield from explain_jobs()
    yield from command_jobs()
