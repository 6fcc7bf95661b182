"""A model's accuracy on rows whose response is known."""

import math
from dataclasses import asdict, dataclass
from functools import partial
from typing import Any

from slopewise.design.frame import reader
from slopewise.errors import SlopewiseError, counted, quoted
from slopewise.inference.prediction import Interval, Predictor
from slopewise.inference.scores import Tally, tally_frame
from slopewise.present.document import Displayed, Document, Paragraph, number
from slopewise.present.summary import share
from slopewise.sources.base import Request, Source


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


def score(predictor: Predictor, source: Source, interval: Interval) -> Score:
    design, work = predictor.moments.design, partial(tally_frame, predictor, interval)
    tally = reader(design, "score").reduce(source, work, Tally.merge, Request(interval.target.weights))
    return Score.of(design.response_label, tally, interval.level)
