"""What `explain` found, in words and tables. The advice comes first, and the evidence after it."""

import math
from collections.abc import Sequence

from slopewise.errors import counted, listed, quoted
from slopewise.present.correlations import correlation, interval
from slopewise.present.document import Bullets, Code, Document, Grid, Heading, Paragraph, number, p_value
from slopewise.present.equations import linear_sum
from slopewise.present.summary import describe_test, rows_used, share
from slopewise.present.verdict_sentences import headlines, percent, points
from slopewise.relevance.findings import Findings, Group
from slopewise.relevance.relations import Equation

_MOST_ROWS = 60
_MOST_SETS = 10
_MOST_EQUATIONS = 6
_MOST_WEIGHTS = 8
_LOOSE = 0.5


def explanation(findings: Findings, notes: Sequence[str]) -> Document:
    lead, *advice = headlines(findings)
    return [
        Heading(f"Which predictors matter: {findings.fit.design.formula.one_line}"),
        Paragraph(lead),
        Bullets(advice),
        *_suggestion(findings),
        *_tables(findings),
        *_sets(findings),
        Heading("Notes"),
        Bullets(notes),
    ]


def _suggestion(findings: Findings) -> Document:
    count, kept, r2 = len(findings.verdicts), len(findings.kept), findings.fit.r2
    if kept == count:
        return []
    lost = findings.r2_lost
    cost = (
        f"gives up {points(lost)} of R², leaving {percent(max(0.0, r2 - lost))}" if lost else "loses nothing"
    )
    cost += " on these rows" * bool(findings.fit.moments.sums.dropped)  # It may be able to use more.
    return [
        Paragraph(f"This smaller formula, with {kept:,} of {counted(count, 'term')}, {cost}:"),
        Code(findings.suggested_formula),
    ]


def _tables(findings: Findings) -> Document:
    shown = findings.ranking[:_MOST_ROWS]
    rows = [{name: values[term] for name, values in findings.columns.items()} for term in shown]
    verdicts = [
        [
            row["term"],
            row["verdict"],
            f"{row['share']:.1%}",
            f"{row['unique_r2']:.1%}",
            correlation(row["r"]),
            _size(row["std_coef"]),
        ]
        for row in rows
    ]
    evidence = [
        [
            row["term"],
            correlation(row["partial_r"]),
            interval(row["lower"], row["upper"]),
            p_value(row["p_adjusted"]),
            _vif(row["vif"]),
        ]
        for row in rows
    ]
    rest = len(findings.ranking) - len(shown)
    more = f" The {counted(rest, 'term')} with the least share: see .table or --json." if rest else ""
    return [
        Grid(["term", "verdict", "share", "unique R²", "r", "std coef"], verdicts, "<<>>>>"),
        Paragraph(
            "share: the term's fair part of R², with overlaps split. unique R²: what is lost by dropping it "
            "alone. r: its correlation with the response. std coef: the standard deviations by which the "
            f"response moves for one of the term's, with the others held fixed.{more}"
        ),
        Grid(
            ["term", "partial r", f"{100 * findings.level:g}% interval", "adjusted p", "VIF"],
            evidence,
            "<>>>>",
        ),
        Paragraph(
            "partial r: the correlation that is left once the other terms are allowed for. VIF: how many "
            "times their overlap inflates the variance of the term's estimate."
        ),
    ]


def _size(value: float) -> str:
    return number(value, 3) if not abs(value) < 100 else f"{value:z.2f}"


def _vif(value: float) -> str:
    return f"{value:.1f}" if value < 100 else number(value, 3)


def equation_text(equation: Equation) -> str:
    """Such as 'total = a + b'. f(g) stands for a value that depends on a term of many columns."""
    rest = equation.weights[_MOST_WEIGHTS:]
    parts = [f"f({', '.join(equation.unwritten)})"] * bool(equation.unwritten)
    if equation.weights:
        written = linear_sum(equation.constant, equation.weights[:_MOST_WEIGHTS], equation.digits)
        parts = [written, *parts, *[counted(len(rest), "more term")] * bool(rest)]
    return f"{equation.subject} {'≈' if equation.unexplained else '='} {' + '.join(parts)}"


