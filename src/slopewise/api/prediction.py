"""Predictions for a whole source: gathered into one result, or streamed beside the input's own columns."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from functools import partial
from typing import TYPE_CHECKING, Any, TypeVar, cast

import numpy as np
from numpy.typing import NDArray

from slopewise.design.frame import Frame, reader
from slopewise.design.terms import Design
from slopewise.errors import SlopewiseError, choose, counted, listed, quoted, warn
from slopewise.inference.distributions import critical_t
from slopewise.inference.fit import Fit
from slopewise.inference.prediction import Interval, Predictor
from slopewise.inference.sparse import from_nonzeros
from slopewise.sources.arrays import array_source
from slopewise.sources.base import Floats, Labels, Request, Source, Table
from slopewise.sources.hints import Files
from slopewise.sources.memory import MemorySource
from slopewise.sources.opening import open_source
from slopewise.sources.tables import series_of

if TYPE_CHECKING:
    import polars as pl

T = TypeVar("T")
Columns = dict[str, NDArray[Any]]

_FEW_ROWS = 2**15
KINDS = ("prediction", "confidence")


def open_new_rows(design: Design, by_position: bool, data: Any, also: tuple[str, ...] = ()) -> Source:
    """The source of some rows to predict. A model fitted on arrays takes an array, or columns x1, x2, ..."""
    is_named = isinstance(data, Source | Files | str) or hasattr(data, "__fspath__")
    if not by_position or is_named:
        request = reader(design, "predict").request
        return expecting(open_source(data, request.numbers + request.labels + also), design)
    expected = len(design.formula.dot)
    if isinstance(data, dict) and set(design.formula.dot) <= set(data):
        return open_source(data)
    source = array_source(data)
    if len(source.names) != expected:
        raise SlopewiseError(
            f"X has {counted(len(source.names), 'column')}, but the model was fitted on {expected}. "
            "Pass a matrix with a row for each prediction, such as [[1.5, 2.0]]."
        )
    return source


def headers_of(X: Any) -> tuple[str, ...]:
    """The names of a frame's columns, if they are distinct words."""
    if isinstance(X, np.ndarray):
        return ()
    names = X if isinstance(X, dict) else getattr(X, "column_names", getattr(X, "columns", ()))
    is_named = all(isinstance(name, str) for name in names) and len(set(names)) == len(names)
    return tuple(names) if is_named else ()


def by_headers(X: Any, headers: tuple[str, ...]) -> Any:
    """X with its columns in the order that was fitted. One that has none of their names goes by position."""
    own = headers_of(X)
    if set(own).isdisjoint(headers) or (own == headers and not isinstance(X, dict)):
        return X
    if absent := set(headers).difference(own):
        raise SlopewiseError(
            f"X lacks {listed(map(quoted, sorted(absent)))}, which the model was fitted on. Add that."
        )
    if isinstance(X, dict):
        return {f"x{number}": X[name] for number, name in enumerate(headers, 1)}
    return X.select(headers) if hasattr(X, "column_names") else X[list(headers)]


def expecting(source: Source, design: Design) -> Source:
    """The source, unless it writes one of a model's columns on another scale, such as g for kg."""
    if not source.in_memory:
        numbers = reader(design).request.numbers
        try:
            for column in design.columns:
                if column.name in numbers and source.has(column.name):
                    source.expect(column)
        except BaseException:
            source.close()
            raise
    return source


def interval_of(fit: Fit, level: float, kind: str, weights: str | None) -> Interval:
    for_new_row = choose("kind", kind, KINDS) == "prediction"
    margin = float(critical_t(level, fit.df_tests)) * fit.sigma
    if for_new_row and weights is None and fit.design.weights is not None:
        warn("The fit was weighted. These intervals are for rows of weight 1; `weights` can name a column.")
    return Interval(fit, margin, for_new_row, weighted=for_new_row and weights is not None)


def per_row(source: Source, request: Request, compute: Callable[[Source], T]) -> T:
    """A vector or `row_table` with an entry for each row, from the columns of a request.

    For Dask data it is a lazy Dask collection, and `compute` later gets each partition as its source.
    """
    lazily = getattr(source, "lazily", None)
    return cast(T, lazily(request, compute)) if lazily else compute(source)


