"""The verdicts as sentences that a reader can act on without knowing statistics."""

import math

from slopewise.errors import counted, listed
from slopewise.inference.fit import Fit
from slopewise.relevance.evidence import ALPHA
from slopewise.relevance.findings import Findings
from slopewise.relevance.verdicts import Verdict

_MOST_NAMES = 10
_MOST_SETS = 5


def percent(part: float) -> str:
    """A part of the variation, which reads as all or none only if it is."""
    if 0.9995 <= part < 1 - 1e-15:
        return "over 99.9%"
    return "under 0.1%" if 0 < part < 0.0005 else f"{part:.1%}"


def points(part: float) -> str:
    """A change in R²."""
    return "under 0.01 points" if part < 0.00005 else f"{100 * part:.{2 if part < 0.01 else 1}f} points"


def headlines(findings: Findings) -> list[str]:
    """How much the terms explain, and then a sentence or two for each verdict that occurs."""
    if findings.fit.df_resid < 1:
        return _too_few_rows(findings)
    parts = (_matters, _redundant, _weak, _inconclusive, _unrelated)
    return [_overall(findings), *(sentence for part in parts for sentence in part(findings))]


def _names(findings: Findings, terms: list[int]) -> str:
    return listed(findings.labels(terms), _MOST_NAMES)


def _agreeing(terms: list[int], one: str, several: str) -> str:
    return one if len(terms) == 1 else several


def _too_few_rows(findings: Findings) -> list[str]:
    fit = findings.fit
    strongest = sorted(
        findings.ranking, key=lambda k: -abs(findings.columns["r"][k]) if k not in findings.constant else 0
    )
    return [
        f"With {counted(fit.nobs, 'row')} for {counted(len(fit.layout.columns), 'estimate')}, these terms would "
        f"fit any {fit.design.response_label} exactly, so the data cannot tell which of them matter.",
        "Use fewer terms or more rows, or fit a lasso (fit_penalized). Taken one at a time, the most "
        f"correlated {_agreeing(strongest, 'is', 'are')} {_names(findings, strongest[:5])}.",
    ]


def _overall(findings: Findings) -> str:
    fit, terms = findings.fit, findings.ranking
    subject = _agreeing(
        terms, f"{_names(findings, terms)} explains", f"Together, the {len(terms):,} terms explain"
    )
    response = fit.design.response_label + (", less the offset" if fit.design.formula.offsets else "")
    if findings.is_exact:
        return f"{subject} {response} exactly. Check that it is not computed from {_agreeing(terms, 'it', 'them')}."
    by_chance = Fit(fit.moments, fit.solution).overall.p >= ALPHA and fit.r2 >= 0.0005
    chance = ", which is no more than chance could give" if by_chance else ""
    return f"{subject} {percent(fit.r2)} of the variation in {response} (R²){chance}."


def _matters(findings: Findings) -> list[str]:
    terms = findings.having(Verdict.MATTERS)
    if not terms:
        has_sets = findings.groups and not findings.having(Verdict.INCONCLUSIVE)
        return ["No single term is indispensable." if has_sets else "No term is shown to matter by itself."]
    response, several = findings.fit.design.response_label, len(terms) > 1
    sentence = f"{_names(findings, terms)} {'matter, in that order: each' if several else 'matters: it'} tells you something about {response}"
    sentences = [sentence + (" that no other term does." if len(findings.verdicts) > 1 else ".")]
    signed = [k for k in terms if findings.is_plain(k) and not math.isnan(findings.columns["std_coef"][k])]
    moves = [
        f"{verb} with {_names(findings, moving)}"
        for verb, sign in (("rises", 1), ("falls", -1))
        if (moving := [k for k in signed if sign * findings.columns["std_coef"][k] > 0])
    ]
    if moves:
        opening = "With the others held fixed, " if len(findings.verdicts) > 1 else ""
        sentences.append(f"{opening}{response} {', and '.join(moves)}.")
    if flipped := [k for k in signed if findings.is_reversed[k]]:
        sentences.append(
            f"Taken alone, {_names(findings, flipped)} {_agreeing(flipped, 'points', 'point')} the other way."
        )
    return [" ".join(sentences)]


def _redundant(findings: Findings) -> list[str]:
    sentences = []
    for group in findings.groups[:_MOST_SETS]:
        spare = [term for term in group.terms if findings.verdicts[term] is Verdict.REDUNDANT]
        needed = [term for term in group.terms if term not in spare]
        keep, drop = [k for k in spare if k in group.keep], [k for k in spare if k not in group.keep]
        be, response = _agreeing(spare, "is", "are"), findings.fit.design.response_label
        if needed:
            sources = listed(
                findings.labels(needed) + ["one another"] * bool(keep and len(spare) > 1), _MOST_NAMES
            )
            reason = f"related to {response}, but what {_agreeing(spare, 'it says', 'they say')} is already in {sources}"
        else:
            reason = f"related to {response}, but they stand in for one another"
        if not keep:
            action = f"Drop {_agreeing(drop, 'it', 'them')}."
        elif drop:
            action = f"They cannot all go: keep {_names(findings, keep)}, and drop {_names(findings, drop)}."
        else:
            action = f"The smaller formula still needs {_agreeing(keep, 'it', 'them')}."
        sentences.append(f"{_names(findings, spare)} {be} redundant: {reason}. {action}")
    if rest := findings.groups[_MOST_SETS:]:
        sentences.append(
            f"There {'is' if len(rest) == 1 else 'are'} {counted(len(rest), 'more redundant set')}."
        )
    return sentences


def _weak(findings: Findings) -> list[str]:
    if not (terms := findings.having(Verdict.WEAK)):
        return []
    return [
        f"{_names(findings, terms)} {_agreeing(terms, 'is weak: its effect is', 'are weak: their effects are')} "
        f"real but small (partial correlation under {findings.small:g})."
    ]


def _inconclusive(findings: Findings) -> list[str]:
    if not (terms := findings.having(Verdict.INCONCLUSIVE)):
        return []
    sandwich, they = findings.fit.sandwich, _agreeing(terms, "it matters", "they matter")
    clusters = sandwich.clusters if sandwich else 0
    amount = counted(clusters, "cluster") if clusters else counted(findings.fit.nobs, "row")
    sentence = (
        f"{_names(findings, terms)} {_agreeing(terms, 'is', 'are')} inconclusive: {amount} are too few to tell "
        f"whether {they}."
    )
    if fragile := [term for term in terms if term in findings.fragile]:
        allowing = "the clusters" if clusters else "unequal variance"
        which = _agreeing(terms, "It", "They") if fragile == terms else _names(findings, fragile)
        sentence += f" {which} would pass the usual test, but not one that allows for {allowing}."
    if findings.undecided and findings.undecided.p < ALPHA:
        sentence += " Together they do add something, so do not drop them all."
    return [sentence]


def _unrelated(findings: Findings) -> list[str]:
    if not (terms := findings.having(Verdict.UNRELATED)):
        return []
    stay = [term for term in terms if term in findings.kept]
    action = f"Drop {_agreeing(terms, 'it', 'them')}, unless you expect a curve."
    if stay:
        action = f"The other terms still need {_names(findings, stay)} in the formula."
    response = findings.fit.design.response_label
    return [
        f"{_names(findings, terms)} {_agreeing(terms, 'is', 'are')} unrelated: any linear link to {response} is "
        f"negligible, alone or beside the other terms. {action}"
    ]
