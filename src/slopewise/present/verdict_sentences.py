"""The verdicts as sentences that a reader can act on without knowing statistics."""

import numpy as np

from slopewise.errors import counted, listed
from slopewise.inference.fit import Fit
from slopewise.present.summary import explained_part
from slopewise.relevance.evidence import ALPHA
from slopewise.relevance.findings import Findings, Group
from slopewise.relevance.verdicts import Verdict

_MOST_NAMES = 10
_MOST_SETS = 5
_MODEST = 0.3  # A partial correlation that leaves over nine tenths of the residual variance.


def percent(part: float) -> str:
    """A part of the variation, which reads as all or none only if it is."""
    if 0.9995 <= part < 1 - 1e-15:
        return "over 99.9%"
    return "under 0.1%" if 0 < part < 0.0005 else f"{part:.1%}"


def points(part: float) -> str:
    """A change in R², in percentage points."""
    return "under 0.01 points" if part < 0.00005 else f"{100 * part:.{2 if part < 0.01 else 1}f} points"


def headlines(findings: Findings) -> list[str]:
    """How much the terms explain, and then a few sentences for each verdict that occurs."""
    if findings.fit.df_resid < 1:
        return _too_few_rows(findings)
    parts = (_matters, _redundant, _weak, _inconclusive, _unrelated, _constant)
    return [_overall(findings), *(sentence for part in parts for sentence in part(findings))]


class _Subject:
    """Some terms, with the words that agree with their number."""

    def __init__(self, findings: Findings, terms: list[int]) -> None:
        self.terms, self._names = terms, listed(findings.labels(terms), _MOST_NAMES)
        singular, plural = ("is", "it", "it", "its", "s"), ("are", "they", "them", "their", "")
        self.are, self.they, self.them, self.their, self.s = singular if len(terms) == 1 else plural

    def __str__(self) -> str:
        return self._names

    def __len__(self) -> int:
        return len(self.terms)


def _too_few_rows(findings: Findings) -> list[str]:
    fit, sizes = findings.fit, np.nan_to_num(np.abs(findings.columns["r"])).round(9)
    strongest = _Subject(findings, sorted(findings.ranking, key=lambda term: -sizes[term])[:5])
    return [
        f"With {counted(fit.nobs, 'row')} for {counted(len(fit.layout.columns), 'estimate')}, this formula "
        f"would fit any {fit.design.response_label} exactly, so the data cannot tell which terms matter.",
        "Use fewer terms or more rows, or fit a lasso (fit_penalized). Taken one at a time, the most "
        f"correlated {strongest.are} {strongest}.",
    ]


def _overall(findings: Findings) -> str:
    fit, terms = findings.fit, _Subject(findings, findings.ranking)
    subject = f"{terms} explains" if len(terms) == 1 else f"Together, the {len(terms):,} terms explain"
    response = explained_part(fit)
    if findings.is_exact:
        return f"{subject} {response} exactly. Check that it is not computed from {terms.them}."
    is_chance = fit.r2 >= 0.0005 and Fit(fit.moments, fit.solution).overall.p >= ALPHA
    chance = ", which is no more than chance could give" if is_chance else ""
    return f"{subject} {percent(fit.r2)} of the variation in {response} (R²){chance}."


def _matters(findings: Findings) -> list[str]:
    terms, response = _Subject(findings, findings.having(Verdict.MATTERS)), findings.fit.design.response_label
    has_others = len(findings.verdicts) > 1
    if not terms:
        return ["No single term is shown to be indispensable."] if findings.groups else []
    opening = "matters: it" if len(terms) == 1 else "matter, largest share first: each"
    ending = " that no other term does" if has_others else ""
    sentences = [f"{terms} {opening} tells you something about {response}{ending}."]
    signed = [term for term in terms.terms if findings.has_one_slope(term)]
    moves = [
        f"{verb} with {moving}"
        for verb, sign in (("rises", 1), ("falls", -1))
        if (moving := _Subject(findings, [k for k in signed if sign * findings.columns["std_coef"][k] > 0]))
    ]
    if moves:
        sentences.append(f"{'With the others held fixed, ' * has_others}{response} {', and '.join(moves)}.")
    if flipped := _Subject(findings, [term for term in signed if findings.is_reversed[term]]):
        sentences.append(f"Taken alone, {flipped} point{flipped.s} the other way.")
    return [" ".join(sentences)]


