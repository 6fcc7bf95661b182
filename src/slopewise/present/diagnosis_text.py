"""Each check's verdict in a sentence, with what to do about it."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from slopewise.design.calls import polynomial
from slopewise.errors import counted, listed, quoted
from slopewise.inference.checks import LARGE_VIF, NOTABLE_VIF, Finding, Status
from slopewise.inference.curves import Bend
from slopewise.inference.fit import Fit
from slopewise.inference.unusual import LARGE_COOKS, SIGNIFICANCE
from slopewise.present.document import Bullets, Displayed, Document, Grid, Heading, Paragraph, number, p_value
from slopewise.present.summary import share
from slopewise.syntax.spelling import spell
from slopewise.syntax.tree import Call, Name, Number, Power

Words = tuple[str, str]  # A verdict, and advice.
_MANY_ROWS = 100  # From here on the estimates are close to normal whatever the errors are.


class UnusualRow(NamedTuple):
    row: int  # Counted from 1.
    where: str
    influential: bool
    studentized_residual: float
    leverage: float
    cooks_distance: float


@dataclass(frozen=True, repr=False)
class Check(Displayed):
    """One assumption's test. `status` is "ok", "minor", "problem" or "untested"."""

    check: str
    title: str
    test: str
    status: str
    statistic: float
    p: float
    size: float
    verdict: str
    advice: str
    details: dict[str, Any]

    def _document(self) -> Document:
        return [_check_grid([self]), Paragraph(f"{self.verdict} {self.advice}".strip())]


def worded(fit: Fit, found: dict[str, Finding], rows: Sequence[UnusualRow]) -> tuple[Check, ...]:
    faults = {name for name, finding in found.items() if finding.status is Status.PROBLEM}
    wording: dict[str, tuple[str, str, Callable[[Finding], Words]]] = {
        "nonlinearity": ("Non-linearity", "RESET F", lambda f: _curve(fit, f)),
        "unequal_variance": ("Unequal variance", "Breusch-Pagan", lambda f: _variance(fit, f, faults)),
        "non_normality": ("Non-normal residuals", "Jarque-Bera", lambda f: _shape(fit, f, faults)),
        "autocorrelation": ("Autocorrelation", "Durbin-Watson", lambda f: _runs(f, faults)),
        "collinearity": ("Collinearity", _vif_name(fit, found["collinearity"]), _overlap),
        "influence": ("Influential rows", "largest Cook's D", lambda f: _rows(f, rows)),
    }
    checks, is_swayed = [], "influence" in faults and found["influence"].statistic >= LARGE_COOKS
    for name, (title, test, words) in wording.items():
        own = found[name]
        said = (_why_untested(fit), "") if own.status is Status.UNTESTED else words(own)
        if is_swayed and name in faults & {"nonlinearity", "unequal_variance"}:
            said = said[0], f"Check the influential rows first, since they can cause this. {said[1]}"
        details = {key: _next_power(value) if key == "bend" else value for key, value in own.details.items()}
        checks.append(
            Check(name, title, test, own.status.value, own.statistic, own.p, own.size, *said, details)
        )
    return tuple(checks)


def _rough_percent(fraction: float) -> str:
    return f"{100 * fraction:.0f}%" if fraction >= 0.0995 else f"{100 * fraction:.2g}%"


def _why_untested(fit: Fit) -> str:
    if not fit.sigma > 0:
        return "The fit is exact, so there are no residuals to check."
    return "There are too few rows, or too few distinct values, for this check."


def _logged(fit: Fit) -> str | None:
    """The response's log, if that can be taken and has not been."""
    design = fit.design
    is_plain = isinstance(design.formula.response, Name) and not design.formula.offsets
    return (
        f"log({spell(design.formula.response)})"
        if is_plain and fit.moments.sums.low[design.response] > 0
        else None
    )


def _next_power(bend: Bend) -> str:
    variable = bend.variable
    if isinstance(variable, Call) and variable.function == "poly" and polynomial(variable):
        return f"poly({spell(variable.arguments[0])}, {bend.degree + 1})"
    return f"I({spell(Power(variable, Number(bend.degree + 1.0)))})"


