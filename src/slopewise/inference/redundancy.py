"""Columns that earlier columns determine, exactly or nearly."""

from typing import NamedTuple

import numpy as np

from slopewise.inference.fit import Fit
from slopewise.moments.submodels import contributions
from slopewise.moments.ties import unshifted_ties
from slopewise.sources.base import Floats

_NEARLY = 1e-3  # Of a column's variance left unexplained: a VIF of 1,000.
_WORTH_SHOWING = 0.02


class Relation(NamedTuple):
    """A column as a sum of multiples of others."""

    column: str
    constant: float
    terms: list[tuple[str, float]]
    unexplained: float = 0.0  # The share of its variance that the sum misses.


def _relation(
    fit: Fit, column: int, combination: Floats, shown: np.ndarray, unexplained: float = 0.0
) -> Relation:
    names, weights = fit.layout.names, -combination / combination[column]
    first = int(fit.design.intercept)
    terms = [(names[k], float(weights[k])) for k in np.flatnonzero(shown) if k != column and k >= first]
    return Relation(names[column], float(weights[0]) if first and shown[0] else 0.0, terms, unexplained)


def exact_relations(fit: Fit) -> list[Relation]:
    """One for each aliased column."""
    solution = fit.solution
    if solution.kept.all():
        return []
    ties = unshifted_ties(fit.moments, solution)
    return [
        _relation(fit, column, ties[:, place], ties[:, place] != 0)
        for place, column in enumerate(np.flatnonzero(~solution.kept).tolist())
    ]


def near_relations(fit: Fit) -> list[Relation]:
    """One for each plain numeric column that the columns before it nearly determine."""
    solution, columns = fit.solution, fit.moments.columns
    # With few spare rows, any column is nearly a sum of the others.
    if not fit.design.intercept or fit.df_resid < 3:
        return []
    order = np.arange(columns.count) if columns.order is None else columns.order[:-1]
    variances = (solution.factor[1:] ** 2).sum(axis=0)
    relations = []
    for direction, index in enumerate(order[solution.kept[order]].tolist()):
        column = fit.layout.columns[index]
        if len(column.monomial) != 1 or column.cell:
            continue
        unexplained = float(solution.factor[direction, index] ** 2 / variances[index])
        if unexplained < _NEARLY:
            combination = solution.spread[:, direction]
            parts = np.abs(contributions(fit.moments, solution, combination[:, None], unshifted=True)[:, 0])
            relations.append(
                _relation(fit, index, combination, parts > _WORTH_SHOWING * parts[index], unexplained)
            )
    return relations
