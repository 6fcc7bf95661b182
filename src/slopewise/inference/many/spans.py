"""What `window=` means: which rows each window holds."""

import datetime
import re
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from slopewise.errors import SlopewiseError, counted, quoted
from slopewise.moments.plan import Indices
from slopewise.sources.convert import DAY_MICROSECONDS, microseconds

_MICROSECONDS = {
    "us": 1,
    "ms": 10**3,
    "s": 10**6,
    "m": 6 * 10**7,
    "min": 6 * 10**7,
    "h": 36 * 10**8,
    "d": DAY_MICROSECONDS,
    "w": 7 * DAY_MICROSECONDS,
}
_MONTHS = {"mo": 1, "q": 3, "y": 12}
_NAMES = {
    "w": "week",
    "d": "day",
    "h": "hour",
    "min": "minute",
    "s": "second",
    "ms": "millisecond",
    "us": "microsecond",
}
_LONGEST = 2**62


class Spans(NamedTuple):
    """In order, row i's window runs from starts[i] to stops[i], and window past[i] predicts the row."""

    starts: Indices
    stops: Indices
    past: Indices  # -1 for none.
    first_full: int = 0


@dataclass(frozen=True)
class Window:
    """A length in one of three units, or in none for a window that expands."""

    rows: int = 0
    microseconds: int = 0
    months: int = 0

    @classmethod
    def of(cls, window: Any) -> Window:
        text = window.strip() if isinstance(window, str) else ""
        if window is None or text.casefold() == "expanding":
            return cls()
        found = cls()
        if isinstance(window, np.timedelta64):
            window = window.astype("m8[us]").item()
        if isinstance(window, datetime.timedelta):
            found = cls(microseconds=window // datetime.timedelta(microseconds=1))
        elif isinstance(window, int | np.integer) and not isinstance(window, bool):
            found = cls(rows=int(window))
        elif match := re.fullmatch(r"([0-9]{1,18})\s*([a-zDHW]*)", text):
            size, unit = int(match[1]), match[2].lower()
            found = cls(0 if unit else size, size * _MICROSECONDS.get(unit, 0), size * _MONTHS.get(unit, 0))
        if max(found.rows, found.microseconds, found.months) <= 0:
            raise SlopewiseError(
                f"window cannot be {quoted(window)}. Use a number of rows such as 250, 'expanding', or a "
                "length of time such as '30d' (ms, s, min, h, d, w, mo, q or y)."
            )
        return found

    @property
    def is_timed(self) -> bool:
        return bool(self.microseconds or self.months)

    def __str__(self) -> str:
        if self.microseconds:
            unit = next(unit for unit in _NAMES if self.microseconds % _MICROSECONDS[unit] == 0)
            return counted(self.microseconds // _MICROSECONDS[unit], _NAMES[unit])
        if self.months:
            return counted(self.months, "month")
        return counted(self.rows, "row") if self.rows else "expanding"

    def spans(self, count: int, days: NDArray[Any] | None) -> Spans:
        """A window of time holds every row after its start and up to its own time, ties included."""
        if not self.is_timed or days is None:
            stops, length = np.arange(1, count + 1), min(self.rows, count + 1)
            return Spans(np.maximum(stops - (length or count), 0), stops, stops - 2, length - 1)
        if not np.abs(days[[0, -1]]).max() < _LONGEST / 2 / DAY_MICROSECONDS:
            raise SlopewiseError(
                "A date that orders the rows is tens of thousands of years away. Correct it."
            )
        times = microseconds(days)
        opening = (
            _months_before(times, self.months) if self.months else times - min(self.microseconds, _LONGEST)
        )
        starts = np.searchsorted(times, np.maximum.accumulate(opening), side="right")
        return Spans(starts, np.searchsorted(times, times, side="right"), np.searchsorted(times, times) - 1)


def _months_before(times: NDArray[np.int64], months: int) -> NDArray[np.int64]:
    """The same day and time of an earlier month, or its last day if it is too short."""
    own = times.astype("M8[us]").astype("M8[M]")
    earlier = own - np.timedelta64(min(months, 10**6), "M")
    own_start, start, stop = (
        each.astype("M8[us]").astype(np.int64) for each in (own, earlier, earlier + np.timedelta64(1, "M"))
    )
    return np.asarray(
        np.minimum(start + (times - own_start), stop - DAY_MICROSECONDS + times % DAY_MICROSECONDS)
    )
