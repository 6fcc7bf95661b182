"""Values become categories: codes, and levels spelt one way whatever the source."""

from __future__ import annotations

import datetime
import sys
import unicodedata
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from slopewise.errors import listed, quoted, warn
from slopewise.sources.base import Labels

if TYPE_CHECKING:
    import polars as pl

FEW_ROWS = 400  # Up to here a dict beats any library's set-up cost.
MOST_LEVELS_COMPARED = 5000


def label_of(value: Any) -> str | None:
    """One value as text, or None if it is missing."""
    if isinstance(value, str):
        return str(value) if type(value) is np.str_ else str.__str__(value)
    if isinstance(value, bytes):
        return value.decode(errors="backslashreplace")
    if is_missing(value):
        return None
    if isinstance(value, float | np.floating):
        return str(int(value)) if value.is_integer() and abs(float(value)) < 1e19 else str(value)
    if isinstance(value, np.datetime64):
        value = value.astype("M8[us]").item()
    if isinstance(value, datetime.datetime):
        if value.tzinfo:
            value = value.astimezone(datetime.UTC).replace(tzinfo=None)
        return str(value.isoformat()).removesuffix("T00:00:00")
    return str(value)


def is_missing(value: Any) -> bool:
    if value is None or value is np.ma.masked or type(value).__name__ == "NAType":
        return True
    return bool(value != value)


def relabelled(codes: NDArray[Any], levels: Sequence[str | None]) -> Labels:
    """Labels whose levels may repeat, or be None for missing, with those merged away."""
    distinct = dict.fromkeys(levels)
    if len(distinct) == len(levels) and None not in distinct:
        return Labels(codes, tuple(levels))  # type: ignore[arg-type]
    kept = tuple(level for level in distinct if level is not None)
    place: dict[str | None, int] = {level: code for code, level in enumerate(kept)}
    return Labels(np.array([*(place.get(level, -1) for level in levels), -1], np.int32)[codes], kept)


def factorise_objects(values: Sequence[Any] | NDArray[Any]) -> Labels:
    if len(values) > FEW_ROWS and isinstance(values, np.ndarray) and "pandas" in sys.modules:
        codes, distinct = sys.modules["pandas"].factorize(values)
    else:
        items = values.tolist() if isinstance(values, np.ndarray) else values
        distinct = {value: code for code, value in enumerate(dict.fromkeys(items))}
        codes = np.fromiter(map(distinct.__getitem__, items), np.int32, len(items))
    return relabelled(codes, [value if type(value) is str else label_of(value) for value in distinct])


def factorise_series(text: pl.Series) -> Labels:
    import polars as pl

    if len(text) <= FEW_ROWS:
        return factorise_objects(text.to_list())
    # A probe usually sees every level, which saves one pass over the column.
    probe = series_rows(text, slice(0, len(text), len(text) // FEW_ROWS)).to_list()
    seen = sorted(set(probe) - {None})  # In the order that a model will want.
    if 2 * len(seen) <= FEW_ROWS:
        coded = text.cast(pl.Enum(seen), strict=False)
        if coded.null_count() == text.null_count():
            return Labels(enum_codes(coded), tuple(seen))
    levels = text.drop_nulls().unique(maintain_order=True)
    return Labels(enum_codes(text.cast(pl.Enum(levels))), tuple(levels.to_list()))


def series_rows(series: pl.Series, rows: slice) -> pl.Series:
    """Polars plans a query for a slice with a step, which takes ten times as long as gathering."""
    picked = range(len(series))[rows]
    if len(picked) == len(series):
        return series
    if picked.step == 1:
        return series.slice(picked.start, len(picked))
    return series[np.arange(picked.start, picked.stop, picked.step, dtype=np.uint64)]


def enum_codes(coded: pl.Series) -> NDArray[np.int32]:
    import polars as pl

    codes = coded.to_physical()
    if codes.has_nulls():
        codes = codes.cast(pl.Int32).fill_null(-1)
    return codes.to_numpy().astype(np.int32, copy=False)


def factorise_array(values: NDArray[Any]) -> Labels:
    """Any array but one of objects. It may be masked."""
    if type(values) is not np.ndarray:
        codes, levels = factorise_array(np.ma.getdata(values))
        return Labels(np.where(np.ma.getmaskarray(values), -1, codes), levels)
    kind = values.dtype.kind
    if kind == "b":
        return Labels(values.astype(np.int8), ("False", "True"))
    if (len(values) <= FEW_ROWS and kind in "iuUS") or kind == "T":
        return factorise_objects(values.tolist())
    if kind in "iu":
        low, high = int(values.min()), int(values.max())
        if high - low <= 4 * len(values) and high < 2**63:
            offsets = np.subtract(values, low, dtype=np.int64, casting="unsafe")
            used = np.bincount(offsets) > 0
            levels = tuple(map(str, (np.flatnonzero(used) + low).tolist()))
            return Labels(offsets if used.all() else (np.cumsum(used) - 1)[offsets], levels)
    distinct = np.unique(values[:: len(values) // FEW_ROWS + 1])
    codes = np.minimum(np.searchsorted(distinct, values), len(distinct) - 1)
    unseen = distinct[codes] != values
    if unseen.any():
        others, places = np.unique(values[unseen], return_inverse=True)
        codes[unseen] = places + len(distinct)
        distinct = np.concatenate([distinct, others])
    return relabelled(codes, list(map(label_of, distinct)))


class LookAlikes:
    """Collects each column's levels during a pass, to warn once of those that may be one level mistyped."""

    def __init__(self) -> None:
        self._levels: dict[str, set[str]] = {}
        self._reported: set[str] = set()

    def add(self, columns: Sequence[str], labels: Sequence[Labels]) -> None:
        for column, (_, levels) in zip(columns, labels, strict=True):
            seen = self._levels.setdefault(column, set())
            if len(seen) + len(levels) <= 2 * MOST_LEVELS_COMPARED:
                seen.update(levels)

    def report(self) -> None:
        for column in sorted(self._levels.keys() - self._reported):
            self._reported.add(column)
            levels = list(self._levels[column])
            keys = [unicodedata.normalize("NFKC", level).casefold().removesuffix(".") for level in levels]
            if len(set(keys)) == len(keys):
                continue
            groups: dict[str, list[str]] = {}
            for key, level in zip(keys, levels, strict=True):
                groups.setdefault(key, []).append(level)
            alike = sorted(" / ".join(map(quoted, sorted(group))) for group in groups.values() if group[1:])
            if alike:
                warn(
                    f"Column {quoted(column)} has levels that differ only by case, width or a final period: "
                    f"{listed(alike, 5)}. They count as different levels. If they mean the same, "
                    "spell them alike."
                )
