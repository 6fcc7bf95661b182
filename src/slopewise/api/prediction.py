"""Predictions for a whole source: gathered into one result, or streamed beside the input's own columns."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from functools import partial
from typing import TYPE_CHECKING, Any, TypeVar, cast

import numpy as np

from slopewise.design.frame import Frame, reader
from slopewise.design.terms import Design
from slopewise.errors import SlopewiseError, choose, counted, warn
from slopewise.inference.distributions import critical_t
from slopewise.inference.fit import Fit
from slopewise.inference.prediction import Interval, Predicted, Predictor
from slopewise.sources.arrays import array_source
from slopewise.sources.base import Floats, Labels, Request, Source, Table
from slopewise.sources.hints import Files
from slopewise.sources.opening import open_source
from slopewise.sources.tables import series_of

if TYPE_CHECKING:
    import polars as pl

T = TypeVar("T")

KINDS = ("prediction", "confidence")


def open_new_rows(design: Design, by_position: bool, data: Any, also: tuple[str, ...] = ()) -> Source:
    """The source of some rows to predict. A model fitted on arrays takes an array, or columns x1, x2, ..."""
    is_named = isinstance(data, Source | Files | str) or hasattr(data, "__fspath__")
    if not by_position or is_named:
        request = reader(design, "predict").request
        return open_source(data, request.numbers + request.labels + also)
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
    return per_row(source, reader(predictor.moments.design, "predict").request, partial(_vector, predictor))


def predict_interval(predictor: Predictor, source: Source, interval: Interval, weights: str | None) -> Table:
    request = reader(predictor.moments.design, "predict").request
    request = request._replace(numbers=request.numbers + _weight_column(interval, weights))
    return per_row(source, request, partial(_table, predictor, interval, weights))


def _vector(predictor: Predictor, source: Source) -> Floats:
    return _gathered(predictor, source, None, None).prediction


def _table(predictor: Predictor, interval: Interval, weights: str | None, source: Source) -> Table:
    return source.row_table(_columns(predictor, _gathered(predictor, source, interval, weights)))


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
    suffix, attempt = "", 1
    while any(name + suffix in table.columns for name in columns):
        attempt += 1
        suffix = f"_{attempt}"
    return table.with_columns(series_of(values).alias(name + suffix) for name, values in columns.items())


def _extended(predictor: Predictor, interval: Interval | None, frame: Frame) -> tuple[pl.DataFrame, Any]:
    predicted = predictor(frame, interval)
    assert frame.block.whole_rows is not None
    return appended(frame.block.whole_rows, _columns(predictor, predicted)), predictor.failures(predicted)


def _weight_column(interval: Interval | None, weights: str | None) -> tuple[str, ...]:
    return (weights,) if interval and interval.weighted and weights is not None else ()


def _gathered(
    predictor: Predictor, source: Source, interval: Interval | None, weights: str | None
) -> Predicted:
    also = Request(numbers=_weight_column(interval, weights)) if weights else None
    parts = list(
        reader(predictor.moments.design, "predict").map(source, partial(predictor, interval=interval), also)
    )
    predicted = parts[0]
    if len(parts) > 1:
        predictions, notes, widths = zip(*parts, strict=True)
        predicted = Predicted(
            np.concatenate(predictions), np.concatenate(notes), np.concatenate(widths) if interval else None
        )
    if (failures := predictor.failures(predicted)) is not None:
        warn(predictor.describe(failures, len(predicted.prediction)))
    return predicted


def _columns(predictor: Predictor, predicted: Predicted) -> dict[str, Any]:
    prediction, note, half_width = predicted
    bounds = (
        {} if half_width is None else {"lower": prediction - half_width, "upper": prediction + half_width}
    )
    return {"prediction": prediction, **bounds, "note": Labels(note, predictor.notes)}
