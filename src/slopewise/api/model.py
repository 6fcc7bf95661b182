"""A fitted linear model, as users hold it."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

from slopewise.api.hypotheses import Hypothesis
from slopewise.api.new_rows import by_headers, expecting, open_new_rows
from slopewise.api.output import PathLike
from slopewise.api.prediction import Job, target_of
from slopewise.design.frame import Purpose, reader
from slopewise.errors import SlopewiseError
from slopewise.inference import hypotheses
from slopewise.inference.fit import Fit
from slopewise.inference.prediction import Interval, Predictor
from slopewise.inference.sparse import from_nonzeros
from slopewise.moments.fitting import extend
from slopewise.moments.moments import dropped_record
from slopewise.present import summary
from slopewise.present.document import Displayed, Document
from slopewise.sources.arrays import array_source
from slopewise.sources.base import Floats, Source, Table
from slopewise.sources.opening import open_source
from slopewise.sources.tables import as_records, make_table

if TYPE_CHECKING:
    import polars as pl
    from matplotlib.figure import Figure

    from slopewise.api.diagnosis import Diagnosis
    from slopewise.api.run import Run
    from slopewise.api.scoring import Score
    from slopewise.design.terms import Design


@dataclass(frozen=True, eq=False, repr=False)
class Model(Displayed):
    """A linear model. It is immutable, holds no rows, and prints as its summary."""

    _fit: Fit
    _flavour: str = "polars"
    _notes: tuple[str, ...] = ()  # What cannot be worked out from the fit, such as how a file was read.
    _by_position: bool = False  # Fitted on arrays.
    descent: Run | None = None
    _headers: tuple[str, ...] = ()  # X's own names, if it was a frame.

    @property
    def formula(self) -> str:
        return self._fit.design.formula.text

    @property
    def names(self) -> tuple[str, ...]:
        return self._fit.layout.names

    @property
    def coef(self) -> Floats:
        """The estimates, in the order of `names`; NaN where a column is aliased."""
        return self._fit.solution.coef.copy()

    @property
    def se(self) -> Floats:
        return self._fit.se.copy()

    @property
    def pvalues(self) -> Floats:
        return self._fit.pvalues.copy()

    @property
    def nobs(self) -> int:
        return self._fit.nobs

    @property
    def df_resid(self) -> int:
        return self._fit.df_resid

    @property
    def r2(self) -> float:
        return self._fit.r2

    @property
    def adj_r2(self) -> float:
        return self._fit.adj_r2

    @property
    def sigma(self) -> float:
        return self._fit.sigma

    @property
    def aic(self) -> float:
        return self._fit.aic

    @property
    def bic(self) -> float:
        return self._fit.bic

    @property
    def digits(self) -> int:
        """How many digits of the estimates and standard errors agree with exact arithmetic, at least."""
        return self._fit.digits

    @property
    def notes(self) -> tuple[str, ...]:
        """What the summary says about how the data was read, aliased columns and the like."""
        return (*summary.cautions(self._fit), *self._notes)

    def tidy(self, level: float = 0.95) -> Table:
        """A row for each coefficient: term, estimate, se, t, p, lower, upper."""
        columns = self._fit.coefficients(level)
        return make_table({name: values.copy() for name, values in columns.items()}, self._flavour)

    def glance(self) -> Table:
        """One row of statistics for the whole fit."""
        return make_table({name: [value] for name, value in self._fit.glance().items()}, self._flavour)

    def anova(self) -> Table:
        """The type II table: each term, whole, tested against the terms that do not contain it."""
        return make_table(hypotheses.anova(self._fit), self._flavour)

    def test(self, hypothesis: str) -> Hypothesis:
        """The Wald F test of linear restrictions on the coefficients, such as "a = b, c = 0"."""
        return Hypothesis(hypothesis, *hypotheses.linear_test(self._fit, hypothesis))

    def equation(self, digits: int = 6) -> str:
        """The fitted equation as text, to so many significant digits."""
        return summary.equation(self._fit.layout, self._fit.solution.coef, digits)

    def to_dict(self, level: float = 0.95) -> dict[str, Any]:
        """What `slopewise fit --json` prints."""
        fit = self._fit
        details = {
            "coefficients": as_records(fit.coefficients(level)),
            "dropped": dropped_record(fit.design, fit.moments.sums),
            "notes": list(self.notes),
        }
        return {"formula": self.formula} | fit.glance() | details

    def _document(self, level: float = 0.95) -> Document:
        return summary.summary(self._fit, self.notes, level)

    @cached_property
    def _predictor(self) -> Predictor:
        return Predictor.of(self._fit)

    @property
    def _design(self) -> Design:
        return self._fit.design

    def _in_order(self, X: Any) -> Any:
        return by_headers(X, self._headers) if self._headers else X

    def _new_rows(self, data: Any, also: tuple[str, ...] = ()) -> Source:
        return open_new_rows(self._fit.design, self._by_position, self._in_order(data), also)

    def _observed_rows(self, data: Any, purpose: Purpose = "fit", also: tuple[str, ...] = ()) -> Source:
        """Rows that come with their response: (X, y), or (X, y, weights), for a model fitted on arrays."""
        design = self._fit.design
        if self._by_position and isinstance(data, tuple) and len(data) > 1:
            extras = [name for name in (design.weights, *(each.name for each in design.required)) if name]
            if purpose == "fit" and len(data) < 2 + len(extras):
                raise SlopewiseError(f"This needs all that the fit had. Pass (X, y, {', '.join(extras)}).")
            named = {design.response_label: data[1]} | dict(zip(extras, data[2:], strict=False))
            return array_source(self._in_order(data[0]), named.pop("y", None), named)
        if self._by_position and hasattr(data, "shape") and "y" not in getattr(data, "columns", ()):
            raise SlopewiseError(
                "This model was fitted on arrays, and needs y here too. Pass the pair (X, y)."
            )
        request = reader(design, purpose).request
        return expecting(open_source(data, request.numbers + request.labels + also), design)

    def predict(self, data: Any) -> Floats:
        """One value for each row of `data`: NaN, with a warning, where there can be none."""
        with self._new_rows(data) as source:
            quick = from_nonzeros(self._predictor, source)
            return Job.of(self._predictor).vector(source) if quick is None else quick

    def predict_interval(
        self, data: Any, level: float = 0.95, kind: str = "prediction", weights: str | None = None
    ) -> Table:
        """A table of prediction, lower, upper and note, with a row for each row of `data`.

        A "prediction" interval is for one new observation, whose weight is 1 unless `weights` names a column.
        A "confidence" interval is for the mean of such observations.
        """
        interval = self._interval(level, kind, weights)
        with self._new_rows(data, interval.target.weights) as source:
            return Job.of(self._predictor, interval).table(source)

    def _interval(self, level: float, kind: str, weights: str | None) -> Interval:
        return Interval(self._fit, level, target_of(self._design, kind, weights))

    def _beside_input(
        self, source: Source, level: float, kind: str, weights: str | None
    ) -> Iterator[pl.DataFrame]:
        return Job.of(self._predictor, self._interval(level, kind, weights)).beside_input(source)

    def augment(self, data: Any) -> Table:
        """For each row that was fitted: fitted, residual, studentized_residual, leverage, cooks_distance."""
        from slopewise.api.augment import augment

        with self._observed_rows(data) as source:
            return augment(self._fit, source)

    def diagnose(self, data: Any) -> Diagnosis:
        """Checks the fit's assumptions on the rows that were fitted, and says what to do where one fails."""
        from slopewise.api.diagnosis import diagnosis_of
        from slopewise.inference.survey import survey

        with self._observed_rows(data) as source:
            return diagnosis_of(self._fit, source, survey(self._fit, source))

    def score(self, data: Any, level: float = 0.95, weights: str | None = None) -> Score:
        """RMSE, MAE, R² and the coverage of the prediction intervals, on rows whose response is known.

        The intervals use the column that `weights` names, or else the fit's own if the rows have it.
        Every row counts the same.
        """
        from slopewise.api.scoring import score

        own = self._design.weights
        with self._observed_rows(data, "score", () if weights is None else (weights,)) as source:
            if weights is None and own is not None and source.has(own):
                weights = own
            return score(self._predictor, source, self._interval(level, "prediction", weights))

    def plot(self, data: Any = None, kind: str = "overview", level: float = 0.95) -> Figure:
        """A Matplotlib figure of the fit and its residuals.

        `kind` picks one plot: "line", "fitted", "residuals", "qq", "leverage", "effects", or "coefficients",
        which needs no data.
        """
        from slopewise.api.plots import plot

        return plot(self._fit, None if data is None else lambda: self._observed_rows(data), kind, level)

    def update(self, data: Any) -> Model:
        """A new model, as if fitted on the old rows and these. Learned transforms stay as they are."""
        if self._fit.sandwich is not None:
            raise SlopewiseError(
                "Robust and clustered errors need every row again, so this model cannot be updated. "
                "Fit the old and the new data together; a list of files will do."
            )
        with self._observed_rows(data) as source:
            fit = Fit(*extend(self._fit.moments, source))
            return replace(
                self, _fit=fit, _notes=tuple(dict.fromkeys(self._notes + source.notes())), descent=None
            )

    def save(self, path: PathLike) -> None:
        """Writes the model as JSON, which `slopewise.load` reads. The file holds no rows and no code."""
        from slopewise.api.model_file import save_model

        save_model(self, path)
