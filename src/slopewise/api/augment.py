"""A table with each row's fitted value, residual and influence."""

from functools import partial

import numpy as np

from slopewise.api.prediction import per_row
from slopewise.design.frame import Frame, reader
from slopewise.errors import warn
from slopewise.inference.fit import Fit
from slopewise.inference.influence import COLUMNS, Augmented, are_own_rows, augmented
from slopewise.sources.base import Floats, Source, Table


def augment(fit: Fit, source: Source) -> Table:
    is_whole = not hasattr(source, "lazily")
    return per_row(source, reader(fit.design).request, partial(_table, fit, is_whole))


def _table(fit: Fit, is_whole: bool, source: Source) -> Table:
    rows = reader(fit.design)
    if is_whole and source.in_memory and source.rows is not None:
        values = np.empty((len(COLUMNS), source.rows))
        parts = list(rows.map(source, partial(_in_place, fit, values)))
    else:
        parts = list(rows.map(source, partial(augmented, fit)))
        values = np.hstack([part.values for part in parts])
    if is_whole and not are_own_rows(fit, sum(p.used for p in parts), sum(p.squares for p in parts)):
        warn(
            "This is not the data that was fitted. studentized_residual and cooks_distance hold only for "
            "rows that the fit used; for other rows, use predict_interval() or score()."
        )
    return source.row_table(dict(zip(COLUMNS, values, strict=True)))


def _in_place(fit: Fit, values: Floats, frame: Frame) -> Augmented:
    return augmented(fit, frame, values[:, frame.block.start : frame.block.start + frame.rows])
