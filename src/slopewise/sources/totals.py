"""Rows that add up other rows, known by their label and by their arithmetic."""

import re
from collections.abc import Callable, Iterable

import numpy as np
import polars as pl

from slopewise.sources.base import Floats, Kind
from slopewise.sources.convert import read_text
from slopewise.sources.notation import VALUES, Notation
from slopewise.sources.parsing import NO_ROWS, Rows

_WORDS = "(?:sub-?)?tota(?:ls?|le|lt|al|ux)|gesamt(?:summe|ergebnis)?|insgesamt|(?:zwischen)?summe"
_WORDS += "|合計|合计|总计|итого"
TOTAL = f"(?i)^\\W*(?:(?:grand |overall )?(?:{_WORDS})\\b.*|(?:sum|somme|suma|summa|razem|ergebnis)\\W*)$"
SUBTOTAL = f"{TOTAL}|\\b(?:{_WORDS}|ergebnis)\\W*$"
STATISTIC = re.compile(
    r"(?i)\W*(all|overall|mean|average|avg|median|min(imum)?|max(imum)?|count|n|sd|se|std?\.? ?(dev)?"
    r"|standard deviation|variance|mittelwert|durchschnitt|moyenne|promedio)\W*"
)
_SUMMED_COLUMNS = 20


class Totals:
    def __init__(self, shapes: list[str], notations: list[Notation]) -> None:
        self._shapes, self._notations = shapes, notations
        self.labelled = {0, *[position for position, usual in enumerate(shapes) if usual == "word"][:2]}
        self._throughout = False  # The first chunk has subtotals, so the later ones need no proof.

    def find(self, frame: pl.DataFrame, earlier: Iterable[pl.DataFrame] | None, last: bool) -> Rows:
        """The totals in a chunk. Any chunks before it are read only to check a likely grand total."""
        totals, first = NO_ROWS, earlier is None
        for position in self.labelled:
            column = frame.to_series(position)
            if column.dtype == pl.String and len(rows := column.str.contains(SUBTOTAL).arg_true().to_numpy()):
                rows = rows.astype(np.intp)
                on_top = first and rows.tolist() == [0] and frame.height > 3 and re.match(TOTAL, column[0])
                summed = self._throughout or _are_subtotals(rows, self._numbers(frame))
                self._throughout |= first and summed
                if summed or on_top or self._shapes[position] in VALUES:
                    totals = np.union1d(totals, rows)
        if len(totals) or not last or frame.height <= 3:
            return totals

        def earlier_sums() -> Floats:
            return np.asarray(sum(np.nansum(self._numbers(other), axis=0) for other in earlier or ()))

        filled = zip(frame.row(-1), self._shapes, strict=False)
        cells = ["" if cell is None else str(cell).strip() for cell, usual in filled if usual != "empty"]
        with np.errstate(all="ignore"):
            is_total = _ends_in_total(self._numbers(frame), cells, None if first else earlier_sums)
        return np.array([frame.height - 1]) if is_total else NO_ROWS

    def _numbers(self, frame: pl.DataFrame) -> Floats:
        positions = [place for place, notation in enumerate(self._notations) if notation.kind is Kind.NUMBER]
        numbers = np.empty((frame.height, min(len(positions), _SUMMED_COLUMNS)), order="F")
        for values, position in zip(numbers.T, positions, strict=False):
            column = frame.to_series(position)
            values[:] = (
                read_text(column, self._notations[position])[0]
                if column.dtype == pl.String
                else column.cast(pl.Float64)
            )
        numbers[np.isinf(numbers)] = np.nan
        return numbers


def _are_subtotals(rows: Rows, numbers: Floats) -> bool:
    """Whether most of these rows add up the rows since the one before, or until the next, in some column."""
    sums = np.concatenate([np.zeros((1, numbers.shape[1])), np.nancumsum(numbers, axis=0)])
    agree = np.zeros(len(rows), bool)
    for starts, stops in ((np.append(0, rows[:-1] + 1), rows), (rows + 1, np.append(rows[1:], len(numbers)))):
        close = np.isclose(numbers[rows], sums[stops] - sums[starts], rtol=1e-3, atol=0) & (
            numbers[rows] != 0
        )
        agree |= close.any(axis=1) & (stops - starts > 1)
    return 2 * int(agree.sum()) >= len(rows)


def _ends_in_total(numbers: Floats, cells: list[str], earlier_sums: Callable[[], Floats] | None) -> bool:
    """Whether the last row sums or averages the rest, in a way that chance would hardly bring about."""
    body, last = np.nan_to_num(numbers[:-1]), numbers[-1]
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
    if any(STATISTIC.fullmatch(cell) and len(cell) > 2 for cell in cells):
        means = sums / np.maximum(np.isfinite(numbers[:-1]).sum(axis=0), 1)
        return bool(agree.any() or np.isclose(last, means, rtol=5e-3, atol=0)[np.isfinite(last)].all())
    if agree.sum() > 1:
        return len(body) >= 5 or not all(cells)
    return bool(agree.any()) and len(body) >= 8 and (not all(cells) or np.isfinite(last).sum() == 1)
