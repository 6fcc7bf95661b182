"""The `--scheduler` flag, which hands a command's files to the workers of a Dask cluster."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import click

scheduler = click.option("--scheduler", metavar="ADDRESS", help="Have a Dask cluster read the files.")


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
