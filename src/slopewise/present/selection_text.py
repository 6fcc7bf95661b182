"""The printed account of a subset search."""

import math

import numpy as np

from slopewise.design.frame import Mask
from slopewise.errors import counted, listed
from slopewise.present.document import Bullets, Code, Document, Grid, Heading, Paragraph, number
from slopewise.present.summary import share
from slopewise.relevance.selection import Search

_MOST_ROWS = 21


def selection_summary(search: Search, formula: str, model: Document) -> Document:
    """`model` is the chosen model's own summary."""
    chosen = f"{search.chosen.sum():,} of {counted(len(search.chosen), 'term')}"
    return [
        Heading(f"Best subsets: {search.design.formula.one_line}"),
        Paragraph(f"{_method(search)} chooses {chosen}:"),
        Code(formula),
        _size_grid(search),
        *_stability_grid(search),
        Bullets(selection_notes(search)),
        *model,
    ]


def _method(search: Search) -> str:
    if search.criterion != "cv":
        return search.criterion.upper()
    return "Cross-validation" + ", by the one-standard-error rule," * (search.rule == "1se")


def labels(search: Search, members: Mask) -> list[str]:
    return [search.design.terms[term].label for term in np.flatnonzero(members)]


def _size_grid(search: Search) -> Grid:
    table, members = search.table, search.members
    count, criterion = len(members), "aic" if search.criterion == "aic" else "bic"
    centre = int(search.chosen.sum() - table["size"][0])
    first = max(0, min(centre - 2 * _MOST_ROWS // 3, count - _MOST_ROWS))
    rows = []
    for row in range(first, min(count, first + _MOST_ROWS)):
        change = ", ".join(labels(search, members[row])) or "(none)"
        if row:
            added, dropped = members[row] & ~members[row - 1], members[row - 1] & ~members[row]
            changes = [f"+{name}" for name in labels(search, added)]
            change = " ".join(changes + [f"-{name}" for name in labels(search, dropped)])
        score = table[criterion][row]
        errors = [number(math.sqrt(table["cv_mse"][row]))] if search.validation else []
        marks = ["chosen"] * np.array_equal(members[row], search.chosen) + ["unproven"] * (
            not table["proven"][row]
        )
        scores = share(table["r2"][row]), "-" if math.isnan(score) else f"{score:.1f}"
        rows.append([str(table["size"][row]), *scores, *errors, change, ", ".join(marks)])
    header = ["size", "R²", criterion.upper(), *["cv error"] * bool(search.validation)]
    return Grid([*header, "change from the size before", "note"], rows, ">" * len(header) + "<<")


def _stability_grid(search: Search) -> list[Grid]:
    if search.stability is None or search.validation is None:
        return []
    folds, shares = search.validation.folds, search.stability
    order = [term for term in np.lexsort([-shares, ~search.chosen]) if shares[term] or search.chosen[term]]
    rows = [
        [
            search.design.terms[term].label,
            f"{round(shares[term] * folds)} of {folds}",
            "kept" if search.kept[term] else "yes" if search.chosen[term] else "no",
        ]
        for term in order[: search.chosen.sum() + _MOST_ROWS // 2]
    ]
    return [Grid(["term", "folds that chose it", "in the model"], rows, "<><")] if rows else []


def selection_notes(search: Search) -> list[str]:
    notes, table = [_proof(search)], search.table
    if search.kept.any():
        notes.append(f"Kept in every subset: {listed(labels(search, search.kept))}.")
    if not (search.members == search.chosen).all(axis=1).any():
        notes.append(
            "The choice is not the closest fit of its size, but it has fewer coefficients than that."
        )
    if len(table["size"]) > _MOST_ROWS:
        notes.append(f"Sizes {table['size'][0]} to {table['size'][-1]} were searched; by_size has them all.")
    if search.cap is not None and search.criterion != "cv":
        notes.append(
            f"There are enough columns to fit these rows exactly, which plain {_method(search)} would do. So "
            f"each coefficient was charged 2 log(columns) more, and at most {search.cap:,} were allowed. "
            "With max_size, the plain criterion is used."
        )
    return notes + _about_folds(search)


def _proof(search: Search) -> str:
    if search.proven and search.table["proven"].all():
        return "Each subset is proven to be the best of its size."
    found = (
        "The choice is proven best, but the sizes marked unproven are only"
        if search.proven
        else "The choice is NOT proven best: it is only"
    )
    return (
        f"{found} the best found by forward steps, swaps and a partial search before the budget ran out. "
        "For a proof, raise budget, lower max_size or offer fewer terms."
    )


def _about_folds(search: Search) -> list[str]:
    if search.validation is None:
        return ["To see how stable the choice is, and its error on held-out rows, set folds to 10."]
    notes = [
        f"Typical error on held-out rows {number(math.sqrt(search.cv_mse))}, with the search repeated "
        f"inside each of {search.validation.folds:,} folds."
        + " The same folds chose the size, so this is a little hopeful."
        * (search.criterion == "cv")
    ]
    return notes + ["In some folds the search ran out of budget."] * (not search.folds_proven)


def after_selection(search: Search) -> str:
    """The note that the chosen model carries for good."""
    return (
        f"These terms were selected from {len(search.chosen):,} by {_method(search).split(',')[0]} on these "
        "same rows. The p-values and intervals follow that selection and ignore it, so they overstate the "
        "evidence: even pure noise can leave a term that looks significant."
    ).replace("Cross-", "cross-")
