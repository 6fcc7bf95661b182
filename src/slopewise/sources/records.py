"""Delimited text as records: cut into chunks between them, and brought into a form that Polars reads."""

import csv
import functools
import io
import re
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from slopewise.errors import SlopewiseError
from slopewise.sources.hints import SPACES, WIDE_SPACES
from slopewise.sources.streams import File, Read, count_lines

LONGEST_LINE = 2**24
_SHORTEST_TAIL = 2**16  # The last chunk has at least this much, so that it holds the whole footer.
_QUOTE, _LF, _CR, _SPACE, _TAB = b'"\n\r \t'
_FILLED = re.compile(rb"[^,;\s]")
_CELLS = {
    SPACES: re.compile(r'"((?:[^"]|"")*)"(?![^ \t])|([^ \t]+)'),
    WIDE_SPACES: re.compile(r'"((?:[^"]|"")*)"(?![^ \t])|([^ \t]+(?: [^ \t]+)*)'),
}


class Chunk(NamedTuple):
    # Whole records, under a heading of our own (0,1,...), so that Polars reads the first like any other.
    data: bytes
    line: int  # Of its first record.
    last: bool
    share: float
    regular: bool  # Every quote opens a cell, closes one or is doubled.


def separator(delimiter: str) -> str:
    """What parts the cells once a chunk has been regularised."""
    return "\t" if delimiter in _CELLS else delimiter


def split(lines: Iterable[str], delimiter: str) -> Iterator[tuple[int, list[str]]]:
    """Each record's cells, after the count of lines read so far. It is forgiving, and slow."""
    if cells := _CELLS.get(delimiter):
        for count, line in enumerate(lines, 1):
            yield (
                count,
                [bare or inside.replace('""', '"') for inside, bare in cells.findall(line.rstrip("\r\n"))],
            )
        return
    if csv.field_size_limit() < LONGEST_LINE:
        csv.field_size_limit(LONGEST_LINE)
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True)
    for record in reader:
        yield reader.line_num, record


def _quotes_are_regular(data: bytes, quotes: NDArray[np.intp], delimiter: str) -> bool:
    codes = np.frombuffer(data, np.uint8)
    borders = np.zeros(256, bool)
    borders[[_QUOTE, _LF, _CR, ord(delimiter[0]), ord(separator(delimiter))]] = True
    before, after = quotes[::2] - 1, quotes[1::2] + 1
    return bool(borders[codes[before[before >= 0]]].all() and borders[codes[after[after < len(data)]]].all())


@functools.cache
def _quoted_cells(delimiter: str) -> re.Pattern[bytes]:
    border = re.escape((delimiter[0] + separator(delimiter)).encode())
    return re.compile(rb'(?<![^\n%b]) *"[^"]*+(?:""[^"]*+)*+("|\Z)' % border)


def _last_border(data: bytes, delimiter: str) -> tuple[int, bool]:
    """Where the last whole record ends, and whether the quotes are regular."""
    end = data.rfind(b"\n") + 1
    if b'"' not in data:
        return end, True
    quotes = np.flatnonzero(np.frombuffer(data, np.uint8) == _QUOTE)
    if regular := _quotes_are_regular(data, quotes, delimiter):
        while (count := int(np.searchsorted(quotes, end))) % 2:
            end = data.rfind(b"\n", 0, quotes[count - 1]) + 1
    else:  # Only a quote at a cell's start counts, and not one that means inches.
        for start, stop in reversed([match.span() for match in _quoted_cells(delimiter).finditer(data)]):
            if stop < end:
                break
            if start < end:
                end = data.rfind(b"\n", 0, start) + 1
    return end, regular


def chunks(file: File, reads: Iterable[Read], delimiter: str, width: int, skipped: int) -> Iterator[Chunk]:
    """The text after so many lines. There is at least one chunk."""
    heading = separator(delimiter).join(map(str, range(width))).encode() + b"\n"
    rest, held, line, share = b"", b"", 1, 0.0  # The start of a record, and the read that follows it.
    for read in reads:
        # A spreadsheet may end in a million empty rows, which belong with the footer.
        if (
            held
            and len(read.data) >= _SHORTEST_TAIL
            and (_FILLED.search(read.data) or len(held) > LONGEST_LINE)
        ):
            if b'"' in rest or b'"' in held:
                rest, held = b"", rest + held
            end, regular = _last_border(held, delimiter)
            if end:
                data = b"".join([heading, rest, memoryview(held)[:end]])
                yield _checked(file, Chunk(data, line, False, share, regular), delimiter)
                rest, held, line, share = held[end:], b"", line + count_lines(data) - 1, 0.0
            elif len(held) > LONGEST_LINE:
                raise too_long(file, line)
        held, share = held + read.data, share + read.share
        start = 0
        while line <= skipped and (after := held.find(b"\n", start) + 1):
            start, line = after, line + 1
        held = held[start:]
    data = heading + rest + held if line > skipped else heading
    end, regular = _last_border(data + b"\n", delimiter)
    if end <= len(data):
        raise _left_open(file, line + count_lines(data[:end]) - 1)
    yield _checked(file, Chunk(data, line, True, share, regular), delimiter)


