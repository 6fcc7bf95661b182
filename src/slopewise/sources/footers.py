"""Rows in a table that are not observations: notes below it, and totals."""

from __future__ import annotations

import re
from collections.abc import Callable
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from slopewise.sources.base import Floats
from slopewise.sources.layout import RULER, Layout, is_comment
from slopewise.sources.notation import VALUES, shape
from slopewise.sources.records import Records

if TYPE_CHECKING:
    import polars as pl

_WORDS = "(?:sub-?)?tota(?:ls?|le|lt|al|ux)|gesamt(?:summe|ergebnis)?|insgesamt|(?:zwischen)?summe|合計|合计|总计|итого"
TOTAL = f"(?i)^\\W*(?:(?:grand |overall )?(?:{_WORDS})\\b.*|(?:sum|somme|suma|summa|razem|ergebnis)\\W*)$"
SUBTOTAL = f"{TOTAL}|\\b(?:{_WORDS}|ergebnis)\\W*$"
_STATISTIC = re.compile(
    r"(?i)\W*(all|overall|mean|average|avg|median|min(imum)?|max(imum)?|count|n|sd|se|std?\.? ?(dev)?"
    r"|standard deviation|variance|mittelwert|durchschnitt|moyenne|promedio)\W*"
)
_NOTE = re.compile(r"(?i)(sources?|notes?|quellen?|fuente|fonte|bron|exported|generated)\b[^:]{0,20}:|©|.*:$")
_PROSE = re.compile(r"(?i)[*†(\[#]|.*: |(\S+ ){3}|.*[.!]$|(end|eof|source|exported|generated|page)\b")


def find_footer(records: Records, layout: Layout, drop_totals: bool) -> tuple[int, int, int]:
    """How many records are left without the footer, and how many notes and totals it has."""
    tail: list[tuple[int, str]] = []
    filled_end = len(records.data.rstrip(b' \t\r\n\x1a"' + records.separator.encode()))
    end = int(np.searchsorted(records.starts, filled_end))
    for index in range(end - 1, -1, -1):
        role = _role(records, index, layout)
        if role == "data" or (role in ("total", "statistic") and (index < 2 or not drop_totals)):
            break
        tail.append((index, role))
    # What could be either an observation or a footer is the latter only below a gap or a sure part of the footer.
    while tail and tail[-1][1] in ("statistic", "unsure"):
        tail.pop()
    roles = [role for _, role in tail]
    notes, totals = (
        roles.count("note") + roles.count("unsure"),
        roles.count("total") + roles.count("statistic"),
    )
    return tail[-1][0] if tail else end, notes, totals


def _role(records: Records, index: int, layout: Layout) -> str:
    cells = records.cells(index)
    filled = [
        (cell, usual)
        for cell, usual in zip(cells, [*layout.shapes, *["word"] * len(cells)], strict=False)
        if cell
    ]
    if not filled or RULER.fullmatch("".join(cells)):
        return "gap" if len(layout.names) > 1 or filled else "data"
    found = [(shape(cell), usual) for cell, usual in filled if usual in VALUES]
    values = sum(seen in (usual, "missing", "number") for seen, usual in found)
    strays = len(found) - values
    label, usual = next(((cell, usual) for cell, usual in filled if shape(cell) == "word"), ("", ""))
    if label and re.match(TOTAL, label) and (usual != "word" or records.data.count(label.encode()) == 1):
        return "total"
    if values and (_STATISTIC.fullmatch(label) or re.search(SUBTOTAL, label)):
        return "statistic" if usual == "word" else "total"
    first, whole = filled[0][0], len(cells) == layout.width
    if (_NOTE.match(first) and values < 2) or (is_comment(records.text(index)) and not whole):
        return "note"
    if values:
        return "unsure" if strays and first == label else "data"
    if len(cells) < len(layout.names):
        # A file cut short in a row's first cells ends in the start of some other row.
        cut = (
            records.ends[index] == len(records.data)
            and records.data.count(b"\n" + records.text(index).encode()) > 1
        )
        return "data" if cut else "note"
    if not whole or (len(filled) == 1 and (_PROSE.match(first) or (strays and len(layout.names) > 1))):
        return "note" if first == label or strays else "data"
    return "unsure" if strays or len(filled) == 1 < len(cells) else "data"


def labelled_totals(text: pl.Series) -> NDArray[np.intp]:
    return text.str.contains(SUBTOTAL).arg_true().to_numpy().astype(np.intp)


def are_subtotals(rows: NDArray[np.intp], numbers: Floats) -> bool:
    """Whether most of these rows add up the rows since the one before, or until the next, in some column."""
    sums = np.concatenate([np.zeros((1, numbers.shape[1])), np.nancumsum(numbers, axis=0)])
    agree = np.zeros(len(rows), bool)
    for starts, stops in ((np.append(0, rows[:-1] + 1), rows), (rows + 1, np.append(rows[1:], len(numbers)))):
        close = np.isclose(numbers[rows], sums[stops] - sums[starts], rtol=1e-3, atol=0) & (
            numbers[rows] != 0
        )
        agree |= close.any(axis=1) & (stops - starts > 1)
    return 2 * int(agree.sum()) >= len(rows)


def ends_in_total(numbers: Floats, cells: list[str], earlier_sums: Callable[[], Floats] | None) -> bool:
    """Whether the last row sums or averages the rest, in a way that chance would hardly bring about."""
    body, last = np.nan_to_num(numbers[:-1], posinf=0, neginf=0), numbers[-1]
    if len(body) < 3:
        return False
    sums, towers = body.sum(axis=0), np.abs(last) > 2.5 * np.abs(body).max(axis=0)
    if earlier_sums:
        if not towers.any():
            return False
        sums = sums + earlier_sums()
    exact = np.isclose(last, sums, rtol=1e-9, atol=0) & (
        (np.abs(last) > np.abs(body).max(axis=0)) | (last % 1 != 0)
    )
    agree = (exact | (towers & np.isclose(last, sums, rtol=1e-3, atol=0))) & (
        np.count_nonzero(body, axis=0) > 1
    )
    if any(_STATISTIC.fullmatch(cell) and len(cell) > 2 for cell in cells):
        means = sums / np.maximum(np.isfinite(numbers[:-1]).sum(axis=0), 1)
        return bool(agree.any() or np.isclose(last, means, rtol=5e-3, atol=0)[np.isfinite(last)].all())
    if agree.sum() > 1:
        return len(body) >= 5 or not all(cells)
    return bool(agree.any()) and len(body) >= 8 and (not all(cells) or np.isfinite(last).sum() == 1)
