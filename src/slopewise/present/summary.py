"""The printed summary of a fit."""

import math
from collections.abc import Sequence

import numpy as np

from slopewise.design.layout import Layout
from slopewise.design.terms import Coded, Design
from slopewise.errors import counted, listed, quoted
from slopewise.inference.fit import Fit, FTest
from slopewise.inference.redundancy import Relation, exact_relations, near_relations
from slopewise.moments.moments import Moments, why_dropped
from slopewise.moments.solution import PROMISED_DIGITS
from slopewise.moments.sums import Sums
from slopewise.present.document import Bullets, Document, Grid, Heading, number, p_clause, p_value
from slopewise.present.equations import linear_sum
from slopewise.sources.base import Floats
from slopewise.syntax.spelling import spell

_MOST_RELATIONS = 10
_MOST_TERMS = 8


def summary(fit: Fit, notes: Sequence[str], level: float = 0.95) -> Document:
    return [
        Heading(f"Linear regression: {fit.design.formula.one_line}"),
        coefficient_grid(fit, level),
        Bullets([*quality(fit), rows_used(fit.moments), *reference_levels(fit.layout), *notes]),
    ]


def coefficient_grid(fit: Fit, level: float = 0.95) -> Grid:
    rows = [
        [
            term,
            number(estimate) if kept else "aliased",
            number(se),
            _statistic(t),
            p_value(p),
            number(lower),
            number(upper),
        ]
        for kept, term, estimate, se, t, p, lower, upper in zip(
            fit.solution.kept, *fit.coefficients(level).values(), strict=True
        )
    ]
    percent = f"{100 * level:g}%"
    return Grid(["term", "estimate", "se", "t", "p", f"{percent} low", f"{percent} high"], rows, "<>>>>>>")


def _statistic(value: float) -> str:
    return f"{value:.2f}" if abs(value) < 1000 else number(value, 3)


def share(value: float) -> str:
    """A share such as R², with enough digits to tell it from 1."""
    decimals = 4 if not 0.999 < value < 1 else min(15, 2 - math.floor(math.log10(1 - value)))
    return "-" if math.isnan(value) else f"{value:.{decimals}f}"


def describe_test(test: FTest) -> str:
    return f"F({test.df:,}, {round(test.df_resid, 1):,}) = {_statistic(test.f)}, {p_clause(test.p)}"


def explained_part(fit: Fit) -> str:
    """What R² is a share of."""
    return fit.design.response_label + " less the offset" * bool(fit.design.formula.offsets)


def quality(fit: Fit) -> list[str]:
    lines = []
    if fit.total_norm and fit.overall.df:
        response = explained_part(fit) + ("" if fit.design.intercept else ", measured about zero")
        adjusted = f" (adjusted {share(fit.adj_r2)})" if fit.df_resid else ""
        percent = min(99.9, 100 * fit.r2) if fit.solution.residual_norm else 100
        lines.append(f"R² {share(fit.r2)}{adjusted}: explains {percent:.1f}% of the variation in {response}.")
    if fit.solution.residual_norm:
        at = "" if fit.design.weights is None else " at weight 1"
        lines.append(
            f"Typical error{at} (sigma) {number(fit.sigma)}, on {counted(fit.df_resid, 'degree')} of freedom."
        )
        overall = "" if math.isnan(fit.overall.f) else f"All terms together: {describe_test(fit.overall)}. "
        lines.append(f"{overall}AIC {fit.aic:.1f}, BIC {fit.bic:.1f}.")
    return lines


def rows_used(moments: Moments) -> str:
    return rows_sentence(moments.design, moments.sums)


def rows_sentence(design: Design, sums: Sums) -> str:
    weighted = "" if design.weights is None else f", weighted by {quoted(design.weights)}"
    if not sums.dropped:
        return f"Used all {sums.rows:,} rows{weighted}." if sums.rows > 1 else f"Used 1 row{weighted}."
    total, causes = sums.rows + sums.dropped, why_dropped(design, sums)
    return f"Used {sums.rows:,} of {total:,} rows{weighted}. Dropped {sums.dropped:,}: {causes}."


