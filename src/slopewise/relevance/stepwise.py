"""Good subsets without proof: a forward step for each size, and then swaps for as long as they help.

It works on the swept cross-products (Goodnight, 1979), from which every addition and swap can be priced at
once. They lose digits that the exact search keeps, so each RSS is measured again on the columns themselves.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from slopewise.design.frame import Mask
from slopewise.moments.plan import Indices
from slopewise.relevance.candidates import Candidates
from slopewise.sources.base import Floats

_ALIASED = 1e-11
_MOST_INFLATION = 1e6
_BETTER = 1 - 1e-9
_CALL = 30_000  # The cost of a step's Python, in the exact search's operations.


class Step(NamedTuple):
    members: Mask
    rss: float
    rank: int
    work: float  # Since the last step.


class Stepper:
    def __init__(self, candidates: Candidates, kept: Mask) -> None:
        self.candidates, self.kept = candidates, kept
        self.matrix = candidates.scaled.T @ candidates.scaled
        self.members = np.zeros(len(kept), dtype=bool)
        self.swept = np.zeros(len(candidates.owners), dtype=bool)
        self.may_swap = True
        self._work = 0.0
        self._starts = np.cumsum(candidates.widths) - candidates.widths
        self._wide = np.flatnonzero(candidates.widths > 1)
        self._needing, self._needed = np.nonzero(candidates.needs)
        self._become(kept)

    def steps(self) -> Iterator[Step]:
        """A subset of each size in turn, from the kept terms alone to all."""
        yield self._step()
        while not self.members.all():
            gains = np.where(self._lacking() == 0, self._gains(), -1.0)
            self._become(_toggled(self.members, int(np.where(self.members, -2.0, gains).argmax())))
            while self.may_swap and self._swap():
                pass
            yield self._step()

    def _step(self) -> Step:
        candidates, scaled = self.candidates, self.candidates.scaled
        passed_over = np.flatnonzero(self.members[candidates.owners] & ~self.swept)
        fitted = np.append(passed_over, -1)
        residuals = scaled[:, fitted] - scaled[:, :-1] @ (self.matrix[:-1, fitted] * self.swept[:, None])
        squares, rank = (residuals**2).sum(axis=0), int(self.swept.sum())
        rss = float(squares[-1])
        work, self._work = self._work + scaled.size * (1 + len(passed_over) / 20), 0.0
        # Cross-products cannot tell a column that is nearly dependent from one that is.
        is_in_doubt = (squares[:-1] > candidates.tolerance[candidates.owners[passed_over]] ** 2).any()
        if is_in_doubt or self.matrix.diagonal().min() < -_MOST_INFLATION:
            rss, rank = candidates.measured(self.members)
            work += _CALL + len(scaled) * rank**2 / 10
        return Step(self.members, rss, rank, work)

    def _lacking(self) -> Indices:
        """How many of the terms that each one needs are out."""
        return np.bincount(self._needing[~self.members[self._needed]], minlength=len(self.members))

    def _columns(self, term: int) -> Indices:
        return np.arange(self._starts[term], self._starts[term] + self.candidates.widths[term])

    def _become(self, members: Mask) -> None:
        wanted = members[self.candidates.owners]
        self._sweep(np.flatnonzero(self.swept & ~wanted), -1.0)
        # This also takes up any column that was aliased with one that has now left.
        entering = np.flatnonzero(wanted & ~self.swept & (self.matrix.diagonal()[:-1] > _ALIASED))
        self._sweep(self._independent(entering), 1.0)
        self.members = members

    def _independent(self, columns: Indices) -> Indices:
        if len(columns) < 2:
            return columns
        from scipy.linalg.lapack import dpstrf

        _, pivots, rank, _ = dpstrf(self.matrix[np.ix_(columns, columns)], tol=_ALIASED)
        self._work += _CALL + len(columns) ** 3 / 30
        return np.asarray(columns[pivots[: rank * (self.matrix[columns, columns].max() > _ALIASED)] - 1])

    def _sweep(self, columns: Indices, sign: float) -> None:
        """Takes columns into the regression (+1) or out of it (-1). The matrix stays symmetric."""
        if not len(columns):
            return
        matrix, square = self.matrix, np.ix_(columns, columns)
        inverse = np.linalg.inv(matrix[square])
        slopes = inverse @ matrix[columns]
        matrix -= np.dot(matrix[columns].T, slopes)
        matrix[columns], matrix[:, columns], matrix[square] = sign * slopes, sign * slopes.T, -inverse
        self.swept[columns] = sign > 0
        self._work += _CALL + matrix.size * (1 + len(columns) / 20)

    def _gains(self) -> Floats:
        """How far the RSS would fall with each term that is out."""
        matrix = self.matrix
        gains = self._by_term(matrix[:-1, -1], matrix.diagonal()[:-1])
        for term in self._wide[~self.members[self._wide]]:
            if len(columns := self._independent(self._columns(term))):
                along = matrix[columns, -1]
                gains[term] = along @ np.linalg.solve(matrix[np.ix_(columns, columns)], along)
        return gains

    def _by_term(self, along: Floats, squares: Floats) -> Floats:
        """Each column's gain on its own, summed over its term: exact for a term of one column."""
        gains = np.zeros((*along.shape[:-1], along.shape[-1] + 1))
        np.divide(along * along, squares, out=gains[..., :-1], where=squares > _ALIASED)
        return np.asarray(np.add.reduceat(gains, self._starts, axis=-1) * (self.candidates.widths > 0))

    def _swap(self) -> bool:
        """Makes the most promising exchange of one term for another, if it lowers the RSS."""
        matrix, members, needs = self.matrix, self.members, self.candidates.needs
        is_free = members & ~self.kept
        is_free[self._needed[members[self._needing]]] = False
        leaving, rss = np.flatnonzero(is_free), float(matrix[-1, -1])
        if not len(leaving) or rss < _ALIASED:
            return False
        # What each leaving term holds of every column's square, and of its product with the response.
        held, along = np.zeros((2, len(leaving), len(matrix)))
        is_single = self.candidates.widths[leaving] == 1
        for place in np.flatnonzero(~is_single):
            columns = self._columns(leaving[place])
            columns = columns[self.swept[columns]]
            slopes = np.linalg.solve(-matrix[np.ix_(columns, columns)], matrix[columns])
            held[place], along[place] = (
                (slopes * matrix[columns]).sum(axis=0),
                slopes[:, -1] @ matrix[columns],
            )
            self._work += _CALL + len(columns) ** 2 * len(matrix) / 20
        columns = self._starts[leaving[is_single]]
        own = matrix[columns]
        slopes = own / np.where(self.swept[columns], -matrix[columns, columns], np.inf)[:, None]
        held[is_single], along[is_single] = slopes * own, slopes[:, -1:] * own
        change = held[:, -1:] - self._by_term(
            (matrix[-1] + along)[:, :-1], (matrix.diagonal() + held)[:, :-1]
        )
        change[needs[:, leaving].T | members | (self._lacking() > 0)] = np.inf
        self._work += 3 * _CALL + 10 * held.size
        place, entering = np.unravel_index(change.argmin(), change.shape)
        if not rss + change[place, entering] < _BETTER * rss:
            return False
        self._become(_toggled(members, int(leaving[place]), int(entering)))
        if matrix[-1, -1] < _BETTER * rss:
            return True
        self._become(members)
        return False


def _toggled(members: Mask, *terms: int) -> Mask:
    result = members.copy()
    result[list(terms)] ^= True
    return result
