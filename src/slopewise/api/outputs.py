"""Models for the columns of Y on one matrix X, fitted at once or batch by batch."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from slopewise.api import estimates
from slopewise.api.fit import fit, fit_xy
from slopewise.api.model import Model
from slopewise.sources.arrays import numbered_names
from slopewise.sources.base import Floats
from slopewise.sources.opening import open_source
from slopewise.sources.sparse import is_sparse
from slopewise.syntax.spelling import backticked

if TYPE_CHECKING:
    from slopewise.api.responses import ResponseModels


class Batch(NamedTuple):
    X: Any
    outputs: Floats  # (outputs, rows)
    weights: Floats | None


class Naming(NamedTuple):
    """What the models call the columns."""

    features: tuple[str, ...]
    responses: tuple[str, ...]
    weights: str = "weights"

    @classmethod
    def usable(cls, features: Sequence[str], responses: Sequence[str]) -> Naming | None:
        """None where a table would tidy some name, or take it for an index."""
        taken, others = {name.casefold() for name in features}, []
        for name in (*responses, "weights"):
            while name.casefold() in taken:
                name += "_"
            taken.add(name.casefold())
            others.append(name)
        names = (*features, *others)
        with open_source(dict.fromkeys(names, np.zeros(1))) as table:
            return cls(tuple(features), tuple(others[:-1]), others[-1]) if table.names == names else None

    def table(self, batch: Batch) -> dict[str, Any]:
        X = batch.X.toarray() if is_sparse(batch.X) else batch.X
        columns = dict(zip(self.features + self.responses, (*X.T, *batch.outputs), strict=True))
        return columns if batch.weights is None else columns | {self.weights: batch.weights}


@dataclass(frozen=True, eq=False)
class Outputs:
    """Models that were fitted together are made only when asked for, since that costs more than fitting."""

    _models: Sequence[Model] | ResponseModels
    _naming: Naming | None  # None for models from `fit_xy`.
    _flavour: str

    @classmethod
    def fitted(cls, batch: Batch, intercept: bool, naming: Naming | None, flavour: str) -> Outputs:
        count = len(batch.outputs)
        if is_sparse(batch.X) or (naming is None and count == 1):
            return cls([fit_xy(batch.X, y, intercept, batch.weights) for y in batch.outputs], None, flavour)
        naming = naming or Naming(numbered_names(batch.X.shape[1]), numbered_outputs(count))
        formula = f"{' + '.join(map(backticked, naming.responses))} ~ {'' if intercept else '0 + '}."
        arguments = formula, naming.table(batch), None if batch.weights is None else naming.weights
        if count == 1:
            return cls([fit(*arguments)], naming, flavour)
        from slopewise.api.responses import fit_responses

        return cls(fit_responses(*arguments), naming, flavour)

    def __len__(self) -> int:
        return len(self._models)

    def __iter__(self) -> Iterator[Model]:
        models, naming = self._models, self._naming
        by_position = naming is None or naming.features == numbered_names(len(naming.features))
        for model in models if isinstance(models, Sequence) else map(models.__getitem__, models):
            is_ready = (model._flavour, model._by_position) == (self._flavour, by_position)
            yield model if is_ready else replace(model, _flavour=self._flavour, _by_position=by_position)

    @property
    def first(self) -> Model:
        return next(iter(self))

    def coefficients(self, positive: bool) -> Floats:
        """A finite row for each output, with any intercept first."""
        if positive or isinstance(self._models, Sequence):
            fits = [model._fit for model in self]
            return np.array(
                [
                    estimates.nonnegative(f) if positive else estimates.shortest(f, f.solution.coef)
                    for f in fits
                ]
            )
        return estimates.shortest(self.first._fit, self._models._estimates.coef).T

    def updated(self, batch: Batch) -> Outputs:
        models, naming = list(self), self._naming
        if batch.weights is None and models[0]._design.weights:
            batch = batch._replace(weights=np.ones(batch.X.shape[0]))
        elif batch.weights is not None and not models[0]._design.weights:
            models = [
                estimates.with_unit_weights(each, naming.weights if naming else "weights") for each in models
            ]
        if naming:
            table = naming.table(batch)
            return replace(self, _models=[model.update(table) for model in models])
        extra = () if batch.weights is None else (batch.weights,)
        pairs = zip(models, batch.outputs, strict=True)
        return replace(self, _models=[model.update((batch.X, y, *extra)) for model, y in pairs])


def numbered_outputs(count: int) -> tuple[str, ...]:
    return ("y",) if count == 1 else tuple(f"y{number}" for number in range(1, count + 1))
