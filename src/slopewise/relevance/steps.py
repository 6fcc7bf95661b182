"""One step from a sub-model: every term that could be added, or every term that could be dropped."""

from collections.abc import Collection, Iterable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from slopewise.moments.plan import Indices
from slopewise.relevance.evidence import Evidence
from slopewise.relevance.orthonormal import orthonormal
from slopewise.relevance.space import Space, Terms
from slopewise.sources.base import Floats

_CANCELS = 1e-3  # Where less of the RSS is left, a subtraction would lose its digits.


@dataclass(frozen=True, eq=False)
class Given:
    """What some terms leave of every column, and of the response."""

    space: Space
    terms: Terms
    left: Floats
    df: int

    @classmethod
    def of(cls, space: Space, terms: Collection[int] = ()) -> Given:
        return cls(space, Terms(), space.vectors, space.rows - 1).plus(terms)

    def plus(self, terms: Collection[int]) -> Given:
        if not (new := Terms(terms) - self.terms):
            return self
        basis = self.directions(new)
        along = self.left @ basis.T
        left = along * basis if len(basis) == 1 else along @ basis
        return Given(
            self.space, self.terms | new, np.subtract(self.left, left, out=left), self.df - len(basis)
        )

    def directions(self, terms: Iterable[int]) -> Floats:
        """Orthonormal rows that span what some more terms add."""
        columns = self.space.columns_of(sorted(terms))
        return orthonormal(self.left[columns], self.space.tolerance[columns])[0]

    @cached_property
    def rss(self) -> float:
        return self.space.settled(float(self.left[-1] @ self.left[-1]))

    def adding_each(self, terms: list[int]) -> Evidence:
        space, response = self.space, self.left[-1]
        places = np.array(terms, dtype=np.intp)
        gain, rank = np.zeros(len(terms)), np.zeros(len(terms), dtype=np.intp)
        is_single = space.widths[places] == 1
        columns = space.starts[places[is_single]]
        squares = np.einsum("ij,ij->i", self.left, self.left)[columns]
        rank[is_single] = adds = squares > space.tolerance[columns] ** 2
        gain[is_single] = (self.left @ response)[columns] ** 2 / np.where(adds, squares, np.inf)
        rss = self.rss - gain
        for place in np.flatnonzero(~is_single | (rss < _CANCELS * self.rss)):
            basis = self.directions([terms[place]])
            along = basis @ response
            rest = response - along @ basis
            gain[place], rank[place], rss[place] = along @ along, len(basis), rest @ rest
        return Evidence(gain * (self.rss > 0), rank, rss * (rss > space.floor), self.df - rank)


class Within:
    """A sub-model, solved so that the loss of any of its terms can be read off."""

    def __init__(self, space: Space, terms: Collection[int]) -> None:
        self.space = space
        columns = np.array(space.columns_of(sorted(terms)), dtype=np.intp)
        self._basis, kept = orthonormal(space.vectors[columns], space.tolerance[columns])
        self._aliased = columns[~kept]
        self._places = np.full(len(space.vectors), -1)
        self._places[columns[kept]] = np.arange(len(self._basis))
        # Row k is the direction that only kept column k reaches.
        self._duals = np.linalg.inv(np.triu(self._basis @ space.vectors[columns[kept]].T))
        self._duals /= np.linalg.norm(self._duals, axis=1)[:, None]
        self._stand_ins = self._basis @ space.vectors[self._aliased].T / space.tolerance[self._aliased]
        self._effects = self._basis @ space.vectors[-1]
        rest = space.vectors[-1] - self._effects @ self._basis
        self.rss, self.df = space.settled(float(rest @ rest)), space.rows - 1 - len(self._basis)

    def _lost(self, terms: Collection[int]) -> Floats:
        own = self.space.columns_of(terms)
        places = self._places[own]
        lost: Floats = self._duals[places[places >= 0]]
        if len(lost) > 1:
            lost = np.linalg.qr(lost.T).Q.T
        if len(lost) and self.space.tolerance[own].any():
            # An aliased column of another term takes over whichever of these directions it reaches.
            stays = np.ones(len(self._places), dtype=bool)
            stays[own] = False
            reached = (lost @ self._stand_ins)[:, stays[self._aliased]]
            if len(lost) == 1:
                return lost[: int(np.abs(reached).max(initial=0) <= 1)]
            axes, sizes, _ = np.linalg.svd(reached)
            lost = axes[:, np.count_nonzero(sizes > 1) :].T @ lost
        return lost

    def directions(self, term: int) -> Floats:
        """Orthonormal rows that span what only this term reaches."""
        return self._lost([term]) @ self._basis

    def dropping_each(self, terms: list[int]) -> Evidence:
        space, count = self.space, len(terms)
        places = np.array(terms, dtype=np.intp)
        columns = space.starts[places]
        is_plain = (space.widths[places] == 1) & (np.append(space.tolerance, 0.0)[columns] == 0)
        gain, rank = np.zeros(count), np.ones(count, dtype=np.intp)
        gain[is_plain] = (self._duals @ self._effects)[self._places[columns[is_plain]]] ** 2
        for place in np.flatnonzero(~is_plain):
            along = self._lost([terms[place]]) @ self._effects
            gain[place], rank[place] = along @ along, len(along)
        return self._evidence(gain, rank)

    def dropping(self, terms: Collection[int]) -> Evidence:
        """The one test of dropping some terms together."""
        along = self._lost(terms) @ self._effects
        return self._evidence(np.array([along @ along]), np.array([len(along)]))

    def _evidence(self, gain: Floats, rank: Indices) -> Evidence:
        gain = gain * (gain + self.rss > self.space.floor)
        return Evidence(gain, rank, np.full(len(gain), self.rss), np.full(len(gain), self.df))
