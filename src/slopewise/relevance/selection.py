"""Choosing among subsets by a criterion, and judging that choice by repeating it in each fold."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from slopewise.design.frame import Mask
from slopewise.design.terms import Design
from slopewise.errors import SlopewiseError, counted
from slopewise.inference.quality import Quality
from slopewise.moments.folds import splits
from slopewise.moments.moments import Moments
from slopewise.moments.solution import Solution, solve
from slopewise.moments.sums import Sums
from slopewise.relevance.candidates import Candidates, prerequisites
from slopewise.relevance.records import Limits
from slopewise.relevance.subsets import OPERATIONS_PER_SECOND, Subsets, best_subsets
from slopewise.relevance.validation import Validation, across_folds
from slopewise.sources.base import Floats
from slopewise.sources.parallel import one_blas_thread
from slopewise.sources.progress import tracking

CRITERIA = ("bic", "aic", "cv")
# With more terms than this a proof is rarely within reach, so by default less is spent on trying.
_PROVABLE_TERMS, _BUDGET, _SHORT_BUDGET = 64, 20.0, 3.0
_WORTH_THREADS = 2e6


class Wishes(NamedTuple):
    criterion: str
    rule: str
    keep: Sequence[int]
    max_size: int | None
    budget: float | None


@dataclass(frozen=True, eq=False)
class Search:
    design: Design
    criterion: str
    rule: str
    kept: Mask
    table: dict[str, Any]  # A row for each size.
    members: Mask  # (sizes, terms)
    chosen: Mask
    proven: bool  # No subset beats the chosen one; under "cv", none of its size.
    cap: int | None  # The most coefficients that AIC or BIC may choose, if the rows are too few for all.
    validation: Validation | None = None  # By size.
    cv_mse: float = math.nan  # Of choosing as was done here.
    stability: Floats | None = None  # The share of folds that chose each term.
    folds_proven: bool = True


def search(moments: Moments, solution: Solution, parts: Sequence[Sums], wishes: Wishes) -> Search:
    """`parts` are the folds' sums, or empty for no cross-validation."""
    design, rows = moments.design, moments.sums.rows
    if not solution.rank:
        raise SlopewiseError("Every term is zero in every row, so there is nothing to choose. Offer others.")
    candidates = Candidates.of(moments, solution, prerequisites(design))
    limits, cap = _limits(candidates, solution, wishes)
    limits = limits._replace(searches=1 + len(parts))
    default = _BUDGET if np.count_nonzero(~limits.kept) <= _PROVABLE_TERMS else _SHORT_BUDGET
    budget = (default if wishes.budget is None else wishes.budget) * OPERATIONS_PER_SECOND
    with tracking("Searching subsets", budget if 0 < budget < math.inf else None) as advance, one_blas_thread:
        found = best_subsets(candidates, _for_rows(limits, wishes.criterion, rows), budget, advance)
    sizes = np.flatnonzero(~np.isnan(found.rss[:-1]))
    is_exact = found.rank[sizes] + design.intercept >= rows
    if is_exact.all() or (wishes.criterion != "cv" and np.isnan(found.rss[-1])):
        raise SlopewiseError(
            f"With {counted(rows, 'row')}, even the smallest model leaves no residual to judge it by. "
            "Add rows, or keep fewer terms."
        )
    table = {"size": sizes} | _statistics(moments, candidates, found.rss[sizes], found.rank[sizes])
    place, extras = -1, dict[str, Any]()
    if parts:
        # A fold should be searched as thoroughly as the whole was, where that can be afforded.
        share = max(budget / len(parts) / 2, min(budget / 2, 4 * found.work) * found.proven.all())
        work = partial(_trial, candidates.needs, wishes, limits, share)
        trials = across_folds(work, splits(moments, parts), len(parts), found.work > _WORTH_THREADS)
        weights, squares = np.array([t.weight for t in trials]), np.array([t.squares for t in trials])
        by_size = Validation.pooled(squares[:, sizes], weights)
        if wishes.criterion == "cv":
            place = int(
                sizes[by_size._replace(mse=np.where(is_exact, np.nan, by_size.mse)).choice(wishes.rule)]
            )
        by_size = by_size.in_units(candidates.unit)
        table |= {"cv_mse": by_size.mse, "cv_se": by_size.se}
        extras = {
            "validation": by_size,
            "cv_mse": float(Validation.pooled(squares[:, [place]], weights).in_units(candidates.unit).mse[0]),
            "stability": np.mean([trial.found.members[place] for trial in trials], axis=0),
            "folds_proven": all(trial.found.proven.all() for trial in trials),
        }
    table["proven"] = found.proven[sizes]
    return Search(
        design,
        wishes.criterion,
        wishes.rule,
        limits.kept,
        table,
        found.members[sizes],
        found.members[place],
        bool(found.proven[place]),
        cap,
        **extras,
    )