def _curve(fit: Fit, found: Finding) -> Words:
    if found.status is Status.OK:
        return "The residuals show no curve that the model misses.", ""
    gain = f"{_rough_percent(found.size)} of the unexplained variation"
    if found.status is Status.MINOR:
        return f"A curve is detectable, but too slight to matter: it holds {gain}.", ""
    if "intercept_p" in found.details:
        return (
            f"The residuals are not centred on zero: their mean holds {gain}.",
            "Give the model an intercept.",
        )
    log = _logged(fit)
    if bend := found.details.get("bend"):
        term = _next_power(bend)
        change = (
            f"Use {term} in place of the lower degree" if term[0] == "p" else f"Add {term} to the formula"
        )
        unseen = "" if found.p < SIGNIFICANCE else f" RESET cannot see it, but a test of {term} does."
        return (
            f"The model misses a curve, which holds {gain}.{unseen}",
            f"{change}{f', or fit {log}' if log else ''}.",
        )
    advice = f"Fit {log}, or add" if log else "Add"
    return f"The model misses a curve, which holds {gain}.", f"{advice} an interaction or a squared term."


def _variance(fit: Fit, found: Finding, faults: set[str]) -> Words:
    if found.status is Status.OK:
        hidden = ", though the unusual rows could hide one" * ("influence" in faults)
        return f"The errors show no change in spread between rows{hidden}.", ""
    if found.details["allowed_for"]:
        verdict = "The spread of the errors differs between rows, which the standard errors allow for."
        return verdict, "Prediction intervals still assume one spread; weights would correct them."
    varies = f"varies by about {_rough_percent(found.size)} between rows"
    if found.status is Status.MINOR:
        return f"The errors' variance {varies}, which is too little to matter.", ""
    rising, log = found.details["rises_with_fitted"], _logged(fit)
    verdict = f"The errors' variance {varies}{', rising with the fitted value' * rising}"
    cure = f"fit {log}" if log and rising else "give the noisier rows less weight"
    return f"{verdict}, so p-values and intervals are unreliable.", f'Use cov="HC3" (--cov HC3), or {cure}.'


def _shape(fit: Fit, found: Finding, faults: set[str]) -> Words:
    if found.status is Status.OK:
        return "The residuals are consistent with a normal distribution.", ""
    skew, kurtosis = found.details["skew"], found.details["excess_kurtosis"]
    figures = f"(skew {skew:.2f}, excess kurtosis {kurtosis:.2f})"
    if found.status is Status.MINOR:
        return f"The residuals are not exactly normal, but close enough {figures}.", ""
    is_skewed = abs(skew) > max(0.5, math.sqrt(abs(kurtosis)) / 3)
    tails = "have heavy tails" if kurtosis > 0 else "have short tails"
    shape = f"are skewed to the {'right' if skew > 0 else 'left'}" if is_skewed else tails
    harmed = "prediction intervals" if fit.df_resid >= _MANY_ROWS else "p-values and intervals"
    if faults & {"nonlinearity", "unequal_variance", "influence"}:
        advice = "Mend the other problems first, since they can cause this."
    elif is_skewed and skew > 0 and (log := _logged(fit)):
        advice = f"Fit {log}."
    else:
        advice = "Transform the response, or check the intervals' coverage on held-out rows with score()."
    return f"The residuals {shape} {figures}, so {harmed} are unreliable.", advice


def _runs(found: Finding, faults: set[str]) -> Words:
    if found.status is Status.OK:
        return "The errors show no link between neighbouring rows.", ""
    verdict = f"The errors of neighbouring rows are correlated (about {found.size:.2g})"
    if found.details["allowed_for"]:
        return f"{verdict}, which the clustered errors allow for within each cluster.", ""
    if found.status is Status.MINOR:
        return f"{verdict}, too weakly to matter.", ""
    advice = (
        "If the rows run in time or come in groups, add a trend or a lagged value, or cluster by period or "
        "group (cluster=, --cluster). If they are only sorted by the response, ignore this."
    )
    first = "Mend the curve first: in sorted rows it causes this. " * ("nonlinearity" in faults)
    return (
        f"{verdict}, so standard errors are probably too {'small' if found.size > 0 else 'large'}.",
        first + advice,
    )


def _vif_name(fit: Fit, found: Finding) -> str:
    """It says how the figure differs from those that `explain` gives, where it does."""
    if found.details["generalised_vif"]:
        return "VIF per column"
    has_products = any(len(column.monomial) + len(column.cell) > 1 for column in fit.layout.columns)
    return "main-effect VIF" if has_products else "largest VIF"


