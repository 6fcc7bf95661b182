"""Predictions for a whole source: gathered into one result, or streamed beside the input's own columns."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any, NamedTuple, cast

import numpy as np
from numpy.typing import NDArray

from slopewise.design.frame import Frame, reader
from slopewise.design.terms import Design
from slopewise.errors import choose, counted, listed, warn
from slopewise.inference.prediction import MEAN, Interval, Predicted, Predictor, Target
from slopewise.sources.base import Floats, Labels, Request, Source, Table
from slopewise.sources.memory import MemorySource
from slopewise.sources.tables import series_of

if TYPE_CHECKING:
    import polars as pl

Columns = dict[str, NDArray[Any]]
Failures = Counter[str]  # How many rows have no prediction, for each reason.

_FEW_ROWS = 2**15
_KINDS = ("prediction", "confidence")


def target_of(design: Design, kind: str, weights: str | None) -> Target:
    if choose("kind", kind, _KINDS) == "confidence":
        return MEAN
    if weights is None and design.weights is not None:
        warn("The fit was weighted. These intervals are for rows of weight 1; `weights` can name a column.")
    return Target(True, () if weights is None else (weights,))


class Job(NamedTuple):
    """One model's predictions, or each group's. `predict` takes a frame, and may be given an `out`."""

    design: Design
    predict: Callable[..., Predicted]
    notes: Sequence[str]
    also: Request | None = None  # What it reads besides the design's columns.

    @classmethod
    def of(cls, predictor: Predictor, interval: Interval | None = None) -> Job:
        design = predictor.moments.design
        if interval is None:
            return cls(design, predictor, predictor.notes)
        also = Request(interval.target.weights)
        return cls(design, partial(predictor, interval=interval), predictor.notes, also)

    def vector(self, source: Source) -> Floats:
        return per_row(source, reader(self.design, "predict").request_with(self.also), self._vector)

    def table(self, source: Source) -> Table:
        """It needs an interval."""
        return per_row(source, reader(self.design, "predict").request_with(self.also), self._table)

    def beside_input(self, source: Source) -> Iterator[pl.DataFrame]:
        """The source's own rows, block by block, with the predictions as further columns."""
        also = (self.also or Request())._replace(whole_rows=True)
        return with_warning(reader(self.design, "predict").map(source, self._extended, also))

    def _vector(self, source: Source) -> Floats:
        return self._gathered(source, ("prediction",))["prediction"]

    def _table(self, source: Source) -> Table:
        columns = self._gathered(source, ("prediction", "lower", "upper", "note"))
        return source.row_table(with_notes(columns, self.notes))

    def _gathered(self, source: Source, names: tuple[str, ...]) -> Columns:
        whole = None
        if isinstance(source, MemorySource) and source.rows > _FEW_ROWS:
            # Each thread fills in its own rows, which leaves nothing to join afterwards.
            whole = {name: np.empty(source.rows, np.int16 if name == "note" else float) for name in names}
        parts = list(reader(self.design, "predict").map(source, partial(self._part, whole), self.also))
        if whole is None and len(parts) > 1:
            whole = {name: np.concatenate([own[name] for own, _ in parts]) for name in names}
        columns = whole or parts[0][0]
        if failed := [own for _, own in parts if own]:
            warn_of(sum(failed, Failures()), len(columns["prediction"]))
        return columns

    def _part(self, whole: Columns | None, frame: Frame) -> tuple[Columns, Failures | None]:
        own: Columns = {}
        if whole:
            start = frame.block.start
            own = {name: values[start : start + frame.rows] for name, values in whole.items()}
        predicted = self.predict(frame, out=own.get("prediction"))
        if "note" in own:
            own["note"][:] = predicted.note
        columns = columns_of(predicted, own)
        return own or columns, failures(predicted.prediction, predicted.note, self.notes)

    def _extended(self, frame: Frame) -> tuple[pl.DataFrame, Failures | None]:
        columns, failed = self._part(None, frame)
        assert frame.block.whole_rows is not None
        return appended(frame.block.whole_rows, with_notes(columns, self.notes)), failed


def per_row[T](source: Source, request: Request, compute: Callable[[Source], T]) -> T:
    """A vector or `row_table` with an entry for each row, from the columns of a request.

    For Dask data it is a lazy Dask collection, and `compute` later gets each partition as its source.
    """
    lazily = getattr(source, "lazily", None)
    return cast(T, lazily(request, compute)) if lazily else compute(source)


def columns_of(predicted: Predicted, out: Columns) -> Columns:
    prediction, note, half_width = predicted
    if half_width is None:
        return {"prediction": prediction, "note": note}
    lower = np.subtract(prediction, half_width, out=out.get("lower"))
    upper = np.add(prediction, half_width, out=out.get("upper"))
    return {"prediction": prediction, "lower": lower, "upper": upper, "note": note}


def with_notes(columns: Columns, notes: Sequence[str]) -> dict[str, Any]:
    codes = columns["note"]
    return {**columns, "note": Labels(codes, tuple(notes) if codes.max(initial=-1) >= 0 else ())}


def appended(table: pl.DataFrame, columns: dict[str, Any]) -> pl.DataFrame:
    """A table with further columns, renamed where it already has such a name."""
    taken, further = set(table.columns), []
    for name, values in columns.items():
        free, attempt = name, 1
        while free in taken or (attempt > 1 and free in columns):
            attempt += 1
            free = f"{name}_{attempt}"
        taken.add(free)
        further.append(series_of(values).alias(free))
    return table.with_columns(further)


def failures(prediction: Floats, note: NDArray[Any], notes: Sequence[str]) -> Failures | None:
    if not len(prediction) or not np.isnan(prediction.min()):
        return None
    counts = np.bincount(np.maximum(note[np.isnan(prediction)], 0)).tolist()
    return Failures({reason: count for reason, count in zip(notes, counts, strict=False) if count})


def warn_of(failed: Failures, rows: int) -> None:
    if failed.total():
        commonest = sorted(failed, key=lambda reason: (-failed[reason], reason))
        causes = listed(f"in {failed[reason]:,}, {reason}" for reason in commonest)
        warn(f"No prediction (NaN) for {failed.total():,} of {counted(rows, 'row')}: {causes}.")


def with_warning(parts: Iterable[tuple[pl.DataFrame, Failures | None]]) -> Iterator[pl.DataFrame]:
    """The tables, and then one warning of all their failures."""
    rows, failed = 0, Failures()
    for table, own in parts:
        rows += len(table)
        failed.update(own)
        yield table
    warn_of(failed, rows)
