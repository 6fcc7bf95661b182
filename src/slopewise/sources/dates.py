"""Dates as people write them. The patterns are in the syntax that Python and Polars share."""

from __future__ import annotations

import functools
import re
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    import polars as pl

ORDERS = {"dmy": "day first", "mdy": "month first", "ymd": "year first"}
_LAST_SHORT_YEAR = 68  # As in POSIX: 68 is 2068, and 69 is 1969.

# English, German, French, Spanish, Italian, Portuguese and Dutch. Any may be cut to three letters.
_MONTH_NAMES = """january januar jänner janvier enero gennaio janeiro januari
february februar février febrero febbraio fevereiro februari
march märz mrz mars marzo março maart mrt
april avril abril aprile
may mai mayo maggio maio mei
june juni juin junio giugno junho
july juli juillet julio luglio julho
august août agosto augustus
september septembre septiembre settembre setembro
october oktober octobre octubre ottobre outubro
november novembre noviembre novembro
december dezember décembre diciembre dicembre dezembro"""
_MONTHS = {
    name[:length]: str(number)
    for number, names in enumerate(_MONTH_NAMES.split("\n"), 1)
    for name in names.split()
    for length in range(3, len(name) + 1)
    if name[:length] != "jui"
} | {"q1": "1", "q2": "4", "q3": "7", "q4": "10"}

_WEEKDAY = "(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*,? )?"
_TIME = (
    "(?:(?:t|,? +|:)(?P<H>[0-9]{1,2}):(?P<M>[0-9]{2})(?::(?P<S>[0-9]{2}(?:[.,][0-9]+)?))? ?(?P<half>am|pm)?"
    " ?(?:z|utc|gmt)?(?:(?P<zone>[-+][0-9]{2}):?(?P<minutes>[0-9]{2})?)?)?"
)
_DAY, _MONTH, _YEAR = "(?P<d>[0-9]{1,2})", "(?P<m>[0-9]{1,2})", "(?P<y>[0-9]{4}|[0-9]{2})"
_NAME, _LONG_YEAR, _NTH = "(?P<m>[a-zà-û]{3,10})\\.?", "(?P<y>[12][0-9]{3})", "(?:st|nd|rd|th|\\.)?"
_ONE_WAY = (
    f"(?P<y>[0-9]{{4}})[-/.年]{_MONTH}[-/.月]{_DAY}日?",
    f"{_DAY}{_NTH}[-/ ]?(?:de )?{_NAME},?[-/ ]?(?:de )?{_YEAR}",
    f"{_NAME}[-/ ]{_DAY}{_NTH}(?:, ?|[-/ ]){_YEAR}",
    f"{_LONG_YEAR}[-/ ]{_NAME}(?:[-/ ]{_DAY})?",
    f"{_NAME}[-/ ]{_LONG_YEAR}",
    f"{_NAME}-{_YEAR}",  # How Excel shows a month.
    f"{_LONG_YEAR}[-/m](?P<m>0[1-9]|1[0-2])",
    f"{_MONTH}/{_LONG_YEAR}",
    f"{_LONG_YEAR}[- ]?(?P<m>q[1-4])",
    f"(?P<m>q[1-4])[-/ ]{_LONG_YEAR}",
)
_BY_ORDER = {
    "dmy": f"{_DAY}(?:[-/]|\\. ?){_MONTH}(?:[-/]|\\. ?){_YEAR}",
    "mdy": f"{_MONTH}[-/.]{_DAY}[-/.]{_YEAR}",
    "ymd": f"(?P<y>[0-9]{{2}})[-/.]{_MONTH}[-/.]{_DAY}",
}


def _whole(form: str) -> str:
    return f"^{_WEEKDAY}{form}{_TIME}$"


@functools.cache
def _compiled(form: str) -> re.Pattern[str]:
    return re.compile(_whole(form))


def _date(form: str, cell: str) -> tuple[int, int] | None:
    """The month and the day."""
    if match := _compiled(form).match(cell):
        month, day = _MONTHS.get(match["m"], match["m"]), int(match.groupdict().get("d") or 1)
        if month.isdecimal() and 1 <= int(month) <= 12 and 1 <= day <= 31:
            return int(month), day
    return None


_STEMS = "|".join(sorted({name[:3] for name in _MONTH_NAMES.split()}))
_ROUGHLY = re.compile(
    f"{_WEEKDAY}[0-9]+(?:[-/.年] ?[0-9]+[-/.月]|[-/m][0-9]+$)|(?=.*[0-9][0-9]).*(?:{_STEMS}|q[1-4])"
)


