"""One regression for each window of rows or of time."""

import datetime
from dataclasses import dataclass
from typing import Any

import numpy as np

from slopewise.api.many import Columns, ManyModels, read_only
from slopewise.design.binding import bind, needed_names
from slopewise.errors import SlopewiseError, counted, quoted
from slopewise.inference.many.estimates import Estimates
from slopewise.inference.many.rolling import RollingFits, fit_windows
from slopewise.inference.many.spans import Window
from slopewise.moments.moments import dropped_record
from slopewise.present import many
from slopewise.present.document import Bullets, Document, Heading, number
from slopewise.present.summary import reference_levels, rows_sentence
from slopewise.sources.base import Floats, Kind, Source
from slopewise.sources.convert import microseconds
from slopewise.sources.opening import open_source


def fit_rolling(
    formula: str,
    data: Any,
    window: int | str | datetime.timedelta | None,
    order: str | None = None,
    weights: str | None = None,
    min_rows: int | None = None,
) -> RollingModels:
    """Fits the formula to the window that ends at each row. Results stand in the order of the data's rows.

    `window` is a number of rows, a length of time such as "30d", or "expanding". `order` names the column
    that orders the rows, which must hold dates for a window of time. A window of rows has no estimates until
    it is full, unless `min_rows` says how many complete rows are enough.
    """
    length = Window.of(window)
    if min_rows is not None and (
        isinstance(min_rows, bool) or not isinstance(min_rows, int | np.integer) or min_rows < 1
    ):
        raise SlopewiseError(f"min_rows cannot be {quoted(min_rows)}. Use a whole number from 1 up.")
    if length.rows and (min_rows or 0) > length.rows:
        raise SlopewiseError(f"A window of {length} can never hold {min_rows:,}. Lower min_rows.")
    with open_source(data, needed_names(formula, weights=weights, order=order)) as source:
        is_dated = _check_order(source, order, length)
        design = bind(formula, source, weights, reserved=() if order is None else (order,))
        fits = fit_windows(design, source, order, length, min_rows)
        return RollingModels(fits, length, order, is_dated, source.flavour, source.notes())


def _check_order(source: Source, order: str | None, window: Window) -> bool:
    """Whether the rows are ordered by dates."""
    kind = None if order is None else source.column(order).kind
    if window.is_timed and kind is not Kind.DATE:
        problem = (
            "needs `order` to name a column of dates"
            if order is None
            else f"needs dates, but {quoted(order)} holds none"
        )
        raise SlopewiseError(f"A window of {window} {problem}. Name such a column, or give a number of rows.")
    if kind is Kind.TEXT:
        raise SlopewiseError(
            f"{quoted(order)} holds text, which cannot order the rows. Use a column of dates or numbers."
        )
    return kind is Kind.DATE


@dataclass(frozen=True, eq=False, repr=False)
class RollingModels(ManyModels):
    """A linear model for each row of the data, fitted on the window that ends there."""

    _fits: RollingFits
    _window: Window
    order: str | None
    _is_dated: bool
    _flavour: str
    notes: tuple[str, ...]
    _are_rivals = False

    @property
    def formula(self) -> str:
        return self._estimates.layout.design.formula.text

    @property
    def prediction(self) -> Floats:
        """Each row's one-step-ahead prediction, from the last window that ends before it."""
        return read_only(self._fits.prediction)

    @property
    def _estimates(self) -> Estimates:
        return self._fits.estimates

    def _keys(self) -> Columns:
        keys, times = {"row": np.arange(len(self))}, self._fits.times
        if self.order is None or times is None:
            return keys
        return keys | {self.order + "_key" * (self.order in keys): _dates(times) if self._is_dated else times}

    def _extras(self) -> Columns:
        return {"prediction": self._fits.prediction}

    def to_dict(self, level: float = 0.95) -> dict[str, Any]:
        """What `slopewise fit --window --json` prints."""
        head = {"formula": self.formula, "window": str(self._window), "order": self.order}
        dropped = dropped_record(self._estimates.layout.design, self._fits.counts)
        return head | self._records(level) | {"dropped": dropped, "notes": list(self.notes)}

    def _document(self, level: float = 0.95) -> Document:
        fits, estimates, window = self._fits, self._estimates, self._window
        kind = f"windows of {window}" if window.rows or window.is_timed else "expanding windows"
        title = (
            f"Linear regression in {kind}{'' if self.order is None else ' by ' + self.order}: {self.formula}"
        )
        lines = [
            f"{np.count_nonzero(estimates.is_fitted):,} of {counted(len(self), 'window')} have estimates."
        ]
        missed = np.abs(fits.forecast_error[np.isfinite(fits.forecast_error)])
        if len(missed):
            typical = np.hypot.reduce(missed) / np.sqrt(len(missed))
            lines.append(
                f"One step ahead, over {counted(len(missed), 'row')}: root mean square error "
                f"{number(typical)}, median absolute error {number(np.median(missed))}."
            )
        lines += [
            *many.note_counts(self._model_notes, "window"),
            rows_sentence(estimates.layout.design, fits.counts),
        ]
        lines += [*reference_levels(estimates.layout), *self.notes]
        lines.append("For each window's estimates, use .tidy(), or -o FILE on the command line.")
        return [Heading(" ".join(title.split())), many.across_windows(estimates, fits.latest), Bullets(lines)]


def _dates(days: Floats) -> Any:
    """Days since 1970 as dates, with a time of day only if some have one."""
    known = np.isfinite(days)
    days = np.where(known, days, 0.0)
    dates = microseconds(days).view("M8[us]") if (days % 1).any() else days.astype(np.int64).view("M8[D]")
    return np.where(known, dates, np.array("NaT", dates.dtype))
