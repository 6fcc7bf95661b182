"""A sheet of an Excel or OpenDocument workbook. It is written out as text, and read by the rules for text."""

import dataclasses
import re
import zipfile
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import polars as pl

from slopewise.errors import SlopewiseError, listed, quoted, suggestion
from slopewise.sources.delimited import DelimitedPart
from slopewise.sources.hints import Hints, option
from slopewise.sources.names import Header, folded
from slopewise.sources.streams import File, first_bytes, refusing

LARGEST_UNPACKED = 2**29
MOST_CELLS = 50_000_000


class SheetPart(DelimitedPart):
    def __init__(
        self, file: File, cells: pl.DataFrame, names: Sequence[str], hints: Hints, only: bool
    ) -> None:
        cells.write_csv(file.path, include_header=False)
        breaks = cells.select(pl.sum_horizontal(pl.all().str.count_matches("\n"))).to_series().to_numpy()
        self._first_lines_of_rows = np.cumsum(breaks + 1) - breaks
        self._only = only
        header = hints.header and int(self._first_lines_of_rows[min(hints.header, len(breaks)) - 1])
        super().__init__(
            file, names, dataclasses.replace(hints, delimiter=",", encoding="utf-8", header=header)
        )

    def _line(self, line: int) -> str:
        return f"row {np.searchsorted(self._first_lines_of_rows, line, 'right')} of {self.label}"

    def notes(self) -> list[str]:
        return super().notes() or ([] if self._only else [f"Read {self._file.short}."])


def open_workbook(file: File, names: Sequence[str], hints: Hints, scratch: Callable[[], str]) -> SheetPart:
    """The sheet that the hints name, or else the first visible one that has most of the names."""
    import fastexcel

    with refusing(file, fastexcel.FastExcelError, zipfile.BadZipFile):
        _check_size(file)
        with open(file.path, "rb") as raw:  # From bytes, the format is told by content and not by extension.
            book = fastexcel.read_excel(raw.read())
        sheets = book.sheet_names if hints.sheet is None else [_named(hints.sheet, book.sheet_names, file)]
        parts: list[SheetPart] = []
        refusals: list[SlopewiseError] = []
        for sheet in sheets:
            cells = _cells(book, sheet, hints)
            if cells.is_empty():
                continue
            text = File(scratch(), *(f"sheet {quoted(sheet)} of {name}" for name in (file.label, file.short)))
            try:
                parts.append(SheetPart(text, cells, names, hints, only=len(book.sheet_names) == 1))
            except SlopewiseError as refusal:  # A cover sheet need not be a table.
                refusals.append(refusal)
                if names and _holds(cells, names):
                    raise
                continue
            if (
                parts[-1].layout.matched == len(set(map(folded, names)))
                and "number" in parts[-1].layout.shapes
            ):
                return parts[-1]
    if parts:
        return max(parts, key=lambda part: part.layout.matched)
    raise next(
        iter(refusals),
        SlopewiseError(f"There is no table in {file.label}: it is empty. Check {option('sheet')}."),
    )


def _holds(cells: pl.DataFrame, names: Sequence[str]) -> bool:
    return any(
        all(map(Header([cell or "" for cell in row]).matches, names)) for row in cells.head(100).iter_rows()
    )


def _named(sheet: str | int, sheets: list[str], file: File) -> str:
    if isinstance(sheet, str) and (found := Header(sheets).matches(sheet)):
        return sheets[found[0]]
    if str(sheet).isdecimal() and 1 <= int(sheet) <= len(sheets):
        return sheets[int(sheet) - 1]
    raise SlopewiseError(
        f"There is no sheet {quoted(sheet)} in {file.label}.{suggestion(str(sheet), sheets)} "
        f"Use a number from 1 to {len(sheets)}, or one of {listed(map(quoted, sheets), 20)}."
    )


def _cells(book: Any, sheet: str, hints: Hints) -> pl.DataFrame:
    def load(dtype: str) -> Any:
        return book.load_sheet(sheet, header_row=None, skip_rows=0, dtypes=dtype)

    loaded = load("string")
    if not loaded.width or (loaded.visible != "visible" and hints.sheet is None):
        return pl.DataFrame()
    columns = []
    # As text, fastexcel rounds a number to nine decimals. As a boolean, it leaves out the text cells.
    texts = loaded.to_polars()
    commas = hints.decimal == "," or any(
        text.str.contains(r"^\D{0,4}[\d. ]+,\d+\D{0,4}$").any() for text in texts
    )
    stored = load("boolean").to_polars() if commas else None
    for text, numbers in zip(texts, load("float").to_polars(), strict=True):
        rounded = (text.cast(pl.Float64, strict=False) != numbers).fill_null(False)
        column = numbers.cast(pl.String).zip_with(rounded, text)
        # Beside text such as 1,5, a stored 1.125 must not pass for a thousand and more.
        if stored is not None:
            change = (r"\.", ",") if hints.decimal == "," else (r"\.\d{3}$", "${0}0")
            column = column.str.replace(*change).zip_with(stored[text.name].is_not_null(), column)
        columns.append(
            column.str.replace_all("\r\n?", "\n").str.replace(r"^(\d{4}-\d\d-\d\d) 00:00:00$", "$1")
        )
    return pl.DataFrame(columns)


def _check_size(file: File) -> None:
    if not first_bytes(file).startswith(b"PK"):  # is_zipfile would find the archive inside many an .xls.
        return
    with zipfile.ZipFile(file.path) as archive:
        members = archive.infolist()
        if not any(member.filename.startswith(("xl/", "content.xml")) for member in members):
            raise SlopewiseError(
                f"{file.label} is a zip archive, not a workbook. Unpack it, and pass the table inside."
            )
        advice = "Save the sheet as CSV, which has no such limit."
        if sum(member.file_size for member in members) > LARGEST_UNPACKED:
            raise SlopewiseError(
                f"{file.label} unpacks to over the limit of {LARGEST_UNPACKED >> 20} MB. {advice}"
            )
        for member in members:
            if (
                re.fullmatch(r"xl/worksheets/[^/]*\.xml", member.filename)
                and _span(archive, member) > MOST_CELLS
            ):
                raise SlopewiseError(
                    f"A sheet of {file.label} spans over the limit of {MOST_CELLS:,} cells, perhaps "
                    f"because of one stray cell far from the table. {advice}"
                )


def _span(archive: zipfile.ZipFile, member: zipfile.ZipInfo) -> int:
    """Cells in the rectangle round a sheet's filled ones, all of which the reader would allocate."""

    def area(corners: list[tuple[bytes, bytes]]) -> int:
        letters = max(
            (column for column, _ in corners), key=lambda column: (len(column), column), default=b""
        )
        columns = sum((letter - 64) * 26**power for power, letter in enumerate(reversed(letters)))
        return int(columns) * max((int(row) for _, row in corners), default=0)

    with archive.open(member) as sheet:
        start = sheet.read(4096)
        declared = area(re.findall(rb'dimension ref="\w+:([A-Z]+)(\d+)"', start))
        if 0 < declared <= MOST_CELLS:
            return declared
        return area(re.findall(rb'c r="([A-Z]+)(\d+)"[^>/]*>', start + sheet.read()))
