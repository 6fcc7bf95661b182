"""Which terms stand in for each redundant one, the sets that they form, and which terms can go together."""

from collections.abc import Callable
from functools import lru_cache, partial

import numpy as np

from slopewise.relevance.evidence import Evidence
from slopewise.relevance.space import Space, Terms
from slopewise.relevance.steps import Given, Within
from slopewise.relevance.verdicts import Judgement, Verdict
from slopewise.sources.base import Floats

_TIE = 1e-9  # Gains this close, relative to the RSS, differ only by rounding.
_PER_BATCH = 20


def redundant_sets(judgement: Judgement) -> list[Terms]:
    """Each redundant term with its partners. Sets that share a redundant term merge."""
    redundant = Terms(judgement.having(Verdict.REDUNDANT))
    start = lru_cache(maxsize=2)(partial(Given.of, judgement.space))
    sets: list[Terms] = []
    for term in sorted(redundant):
        own = _partners(judgement, term, start(judgement.bases[term])) | {term}
        touching = [each for each in sets if each & own & redundant]
        sets = [each for each in sets if each not in touching] + [own.union(*touching)]
    return sets


def _partners(judgement: Judgement, term: int, base: Given) -> Terms:
    """All the terms that cover this one singly, or failing that a few that cover it together."""
    space = judgement.space
    covers = partial(Evidence.is_covered, small=judgement.small, base_gain=judgement.base_gains[term])
    without, including, others = base, base.plus([term]), space.others(term)
    while free := [k for k in others - without.terms if space.margins[k] <= without.terms]:
        smaller, larger = without.adding_each(free), including.adding_each(free)
        tests = Evidence.between(smaller.rss, smaller.df, larger.rss, larger.df)
        if without is base and (singly := covers(tests)).any():
            return Terms(np.compress(singly, free).tolist())
        best = _least(tests.gain, without.rss, free, space.labels.__getitem__)
        without, including = without.plus([free[best]]), including.plus([free[best]])
        if covers(tests[[best]])[0]:
            break

    chosen = without.terms
    while len(chosen - base.terms) > 1:
        free = _outermost(space, chosen, chosen - base.terms)
        smaller, larger = (Within(space, terms).dropping_each(free) for terms in (chosen, chosen | {term}))
        tests = Evidence.between(
            smaller.before, smaller.df + smaller.rank, larger.before, larger.df + larger.rank
        )
        best = _least(tests.gain, smaller.before.min(), free, space.labels.__getitem__)
        if not covers(tests[[best]])[0]:
            break
        chosen -= {free[best]}
    return chosen - base.terms


def worth_keeping(judgement: Judgement) -> Terms:
    """What stays when unrelated and redundant terms leave one by one, while those that stay cover them."""
    space, small = judgement.space, judgement.small
    unrelated, redundant = (Terms(judgement.having(each)) for each in (Verdict.UNRELATED, Verdict.REDUNDANT))
    kept = space.with_margins(space.everything - unrelated)
    if not judgement.whole.dropping(space.everything - kept).is_dispensable(small)[0]:
        kept = space.everything  # Many slight effects can add up to a real one.

    # Of terms that are exact stand-ins, the one that says least alone goes first, and then the last by name.
    ranking = sorted(
        space.everything,
        key=lambda k: (-round(float(judgement.alone.gain[k]), 9), space.labels[k]),
        reverse=True,
    )
    turn = {term: place for place, term in enumerate(ranking)}
    while free := _outermost(space, kept, kept & (unrelated | redundant)):
        model = Within(space, kept)
        tests = model.dropping_each(free)
        base_gains = np.where([k in redundant for k in free], judgement.base_gains[free], np.inf)
        gains = np.where(tests.is_covered(small, base_gains), tests.gain, np.inf)
        if not (count := int(np.count_nonzero(gains < np.inf))):
            break
        # Where very many could go, the cheapest go several at a time, if they are dispensable together.
        leaving = []
        for _ in range(max(1, count // _PER_BATCH)):
            place = _least(gains, model.rss, free, turn.__getitem__)
            gains[place] = np.inf
            leaving.append(free[place])
        while len(leaving) > 1 and not model.dropping(leaving).is_dispensable(small)[0]:
            del leaving[len(leaving) // 2 :]
        kept -= Terms(leaving)
    return kept


def _outermost(space: Space, model: Terms, among: Terms) -> list[int]:
    """The terms that can leave a model, because no other term in it contains them."""
    return [term for term in among if space.containing[term].isdisjoint(model)]


def _least(gains: Floats, rss: float, terms: list[int], key: Callable[[int], str | int]) -> int:
    """The place of the least gain. Ties go to the term with the least key."""
    least = gains.min()
    tied: list[int] = np.flatnonzero(gains <= least + _TIE * (least + 1e-3 * rss)).tolist()
    return min(tied, key=lambda place: key(terms[place]))
