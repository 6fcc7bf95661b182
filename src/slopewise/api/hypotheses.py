"""The results of F tests, and the comparison of two models."""

from __future__ import annotations

from dataclasses import asdict, dataclass
from typing import TYPE_CHECKING, Any

from slopewise.errors import SlopewiseError
from slopewise.inference.fit import Fit, FTest
from slopewise.present.document import Displayed, Document
from slopewise.present.hypotheses import hypothesis_summary

if TYPE_CHECKING:
    from slopewise.api.model import Model


@dataclass(frozen=True, repr=False)
class Hypothesis(Displayed):
    hypothesis: str
    f: float
    df: int
    df_resid: int
    p: float

    def to_dict(self) -> dict[str, Any]:
        return asdict(self)

    def _document(self) -> Document:
        return hypothesis_summary(self.hypothesis, FTest(self.f, self.df, self.df_resid, self.p))


def compare(small: Model, large: Model) -> Hypothesis:
    """The F test that the larger model's further terms add nothing, under its covariance."""
    from slopewise.inference.nesting import nested_test

    if not all(isinstance(getattr(model, "_fit", None), Fit) for model in (small, large)):
        raise SlopewiseError("compare takes two models from fit or fit_xy.")
    if small._fit.solution.rank > large._fit.solution.rank:
        small, large = large, small
    hypothesis = f"'{large.formula}' is no better than '{small.formula}'"
    return Hypothesis(hypothesis, *nested_test(small._fit, large._fit))
