"""The exact sums of many models, each under its own shift."""

from dataclasses import dataclass

import numpy as np

from slopewise.design.layout import Layout
from slopewise.moments.basis import Basis
from slopewise.moments.columns import columns_for
from slopewise.moments.dd import DD
from slopewise.moments.many import lanes
from slopewise.moments.many.features import Features
from slopewise.moments.plan import Indices
from slopewise.moments.solution import SMALLEST_SQUARE
from slopewise.sources.base import Floats

_PADDING = 16  # A multiple of any vector's width.


@dataclass(frozen=True, eq=False)
class Stack:
    basis: Basis  # For its scales.
    features: Features
    sums: Floats  # (models, 2, entries): high and low halves.
    shifts: Floats  # (inputs, models), scaled: values within each model's own range.
    rows: Indices

    def __getitem__(self, models: Indices | slice) -> Stack:
        return Stack(self.basis, self.features, self.sums[models], self.shifts[:, models], self.rows[models])

    @property
    def layout(self) -> Layout:
        return columns_for(self.basis.plan, self.features.levels).layout

    def centred(self, compiled: bool) -> Stack:
        """The same sums about each model's means, which give away no single row."""
        features, high = self.features, self.sums[:, 0]
        shifts = np.zeros_like(self.shifts)
        with np.errstate(all="ignore"):
            for index in np.flatnonzero(self.basis.plan.is_shifted).tolist():
                own = features.index[((index, True),), ()]
                square, step = high[:, features.entry[own, own]], high[:, features.entry[0, own]] / high[:, 0]
                in_range = (square > SMALLEST_SQUARE) & (square < np.inf)
                shifts[index] = self.shifts[index] + np.where(in_range, step, 0.0)
        centred = Stack(self.basis, features, np.zeros(self.sums.shape), shifts, self.rows)
        self.add_to(centred, np.arange(len(self.rows)), compiled)
        return centred

    def add_to(self, total: Stack, targets: Indices, compiled: bool) -> None:
        """Adds each model's sums to a different one of another stack's, under that one's shift."""
        features = self.features
        entries = features.entries_in(total.features)
        with np.errstate(all="ignore"):
            changes = DD.normalised(self.shifts, -total.shifts.take(targets, axis=1))
            if compiled:
                from slopewise.moments.many import kernels

                halves = padded(changes.hi), padded(changes.lo)
                kernels.fold(self.sums, features.entry, features.shears, halves, targets, entries, total.sums)
                return
            sums = DD(*self.sums.transpose(1, 2, 0).copy())
            lanes.reshift(sums, features.entry, features.shears, changes)
            DD(total.sums[:, 0], total.sums[:, 1])[targets[:, None], entries] += sums.T


def padded(array: Floats) -> Floats:
    """With room for whole vectors, and rows that are not a power of two apart, so share no cache sets."""
    count = array.shape[1]
    padded = np.empty((len(array), count + -count % _PADDING + _PADDING // 2))
    padded[:, :count], padded[:, count:] = array, array[:, -1:]
    return padded
