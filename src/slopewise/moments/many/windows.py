"""The sums of windows that slide over rows, by addition alone.

Each window has a *pivot*, one of its own rows, which many neighbouring windows share. Running sums lead away
from the pivot in both directions, and a window is one of each. So a row is added only a few times whatever
the window's length, and never reaches a window that does not hold it. The pivot is also the shift.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from slopewise.moments.basis import Basis
from slopewise.moments.many.features import Features
from slopewise.moments.many.stack import Stack
from slopewise.moments.many.stretches import Inputs, Stretches, add_stretches
from slopewise.moments.plan import Indices
from slopewise.sources.base import Floats
from slopewise.sources.parallel import ordered_map

_BATCH_ENTRIES = 200_000
_CORE_SHARES = 2  # Each share reads a window's rows again, so more would not pay.


@dataclass(frozen=True, eq=False)
class Windows:
    """Window m holds rows starts[m] to stops[m]. Neither ever falls."""

    basis: Basis
    features: Features
    inputs: Inputs
    starts: Indices
    stops: Indices
    compiled: bool

    @cached_property
    def batches(self) -> list[slice]:
        count, size = len(self.starts), max(64, _BATCH_ENTRIES // self.features.entries)
        if count > size:  # Equal shares for two threads.
            size = -(-count // (2 * -(-count // (2 * size))))
        return [slice(first, min(first + size, count)) for first in range(0, count, size)]

    def cores(self) -> list[Stack | None]:
        """The rows that all the windows of a batch hold, where there are any. These are windows too."""
        starts = self.starts[[batch.stop - 1 for batch in self.batches]]
        stops = self.stops[[batch.start for batch in self.batches]]
        filled = np.flatnonzero(starts < stops)
        cores: list[Stack | None] = [None] * len(starts)
        shares = [share for share in np.array_split(filled, _CORE_SHARES) if len(share)]
        stacks = ordered_map(lambda share: self._around_pivots(starts[share], stops[share]), shares)
        for share, stack in zip(shares, stacks, strict=True):
            for place, batch in enumerate(share.tolist()):
                cores[batch] = stack[place : place + 1]
        return cores

    def stack(self, batch: slice, core: Stack | None) -> Stack:
        starts, stops = self.starts[batch], self.stops[batch]
        if core is None:
            return self._around_pivots(starts, stops)
        inner = np.full(len(starts), starts[-1]), np.full(len(starts), stops[0])
        return self._outwards(starts, stops, inner, core.shifts.repeat(len(starts), axis=1), core.sums)

    def _around_pivots(self, starts: Indices, stops: Indices) -> Stack:
        # Each window holds a multiple of `step`. Its pivot is the one that two divides most often.
        lengths = (stops - starts)[np.searchsorted(starts, 1) :]
        step = max(1, int(lengths.min(initial=stops[-1])))
        below, above = (starts - 1) // step, (stops - 1) // step
        bit = np.maximum(np.frexp(below ^ above)[1] - 1, 0)
        pivots = np.where(starts, np.maximum((above >> bit << bit) * step, starts), 0)
        shifts = self.inputs.at(np.minimum(pivots, max(0, self.stops[-1] - 1)))
        return self._outwards(starts, stops, (pivots, pivots), shifts, None)

    def _outwards(
        self,
        starts: Indices,
        stops: Indices,
        inner: tuple[Indices, Indices],
        shifts: Floats,
        core: Floats | None,
    ) -> Stack:
        left, right = inner
        changes = np.concatenate([[True], left[1:] != left[:-1], [True]])
        opens, closes = changes[:-1], changes[1:]
        forward = Stretches(np.where(opens, right, np.append(0, stops[:-1])), stops, opens)
        backward = Stretches(starts, np.where(closes, left, np.append(starts[1:], 0)), closes, backward=True)
        sums = np.empty((len(starts), 2, self.features.entries))
        if core is not None:
            sums[:] = core
        add_stretches(self.features, self.inputs, shifts, forward, sums, core is not None, self.compiled)
        add_stretches(self.features, self.inputs, shifts, backward, sums, True, self.compiled)
        return Stack(self.basis, self.features, sums, shifts, stops - starts)
