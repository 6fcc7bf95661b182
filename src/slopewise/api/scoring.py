"""A model's accuracy on rows whose response is known."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from dataclasses import asdict, dataclass, replace
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from slopewise.design.formula import names_in
from slopewise.design.frame import reader
from slopewise.design.terms import Design
from slopewise.design.transforms import Evaluator
from slopewise.errors import SlopewiseError, counted, quoted, warn
from slopewise.inference.prediction import Interval, Predictor
from slopewise.inference.scores import Tally, tally_frame
from slopewise.present.document import Displayed, Document, Paragraph, number
from slopewise.present.summary import share
from slopewise.sources.base import Block, Request, Source

if TYPE_CHECKING:
    import polars as pl

_OBSERVED = "\0observed"  # No file's column has this name.


@dataclass(frozen=True, repr=False)
class Score(Displayed):
    """Errors are observed less predicted, and R² is measured about these rows' own mean."""

    response: str
    nobs: int
    skipped: int
    rmse: float
    mae: float
    bias: float
    r2: float
    coverage: float  # The share of the rows that lie within their prediction intervals.
    level: float

    @classmethod
    def of(cls, response: str, tally: Tally, level: float) -> Score:
        rows = tally.rows
        if not rows:
            raise SlopewiseError(
                f"No row has both a prediction and a value of {quoted(response)}, so there is nothing to "
                "score. Pass rows whose response is known."
            )
        errors = tally.error_norm / math.sqrt(rows), tally.absolute / rows, tally.errors / rows
        r2 = 1 - (tally.error_norm / tally.spread_norm) ** 2 if tally.spread_norm else math.nan
        coverage = tally.covered / tally.bounded if tally.bounded else math.nan
        return cls(response, rows, tally.skipped, *errors, r2, coverage, level)

    def to_dict(self) -> dict[str, Any]:
        return asdict(self)

    def _document(self) -> Document:
        text = (
            f"Against {self.response} in {counted(self.nobs, 'row')}: RMSE {number(self.rmse)}, "
            f"MAE {number(self.mae)}, R² {share(self.r2)}."
        )
        if not math.isnan(self.coverage):
            text += f" Coverage of the {100 * self.level:g}% prediction intervals: {self.coverage:.1%}."
        if self.skipped:
            text += f" Skipped {counted(self.skipped, 'row')} with no response or no prediction."
        return [Paragraph(text)]


def score(
    predictor: Predictor, source: Source, interval: Interval, level: float, weights: str | None
) -> Score:
    design, also = predictor.moments.design, Request(numbers=(weights,)) if weights else None
    work = partial(tally_frame, predictor, interval)
    return Score.of(
        design.response_label, reader(design, "score").reduce(source, work, Tally.merge, also), level
    )


class Scorer:
    """Scores the tables of any model's `_beside_input` as they pass, if the source has the response."""

    def __init__(self, design: Design | None, level: float, intervals_are_for_rows: bool) -> None:
        self._design, self._level, self._covers = design, level, intervals_are_for_rows
        self.score: Score | None = None

    def watching(
        self, source: Source, beside_input: Callable[[Source], Iterator[pl.DataFrame]]
    ) -> Iterator[pl.DataFrame]:
        design = self._design
        if design is None or not all(map(source.has, names_in(design.formula.response))):
            yield from beside_input(source)
            return
        tally, passed = Tally(), 0
        try:
            for table in beside_input(_with_observed(design, source)):
                tally = tally.merge(self._tally(table))
                passed += len(table)
                yield table.drop(_OBSERVED)
        except SlopewiseError as error:
            # Predictions need no response. If the fault lies anywhere else, it stops this pass too.
            for table in beside_input(source):
                yield table.slice(passed)
                passed = max(0, passed - len(table))
            warn(f"The predictions are complete, but were not scored. {error}")
        else:
            self.score = Score.of(design.response_label, tally, self._level) if tally.rows else None

    def _tally(self, table: pl.DataFrame) -> Tally:
        added = {
            name.partition("_")[0]: name for name in table.columns[table.get_column_index(_OBSERVED) + 1 :]
        }
        actual, prediction = (table.get_column(name).to_numpy() for name in (_OBSERVED, added["prediction"]))
        has_bounds = self._covers and "upper" in added
        return Tally.of(
            actual,
            prediction,
            table.get_column(added["upper"]).to_numpy() - prediction if has_bounds else None,
        )


def _with_observed(design: Design, source: Source) -> Source:
    """The source, with the response's value as one more column of its whole rows."""
    names = names_in(design.formula.response)

    def map_blocks(request: Request, function: Callable[[Block], Any]) -> Iterator[Any]:
        wider = request._replace(numbers=request.numbers + names)
        return source.map(wider, partial(_observe, design, names, function))

    twin = source.borrowed()
    vars(twin)["map"] = map_blocks
    return twin


def _observe(design: Design, names: tuple[str, ...], function: Callable[[Block], Any], block: Block) -> Any:
    import polars as pl

    asked, own = block.numbers[: -len(names)], block.numbers[-len(names) :]
    actual = Evaluator(dict(zip(names, own, strict=True)), design.learned)(design.formula.response)
    if np.isinf(actual).any():
        row = block.start + int(np.isinf(actual).argmax()) + 1
        raise SlopewiseError(f"{design.response_label} has no finite value in row {row}.")
    whole = block.whole_rows
    if whole is not None:
        observed = pl.Series(_OBSERVED, actual, dtype=pl.Float64)
        whole = whole.with_columns(observed)
    return function(replace(block, numbers=asked, whole_rows=whole))