def _sets(findings: Findings) -> Document:
    document: Document = []
    for place, group in enumerate(findings.groups[:_MOST_SETS], 1):
        title = "Redundant set" if len(findings.groups) == 1 else f"Redundant set {place}"
        document += [
            Heading(f"{title}: {listed(findings.labels(group.terms), 12)}"),
            Bullets(_about(findings, group)),
        ]
    if rest := findings.groups[_MOST_SETS:]:
        document.append(Paragraph(f"For {counted(len(rest), 'more set')}, see .redundant_sets or --json."))
    return document


def _about(findings: Findings, group: Group) -> list[str]:
    drop = listed(findings.labels([term for term in group.terms if term not in group.keep]), 12)
    if not group.keep:
        advice = "All can go: terms outside the set cover them too."
    elif drop:
        advice = f"Keep {listed(findings.labels(group.keep), 12)}. Drop {drop}."
    else:
        advice = "Keep all of them: an interaction needs them, or the terms that were dropped covered them."
    test = "" if math.isnan(group.test.p) or not group.test.df else f": {describe_test(group.test)}"
    lines = [advice, f"Together they add {points(group.unique_r2)} of R² to the other terms{test}."]
    for equation in group.equations[:_MOST_EQUATIONS]:
        quality = f"R² {share(1 - equation.unexplained)}" if equation.unexplained else "exactly"
        quality = f"loosely: {quality}" if equation.unexplained > _LOOSE else quality
        lines.append(f"{equation_text(equation)} ({quality})")
    if rest := group.equations[_MOST_EQUATIONS:]:
        lines.append(f"For {counted(len(rest), 'more relation')}, see .redundant_sets or --json.")
    return lines


def method_notes(findings: Findings) -> list[str]:
    """How the verdicts were reached, and where the method had to bend."""
    fit, notes = findings.fit, [rows_used(findings.fit.moments)]
    unchecked = listed(findings.labels(findings.unchecked))
    count = len(findings.verdicts)
    adjusted = f"p is adjusted for {count:,} tests (Holm), and" if count > 1 else "p"
    larger = f"{adjusted} is the larger of the classical value and one that allows for"
    if fit.sandwich and fit.sandwich.cluster is not None:
        clusters = f"{fit.sandwich.clusters:,} clusters of {quoted(fit.sandwich.cluster)}"
        notes.append(
            f"{larger} the {clusters} (a jackknife). The intervals and joint tests allow for them too."
        )
        if unchecked:
            notes.append(f"The clusters are too few, or too like the term itself, to test {unchecked}.")
    elif fit.sandwich:
        notes.append(f"{larger} unequal variance (HC3).")
        if unchecked:
            notes.append(f"Only the classical test was used for {unchecked}: some rows are fitted exactly.")
    if findings.constant:
        notes.append(
            f"No variation of its own in the rows used: {listed(findings.labels(findings.constant))}."
        )
    if any(len(columns) > 1 for columns in fit.layout.term_columns):
        notes.append(
            "A term of several columns, such as a factor, has no sign or std coef. Its VIF is generalised: "
            "one figure for all its columns together, which grows with their number."
        )
    if findings.has_interactions:
        notes.append(
            "An interaction is judged by what it adds to its parts, and they are judged without it. They "
            "stay in the formula for as long as it does."
        )
    if findings.sampled_orders:
        error = 100 * findings.columns["share_se"].max()
        notes.append(
            f"Shares are estimated from {findings.sampled_orders:,} orders of the terms, with standard "
            f"errors of up to {number(error, 2)} percentage points."
        )
    return [*notes, "Verdicts are about linear association among these terms, and do not show cause."]
