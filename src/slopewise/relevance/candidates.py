"""The terms that a subset search chooses among, as columns of one small matrix."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from slopewise.design.frame import Mask
from slopewise.design.terms import Coded, Design
from slopewise.moments.moments import Moments
from slopewise.moments.plan import Indices
from slopewise.moments.rows import response_units
from slopewise.moments.solution import Solution
from slopewise.moments.submodels import alias_parts
from slopewise.moments.ties import exact_ties
from slopewise.sources.base import Floats

_LEAST_TOLERANCE, _MOST_TOLERANCE = 1e-11, 1e-5
_INDEPENDENT = 1e-15
_EXACT_FIT = 1e-13


def margins(design: Design) -> Mask:
    """(term, other): whether a term may enter only after the other.

    An interaction needs its margins. A factor's contrasts also need the term that they are contrasts to,
    which R's coding lets be another interaction.
    """
    terms = design.terms
    needs = np.zeros((len(terms), len(terms)), dtype=bool)
    coded = (index for index, term in enumerate(terms) for part in term.parts if isinstance(part, Coded))
    first_factor = next(coded, 0)
    for index, term in enumerate(terms):
        if len(term.variables) == 1:
            continue
        needs[index, :index] = [other.variables < term.variables for other in terms[:index]]
        for node, part in zip(design.formula.terms[index], term.parts, strict=True):
            if isinstance(part, Coded) and not part.full:
                rest = term.variables - {node}
                holder = next(at for at, other in enumerate(terms) if rest <= other.variables)
                needs[index, holder] = True
                if not design.intercept and terms[holder].variables != rest and first_factor < index:
                    needs[index, first_factor] = True  # Or else this factor would get every level.
        needs[index] |= needs[needs[index]].any(axis=0)
    return needs


@dataclass(frozen=True, eq=False)
class Candidates:
    """Least squares on some terms' columns of `root` is least squares on the data."""

    root: Floats  # The intercept's column if there is one, each term's columns, and the response.
    intercept: bool
    widths: Indices
    needs: Mask
    rows: int
    unit: float  # Of the response.
    tolerance: Floats  # For each term: a unit column that is this close to the span of others is aliased.
    noise: float  # A residual norm that rounding alone could give.

    @classmethod
    def of(cls, moments: Moments, solution: Solution, needs: Mask) -> Candidates:
        design, layout = moments.design, moments.layout
        root = _root(moments, solution, needs)
        widths = np.array([len(columns) for columns in layout.term_columns], dtype=np.intp)
        squares = np.einsum("ij,ij->j", solution.factor, solution.factor)
        squares[-1] += root[-1, -1] ** 2  # All as shifted, which is how `tolerance` takes them.
        noise = moments.tolerance(squares)
        tolerance = np.full(len(widths), _INDEPENDENT)
        if not solution.kept.all():
            slack = _slack(moments, solution, noise, root)
            own = [slack[columns].max(initial=0) for columns in layout.term_columns]
            tolerance = np.clip(16 * np.array(own), _LEAST_TOLERANCE, _MOST_TOLERANCE)
        # With no intercept, the first factor of any subset takes the constant's place, so each carries it.
        factors = (
            [] if design.intercept else [t for t, term in enumerate(design.terms) if _is_factor(term.parts)]
        )
        if factors[1:]:
            constant = root[:, layout.term_columns[factors[0]]].sum(axis=1, keepdims=True)
            root = np.insert(
                root, [layout.term_columns[term].start for term in factors[1:]], constant, axis=1
            )
            widths[factors[1:]] += 1
            tolerance = np.maximum(tolerance, _LEAST_TOLERANCE)
        return cls(
            root,
            design.intercept,
            widths,
            needs,
            moments.sums.rows,
            response_units(moments.basis)[1],
            tolerance,
            float(noise[-1] + noise[:-1] @ np.abs(solution.shifted))
            if solution.rank < moments.sums.rows
            else 0.0,
        )

    @property
    def has_aliases(self) -> bool:
        return bool((self.tolerance > _INDEPENDENT).any())

    @property
    def has_idle(self) -> bool:
        """Whether some term may have no columns, or be needed as a margin though it adds no rank."""
        return not self.widths.all() or (bool(self.needs.any()) and self.has_aliases)

    @cached_property
    def owners(self) -> Indices:
        """The term of each column but the intercept and the response."""
        return np.repeat(np.arange(len(self.widths)), self.widths)

    @cached_property
    def _norms(self) -> Floats:
        centred = self.root[int(self.intercept) :, int(self.intercept) :]
        norms = np.sqrt(np.einsum("ij,ij->j", centred, centred))
        return np.where(norms > 0, norms, 1.0)

    @cached_property
    def scaled(self) -> Floats:
        """The centred columns, and the response, at unit length."""
        return self.root[int(self.intercept) :, int(self.intercept) :] / self._norms

    def in_order(self, terms: Indices) -> Floats:
        """`scaled`, with the terms in another order."""
        return self.scaled[:, np.append(np.argsort(np.argsort(terms)[self.owners], kind="stable"), -1)]

    @property
    def total_norm(self) -> float:
        """The length of the centred response, in the user's units."""
        return float(self._norms[-1]) * self.unit * bool(self.scaled[:, -1].any())

    @property
    def floor(self) -> float:
        """Below this share of the response's variation, all fits count as exact, and so as equal."""
        return float(max(_EXACT_FIT, self.noise / self._norms[-1]) ** 2)

    def held_out_squares(self, chosen: Mask, rank: int, other: Candidates) -> float:
        """The sum of squared errors on other rows, of the model that some terms fit to these."""
        first, columns = int(self.intercept), np.flatnonzero(chosen[self.owners])
        left, singular, right = np.linalg.svd(self.scaled[:, columns], full_matrices=False)
        slopes = (self.scaled[:, -1] @ left[:, :rank] / singular[:rank]) @ right[:rank]
        mix = np.zeros(self.root.shape[1])
        mix[first + columns], mix[-1] = slopes * self._norms[-1] / self._norms[columns], -1.0
        if first:
            mix[0] = -(self.root[0] @ mix) / self.root[0, 0]
        errors = other.root @ mix
        return float(errors @ errors)


