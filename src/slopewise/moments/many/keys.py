"""The values that name groups, and rows sorted by them."""

import contextlib
import itertools
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from slopewise.design.binding import is_plain_number
from slopewise.design.frame import Frame, Mask, reader, recode
from slopewise.design.layout import ordered_levels
from slopewise.design.terms import Factor
from slopewise.moments.plan import Indices
from slopewise.sources.base import Column, Kind, Labels, Request, Source
from slopewise.sources.labels import factorise_array, label_of

Key = NDArray[Any] | Labels  # One grouping column. Numbers in memory are spared the trip through text.

LARGEST_EXACT = 2**53  # Whole numbers from here on are rounded when they become floats.
_MOST_CODES = 2**29


class KeyRequest(NamedTuple):
    """The grouping columns, and those of them that are read as numbers."""

    by: Sequence[str]
    numbers: tuple[str, ...] = ()

    @property
    def also(self) -> Request:
        return Request(self.numbers, tuple(name for name in self.by if name not in self.numbers))

    def of(self, frame: Frame) -> list[Key]:
        """The keys of a frame that was read with `also` next after the design's own columns."""
        own, block = reader(frame.design, frame.purpose).request, frame.block
        numbers, labels = iter(block.numbers[len(own.numbers) :]), iter(block.labels[len(own.labels) :])
        return [next(numbers) if name in self.numbers else next(labels) for name in self.by]


def names_by_number(source: Source, name: str) -> bool:
    """A float32 has the label 0.1, but is not that number."""
    return is_plain_number(source, name) and not source.column(name).single


def as_labels(key: Key) -> Labels:
    """As any source spells them."""
    return key if isinstance(key, Labels) else factorise_array(key)


def is_missing(key: Key) -> Mask:
    return key.codes < 0 if isinstance(key, Labels) else key != key


def take(key: Key, rows: Indices | slice) -> Key:
    return Labels(key.codes[rows], key.levels) if isinstance(key, Labels) else key[rows]


def joined(parts: Sequence[Any]) -> Key:
    """Stretches of one column, end to end."""
    return joined_labels(parts) if isinstance(parts[0], Labels) else np.concatenate(parts)


def joined_labels(parts: Sequence[Labels]) -> Labels:
    if all(levels == parts[0].levels for _, levels in parts):
        return Labels(np.concatenate([codes for codes, _ in parts]), parts[0].levels)
    positions = dict(zip(dict.fromkeys(itertools.chain(*(part.levels for part in parts))), itertools.count()))
    lookups = (np.fromiter(map(positions.__getitem__, part.levels), np.intp) for part in parts)
    codes = [np.append(lookup, -1)[part.codes] for lookup, part in zip(lookups, parts, strict=True)]
    return Labels(np.concatenate(codes), tuple(positions))


def in_order(key: Key, column: Column) -> Key:
    """With codes that sort as a factor's levels do."""
    if not isinstance(key, Labels):
        return key
    levels = ordered_levels(Factor(column.name, column, None), key.levels)
    return Labels(recode(key, {level: code for code, level in enumerate(levels)}), levels)


def sort_rows(keys: Sequence[Key], last: Mask | None = None) -> tuple[Indices, Indices]:
    """The rows in the order of their keys, and where each group starts. In a group, `last` rows go last."""
    codes, count = _codes(keys[0])
    for key in keys[1:]:
        more, kinds = _codes(key)
        codes, count = codes * kinds + more, count * kinds
        if count > _MOST_CODES:
            codes, count = _ranks(codes)
    # One plain sort of codes and row numbers packed together is far quicker than a stable argsort.
    if last is not None:
        codes, count = 2 * codes + last, 2 * count
    bits = len(codes).bit_length()
    dtype: Any = np.uint32 if count << bits <= 2**32 else np.int64
    packed = codes.astype(dtype) << dtype(bits)
    packed |= np.arange(len(codes), dtype=dtype)
    packed.sort()
    groups = packed >> dtype(bits + (last is not None))
    starts = np.flatnonzero(groups[1:] != groups[:-1]) + 1
    return np.bitwise_and(packed, 2**bits - 1, dtype=np.intp), np.append(0, starts) if len(packed) else starts


def _codes(key: Key) -> tuple[NDArray[np.int64], int]:
    if isinstance(key, Labels):
        return key.codes.astype(np.int64), len(key.levels)
    if len(key):
        low, high = key.min().item(), key.max().item()
        if high - low < _MOST_CODES and max(high, -low) < LARGEST_EXACT:
            whole = key.astype(np.int64, copy=False)
            if key.dtype.kind != "f" or (whole == key).all():
                return whole - int(low), int(high - low) + 1
    return _ranks(key)


def _ranks(values: NDArray[Any]) -> tuple[NDArray[np.int64], int]:
    distinct, codes = np.unique(values, return_inverse=True)
    return codes.astype(np.int64, copy=False), len(distinct)


def typed(key: Key, kind: Kind) -> Key:
    """Keys as numbers, dates or booleans, if that loses nothing: 007 stays text."""
    if not isinstance(key, Labels) or kind is Kind.TEXT:
        return key
    text = np.array(key.levels)
    for dtype in {Kind.NUMBER: ("int64", "float64"), Kind.DATE: ("M8",), Kind.BOOLEAN: ("bool",)}[kind]:
        with contextlib.suppress(ValueError, OverflowError):
            values = text == "True" if kind is Kind.BOOLEAN else text.astype(dtype)
            if tuple(map(label_of, values)) == key.levels:
                return np.asarray(values[key.codes])
    return key
