"""A table with each row's fitted value, residual and influence."""

from functools import partial

import numpy as np

from slopewise.api.prediction import per_row
from slopewise.design.frame import Frame, reader
from slopewise.errors import warn
from slopewise.inference.fit import Fit
from slopewise.inference.influence import COLUMNS, Augmented, are_own_rows, augmented
from slopewise.moments.accumulate import pays_to_compile
from slopewise.sources.base import Floats, Source, Table

_WIDEST_COMPILED = 128  # The kernel spreads factors into dummies, which pays only for so many columns.


def augment(fit: Fit, source: Source) -> Table:
    is_whole = not hasattr(source, "lazily")
    return per_row(source, reader(fit.design).request, partial(_table, fit, is_whole))


def _table(fit: Fit, is_whole: bool, source: Source) -> Table:
    rows, count = reader(fit.design), source.rows if source.in_memory else None
    is_narrow = 0 < fit.solution.rank <= fit.moments.columns.count <= _WIDEST_COMPILED
    compiled = is_narrow and fit.sigma > 0 and pays_to_compile(fit.moments.basis.plan, count or 0)
    if is_whole and count is not None:
        values = np.empty((len(COLUMNS), count))
        parts = list(rows.map(source, partial(_in_place, fit, compiled, values)))
    else:
        parts = list(rows.map(source, partial(augmented, fit, compiled)))
        values = np.hstack([part.values for part in parts])
    if is_whole and not are_own_rows(fit, sum(p.used for p in parts), sum(p.squares for p in parts)):
        warn(
            "This is not the data that was fitted. studentized_residual and cooks_distance hold only for "
            "rows that the fit used; for other rows, use predict_interval() or score()."
        )
    return source.row_table(dict(zip(COLUMNS, values, strict=True)))


def _in_place(fit: Fit, compiled: bool, values: Floats, frame: Frame) -> Augmented:
    return augmented(fit, compiled, frame, values[:, frame.block.start : frame.block.start + frame.rows])
