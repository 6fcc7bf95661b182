"""A model past the column limit: it has estimates and predictions, but no standard errors."""

from __future__ import annotations

import math
import os
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NoReturn

import numpy as np

from slopewise.api.descent_file import descent_from, descent_record
from slopewise.api.load import save
from slopewise.api.model_file import available_flavour
from slopewise.api.output import PathLike
from slopewise.api.prediction import Failures, appended, warn_of, with_warning
from slopewise.api.records import Record, design_from, design_record, pack, unpack
from slopewise.api.run import Run
from slopewise.api.wide_rows import as_matrix, complete_rows
from slopewise.design.frame import Frame, reader
from slopewise.design.layout import Layout
from slopewise.design.terms import MAX_COLUMNS, Design
from slopewise.design.wide import WideDesign, sparse_rows
from slopewise.errors import SlopewiseError, counted
from slopewise.present import summary
from slopewise.present.document import Bullets, Displayed, Document, Grid, Heading, number
from slopewise.sources.arrays import numbered_names
from slopewise.sources.base import Block, Floats, Request, Source, Table
from slopewise.sources.opening import open_source
from slopewise.sources.tables import as_records, make_table

if TYPE_CHECKING:
    import polars as pl

_ROWS_SHOWN = 15


@dataclass(frozen=True, eq=False, repr=False)
class WideModel(Displayed):
    _coef: Floats
    _intercept: bool
    _layout: Layout | None  # None if it was fitted on arrays.
    _flavour: str
    nobs: int
    _dropped: int
    r2: float
    _residual_norm: float
    notes: tuple[str, ...]
    descent: Run

    aic = bic = math.nan  # These need the rank.

    @property
    def formula(self) -> str:
        return self._layout.design.formula.text if self._layout else f"y ~ {'0 + ' * (not self._intercept)}."

    @property
    def names(self) -> tuple[str, ...]:
        if self._layout:
            return self._layout.names
        return ("Intercept",) * self._intercept + numbered_names(len(self._coef) - self._intercept)

    @property
    def coef(self) -> Floats:
        return self._coef.copy()

    @property
    def se(self) -> Floats:
        return np.full(len(self._coef), np.nan)

    pvalues = se

    @property
    def df_resid(self) -> int:
        """As if no column were redundant."""
        return max(0, self.nobs - len(self._coef))

    @property
    def sigma(self) -> float:
        return self._residual_norm / math.sqrt(self.df_resid or math.nan)

    @property
    def adj_r2(self) -> float:
        return 1 - (1 - self.r2) * (self.nobs - self._intercept) / (self.df_resid or math.nan)

    def tidy(self, level: float = 0.95) -> Table:
        """The usual table, in which only term and estimate are filled."""
        return make_table(self._coefficients(), self._flavour)

    def glance(self) -> Table:
        return make_table({name: [value] for name, value in self._figures().items()}, self._flavour)

    def to_dict(self, level: float = 0.95) -> dict[str, Any]:
        details = {"coefficients": as_records(self._coefficients()), "dropped": {"rows": self._dropped}}
        return {"formula": self.formula} | self._figures() | details | {"notes": list(self.notes)}

    def predict(self, data: Any) -> Floats:
        """One value for each row of `data`: NaN, with a warning, for a missing cell or an unseen level."""
        if self._layout or isinstance(data, Source | str | os.PathLike | dict):
            with self._new_rows(data) as source:
                values = np.concatenate(list(self._map(source, lambda _, values: values)))
        else:
            values = self._from_matrix(as_matrix(data))
        warn_of(_failures(values), len(values))
        return values

    def save(self, path: PathLike) -> None:
        """Writes the model as JSON, which `slopewise.load` reads."""
        layout = self._layout and {
            "design": design_record(self._layout.design),
            "levels": self._layout.levels,
        }
        content = {
            "estimates": pack(self._coef),
            "intercept": self._intercept,
            "layout": layout,
            "tables": self._flavour,
            "rows": [self.nobs, self._dropped],
            "quality": pack(np.array([self.r2, self._residual_norm])),
            "notes": self.notes,
            "descent": descent_record(self.descent._descent),
        }
        save(path, "wide", content)

    def _needs_moments(self, *_: Any, **__: Any) -> NoReturn:
        raise SlopewiseError(
            f"This needs cross-products, which a model of over {MAX_COLUMNS:,} columns does not keep. "
            "Use its coef, tidy() and predict(), or fit fewer columns."
        )

    anova = test = equation = predict_interval = update = augment = diagnose = plot = _needs_moments
    _fit = property(_needs_moments)

    def _coefficients(self) -> dict[str, Any]:
        unknown = dict.fromkeys(("se", "t", "p", "lower", "upper"), self.se)
        return {"term": list(self.names), "estimate": self.coef} | unknown

    def _figures(self) -> dict[str, Any]:
        return {
            name: getattr(self, name) for name in ("nobs", "df_resid", "r2", "adj_r2", "sigma", "aic", "bic")
        }

    def _document(self, level: float = 0.95) -> Document:
        rows = [
            [name, number(value)] for name, value in zip(self.names, self._coef[:_ROWS_SHOWN], strict=False)
        ]
        quality = f"R² {summary.share(self.r2)}, and typical error (sigma) {number(self.sigma)}."
        size = f"{counted(self.nobs, 'row')}. tidy() or --json lists all {len(self._coef):,} estimates."
        references = summary.reference_levels(self._layout) if self._layout else []
        return [
            Heading(f"Linear regression: {' '.join(self.formula.split())}"),
            Grid(["term", "estimate"], [*rows, ["...", ""]], "<>"),
            Bullets([quality, f"Used {size}", *references, *self.notes]),
        ]

    @property
    def _design(self) -> Design | None:
        return self._layout.design if self._layout else None

    @property
    def _request(self) -> Request:
        if self._layout:
            return reader(self._layout.design, "predict").request
        return Request(numbers=self.names[self._intercept :])

    def _new_rows(self, data: Any) -> Source:
        return open_source(data, self._request.numbers + self._request.labels)

    def _beside_input(self, source: Source, *_: Any) -> Iterator[pl.DataFrame]:
        def extended(block: Block, values: Floats) -> tuple[pl.DataFrame, Failures]:
            assert block.whole_rows is not None
            return appended(block.whole_rows, {"prediction": values}), _failures(values)

        return with_warning(self._map(source, extended, whole_rows=True))

    def _map[T](
        self, source: Source, use: Callable[[Block, Floats], T], whole_rows: bool = False
    ) -> Iterator[T]:
        if self._layout is None:
            request = self._request._replace(whole_rows=whole_rows)
            return source.map(request, lambda b: use(b, self._from_matrix(as_matrix(b.numbers).T)))
        frames = reader(self._layout.design, "predict")
        return frames.map(source, lambda f: use(f.block, self._from_frame(f)), Request(whole_rows=whole_rows))

    def _from_matrix(self, matrix: Any) -> Floats:
        if matrix.shape[1] != (expected := len(self._coef) - self._intercept):
            raise SlopewiseError(
                f"X has {counted(matrix.shape[1], 'column')}, but the model was fitted on {expected:,}. "
                "Pass a matrix with a row for each prediction."
            )
        return np.where(complete_rows(matrix), self._combined(matrix), np.nan)

    def _from_frame(self, frame: Frame) -> Floats:
        assert self._layout is not None
        frame.refuse_infinity(usable := frame.usable())
        matrix, known = sparse_rows(self._layout, frame)
        return np.where(
            usable & known, self._combined(matrix) + (0 if frame.offset is None else frame.offset), np.nan
        )

    def _combined(self, matrix: Any) -> Any:
        return matrix @ self._coef[self._intercept :] + self._coef[0] * self._intercept


def _failures(values: Floats) -> Failures:
    return Failures({"a cell is missing or a level is new": int(np.isnan(values).sum())})


def restore(record: Record) -> WideModel:
    saved = record["layout"]
    layout = saved and Layout(WideDesign.of(design_from(saved["design"])), tuple(map(tuple, saved["levels"])))
    coef = unpack(record["estimates"], len(layout.names) if layout else -1)
    (nobs, dropped), (r2, residual_norm) = record["rows"], unpack(record["quality"]).tolist()
    flavour, run = available_flavour(record["tables"]), Run(descent_from(record["descent"]))
    notes = tuple(record["notes"])
    return WideModel(coef, record["intercept"], layout, flavour, nobs, dropped, r2, residual_norm, notes, run)