def _limits(candidates: Candidates, solution: Solution, wishes: Wishes) -> tuple[Limits, int | None]:
    kept = np.isin(np.arange(len(candidates.widths)), wishes.keep)
    kept |= candidates.needs[kept].any(axis=0)
    least, rows, most = int(kept.sum()), candidates.rows, len(kept)
    if wishes.max_size is not None:
        if wishes.max_size < max(least, not candidates.intercept):
            raise SlopewiseError(
                f"max_size is {wishes.max_size}, but the smallest model has {counted(least or 1, 'term')}, "
                "counting those kept and their margins. Raise it."
            )
        return Limits(kept, min(most, wishes.max_size), len(candidates.owners)), None
    if solution.rank < rows:
        return Limits(kept, most, len(candidates.owners)), None
    # Enough terms would fit these rows exactly, and AIC and BIC would take them. So subsets stay small (Fan
    # and Lv, 2008), and each coefficient pays for having been the best of many (Chen and Chen, 2008).
    cap = max(int(rows / math.log(rows + 2)), int(candidates.widths[kept].sum()))
    surcharge = 2 * math.log(max(1, len(candidates.owners)))
    return Limits(kept, min(most, max(rows // 2, least)), cap, surcharge), cap


def _for_rows(limits: Limits, criterion: str, rows: int) -> Limits:
    return limits._replace(penalty={"bic": math.log(rows), "aic": 2.0}.get(criterion))


def _statistics(
    moments: Moments, candidates: Candidates, shares: Floats, ranks: np.ndarray
) -> dict[str, Any]:
    """What `Fit` would report for each subset."""
    norm, shares = candidates.total_norm, np.where(shares > candidates.floor, shares, 0.0)
    residual, explained = norm * np.sqrt([shares, np.maximum(1 - shares, 0.0) * (ranks > 0)])
    sums, intercept = moments.sums, candidates.intercept
    quality = Quality(sums.rows, ranks + intercept, intercept, residual, explained, sums.log_weights)
    with np.errstate(over="ignore"):
        columns = {"df": ranks, "rss": residual * residual}
    return columns | {name: getattr(quality, name) for name in ("r2", "adj_r2", "aic", "bic")}


class _Trial(NamedTuple):
    found: Subsets
    squares: Floats  # Each subset's squared errors on the fold that was held out.
    weight: float


def _trial(
    needs: Mask, wishes: Wishes, whole: Limits, budget: float, split: tuple[Moments, Moments]
) -> _Trial:
    solutions = list(map(solve, split))
    others, own = map(partial(Candidates.of, needs=needs), split, solutions, strict=True)
    # With fewer rows, the terms may be enough for an exact fit here though they are not in the whole.
    limits = _limits(others, solutions[0], wishes)[0]._replace(
        most_terms=whole.most_terms, searches=whole.searches
    )
    found = best_subsets(others, _for_rows(limits, wishes.criterion, others.rows), budget, lambda _: None)
    squares = [
        math.nan if math.isnan(rss) else others.held_out_squares(members, rank, own)
        for members, rss, rank in zip(found.members, found.rss, found.rank, strict=True)
    ]
    return _Trial(found, np.array(squares), split[1].total_weight)
