"""Which rows of a frame can be used, and the count of those that cannot."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from slopewise.design.frame import Frame, Mask
from slopewise.moments.sums import Sums, counts_only


def screen(frame: Frame, keyless: Mask | None = None) -> tuple[Mask | None, Sums]:
    """The usable rows (None if that is all), and Sums that only count them. Refuses an infinity.

    `keyless` rows have no group or no place in the order. They are neither used nor counted.
    """
    if keyless is not None:
        kept, counts = screen(frame.take(np.flatnonzero(~keyless)))
        mask = ~keyless
        mask[~keyless] = True if kept is None else kept
        return mask, counts
    design, usable, weightless = frame.design, None, 0
    missing = np.zeros(len(frame.values) + len(frame.labels), dtype=np.int64)
    if frame.excluded() is not None or not all(map(_is_finite, frame.values)):
        usable = frame.usable()
        frame.refuse_infinity(usable)
        gaps = [*map(np.isnan, frame.values), *(codes < 0 for codes, _ in frame.labels)]
        missing[:] = [np.count_nonzero(gap) for gap in gaps]
        if design.weight is not None:
            weightless = int(np.count_nonzero(frame.values[design.weight] == 0))
    rows = frame.rows if usable is None else int(np.count_nonzero(usable))
    return usable, counts_only(rows, frame.rows - rows, missing, weightless)


def _is_finite(values: NDArray[Any]) -> bool:
    return values.dtype.kind != "f" or bool(np.isfinite(values).all())
