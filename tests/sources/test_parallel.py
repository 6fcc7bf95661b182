import itertools
import threading
from contextlib import contextmanager

import pytest
from threadpoolctl import threadpool_info

from slopewise.sources import parallel
from slopewise.sources.parallel import ordered_map
from slopewise.sources.progress import watching


@pytest.fixture(autouse=True)
def four_threads(monkeypatch):
    monkeypatch.setattr(parallel, "cpu_count", lambda: 4)


def test_results_keep_their_order_and_little_is_drawn_ahead():
    items = itertools.count()
    results = ordered_map(str, items)
    assert list(itertools.islice(results, 50)) == list(map(str, range(50)))
    results.close()
    assert next(items) < 60


def test_a_single_item_runs_inline():
    assert list(ordered_map(lambda _: threading.current_thread(), [1])) == [threading.current_thread()]


def test_the_earliest_error_wins():
    later_failed = threading.Event()

    def fail(item):
        later_failed.set() if item else later_failed.wait(10)
        raise ValueError(item)

    def items():
        yield from range(3)
        raise ValueError("drawn")

    with pytest.raises(ValueError, match="0"):
        list(ordered_map(fail, items()))


def test_overlapping_pools_give_blas_its_threads_back():
    def blas_threads():
        return [library["num_threads"] for library in threadpool_info() if library["user_api"] == "blas"]

    before = blas_threads()
    first, second = ordered_map(str, range(9)), ordered_map(str, range(9))
    next(first), next(second)
    first.close()
    assert set(blas_threads()) <= {1}
    second.close()
    assert blas_threads() == before


def test_a_pass_reports_all_of_its_progress(saved, cells, small_chunks):
    shares = []

    @contextmanager
    def watcher(task, total):
        yield lambda step: shares.append(step / total)

    with watching(watcher):
        cells(saved("x,y\n" + "1,2\n" * 2000))
    assert len(shares) > 5
    assert sum(shares) == pytest.approx(1)
