"""Tests of a fit's assumptions. A departure is a problem only if it is both beyond chance and large."""

import math
from dataclasses import dataclass, field, replace
from enum import StrEnum
from typing import Any

import numpy as np

from slopewise.inference.collinearity import inflation
from slopewise.inference.curves import RESET_POWERS, Probes
from slopewise.inference.distributions import f_p
from slopewise.inference.fit import Fit
from slopewise.inference.influence import cooks_distance
from slopewise.inference.survey import Survey, Totals
from slopewise.inference.unusual import SIGNIFICANCE
from slopewise.sources.base import Floats

LARGE_CURVE = 0.01  # The share of the residual variation that a curve would remove.
LARGE_SPREAD = 0.25  # The standard deviation of the error variance across rows, over its mean.
LARGE_SKEW, LARGE_KURTOSIS = 0.5, 1.0
LARGE_AUTOCORRELATION = 0.1
LARGE_VIF, NOTABLE_VIF = 10.0, 5.0
_FEWEST_SPARE_ROWS = 4
_NEGLIGIBLE = 1e-9  # Of a column's squares: less than this is left only by rounding.


class Status(StrEnum):
    OK = "ok"
    MINOR = "minor"  # Real, but too small to matter, or already allowed for.
    PROBLEM = "problem"
    UNTESTED = "untested"


@dataclass(frozen=True)
class Finding:
    status: Status = Status.UNTESTED
    statistic: float = math.nan
    p: float = math.nan
    size: float = math.nan  # How large the departure is, whatever the number of rows.
    details: dict[str, Any] = field(default_factory=dict)


def findings(fit: Fit, survey: Survey) -> dict[str, Finding]:
    tests = {
        "nonlinearity": _nonlinearity,
        "unequal_variance": _unequal_variance,
        "non_normality": _non_normality,
        "autocorrelation": _autocorrelation,
    }
    has_residuals = fit.sigma > 0 and fit.df_resid >= _FEWEST_SPARE_ROWS
    found = {name: test(fit, survey) if has_residuals else Finding() for name, test in tests.items()}
    return found | {"collinearity": _collinearity(fit), "influence": _influence(fit, survey)}


def leave_one_out(fit: Fit, survey: Survey) -> tuple[float, float]:
    """The RMSE and R² of predicting each row from the others. NaN if some row cannot be so predicted."""
    if not fit.sigma > 0:
        is_exact = fit.df_resid > 0 and survey.sample.leverage.max() < 1 - _NEGLIGIBLE
        return (0.0, fit.r2) if is_exact else (math.nan, math.nan)
    norm = math.sqrt(survey.press) * fit.sigma
    return norm / math.sqrt(fit.nobs), 1 - (norm / fit.total_norm) ** 2


def _status(p: float, is_large: bool) -> Status:
    return Status.OK if not p < SIGNIFICANCE else Status.PROBLEM if is_large else Status.MINOR


def _chi2_p(statistic: float, df: int) -> float:
    from scipy.special import chdtrc

    return float(chdtrc(df, statistic))


def _explained(gram: Floats, products: Floats, squares: Floats) -> tuple[float, int]:
    """The sum of squares that some columns explain, and their rank. `squares` says what counts as small."""
    scale = 1 / np.sqrt(np.where(squares > 0, squares, np.inf))
    sizes, axes = np.linalg.eigh(gram * np.outer(scale, scale))
    real = sizes > _NEGLIGIBLE
    return float((((products * scale) @ axes[:, real]) ** 2 / sizes[real]).sum()), int(real.sum())


def _added(fit: Fit, totals: Totals, lines: slice, gram: Floats) -> Finding:
    """The F test of adding some of the probes to the model."""
    along, rss = totals.along[:, lines], float(totals.powers[2])
    gain, df = _explained(gram - along.T @ along, totals.probes[1, lines], gram.diagonal())
    if not df:
        return Finding()
    size, spare = min(1.0, gain / rss), fit.df_resid - df
    f = size / (1 - size) * spare / df if size < 1 else math.inf
    return Finding(Status.OK, f, float(f_p(f, df, spare)), size, {"df": df})


def _nonlinearity(fit: Fit, survey: Survey) -> Finding:
    """Ramsey's RESET, and each predictor's next power, since a curve with no slope escapes RESET."""
    totals, probes = survey.totals, Probes(fit)
    reset = _added(fit, totals, slice(RESET_POWERS), totals.reset)
    lines = [slice(line, line + 1) for line in range(RESET_POWERS, len(probes))]
    singly = [_added(fit, totals, line, totals.probes[:1, line]) for line in lines]
    if probes.has_constant and (constant := singly.pop()).p < SIGNIFICANCE and constant.size >= LARGE_CURVE:
        details = reset.details | {"intercept_p": constant.p}
        return Finding(Status.PROBLEM, reset.statistic, reset.p, constant.size, details)
    bends = {bend: each for bend, each in zip(probes.bends, singly, strict=True) if each.status is Status.OK}
    if not bends and reset.status is Status.UNTESTED:
        return reset
    real = [reset] if reset.p < SIGNIFICANCE else []
    details = dict(reset.details)
    if bends:
        bend, best = max(bends.items(), key=lambda pair: pair[1].size)
        if best.p * len(bends) < SIGNIFICANCE:
            real.append(best)
            # A power that removes far less than RESET does is a symptom, and not the cure.
            if not best.size < reset.size / 2:
                details |= {"bend": bend, "bend_p": best.p * len(bends)}
    if not real:
        return replace(reset, status=Status.OK)
    size = max(each.size for each in real)
    status = Status.PROBLEM if size >= LARGE_CURVE else Status.MINOR
    return Finding(status, reset.statistic, reset.p, size, details)


