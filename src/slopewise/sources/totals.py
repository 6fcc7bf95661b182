"""Rows that sum up other rows, known by their label and by their arithmetic."""

import functools
import re
from collections.abc import Callable, Iterable

import numpy as np
import polars as pl

from slopewise.errors import SlopewiseError, quoted
from slopewise.sources.base import Floats, Kind
from slopewise.sources.convert import read_text
from slopewise.sources.hints import option
from slopewise.sources.notation import VALUES, Notation
from slopewise.sources.parsing import NO_ROWS, Rows

_WORDS = "(?:sub-?)?tota(?:ls?|le|lt|al|ux)|gesamt(?:summe|ergebnis)?|insgesamt|(?:zwischen)?summe"
_WORDS += "|合計|合计|总计|итого"
_ALONE = "sum|somme|suma|summa|razem|ergebnis"
BARE_TOTAL = re.compile(f"(?i)\\W*(?:grand |overall )?(?:{_WORDS}|{_ALONE})(?: g[eé]n[eé]ral)?\\W*")
TOTAL = f"(?i)^\\W*(?:(?:grand |overall )?(?:{_WORDS})\\b|(?:{_ALONE})\\W*$)|\\b(?:{_WORDS}|ergebnis)\\W*$"
_CENTRE = re.compile(r"(?i)\W*(all|overall|mean|average|avg|mittelwert|durchschnitt|moyenne|promedio)\W*")
STATISTIC = re.compile(
    _CENTRE.pattern
    + r"|\W*(median|min(imum)?|max(imum)?|count|n|sd|se|std?\.? ?(dev)?|standard deviation|variance)\W*"
)
_PROPER_NAME = re.compile(r"Total[ -][A-Z]")
_SUMMED_COLUMNS = 20
_TOWERING = 2.5  # Times the largest of the other rows.
_MOST_SUMMARY_ROWS = 12


class Totals:
    def __init__(self, shapes: list[str], notations: list[Notation], label: str, told: bool) -> None:
        """If told to drop totals, it drops a doubtful one too, rather than asking."""
        self._shapes, self._notations, self._label, self._told = shapes, notations, label, told
        self.labelled = {0, *[position for position, usual in enumerate(shapes) if usual == "word"][:2]}
        self._throughout = False  # The first chunk has subtotals, so the later ones need no proof.

    @np.errstate(all="ignore")
    def find(self, frame: pl.DataFrame, earlier: Iterable[pl.DataFrame] | None, last: bool) -> Rows:
        """The totals in a chunk. Any chunks before it are read only to check a likely grand total."""
        totals, first, numbers = NO_ROWS, earlier is None, functools.cache(lambda: self._numbers(frame))
        for position in self.labelled:
            column = frame.to_series(position)
            if column.dtype != pl.String or len(column) < 3:
                continue
            if len(rows := column.str.contains(TOTAL).arg_true().to_numpy().astype(np.intp)):
                summed = self._throughout or _are_subtotals(rows, numbers())
                self._throughout |= first and summed and rows[-1] > 0
                if summed or self._shapes[position] in VALUES:
                    totals = np.union1d(totals, rows)
            edges = [np.arange(1)] * first + [_summary_rows(column)] * last
            for rows in edges:
                if not np.isin(rows, totals).all():
                    totals = np.union1d(totals, self._from_first_total(rows, column, numbers, totals))
        if len(totals) or not last or frame.height <= 3:
            return totals

        def earlier_sums() -> Floats:
            return np.asarray(sum(_sums(self._numbers(other)) for other in earlier or ()))

        if _ends_in_sums(numbers(), self._is_whole(frame, -1), None if first else earlier_sums):
            return np.array([frame.height - 1])
        return np.arange(1) if first and _ends_in_sums(numbers()[::-1], True, None) else NO_ROWS

    def _from_first_total(
        self, rows: Rows, labels: pl.Series, numbers: Callable[[], Floats], known: Rows
    ) -> Rows:
        """Of some rows at the table's edge, the first that proves to be a total, and those below it."""
        for count, row in enumerate(rows.tolist()):
            label = labels[row] or ""
            if not (re.search(TOTAL, label) or _CENTRE.fullmatch(label)) or (labels == label).sum() > 1:
                continue
            body, own = np.delete(numbers(), np.union1d(rows, known), axis=0), numbers()[row]
            if row in known or (len(body) > 1 and self._sums_up(label, own, np.ma.masked_invalid(body))):
                return rows[count:]
        return NO_ROWS

    def _sums_up(self, label: str, own: Floats, body: np.ma.MaskedArray) -> bool:
        """A firm may be called Total, and a film Total Recall, so the numbers must bear the label out."""
        sums, means, spread, high = (
            of(axis=0).filled(np.nan) for of in (body.sum, body.mean, body.std, body.max)
        )
        varied = np.isfinite(own) & (spread > 0)
        adds_up = (np.abs(own - sums) <= 1e-3 * np.abs(sums) + 0.01 * spread) & (own != 0)
        off_centre = (np.abs(own - means) / spread)[varied].max() if varied.any() else np.inf
        if _CENTRE.fullmatch(label):  # With few rows, it may be the middle one of some scenarios.
            return len(body) > 4 and bool(adds_up[varied].any() or off_centre < 0.1)
        if (adds_up | (own > np.maximum(_TOWERING * high, 0)))[varied].any() or off_centre < 0.02:
            return True
        if _PROPER_NAME.match(label) and not (own > high).any():
            return False
        if self._told or not np.nan_to_num(own).any():  # A formula that was never worked out shows 0.
            return True
        raise SlopewiseError(
            f"The row labelled {quoted(label)} in {self._label} may be a total or an observation: it does "
            f"not add up the other rows. Say which with {option('totals', repr('drop'))} or 'keep'."
        )

    def _is_whole(self, frame: pl.DataFrame, row: int) -> bool:
        cells = zip(frame.row(row), self._shapes, strict=False)
        return all(cell is not None and str(cell).strip() for cell, usual in cells if usual != "empty")

    def _numbers(self, frame: pl.DataFrame) -> Floats:
        positions = [place for place, notation in enumerate(self._notations) if notation.kind is Kind.NUMBER]
        numbers = np.empty((frame.height, min(len(positions), _SUMMED_COLUMNS)), order="F")
        for values, position in zip(numbers.T, positions, strict=False):
            column = frame.to_series(position)
            is_text = isinstance(column.dtype, pl.String)
            values[:] = read_text(column, self._notations[position])[0] if is_text else column.to_numpy()
        numbers[np.isinf(numbers)] = np.nan
        return numbers


