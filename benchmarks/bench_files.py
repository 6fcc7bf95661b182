"""The whole `slopewise fit` command on files, from the start of the process to its end."""

import json
import os
import subprocess
import sys
import tempfile
from functools import cache, partial
from pathlib import Path

import polars as pl
from harness import Figure, Job, Peer, as_columns, regression_data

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
# A small process in between, since a child's peak starts from the size of the process that forked it.
PEAK = """
import resource, subprocess, sys
subprocess.run(sys.argv[1:], check=True, stdout=subprocess.DEVNULL)
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss * (1 if sys.platform == "darwin" else 1024))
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
    return [Path(sys.executable).with_name("slopewise"), "fit", "y ~ .", path, "--json"]


def peer_command(script, path):
    return [sys.executable, "-c", script, path]


def output(command):
    # An installed package has its bytecode cached, as the peers do.
    return json.loads(subprocess.check_output(command, env=os.environ | {"PYTHONDONTWRITEBYTECODE": ""}))


def ours(file):
    return [row["estimate"] for row in output(fit_command(file()))["coefficients"]]


def peer(script, file):
    return output(peer_command(script, file()))


def peak(command):
    return f"{output([sys.executable, '-c', PEAK, *command]) / 1e6:,.0f} MB"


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
            figure = peak(fit_command(path))
            if copies == 1:
                return f"{figure} (Polars with polars-ds: {peak(peer_command(POLARS_DS, path))})"
            path.unlink()
            return figure

        small = partial(file, "small.csv", 300)
        yield Job(
            "300 × 11 CSV",
            partial(ours, small),
            [Peer("pandas, statsmodels", partial(peer, STATSMODELS, small))],
        )
        for kind in ("CSV", "Parquet"):
            name = f"large.{kind.lower()}"
            large = partial(file, name, 4_000_000, 1)
            yield Job(
                f"4M × 11 {kind}",
                partial(ours, large),
                [Peer("Polars, polars-ds", partial(peer, POLARS_DS, large))],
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
