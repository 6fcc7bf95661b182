"""Whatever a user passes as data becomes a source."""

import os
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from slopewise.errors import SlopewiseError
from slopewise.sources.base import Source
from slopewise.sources.cluster import holds_dask
from slopewise.sources.hints import Files, Hints
from slopewise.sources.memory import memory_source
from slopewise.sources.vectors import is_a


def open_source(data: Any, names: Sequence[str] = ()) -> Source:
    """The source for some data, to use in a `with` block. The names help to find a file's header."""
    if isinstance(data, Source):
        return data.borrowed()
    if holds_dask(data):
        from slopewise.sources.cluster.collections import table_source

        return table_source(data, names)
    if (source := memory_source(data)) is not None:
        return source
    if isinstance(data, Files) and data.scheduler is not None:
        from slopewise.sources.cluster.files import files_source

        return files_source(data, names)
    data, hints = (data.files, data.hints) if isinstance(data, Files) else (data, Hints())
    if isinstance(data, np.ndarray | bytes) or not (
        isinstance(data, os.PathLike | Iterable) or is_a(data, "polars", "LazyFrame")
    ):
        raise SlopewiseError(
            f"Data of type {type(data).__name__} has no named columns. Pass a path, a data frame or a "
            "dict of columns, or use sw.fit_xy for arrays."
        )
    from slopewise.sources.streaming import stream_source

    return stream_source(data, names, hints)
