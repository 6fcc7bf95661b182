"""Which column a name means."""

import functools
import itertools
import re
import unicodedata
from collections.abc import Sequence

from slopewise.errors import SlopewiseError, counted, listed, quoted, suggestion

# What a table's index is called after a trip through a file.
_UNNAMED = re.compile(r"\s*|Unnamed: \d+|__index_level_\d+__")


@functools.lru_cache(maxsize=32)
def header_of(names: tuple[str, ...]) -> Header:
    """A header never changes, so a loop of small calls can share one."""
    return Header(names)


def folded(name: str) -> str:
    """The name without its case, its Unicode form, its outer spaces or a line break inside it."""
    return " ".join(unicodedata.normalize("NFKC", name).casefold().split())


class Header:
    """A table's column names, by position."""

    def __init__(self, names: Sequence[str]) -> None:
        self.names = names
        self._exact = dict(zip(names, range(len(names)), strict=True))
        if len(self._exact) < len(names):
            self._exact = {}
        # The names, less those of unnamed columns.
        self.named = tuple(itertools.filterfalse(_UNNAMED.fullmatch, names))

    @functools.cached_property
    def _loose(self) -> dict[str, list[int]]:
        positions: dict[str, list[int]] = {}
        for position, name in enumerate(self.names):
            positions.setdefault(folded(name), []).append(position)
        return positions

    def matches(self, name: str) -> list[int]:
        if name in self._exact:
            return [self._exact[name]]
        loose = self._loose.get(folded(name), [])
        return [position for position in loose if self.names[position] == name] or loose

    def position(self, name: str, where: str = "the data") -> int:
        if name in self._exact:
            return self._exact[name]
        found = self.matches(name)
        if len(found) == 1:
            return found[0]
        if found:
            places = listed(f"{position + 1} ({quoted(self.names[position])})" for position in found)
            raise SlopewiseError(
                f"{quoted(name)} could mean columns {places} of {where}. Rename all but one."
            )
        known = f" Its columns are {listed(map(quoted, self.named), 12)}." if self.named else ""
        raise SlopewiseError(
            f"There is no column {quoted(name)} in {where}.{suggestion(name, self.named)}{known}"
        )

    def distinct(self) -> list[str]:
        """The names, with a number after each repeat, for a table that cannot hold one name twice."""
        names: dict[str, None] = {}
        for position, name in enumerate(self.names):
            while name in names:
                name = f"{name}_{position + 1}"
            names[name] = None
        return list(names)

    def notes(self) -> tuple[str, ...]:
        unnamed = len(self.names) - len(self.named)
        if not unnamed:
            return ()
        return (f"'.' leaves out {counted(unnamed, 'unnamed column')}, such as a row index.",)


def check_same_columns(first: Header, first_label: str, other: Header, other_label: str) -> None:
    """Tables that are stacked may differ in the order of their columns, but not in which they have."""
    sides = ((first, first_label, other, other_label), (other, other_label, first, first_label))
    for one, label, another, another_label in sides:
        if lacking := [name for name in one.named if not another.matches(name)]:
            raise SlopewiseError(
                f"The columns disagree: {label} has {listed(map(quoted, lacking))}, but "
                f"{another_label} does not. Give them all the same columns."
            )
