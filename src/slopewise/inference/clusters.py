"""Each cluster's total of residual times row, gathered in a pass whose parts merge."""

from functools import partial
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from slopewise.design.binding import is_plain_number
from slopewise.design.frame import Frame, reader
from slopewise.moments.moments import Moments
from slopewise.moments.rows import tiles
from slopewise.sources.base import Floats, Request, Source

_CHUNK_CELLS = 2**20


class Totals(NamedTuple):
    keys: NDArray[Any]  # The clusters' numbers, or else their places in `levels`.
    levels: tuple[str, ...] | None
    dense: Floats  # (keys, the design columns that involve no factor)
    dummies: Any  # Sparse, (keys, all design columns), so that wide factors cost only their nonzeros.
    distinct: int = 0  # How many of the first keys are known to differ.

    def totalled(self) -> Totals:
        if self.distinct == len(self.keys):
            return self
        keys, codes = _numbered(self.keys)
        shape = len(keys), len(codes)
        members = sparse.csc_array((np.ones(len(codes)), codes, np.arange(len(codes) + 1)), shape=shape)
        dummies = None if self.dummies is None else (members @ self.dummies).tocsr()
        return Totals(keys, self.levels, members @ self.dense, dummies, len(keys))


def cluster_meat(
    moments: Moments, residual: Floats, whiten: Floats, source: Source, name: str
) -> tuple[Floats, int]:
    """The cross-products of the clusters' whitened totals, and how many clusters there are."""
    is_number = is_plain_number(source, name)
    also = Request(numbers=(name,)) if is_number else None
    work = partial(_frame_totals, moments, residual, is_number)
    totals = reader(moments.design).reduce(source, work, pooled, also).totalled()
    dense = whiten[moments.columns.groups[()].columns[:-1]]
    meat, step = np.zeros((whiten.shape[1],) * 2), _CHUNK_CELLS // max(1, whiten.shape[1])
    for start in range(0, len(totals.keys), step):
        scores = totals.dense[start : start + step] @ dense
        if totals.dummies is not None:
            scores += totals.dummies[start : start + step] @ whiten
        meat += scores.T @ scores
    return meat, len(totals.keys)


def cluster_ids(frame: Frame, is_number: bool) -> tuple[NDArray[Any], tuple[str, ...] | None]:
    """Each row's cluster: its number, or else its place in the levels that come with it."""
    return (frame.block.numbers[-1], None) if is_number else frame.labels[len(frame.design.factors)]


def _frame_totals(moments: Moments, residual: Floats, is_number: bool, frame: Frame) -> Totals:
    columns, usable = moments.columns, frame.usable()
    ids, levels = cluster_ids(frame, is_number)
    if not usable.all():
        frame, ids = frame.take(np.flatnonzero(usable)), ids[usable]
    dense = np.empty((frame.rows, len(columns.groups[()].columns) - 1))
    values = np.empty((frame.rows, len(columns.slots)))
    places = np.empty(values.shape, dtype=np.int32)
    for rows in tiles(moments.basis, columns, frame):
        residuals = rows.dot(residual[:-1]) + rows.response * residual[-1]
        if rows.weights is not None:
            residuals *= rows.weights
        dense[rows.span] = (rows.dense * residuals).T
        for slot, (own, line) in enumerate(rows.sparse):
            places[rows.span, slot], values[rows.span, slot] = (
                np.maximum(own, 0),
                line * residuals * (own >= 0),
            )
    dummies = None
    if columns.slots:
        starts = np.arange(frame.rows + 1) * len(columns.slots)
        dummies = sparse.csr_array(
            (values.ravel(), places.ravel(), starts), shape=(frame.rows, columns.count)
        )
    return Totals(ids, levels, dense, dummies).totalled()


def pooled(first: Totals, second: Totals) -> Totals:
    """Totals only when the list has tripled, so that many blocks of new clusters cost linear time."""
    levels, keys = first.levels, second.keys
    if levels is not None and second.levels is not None and levels is not second.levels:
        places = dict(zip(levels, range(len(levels)), strict=True))
        keys = np.array([places.setdefault(level, len(places)) for level in second.levels], dtype=np.intp)[
            keys
        ]
        levels = tuple(places)
    dummies = None if first.dummies is None else sparse.vstack([first.dummies, second.dummies], format="csr")
    dense = np.vstack([first.dense, second.dense])
    both = Totals(np.concatenate([first.keys, keys]), levels, dense, dummies, first.distinct)
    return both.totalled() if len(both.keys) > 3 * first.distinct else both


def _numbered(keys: NDArray[Any]) -> tuple[NDArray[Any], NDArray[np.intp]]:
    """The distinct keys, and each key's place among them."""
    if len(keys) and keys.dtype.kind == "i" and int(keys.max()) - int(least := keys.min()) < 8 * len(keys):
        offsets = keys.astype(np.int64, copy=False) - least
        occurs = np.bincount(offsets) > 0
        return np.flatnonzero(occurs) + least, (np.cumsum(occurs) - 1)[offsets]
    return np.unique(keys, return_inverse=True)
