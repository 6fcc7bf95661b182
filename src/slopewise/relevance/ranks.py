"""Spearman correlations. Each column is sorted once, and ranked afresh on the rows that a pair shares."""

import itertools
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from slopewise.design.frame import Frame, reader
from slopewise.design.terms import Design
from slopewise.moments.plan import Indices
from slopewise.relevance.pairs import Estimates, correlation_of, pairs_of
from slopewise.sources.base import Floats, Source
from slopewise.sources.parallel import ordered_map

Codes = NDArray[np.signedinteger[Any]]  # 0 for a gap, and then 1, 2, ... for the distinct values in order.

_ROWS_FOR_THREADS = 20_000
_TILE_CELLS = 2**18


def spearman(design: Design, source: Source, has_target: bool) -> Estimates:
    """The columns are the design's inputs. Ranks need them whole, so they are held in memory."""
    columns = list(map(list, zip(*reader(design).map(source, _finite_values), strict=True)))
    count, rows = len(columns), sum(map(len, columns[0]))

    def each[A, T](function: Callable[[A], T], items: Iterable[A]) -> Iterator[T]:
        return ordered_map(function, items) if rows >= _ROWS_FOR_THREADS else map(function, items)

    codes = list(each(_codes, (columns.pop(0) for _ in range(count))))
    # Columns with the same gaps share their rows with any other, so they are ranked together.
    patterns: dict[bytes, list[int]] = {}
    for column in range(has_target, count):
        patterns.setdefault(np.packbits(codes[column] > 0).tobytes(), []).append(column)
    groups = list(patterns.values())
    jobs = (
        [([0], group) for group in groups]
        if has_target
        else list(itertools.combinations_with_replacement(groups, 2))
    )
    jobs = [(first, second) for first, second in jobs if first is not second or len(first) > 1]
    r, n = np.empty((count, count)), np.empty((count, count), dtype=np.intp)
    results = (
        [_between(codes, each, jobs[0])] if len(jobs) == 1 else each(partial(_between, codes, map), jobs)
    )
    for (first, second), (block, shared) in zip(jobs, results, strict=True):
        r[np.ix_(first, second)], r[np.ix_(second, first)] = block, block.T
        n[np.ix_(first, second)] = n[np.ix_(second, first)] = shared
    pairs = pairs_of(count, has_target)
    constant = [column for column in range(count) if codes[column].max(initial=0) < 2]
    return Estimates(r[*pairs], n[*pairs], n[*pairs] - 2, constant)


def _finite_values(frame: Frame) -> list[NDArray[Any]]:
    frame.refuse_infinity(np.ones(frame.rows, dtype=bool))
    return frame.values


def _codes(pieces: list[NDArray[Any]]) -> Codes:
    values = np.concatenate(pieces)
    codes: Codes = np.zeros(len(values), dtype=np.int32 if len(values) < 2**31 else np.int64)
    # A NaN would send the sort down a much slower path.
    gaps = np.isnan(values)
    order = np.argsort(np.where(gaps, np.inf, values))[: -gaps.sum()] if gaps.any() else np.argsort(values)
    ordered = values[order]
    is_new = np.ones(len(order), dtype=bool)
    is_new[1:] = ordered[1:] != ordered[:-1]
    codes[order] = np.cumsum(is_new, dtype=codes.dtype)
    return codes


def _centred_ranks(rows: Indices | None, codes: Codes) -> Codes:
    """Twice the ranks less their mean, which are whole numbers. Ties share their ranks' average."""
    own = codes if rows is None else codes[rows]
    if rows is None and own.max(initial=0) == len(own):  # No ties.
        return own - (len(own) + 1 - own)
    counts = np.bincount(own)
    return np.asarray((2 * np.cumsum(counts) - counts - len(own)).astype(codes.dtype)[own])


def _between(
    codes: list[Codes], each: Callable[..., Iterable[Codes]], job: tuple[list[int], list[int]]
) -> tuple[Floats, int]:
    first, second = job
    shared = (codes[first[0]] > 0) & (codes[second[0]] > 0)
    columns, count = first if first is second else first + second, int(np.count_nonzero(shared))
    rows = None if count == len(shared) else np.flatnonzero(shared)
    ranks = list(each(partial(_centred_ranks, rows), (codes[column] for column in columns)))
    left, right = slice(len(first)), slice(-len(second), None)
    cross, squares = np.zeros((len(first), len(second))), np.zeros(len(columns))
    step = max(512, _TILE_CELLS // len(columns))
    for start in range(0, count, step):
        tile = np.array([own[start : start + step] for own in ranks], dtype=float)
        cross += tile[left] @ tile[right].T
        squares += np.einsum("ij,ij->i", tile, tile)
    return correlation_of(cross, squares[left, None], squares[right]), count
