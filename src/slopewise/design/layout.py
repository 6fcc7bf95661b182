"""The design's columns, once the levels of its factors are known."""

import itertools
from collections import Counter
from collections.abc import Collection, Sequence
from functools import cached_property
from typing import NamedTuple

from slopewise.design.terms import Coded, Design, Factor, Monomial, Numeric, product
from slopewise.errors import SlopewiseError, listed, quoted, suggestion
from slopewise.sources.base import Kind

Levels = tuple[tuple[str, ...], ...]  # For each factor, with the reference first.
Cell = tuple[tuple[int, int], ...]  # Sorted pairs of a factor and one of its levels.


class DesignColumn(NamedTuple):
    name: str
    term: int  # -1 for the intercept.
    monomial: Monomial
    cell: Cell


def ordered_levels(factor: Factor, seen: Collection[str]) -> tuple[str, ...]:
    """A categorical type's own order; else numbers by size, and text in code-point order."""
    declared = {level: rank for rank, level in enumerate(factor.column.levels)}
    levels = sorted(seen)
    if declared:
        levels.sort(key=lambda level: declared.get(level, len(declared)))
    elif factor.column.kind is Kind.NUMBER:
        levels.sort(key=_size)
    reference = factor.reference
    if reference is None:
        return tuple(levels)
    if factor.column.kind is Kind.BOOLEAN:
        reference = reference.capitalize()
    if reference not in levels:
        raise SlopewiseError(
            f"{quoted(factor.column.name)} has no level {quoted(reference)} in the rows used."
            f"{suggestion(reference, levels)} Set ref= to one of {listed(map(quoted, levels))}."
        )
    return (reference, *(level for level in levels if level != reference))


def _size(level: str) -> float:
    try:
        return float(level)
    except ValueError:  # C() lets a mostly numeric column keep its words.
        return float("inf")


class Layout:
    def __init__(self, design: Design, levels: Levels) -> None:
        design.check_width([len(each) for each in levels])
        self.design, self.levels = design, levels
        self.columns = [DesignColumn("Intercept", -1, (), ())] if design.intercept else []
        self.term_columns: list[range] = []
        for number, term in enumerate(design.terms):
            start = len(self.columns)
            # As in R, the first variable of an interaction changes fastest.
            for choice in itertools.product(*map(self._choices, reversed(term.parts))):
                names, monomials, cells = zip(*reversed(choice), strict=True)
                cell = tuple(sorted(pair for each in cells for pair in each))
                self.columns.append(DesignColumn(":".join(names), number, product(monomials), cell))
            self.term_columns.append(range(start, len(self.columns)))
        self.names = tuple(column.name for column in self.columns)

    def _choices(self, part: Coded | Numeric) -> list[tuple[str, Monomial, Cell]]:
        if isinstance(part, Numeric):
            return [(name, monomial, ()) for name, monomial in zip(*part, strict=True)]
        label, mark = self.design.factors[part.factor].label, "" if part.full else "T."
        levels = list(enumerate(self.levels[part.factor]))[0 if part.full else 1 :]
        return [(f"{label}[{mark}{level}]", (), ((part.factor, index),)) for index, level in levels]

    @cached_property
    def level_positions(self) -> list[dict[str, int]]:
        return [{level: index for index, level in enumerate(levels)} for levels in self.levels]

    @cached_property
    def _lookup(self) -> dict[tuple[Monomial, Cell], int]:
        numbered = reversed(list(enumerate(self.columns)))
        return {(column.monomial, column.cell): index for index, column in numbered}

    def express(self, monomial: Monomial, cell: Cell) -> dict[int, int] | None:
        """A monomial times a cell's indicator as a signed sum of columns, if the coding gives one."""
        if (monomial, cell) in self._lookup:
            return {self._lookup[monomial, cell]: 1}
        for place, (factor, level) in enumerate(cell):
            rest = cell[:place] + cell[place + 1 :]
            others = self._across(monomial, rest, factor, first=1) if level == 0 else None
            if others is not None and (whole := self.express(monomial, rest)) is not None:
                difference = Counter(whole)
                difference.subtract(others)
                return dict(difference)
        for factor in sorted(set(range(len(self.levels))) - dict(cell).keys()):
            if columns := self._across(monomial, cell, factor, first=0):
                return dict.fromkeys(columns, 1)
        return None

    def _across(self, monomial: Monomial, cell: Cell, factor: int, first: int) -> Sequence[int] | None:
        """The columns that split a cell by one more factor's levels, if all are in the design."""
        columns = []
        for level in range(first, len(self.levels[factor])):
            index = self._lookup.get((monomial, tuple(sorted([*cell, (factor, level)]))))
            if index is None:
                return None
            columns.append(index)
        return columns
