"""Correlations in words: a matrix where one fits, and a list from the strongest down."""

import math
from collections.abc import Sequence

import numpy as np
from rich.cells import cell_len

from slopewise.errors import counted, listed, printable, quoted
from slopewise.present.document import WIDTH, Bullets, Document, Grid, Heading, Paragraph, p_value
from slopewise.relevance.correlation import Associations
from slopewise.relevance.evidence import ALPHA

_MOST_PAIRS, _MOST_WITH_TARGET = 15, 60
_CELL, _NARROWEST_NAMES = 7, 10
_STRENGTHS = ((0.9, "very strong"), (0.5, "strong"), (0.3, "moderate"), (0.1, "weak"), (0.0, "negligible"))
_SCALE = "r runs from -1 (one falls as the other rises) to 1 (they rise together)"
_MEANINGS = {
    "pearson": f"{_SCALE}, and sees only straight lines.",
    "spearman": f"{_SCALE}, along any steady curve.",
    "partial": f"{_SCALE}, with all the other columns held fixed.",
}


def correlation(value: float) -> str:
    """Two decimals, or as many as it takes not to pass for a perfect correlation."""
    if math.isnan(value):
        return "-"
    return (
        f"{math.copysign(min(abs(value), 0.999), value):.3f}" if 0.995 <= abs(value) < 1 else f"{value:z.2f}"
    )


def interval(lower: float, upper: float) -> str:
    return "-" if math.isnan(lower) else f"{lower:z.2f} to {upper:z5.2f}"


def title(found: Associations, target: str) -> str:
    return f"{found.method.capitalize()} correlations" + (f" with {target}" if found.has_target else "")


def correlation_summary(found: Associations, notes: Sequence[str]) -> Document:
    shown = found.ranking()[: _MOST_WITH_TARGET if found.has_target else _MOST_PAIRS].tolist()
    document: Document = [Heading(title(found, found.names[0])), *_matrix(found)]
    if len(shown) < len(found.r):
        document.append(
            Paragraph(f"The strongest {len(shown)} of {len(found.r):,} pairs (.table and --json have all):")
        )
    least, most = int(found.n.min()), int(found.n.max())
    header = [
        "column" if found.has_target else "pair",
        "r",
        "strength",
        f"{100 * found.level:g}% interval",
        "p",
        "n",
    ]
    rows = [
        [
            " & ".join(found.names[k] for k in found.pairs[int(found.has_target) :, pair]),
            correlation(found.r[pair]),
            _strength(found, pair),
            interval(found.lower[pair], found.upper[pair]),
            p_value(found.p[pair]),
            f"{found.n[pair]:,}",
        ]
        for pair in shown
    ]
    width = len(header) - (least == most)
    document.append(Grid(header[:width], [row[:width] for row in rows], "<><>>>"[:width]))
    if least < most:
        used = f"Each pair uses the rows that have both: from {least:,} to {most:,}."
    else:
        which = ": those that have every column" if found.method == "partial" else ""
        used = f"Used {counted(most, 'row')}{which}."
    remarks = [_MEANINGS[found.method], used]
    if any(row[2] == "unclear" for row in rows):
        remarks.append("unclear: the rows are too few to tell it from no correlation.")
    if len(found.r) > 1:
        remarks.append(
            "p is for each pair by itself: of unrelated pairs, 1 in 20 falls under 0.05 by chance."
        )
    return [*document, Bullets([*remarks, *notes])]


def _strength(found: Associations, pair: int) -> str:
    size = abs(found.r[pair])
    if math.isnan(size):
        return "undefined"
    if not (found.p[pair] < ALPHA or np.maximum(-found.lower[pair], found.upper[pair]) < _STRENGTHS[-2][0]):
        return "unclear"
    return "perfect" if size == 1 else next(word for least, word in _STRENGTHS if round(size, 2) >= least)


def _matrix(found: Associations) -> Document:
    """The lower triangle, with numbered columns. Long names take a line of their own."""
    count = len(found.names)
    if found.has_target or count < 3 or count > 24:
        return []
    labels = [f"{place:>{len(str(count))}} {name}" for place, name in enumerate(found.names, 1)]
    longest = max(cell_len(printable(each)) for each in labels)
    across = (WIDTH - min(longest, 3 * _NARROWEST_NAMES)) // _CELL
    across = -(-(count - 1) // -(-(count - 1) // across))  # Panels of even width.
    matrix, document = found.matrix(), Document()
    for start in range(0, count - 1, across):
        columns = range(start, min(start + across, count - 1))
        rows = [
            [labels[row], *(f"{correlation(matrix[row, k]):>5}" if k < row else "" for k in columns)]
            for row in range(start, count)
        ]
        document.append(Grid(["", *(str(k + 1) for k in columns)], rows, "<" + ">" * len(columns)))
    return document


def undefined_notes(found: Associations) -> list[str]:
    """Why some correlations are NaN."""
    notes = []
    if constant := [quoted(found.names[column]) for column in found.constant]:
        verb, its = ("varies", "its") if len(constant) == 1 else ("vary", "their")
        notes.append(
            f"{listed(constant)} never {verb} in the rows used, so {its} correlations are undefined (NaN)."
        )
    undefined = np.flatnonzero(np.isnan(found.r))
    others = (
        undefined[~np.isin(found.pairs[:, undefined], found.constant).any(axis=0)] if constant else undefined
    )
    if len(others):
        example = " with ".join(quoted(found.names[column]) for column in found.pairs[:, others[0]])
        reason = (
            "the other columns determine one of the two. Use fewer columns or more rows"
            if found.method == "partial"
            else "they share too few rows, or one never varies in those rows"
        )
        more = f" and {counted(len(others) - 1, 'more pair')}" if len(others) > 1 else ""
        notes.append(f"The correlation is undefined (NaN) for {example}{more}: {reason}.")
    return notes
