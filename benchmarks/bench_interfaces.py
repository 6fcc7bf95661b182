"""Each way of using one model, through each form of table, on a small table and a large one."""

import gzip
import tempfile
from functools import cache, partial
from pathlib import Path

import numpy as np
import peers
import polars as pl
import polars_ds as pds
import pyfixest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from harness import Job, Peer, as_columns, regression_data
from interfaces import Form, forms, real_file
from peers import with_p_values

import slopewise as sw

TITLE = "One model, through each interface"
SIZES = (1_003, 700_001)
NAMES = [f"x{j}" for j in range(1, 9)]
ALL = "y ~ " + " + ".join(NAMES)
REGIONS = ["centre", "east", "north", "south", "west"]
FROM_TWO = ("pandas", "Polars", "CSV")
# The columns that a job reads and how many it writes, where that is not all and none.
FLOORS = {"predict": (NAMES, 1), "intervals": (NAMES, 3), "powers, log and scale": (["y", *NAMES[:3]],)}


def numbers(rows):
    """Rounded as measurements are, with a count and a float32 column among them."""
    table = pl.DataFrame(as_columns(*regression_data(rows, len(NAMES), seed=rows))).select(pl.all().round(4))
    return table.with_columns((pl.col("x7") * 10).cast(pl.Int64), pl.col("x8").cast(pl.Float32))


def by_polars_ds(form, predictors=NAMES, **options):
    return Peer("polars-ds", lambda: peers.polars_ds(form.polars(), predictors, **options))


def fitting(formula, form, **options):
    return lambda: with_p_values(sw.fit(formula, form.data, **options))


def plain(rows):
    for form in forms(numbers(rows)):
        yield "fit", form, fitting(ALL, form), [by_polars_ds(form)]


def gaps(rows):
    rng = np.random.default_rng(1)
    table = numbers(rows).with_columns(
        pl.when(pl.lit(rng.random(rows) > 0.1)).then(pl.col(name)).alias(name) for name in NAMES[:4]
    )
    for form in forms(table, FROM_TWO):
        yield "fit with gaps", form, fitting(ALL, form), [by_polars_ds(form, null_policy="skip")]


def weights(rows):
    table = numbers(rows).with_columns(w=np.random.default_rng(2).uniform(0.5, 2, rows).round(3))

    def scikit_learn(form):
        matrix = form.numpy(*NAMES, "y", "w")
        return peers.scikit_learn(matrix[:, :-2], matrix[:, -2], matrix[:, -1])

    for form in forms(table, ("pandas", "Parquet")):
        peer = Peer("scikit-learn", partial(scikit_learn, form))
        yield "weighted fit", form, fitting(ALL, form, weights="w"), [peer]


def factors(rows):
    table = numbers(rows).with_columns(g=np.random.default_rng(3).choice(REGIONS, rows))
    dummies = [(pl.col("g") == region).cast(pl.Float64).alias(region) for region in REGIONS[1:]]
    slopes = [(pl.col("x1") * dummy).alias(f"slope{n}") for n, dummy in enumerate(dummies)]
    for form in forms(table, (*FROM_TWO, "Parquet")):
        peer = by_polars_ds(form, [*NAMES, *dummies, *slopes])
        yield "text factor and its slopes", form, fitting(f"{ALL} + g + x1:g", form), [peer]


def transforms(rows):
    x1, x2, x3 = map(pl.col, NAMES[:3])
    columns = [x1, (x1**2).alias("a"), (x1**3).alias("b"), x2.abs().log1p(), (x3 - x3.mean()) / x3.std()]
    formula = "y ~ poly(x1, 3, raw=True) + log1p(abs(x2)) + scale(x3)"
    for form in forms(numbers(rows), ("Polars", "Parquet")):
        yield "powers, log and scale", form, fitting(formula, form), [by_polars_ds(form, columns)]


def collinear(rows):
    noise = np.random.default_rng(4).standard_normal(rows)
    table = numbers(rows).with_columns(x2=pl.col("x1") + 1e-4 * noise)

    def scikit_learn(form):
        matrix = form.numpy(*NAMES, "y")
        return peers.scikit_learn(matrix[:, :-1], matrix[:, -1])

    for form in forms(table, ("arrays", "CSV")):
        yield "collinear fit", form, fitting(ALL, form), [Peer("scikit-learn", partial(scikit_learn, form))]


