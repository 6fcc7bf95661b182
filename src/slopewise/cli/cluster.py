"""The `--scheduler` flag, which hands a command's files to the workers of a Dask cluster."""

import inspect
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Annotated, Any

import typer

_FLAG = typer.Option(
    "--scheduler", metavar="ADDRESS", help="A Dask scheduler, whose workers are to read the files."
)
SCHEDULER = inspect.Parameter(
    "scheduler", inspect.Parameter.KEYWORD_ONLY, default=None, annotation=Annotated[str | None, _FLAG]
)


@contextmanager
def connection(address: str | None) -> Iterator[Any]:
    """One client for the whole command, or None without an address."""
    if address is None:
        yield None
        return
    import logging

    from slopewise.sources.cluster.connection import connected

    # Dask logs a traceback for each lost connection, which the command reports in a sentence.
    logging.getLogger("distributed.client").disabled = True
    with connected(address) as client:
        yield client