def predict(predictor: Predictor, source: Source) -> Floats:
    if (quick := from_nonzeros(predictor, source)) is not None:
        return quick
    return per_row(source, reader(predictor.moments.design, "predict").request, partial(_vector, predictor))


def predict_interval(predictor: Predictor, source: Source, interval: Interval, weights: str | None) -> Table:
    request = reader(predictor.moments.design, "predict").request
    request = request._replace(numbers=request.numbers + _weight_column(interval, weights))
    return per_row(source, request, partial(_table, predictor, interval, weights))


def _vector(predictor: Predictor, source: Source) -> Floats:
    return _gathered(predictor, source, None, None)["prediction"]


def _table(predictor: Predictor, interval: Interval, weights: str | None, source: Source) -> Table:
    return source.row_table(_with_notes(predictor, _gathered(predictor, source, interval, weights)))


def beside_input(
    predictor: Predictor, source: Source, interval: Interval | None, weights: str | None = None
) -> Iterator[pl.DataFrame]:
    """The source's own rows, block by block, with the predictions as further columns."""
    also = Request(numbers=_weight_column(interval, weights), whole_rows=True)
    rows, failures = 0, None
    work = partial(_extended, predictor, interval)
    for table, failed in reader(predictor.moments.design, "predict").map(source, work, also):
        rows += len(table)
        if failed is not None:
            failures = failed if failures is None else failures + failed
        yield table
    if failures is not None:
        warn(predictor.describe(failures, rows))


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


def _extended(predictor: Predictor, interval: Interval | None, frame: Frame) -> tuple[pl.DataFrame, Any]:
    columns, failures = _block_columns(predictor, interval, None, frame)
    assert frame.block.whole_rows is not None
    return appended(frame.block.whole_rows, _with_notes(predictor, columns)), failures


def _weight_column(interval: Interval | None, weights: str | None) -> tuple[str, ...]:
    return (weights,) if interval and interval.weighted and weights is not None else ()


def _gathered(
    predictor: Predictor, source: Source, interval: Interval | None, weights: str | None
) -> Columns:
    """The predictions; and with an interval, its bounds and the notes' codes."""
    also = Request(numbers=_weight_column(interval, weights)) if weights else None
    names = ("prediction", "lower", "upper", "note") if interval else ("prediction",)
    whole = None
    if isinstance(source, MemorySource) and source.rows > _FEW_ROWS:
        # Each thread fills in its own rows, which leaves nothing to join afterwards.
        whole = {name: np.empty(source.rows, np.int16 if name == "note" else np.float64) for name in names}
    work = partial(_block_columns, predictor, interval, whole)
    parts = list(reader(predictor.moments.design, "predict").map(source, work, also))
    if whole is None and len(parts) > 1:
        whole = {name: np.concatenate([own[name] for own, _ in parts]) for name in names}
    columns = whole or parts[0][0]
    if failures := [failed for _, failed in parts if failed is not None]:
        warn(predictor.describe(np.sum(failures, axis=0), len(columns["prediction"])))
    return columns


def _block_columns(
    predictor: Predictor, interval: Interval | None, whole: Columns | None, frame: Frame
) -> tuple[Columns, Any]:
    """One frame's columns, written into those of the `whole` source if given, and its failures."""
    prediction, note, half_width = predicted = predictor(frame, interval)
    own: Columns = {}
    if whole:
        start = frame.block.start
        own = {name: values[start : start + frame.rows] for name, values in whole.items()}
        own["prediction"][:] = prediction
        if interval:
            own["note"][:] = note
    columns: Columns = {"prediction": prediction}
    if half_width is not None:
        columns["lower"] = np.subtract(prediction, half_width, out=own.get("lower"))
        columns["upper"] = np.add(prediction, half_width, out=own.get("upper"))
    columns["note"] = note
    return own or columns, predictor.failures(predicted)


def _with_notes(predictor: Predictor, columns: Columns) -> dict[str, Any]:
    note = columns["note"]
    return {**columns, "note": Labels(note, predictor.notes if note.max(initial=-1) >= 0 else ())}
