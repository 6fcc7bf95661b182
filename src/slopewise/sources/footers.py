"""The notes and summary rows below a table."""

import re

import numpy as np

from slopewise.sources.layout import Layout
from slopewise.sources.notation import VALUES, shape
from slopewise.sources.readings import RULER, is_comment
from slopewise.sources.records import Records
from slopewise.sources.totals import BARE_TOTAL, STATISTIC, TOTAL

_NOTE = re.compile(r"(?i)(sources?|notes?|quellen?|fuente|fonte|bron|exported|generated)\b[^:]{0,20}:|©|.*:$")
_PROSE = re.compile(
    r"(?i)[*†(\[#]|.*: |(\S+ ){6}|(\S+ ){2}.*[.!]$|(end|eof|source|exported|generated|page)\b"
)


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
    # A row that could be an observation is one, unless a gap or a sure part of the footer lies above it.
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
    first, whole = filled[0][0], len(cells) == layout.width
    complete = whole and len(filled) >= len(layout.shapes) - layout.shapes.count("empty")
    if re.search(TOTAL, label) or (values and STATISTIC.fullmatch(label)):
        # Where the label is in a column of text, the row may be an observation. Its numbers will tell.
        lone = BARE_TOTAL.fullmatch(label) and records.data.count(label.encode()) == 1
        return "total" if usual != "word" or not whole or (lone and not complete) else "statistic"
    if complete and not strays:
        return "unsure" if _NOTE.match(first) else "data"
    if (_NOTE.match(first) and values < 2) or (is_comment(records.text(index)) and not whole):
        return "note"
    if values:
        return "unsure" if (strays and first == label) or len(cells) < len(layout.names) else "data"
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
