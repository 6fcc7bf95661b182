"""A pass over the rows: each frame becomes Sums, by NumPy or by the compiled kernels."""

from collections.abc import Callable
from functools import partial

import numpy as np

from slopewise.design.frame import Frame, only_used, reader
from slopewise.design.terms import TooWide
from slopewise.moments.basis import Basis
from slopewise.moments.plan import Plan
from slopewise.moments.sums import Sums, merge
from slopewise.moments.sweep import Sweep, sweep_with_numpy
from slopewise.sources.base import Labels, Source

COMPILED_CELLS = 2**19  # Below this, loading Numba costs far more than it could save.
MOST_STREAMS = 32  # The processor reads ahead in only so many columns at once.
_WIDEST_COMPILED = 600  # Beyond this a tile outgrows the cache, and BLAS's blocking wins.
_FEW_LEVELS = 32


def pays_to_compile(plan: Plan, rows: int) -> bool:
    return rows * plan.lines >= COMPILED_CELLS and plan.lines <= _WIDEST_COMPILED


def compiles_pass(source: Source, plan: Plan, exact: bool = False, rows: int | None = None) -> bool:
    """On a file, parsing hides the cost of the fast pass, though not that of the exact one."""
    return (source.in_memory or exact) and pays_to_compile(plan, rows or source.expected_rows)


def accumulate(source: Source, basis: Basis, exact: bool = False, rows: int | None = None) -> Sums:
    """The sums of a whole source. `rows` is its size, where an earlier pass has found that out."""
    plan = basis.plan
    compiled = compiles_pass(source, plan, exact, rows)
    add: Callable[[Sums, Sums], Sums] = partial(merge, plan)
    return reader(plan.design).reduce(source, partial(summarise, basis, exact, compiled), add)


def summarise(basis: Basis, exact: bool, compiled: bool, frame: Frame) -> Sums:
    """The sums of one frame."""
    plan, design = basis.plan, basis.plan.design
    excluded = frame.excluded()
    sweep = Sweep(plan, frame.rows, _compact_labels(frame), excluded)
    # A source of unknown size may prove large on the way.
    if compiled or (exact and pays_to_compile(plan, frame.block.start + frame.rows)):
        from slopewise.moments.compiled import sweep_with_numba

        sweep_with_numba(basis, frame, sweep, exact)
    else:
        sweep_with_numpy(basis, frame, sweep, exact)
    if -np.inf in sweep.low.tolist() or np.inf in sweep.high.tolist():
        frame.refuse_infinity(~sweep.dropped)

    dropped = (
        int(np.count_nonzero(sweep.dropped)) if excluded is not None or any(sweep.missing.tolist()) else 0
    )
    weightless, log_weights = 0, 0.0
    if excluded is not None:
        sweep.missing[len(design.inputs) :] = [np.count_nonzero(codes < 0) for codes, _ in frame.labels]
    if design.weight is not None:
        weights = frame.values[design.weight]
        weightless = int(np.count_nonzero(weights == 0)) if dropped else 0
        log_weights = float(np.log(weights[~sweep.dropped] if dropped else weights, dtype=np.float64).sum())
    sums = Sums(
        gram=sweep.gram,
        tables=tuple(sweep.tables),
        levels=tuple([levels for _, levels in sweep.labels]),
        low=sweep.low,
        high=sweep.high,
        rows=frame.rows - dropped,
        dropped=dropped,
        missing=sweep.missing,
        weightless=weightless,
        log_weights=log_weights,
    )
    return sums.arranged(plan, sums.used_levels(plan)) if sums.levels else sums


def _compact_labels(frame: Frame) -> list[Labels]:
    """The frame's labels, with few enough levels to size tables by. Refuses an id column here."""
    if not frame.design.factors:
        return []
    own = frame.labels[: len(frame.design.factors)]
    labels = [each if len(each.levels) <= _FEW_LEVELS else only_used(each) for each in own]
    try:
        frame.design.check_width([len(levels) for _, levels in labels])
    except TooWide:
        usable = frame.usable()
        labels = [only_used(each, usable) for each in labels]
        frame.design.check_width([len(levels) for _, levels in labels])
    return [each if each.levels else Labels(each.codes, ("",)) for each in labels]
