"""Runs the benchmarks: `python benchmarks/run.py [TOPIC ...] [-k TEXT]`."""

import argparse
import importlib
import warnings
from pathlib import Path

from harness import Figure, duration, race

HERE = Path(__file__).parent


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("topics", nargs="*")
    parser.add_argument("-k", default="", help="only the jobs whose name has this text")
    options = parser.parse_args()
    warnings.simplefilter("ignore")
    for topic in options.topics:
        for job in importlib.import_module(f"bench_{topic}").jobs():
            if options.k not in job.name:
                continue
            if isinstance(job, Figure):
                print(job.name, job.measure(), job.target, sep=" | ", flush=True)
                continue
            for row in race(job):
                times = duration(row.our_seconds), duration(row.peer_seconds), f"{row.ratio:.2f}x"
                print(row.job, row.peer, *times, row.target, row.agrees, sep=" | ", flush=True)


if __name__ == "__main__":
    main()
