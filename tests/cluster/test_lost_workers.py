"""A worker that dies takes no row with it."""

import os
import signal

import dask
import dask.dataframe as dd
import pytest
from comparing import assert_same_model, refusal
from distributed import KilledWorker, get_worker
from distributed.client import FutureCancelledError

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


@pytest.mark.parametrize(
    ("failure", "words"),
    [
        (KilledWorker("slopewise-read", None, 3), "lack of memory"),
        (FutureCancelledError("slopewise-read", "scheduler-connection-lost"), "The cluster stopped"),
    ],
)
def test_what_dask_cannot_recover_from_is_explained(table, failure, words):
    def get(graph, keys):
        raise failure

    with dask.config.set(scheduler=get):
        assert words in refusal(sw.fit, "y ~ a", dd.from_pandas(table, 2))
