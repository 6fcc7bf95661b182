"""From a source to a solution: a fast pass that checks its own error, and an exact one when it must."""

from contextlib import nullcontext

import numpy as np

from slopewise.design.terms import Design
from slopewise.errors import SlopewiseError
from slopewise.moments.accumulate import accumulate
from slopewise.moments.basis import Basis
from slopewise.moments.moments import Moments
from slopewise.moments.solution import Solution, solve_exactly, solve_quickly
from slopewise.moments.sums import merge
from slopewise.sources.base import Source
from slopewise.sources.parallel import one_blas_thread

_MODEST = range(40, 1000)


def least_squares(design: Design, source: Source) -> tuple[Moments, Solution]:
    basis = Basis.sampled(design, source)
    sums = accumulate(source, basis)
    moments = Moments.of(basis, sums, rough=sums)
    # BLAS's threads gain nothing on a modest matrix, and then spin, taking cores from the next pass.
    with one_blas_thread if moments.columns.count in _MODEST else nullcontext():
        if solution := solve_quickly(moments):
            return moments, solution
    basis = basis.fitted_to(sums.low, sums.high)
    sums = accumulate(source, basis, exact=True, rows=sums.rows)
    moments = without_overflow(Moments.of(basis, sums, rough=None))
    return moments, solve_exactly(moments)


def extend(old: Moments, source: Source) -> tuple[Moments, Solution]:
    """The solution for the old rows and a source's together.

    The new rows are summed exactly: they cannot be read again when a later update needs the digits.
    """
    basis = old.basis
    sums = merge(basis.plan, old.sums, accumulate(source, basis, exact=True))
    moments = without_overflow(Moments.of(basis, sums, old.rough))
    return moments, solve_exactly(moments)


def without_overflow(moments: Moments) -> Moments:
    sums = moments.sums
    if not all(np.abs(part.hi).max(initial=0) < 1e290 for part in (sums.gram, *sums.tables)):
        raise SlopewiseError("The values or weights are so large that their squares overflow. Rescale them.")
    return moments
