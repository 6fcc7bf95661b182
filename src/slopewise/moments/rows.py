"""Shifted rows of the design, for work that needs the rows again. Factors are never spread into dummies."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from slopewise.design.frame import Frame, Mask, recode
from slopewise.moments.basis import Basis
from slopewise.moments.columns import Columns
from slopewise.moments.plan import Indices
from slopewise.sources.base import Floats

MISSING, UNSEEN = -1, -2
_TILE_CELLS = 2**18


@dataclass(slots=True)
class Rows:
    """A cache-sized stretch of a frame. Arrays have one column for each row of the data."""

    span: slice  # Which of the frame's rows.
    count: int  # Of the design's columns.
    inputs: Floats  # The raw inputs.
    dense_columns: Indices
    dense: Floats  # The values of those design columns.
    sparse: list[tuple[Indices, Floats]]  # Every other nonzero: its column (-1 for none) and its value.
    response: Floats  # Shifted and scaled, as `Solution.shifted` predicts it.
    weights: Floats | None
    codes: list[Indices]  # Each factor's level in the layout, or MISSING or UNSEEN.
    usable: Mask | None  # The rows with every cell, known levels and some weight; None if that is all.

    def dot(self, matrix: Floats) -> Floats:
        """(z @ matrix).T, for a vector or matrix with one row for each design column."""
        result: Floats = matrix[self.dense_columns].T @ self.dense
        if self.sparse:
            padded = np.concatenate([matrix, np.zeros((1, *matrix.shape[1:]))]).T
            for columns, values in self.sparse:
                result += padded.take(columns, axis=-1) * values
        return result

    def matrix(self) -> Floats:
        """z.T, with the dummies spread out."""
        if not self.sparse:
            return self.dense
        matrix = np.zeros((self.count + 1, len(self.response)))
        matrix[self.dense_columns] = self.dense
        for columns, values in self.sparse:
            matrix[columns, np.arange(len(columns))] = values
        return matrix[:-1]


class Forms(NamedTuple):
    """What to work out for each shifted row z with response y."""

    linear: Floats  # (p + 1, a): each column gives (z, y) @ column.
    squared: Sequence[Floats] = ()  # Each (p, b), with b > 0, gives the squared norm of z @ matrix.
    constants: Sequence[float] = ()  # Added to the first linear forms.


class Projected(NamedTuple):
    values: Floats  # A line for each linear form and then each squared one. Unusable rows count as zeros.
    beyond: NDArray[np.int16]  # If asked for: the last input that is outside its limits, or -1.
    usable: Mask | None = None


def level_codes(columns: Columns, frame: Frame) -> list[Indices]:
    """Each factor's level in the layout, or MISSING or UNSEEN."""
    pairs = zip(frame.labels, columns.layout.level_positions, strict=False)
    return [recode(labels, known, UNSEEN) for labels, known in pairs]


def tiles(basis: Basis, columns: Columns, frame: Frame, width: int = 0) -> Iterator[Rows]:
    """A frame's rows in order, leaving none out. Refuses an infinity in a row that is otherwise usable.

    `width` is how many numbers the caller will make for each row. Unusable rows are all zeros.
    """
    codes = level_codes(columns, frame)
    excluded = frame.excluded() if frame.purpose == "fit" else None
    dense = columns.groups[()].columns[:-1]
    lines = columns.dense_lines
    step = max(256, _TILE_CELLS // max(basis.plan.lines, width))
    for start in range(0, frame.rows, step):
        span = slice(start, min(start + step, frame.rows))
        buffer = basis.gather(frame, span)
        inputs, own = buffer[1 : 1 + len(basis.shift)].copy(), [each[span] for each in codes]
        usable = None
        if excluded is not None or not np.isfinite(inputs).all() or any(each.min() < 0 for each in own):
            usable = np.logical_and.reduce([~np.isnan(inputs).any(axis=0), *(each >= 0 for each in own)])
            if excluded is not None:
                usable &= ~excluded[span]
            if (np.isinf(inputs).any(axis=0) & usable).any():
                frame.take(np.arange(span.start, span.stop)).refuse_infinity(usable)
            buffer[1 : 1 + len(inputs)] = np.where(usable, inputs, 0.0)
        weights = None if frame.weights is None else frame.weights[span].astype(np.float64)
        basis.expand(buffer)
        if usable is not None:
            buffer *= usable
            weights = None if weights is None else np.where(usable, weights, 0.0)
        levels = own if usable is None else [np.maximum(each, 0) for each in own]
        sparse = [
            (lookup[*(levels[factor] for factor in factors)], buffer[line])
            for factors, line, lookup in columns.slots
        ]
        yield Rows(
            span,
            columns.count,
            inputs,
            dense,
            buffer[lines],
            sparse,
            buffer[columns.line[-1]],
            weights,
            own,
            usable,
        )


def response_units(basis: Basis) -> tuple[float, float]:
    """The shift and unit with which the response, less any offset, is shift + unit * `Rows.response`."""
    design = basis.plan.design
    is_shifted = bool(basis.plan.shifted[len(design.terms), (design.response,)])
    unit = 1.0 if basis.exponent is None else 1 / float(basis.scale[design.response])
    return float(basis.shift[design.response]) * is_shifted, unit
