"""What a result says, apart from how it is shown: one document becomes terminal text or HTML."""

import html
import math
import re
import textwrap
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from rich.cells import cell_len, chop_cells

from slopewise.errors import printable

WIDTH = 80
_GAP = "  "
_NARROWEST_TEXT_COLUMN = 10


@dataclass(frozen=True)
class Heading:
    text: str


@dataclass(frozen=True)
class Paragraph:
    text: str


@dataclass(frozen=True)
class Bullets:
    items: Sequence[str]


@dataclass(frozen=True)
class Code:
    """Text to copy, such as a formula."""

    text: str


@dataclass(frozen=True)
class Grid:
    """A table of formatted cells. `align` has '<' for each text column and '>' for each number column."""

    header: Sequence[str]
    rows: Sequence[Sequence[str]]
    align: str


Part = Heading | Paragraph | Bullets | Code | Grid
Document = list[Part]


class Displayed(ABC):
    """A result that prints as its document, and shows as HTML in a notebook."""

    @abstractmethod
    def _document(self) -> Document: ...

    def __repr__(self) -> str:
        return as_text(self._document())

    def _repr_html_(self) -> str:
        return f'<div class="slopewise">{as_html(self._document())}</div>'


def number(value: float, digits: int = 4) -> str:
    """A number to so many significant digits, with an exponent only where that is easier to read."""
    if not math.isfinite(value):
        return "-" if math.isnan(value) else str(value)
    if value == 0:
        return "0"
    scientific = f"{value:.{digits - 1}e}"
    exponent = int(scientific.partition("e")[2])
    return f"{value:.{max(0, digits - 1 - exponent)}f}" if -4 <= exponent < max(7, digits) else scientific


def p_value(p: float) -> str:
    if math.isnan(p):
        return "-"
    return "<0.0001" if p < 0.0001 else f"{p:.4f}"


def p_clause(p: float) -> str:
    """Such as 'p = 0.0312' or 'p < 0.0001'."""
    text = p_value(p)
    return f"p < {text[1:]}" if text[0] == "<" else f"p = {text}"


def as_text(document: Document) -> str:
    """Plain text within 80 columns, with no control characters."""
    return "\n\n".join(filter(None, ("\n".join(_lines(part)) for part in document)))


def _lines(part: Part) -> Iterator[str]:
    match part:
        case Heading(text) | Paragraph(text):
            yield from _wrapped(text, WIDTH)
        case Code(text):
            yield from ("  " + line for line in _wrapped_sum(printable(text), WIDTH - 2))
        case Bullets(items):
            for item in items:
                for index, line in enumerate(_wrapped(item, WIDTH - 2)):
                    yield ("  " if index else "- ") + line
        case Grid():
            yield from _grid_lines(part)


def _wrapped(text: str, width: int) -> list[str]:
    text = printable(text)
    if cell_len(text) <= width:
        return [text]
    lines = textwrap.wrap(text, width, break_on_hyphens=False)
    return [piece for line in lines for piece in chop_cells(line, width)]


def _wrapped_sum(text: str, width: int) -> list[str]:
    """Breaks only after a plus outside quotes, so that a formula can still be pasted."""
    lines = [""]
    for piece in re.findall(r"""(?:`[^`]*`|"[^"]*"|(?! \+ ).)+(?: \+ )?| \+ """, text):
        if lines[-1] and cell_len(lines[-1] + piece.rstrip()) > width:
            lines.append("")
        lines[-1] += piece
    return [line.rstrip() for line in lines]


def _grid_lines(grid: Grid) -> Iterator[str]:
    rows = [[printable(cell) for cell in row] for row in [grid.header, *grid.rows]]
    widths = [max(map(cell_len, column)) for column in zip(*rows, strict=True)]
    text_columns = [index for index, side in enumerate(grid.align) if side == "<"]
    for _ in range(sum(widths) + len(_GAP) * (len(widths) - 1) - WIDTH):
        widest = max(text_columns, key=widths.__getitem__, default=None)
        if widest is None or widths[widest] <= _NARROWEST_TEXT_COLUMN:
            break
        widths[widest] -= 1
    rows.insert(1, ["-" * width for width in widths])
    for row in rows:
        if cell_len(row[0]) > widths[0] and grid.align[0] == "<":
            # A long name reads better whole, above its numbers, than cut into pieces beside them.
            yield from _wrapped(row[0], WIDTH)
            row[0] = ""
        cells = [_wrapped(cell, width) for cell, width in zip(row, widths, strict=True)]
        for line in range(max(map(len, cells))):
            padded = []
            for pieces, width, side in zip(cells, widths, grid.align, strict=True):
                piece = pieces[line] if line < len(pieces) else ""
                space = " " * (width - cell_len(piece))
                padded.append(piece + space if side == "<" else space + piece)
            yield _GAP.join(padded).rstrip()


def as_html(document: Document) -> str:
    """An HTML fragment in which all text is escaped."""
    return "\n".join(map(_element, document))


def _tag(name: str, text: str, attributes: str = "") -> str:
    return f"<{name}{attributes}>{html.escape(printable(text))}</{name}>"


def _element(part: Part) -> str:
    match part:
        case Heading(text):
            return _tag("h3", text)
        case Paragraph(text):
            return _tag("p", text)
        case Code(text):
            return _tag("pre", text, ' style="white-space:pre-wrap"')
        case Bullets(items):
            return f"<ul>{''.join(_tag('li', item) for item in items)}</ul>" if items else ""
        case Grid(header, rows, align):
            styles = [f' style="text-align:{"left" if side == "<" else "right"}"' for side in align]

            def row(name: str, cells: Sequence[str]) -> str:
                return f"<tr>{''.join(_tag(name, *pair) for pair in zip(cells, styles, strict=True))}</tr>"

            body = "".join(row("td", cells) for cells in rows)
            table = f"<table><thead>{row('th', header)}</thead><tbody>{body}</tbody></table>"
            return f'<div style="overflow-x:auto">{table}</div>'