def _checked(file: File, chunk: Chunk, delimiter: str) -> Chunk:
    """Two stray quotes would swallow the rows between them. The second gives that away, by ending no cell."""
    for cell in () if chunk.regular else _quoted_cells(delimiter).finditer(chunk.data):
        if (
            b"\n" in cell[0]
            and chunk.data[cell.end() : cell.end() + 1] not in b" \t\r\n" + delimiter.encode()
        ):
            raise _left_open(file, chunk.line + chunk.data.count(b"\n", 0, cell.start()) - 1)
    return chunk


def _left_open(file: File, line: int) -> SlopewiseError:
    return SlopewiseError(
        f"A quote opened on line {line} of {file.label} is never closed. "
        "Close it, or fetch the file again if it was cut short."
    )


def too_long(file: File, line: int) -> SlopewiseError:
    return SlopewiseError(
        f"Line {line} of {file.label} is over the limit of {LONGEST_LINE >> 20} MB. Check that the file is "
        "a table, and that no quote is left open."
    )


def regularised(chunk: Chunk, delimiter: str) -> bytes:
    """The chunk with one separator between cells and regular quotes. Each line keeps its number."""
    if not chunk.regular:
        text = io.StringIO()
        records = split(io.StringIO(chunk.data.decode(), newline="\n"), delimiter)
        csv.writer(text, delimiter=separator(delimiter), lineterminator="\n").writerows(r for _, r in records)
        return text.getvalue().encode()[: None if chunk.data.endswith(b"\n") else -1]
    if delimiter not in _CELLS:
        return chunk.data
    codes = np.frombuffer(b"\n" + chunk.data + b"\n", np.uint8)
    blank = (codes == _SPACE) | (codes == _TAB) | (codes == _CR)
    if b'"' in chunk.data:
        blank &= ~np.logical_xor.accumulate(codes == _QUOTE)
    if delimiter == WIDE_SPACES:
        edge = blank | (codes == _LF)
        blank[1:-1] &= edge[:-2] | edge[2:] | (codes[1:-1] != _SPACE)
    # Of each run of blanks only the last stays, as a tab, unless it starts or ends its line.
    codes = codes - blank * (codes - np.uint8(_TAB))
    blank[:-1] &= blank[1:] | (codes[1:] == _LF)
    return bytes(codes[~blank]).replace(b"\n\t", b"\n")[1:-1]


class Records:
    """Where the records of a regularised chunk lie, below its heading."""

    def __init__(self, data: bytes, separator: str) -> None:
        self.data, self.separator = data, separator
        self._codes = np.frombuffer(data if data.endswith(b"\n") else data + b"\n", np.uint8)
        self._quotes = np.flatnonzero(self._codes == _QUOTE) if b'"' in data else None
        self._borders = self._places(_LF)
        self.starts, self.ends = self._borders[:-1] + 1, self._borders[1:]

    def _places(self, code: int) -> NDArray[np.intp]:
        found = np.flatnonzero(self._codes == code)
        return found if self._quotes is None else found[np.searchsorted(self._quotes, found) % 2 == 0]

    def __len__(self) -> int:
        return len(self.ends)

    def widths(self) -> NDArray[np.intp]:
        return np.diff(np.searchsorted(self._places(ord(self.separator)), self._borders)) + 1

    def first_codes(self) -> NDArray[np.uint8]:
        return self._codes[self.starts]

    def text(self, index: int) -> str:
        return self.data[self.starts[index] : self.ends[index]].decode().rstrip("\r")

    def cells(self, index: int) -> list[str]:
        return [cell.strip() for _, record in split([self.text(index)], self.separator) for cell in record]

    def lines_before(self, index: int) -> int:
        return self.data.count(b"\n", 0, self.starts[index]) - 1