def robust(rows):
    table = numbers(rows).with_columns(site=np.random.default_rng(5).integers(rows // 20, size=rows))
    report = pds.lin_reg_report(*NAMES, target="y", add_bias=True, std_err="hc3").alias("report")

    def polars_ds(form):
        return np.roll(form.polars().select(report).unnest("report")["hc3_se"].to_numpy(), 1)

    def fixest(form):
        return pyfixest.feols(ALL, form.pandas(), vcov={"CRV1": "site"}).se()

    def ours(form, **options):
        return sw.fit(ALL, form.data, **options).se

    for form in forms(table, (*FROM_TWO, "Parquet")):
        yield "HC3", form, partial(ours, form, cov="HC3"), [Peer("polars-ds", partial(polars_ds, form))]
        if form.name in ("pandas", "CSV"):
            peer = Peer("pyfixest", partial(fixest, form))
            yield "clusters", form, partial(ours, form, cluster="site"), [peer]


def predictions(rows):
    table = numbers(rows)
    x, y = table[NAMES].to_numpy(), table["y"].to_numpy()
    model, estimator = sw.fit(ALL, table), peers.LinearRegression().fit(x, y)
    theirs = sm.OLS(y, sm.add_constant(x)).fit()

    def scikit_learn(form):
        return estimator.predict(form.numpy(*NAMES))

    def statsmodels(form):
        return theirs.get_prediction(sm.add_constant(form.numpy(*NAMES))).conf_int(obs=True)[:, 1]

    def upper(form):
        return model.predict_interval(form.data)["upper"]

    for form in forms(table):
        peer = Peer("scikit-learn", partial(scikit_learn, form))
        yield "predict", form, partial(model.predict, form.data), [peer]
        if form.name in FROM_TWO:
            yield "intervals", form, partial(upper, form), [Peer("statsmodels", partial(statsmodels, form))]


def after_fitting(rows):
    """What a model is asked next. Each side starts from the rows, since both keep what they work out."""
    frame = numbers(rows).with_columns(g=np.random.default_rng(3).choice(REGIONS, rows)).to_pandas()
    formula = f"{ALL} + g"
    ours, theirs = partial(sw.fit, formula, frame), lambda: smf.ols(formula, frame).fit()

    def job(name, own, peer, compare=True):
        return Job(f"{name}, {rows:,} rows, pandas", own, [Peer("statsmodels", peer, compare=compare)])

    yield job("fit and summary", lambda: str(ours()), lambda: str(theirs().summary()), compare=False)
    yield job(
        "fit and type II table",
        lambda: ours().anova()["f"][: len(NAMES)],
        lambda: sm.stats.anova_lm(theirs(), typ=2)["F"][NAMES],
    )
    yield job("fit and test", lambda: ours().test("x1 = x2").f, lambda: theirs().f_test("x1 = x2").fvalue)
    with tempfile.TemporaryDirectory() as folder:
        path, model, peer = Path(folder, "model"), ours(), cache(theirs)
        yield job(
            "save and load",
            lambda: model.save(path) or np.sort(sw.load(path).coef),
            lambda: peer().save(path) or np.sort(sm.load(path).params),
        )


def updating(rows):
    table = numbers(rows)
    model, new = sw.fit(ALL, table[: -rows // 100]), table[-rows // 100 :]
    peer = Peer("polars-ds, all rows again", partial(peers.polars_ds, table, NAMES))
    yield Job(f"update with 1% more, {rows:,} rows, Polars", lambda: model.update(new).coef, [peer])


def real_files():
    for name, response in (("star98", "PR50M"), ("fair", "affairs"), ("randhie", "mdvis")):
        form = real_file(name)
        predictors = [column for column in form.polars().columns if column != response]

        def polars_ds(form=form, predictors=predictors, response=response):
            return peers.polars_ds(form.polars().rename({response: "y"}), predictors)

        peer = Peer("polars-ds", polars_ds)
        yield Job(f"fit, {form.name}", fitting(f"{response} ~ .", form), [peer], floor=form.floor())


FORMATS = {
    "quoted.csv": (
        partial(pl.DataFrame.write_csv, null_value="NA", quote_style="non_numeric"),
        partial(pl.read_csv, null_values="NA"),
    ),
    "packed.csv.gz": (
        lambda table, path: path.write_bytes(gzip.compress(table.write_csv().encode(), 1)),
        pl.read_csv,
    ),
    "table.arrow": (pl.DataFrame.write_ipc, pl.read_ipc),
    "lines.jsonl": (pl.DataFrame.write_ndjson, pl.read_ndjson),
    "book.xlsx": (pl.DataFrame.write_excel, pl.read_excel),
}


def other_formats(rows):
    """With gaps, and a column of text that the fit does not use."""
    rng = np.random.default_rng(6)
    table = numbers(rows).cast({"x8": pl.Float64}).with_columns(g=rng.choice(REGIONS, rows))
    table = table.with_columns(table["x1"].set(pl.Series(rng.random(rows) < 0.1), None))
    with tempfile.TemporaryDirectory() as folder:
        for name, (write, read) in FORMATS.items():
            write(table, path := Path(folder, name))
            form = Form(name, path, partial(read, path), None, None)
            peer = by_polars_ds(form, null_policy="skip")
            yield Job(f"fit, {rows:,} rows, {name}", fitting(ALL, form), [peer], floor=form.floor())


def jobs():
    for rows in SIZES:
        for feature in (plain, gaps, weights, factors, transforms, collinear, robust, predictions):
            for name, form, ours, others in feature(rows):
                floor = form.floor(*FLOORS.get(name, ()))
                yield Job(f"{name}, {rows:,} rows, {form.name}", ours, others, 1e-5, floor)
        yield from after_fitting(rows)
        yield from updating(rows)
    yield from real_files()
    yield from other_formats(50_021)
