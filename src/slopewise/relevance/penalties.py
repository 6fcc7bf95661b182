"""A penalised fit: the path of penalties, its cross-validation, and the one that is chosen."""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from slopewise.design.terms import Design
from slopewise.moments.folds import Folds
from slopewise.moments.moments import Moments
from slopewise.moments.rows import response_units
from slopewise.moments.scatter import Scatter, Scatters, gather_scatters
from slopewise.moments.sums import counts_only
from slopewise.relevance.elastic_net import Standardised, solve_path
from slopewise.relevance.validation import Validation, across_folds
from slopewise.sources.base import Floats, Source
from slopewise.sources.parallel import one_blas_thread

_STEPS = 100
_STEPS_TO_GIVEN = 25
_DEPTHS = (1e-3, 1e-6, 1e-9)  # The path's last alpha over its first. It goes deeper only if that would pay.
_STILL_FALLING = 1e-3
_THREADED_COLUMNS = 200  # With fewer, the time goes to Python, which threads cannot share.


@dataclass(frozen=True, eq=False)
class PenalizedFit:
    moments: Moments  # Without cross-products: the basis, the columns, and the counts of rows.
    l1_ratio: float
    alphas: Floats  # Falling.
    coefs: Floats  # (alphas, columns), in the user's units.
    scales: Floats  # A coefficient times its scale is in standard deviations of the response.
    r2: Floats
    validation: Validation | None  # None if the alpha was given.
    rule: str
    chosen: int
    shifted: Floats  # The chosen coefficients, for shifted rows.

    @property
    def alpha(self) -> float:
        return float(self.alphas[self.chosen])

    @property
    def method(self) -> str:
        return {0.0: "ridge", 1.0: "lasso"}.get(self.l1_ratio, "elastic net")

    @property
    def nonzero(self) -> np.ndarray:
        """How many coefficients are not zero at each alpha, apart from the intercept."""
        return np.asarray(np.count_nonzero(self.coefs[:, int(self.moments.design.intercept) :], axis=1))


def fit_path(
    design: Design, source: Source, l1_ratio: float, alpha: float | None, folds: Folds, rule: str
) -> PenalizedFit:
    scatters = gather_scatters(design, source, folds if alpha is None else None)
    moments, whole = scatters.centring.moments, scatters.whole
    unit = response_units(moments.basis)[1]
    problem, validation = Standardised(whole, unit), None
    if alpha is None:
        alphas, validation = _validated_alphas(scatters, problem, l1_ratio, unit, folds.count)
    else:
        alphas = _alphas_down_to(alpha, problem, l1_ratio)
    chosen = validation.choice(rule) if validation else len(alphas) - 1
    with one_blas_thread:  # Its threads cost more than they gain on so many small systems.
        combinations = problem.combinations(solve_path(problem, alphas, l1_ratio))
    coefs, shifted = scatters.centring.estimates(combinations, whole.mean)
    total = whole.deviation[-1] ** 2 * whole.weight or np.nan
    scales = whole.deviation / (whole.deviation[-1] or 1.0)
    if (exponents := moments.columns.exponents(moments.basis)) is not None:
        scales = np.ldexp(scales, exponents[-1] - exponents)
    sums = moments.sums
    counts = counts_only(sums.rows, sums.dropped, sums.missing, sums.weightless)
    return PenalizedFit(
        replace(moments, sums=counts, rough=None),
        l1_ratio,
        alphas,
        np.ascontiguousarray(coefs.T),
        scales[:-1],
        np.maximum(1 - whole.squares(combinations, whole.mean) / total, 0.0),
        validation and validation.in_units(unit),
        rule,
        chosen,
        shifted[:, chosen].copy(),
    )


def _first_alpha(problem: Standardised, l1_ratio: float) -> float:
    """The least alpha that leaves every coefficient zero or, failing that, under a thousandth of its size."""
    crushing = 1e3 * max(1, len(problem.varying)) / (1 - l1_ratio) if l1_ratio < 1 else np.inf
    pull = float(np.abs(problem.target).max()) * problem.response_deviation
    return min(crushing, pull / l1_ratio if l1_ratio else np.inf) or 1.0


def _alphas_down_to(alpha: float, problem: Standardised, l1_ratio: float) -> Floats:
    first = _first_alpha(problem, l1_ratio)
    if alpha >= first:
        return np.array([alpha])
    last = max(alpha, first * _DEPTHS[-1])
    return np.append(np.geomspace(first, last, _STEPS_TO_GIVEN)[:-1], alpha)


def _validated_alphas(
    scatters: Scatters, problem: Standardised, l1_ratio: float, unit: float, folds: int
) -> tuple[Floats, Validation]:
    first = _first_alpha(problem, l1_ratio)
    # The ridge part is free of the response's units and the lasso part is not. Both must fade.
    start = min(first, 1 / (1 - l1_ratio)) if l1_ratio < 1 else first
    threaded = len(problem.target) >= _THREADED_COLUMNS
    for depth in _DEPTHS:
        alphas = np.geomspace(first, start * depth, _STEPS)
        results = across_folds(partial(_held_out, alphas, l1_ratio, unit), scatters.splits(), folds, threaded)
        validation = Validation.pooled(*map(np.array, zip(*results, strict=True)))
        mse = validation.mse
        if mse.argmin() < _STEPS - 1 or mse[-6] - mse[-1] <= _STILL_FALLING * mse[-1]:
            break
    return alphas, validation


def _held_out(
    alphas: Floats, l1_ratio: float, unit: float, split: tuple[Scatter, Scatter]
) -> tuple[Floats, float]:
    """A fold's squared errors and its weight. Even the standardising is learned without it."""
    others, own = split
    problem = Standardised(others, unit)
    return own.squares(problem.combinations(solve_path(problem, alphas, l1_ratio)), others.mean), own.weight
