"""Opens the rows that a fitted model is given, and matches their columns to its own."""

from typing import Any

import numpy as np

from slopewise.design.frame import reader
from slopewise.design.terms import Design
from slopewise.errors import SlopewiseError, counted, listed, quoted
from slopewise.sources.arrays import array_source
from slopewise.sources.base import Source
from slopewise.sources.hints import Files
from slopewise.sources.opening import open_source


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
