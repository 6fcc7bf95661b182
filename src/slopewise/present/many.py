"""Many models in print: a note for each that needs one, and a summary of them all."""

import warnings
from collections.abc import Sequence

import numpy as np

from slopewise.design.layout import Layout
from slopewise.errors import counted, listed
from slopewise.inference.many.estimates import Estimates, Lack
from slopewise.moments.solution import PROMISED_DIGITS
from slopewise.present.document import Grid, number, p_value
from slopewise.present.summary import contrasted_factors, share
from slopewise.sources.base import Floats, Labels
from slopewise.sources.labels import relabelled

_LACKS = {
    Lack.NO_ROWS: "no complete rows",
    Lack.FEW_ROWS: "too few rows: fewer than there are estimates",
    Lack.OUT_OF_RANGE: "values too large or too small to square; rescale them",
    Lack.NOT_FULL: "the window is not yet full",
    Lack.BELOW_MINIMUM: "fewer complete rows than the minimum",
    Lack.UNORDERED: "the row has no place in the order",
}
MOST_LISTED_ROWS = 30  # A longer table gives way to the spread of each estimate.
_MOST_NOTES = 6
_NO_ERRORS, _CONSTANT, _EXACT = 1, 2, 3
_FITS = {
    _NO_ERRORS: "only as many rows as estimates, so no standard errors",
    _CONSTANT: "the response never varies",
    _EXACT: "the fit is exact",
}


def model_notes(estimates: Estimates) -> Labels:
    """Why a model lacks some or all of its numbers, or needs care; missing where all is well."""
    quality, is_fitted = estimates.quality, estimates.is_fitted
    exactness = np.select(
        [estimates.df_resid == 0, quality.total_norm == 0, quality.residual_norm == 0],
        [_NO_ERRORS, _CONSTANT, _EXACT],
    )
    lost_digits = np.maximum(PROMISED_DIGITS - estimates.digits, 0)
    facts = np.vstack(
        [exactness, lost_digits, estimates.references, np.isnan(estimates.coef)],
        dtype=np.int16,
        casting="unsafe",
    )
    facts = np.vstack([estimates.lack, facts * is_fitted])
    noted = np.flatnonzero(facts.any(axis=0))
    codes = np.full(estimates.count, -1, dtype=np.int32)
    kinds: dict[bytes, int] = {}
    keys = np.ascontiguousarray(facts[:, noted].T).view(f"V{facts.itemsize * len(facts)}").ravel().tolist()
    codes[noted] = [kinds.setdefault(key, len(kinds)) for key in keys]
    return relabelled(
        codes, [_note(estimates.layout, *np.frombuffer(key, facts.dtype).tolist()) for key in kinds]
    )


def _note(layout: Layout, lack: int, exactness: int, lost_digits: int, *rest: int) -> str | None:
    if lack:
        return _LACKS[Lack(lack)]
    references, absent = rest[: len(layout.levels)], rest[len(layout.levels) :]
    moved = [
        (factor, references[factor]) for factor in contrasted_factors(layout.design) if references[factor]
    ]
    parts = [
        f"{layout.design.factors[factor].column.name} is never {layout.levels[factor][0]}, so "
        f"{layout.levels[factor][level]} is the reference"
        for factor, level in moved
    ]
    columns = (column for column, is_absent in zip(layout.columns, absent, strict=True) if is_absent)
    if names := [column.name for column in columns if set(moved).isdisjoint(column.cell)]:
        parts.append(
            f"no estimate for {listed(names, 4)}: absent, constant or a combination of other columns"
        )
    if exactness:
        parts.append(_FITS[exactness])
    if lost_digits:
        parts.append(f"trust only about {counted(PROMISED_DIGITS - lost_digits, 'digit')}")
    return "; ".join(parts) or None


def note_counts(notes: Labels, noun: str, names: Sequence[str] | None = None) -> list[str]:
    """The commonest notes, each with the models that have it."""
    counts = np.bincount(notes.codes + 1, minlength=len(notes.levels) + 1)[1:]
    commonest, lines = np.argsort(-counts, kind="stable"), []
    for code in commonest[:_MOST_NOTES].tolist():
        which = (
            ""
            if names is None
            else f" ({listed((names[i] for i in np.flatnonzero(notes.codes == code).tolist()), 4)})"
        )
        lines.append(f"{counted(counts[code], noun)}{which}: {notes.levels[code]}.")
    if rest := int(counts[commonest[_MOST_NOTES:]].sum()):
        lines.append(f"{counted(rest, 'more ' + noun)} with other notes: see the tables' note column.")
    return lines


def every_model(estimates: Estimates, heading: str, names: Sequence[str]) -> list[Grid]:
    """Each model's estimates, and then each model's quality."""
    numbers = (estimates.coef, estimates.se, estimates.pvalues, estimates.adjusted)
    rows = []
    for model, name in enumerate(names):
        terms = zip(estimates.layout.names, *(each[:, model] for each in numbers), strict=True)
        rows.append([name, "", "", "", ""])
        rows += [[f"  {term}", number(b), number(se), p_value(p), p_value(q)] for term, b, se, p, q in terms]
    quality = estimates.quality
    fits = zip(names, quality.nobs, quality.r2, quality.sigma, strict=True)
    return [
        Grid([f"{heading} and term", "estimate", "se", "p", "adjusted p"], rows, "<>>>>"),
        Grid(
            [heading, "rows", "R²", "sigma"],
            [[name, f"{nobs:,}", share(r2), number(sigma)] for name, nobs, r2, sigma in fits],
            "<>>>",
        ),
    ]


def _quantiles(values: Floats) -> list[str]:
    # A term may have no estimate at all.
    with warnings.catch_warnings(action="ignore", category=RuntimeWarning):
        return list(map(number, np.nanquantile(values, [0, 0.5, 1]).tolist()))


def across_models(estimates: Estimates) -> Grid:
    rows = [
        [term, *_quantiles(coef), f"{np.count_nonzero(p < 0.05):,} of {np.count_nonzero(p == p):,}"]
        for term, coef, p in zip(estimates.layout.names, estimates.coef, estimates.adjusted, strict=True)
    ]
    return Grid(["term", "lowest", "median", "highest", "adjusted p < 0.05"], rows, "<>>>>")


def across_windows(estimates: Estimates, latest: int) -> Grid:
    rows = [
        [term, number(coef[latest]), number(se[latest]), *_quantiles(coef)]
        for term, coef, se in zip(estimates.layout.names, estimates.coef, estimates.se, strict=True)
    ]
    return Grid(["term", "latest", "its se", "lowest", "median", "highest"], rows, "<>>>>>")
