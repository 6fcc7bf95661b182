"""All that `explain` finds out about a fit's terms."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import nullcontext
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from slopewise.design.formula import names_in
from slopewise.design.frame import Mask
from slopewise.design.terms import Numeric
from slopewise.inference.distributions import critical_t
from slopewise.inference.fit import Fit, FTest
from slopewise.inference.hypotheses import term_test
from slopewise.moments.narrowing import formula_of
from slopewise.relevance.evidence import ALPHA
from slopewise.relevance.partners import redundant_sets, worth_keeping
from slopewise.relevance.relations import Equation, Relations
from slopewise.relevance.shares import shapley_shares
from slopewise.relevance.space import Space, Terms
from slopewise.relevance.steps import Within
from slopewise.relevance.verdicts import Judgement, Verdict, judge, reaches
from slopewise.sources.base import Floats
from slopewise.sources.parallel import one_blas_thread

if TYPE_CHECKING:
    from slopewise.inference.jackknife import Jackknife

_THREADS_HINDER = range(50, 800)  # Columns; BLAS would share out products that are too small to gain by it.
_MOST_EQUATIONS = 20

_Test = Callable[[Terms], FTest]


class Group(NamedTuple):
    """A redundant set. Terms are given by their places in the formula, with the largest share first."""

    terms: list[int]
    keep: list[int]
    test: FTest
    unique_r2: float
    equations: list[Equation]


@dataclass(frozen=True, eq=False)
class Findings:
    fit: Fit  # With the covariance of the robust check, unless the fit is exact.
    small: float
    level: float
    verdicts: list[Verdict]
    columns: dict[str, Any]  # The table, in the formula's order.
    ranking: list[int]  # The terms by falling share.
    groups: list[Group]
    kept: list[int]  # The terms of the suggested formula.
    r2_lost: float  # By that formula.
    sampled_orders: int  # 0 if the shares are exact.
    is_exact: bool  # The terms determine the response.
    has_interactions: bool
    is_reversed: Mask  # Terms whose correlation is significant, and opposite in sign to their coefficient.
    constant: list[int]  # Terms that never vary, or add nothing to their margins.
    unchecked: list[int]  # Terms for which the robust test is undefined.
    fragile: list[int]  # Terms that only the classical test finds significant.
    undecided_matter: bool  # The inconclusive terms are significant together.

    @property
    def suggested_formula(self) -> str:
        return formula_of(self.fit.design, self.kept)

    def having(self, verdict: Verdict) -> list[int]:
        return [term for term in self.ranking if self.verdicts[term] is verdict]

    def has_one_slope(self, term: int) -> bool:
        """Whether the response can be said to rise or fall with a term: a number that no other term uses."""
        terms = self.fit.design.terms
        (first, *rest), names = terms[term].parts, set(names_in(*terms[term].variables))
        others = names_in(*(node for other in terms if other is not terms[term] for node in other.variables))
        return not rest and isinstance(first, Numeric) and len(first.names) == 1 and names.isdisjoint(others)

    def labels(self, terms: list[int]) -> list[str]:
        return [self.fit.design.terms[term].label for term in terms]


def find(fit: Fit, clustered: Jackknife | None, small: float, level: float) -> Findings:
    """`fit` has an intercept. Significance must also hold under its covariance, or else by the jackknife."""
    with one_blas_thread if len(fit.layout.columns) in _THREADS_HINDER else nullcontext():
        return _find(fit, clustered, small, level)


def _find(fit: Fit, clustered: Jackknife | None, small: float, level: float) -> Findings:
    space = Space.of(fit)
    if space.floor:  # Residuals that are only rounding say nothing about variance.
        fit, clustered = replace(fit, sandwich=None), None

    def robust(terms: Terms) -> FTest:
        without = space.containing_any(terms)
        return clustered.test(terms, without) if clustered else term_test(fit, terms, without)[0]

    count = len(space.columns)
    robust_p = np.array([robust(Terms([term])).p if fit.sandwich else np.nan for term in range(count)])
    judgement = judge(space, robust_p, small, clustered)
    last, shares = judgement.last, shapley_shares(space)

    wider: Floats | float = 1.0
    if clustered:
        wider = np.where(np.isnan(robust_p), np.nan, reaches(clustered, judgement.unique, level))
        wider /= critical_t(level, np.inf)
    columns: dict[str, Any] = {
        "term": list(space.labels),
        "verdict": [str(verdict) for verdict in judgement.verdicts],
    }
    columns |= _measures(judgement, *last.interval(level, wider))
    columns |= {"share": shares.values, "share_se": shares.errors}

    ranking = sorted(
        range(count), key=lambda term: (-round(float(shares.values[term]), 10), space.labels[term])
    )
    kept, undecided = worth_keeping(judgement), Terms(judgement.having(Verdict.INCONCLUSIVE))
    is_testable = (last.rank > 0) & (last.df > 0) & bool(fit.sandwich)
    return Findings(
        fit=fit,
        small=small,
        level=level,
        verdicts=judgement.verdicts,
        columns=columns,
        ranking=ranking,
        groups=_groups(fit, judgement, kept, ranking, robust if clustered else None),
        kept=sorted(kept),
        r2_lost=float(judgement.whole.dropping(space.everything - kept).gain[0]),
        sampled_orders=shares.orders,
        is_exact=bool(space.floor),
        is_reversed=(columns["r"] * columns["std_coef"] < 0) & (judgement.alone.p < ALPHA),
        has_interactions=any(space.margins),
        constant=np.flatnonzero(judgement.alone.rank == 0).tolist(),
        unchecked=np.flatnonzero(is_testable & np.isnan(robust_p)).tolist(),
        fragile=[term for term in ranking if judgement.is_fragile[term]],
        undecided_matter=len(undecided) > 1
        and _are_significant(judgement, undecided, robust, bool(clustered)),
    )


def _measures(judgement: Judgement, lower: Floats, upper: Floats) -> dict[str, Any]:
    """A term of several columns has no direction, so its correlations are sizes and it has no coefficient."""
    space, last = judgement.space, judgement.last
    response = space.vectors[-1]
    signs, partial_signs = np.ones((2, len(space.columns)))
    coefficients, vifs = np.full((2, len(space.columns)), np.nan)
    for term, (own, unique) in enumerate(zip(judgement.own, judgement.unique, strict=True)):
        if not len(own):
            continue
        if len(unique) < len(own):
            vifs[term] = np.inf
        else:
            with np.errstate(over="ignore"):
                vifs[term] = max(1.0, np.exp(-2 * np.linalg.slogdet(unique @ own.T).logabsdet))
        if space.widths[term] == 1:
            signs[term] = np.copysign(1.0, own[0] @ response)
            if len(unique):
                coefficients[term] = (unique[0] @ response) / (unique[0] @ own[0]) * bool(last.before[term])
                partial_signs[term] = np.copysign(1.0, coefficients[term])
    # What is left of a factor may be one direction, which still has no sign.
    lower = np.where(space.widths > 1, np.maximum(lower, 0.0), lower)
    return {
        "r": signs * judgement.alone.correlation,
        "partial_r": partial_signs * last.correlation,
        "lower": np.where(partial_signs < 0, -upper, lower),
        "upper": np.where(partial_signs < 0, -lower, upper),
        "std_coef": coefficients,
        "unique_r2": last.gain,
        "p_adjusted": judgement.p,
        "vif": vifs,
        "df": last.rank,
    }


def _groups(
    fit: Fit, judgement: Judgement, kept: Terms, ranking: list[int], clustered: _Test | None
) -> list[Group]:
    if not (sets := redundant_sets(judgement)):
        return []
    relations, groups = Relations(fit, judgement.space), []
    redundant = Terms(judgement.having(Verdict.REDUNDANT))
    for members in sets:
        terms = [term for term in ranking if term in members]
        subjects = (members & redundant) - kept or members & redundant
        equations = relations.among(members, [k for k in terms if k in subjects][:_MOST_EQUATIONS], kept)
        keep = [term for term in terms if term in kept]
        classical, gain = _joint_test(judgement, members)
        groups.append(Group(terms, keep, clustered(members) if clustered else classical, gain, equations))
    return sorted(groups, key=lambda group: [ranking.index(term) for term in group.terms])


def _are_significant(judgement: Judgement, terms: Terms, robust: _Test, is_clustered: bool) -> bool:
    """Together, and by both tests. The level is strict, because the same data chose the terms."""
    p = robust(terms).p
    return _joint_test(judgement, terms)[0].p < ALPHA / 5 and (
        p < ALPHA / 5 or (np.isnan(p) and not is_clustered)
    )


def _joint_test(judgement: Judgement, members: Terms) -> tuple[FTest, float]:
    """The test of some terms together, given all that do not contain them, and the R² that they add."""
    space = judgement.space
    containing = space.containing_any(members)
    test = (Within(space, space.everything - containing) if containing else judgement.whole).dropping(members)
    return FTest(float(test.f[0]), int(test.rank[0]), int(test.df[0]), float(test.p[0])), float(test.gain[0])