def _overlap(found: Finding) -> Words:
    vifs, whole, aliased = (found.details[key] for key in ("vif", "generalised_vif", "aliased"))
    if aliased:
        verdict = (
            f"Other columns determine {listed(map(quoted, aliased))}, so their effects cannot be separated."
        )
        return verdict, "Drop or merge the aliased terms; the summary shows each relation."
    both = ""
    if whole and vifs[worst := max(whole, key=vifs.__getitem__)] == found.size:
        both = f" Over all the columns of {worst}, the generalised VIF is {number(whole[worst], 3)}."
    if found.status is Status.OK:
        return f"No predictor comes close to repeating the others.{both}", ""
    floor = LARGE_VIF if found.status is Status.PROBLEM else NOTABLE_VIF
    names = sorted((name for name in vifs if vifs[name] >= floor), key=vifs.__getitem__, reverse=True)
    verdict = (
        f"{listed(names, 6)} {'overlap' if len(names) > 1 else 'overlaps'} with other predictors, which "
        f"makes standard errors up to {number(math.sqrt(found.size), 2)} times as large"
    )
    advice = "Predictions are unharmed. To read single effects, drop or combine some (see explain)."
    return f"{verdict}.{both}", advice * (found.status is Status.PROBLEM)


def _rows(found: Finding, rows: Sequence[UnusualRow]) -> Words:
    if found.status is Status.OK:
        return "No single row sways the fit.", ""
    is_problem = found.status is Status.PROBLEM
    count = found.details["influential" if is_problem else "notable"]
    shown = [str(each.row) for each in rows if each.influential == is_problem][:5]
    shown += [f"{count - len(shown):,} more"] * (count > len(shown))
    subject = f"Rows {listed(shown)}" if count > 1 else f"Row {shown[0]}"
    s = "s" * (count == 1)
    if not is_problem:
        return f"{subject} stand{s} out, though not enough to be a problem.", ""
    them = "it" if count == 1 else "them"
    alone = any(math.isnan(each.cooks_distance) for each in rows)
    verdict = f"{subject} sway{s} the fit{'; a row of leverage 1 decides an estimate alone' * alone}."
    return verdict, f"Check {them} for mistakes, and see whether your conclusions hold without {them}."


def _check_grid(checks: Sequence[Check]) -> Grid:
    cells = [[c.title, c.test, number(c.statistic), p_value(c.p), c.status] for c in checks]
    return Grid(["check", "test", "statistic", "p", "status"], cells, "<<>><")


def headline(checks: Sequence[Check]) -> str:
    problems = [check.title.lower() for check in checks if check.status == Status.PROBLEM]
    if problems:
        return f"The checks found {counted(len(problems), 'problem')}: {listed(problems)}."
    untested = sum(check.status == Status.UNTESTED for check in checks)
    return f"The checks found no problem{f', but {untested} of them could not be run' if untested else ''}."


def leave_one_out_sentence(fit: Fit, rmse: float, r2: float) -> str:
    if math.isnan(rmse):
        return "The leave-one-out error is undefined: some row cannot be predicted from the others."
    at = "" if fit.design.weights is None else " at weight 1"
    also = "" if math.isnan(r2) else f", and a predicted R² of {share(r2)} (R² is {share(fit.r2)})"
    return f"Predicting each row from the others gives an RMSE{at} of {number(rmse)}{also}."


def unusual_grid(rows: Sequence[UnusualRow]) -> Grid:
    cells = [[row.where, *(number(value, 3) for value in row[3:])] for row in rows]
    return Grid(["unusual rows, counted from 1", "studentised", "leverage", "Cook's D"], cells, "<>>>")


def diagnosis_document(
    fit: Fit, checks: Sequence[Check], rows: Sequence[UnusualRow], leave_one_out: tuple[float, float]
) -> Document:
    ordered = sorted(checks, key=lambda check: check.status != Status.PROBLEM)
    return [
        Heading(f"Diagnostics: {fit.design.formula.one_line}"),
        Paragraph(headline(checks)),
        _check_grid(checks),
        Bullets([f"{check.title}: {check.verdict} {check.advice}".strip() for check in ordered]),
        *([unusual_grid(rows)] if rows else []),
        Paragraph(leave_one_out_sentence(fit, *leave_one_out)),
    ]
