"""A fit for the window that ends at each row, and each row's prediction from the window before it."""

from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from slopewise.design.frame import Frame, Mask, only_used, reader, recode
from slopewise.design.layout import ordered_levels
from slopewise.design.terms import Design
from slopewise.errors import SlopewiseError, counted, quoted
from slopewise.inference.many.estimates import Estimates, Lack
from slopewise.inference.many.spans import Window
from slopewise.moments.columns import columns_for
from slopewise.moments.many import keys as key_columns
from slopewise.moments.many.features import features_for
from slopewise.moments.many.solving import solve_stack
from slopewise.moments.many.stack import Stack
from slopewise.moments.many.stretches import Inputs, pays_to_compile, scaled_basis
from slopewise.moments.many.tally import screen
from slopewise.moments.many.windows import Windows
from slopewise.moments.moments import require_rows
from slopewise.moments.plan import Indices, plan_for
from slopewise.moments.sums import Sums, merge
from slopewise.sources.base import Floats, Labels, Request, Source
from slopewise.sources.parallel import ordered_map

MAX_COLUMNS = 100
MAX_CELLS = 200_000_000  # Rows times columns.


@dataclass(frozen=True, eq=False)
class RollingFits:
    """Arrays are in the order of the source's rows."""

    estimates: Estimates
    prediction: Floats
    forecast_error: Floats  # The response less the prediction.
    times: NDArray[Any] | None  # The column that orders the rows.
    latest: int  # The row that is last in order.
    counts: Sums


class _Held(NamedTuple):
    values: list[NDArray[Any]]
    labels: list[Labels]
    offset: Floats | None
    usable: Mask
    times: NDArray[Any] | None
    counts: Sums


def fit_windows(
    design: Design, source: Source, order: str | None, window: Window, min_rows: int | None
) -> RollingFits:
    basis, held = scaled_basis(design, source), _hold(design, source, order)
    used = [only_used(each, held.usable).levels for each in held.labels]
    features = features_for(basis.plan, tuple(map(ordered_levels, design.factors, used, strict=True)))
    layout, total = columns_for(basis.plan, features.levels).layout, len(held.usable)
    _check_size(total, len(layout.names))
    rows = _sorted_rows(held.times)
    values = [each[rows] for each in held.values]
    codes = [
        recode(each, known)[rows] for each, known in zip(held.labels, layout.level_positions, strict=True)
    ]
    usable, count = held.usable[rows], len(values[0])
    every = complete = Inputs.of(features, basis, values, codes)
    spans = window.spans(count, None if held.times is None else held.times[rows])
    if window.rows > count and not min_rows:
        raise SlopewiseError(
            f"A window of {window} never fills, since there are only {count:,}. Shorten it, or set min_rows."
        )
    starts, stops = spans.starts, spans.stops
    if not usable.all():
        before = np.append(0, np.cumsum(usable))
        complete, starts, stops = every._replace(order=np.flatnonzero(usable)), before[starts], before[stops]
    windows = Windows(basis, features, complete, starts, stops, pays_to_compile(features, 2 * count))

    timeless = slice(0) if held.times is None or count == total else np.flatnonzero(np.isnan(held.times))
    estimates, forecast = Estimates.blank(layout, total, Lack.UNORDERED, timeless), np.full(count, np.nan)

    def fit(job: tuple[slice, Stack | None]) -> None:
        batch, stack = job[0], windows.stack(*job)
        lack = np.where(stack.rows < (min_rows or 0), np.int8(Lack.BELOW_MINIMUM), np.int8(Lack.NONE))
        lack[: 0 if min_rows else max(0, spans.first_full - batch.start)] = Lack.NOT_FULL
        solved = solve_stack(stack, windows.compiled)
        own = Estimates.of(stack, solved, np.zeros(len(lack)), lack)
        estimates.put(batch if isinstance(rows, slice) else rows[batch], own)
        ahead = slice(*np.searchsorted(spans.past, [batch.start, batch.stop]))
        models: Any = spans.past[ahead] - batch.start
        if len(models) and (np.diff(models) == 1).all():
            models = slice(models[0], models[-1] + 1)
        fitted = solved.fitted(stack, models, every.among(ahead))
        forecast[ahead] = np.where(own.is_fitted[models] & np.isfinite(fitted), fitted, np.nan)

    for _ in ordered_map(fit, zip(windows.batches, windows.cores(), strict=True)):
        pass
    for each in codes:
        forecast[each < 0] = np.nan
    prediction = np.full(total, np.nan)
    prediction[rows] = forecast
    missed = held.values[design.response] - prediction
    if held.offset is not None:
        prediction += held.offset
    latest = total - 1 if isinstance(rows, slice) else int(rows[-1])
    return RollingFits(estimates, prediction, missed, held.times, latest, held.counts)


def _check_size(rows: int, columns: int) -> None:
    if columns > MAX_COLUMNS:
        raise SlopewiseError(
            f"The model has {columns} columns, and the limit for windows is {MAX_COLUMNS}. Use fewer terms."
        )
    if rows * columns > MAX_CELLS:
        raise SlopewiseError(
            f"There are at least {counted(rows, 'row')} of {counted(columns, 'column')}, and rows times "
            f"columns may not pass {MAX_CELLS:,}, since every row gets estimates. Fit fewer rows at a time."
        )


def _hold(design: Design, source: Source, order: str | None) -> _Held:
    """The columns that the fits need, whole."""
    least_columns, parts, rows = max(1, design.intercept + len(design.terms) - len(design.factors)), [], 0
    _check_size(source.rows or 0, least_columns)
    also = None if order is None else Request((order,))
    for part in reader(design).map(source, partial(_part, order is not None), also):
        parts.append(part)
        _check_size(rows := rows + len(part.usable), least_columns)
    values, labels, offsets, usable, times, tallies = zip(*parts, strict=True)
    counts = tallies[0]
    for more in tallies[1:]:
        counts = merge(plan_for(design), counts, more)
    if rows and not counts.rows + counts.dropped:
        raise SlopewiseError(f"{quoted(order)} is missing in every row. Order the rows by another column.")
    require_rows(design, counts)
    return _Held(
        list(ordered_map(np.concatenate, zip(*values, strict=True)) if parts[1:] else values[0]),
        [key_columns.joined_labels(each) for each in zip(*labels, strict=True)],
        None if offsets[0] is None else np.concatenate(offsets),
        np.concatenate(usable),
        None if order is None else np.concatenate(times),
        counts,
    )


def _part(is_ordered: bool, frame: Frame) -> _Held:
    times = frame.block.numbers[-1] if is_ordered else None
    timeless = None if times is None or not np.isnan(times).any() else np.isnan(times)
    usable, counts = screen(frame, timeless)
    usable = np.ones(frame.rows, dtype=bool) if usable is None else usable
    return _Held(frame.values, frame.labels, frame.offset, usable, times, counts)


def _sorted_rows(times: NDArray[Any] | None) -> Indices | slice:
    """Ties keep their order, and rows with no time are left out."""
    if times is None or ((times[1:] >= times[:-1]).all() and times[0] == times[0]):
        return slice(None)
    return np.argsort(times, kind="stable")[: np.count_nonzero(times == times)]
