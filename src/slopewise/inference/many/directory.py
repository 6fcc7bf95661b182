"""Finds the group that each new row belongs to."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from slopewise.design.frame import recode
from slopewise.moments.many.keys import LARGEST_EXACT, Key, as_labels
from slopewise.moments.plan import Indices
from slopewise.sources.base import Labels

_LARGEST_TABLE = 2**22


class Sorted:
    """Distinct numbers, each known by its place in their order."""

    def __init__(self, values: NDArray[Any]) -> None:
        self.distinct, self.codes = np.unique(values, return_inverse=True)

    @cached_property
    def _table(self) -> Indices | None:
        """For whole numbers that lie close together: the place of each from the least less one, or -1."""
        distinct = self.distinct
        if distinct.dtype.kind == "f" or int(distinct[-1]) - int(distinct[0]) > _LARGEST_TABLE:
            return None
        offsets = distinct.astype(np.int64) - (int(distinct[0]) - 1)
        table = np.full(offsets[-1] + 2, -1)
        table[offsets] = np.arange(len(distinct))
        return table

    def find(self, values: NDArray[Any]) -> Indices:
        """Each value's place, or -1."""
        if values.dtype.kind == "i" and self._table is not None:
            offsets: Indices = np.subtract(values, int(self.distinct[0]) - 1, dtype=np.int64)
            return self._table.take(offsets, mode="clip")
        places = np.minimum(np.searchsorted(self.distinct, values), len(self.distinct) - 1)
        return np.where(self.distinct[places] == values, places, -1)


class KeyColumn:
    """One grouping column's values, which new rows may give as numbers or as text."""

    def __init__(self, key: Key) -> None:
        self._key = key
        self.takes_numbers = (
            isinstance(key, np.ndarray) and key.dtype.kind in "iuf" and np.abs(key).max() < LARGEST_EXACT
        )
        self._sorted = Sorted(key.codes if isinstance(key, Labels) else key)
        self.codes, self.count = self._sorted.codes, len(self._sorted.distinct)

    @cached_property
    def _positions(self) -> dict[str, int]:
        codes, levels = as_labels(self._key)
        return dict(zip(map(levels.__getitem__, codes.tolist()), self.codes.tolist(), strict=True))

    def find(self, key: Key) -> Indices:
        return recode(key, self._positions) if isinstance(key, Labels) else self._sorted.find(key)


class Directory:
    def __init__(self, keys: Sequence[Key]) -> None:
        self.columns = list(map(KeyColumn, keys))
        self._trail: list[Sorted] = []  # For each further column, the combinations of the columns so far.
        codes = self.columns[0].codes
        for column in self.columns[1:]:
            self._trail.append(Sorted(codes * column.count + column.codes))
            codes = self._trail[-1].codes
        self._groups = np.append(np.argsort(codes), -1)

    def groups_of(self, keys: Sequence[Key]) -> Indices:
        """Each row's group, or -1."""
        codes = self.columns[0].find(keys[0])
        for column, key, combinations in zip(self.columns[1:], keys[1:], self._trail, strict=True):
            more = column.find(key)
            codes = combinations.find(np.where(more < 0, -1, codes * column.count + more))
        return self._groups.take(codes)
