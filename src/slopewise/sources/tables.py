"""Results as tables of the library that the user works in."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from slopewise.sources.base import Labels, Table

if TYPE_CHECKING:
    import polars as pl

Cells = NDArray[Any] | Sequence[Any] | Labels


def make_table(columns: Mapping[str, Cells], flavour: str, index: Any = None) -> Table:
    """A pandas or Polars frame. Labels become plain text, missing where the code is -1."""
    if flavour == "pandas":
        import pandas as pd

        cells = {name: _for_pandas(values) for name, values in columns.items()}
        return pd.DataFrame(cells, index=index, copy=False)
    import polars as pl

    return pl.DataFrame({name: series_of(values) for name, values in columns.items()})


def _for_pandas(values: Cells) -> Any:
    import pandas as pd

    if isinstance(values, Labels):
        text = pd.Series([*values.levels, "", None]).array
        if not values.levels and getattr(text.dtype, "storage", "") == "pyarrow":
            import pyarrow as pa

            return pd.array(pa.nulls(len(values.codes), pa.large_string()), text.dtype)
        return text.take(values.codes)
    if isinstance(values, np.ndarray) and not values.flags.writeable:
        return values.copy()  # Users expect to edit a table in place.
    return values


def series_of(values: Cells) -> pl.Series:
    import polars as pl

    if isinstance(values, Labels):
        if not values.levels:
            return pl.Series(dtype=pl.String).clear(len(values.codes))
        return pl.Series([*values.levels, None], dtype=pl.String).gather(values.codes)
    if isinstance(values, np.ndarray) and values.dtype != object:
        plain = np.asarray(values)
        is_time = plain.dtype.kind in "mM" and plain.dtype != "M8[D]"
        if is_time and np.datetime_data(plain.dtype)[0] not in ("ms", "us", "ns"):
            plain = plain.astype(f"{plain.dtype.kind}8[us]")
        series = pl.Series(plain)
        return series.set(pl.Series(np.ma.getmaskarray(values)), None) if hasattr(values, "mask") else series
    return pl.Series(list(values), strict=False)


def as_records(columns: dict[str, Any]) -> list[dict[str, Any]]:
    """A table's columns as a list of rows of plain values."""
    plain = [values.tolist() if hasattr(values, "tolist") else values for values in columns.values()]
    return [dict(zip(columns, row, strict=True)) for row in zip(*plain, strict=True)]
