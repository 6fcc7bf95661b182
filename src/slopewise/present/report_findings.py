"""The opening of a report: what the fit found, for a reader who knows no statistics."""

import math
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from slopewise.design.formula import names_in
from slopewise.design.terms import Coded
from slopewise.errors import counted
from slopewise.inference.checks import Status
from slopewise.inference.fit import Fit
from slopewise.present.diagnosis_text import Check, headline
from slopewise.present.document import number
from slopewise.present.equations import compact
from slopewise.present.fit_plots import is_date, round_step
from slopewise.present.summary import explained_part, share
from slopewise.present.verdict_sentences import headlines
from slopewise.relevance.findings import Findings
from slopewise.relevance.verdicts import Verdict
from slopewise.syntax.tree import Name

_MOST_EFFECTS = 3
_COLLAPSED = 0.1  # Of the classical variance. The clusters' own effects get so little, and it means nothing.


class Opening(NamedTuple):
    fit: list[str]
    predictors: list[str]
    trust: str
    cautions: list[str]


def opening(fit: Fit, findings: Findings | None, checks: Sequence[Check], level: float) -> Opening:
    verdicts = headlines(findings)[1:] if findings else []
    # An estimate is quoted only where the verdict on its term bears it out.
    shown = (
        findings.labels(findings.having(Verdict.MATTERS) + findings.having(Verdict.WEAK))
        if findings
        else None
    )
    cautions = [f"{check.verdict} {check.advice}" for check in checks if check.status == Status.PROBLEM]
    return Opening([_overall(fit)], [*_effects(fit, level, shown), *verdicts], headline(checks), cautions)


def key_figures(fit: Fit, predicted_r2: float) -> list[tuple[str, str]]:
    figures = [
        ("R²", share(fit.r2)),
        ("Predicted R²", share(predicted_r2)),
        ("Typical error", number(fit.sigma)),
    ]
    return [("Rows used", f"{fit.nobs:,}"), *figures]


def _overall(fit: Fit) -> str:
    response, rows = fit.design.response_label, counted(fit.nobs, "row")
    if fit.df_resid < 1:
        return f"With as many estimates as rows ({fit.nobs:,}), the model would fit any {response} exactly."
    if not fit.sigma > 0:
        return f"The model fits {response} exactly in the {rows} used, so its errors cannot be judged."
    about = "" if fit.design.intercept else ", measured about zero"
    at = "" if fit.design.weights is None else " at weight 1"
    text = (
        f"Across {rows}, the model explains {min(99.9, 100 * fit.r2):.1f}% of the variation in "
        f"{explained_part(fit)}{about}. Its typical error{at} is {compact(fit.sigma, 3)}."
    )
    return text + " Chance alone could well explain that much." * bool(fit.overall.p >= 0.05)


def _effects(fit: Fit, level: float, shown: Sequence[str] | None) -> list[str]:
    """The clearest estimates that can be read alone: of a plain column that no other term involves."""
    design, table = fit.design, fit.coefficients(level)
    uses = Counter(name for term in design.formula.terms for name in names_in(*term))
    held = ", other things being equal" if len(design.terms) > 1 else ""
    sentences, said = list[str](), set[int]()
    for index in np.argsort(-np.nan_to_num(np.abs(fit.t)), kind="stable").tolist():
        column = fit.layout.columns[index]
        if len(sentences) == _MOST_EFFECTS or not fit.pvalues[index] * len(fit.t) < 1 - level:
            break
        names = names_in(*design.formula.terms[column.term]) if column.term >= 0 else ()
        if len(names) != 1 or uses[names[0]] > 1 or column.term in said or not fit.solution.kept.all():
            continue
        if shown is not None and design.terms[column.term].label not in shown:
            continue
        loading = fit.solution.spread[index, :, None] / np.abs(fit.solution.spread[index]).max()
        if fit.cov == "cluster" and fit.variances(loading)[0] < _COLLAPSED * np.vdot(loading, loading):
            continue
        part, step = design.terms[column.term].parts[0], round_step(fit, index)
        if isinstance(part, Coded) and not part.full:
            levels = fit.layout.levels[part.factor]
            subject = f"Where {names[0]} is {levels[column.cell[0][1]]} rather than {levels[0]}"
        elif design.formula.terms[column.term] == (Name(names[0]),) and not column.cell:
            unit = "day" if is_date(fit, names[0]) else "unit"
            subject = f"For each extra {unit if step == 1 else f'{compact(step, 1)} {unit}s'} of {names[0]}"
        else:
            continue
        estimate = table["estimate"][index] * step
        low, high = sorted(abs(table[end][index] * step) for end in ("lower", "upper"))
        digits = min(12, max(3, 2 + math.ceil(math.log10(high / (high - low))))) if high > low else 6
        interval = f" ({100 * level:g}% interval {compact(low, digits)} to {compact(high, digits)})"
        said.add(column.term)
        sentences.append(
            f"{subject}, {design.response_label} is {compact(abs(estimate), digits)} "
            f"{'higher' if estimate > 0 else 'lower'} on average{held}{interval * bool(high > low)}."
        )
    return sentences