def contrasted_factors(design: Design) -> list[int]:
    parts = (part for term in design.terms for part in term.parts)
    return sorted({part.factor for part in parts if isinstance(part, Coded) and not part.full})


def reference_levels(layout: Layout) -> list[str]:
    design = layout.design
    references = [
        f"{design.factors[factor].column.name} = {layout.levels[factor][0]}"
        for factor in contrasted_factors(design)
        if len(layout.levels[factor]) > 1
    ]
    return [f"[T.level] is the difference from {listed(references, most=20)}."] if references else []


def cautions(fit: Fit) -> list[str]:
    """What a reader must know before using the estimates."""
    notes = [*_about_errors(fit), *_about_columns(fit)]
    if not fit.df_resid:
        notes.append(
            "There are only as many rows as estimates, so the fit is exact and has no standard errors."
        )
    elif not fit.total_norm:
        notes.append(f"{quoted(fit.design.response_label)} never varies, so R² is undefined.")
    elif not fit.solution.residual_norm:
        notes.append("The fit is exact. Check that the response is not computed from the predictors.")
    if fit.digits < PROMISED_DIGITS:
        notes.append(f"Trust only about {counted(fit.digits, 'digit')} of the estimates and standard errors.")
    return notes


def _about_errors(fit: Fit) -> list[str]:
    sandwich = fit.sandwich
    if sandwich is None:
        return []
    if sandwich.cluster is not None:
        return [
            f"Standard errors are clustered by {quoted(sandwich.cluster)}: {sandwich.clusters:,} clusters, "
            f"so tests have {counted(fit.df_tests, 'degree')} of freedom."
        ]
    notes = [f"Standard errors are {sandwich.kind}, which allows for unequal variance."]
    if undefined := [
        fit.layout.names[index] for index in np.flatnonzero(np.isnan(fit.se) & fit.solution.kept)
    ]:
        notes.append(
            f"{sandwich.kind} is undefined for {listed(undefined)}: one row decides it (leverage 1)."
        )
    return notes


def _about_columns(fit: Fit) -> list[str]:
    notes = [
        f"{quoted(factor.column.name)} is {quoted(levels[0])} in every row used, so it explains nothing."
        for factor, levels in zip(fit.design.factors, fit.layout.levels, strict=True)
        if len(levels) == 1
    ]
    exact = exact_relations(fit)
    if exact and not fit.df_resid:
        return [
            *notes,
            f"There are too few rows to estimate {listed(relation.column for relation in exact)}.",
        ]
    for relation in exact[:_MOST_RELATIONS]:
        is_empty = not relation.terms and not relation.constant
        reason = "it is zero in every row used" if is_empty else f"{relation.column} = {_sum(relation)}"
        notes.append(f"{relation.column} is aliased, and has no estimate of its own: {reason}.")
    if rest := exact[_MOST_RELATIONS:]:
        notes.append(f"Also aliased: {listed(relation.column for relation in rest)}.")
    for relation in near_relations(fit)[:_MOST_RELATIONS]:
        notes.append(
            f"{relation.column} is nearly {_sum(relation)} (R² {share(1 - relation.unexplained)}), "
            "so their separate estimates are unstable."
        )
    return notes


def _sum(relation: Relation) -> str:
    text, rest = linear_sum(relation.constant, relation.terms[:_MOST_TERMS]), relation.terms[_MOST_TERMS:]
    return f"{text} + {counted(len(rest), 'more term')}" if rest else text


def equation(layout: Layout, coef: Floats, digits: int) -> str:
    design, first = layout.design, int(layout.design.intercept)
    terms = [
        (name, weight) for name, weight in zip(layout.names, coef, strict=True) if not math.isnan(weight)
    ]
    offsets = [(f"offset({spell(node, backticks=False)})", 1.0) for node in design.formula.offsets]
    return (
        f"{design.response_label} = {linear_sum(coef[0] if first else 0.0, terms[first:] + offsets, digits)}"
    )
