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

Each job runs through slopewise and then through each peer, in one process, on the same data. A time is the
least of repeated calls, so it leaves out imports and compilation, except for whole commands, which start a
new process each time. The ratio is the peer's time over ours: above 1, slopewise is faster. Where the two
compute the same numbers, they are compared. Each table starts with its worst ratio.

Where slopewise is behind, or not far ahead, these are the causes:

- A fit has a fixed cost in Python, for its checks and its error estimate, which shows on jobs under a
  millisecond. The same holds for each step of a descent on a cheap function.
- A whole command spends about a third of a second on imports, and then runs at the pace of the same Polars
  parser as its peer. The peer's time varies widely with how readily the system gives it memory.
- A Polars column with nulls is copied to put NaN in their place.
- Sparse columns are solved exactly, with standard errors, where scikit-learn stops an iteration early.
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