def _unequal_variance(fit: Fit, survey: Survey) -> Finding:
    """Koenker's studentised Breusch-Pagan test: n R² of the squared residuals on the design."""
    totals = survey.totals
    rows, _, squares, _, fourths = totals.powers.tolist()
    sums, variation = totals.along[:, -1], fourths - squares**2 / rows
    products = totals.along[:, -2] - sums * squares / rows
    if totals.gram.size:
        gain, df = _explained(totals.gram - np.outer(sums, sums) / rows, products, totals.gram.diagonal())
    else:  # Centring shrinks the identity in one direction only.
        outside = 1 - float(sums @ sums) / rows
        gain, df = float(products @ products), fit.solution.rank - 1
        if outside > _NEGLIGIBLE:
            gain, df = gain + float(products @ sums) ** 2 / (rows * outside), df + 1
    if not df:
        return Finding()
    statistic = rows * gain / variation if variation > _NEGLIGIBLE * fourths else 0.0
    p = _chi2_p(statistic, df)
    size = math.sqrt(max(0.0, gain - df * variation / rows) * rows) / squares
    allowed_for = fit.sandwich is not None
    # Variance that rises with the fitted value is what a log cures.
    rising = float(products @ fit.effects) > math.sqrt(gain / 2) * math.hypot(*fit.effects)
    details = {"df": df, "rises_with_fitted": rising, "allowed_for": allowed_for and size >= LARGE_SPREAD}
    return Finding(_status(p, size >= LARGE_SPREAD and not allowed_for), statistic, p, size, details)


def _non_normality(fit: Fit, survey: Survey) -> Finding:
    """Jarque and Bera's test."""
    _, mean, second, third, fourth = (survey.totals.powers / survey.rows).tolist()
    variance = second - mean**2
    if not variance > _NEGLIGIBLE * second:
        return Finding()
    skew = (third - 3 * mean * second + 2 * mean**3) / variance**1.5
    kurtosis = (fourth - 4 * mean * third + 6 * mean**2 * second - 3 * mean**4) / variance**2 - 3
    statistic = survey.rows / 6 * (skew**2 + kurtosis**2 / 4)
    p, size = _chi2_p(statistic, 2), max(abs(skew) / LARGE_SKEW, abs(kurtosis) / LARGE_KURTOSIS)
    return Finding(_status(p, size >= 1), statistic, p, size, {"skew": skew, "excess_kurtosis": kurtosis})


def _autocorrelation(fit: Fit, survey: Survey) -> Finding:
    """Durbin and Watson's d, against its exact mean for this design: group effects pull that well above 2."""
    of_errors, of_scores = survey.steps.squares.tolist()
    rows, total, squares = survey.totals.powers[:3].tolist()
    # With no intercept the residuals can share a mean, which lowers d though their order says nothing.
    variation = squares - (0.0 if fit.design.intercept else total**2 / rows)
    if not variation > _NEGLIGIBLE * squares:
        return Finding()
    statistic, excess = (
        of_errors / squares,
        (2 * (rows - 1) - of_scores) / fit.df_resid - of_errors / variation,
    )
    p, size = _chi2_p(excess**2 * (fit.df_resid + 2) / 4, 1), excess / 2
    is_large = abs(size) >= LARGE_AUTOCORRELATION
    clustered = fit.sandwich is not None and fit.sandwich.cluster is not None
    return Finding(
        _status(p, is_large and not clustered), statistic, p, size, {"allowed_for": clustered and is_large}
    )


def _collinearity(fit: Fit) -> Finding:
    vifs, whole = inflation(fit)
    aliased = [name for name, kept in zip(fit.layout.names, fit.solution.kept, strict=True) if not kept]
    largest = math.inf if aliased else max(vifs.values(), default=1.0)
    status = Status.PROBLEM if largest >= LARGE_VIF else Status.MINOR if largest >= NOTABLE_VIF else Status.OK
    details = {"vif": vifs, "generalised_vif": whole, "aliased": aliased}
    return Finding(status, largest, size=largest, details=details)


def _influence(fit: Fit, survey: Survey) -> Finding:
    if not fit.sigma > 0:
        return Finding()
    influential, notable = survey.counts.tolist()
    sample = survey.sample
    largest = float(np.fmax.reduce(cooks_distance(fit, sample.standard, sample.leverage)))
    status = Status.PROBLEM if influential else Status.MINOR if notable else Status.OK
    return Finding(status, largest, size=largest, details={"influential": influential, "notable": notable})
