"""A model's columns as one small matrix, on which any sub-model is solved without the rows."""

from typing import NamedTuple

import numpy as np

from slopewise.design.frame import Mask
from slopewise.design.terms import Design
from slopewise.moments.moments import Moments
from slopewise.moments.rows import response_units
from slopewise.moments.solution import Solution
from slopewise.moments.submodels import alias_parts
from slopewise.moments.ties import exact_ties
from slopewise.sources.base import Floats

# Bounds on what rounding may leave of a unit vector that others determine.
LEAST_MISS, MOST_MISS = 1e-12, 1e-4


def margins(design: Design) -> Mask:
    """(term, other): whether a term contains the other, as a:b contains a."""
    terms = design.terms
    contains = np.zeros((len(terms), len(terms)), dtype=bool)
    for index, term in enumerate(terms):
        if len(term.variables) > 1:
            contains[index] = [other.variables < term.variables for other in terms]
    return contains


class Root(NamedTuple):
    """Least squares on some terms' columns of `matrix` is least squares on the data."""

    matrix: Floats  # The design's columns and, last, the response.
    tolerance: Floats  # A column is dependent if no more of it is left, as a share; 0 if it has no ties.
    noise: float  # The norm of a residual that rounding alone could give.

    @classmethod
    def of(cls, moments: Moments, solution: Solution, needs: Mask) -> Root:
        """For the sub-models in which each term comes with those that it `needs`."""
        matrix = np.zeros((solution.rank + 1, moments.columns.count + 1))
        matrix[:-1], matrix[-1, -1] = (
            solution.factor,
            solution.residual_norm / response_units(moments.basis)[1],
        )
        noise, tolerance = (
            moments.tolerance(np.einsum("ij,ij->j", matrix, matrix)),
            np.zeros(len(solution.kept)),
        )
        if len(aliased := np.flatnonzero(~solution.kept)):
            # Rounding must not lend an aliased column a share of unrelated ones.
            ties = exact_ties(moments, solution)
            ties /= ties[aliased, np.arange(len(aliased))]
            matrix[:, aliased] = -matrix[:, :-1][:, solution.kept] @ ties[solution.kept]
            slack = _slack(moments, solution, noise[:-1] @ np.abs(ties))
        _unshift_borrowers(moments, needs, matrix)
        if len(aliased):
            least = LEAST_MISS * min(100, len(aliased))  # Relations combine, and so do their errors.
            lengths = np.linalg.norm(matrix[int(moments.design.intercept) :, :-1], axis=0)
            tolerance = np.clip(4 * slack / np.where(lengths, lengths, np.inf), least, MOST_MISS) * (
                slack > 0
            )
        return cls(matrix, tolerance, float(noise[-1] + noise[:-1] @ np.abs(solution.shifted)))


def at_unit_length(matrix: Floats, intercept: bool) -> tuple[Floats, Floats]:
    """A root's centred columns, of length 1 or 0 and without the intercept, and what they were divided by."""
    centred = matrix[int(intercept) :, int(intercept) :]
    lengths = np.sqrt(np.einsum("ij,ij->j", centred, centred))
    lengths[lengths == 0] = 1.0
    return centred / lengths, lengths


def _slack(moments: Moments, solution: Solution, misses: Floats) -> Floats:
    """What may be left of each column once the rest of a relation is in, if the relations miss by so much.

    It differs among columns: a duration is known only as well as its timestamps, which are known far better.
    """
    sizes, aliased = np.linalg.norm(solution.factor[:, :-1], axis=0), np.flatnonzero(~solution.kept)
    sizes[sizes == 0] = 1.0
    slack = np.zeros(len(sizes))
    for unshifted in (False, True):
        parts = np.abs(alias_parts(moments, solution, unshifted))
        own = np.maximum(misses / sizes[aliased] * parts[aliased, np.arange(len(aliased))], 1e-300)
        slack = np.maximum(
            slack, np.divide(own, parts, out=np.zeros_like(parts), where=parts > 0).max(axis=1)
        )
    return np.asarray(slack * sizes)


def _unshift_borrowers(moments: Moments, needs: Mask, matrix: Floats) -> None:
    """A shifted column keeps far more digits, and serves wherever its term brings what shifted it.

    But a shifted I(x^2) holds some of x, which it does not need, so it must stand as the user wrote it.
    """
    unshift = moments.columns.unshift(moments.basis, exact=False)
    # Term -1 stands for both the intercept, which is always there, and the response, which needs no other.
    terms = np.array([column.term for column in moments.layout.columns] + [-1])
    present = np.eye(len(needs) + 1, dtype=bool)
    present[:-1, :-1] |= needs
    present[:, -1] = True
    is_borrowed = (unshift.extra.hi != 0) & ~present[terms, terms[unshift.rows, None]]
    if is_borrowed.any():
        raw = np.isin(terms, terms[is_borrowed.any(axis=0)])
        matrix[:, raw] = unshift.undone(matrix)[:, raw]