def _is_factor(parts: tuple[object, ...]) -> bool:
    return len(parts) == 1 and isinstance(parts[0], Coded)


def _slack(moments: Moments, solution: Solution, noise: Floats, root: Floats) -> Floats:
    """The share of each column that rounding may leave, once the rest of an exact relation is in.

    It differs among columns: a duration is known only as well as its timestamps, which are known far better.
    """
    parts, aliased = np.abs(alias_parts(moments, solution, unshifted=True)), np.flatnonzero(~solution.kept)
    sizes = np.linalg.norm(solution.factor[:, :-1], axis=0)
    sizes[sizes == 0] = 1.0
    misses = noise[:-1] @ np.abs(solution.null) / sizes[aliased] * parts[aliased, np.arange(len(aliased))]
    slack = np.divide(misses, parts, out=np.zeros_like(parts), where=parts > 0).max(axis=1) * sizes
    norms = np.linalg.norm(root[int(moments.design.intercept) :, :-1], axis=0)
    return np.asarray(slack / np.where(norms > 0, norms, np.inf))


def _root(moments: Moments, solution: Solution, needs: Mask) -> Floats:
    """A shifted column keeps far more digits, and serves wherever its term brings what shifted it."""
    unshift = moments.columns.unshift(moments.basis, exact=False)
    root = np.zeros((solution.rank + 1, moments.columns.count + 1))
    root[:-1], root[-1, -1] = solution.factor, solution.residual_norm / response_units(moments.basis)[1]
    if not solution.kept.all():  # Rounding must not lend an aliased column a share of unrelated ones.
        kept, aliased = np.flatnonzero(solution.kept), np.flatnonzero(~solution.kept)
        ties = exact_ties(moments, solution)
        root[:, aliased] = root[:, kept] @ ties[kept] / -ties[aliased, np.arange(len(aliased))]
    # Term -1 stands for both the intercept, which is always there, and the response, which needs no other.
    terms = np.array([column.term for column in moments.layout.columns] + [-1])
    present = np.pad(needs | np.eye(len(needs), dtype=bool), (0, 1))
    present[:, -1] = True
    is_borrowed = (unshift.extra.hi != 0) & ~present[terms, terms[unshift.rows, None]]
    if is_borrowed.any():
        raw = np.isin(terms, terms[is_borrowed.any(axis=0)])
        root[:, raw] = unshift.undone(root)[:, raw]
    return root
