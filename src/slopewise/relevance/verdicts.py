"""One verdict for each term, from its tests alone, given all the others and given the core.

A test is *small* if the bound on its partial correlation is under a threshold, *significant* if it passes
Holm's method, and *clear* if it is significant and not small. The *core* is the terms that are clear alone
or given all the others. A term is *related* if it is clear alone, or else clear given the core, which is
then its *base*. With clusters, a term is unrelated only if its bounds stay small when widened for them.
"""

from __future__ import annotations

import enum
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from slopewise.design.frame import Mask
from slopewise.relevance.evidence import ALPHA, Evidence, holm
from slopewise.relevance.space import Space, Terms
from slopewise.relevance.steps import Given, Within
from slopewise.sources.base import Floats

if TYPE_CHECKING:
    from slopewise.inference.jackknife import Jackknife


class Verdict(enum.StrEnum):
    MATTERS = "matters"
    REDUNDANT = "redundant"
    WEAK = "weak"
    INCONCLUSIVE = "inconclusive"
    UNRELATED = "unrelated"


@dataclass(frozen=True, eq=False)
class Judgement:
    """Sequences have one place for each term."""

    space: Space
    small: float
    whole: Within  # The model with every term.
    verdicts: list[Verdict]
    alone: Evidence  # An interaction is never quite alone: it is tested given its margins.
    last: Evidence  # Given all the others.
    p: Floats  # Holm's, given all the others: the larger of the classical and the robust.
    is_fragile: Mask  # Significant by the classical test only.
    bases: list[Terms]
    base_gains: Floats
    own: list[Floats]  # The directions that a term adds when alone.
    unique: list[Floats]  # Those that it adds to all the others.

    def having(self, *verdicts: Verdict) -> list[int]:
        return [term for term, verdict in enumerate(self.verdicts) if verdict in verdicts]


def judge(space: Space, robust_p: Floats, small: float, clustered: Jackknife | None) -> Judgement:
    """`robust_p` is given all the others. Unless it is clustered, the classical test stands in for a NaN."""
    count, parts = len(space.columns), []
    own: dict[int, Floats] = {}
    unique: dict[int, Floats] = {}
    for margins, terms in _grouped(range(count), space.margins.__getitem__):
        given = Given.of(space, margins)
        parts.append((terms, given.adding_each(terms)))
        own |= {term: given.directions([term]) for term in terms}
    alone, parts, whole = Evidence.gathered(count, parts), [], Within(space, space.everything)
    for containing, terms in _grouped(range(count), space.containing.__getitem__):
        model = Within(space, space.everything - containing) if containing else whole
        parts.append((terms, model.dropping_each(terms)))
        unique |= {term: model.directions(term) for term in terms}
    last = Evidence.gathered(count, parts)

    falls_back = np.isnan(robust_p) & ((clustered is None) | (last.rank == 0))
    classical = holm(last.p)
    p = np.maximum(classical, holm(np.where(falls_back, last.p, robust_p)))
    clear_alone = (holm(alone.p) < ALPHA) & (alone.bound >= small)
    clear_last = (p < ALPHA) & (last.bound >= small)
    core = space.with_margins(np.flatnonzero(clear_alone | clear_last).tolist())
    outside = np.flatnonzero(~clear_alone & ~clear_last).tolist()

    def base(term: int) -> Terms:
        return space.margins[term] | (Terms() if clear_alone[term] else core & space.others(term))

    on_core = Evidence.gathered(
        count,
        [(terms, Given.of(space, given).adding_each(terms)) for given, terms in _grouped(outside, base)],
    )
    is_related = clear_alone.copy()
    is_related[outside] = (holm(on_core.p[outside]) < ALPHA) & (on_core.bound[outside] >= small)
    base_gains = np.where(clear_alone, alone.gain, on_core.gain)
    terms = list(range(count))
    is_small = np.all([tests.bound < small for tests in (alone, last, on_core)], axis=0)
    if clustered:
        t = np.maximum(*(reaches(clustered, [each[j] for j in terms], 1 - ALPHA) for each in (own, unique)))
        is_small &= np.all([tests.bound_at(t) < small for tests in (alone, last, on_core)], axis=0)
        is_small &= falls_back | ~np.isnan(robust_p)
    rules = {
        Verdict.MATTERS: clear_last,
        Verdict.REDUNDANT: is_related & last.is_covered(small, base_gains),
        Verdict.WEAK: p < ALPHA,
        Verdict.UNRELATED: is_small,
    }
    verdicts = [
        next((name for name, holds in rules.items() if holds[j]), Verdict.INCONCLUSIVE) for j in terms
    ]
    return Judgement(
        space=space,
        small=small,
        whole=whole,
        verdicts=verdicts,
        alone=alone,
        last=last,
        p=p,
        is_fragile=(classical < ALPHA) & (p >= ALPHA),
        bases=[base(term) for term in terms],
        base_gains=base_gains,
        own=[own[term] for term in terms],
        unique=[unique[term] for term in terms],
    )


def reaches(clustered: Jackknife, directions: list[Floats], level: float) -> Floats:
    """Half a clustered interval along each term's directions, in classical standard errors."""
    # The space has no intercept, and ends with the residual's direction.
    return np.array([clustered.reach(np.insert(each.T[:-1], 0, 0.0, axis=0), level) for each in directions])


def _grouped(terms: Iterable[int], key: Callable[[int], Terms]) -> Iterable[tuple[Terms, list[int]]]:
    """Terms that are tested in the same sub-model share its solution."""
    groups: dict[Terms, list[int]] = {}
    for term in terms:
        groups.setdefault(key(term), []).append(term)
    return groups.items()
