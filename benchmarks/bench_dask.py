"""Fits on Dask, with worker processes and with threads; and what a cluster's traffic and merges cost."""

import math
import pickle
import tempfile
from contextlib import contextmanager
from functools import cache, partial
from pathlib import Path

import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
from dask_ml.linear_model import LinearRegression
from distributed import Client, wait
from harness import Figure, Job, Peer, as_columns, best_time, duration, regression_data

import slopewise as sw
from slopewise.sources.cluster.tree import FAN_IN

TITLE = "Dask"
PARTITIONS = 16
SHAPES = [(100_000, 5), (4_000_000, 10), (400_000, 100)]

ROWS, WORKERS, PARTITION_ROWS = 10**9, 100, 10**6


@contextmanager
def two_workers():
    with Client(n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address=None) as client:
        yield client


def persisted(*collections):
    held = dask.persist(*collections)
    if dask.config.get("scheduler", None) == "dask.distributed":
        wait(held)
    return held


def newton(X, y):
    """dask-ml's quickest solver here, and an exact one."""
    model = LinearRegression(solver="newton").fit(X, y)
    return np.append(model.intercept_, model.coef_)


def lstsq(with_ones, y):
    return da.linalg.lstsq(with_ones, y)[0].compute()


def array_job(where, rows, columns):
    x, y = regression_data(rows, columns)
    matrices = (np.ascontiguousarray(x), np.column_stack([np.ones(rows), x]), y)
    size = rows // PARTITIONS
    X, with_ones, Y = persisted(*(da.from_array(m, (size, *m.shape[1:]), name=False) for m in matrices))
    peers = [Peer("dask-ml", partial(newton, X, Y)), Peer("da.linalg.lstsq", partial(lstsq, with_ones, Y))]
    return Job(f"{where}, array of {rows:,} × {columns}", lambda: sw.fit_xy(X, Y).coef, peers)


def ones_first(block):
    return np.column_stack([np.ones(len(block)), block[:, 1:]])


def frame_job(name, frame, ours):
    # The response is first. The peers need the partitions' lengths, and get them for nothing.
    matrix = frame.to_dask_array(lengths=True)
    peers = [
        Peer("dask-ml", lambda: newton(*persisted(matrix[:, 1:], matrix[:, 0]))),
        Peer("da.linalg.lstsq", partial(lstsq, matrix.map_blocks(ones_first, meta=matrix), matrix[:, 0])),
    ]
    return Job(name, lambda: sw.fit("y ~ .", ours).coef, peers)


def frame_jobs(client):
    table = pd.DataFrame(as_columns(*regression_data(4_000_000, 10)))
    (frame,) = persisted(dd.from_pandas(table, PARTITIONS))
    yield frame_job("2 workers, DataFrame of 4,000,000 × 10", frame, frame)
    with tempfile.TemporaryDirectory() as folder:
        frame.to_parquet(folder, write_index=False)
        stored, files = dd.read_parquet(folder), sw.read(Path(folder, "*.parquet"), scheduler=client)
        yield frame_job("2 workers, dd.read_parquet of 4,000,000 × 10", stored, stored)
        yield frame_job("2 workers, Parquet files of 4,000,000 × 10 by --scheduler", stored, files)


@cache
def traffic(columns):
    """For a fit's pass: the bytes of a task and of its result, and the seconds to receive and merge one."""
    graphs = []

    def get(graph, keys, **_):
        graphs.append(graph)
        return dask.get(graph, keys)

    x, y = regression_data(2000 * FAN_IN, columns)
    with dask.config.set(scheduler=get):
        sw.fit_xy(da.from_array(x, (2000, -1)), da.from_array(y, 2000))
    graph = graphs[-1]
    merge = next(task for key, task in graph.items() if "slopewise-merge" in str(key))
    reads = [key for key in merge.dependencies if "slopewise-read" in str(key)]
    shared = {key: dask.get(graph, key) for key in merge.dependencies.difference(reads)}
    sent = {key: pickle.dumps(dask.get(graph, key)) for key in reads}
    seconds = best_time(lambda: merge(shared | {key: pickle.loads(data) for key, data in sent.items()}))[1]
    return len(pickle.dumps(graph[reads[0]])), max(map(len, sent.values())), seconds / (FAN_IN - 1)


@cache
def scheduling():
    """The seconds that a partition adds to a fit when it has next to no rows."""
    times = []
    for count in (20, 220):
        X, y = persisted(*(da.random.default_rng(0).normal(size=(20 * count, n), chunks=20) for n in (10, 1)))
        times.append(best_time(partial(sw.fit_xy, X, y))[1])
    return (times[1] - times[0]) / 200


@cache
def reading():
    """The seconds for a worker to read and summarise one Parquet partition of 10 predictors."""
    with tempfile.TemporaryDirectory() as folder:
        table = pd.DataFrame(as_columns(*regression_data(PARTITION_ROWS, 10)))
        for number in range(4):
            table.to_parquet(Path(folder, f"{number}.parquet"))
        return best_time(partial(sw.fit, "y ~ .", dd.read_parquet(folder)))[1] * 2 / 4


def estimate():
    partitions = ROWS // PARTITION_ROWS
    task, result, merge = traffic(10)
    results = partitions * FAN_IN / (FAN_IN - 1)  # Those of the merges travel too.
    work, overhead = partitions / WORKERS * reading(), partitions * scheduling()
    merging = math.ceil(math.log(partitions, FAN_IN)) * (FAN_IN - 1) * merge
    return (
        f"about {work + overhead + merging:.0f} s: {duration(work)} to read, up to {duration(overhead)} to "
        f"schedule, {duration(merging)} to merge; {results * (task + result) / 1e6:.0f} MB sent, "
        f"against {ROWS * 11 * 8 / 1e9:.0f} GB of rows"
    )


def figures():
    for columns in (10, 100):
        yield Figure(
            f"bytes sent for each partition, {columns} predictors",
            lambda columns=columns: "{:,} out and {:,} back".format(*traffic(columns)),
            "the same for any number of rows",
        )
        yield Figure(
            f"one merge, {columns} predictors", lambda columns=columns: duration(traffic(columns)[2])
        )
    yield Figure("scheduling, for each partition", lambda: duration(scheduling()))
    yield Figure("one worker's time for a Parquet partition of 1M × 10", lambda: duration(reading()))
    yield Figure(
        "an estimate, not a measurement: a billion rows × 10 in 1,000 Parquet partitions, on 100 one-thread "
        "workers whose storage keeps up",
        estimate,
    )


def jobs():
    for shape in SHAPES:
        yield array_job("threads", *shape)
    with two_workers() as client:
        for shape in SHAPES:
            yield array_job("2 workers", *shape)
        yield from frame_jobs(client)
        yield from figures()
