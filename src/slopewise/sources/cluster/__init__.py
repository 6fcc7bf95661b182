"""Rows that stay on Dask's workers: each partition is read by a local source, and only results come back."""

import sys
from typing import Any


def is_dask(value: Any) -> bool:
    """Whether a value is a Dask frame, series or array."""
    return type(value).__module__.startswith(("dask.dataframe", "dask.array"))


def holds_dask(*values: Any) -> bool:
    """Whether any of these is a Dask collection, or a dict with one in it. Dask is not loaded to find out."""
    return "dask" in sys.modules and any(
        any(map(is_dask, value.values())) if isinstance(value, dict) else is_dask(value) for value in values
    )
