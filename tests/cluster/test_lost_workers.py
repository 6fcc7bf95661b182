"""A worker that dies takes no row with it."""

import os
import signal

import dask
import dask.dataframe as dd
from comparing import assert_same_model, refusal
from distributed import KilledWorker, get_worker

import slopewise as sw


def test_a_worker_killed_in_mid_fit_loses_no_row_and_counts_none_twice(client, table, tmp_path):
    def read(rows):
        """Ends the first worker that comes here holding results that nobody else has."""
        holds_results = any("slopewise-read" in str(key) for key in get_worker().data)
        if holds_results and rows.index[0] >= 400:
            try:
                (tmp_path / "killed").touch(exist_ok=False)
            except FileExistsError:
                return rows
            os.kill(os.getpid(), signal.SIGKILL)
        return rows

    frame = dd.from_pandas(table, 24).map_partitions(read, meta=table[:0])
    spread = sw.fit("y ~ a + b", frame, cov="HC3")
    assert (tmp_path / "killed").exists()
    assert_same_model(spread, sw.fit("y ~ a + b", table, cov="HC3"))


def test_a_partition_that_ends_every_worker_is_explained(table):
    def get(graph, keys):
        raise KilledWorker("slopewise-read", None, 3)

    with dask.config.set(scheduler=get):
        assert "lack of memory" in refusal(sw.fit, "y ~ a", dd.from_pandas(table, 2))
