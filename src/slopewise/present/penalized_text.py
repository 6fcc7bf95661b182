"""The printed summary of a penalised fit."""

import math
from collections.abc import Sequence

import numpy as np

from slopewise.errors import counted, listed
from slopewise.present.document import Bullets, Document, Grid, Heading, number
from slopewise.present.equations import compact
from slopewise.present.summary import reference_levels, rows_used, share
from slopewise.relevance.penalties import PenalizedFit

_MOST_ROWS = 60


def penalized_summary(fit: PenalizedFit, notes: Sequence[str]) -> Document:
    moments, coef = fit.moments, fit.coefs[fit.chosen]
    names, first = moments.layout.names, int(moments.design.intercept)
    sizes = coef * fit.scales
    kept = first + np.flatnonzero(coef[first:])
    shown = np.sort(kept[np.argsort(-np.abs(sizes[kept]), kind="stable")[:_MOST_ROWS]])
    rows = [[names[0], number(coef[0]), ""]] * first
    rows += [[names[index], number(coef[index]), number(sizes[index], 3)] for index in shown]
    lines = []
    if len(shown) < len(kept):
        lines.append(f"These are the {len(shown)} largest of {len(kept):,} estimates; tidy() has them all.")
    if zeros := [name for name, value in zip(names[first:], coef[first:], strict=True) if not value]:
        lines.append(f"Zero for {len(zeros):,} of {counted(len(names) - first, 'column')}: {listed(zeros)}.")
    return [
        Heading(f"{fit.method.capitalize()}: {moments.design.formula.one_line}"),
        Grid(["term", "estimate", "std coef"], rows, "<>>"),
        Bullets([*lines, *_quality(fit), rows_used(moments), *reference_levels(moments.layout), *notes]),
    ]


def _quality(fit: PenalizedFit) -> list[str]:
    penalty = f"alpha {compact(fit.alpha)}" + (f", l1_ratio {fit.l1_ratio:g}" if 0 < fit.l1_ratio < 1 else "")
    fitted = f"R² {share(fit.r2[fit.chosen])} on the rows that were fitted."
    if fit.validation is None:
        return [f"Penalty: {penalty}, as given.", fitted]
    rule = (
        "has the least error" if fit.rule == "min" else "is the largest within one standard error of the best"
    )
    return [
        f"Penalty: {penalty}, which {rule} in {fit.validation.folds:,}-fold cross-validation.",
        f"Typical error on held-out rows {number(math.sqrt(fit.validation.mse[fit.chosen]))}. {fitted}",
    ]


def penalized_cautions(fit: PenalizedFit) -> list[str]:
    notes = ["The estimates are shrunk on purpose, so they have no standard errors or p-values."]
    moments = fit.moments
    first = int(moments.design.intercept)
    pairs = zip(moments.layout.names[first:], fit.scales[first:], strict=True)
    if constant := [name for name, scale in pairs if not scale]:
        notes.append(f"Constant in the rows used, and so left at zero: {listed(constant)}.")
    if fit.validation and not fit.chosen and len(fit.scales) > first:
        notes.append("On held-out rows, the predictors did no better than leaving them all out.")
    return notes
