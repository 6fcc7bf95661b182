"""Runs the benchmarks: `python benchmarks/run.py [TOPIC ...] [-k TEXT]`.

With no topic and no filter it runs them all, and rewrites docs/benchmarks.md.
"""

import argparse
import importlib
import multiprocessing
import warnings
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

from harness import Figure, race
from page import cells, render

HERE = Path(__file__).parent
FIRST = ["fit", "everyday", "files"]


def run_topic(topic, wanted):
    warnings.simplefilter("ignore")
    module = importlib.import_module(f"bench_{topic}")
    rows, figures = [], []
    for job in module.jobs():
        if wanted not in job.name:
            continue
        if isinstance(job, Figure):
            figures.append([job.name, job.measure(), job.target])
            print(*figures[-1], sep=" | ", flush=True)
            continue
        for row in race(job):
            rows.append(row)
            print(*cells(row), sep=" | ", flush=True)
    return module.TITLE, rows, figures


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("topics", nargs="*")
    parser.add_argument("-k", default="", help="only the jobs whose name has this text")
    options = parser.parse_args()
    found = sorted(path.stem.removeprefix("bench_") for path in HERE.glob("bench_*.py"))
    topics = options.topics or list(dict.fromkeys(FIRST + found))
    results = []
    for topic in topics:
        # A process for each topic, so that one's threads, clusters and memory cannot slow the next.
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
            results.append(process.submit(run_topic, topic, options.k).result())
    if not options.topics and not options.k:
        (HERE.parent / "docs" / "benchmarks.md").write_text(render(results), encoding="utf-8")


if __name__ == "__main__":
    main()
