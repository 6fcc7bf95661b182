"""Correlations by any method, with their intervals and tests."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from slopewise.design.terms import Design, build_design
from slopewise.inference.distributions import critical_t, two_sided_p
from slopewise.moments.plan import Indices
from slopewise.relevance.pairs import Estimates, pairs_of, pearson
from slopewise.sources.base import Column, Floats, Kind, Labels, Source
from slopewise.syntax.spelling import backticked

METHODS = ("pearson", "spearman", "partial")


@dataclass(frozen=True, eq=False)
class Associations:
    """Arrays have one place for each pair. Pairs with a target come strongest first."""

    method: str
    level: float
    names: tuple[str, ...]  # The target, if there is one, is the first.
    has_target: bool
    pairs: Indices
    r: Floats
    lower: Floats
    upper: Floats
    p: Floats
    n: Indices
    constant: list[int]

    def columns(self, most_listed: float = 1000) -> dict[str, Any]:
        """Names come as lists, which make a short table soonest, or as codes where there are very many."""
        a, b = (
            Labels(codes, self.names) if len(codes) > most_listed else [self.names[k] for k in codes.tolist()]
            for codes in self.pairs
        )
        return {"a": a, "b": b} | {
            name: getattr(self, name).copy() for name in ("r", "lower", "upper", "p", "n")
        }

    def matrix(self) -> Floats:
        matrix = np.full((len(self.names),) * 2, np.nan)
        matrix[*self.pairs] = matrix[*self.pairs[::-1]] = self.r
        np.fill_diagonal(matrix, 1.0)
        matrix[self.constant, self.constant] = np.nan
        return matrix

    def ranking(self) -> Indices:
        return _strongest_first(self.r)


def associate(
    source: Source, columns: list[Column], has_target: bool, method: str, level: float
) -> Associations:
    estimates = _estimates(_design(columns), source, has_target, method)
    order = _strongest_first(estimates.r) if has_target else slice(None)
    r, df = estimates.r[order], estimates.df[order]
    with np.errstate(divide="ignore", invalid="ignore"):
        p = np.where(df > 0, two_sided_p(r * np.sqrt(df / ((1 - r) * (1 + r))), df), np.nan)
        # Fisher's transform, with Bonett and Wright's variance for ranks.
        variance = (1 + r * r / 2 if method == "spearman" else 1) / np.where(df > 1, df - 1, np.nan)
        centre, half = np.arctanh(r), critical_t(level, np.inf) * np.sqrt(variance)
    return Associations(
        method=method,
        level=level,
        names=tuple(column.name for column in columns),
        has_target=has_target,
        pairs=pairs_of(len(columns), has_target)[:, order],
        r=r,
        lower=np.tanh(centre - half),
        upper=np.tanh(centre + half),
        p=p,
        n=estimates.n[order],
        constant=estimates.constant,
    )


def _strongest_first(r: Floats) -> Indices:
    return np.argsort(-np.abs(r).round(12), kind="stable")


def _design(columns: list[Column]) -> Design:
    """A regression of the last column on the others, whose inputs are the columns in their order."""
    numbers = tuple([Column(column.name, Kind.NUMBER, (), column.single) for column in columns])
    *others, last = (column.name for column in columns)
    return build_design(f"{backticked(last)} ~ .", tuple(others), numbers, None, ())


def _estimates(design: Design, source: Source, has_target: bool, method: str) -> Estimates:
    if method == "spearman":
        from slopewise.relevance.ranks import spearman

        return spearman(design, source, has_target)
    if method == "partial":
        from slopewise.relevance.partials import partial_correlations

        return partial_correlations(design, source, has_target)
    return pearson(design, source, has_target)
