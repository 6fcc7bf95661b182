"""The scheduler that runs the tasks, and the ways in which a cluster fails."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from importlib.util import find_spec
from typing import Any

from slopewise.errors import SlopewiseError, needs_extra, printable, quoted
from slopewise.sources.parallel import cpu_count
from slopewise.sources.progress import tracking

PATIENCE = 5  # Seconds for a scheduler to answer, and then for it to have a worker.


class Scheduler:
    """A client's cluster, or one of Dask's schedulers for a single machine."""

    def __init__(self, get: Callable[..., Any]) -> None:
        self._get = get
        self.shares_memory = getattr(get, "__module__", "") in ("dask.threaded", "dask.local")

    def threads(self) -> int:
        client: Any = getattr(self._get, "__self__", None)
        if not hasattr(client, "nthreads"):
            return cpu_count()
        with _failures():
            return max(1, int(sum(client.nthreads().values())))

    def compute(self, graph: dict[Any, Any], key: Any, steps: list[Any]) -> Any:
        """The value of a key. The steps are the tasks on the way that take the time."""
        with _failures():
            return self._get(graph, [key])[0]


class WatchedCluster(Scheduler):
    """A client's cluster, whose steps move the progress bar."""

    def compute(self, graph: dict[Any, Any], key: Any, steps: list[Any]) -> Any:
        from distributed import as_completed

        if len(steps) == 1:
            return super().compute(graph, key, steps)
        with _failures(), tracking("Reading", len(steps)) as advance:
            whole, *parts = self._get(graph, [key, *steps], sync=False)
            for part in as_completed(parts, loop=whole.client.loop):
                part.release()  # Its result can go once it has been merged.
                advance(1)
            return whole.result()


@contextmanager
def _failures() -> Iterator[None]:
    if "distributed" not in sys.modules:
        yield
        return
    from distributed import KilledWorker
    from distributed.client import ClosedClientError, FutureCancelledError
    from distributed.comm import CommClosedError

    try:
        yield
    except KilledWorker:
        raise SlopewiseError(
            "One partition ended every worker that tried it, most likely for lack of memory. Use smaller "
            "partitions or files, or give the workers more memory; their logs have the cause."
        ) from None
    except (ClosedClientError, CommClosedError, FutureCancelledError) as error:
        raise SlopewiseError(
            f"The cluster stopped before the work was done ({_first_line(error)}). Check that the scheduler "
            "is still running, and try again."
        ) from None


def _first_line(error: BaseException) -> str:
    return printable(str(getattr(error, "reason", None) or error).partition("\n")[0].rstrip("."))


@contextmanager
def connected(scheduler: Any) -> Iterator[Any]:
    """A client for a scheduler's address. A client that is passed in stays open."""
    if not find_spec("distributed"):
        raise SlopewiseError(needs_extra("Running on a cluster", "dask"))
    from distributed import Client

    if isinstance(scheduler, Client):
        yield scheduler
        return
    _check_address(scheduler)
    try:
        client = Client(scheduler, timeout=PATIENCE, set_as_default=False)
    except (OSError, RuntimeError, TypeError, ValueError) as error:
        raise SlopewiseError(
            f"Cannot reach a Dask scheduler at {quoted(scheduler, 200)} ({_first_line(error)}). Check the "
            "address, which `dask scheduler` prints when it starts, and that it is still running."
        ) from None
    with _closing(client):
        _check_workers(client, scheduler)
        yield client


@contextmanager
def _closing(client: Any) -> Iterator[None]:
    # The client's own `with` would make it the default for the user's other work.
    try:
        yield
    finally:
        client.close()


def _check_address(address: Any) -> None:
    from distributed.comm import get_address_host_port

    try:
        host, port = get_address_host_port(address, strict=False)
    except TypeError, ValueError, NotImplementedError:
        host, port = "", 0
    if not (host and 0 < port < 2**16):
        raise SlopewiseError(
            f"scheduler cannot be {quoted(address, 200)}. Use an address with a port, such as "
            "tcp://head-node:8786, or in Python a distributed.Client."
        )


def _check_workers(client: Any, address: str) -> None:
    from importlib.metadata import PackageNotFoundError, version

    try:
        client.wait_for_workers(1, timeout=PATIENCE)
    except TimeoutError:
        raise SlopewiseError(
            f"The scheduler at {quoted(address, 200)} has no workers. Start one on each machine with: "
            f"dask worker {address}"
        ) from None
    ours = version("slopewise")
    for worker, theirs in client.run(version, "slopewise", on_error="return").items():
        if isinstance(theirs, PackageNotFoundError) or (isinstance(theirs, str) and theirs != ours):
            found = f"slopewise {theirs}" if isinstance(theirs, str) else "no slopewise"
            raise SlopewiseError(
                f"The worker at {worker} has {found}. Install slopewise {ours} on the scheduler and on "
                "every worker."
            )
