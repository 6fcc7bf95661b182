"""Whether to believe a fit: the checks of its assumptions, as users hold them."""

from dataclasses import asdict, dataclass
from typing import Any

import numpy as np

from slopewise.errors import SlopewiseError, counted, quoted, suggestion
from slopewise.inference.checks import Status, findings, leave_one_out
from slopewise.inference.fit import Fit
from slopewise.inference.influence import cooks_distance, studentized
from slopewise.inference.survey import Survey
from slopewise.inference.unusual import unusual
from slopewise.present.diagnosis_text import Check, UnusualRow, diagnosis_document, worded
from slopewise.present.document import Displayed, Document
from slopewise.sources.base import Source, Table
from slopewise.sources.tables import make_table

_ROWS_KEPT, _ROWS_PRINTED = 25, 8
_TABLE_COLUMNS = ("check", "test", "statistic", "p", "size", "status", "verdict", "advice")


@dataclass(frozen=True, eq=False, repr=False)
class Diagnosis(Displayed):
    """The checks of a fit. `diagnosis["nonlinearity"]` is one of them."""

    checks: tuple[Check, ...]
    unusual_rows: tuple[UnusualRow, ...]  # The worst few, worst first.
    loo_rmse: float
    predicted_r2: float
    _fit: Fit
    _flavour: str

    def __getitem__(self, name: str) -> Check:
        by_name = {check.check: check for check in self.checks}
        if name not in by_name:
            raise SlopewiseError(
                f"There is no check {quoted(name)}.{suggestion(str(name), by_name)} "
                f"Use one of: {', '.join(by_name)}."
            )
        return by_name[name]

    def __iter__(self) -> Any:
        return iter(self.checks)

    @property
    def problems(self) -> tuple[str, ...]:
        """The names of the checks that found a problem."""
        return tuple(check.check for check in self.checks if check.status == Status.PROBLEM)

    @property
    def influential_rows(self) -> tuple[int, ...]:
        """The numbers, counted from 1, of the rows that sway the fit most."""
        return tuple(each.row for each in self.unusual_rows if each.influential)

    @property
    def table(self) -> Table:
        """A row for each check: check, test, statistic, p, size, status, verdict, advice."""
        columns = {name: [getattr(check, name) for check in self.checks] for name in _TABLE_COLUMNS}
        return make_table(columns, self._flavour)

    def to_dict(self) -> dict[str, Any]:
        return {
            "problems": list(self.problems),
            "checks": [asdict(check) for check in self.checks],
            "unusual_rows": [row._asdict() for row in self.unusual_rows],
            "loo_rmse": self.loo_rmse,
            "predicted_r2": self.predicted_r2,
        }

    def _document(self) -> Document:
        rows = self.unusual_rows[:_ROWS_PRINTED]
        return diagnosis_document(self._fit, self.checks, rows, (self.loo_rmse, self.predicted_r2))


def diagnosis_of(fit: Fit, source: Source, survey: Survey) -> Diagnosis:
    require_own_rows(fit, survey, "The checks need")
    rows = _unusual_rows(fit, source, survey)
    checks = worded(fit, findings(fit, survey), rows)
    return Diagnosis(checks, rows, *leave_one_out(fit, survey), fit, source.flavour)


def require_own_rows(fit: Fit, survey: Survey, subject: str) -> None:
    if not survey.is_of(fit):
        these = "other values" if survey.rows == fit.nobs else counted(survey.rows, "usable row")
        raise SlopewiseError(
            f"{subject} the {counted(fit.nobs, 'row')} that the model was fitted on, but this data has "
            f"{these}. Pass the same data, or use score() for held-out rows."
        )


def _unusual_rows(fit: Fit, source: Source, survey: Survey) -> tuple[UnusualRow, ...]:
    if not fit.sigma > 0:
        return ()
    sample = survey.sample
    influential, notable = unusual(fit, sample.standard, sample.leverage)
    cooks = cooks_distance(fit, sample.standard, sample.leverage)
    order = np.lexsort((-np.nan_to_num(cooks, nan=np.inf), ~influential))
    order = order[(influential | notable)[order]][:_ROWS_KEPT]
    columns = (sample.position, influential, studentized(fit, sample.standard), sample.leverage, cooks)
    cells = zip(*(values[order].tolist() for values in columns), strict=True)
    return tuple(UnusualRow(position + 1, source.locate(position), *rest) for position, *rest in cells)