def _summary_rows(labels: pl.Series) -> Rows:
    """The last rows, as far up as they have labels such as Total, Mean and SD."""
    count = 0
    for label in reversed(labels.tail(_MOST_SUMMARY_ROWS).fill_null("").to_list()):
        if not (re.search(TOTAL, label) or STATISTIC.fullmatch(label)):
            break
        count += 1
    return np.arange(len(labels) - count, len(labels))


def _are_subtotals(rows: Rows, numbers: Floats) -> bool:
    """Whether most of these rows add up the rows since the one before, or until the next, in some column."""
    sums = np.concatenate([np.zeros((1, numbers.shape[1])), np.nancumsum(numbers, axis=0)])
    own, others = numbers[rows], np.abs(np.nan_to_num(np.delete(numbers, rows, axis=0)))
    # A group may reach far beyond its chunk. Its total then dwarfs every row that is in sight.
    largest = others.max(axis=0, initial=0)
    agree = ((np.abs(own) > 20 * largest) & (largest > 0)).any(axis=1) & (len(others) > 100)
    for starts, stops in ((np.append(0, rows[:-1] + 1), rows), (rows + 1, np.append(rows[1:], len(numbers)))):
        close = np.isclose(own, sums[stops] - sums[starts], rtol=1e-3, atol=0) & (own != 0)
        # One sum of two numbers may be chance.
        agree |= (close.any(axis=1) & (stops - starts > 1 + (len(rows) == 1))) | (
            close.all(axis=1) & close.any(axis=1) & (stops - starts > 1)
        )
    return 2 * int(agree.sum()) >= len(rows)


def _sums(numbers: Floats) -> Floats:
    sums = numbers.sum(axis=0)  # Without nansum's copy, where it is not needed.
    return np.asarray(np.nansum(numbers, axis=0) if np.isnan(sums).any() else sums)


def _largest(numbers: Floats) -> Floats:
    return np.asarray(np.fmax.reduce(np.abs(numbers), initial=0))


def _ends_in_sums(numbers: Floats, whole: bool, earlier_sums: Callable[[], Floats] | None) -> bool:
    """Whether the last row sums the rest, in a way that chance would hardly bring about."""
    body, last = numbers[:-1], numbers[-1]
    if earlier_sums and not (np.abs(last) > _TOWERING * _largest(body)).any():
        return False
    sums = _sums(body) + (earlier_sums() if earlier_sums else 0)
    if not (np.abs(last - sums) <= 1e-3 * np.abs(sums)).any():
        return False
    largest = _largest(body)
    towers = np.abs(last) > _TOWERING * largest
    body = np.nan_to_num(body)
    doubles = np.isclose(last, 2 * body[-1])  # In 1, 1, 2, 4, 8, every row sums those before it.
    exact = np.isclose(last, sums, rtol=1e-9, atol=0) & ((np.abs(last) > largest) | (last % 1 != 0))
    rounded = towers & np.isclose(last, sums, rtol=1e-3, atol=0)
    agree = (exact | rounded) & ~doubles & (np.count_nonzero(body, axis=0) > 1)
    if agree.sum() > 1:
        return len(body) >= 5 or not whole
    alone = np.isfinite(last).sum() == 1 and bool(((np.abs(last) > 100) | (last % 1 > 0)).any())
    return bool(agree.any()) and len(body) >= 8 and (alone or not whole)
