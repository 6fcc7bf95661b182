"""How the members of a redundant set follow from one another, as equations in the user's own units."""

import math
from collections.abc import Collection
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from slopewise.inference.fit import Fit
from slopewise.moments.submodels import square_root
from slopewise.relevance.orthonormal import orthonormal
from slopewise.relevance.space import Space, Terms
from slopewise.relevance.steps import Within

_MOST_DUMMIES = 4  # A term with more columns is named in an equation, but not written out.
_NEGLIGIBLE = 0.1  # A term is left out of an equation if it cuts what is unexplained by less than this part,
_FAINT = 0.01  # or explains less than this part of the whole.
_TIGHT = 0.05


class Equation(NamedTuple):
    subject: str
    constant: float
    weights: list[tuple[str, float]]
    unwritten: list[str]  # Terms with too many columns to show. That is all, if the subject has several.
    unexplained: float  # The part of the subject's variation that the equation misses.
    digits: int  # How many it takes for the printed equation to hold.


class Relations:
    def __init__(self, fit: Fit, space: Space) -> None:
        self._space, self._names = space, fit.layout.names[1:]
        root = square_root(fit.moments, fit.solution)
        self._means, self._centred = root[0, 1:-1] / root[0, 0], root[1:, 1:-1].T
        self._sizes = np.hypot.reduce(self._centred, axis=1)
        self._spreads = self._sizes / abs(root[0, 0])

    def among(self, members: Terms, subjects: Collection[int], kept: Terms) -> list[Equation]:
        """Each subject from the members that are kept, or from any where that is far tighter."""
        found: dict[Terms, Equation] = {}
        for subject in sorted(subjects, key=self._space.labels.__getitem__):
            others = members & self._space.others(subject)
            sources, tightest = others & kept or others, self._unexplained(subject, others)
            if tightest < min(_TIGHT, _NEGLIGIBLE * self._unexplained(subject, sources)) and (
                not tightest or self._unexplained(subject, sources) > _TIGHT
            ):
                sources = others
            if sources := self._pruned(subject, sources):
                found.setdefault(sources | {subject}, self._equation(subject, sources))
        return sorted(found.values(), key=lambda equation: round(equation.unexplained, 9))

    def _unexplained(self, subject: int, sources: Collection[int]) -> float:
        space = self._space
        own, columns = space.columns_of([subject]), space.columns_of(space.with_margins(sources))
        basis = orthonormal(space.vectors[columns], space.tolerance[columns])[0]
        directions = orthonormal(space.vectors[own], space.tolerance[own])[0]
        left = space.vectors[own] - space.vectors[own] @ basis.T @ basis
        if not len(directions) or (np.linalg.norm(left, axis=1) <= space.tolerance[own]).all():
            return 0.0
        return float(((directions - directions @ basis.T @ basis) ** 2).sum() / len(directions))

    def _pruned(self, subject: int, sources: Terms) -> Terms:
        """Without the terms that add next to nothing to the equation."""
        space, own = self._space, self._space.columns[subject]
        if len(own) > 1:
            unexplained = self._unexplained(subject, sources)
            for term in sorted(sources, key=space.labels.__getitem__, reverse=True):
                allowed = unexplained and unexplained * (1 + _NEGLIGIBLE)
                if len(sources) > 1 and self._unexplained(subject, sources - {term}) <= allowed:
                    sources -= {term}
            return sources
        vectors = np.vstack([space.vectors[:-1], space.vectors[own.start]])
        about = replace(space, vectors=vectors, floor=float(space.tolerance[own.start]) ** 2)
        while len(sources) > 1:
            terms = sorted(sources, key=space.labels.__getitem__, reverse=True)
            tests = Within(about, space.with_margins(sources)).dropping_each(terms)
            rss = tests.rss[0]
            order = np.argsort(tests.gain.astype(np.float32), kind="stable")  # Ties by name.
            allowed = min(_NEGLIGIBLE * rss, _FAINT * (1 - rss))
            # Losses do not add up exactly, so only terms that are far from the limit go several at a time.
            spare = np.count_nonzero(np.cumsum(tests.gain[order]) <= allowed / 4) * bool(tests.rank.all())
            if tests.gain[order[0]] > allowed:
                break
            sources -= {terms[place] for place in order[: max(1, spare // 2)]}
        return sources

    def _equation(self, subject: int, sources: Terms) -> Equation:
        space, unexplained = self._space, self._unexplained(subject, sources)
        terms = sorted(space.with_margins(sources), key=space.labels.__getitem__)
        if space.widths[subject] > 1:
            return Equation(space.labels[subject], 0.0, [], [space.labels[k] for k in terms], unexplained, 4)
        target, columns = space.columns[subject].start, np.array(space.columns_of(terms), dtype=np.intp)
        columns = columns[orthonormal(space.vectors[columns], space.tolerance[columns])[1]]
        units = self._centred[columns] / self._sizes[columns, None]
        parts = np.linalg.lstsq(units.T, self._centred[target] / self._sizes[target], rcond=0)[0]
        is_real = np.abs(parts) > space.tolerance[target]
        # With the subject on the same side, the weighted columns add up to a constant.
        columns = np.append(columns[is_real], target)
        weights = np.append(parts[is_real], -1.0) * (self._sizes[target] / self._sizes[columns])
        wide = [k for k in terms if space.widths[k] > _MOST_DUMMIES]
        place = len(columns) - 1
        if not unexplained and not wide and len(columns) > 2 and np.count_nonzero(weights > 0) == 1:
            place = int(weights.argmax())  # 'total = a + b' reads better than 'b = total - a'.
        weights /= -weights[place]
        means, spread = weights * self._means[columns], self._spreads[columns[place]]
        constant = -float(means.sum())
        unnoticed = max(1e-9, space.tolerance[target], _FAINT * math.sqrt(unexplained)) * spread
        if abs(constant) <= 1e-13 * np.abs(means).sum() + unnoticed:
            constant = 0.0
        hidden = {columns[place], *space.columns_of(wide)}
        shown = [(self._names[k], float(w)) for k, w in zip(columns, weights, strict=True) if k not in hidden]
        digits = min(12, max(4, 3 + int(math.log10(max(1.0, np.abs(means).max() / spread)))))
        unwritten = [space.labels[k] for k in wide]
        return Equation(self._names[columns[place]], constant, sorted(shown), unwritten, unexplained, digits)
