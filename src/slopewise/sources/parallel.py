"""A function mapped over items on a few threads, in order and with little held at once."""

import functools
import itertools
import os
import sys
import threading
from collections import deque
from collections.abc import Callable, Generator, Iterable
from typing import Any


def cpu_count() -> int:
    """The processors that this process may use."""
    return os.process_cpu_count() or 1


@functools.cache
def _blas(scipy_is_loaded: bool) -> Any:
    """Finding the libraries takes milliseconds, so it is redone only once SciPy has brought its own."""
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController().select(user_api="blas")


class _OneBlasThread:
    """The limit is process-wide, so the first to enter sets it and the last to leave lifts it."""

    def __init__(self) -> None:
        self._lock = threading.RLock()  # The collector may close an abandoned map at any moment.
        self._holders = 0
        self._limit: Any = None

    def __enter__(self) -> None:
        with self._lock:
            if not self._holders:
                self._limit = _blas("scipy.linalg" in sys.modules).limit(limits=1)
            self._holders += 1

    def __exit__(self, *_: object) -> None:
        with self._lock:
            self._holders -= 1
            if not self._holders:
                self._limit.restore_original_limits()


one_blas_thread = _OneBlasThread()


def ordered_map[A, T](
    function: Callable[[A], T], items: Iterable[A], most_threads: int | None = None
) -> Generator[T]:
    """The function's result on each item, in the items' order. So the earliest error is the one raised.

    Items start in order, and are drawn only a little ahead of the results. A single item runs inline.
    """
    rest = iter(items)
    first = list(itertools.islice(rest, 2))
    threads = min(cpu_count(), most_threads or sys.maxsize) if len(first) > 1 else 1
    rest = itertools.chain(iter(first), rest)
    del first
    if threads == 1:
        yield from map(function, rest)
        return

    from concurrent.futures import Future, ThreadPoolExecutor

    pending: deque[Future[T]] = deque()
    with one_blas_thread:
        pool = ThreadPoolExecutor(threads, thread_name_prefix="slopewise")
        try:
            while True:
                try:
                    pending.append(pool.submit(function, next(rest)))
                except StopIteration:
                    break
                except Exception as error:  # It waits its turn behind the items before it.
                    pending.append(Future())
                    pending[-1].set_exception(error)
                    break
                if len(pending) > threads + 1:
                    yield pending.popleft().result()
            while pending:
                yield pending.popleft().result()
        finally:
            pool.shutdown(cancel_futures=True)
