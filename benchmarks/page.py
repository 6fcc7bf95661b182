"""Benchmark results as the page docs/benchmarks.md."""

import os
import platform
import re
from importlib.metadata import version
from pathlib import Path

import psutil
from harness import duration
from threadpoolctl import threadpool_info

PACKAGES = "numpy scipy numba polars pandas polars-ds polars-ols scikit-learn statsmodels glum pyfixest dask"
HEADER = ["job", "peer", "slopewise", "peer's time", "ratio", "target", "floor", "same answer"]
METHOD = """\
# Benchmarks

`make bench` measures everything here and rewrites this page. `make bench TOPICS=fit` runs one topic.

Each job runs through slopewise and then through each peer, in one process, on the same data; short ones
take three turns. A time is the least of repeated calls, so it leaves out imports and compilation, except for
whole commands, which start a new process each time. The ratio is the peer's time over ours: above 1,
slopewise is faster. Where the two compute the same numbers, they are compared. Each table starts with its
worst ratio. On a shared virtual machine, a ratio can move by a third from one run to the next.

A row that misses its target shows its *floor*: work that the job cannot do without, timed alone.

| floor | what is timed |
|---|---|
| parser | Polars reading the file into a table |
| imports and parser | a process that imports Click, NumPy, Polars and `scipy.special`, and reads the file |
| memory | reading each input once and filling each output, on every core |
| BLAS | `X.T @ X` |

† marks a floor that alone takes longer than the target allows.

Most peers do less: polars-ds gives coefficients only, and none checks its own accuracy or the file's form.
What slopewise spends above the floor goes on these:

- **A fixed cost in Python.** A fit's checks and error estimate take about 0.2 ms, and opening a text file
  (its delimiter, header, footer, totals and notation) a few milliseconds. They decide the small jobs.
- **Streaming.** A file is cut into chunks, which are checked, parsed and summed in turn, so that memory stays
  bounded. A fit and then `augment` or `diagnose` read it twice, where the peer keeps the table.
- **Exact arithmetic.** Aliased or nearly collinear columns get a second pass in double-double, and so does a
  table with more columns than rows. The estimator predicts float32 rows in doubles.
- **Copies.** A Polars column with nulls is copied to put NaN in their place.
- **More results.** Correlations, groups, windows and responses come with standard errors or p-values.
- **Checked convergence.** `minimize` ends by measuring the curvature, at one gradient for each variable.
  L-BFGS-B stops when its gains are small, on these problems a few digits sooner. Its steps also run in C.
- **Loading kernels.** A command on a large job loads Numba, which takes about half a second.
- **Matplotlib** draws the plots on both sides.
"""


def cells(row):
    target = "" if row.target is None else f"{row.target:g}×" + " **missed**" * row.is_missed
    floor = row.floor and f"{row.floor}: {duration(row.floor_seconds)}" + " †" * row.is_out_of_reach
    same = {True: "yes", False: "**no**", None: "not compared"}[row.agrees]
    times = duration(row.our_seconds), duration(row.peer_seconds)
    return [row.job, row.peer, *times, f"{row.ratio:.{1 if row.ratio >= 3 else 2}f}×", target, floor, same]


def table(header, rows):
    lines = [header, ["---"] * len(header), *rows]
    return (
        "\n".join("| " + " | ".join(cell.replace("|", "\\|") for cell in line) + " |" for line in lines)
        + "\n"
    )


def machine():
    info = Path("/proc/cpuinfo")
    named = re.search(r"model name\s*: (.*)", info.read_text()) if info.exists() else None
    blas = next(pool for pool in threadpool_info() if pool["user_api"] == "blas")
    versions = ", ".join(f"{name} {version(name)}" for name in PACKAGES.split())
    return (
        f"Hardware: {named[1] if named else platform.processor()}, {os.cpu_count()} cores, "
        f"{psutil.virtual_memory().total / 2**30:.0f} GiB, {platform.system()}. "
        f"BLAS: {blas['internal_api']} with its {blas.get('architecture', 'default')} kernels.\n\n"
        f"Python {platform.python_version()}, {versions}.\n"
    )


def render(results):
    races = [row for _, rows, _ in results for row in rows if row.target is not None]
    missed, barred = sum(row.is_missed for row in races), sum(row.is_out_of_reach for row in races)
    count = f"Of {len(races)} rows with a target, {missed} miss it. The floor rules out {barred} of those.\n"
    parts = [METHOD, machine(), count]
    for title, rows, figures in results:
        parts.append(f"## {title}\n")
        if rows:
            parts.append(table(HEADER, map(cells, sorted(rows, key=lambda row: row.ratio))))
        if figures:
            parts.append(table(["measurement", "result", "target"], figures))
    return "\n".join(parts)