def date_orders(cell: str) -> tuple[str, ...] | None:
    """None if a trimmed cell is no date, () if the order does not matter, or else the orders that fit it."""
    cell = cell.lower()
    if len(cell) > 60 or not _ROUGHLY.match(cell):
        return None
    if any(_date(form, cell) for form in _ONE_WAY):
        return ()
    dates = {order: date for order, form in _BY_ORDER.items() if (date := _date(form, cell))}
    if len(dates) > 1:
        dates.pop("ymd", None)
    if len(dates) == 2 and dates["dmy"] == dates["mdy"]:
        return ()
    # Nobody puts the month first with dots, unless the rest proves it.
    if "dmy" in dates and "." in cell[:3]:
        return ("dmy",)
    return tuple(dates) or None


def read_days(text: pl.Series, order: str) -> pl.Series:
    """Days since 1970-01-01 for trimmed cells, in UTC where they name a zone; null for other cells."""
    import polars as pl

    days = _read_like_the_first(text, order)
    distinct = text.filter(days.is_null()).drop_nulls().unique()
    for form in (_BY_ORDER[order], *_ONE_WAY):
        if len(distinct) and (fits := distinct.str.to_lowercase().str.contains(_whole(form))).any():
            cells, distinct = distinct.filter(fits), distinct.filter(~fits)
            parts = cells.str.to_lowercase().str.extract_groups(_whole(form)).struct.unnest()
            days = days.fill_null(
                text.replace_strict(cells, _days(parts), default=None, return_dtype=pl.Float64)
            )
    return days


def _read_like_the_first(text: pl.Series, order: str) -> pl.Series:
    """The quick reading, for cells that are digit for digit in the form of the first, if it is usual."""
    import polars as pl

    first = text.drop_nulls().head(1).to_list() or [""]
    shape = re.sub("[0-9]", "0", first[0][:40])
    match = re.fullmatch(r"(0000([-/])00\2|00([-/.])00\3)(00|0000)(?:([T ])00:00(:00)?)?", shape)
    if not match or len(match[1] + match[4]) != 10 or (match[3] and order == "ymd"):
        return pl.repeat(None, len(text), dtype=pl.Float64, eager=True)
    fields = ["%Y", "%m", "%d"] if match[2] else [f"%{field}" for field in order.replace("y", "Y")]
    form = (
        (match[2] or match[3]).join(fields)
        + (f"{match[5]}%H:%M" if match[5] else "")
        + ":%S" * bool(match[6])
    )
    alike = text.str.contains(f"^{shape.replace('.', '[.]').replace('0', '[0-9]')}$")
    stamps = text.set(~alike.fill_null(False), None).str.to_datetime(
        form, time_unit="us", strict=False, cache=False
    )
    return stamps.cast(pl.Int64) / 86400e6


def _days(parts: pl.DataFrame) -> pl.Series:
    import polars as pl

    def number(name: str) -> pl.Expr:
        return pl.col(name).str.replace(",", ".").cast(pl.Float64).fill_null(0)

    year = pl.col("y").cast(pl.Int32)
    year = (
        pl.when(pl.col("y").str.len_bytes() > 2)
        .then(year)
        .otherwise(year + pl.when(year <= _LAST_SHORT_YEAR).then(2000).otherwise(1900))
    )
    day = pl.col("d").fill_null("1") if "d" in parts.columns else pl.lit("1")
    date = pl.format("{}-{}-{}", year, pl.col("m").replace(_MONTHS), day).str.to_date(
        "%Y-%m-%d", strict=False
    )
    hour = (
        pl.when(pl.col("half").is_null())
        .then(number("H"))
        .otherwise(number("H") % 12 + 12 * (pl.col("half") == "pm"))
    )
    behind = pl.col("zone").str.starts_with("-").fill_null(False)
    minutes = (hour - number("zone")) * 60 + number("M") - number("minutes") * (1 - 2 * behind.cast(pl.Int8))
    micros = date.cast(pl.Int64) * 86400_000_000 + ((minutes * 60 + number("S")) * 1e6).round().cast(pl.Int64)
    valid = (number("H") <= 24) & (number("M") < 60) & (number("S") < 61)
    return parts.select(pl.when(valid).then(micros)).to_series() / 86400e6
