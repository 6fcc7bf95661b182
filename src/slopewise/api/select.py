"""Choosing a subset of a formula's terms."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass
from numbers import Integral, Real
from typing import TYPE_CHECKING, Any

import numpy as np

from slopewise.api.model import Model
from slopewise.design.binding import bind, needed_names
from slopewise.design.formula import expand
from slopewise.design.terms import Design
from slopewise.errors import SlopewiseError, choose, listed, quoted, suggestion, warn
from slopewise.inference.fit import Fit
from slopewise.moments.folds import Folds, least_squares_in_folds
from slopewise.moments.narrowing import fit_terms
from slopewise.present.document import Displayed, Document
from slopewise.present.selection_text import after_selection, labels, selection_notes, selection_summary
from slopewise.relevance.selection import CRITERIA, Search, Wishes, search
from slopewise.relevance.validation import RULES
from slopewise.sources.base import Table
from slopewise.sources.opening import open_source
from slopewise.sources.tables import as_records, make_table
from slopewise.syntax.spelling import spell

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_FOLDS = 10


def select(
    formula: str,
    data: Any,
    criterion: str = "bic",
    *,
    keep: str | Iterable[str] | None = None,
    weights: str | None = None,
    max_size: int | None = None,
    folds: int | None = None,
    rule: str = "min",
    seed: int = 0,
    budget: float | None = None,
) -> Selection:
    """Finds the best subset of a formula's terms of each size, and chooses one by "bic", "aic" or "cv".

    A factor enters whole, an interaction only with its margins, and the terms in `keep` always. `folds`
    repeats the search in so many folds, for the error on held-out rows and how often each term is chosen;
    "cv" implies 10, and takes the least error or, with `rule="1se"`, the fewest terms within one standard
    error of it. `budget` is about how many seconds the search may take before it settles for the best found.
    """
    criterion, rule = choose("criterion", criterion, CRITERIA), choose("rule", rule, RULES)
    if rule != "min" and criterion != "cv":
        raise SlopewiseError(f"The rule {rule} needs the criterion cv. Set that, or leave the rule out.")
    if max_size is not None and (not isinstance(max_size, Integral) or max_size < 0):
        raise SlopewiseError(f"max_size cannot be {quoted(max_size)}. Use a whole number of terms.")
    if budget is not None and (not isinstance(budget, Real) or not budget >= 0):
        raise SlopewiseError(f"budget cannot be {quoted(budget)}. Use a number of seconds, such as 60.")
    folds = _FOLDS if folds is None and criterion == "cv" else folds
    dealt = None if folds is None else Folds(folds, seed)
    with open_source(data, needed_names(formula, weights=weights)) as source:
        design = bind(formula, source, weights)
        if not design.terms:
            raise SlopewiseError("The formula has no terms to choose among. Offer some, as in 'y ~ .'.")
        wishes = Wishes(criterion, rule, _kept_terms(design, keep), max_size and int(max_size), budget)
        moments, solution, parts = least_squares_in_folds(design, source, dealt)
        found = search(moments, solution, parts, wishes)
        fit = Fit(*fit_terms(moments, np.flatnonzero(found.chosen).tolist(), source))
        model = Model(fit, source.flavour, (after_selection(found), *source.notes()))
    if not found.proven:
        warn("The search ran out of budget, so the chosen subset is the best found, and not proven best.")
    return Selection(model, found)


def _kept_terms(design: Design, keep: str | Iterable[str] | None) -> list[int]:
    """Each entry is a term as results name it, or terms as a formula would write them."""
    by_label = {term.label: index for index, term in enumerate(design.terms)}
    by_variables = {term.variables: index for index, term in enumerate(design.terms)}
    kept = []
    is_list = isinstance(keep, Iterable) and not isinstance(keep, str)
    entries: Any = () if keep is None else keep if is_list else [keep]
    for entry in entries:
        try:
            if entry in by_label:
                kept.append(by_label[entry])
            else:
                terms = expand(f"{spell(design.formula.response)} ~ {entry}", design.formula.dot).terms
                kept += [by_variables[frozenset(term)] for term in terms or [()]]
        except KeyError, TypeError, SlopewiseError:
            raise SlopewiseError(
                f"Cannot keep {quoted(entry)}: it is not a term of the formula."
                f"{suggestion(str(entry), by_label)} The terms are {listed(map(quoted, by_label))}."
            ) from None
    return kept


@dataclass(frozen=True, eq=False, repr=False)
class Selection(Displayed):
    """The outcome of a subset search. `model` is the chosen one, fitted to the rows that the search used."""

    model: Model
    _search: Search

    @property
    def terms(self) -> list[str]:
        """The chosen terms, in the formula's order."""
        return labels(self._search, self._search.chosen)

    @property
    def criterion(self) -> str:
        return self._search.criterion

    @property
    def proven(self) -> bool:
        """Whether the search showed that no subset beats the chosen one."""
        return self._search.proven

    @property
    def by_size(self) -> Table:
        """The best subset with each number of terms: size, terms, df, rss, r2, adj_r2, aic, bic, proven.

        With folds, also cv_mse and cv_se.
        """
        return make_table(self._by_size(), self.model._flavour)

    @property
    def cv_mse(self) -> float:
        """The mean squared error on held-out rows, with the search repeated in each fold; else NaN."""
        return self._search.cv_mse

    @property
    def stability(self) -> Table:
        """A row for each term: term, chosen, and frequency, the share of folds that chose it."""
        if self._search.stability is None:
            raise SlopewiseError("Stability comes from repeating the search in folds. Select with folds=10.")
        return make_table(self._stability(), self.model._flavour)

    @property
    def notes(self) -> tuple[str, ...]:
        return tuple(selection_notes(self._search))

    def _by_size(self) -> dict[str, Any]:
        found = self._search
        texts = [term.text for term in found.design.terms]
        terms = [" + ".join(texts[term] for term in np.flatnonzero(row)) or "1" for row in found.members]
        return {"size": None, "terms": terms} | {name: values.copy() for name, values in found.table.items()}

    def _stability(self) -> dict[str, Any]:
        found = self._search
        names = [term.label for term in found.design.terms]
        return {"term": names, "chosen": found.chosen.copy(), "frequency": np.array(found.stability)}

    def to_dict(self) -> dict[str, Any]:
        """What `slopewise select --json` prints."""
        validation = self._search.validation
        return {
            "formula": self._search.design.formula.text,
            "criterion": self.criterion,
            "terms": self.terms,
            "proven": self.proven,
            "folds": validation and validation.folds,
            "cv_mse": self.cv_mse,
            "by_size": as_records(self._by_size()),
            "stability": validation and as_records(self._stability()),
            "model": self.model.to_dict(),
            "notes": list(self.notes),
        }

    def _document(self) -> Document:
        return selection_summary(self._search, self.model.formula, self.model._document())

    def plot(self) -> Figure:
        """The criterion by size, the terms of each best subset and their stability, as a figure."""
        from slopewise.present.choice_plots import search_figure

        return search_figure(self._search)
