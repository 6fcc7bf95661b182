"""Which predictors matter."""

from __future__ import annotations

from dataclasses import asdict, dataclass, replace
from numbers import Real
from typing import TYPE_CHECKING, Any

from slopewise.design.binding import bind, needed_names
from slopewise.design.terms import Design
from slopewise.errors import SlopewiseError, quoted
from slopewise.inference.distributions import check_level
from slopewise.inference.fit import Fit
from slopewise.inference.robust import sandwich
from slopewise.moments.fitting import least_squares
from slopewise.present import explanation
from slopewise.present.document import Displayed, Document
from slopewise.present.verdict_sentences import headlines
from slopewise.relevance.findings import Findings, Group, find
from slopewise.sources.base import Source, Table
from slopewise.sources.opening import open_source
from slopewise.sources.tables import as_records, make_table

if TYPE_CHECKING:
    from matplotlib.figure import Figure

MOST_TERMS = 1_000
_INTERCEPT_NOTE = "An intercept was added: without one, any column with a nonzero mean would seem to matter."


@dataclass(frozen=True)
class RedundantSet:
    """Terms that carry the same information about the response."""

    terms: tuple[str, ...]
    keep: tuple[str, ...]
    drop: tuple[str, ...]
    equation: str  # The tightest relation among them.
    equations: tuple[str, ...]
    unique_r2: float  # The R² lost by dropping them all. The rest is the F test of that.
    f: float
    df: int
    df_resid: float
    p: float


@dataclass(frozen=True, eq=False, repr=False)
class Explanation(Displayed):
    """A verdict on each term, with the evidence. It holds no rows, and prints as a report."""

    _findings: Findings
    _flavour: str
    _notes: tuple[str, ...]

    @property
    def table(self) -> Table:
        """A row for each term, in the formula's order."""
        columns = self._findings.columns
        return make_table({name: values.copy() for name, values in columns.items()}, self._flavour)

    @property
    def sentences(self) -> tuple[str, ...]:
        """The plain sentences with which the report opens."""
        return tuple(headlines(self._findings))

    @property
    def redundant_sets(self) -> list[RedundantSet]:
        return [self._redundant_set(group) for group in self._findings.groups]

    def _redundant_set(self, group: Group) -> RedundantSet:
        drop = [term for term in group.terms if term not in group.keep]
        terms, keep, dropped = (
            tuple(self._findings.labels(each)) for each in (group.terms, group.keep, drop)
        )
        equations = tuple(map(explanation.equation_text, group.equations))
        return RedundantSet(
            terms, keep, dropped, "".join(equations[:1]), equations, group.unique_r2, *group.test
        )

    @property
    def suggested_formula(self) -> str:
        """The formula without the unrelated terms, and without the redundant ones that can go together."""
        return self._findings.suggested_formula

    @property
    def r2(self) -> float:
        return self._findings.fit.r2

    @property
    def r2_lost(self) -> float:
        """The R² that the suggested formula gives up."""
        return self._findings.r2_lost

    @property
    def nobs(self) -> int:
        return self._findings.fit.nobs

    @property
    def notes(self) -> tuple[str, ...]:
        return (*explanation.method_notes(self._findings), *self._notes)

    def plot(self) -> Figure:
        """The shares of R² as bars, coloured by verdict."""
        from slopewise.present.share_plot import share_plot

        return share_plot(self._findings)

    def to_dict(self) -> dict[str, Any]:
        """What `slopewise explain --json` prints."""
        return {
            "formula": self._findings.fit.design.formula.text,
            "nobs": self.nobs,
            "r2": self.r2,
            "sentences": list(self.sentences),
            "table": as_records(self._findings.columns),
            "redundant_sets": list(map(asdict, self.redundant_sets)),
            "suggested_formula": self.suggested_formula,
            "r2_lost": self.r2_lost,
            "notes": list(self.notes),
        }

    def _document(self) -> Document:
        return explanation.explanation(self._findings, self.notes)


def explain(
    formula: str,
    data: Any,
    weights: str | None = None,
    cluster: str | None = None,
    small: float = 0.1,
    level: float = 0.95,
) -> Explanation:
    """Says of each term whether it matters, or is redundant, weak, unrelated or inconclusive.

    `data`, `weights` and `cluster` are as for `fit`. A partial correlation that is surely under `small` is
    too small to matter. `level` is that of the intervals shown; the verdicts do not depend on it.
    """
    if not (isinstance(small, Real) and 0 < small < 1):
        raise SlopewiseError(
            f"small cannot be {quoted(small)}. Use a correlation between 0 and 1, such as 0.1."
        )
    check_level(level)
    with open_source(data, needed_names(formula, weights=weights, cluster=cluster)) as source:
        design = bind(formula, source, weights, required=() if cluster is None else (cluster,))
        return _explain(design, None, source, cluster, float(small), level)


def explain_fit(fit: Fit, source: Source, small: float = 0.1, level: float = 0.95) -> Explanation:
    """Explains a fit to the rows of an open source. It keeps the fit's clusters, if it has any."""
    return _explain(fit.design, fit, source, fit.sandwich.cluster if fit.sandwich else None, small, level)


def _explain(
    design: Design, fit: Fit | None, source: Source, cluster: str | None, small: float, level: float
) -> Explanation:
    if not design.terms:
        raise SlopewiseError("The formula has no terms to explain. Name some, or use '~ .' for every column.")
    if len(design.terms) > MOST_TERMS:
        raise SlopewiseError(
            f"The formula has {len(design.terms):,} terms, and explain takes up to {MOST_TERMS:,}. Narrow "
            "them down first, with correlate(target=...) or a lasso (fit_penalized)."
        )
    notes: tuple[str, ...] = ()
    if not design.intercept:
        formula, fit, notes = design.formula, None, (_INTERCEPT_NOTE,)
        required, reserved = [name for name, _ in design.required], set(source.names) - set(formula.dot)
        design = bind(f"{formula.text} + 1", source, design.weights, required, reserved)
    fit = fit or Fit(*least_squares(design, source))
    if not fit.total_norm:
        raise SlopewiseError(
            f"{quoted(design.response_label)} has the same value in every row used ({fit.nobs:,}), so "
            "there is nothing to explain. Check the response, and the rows that were dropped."
        )
    if fit.cov not in ("HC3", "cluster"):
        fit = replace(fit, sandwich=sandwich(fit, source, "HC3", cluster))
    clustered = None
    if fit.sandwich and fit.sandwich.clusters:
        from slopewise.inference.jackknife import Jackknife  # It loads SciPy's sparse arrays.

        clustered = Jackknife.of(fit, fit.sandwich, source)
    return Explanation(find(fit, clustered, small, level), source.flavour, notes + source.notes())
