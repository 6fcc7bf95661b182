"""A design past the column limit, whose rows become a sparse matrix."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, fields
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from slopewise.design.frame import Frame, Mask, reader, recode
from slopewise.design.layout import Layout, ordered_levels
from slopewise.design.terms import Coded, Design
from slopewise.errors import SlopewiseError
from slopewise.sources.base import Floats, Source

MAX_WIDE_COLUMNS = 2_000_000


@dataclass(frozen=True, eq=False)
class WideDesign(Design):
    @classmethod
    def of(cls, design: Design) -> WideDesign:
        return cls(*(getattr(design, field.name) for field in fields(Design)))

    def check_width(self, level_counts: Sequence[int]) -> None:
        width = sum(
            math.prod(level_counts[p.factor] if isinstance(p, Coded) else len(p.names) for p in term.parts)
            for term in self.terms
        )
        if width > MAX_WIDE_COLUMNS:
            raise SlopewiseError(
                f"The model needs over {MAX_WIDE_COLUMNS:,} columns, which is the limit even for descent. "
                "Leave out an id, or an interaction of columns with many levels."
            )


class Observations(NamedTuple):
    """The rows that a fit uses."""

    matrix: Any  # Without the intercept's column.
    response: Floats
    weights: Floats | None
    dropped: int


def observe(design: WideDesign, source: Source) -> tuple[Layout, Observations]:
    """Two passes: one for the levels, and one for the rows, which are then held in memory."""
    from scipy.sparse import vstack

    seen: list[set[str]] = [set() for _ in design.factors]
    for levels in reader(design).map(source, _used_levels):
        for known, found in zip(seen, levels, strict=True):
            known.update(found)
        design.check_width([len(known) for known in seen])
    layout = Layout(design, tuple(map(ordered_levels, design.factors, seen, strict=True)))
    matrices, responses, weights, dropped = zip(
        *reader(design).map(source, partial(_observed, layout)), strict=True
    )
    joined = None if design.weight is None else np.concatenate(weights)
    return layout, Observations(
        vstack(matrices, format="csr"), np.concatenate(responses), joined, sum(dropped)
    )


def _used_levels(frame: Frame) -> list[list[str]]:
    usable = frame.usable()
    frame.refuse_infinity(usable)
    return [[levels[code] for code in np.unique(codes[usable]).tolist()] for codes, levels in frame.labels]


def _observed(layout: Layout, frame: Frame) -> Observations:
    design, used = layout.design, frame.take(np.flatnonzero(frame.usable()))
    weights = None if design.weight is None else used.values[design.weight].astype(np.float64)
    response = used.values[design.response].astype(np.float64)
    return Observations(sparse_rows(layout, used)[0], response, weights, frame.rows - used.rows)


def sparse_rows(layout: Layout, frame: Frame) -> tuple[Any, Mask]:
    """A frame's rows of the design, without the intercept, and which of them have only known levels."""
    from scipy.sparse import csr_array

    design, count = layout.design, frame.rows
    codes = [recode(*pair) for pair in zip(frame.labels, layout.level_positions, strict=False)]
    entries = []  # Each gives every row one column and one value.
    for term, span in zip(design.terms, layout.term_columns, strict=True):
        own, stride = [(np.full(count, span.start - design.intercept), np.ones(count))], 1
        for part in term.parts:  # The first part's columns change fastest.
            if isinstance(part, Coded):
                level = codes[part.factor] - (not part.full)
                choices, width = (
                    [(np.maximum(level, 0), level >= 0)],
                    len(layout.levels[part.factor]) - (not part.full),
                )
            else:
                products = (
                    math.prod(frame.values[i].astype(np.float64) for i in each) for each in part.monomials
                )
                choices, width = list(enumerate(products)), len(part.monomials)  # type: ignore[arg-type]
            own = [
                (column + stride * place, value * factor)
                for column, value in own
                for place, factor in choices
            ]
            stride *= width
        entries += own if span else []
    columns, values = (np.array([entry[half] for entry in entries]).T.ravel() for half in (0, 1))
    starts, shape = len(entries) * np.arange(count + 1), (count, len(layout.names) - design.intercept)
    matrix = csr_array((values, columns.astype(np.intp), starts), shape=shape)
    matrix.eliminate_zeros()
    return matrix, np.logical_and.reduce([np.ones(count, dtype=bool), *(each >= 0 for each in codes)])
