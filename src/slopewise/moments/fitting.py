"""From a source to a solution: a fast pass that checks its own error, and an exact one when it must."""

from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from functools import partial

import numpy as np

from slopewise.design.terms import Design
from slopewise.errors import SlopewiseError
from slopewise.moments.accumulate import accumulate
from slopewise.moments.basis import Basis
from slopewise.moments.moments import Moments
from slopewise.moments.solution import Solution, solve, solve_exactly, solve_quickly
from slopewise.moments.sums import merge
from slopewise.sources.base import Source
from slopewise.sources.parallel import one_blas_thread

_MODEST = range(40, 1000)


def least_squares(design: Design, source: Source) -> tuple[Moments, Solution]:
    return in_tiers(Basis.sampled(design, source), partial(_one_pass, source))[:2]


def in_tiers[T](
    basis: Basis, one_pass: Callable[[Basis, bool, int | None], tuple[Moments, T]]
) -> tuple[Moments, Solution, T]:
    """`one_pass` takes a basis, whether to be exact, and the rows if known. It may gather more."""
    moments, more = one_pass(basis, False, None)
    with thrifty_blas(moments):
        if solution := solve_quickly(moments):
            return moments, solution, more
    sums = moments.sums
    moments, more = one_pass(basis.fitted_to(sums.low, sums.high), True, sums.rows)
    with thrifty_blas(moments):
        return moments, solve_exactly(without_overflow(moments)), more


def thrifty_blas(moments: Moments) -> AbstractContextManager[None]:
    """BLAS's threads gain nothing on a modest matrix, and then spin, taking cores from the next pass."""
    return one_blas_thread if moments.columns.count in _MODEST else nullcontext()


def _one_pass(source: Source, basis: Basis, exact: bool, rows: int | None) -> tuple[Moments, None]:
    sums = accumulate(source, basis, exact, rows)
    return Moments.of(basis, sums, rough=None if exact else sums), None


def extend(old: Moments, source: Source) -> tuple[Moments, Solution]:
    """The solution for the old rows and a source's together.

    The new rows are summed exactly: they cannot be read again when a later update needs the digits.
    """
    basis = old.basis
    sums = merge(basis.plan, old.sums, accumulate(source, basis, exact=True))
    moments = without_overflow(Moments.of(basis, sums, old.rough))
    return moments, solve(moments)


def without_overflow(moments: Moments) -> Moments:
    sums = moments.sums
    if not all(np.abs(part.hi).max(initial=0) < 1e290 for part in (sums.gram, *sums.tables)):
        raise SlopewiseError("The values or weights are so large that their squares overflow. Rescale them.")
    return moments
