"""Held-out errors pooled over folds, and the choice that they make among ever larger models."""

from collections.abc import Callable, Iterable
from typing import NamedTuple

import numpy as np

from slopewise.sources.base import Floats
from slopewise.sources.parallel import one_blas_thread, ordered_map
from slopewise.sources.progress import tracking

RULES = ("min", "1se")
_TIE = 1e-9


def across_folds[A, T](work: Callable[[A], T], splits: Iterable[A], count: int, threaded: bool) -> list[T]:
    results = []
    with tracking("Cross-validating", count) as advance, one_blas_thread:
        for result in ordered_map(work, splits, None if threaded else 1):
            results.append(result)
            advance(1)
    return results


class Validation(NamedTuple):
    """For each candidate, the weighted mean squared error on held-out rows, and its standard error."""

    mse: Floats
    se: Floats
    folds: int

    @classmethod
    def pooled(cls, squares: Floats, weights: Floats) -> Validation:
        """From each fold's sums of squared errors (folds, candidates) and its total weight."""
        shares, errors = weights / weights.sum(), squares / weights[:, None]
        mse = shares @ errors
        size = np.where(mse > 0, mse, 1.0)  # Squaring an error could leave the range of floats.
        return cls(
            mse, size * np.sqrt(shares @ ((errors - mse) / size) ** 2 / (len(shares) - 1)), len(shares)
        )

    def choice(self, rule: str) -> int:
        """The candidate of least error or, under "1se", the first within a standard error of that."""
        best = int(np.nanargmin(self.mse))
        margin = self.se[best] if rule == "1se" else 0.0
        return int((self.mse <= self.mse[best] * (1 + _TIE) + margin).argmax())

    def in_units(self, unit: float) -> Validation:
        with np.errstate(over="ignore"):
            return Validation(self.mse * unit * unit, self.se * unit * unit, self.folds)
