"""Rows that stay on Dask's workers: each partition is read by a local source, and only results come back."""

import sys
from typing import Any


def is_dask(value: Any) -> bool:
    """Whether a value is a Dask frame, series or array."""
    return type(value).__module__.startswith(("dask.dataframe", "dask.array"))


def holds_dask(*values: Any) -> bool:
    """Whether any of these is a Dask collection, or a dict or list of them. This loads nothing."""
    return "dask" in sys.modules and any(map(_holds_dask, values))


def _holds_dask(value: Any) -> bool:
    inside = value.values() if isinstance(value, dict) else value[:1] if isinstance(value, list) else [value]
    return any(map(is_dask, inside))
