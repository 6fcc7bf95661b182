"""Least squares from moments: in floats when an error estimate allows it, and otherwise in double-double."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from slopewise.design.frame import Mask
from slopewise.moments.aliases import Aliases, whole_aliases
from slopewise.moments.columns import Unshift
from slopewise.moments.dd import DD
from slopewise.moments.elimination import eliminate
from slopewise.moments.moments import FAST_ERROR, Moments
from slopewise.sources.base import Floats

PROMISED_DIGITS = 10
ROUNDING = 2.0**-53
_CHEAP_CELLS = 2**13  # An exact pass over so few costs about a millisecond, so it is taken more readily.
SMALLEST_SQUARE = 1e-240
_COSTLY_ELIMINATION = 32  # With fewer columns it takes about a millisecond, and gives a few more digits.
_LAPACK_SIZE = 150  # From here on, inverting a triangle as a triangle repays importing scipy.linalg.


@dataclass(frozen=True, eq=False)
class Solution:
    """For p columns of rank r. A *shifted row* z is a row of the design as `moments.rows` gives it.

    The kept columns span r orthonormal directions, the first of which is the intercept's if there is one.
    """

    coef: Floats  # (p,) NaN where aliased.
    kept: Mask  # (p,)
    spread: Floats  # (p, r): the classical covariance is sigma² spread @ spread.T; zeros where aliased.
    shifted: Floats  # (p,): z @ shifted is the shifted response's fitted value.
    whiten: Floats  # (p, r): z @ whiten is the row in the orthonormal directions.
    factor: Floats  # (r, p + 1): each shifted column, and last the response, in those directions.
    residual_norm: float  # The square root of the weighted RSS, in the response's units.
    null: Floats  # (p, p - r): z @ null is zero on the rows that were fitted.
    slack: Floats  # (p - r,): how far from zero it may be on a row that the fit can identify.
    relations: Floats  # (p, p - r): the same combinations, of the columns as the user knows them.
    error: float  # An estimate of the worst relative error of an estimate or a standard error.

    @property
    def rank(self) -> int:
        return int(self.spread.shape[1])


def digits_within(error: float) -> int:
    return int(-math.log10(max(error, 1e-15))) if error < 1 else 0


def solve(moments: Moments) -> Solution:
    """The best solution that these moments allow. The same moments always give the same one."""
    return (moments.rough and solve_quickly(moments)) or solve_exactly(moments)


def solve_quickly(moments: Moments) -> Solution | None:
    """The solution in floats, if its estimated error keeps the promise."""
    gram = moments.columns.cross_products(moments.sums, exact=False).hi
    squares = gram.diagonal()
    if min(squares.tolist()) > SMALLEST_SQUARE:
        return _solve_in_floats(moments, gram, None)
    # An empty cell or a constant is exactly zero, but so is a column that has underflowed.
    with np.errstate(all="ignore"):
        rescaled = moments.basis.fitted_to(moments.sums.low, moments.sums.high)
    if (
        rescaled.exponent is not None
        or not squares[-1]
        or not (squares[squares != 0] > SMALLEST_SQUARE).all()
    ):
        return None
    zeros = np.flatnonzero(squares == 0)
    null = _scattered(np.eye(len(zeros)), zeros, len(gram))
    return _solve_in_floats(moments, gram, Aliases(squares[:-1] != 0, null))


def _solve_in_floats(moments: Moments, gram: Floats, aliases: Aliases | None) -> Solution | None:
    """None if a column other than the known aliases may be aliased too, or if digits would be lost."""
    columns, squares, size = moments.columns, gram.diagonal(), len(gram)
    live = columns.order
    if aliases:
        is_live = np.append(aliases.kept, True)
        live = np.flatnonzero(is_live) if live is None else live[is_live[live]]
    with np.errstate(all="ignore"):
        try:
            triangle: Any = np.linalg.cholesky(gram if live is None else gram[np.ix_(live, live)]).T
            whiten = _inverse(triangle)
        except np.linalg.LinAlgError:
            return None
        factor = triangle[:-1]
        if live is not None:
            whiten, factor = _scattered(whiten, live, size), _scattered(factor.T, live, size).T
        if not np.maximum.reduce(moments.tolerance(squares) @ np.abs(whiten[:, :-1]), initial=0) < 1:
            return None
        residual_norm = float(triangle[-1, -1])
        whiten[:, -1] *= residual_norm
        unshift = columns.unshift(moments.basis, exact=False)
        kept, null = aliases or (squares[:-1] != 0, whiten[:, :0])
        relations, raw = null, unshift.times(whiten)
        if aliases:
            factor[:, np.flatnonzero(~kept)] -= factor @ null
            both = _without_aliased(moments, DD(np.hstack([unshift.times(null), raw])), kept).hi
            relations, raw = np.hsplit(both, [null.shape[1]])
        parts = _Parts(kept, whiten, raw, factor, residual_norm, null, relations)
        error, strict_error = _errors(moments, parts, np.sqrt(FAST_ERROR * squares), unshift, ROUNDING)
    return _finish(moments, parts, squares, error) if keeps_promise(moments, error, strict_error) else None


def keeps_promise(moments: Moments, error: Any, strict_error: Any) -> Any:
    """Whether a solution in floats may stand, given its errors as `_errors` estimates them."""
    is_cheap = moments.sums.rows * moments.basis.plan.lines <= _CHEAP_CELLS
    limit, strict_limit = (1e-11, 1e-10) if is_cheap else (10.0**-PROMISED_DIGITS, 1e-6)
    return (error <= limit) & (strict_error <= strict_limit)


def solve_exactly(moments: Moments) -> Solution:
    """The solution that keeps the promise where floats alone cannot, or else says how many digits it has."""
    gram = moments.columns.cross_products(moments.sums, exact=True)
    is_worth_trying = moments.rough is None and moments.columns.count >= _COSTLY_ELIMINATION
    aliases = whole_aliases(moments, gram) if is_worth_trying else None
    return (aliases and _solve_in_floats(moments, gram.hi, aliases)) or _solve_in_double_double(moments, gram)


def _solve_in_double_double(moments: Moments, gram: DD) -> Solution:
    columns = moments.columns
    squares, size = gram.hi.diagonal(), columns.count + 1
    noise = moments.noise(squares)
    tolerance = np.maximum(moments.tolerance(squares), noise)
    order = np.arange(size) if columns.order is None else columns.order
    back = np.ix_(*[np.argsort(order)] * 2)
    steps = eliminate(gram[np.ix_(order, order)], tolerance[order], noise[order], moments.sums.rows)
    mix, overlap = steps.mix[back], steps.overlap[back]
    kept = steps.kept[back[0].ravel()][:-1]
    directions, aliased = order[:-1][steps.kept[:-1]], np.flatnonzero(~kept)
    norms = np.append(np.sqrt(steps.squares.hi[:-1][steps.kept[:-1]]), 1.0)

    unshift = columns.unshift(moments.basis, exact=True)
    mix = mix[:, np.concatenate([aliased, directions, [size - 1]])]
    null, whiten = np.hsplit(mix.hi, [len(aliased)])
    relations, raw = np.hsplit(_without_aliased(moments, unshift.times_exactly(mix), kept).hi, [len(aliased)])
    factor = overlap[directions] / norms[:-1, None]
    parts = _Parts(
        kept, whiten / norms, raw / norms, factor, math.sqrt(steps.squares.hi[-1]), null, relations
    )
    with np.errstate(all="ignore"):
        error, _ = _errors(moments, parts, noise, unshift, ROUNDING**2)
    return _finish(moments, parts, squares, error)


@dataclass(slots=True)
class _Parts:
    """A solution in scaled units, with a row for the response and a last column that makes the residual."""

    kept: Mask
    whiten: Floats
    raw: Floats  # `whiten`, as combinations of the unshifted columns.
    factor: Floats
    residual_norm: float
    null: Floats
    relations: Floats


def _inverse(triangle: Floats) -> Floats:
    if len(triangle) < _LAPACK_SIZE:
        return np.linalg.inv(triangle).astype(np.float64, copy=False)
    from scipy.linalg.lapack import dtrtri

    return np.asarray(dtrtri(triangle)[0])


def _scattered(matrix: Floats, rows: np.ndarray, size: int) -> Floats:
    result = np.zeros((size, matrix.shape[1]))
    result[rows] = matrix
    return result


def _without_aliased(moments: Moments, raw: DD, kept: Mask) -> DD:
    """Unshifting can give weight to an aliased column. Its relation (`raw` starts with them) undoes that."""
    aliased = np.flatnonzero(~kept)
    order = moments.columns.order
    ranks = aliased if order is None else np.argsort(order)[aliased]
    for place in np.argsort(-ranks):
        tainted = np.flatnonzero(raw.hi[aliased[place]])
        tainted = tainted[tainted != place]
        if len(tainted):
            raw[:, tainted] -= raw[:, [place]] * raw[aliased[place], tainted]
            raw[aliased[place], tainted] = DD(0.0, 0.0)
    return raw


def _errors(
    moments: Moments, parts: _Parts, noise: Floats, unshift: Unshift, rounding: float
) -> tuple[float, float]:
    """First-order bounds on how far the noise in the cross-products moves the estimates and standard errors.

    The first judges an estimate against its size or the standard error that one row would give it, whichever
    is larger; the second against its size alone. In an exact fit, estimates that are only noise become zeros.
    """
    spread, residual = parts.raw[:-1, :-1], parts.whiten[:, -1]
    reach = spread @ (parts.whiten[:, :-1].T * noise)
    reach = np.vecdot(reach, reach)
    variance = np.vecdot(spread, spread)
    weighted = residual * noise
    disturbance, rss = float(weighted @ weighted), parts.residual_norm**2
    error = np.sqrt(reach * disturbance)
    error[unshift.rows] += 2 * rounding * (np.abs(unshift.extra.hi) @ np.abs(residual))
    coef = parts.raw[:-1, -1]
    size = np.abs(coef)
    if not rss:
        coef[size <= error] = 0.0
        worst = float(np.max(error / size, where=coef != 0, initial=0.0))
        return worst, worst
    df = max(1, moments.sums.rows - spread.shape[1])
    usual = relative_error(error, size, reach, variance, disturbance, rss, moments.sums.rows / df)
    errors = np.array([usual, error / size])
    worst, strict = np.maximum.reduce(
        errors[:, parts.kept] if parts.null.size else errors, axis=1, initial=0
    ).tolist()
    return worst, strict


def relative_error(
    error: Any, size: Any, reach: Any, variance: Any, disturbance: Any, rss: Any, rows_per_df: Any
) -> Any:
    """The worse of an estimate's error and its standard error's. Batches of models use this too."""
    of_estimate = error / np.maximum(size, np.sqrt(variance * (rss * rows_per_df)))
    return np.maximum(of_estimate, (reach / variance + disturbance / rss) / 2)


def allowance(tolerance: Any, norm: Any) -> Any:
    """How far a column may stray from an exact relation in rows that still count as obeying it."""
    return 4 * tolerance + 1e-10 * norm


def _finish(moments: Moments, parts: _Parts, squares: Floats, error: float) -> Solution:
    """Takes the scales back out of what users see."""
    coef, spread, relations = 0.0 - parts.raw[:-1, -1], parts.raw[:-1, :-1], parts.relations[:-1]
    residual_norm, slack = parts.residual_norm, np.zeros(0)
    if (exponents := moments.columns.exponents(moments.basis)) is not None:
        own = exponents[:-1, None]
        coef, spread = np.ldexp(coef, exponents[:-1] - exponents[-1]), np.ldexp(spread, own)
        relations = np.ldexp(relations, own - own[~parts.kept].T)
        residual_norm = math.ldexp(residual_norm, -int(exponents[-1]))
    if parts.null.size:
        coef[~parts.kept] = np.nan
        allowed = allowance(moments.tolerance(squares), np.sqrt(squares))
        slack = allowed @ np.abs(parts.null) / math.sqrt(moments.total_weight)
    return Solution(
        coef=coef,
        kept=parts.kept,
        spread=spread,
        shifted=-parts.whiten[:-1, -1],
        whiten=parts.whiten[:-1, :-1],
        factor=parts.factor,
        residual_norm=residual_norm,
        null=parts.null[:-1],
        slack=slack,
        relations=relations,
        error=error,
    )
