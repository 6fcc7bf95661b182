"""Ridge, lasso and elastic net."""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from numbers import Real
from typing import TYPE_CHECKING, Any

import numpy as np

from slopewise.api.new_rows import open_new_rows
from slopewise.api.output import PathLike
from slopewise.api.prediction import Job
from slopewise.design.binding import bind, needed_names
from slopewise.design.terms import Design
from slopewise.errors import SlopewiseError, choose, quoted
from slopewise.inference.prediction import Predictor
from slopewise.moments.folds import Folds
from slopewise.moments.moments import dropped_record
from slopewise.present.document import Displayed, Document
from slopewise.present.penalized_text import penalized_cautions, penalized_summary
from slopewise.present.summary import equation
from slopewise.relevance.penalties import PenalizedFit, fit_path
from slopewise.relevance.validation import RULES
from slopewise.sources.base import Floats, Source, Table
from slopewise.sources.opening import open_source
from slopewise.sources.tables import as_records, make_table

if TYPE_CHECKING:
    import polars as pl
    from matplotlib.figure import Figure


def fit_penalized(
    formula: str,
    data: Any,
    l1_ratio: float = 1.0,
    alpha: float | None = None,
    folds: int = 10,
    *,
    weights: str | None = None,
    rule: str = "min",
    seed: int = 0,
) -> PenalizedModel:
    """Fits the lasso (`l1_ratio=1`), ridge (`l1_ratio=0`) or an elastic net between them.

    On columns standardised to variance 1, and with the intercept free, it minimises

        mean(residual²) / 2 + alpha * (l1_ratio * |b|₁ + (1 - l1_ratio) * |b|² / 2)

    and reports b in the original units. With no `alpha`, cross-validation chooses it: `rule="min"` takes the
    least error, and "1se" the largest alpha within one standard error of that. `seed` deals the folds.
    """
    if not isinstance(l1_ratio, Real) or not 0 <= l1_ratio <= 1:
        raise SlopewiseError(
            f"l1_ratio cannot be {quoted(l1_ratio)}. Use a number from 0 (ridge) to 1 (the lasso)."
        )
    if alpha is not None and (not isinstance(alpha, Real) or not 0 <= alpha < math.inf):
        raise SlopewiseError(
            f"alpha cannot be {quoted(alpha)}. Use one number from 0 up, or leave it out to cross-validate."
        )
    rule, dealt = choose("rule", rule, RULES), Folds(folds, seed)
    with open_source(data, needed_names(formula, weights=weights)) as source:
        design = bind(formula, source, weights)
        fit = fit_path(design, source, float(l1_ratio), None if alpha is None else float(alpha), dealt, rule)
        return PenalizedModel(fit, source.flavour, source.notes())


@dataclass(frozen=True, eq=False, repr=False)
class PenalizedModel(Displayed):
    """A penalised linear model. It is immutable, holds no rows, and prints as its summary."""

    _fit: PenalizedFit
    _flavour: str = "polars"
    _notes: tuple[str, ...] = ()

    @property
    def formula(self) -> str:
        return self._design.formula.text

    @property
    def names(self) -> tuple[str, ...]:
        return self._fit.moments.layout.names

    @property
    def coef(self) -> Floats:
        """The estimates in the original units, in the order of `names`."""
        return np.array(self._fit.coefs[self._fit.chosen])

    @property
    def alpha(self) -> float:
        return self._fit.alpha

    @property
    def l1_ratio(self) -> float:
        return self._fit.l1_ratio

    @property
    def nobs(self) -> int:
        return self._fit.moments.sums.rows

    @property
    def r2(self) -> float:
        return float(self._fit.r2[self._fit.chosen])

    @property
    def cv_mse(self) -> float:
        """The mean squared error on held-out rows; NaN if `alpha` was given."""
        return float(self._path()["cv_mse"][self._fit.chosen])

    @property
    def path(self) -> Table:
        """A row for each alpha, largest first: alpha, nonzero, r2, cv_mse, cv_se."""
        return make_table(self._path(), self._flavour)

    @property
    def path_coef(self) -> Floats:
        """The estimates at each row of `path`: (alphas, names)."""
        return self._fit.coefs.copy()

    @property
    def notes(self) -> tuple[str, ...]:
        return (*penalized_cautions(self._fit), *self._notes)

    def _path(self) -> dict[str, Any]:
        fit = self._fit
        mse, se = fit.validation[:2] if fit.validation else [fit.alphas * math.nan] * 2
        columns = {"alpha": fit.alphas, "nonzero": fit.nonzero, "r2": fit.r2, "cv_mse": mse, "cv_se": se}
        return {name: values.copy() for name, values in columns.items()}

    def _coefficients(self) -> dict[str, Any]:
        coef = self.coef
        return {"term": list(self.names), "estimate": coef, "std_coef": coef * self._fit.scales + 0.0}

    def _statistics(self) -> dict[str, Any]:
        row = {name: values[self._fit.chosen].item() for name, values in self._path().items()}
        return {"nobs": self.nobs, "l1_ratio": self.l1_ratio} | row

    def tidy(self) -> Table:
        """A row for each coefficient: term, estimate, std_coef (in standard deviations of both sides)."""
        return make_table(self._coefficients(), self._flavour)

    def glance(self) -> Table:
        """One row: nobs, l1_ratio, and the chosen row of `path`."""
        return make_table({name: [value] for name, value in self._statistics().items()}, self._flavour)

    def equation(self, digits: int = 6) -> str:
        """The fitted equation as text, without the terms that are zero."""
        layout, coef = self._fit.moments.layout, self.coef
        slopes = coef[int(layout.design.intercept) :]
        slopes[slopes == 0] = math.nan
        return equation(layout, coef, digits)

    def to_dict(self) -> dict[str, Any]:
        """What `slopewise fit --penalty ... --json` prints."""
        fit = self._fit
        return {
            "formula": self.formula,
            "penalty": fit.method.replace(" ", "-"),
            **self._statistics(),
            "folds": fit.validation and fit.validation.folds,
            "rule": fit.validation and fit.rule,
            "coefficients": as_records(self._coefficients()),
            "path": as_records(self._path()),
            "dropped": dropped_record(self._design, fit.moments.sums),
            "notes": list(self.notes),
        }

    def _document(self) -> Document:
        return penalized_summary(self._fit, self.notes)

    def plot(self) -> Figure:
        """The coefficients along the path, and the validation curve, as a Matplotlib figure."""
        from slopewise.present.choice_plots import path_figure

        return path_figure(self._fit)

    @property
    def _design(self) -> Design:
        return self._fit.moments.design

    @cached_property
    def _predictor(self) -> Predictor:
        return Predictor(self._fit.moments, self._fit.shifted)

    def _new_rows(self, data: Any) -> Source:
        return open_new_rows(self._design, False, data)

    def predict(self, data: Any) -> Floats:
        """One value for each row of `data`: NaN, with a warning, where there can be none."""
        with self._new_rows(data) as source:
            return Job.of(self._predictor).vector(source)

    def _beside_input(self, source: Source, *_interval: Any) -> Iterator[pl.DataFrame]:
        return Job.of(self._predictor).beside_input(source)

    def save(self, path: PathLike) -> None:
        """Writes the model as JSON, which `slopewise.load` reads. The file holds no rows and no code."""
        from slopewise.api.load import save
        from slopewise.api.penalized_file import penalized_record

        save(path, "penalized", penalized_record(self._fit, self._flavour, self._notes))


def restore(record: dict[str, Any]) -> PenalizedModel:
    from slopewise.api.penalized_file import penalized_from

    return PenalizedModel(*penalized_from(record))