def _redundant(findings: Findings) -> list[str]:
    sentences = [_about_set(findings, group) for group in findings.groups[:_MOST_SETS]]
    if rest := findings.groups[_MOST_SETS:]:
        spare = [k for group in rest for k in group.terms if findings.verdicts[k] is Verdict.REDUNDANT]
        sentences.append(f"Also redundant, in {counted(len(rest), 'more set')}: {_Subject(findings, spare)}.")
    return sentences


def _about_set(findings: Findings, group: Group) -> str:
    spare = _Subject(findings, [k for k in group.terms if findings.verdicts[k] is Verdict.REDUNDANT])
    keep = _Subject(findings, [term for term in spare.terms if term in group.keep])
    drop = _Subject(findings, [term for term in spare.terms if term not in group.keep])
    reason = "they stand in for one another"
    if needed := findings.labels([term for term in group.terms if term not in spare.terms]):
        sources = listed(needed + ["one another"] * bool(keep and len(spare) > 1), _MOST_NAMES)
        reason = f"what {spare.they} say{spare.s} is already in {sources}"
    if not keep:
        action = f"Drop {drop.them}."
    elif drop:
        action = f"They cannot all go: keep {keep}, and drop {drop}."
    else:
        action = f"The formula still needs {keep.them}."
    response = findings.fit.design.response_label
    return f"{spare} {spare.are} redundant: related to {response}, but {reason}. {action}"


def _weak(findings: Findings) -> list[str]:
    if not (terms := _Subject(findings, findings.having(Verdict.WEAK))):
        return []
    return [
        f"{terms} {terms.are} weak: what {terms.they} add{terms.s} is real but slight (a partial correlation "
        f"under {findings.small:g})."
    ]


def _inconclusive(findings: Findings) -> list[str]:
    if not (terms := _Subject(findings, findings.having(Verdict.INCONCLUSIVE))):
        return []
    clusters = findings.fit.sandwich.clusters if findings.fit.sandwich else 0
    amount = counted(clusters, "cluster") if clusters else counted(findings.fit.nobs, "row")
    opening = f"{terms} {terms.are} inconclusive: {amount} are too few to tell whether {terms.they}"
    if findings.is_exact and not findings.columns["unique_r2"][terms.terms].any():
        each = "It" if len(terms) == 1 else "Each"
        return [f"{opening} {terms.are} related at all. {each} adds nothing to the other terms."]
    sentences = [f"{opening} matter{terms.s}."]
    if fragile := _Subject(findings, [term for term in terms.terms if term in findings.fragile]):
        which = terms.they.capitalize() if len(fragile) == len(terms) else fragile
        allowing = "the clusters" if clusters else "unequal variance"
        sentences.append(f"{which} would pass the usual test, but not one that allows for {allowing}.")
    if findings.undecided_matter:
        sentences.append("Together they do add something, so do not drop them all.")
    elif all(_reach(findings, term) < _MODEST for term in terms.terms):
        sentences.append(f"At most {terms.they} add{terms.s} a little.")
    return [" ".join(sentences)]


def _unrelated(findings: Findings) -> list[str]:
    unrelated = [term for term in findings.having(Verdict.UNRELATED) if not _is_idle(findings, term)]
    response = findings.fit.design.response_label
    if not (terms := _Subject(findings, unrelated)):
        return []
    sentences = [
        f"{terms} {terms.are} unrelated: any linear link to {response} is negligible, alone or beside the "
        "other terms."
    ]
    if stay := _Subject(findings, [term for term in unrelated if term in findings.kept]):
        which = stay.them if len(stay) == len(terms) else stay
        sentences.append(f"Keep {which} all the same: in combination, {stay.they} still count{stay.s}.")
    if len(stay) < len(terms):
        sentences.append(f"Drop {'the rest' if stay else terms.them}, unless you expect a curve.")
    return [" ".join(sentences)]


def _is_idle(findings: Findings, term: int) -> bool:
    return term in findings.constant and term not in findings.kept


def _constant(findings: Findings) -> list[str]:
    idle = [term for term in findings.having(Verdict.UNRELATED) if _is_idle(findings, term)]
    if not (terms := _Subject(findings, idle)):
        return []
    return [
        f"{terms} {terms.are} unrelated only for want of any variation of {terms.their} own in these rows. "
        f"Drop {terms.them}."
    ]


def _reach(findings: Findings, term: int) -> float:
    """The largest partial correlation, of either sign, that a term's interval allows."""
    return float(np.maximum(-findings.columns["lower"][term], findings.columns["upper"][term]))
