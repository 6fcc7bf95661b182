"""Models for the columns of Y on one matrix X, fitted at once or batch by batch."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from slopewise.api import estimates
from slopewise.api.fit import fit_xy
from slopewise.api.model import Model
from slopewise.design.terms import build_design
from slopewise.inference.fit import Fit
from slopewise.moments.moments import Moments
from slopewise.moments.plan import plan_for
from slopewise.moments.sums import Sums
from slopewise.sources.arrays import numbered_names
from slopewise.sources.base import Column, Floats, Kind
from slopewise.sources.opening import open_source
from slopewise.sources.sparse import is_sparse
from slopewise.syntax.spelling import backticked

if TYPE_CHECKING:
    from slopewise.api.responses import ResponseModels


class Batch(NamedTuple):
    X: Any
    outputs: Floats  # (outputs, rows)
    weights: Floats | None


@dataclass(frozen=True, eq=False)
class Outputs:
    """Fits go by position. Naming a model costs more than a small fit, so it waits until one is asked for."""

    _models: Sequence[Model] | ResponseModels

    @classmethod
    def fitted(cls, batch: Batch, intercept: bool) -> Outputs:
        X, outputs, weights = batch
        if is_sparse(X) or len(outputs) == 1:
            return cls([fit_xy(X, y, intercept, weights) for y in outputs])
        from slopewise.api.responses import fit_responses

        responses = _numbered_outputs(len(outputs))
        table = dict(zip(numbered_names(X.shape[1]) + responses, (*X.T, *outputs), strict=True))
        formula = _formula(" + ".join(responses), intercept)
        if weights is None:
            return cls(fit_responses(formula, table))
        return cls(fit_responses(formula, table | {"weights": weights}, "weights"))

    def __len__(self) -> int:
        return len(self._models)

    def fit(self, index: int = 0) -> Fit:
        models = self._models
        return (models[index] if isinstance(models, Sequence) else models[models.responses[index]])._fit

    @property
    def dropped_rows(self) -> bool:
        models = self._models
        return bool(
            (self.fit().moments if isinstance(models, Sequence) else models._fits.members[0]).sums.dropped
        )

    def coefficients(self, positive: bool) -> Floats:
        """A finite row for each output, with any intercept first."""
        if positive:
            return np.array([estimates.nonnegative(self.fit(index)) for index in range(len(self))])
        if isinstance(self._models, Sequence):
            return np.array([estimates.shortest(each._fit, each._fit.solution.coef) for each in self._models])
        coef = self._models._estimates.coef
        return (estimates.shortest(self.fit(), coef) if np.isnan(coef).any() else coef).T

    def updated(self, batch: Batch) -> Outputs:
        X, outputs, weights = batch
        if weights is None and self.fit().design.weights:
            weights = np.ones(X.shape[0])
        features, models = numbered_names(X.shape[1]), []
        for index, y in enumerate(outputs):
            fit = _renamed(self.fit(index), features, "y", None if weights is None else "weights")
            models.append(
                Model(fit, _by_position=True).update((X, y) if weights is None else (X, y, weights))
            )
        return Outputs(models)

    def named(self, features: Sequence[str], responses: Sequence[Any], flavour: str) -> list[Model]:
        """The models, under the names given where a table could have them, and otherwise under numbers."""
        design, numbered = self.fit().design, _numbered_outputs(len(self))
        is_named = len(responses) == len(self) and all(name and isinstance(name, str) for name in responses)
        others = _apart((*(responses if is_named else numbered), "weights"), features)
        positions = numbered_names(len(design.formula.dot))
        with open_source(dict.fromkeys((*features, *others), np.zeros(1))) as table:
            if not features or table.names != (*features, *others):  # One was tidied, or taken for an index.
                features, others = positions, (*numbered, "weights")
        weights = others[-1] if design.weights else None
        return [
            Model(
                _renamed(self.fit(index), tuple(features), name, weights), flavour, (), features == positions
            )
            for index, name in enumerate(others[:-1])
        ]


def _numbered_outputs(count: int) -> tuple[str, ...]:
    return ("y",) if count == 1 else tuple(f"y{number}" for number in range(1, count + 1))


def _formula(response: str, intercept: bool) -> str:
    return f"{response} ~ {'' if intercept else '0 + '}."


def _apart(names: Sequence[str], others: Sequence[str]) -> tuple[str, ...]:
    """The names, lengthened until each differs from the others and from those before it."""
    taken, free = {name.casefold() for name in others}, []
    for name in names:
        while name.casefold() in taken:
            name += "_"
        taken.add(name.casefold())
        free.append(name)
    return tuple(free)


def _renamed(fit: Fit, features: tuple[str, ...], response: str, weights: str | None) -> Fit:
    """A fit of plain columns under other names. If it gains weights, its own rows get a weight of 1."""
    old, basis = fit.moments, fit.moments.basis
    names = (*features, response) if weights is None else (*features, response, weights)
    singles = (*old.design.single, False)
    columns = tuple(
        Column(name, Kind.NUMBER, (), single) for name, single in zip(names, singles, strict=False)
    )
    design = build_design(
        _formula(backticked(response), old.design.intercept), features, columns, weights, ()
    )
    gained = (0, len(names) - len(basis.shift))

    def widened(sums: Sums) -> Sums:
        low, high = (np.pad(bound, gained, constant_values=1) for bound in (sums.low, sums.high))
        return replace(sums, low=low, high=high, missing=np.pad(sums.missing, gained))

    sums, rough = old.sums, old.rough
    if any(gained):
        exponent = None if basis.exponent is None else np.pad(basis.exponent, gained)
        basis, sums = replace(basis, shift=np.pad(basis.shift, gained), exponent=exponent), widened(sums)
        rough = sums if rough is old.sums else rough and widened(rough)
    return Fit(Moments.of(replace(basis, plan=plan_for(design)), sums, rough), fit.solution)
