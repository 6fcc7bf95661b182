"""The design's columns in terms of the plan's lines, with the response as one more column at the end."""

from collections.abc import Collection
from functools import cached_property, lru_cache
from typing import NamedTuple

import numpy as np

from slopewise.design.layout import Layout, Levels
from slopewise.design.terms import copy_with
from slopewise.moments.basis import Basis
from slopewise.moments.dd import DD
from slopewise.moments.plan import FactorSet, Indices, Plan, lowerings, plan_for, with_response
from slopewise.moments.sums import Sums
from slopewise.sources.base import Floats


class Group(NamedTuple):
    """The columns that involve one set of factors."""

    columns: Indices
    lines: Indices  # Each column's place among the lines of the plan's group.
    cells: Indices  # (factors, columns): each column's levels.


class Unshift(NamedTuple):
    """The matrix T with shifted columns = unshifted columns @ T. It is the identity but for a few rows."""

    rows: Indices
    extra: DD  # Those rows, without their diagonal.

    def times(self, matrix: Floats) -> Floats:
        result = matrix.copy()
        result[self.rows] += self.extra.hi @ matrix
        return result

    def times_exactly(self, matrix: DD) -> DD:
        result = matrix.apply(np.copy)
        for place, row in enumerate(self.rows):
            used = np.flatnonzero(self.extra.hi[place])
            if len(used):
                result[row] += (self.extra[place, used, None] * matrix[used]).sum()
        return result

    def undone(self, matrix: Floats) -> Floats:
        """matrix @ inverse(T): rows of shifted values become rows of unshifted ones."""
        result = matrix
        for _ in range(len(self.rows)):  # T - I is nilpotent, so this settles.
            previous, result = result, matrix - result[:, self.rows] @ self.extra.hi
            if np.array_equal(previous[:, self.rows], result[:, self.rows]):
                break
        return result


class Columns:
    def __init__(self, plan: Plan, levels: Levels) -> None:
        self.plan, self.layout = plan, Layout(plan.design, levels)
        self._columns = with_response(self.layout)
        self.count = len(self.layout.columns)
        self.line: Indices = np.array([plan.line[column.term, column.monomial] for column in self._columns])
        members: dict[FactorSet, list[int]] = {}
        for index, column in enumerate(self._columns):
            members.setdefault(tuple(factor for factor, _ in column.cell), []).append(index)
        self.groups = {
            factors: Group(
                np.array(indices),
                np.searchsorted(plan.groups[factors], self.line[indices]),
                np.array(
                    [[level for _, level in self._columns[index].cell] for index in indices], dtype=np.intp
                ).T,
            )
            for factors, indices in members.items()
        }
        self._is_plain = np.array_equal(self.line, plan.dense) and len(self.groups) == 1
        self._expand_shifts()
        self.order = self._order()

    def _expand_shifts(self) -> None:
        entries = []
        for index, column in enumerate(self._columns):
            for lower in lowerings(column.monomial, self.plan.shifted[column.term, column.monomial]):
                parts = self.layout.express(lower.monomial, column.cell)
                assert parts is not None, "the plan shifts only where every lower column exists"
                entries += [(row, index, lower.multiple * sign, lower.shifts) for row, sign in parts.items()]
        rows, columns, multiples, shifts = zip(*entries, strict=True) if entries else ((), (), (), ())
        self._rows, places = np.unique(np.array(rows, dtype=np.intp), return_inverse=True)
        self._entries = places, np.array(columns, dtype=np.intp)
        self._multiples = np.array(multiples, dtype=np.float64)
        depth = max(map(len, shifts), default=0)
        padded = [each + (-1,) * (depth - len(each)) for each in shifts]
        self._shifts = list(np.array(padded, dtype=np.intp).reshape(len(entries), depth).T)
        self._needs: dict[int, list[int]] = {}
        for row, column in zip(rows, columns, strict=True):
            self._needs.setdefault(column, []).append(row)

    @property
    def unshift_terms(self) -> tuple[Indices, Indices, Floats, list[Indices]]:
        """The unshift map's rows, columns and multiples, and the inputs (or -1) whose shifts multiply."""
        places, columns = self._entries
        return self._rows[places], columns, self._multiples, self._shifts

    def _order(self) -> Indices | None:
        """An order with each column after its lower-order ones, or None if the design's own will do."""
        ordered: dict[int, None] = {}

        def place(index: int) -> None:
            if index not in ordered:
                for lower in sorted(self._needs.get(index, ())):
                    place(lower)
                ordered[index] = None

        for index in range(self.count + 1):
            place(index)
        return None if list(ordered) == sorted(ordered) else np.array(list(ordered))

    def are_needed_by_others(self, columns: Collection[int]) -> bool:
        """Whether any other column of the design was shifted with the help of these."""
        inside = set(columns)
        others = (
            needs for column, needs in self._needs.items() if column not in inside and column < self.count
        )
        return any(not inside.isdisjoint(needs) for needs in others)

    def unshift(self, basis: Basis, exact: bool) -> Unshift:
        factors = np.ones(len(basis.shift) + 1)
        factors[:-1] = -basis.shift if basis.exponent is None else -basis.shift * basis.scale
        extra = DD(np.zeros((len(self._rows), self.count + 1)))
        if exact:
            values = DD(self._multiples)
            for inputs in self._shifts:
                values = values * DD(factors[inputs])
            extra[self._entries] = values
        else:
            rounded = self._multiples
            for inputs in self._shifts:
                rounded = rounded * factors[inputs]
            extra.hi[self._entries] = rounded
        return Unshift(self._rows, extra)

    def exponents(self, basis: Basis) -> Indices | None:
        """The power of two by which each column is scaled, if any is."""
        if basis.exponent is None:
            return None
        return self.plan.per_line(basis.exponent, basis.exponent)[self.line].astype(np.intp)

    def cross_products(self, sums: Sums, exact: bool) -> DD:
        """The shifted columns' cross-products, from sums that are arranged by this layout's levels."""
        if self._is_plain:
            return sums.gram
        if exact:
            low = self._assemble(sums.gram.lo, [table.lo for table in sums.tables])
            return DD.normalised(self._assemble(sums.gram.hi, [table.hi for table in sums.tables]), low)
        return DD(self._assemble(sums.gram.hi, [table.hi + table.lo for table in sums.tables]), 0.0)

    def _assemble(self, gram: Floats, sums: list[Floats]) -> Floats:
        tables = {table.factors: each for table, each in zip(self.plan.tables, sums, strict=True)}
        result = np.empty((self.count + 1, self.count + 1))
        dense = self.groups[()]
        result[dense.columns[:, None], dense.columns] = gram[dense.lines[:, None], dense.lines]
        for (first, second), places in self.plan.places.items():
            if first not in self.groups or second not in self.groups:
                continue  # A factor with one level has no contrasts.
            down, across = self.groups[first], self.groups[second]
            level = dict(zip(second, across.cells, strict=True))
            agree = True
            for factor, own in zip(first, down.cells, strict=True):
                if factor in level:
                    agree = agree & (own[:, None] == level[factor])
                level[factor] = own[:, None]
            factors = tuple(sorted(level))
            block = tables[factors][
                *(level[factor] for factor in factors), places[down.lines[:, None], across.lines]
            ]
            result[down.columns[:, None], across.columns] = block = np.where(agree, block, 0.0)
            result[across.columns[:, None], down.columns] = block.T
        return result

    @cached_property
    def dense_lines(self) -> Indices | slice:
        """The lines of the design columns that involve no factor; a slice where that avoids a copy."""
        lines = self.line[self.groups[()].columns[:-1]]
        return slice(len(lines)) if np.array_equal(lines, np.arange(len(lines))) else lines

    @cached_property
    def slots(self) -> list[tuple[FactorSet, int, Indices]]:
        """For each line that factors multiply: its column in each cell, or -1 where there is none."""
        slots: dict[tuple[int, str, int], tuple[FactorSet, int, Indices]] = {}
        for factors, group in self.groups.items():
            shape = [len(self.layout.levels[factor]) for factor in factors]
            for index, cell in (
                zip(group.columns.tolist(), group.cells.T.tolist(), strict=True) if factors else ()
            ):
                line, copy = int(self.line[index]), 0
                # Two terms can share a line and a cell, as x:g and I(x):g do.
                while (key := (line, str(factors), copy)) in slots and slots[key][2][*cell] >= 0:
                    copy += 1
                if key not in slots:
                    slots[key] = factors, line, np.full(shape, -1)
                slots[key][2][*cell] = index
        return list(slots.values())


def columns_for(plan: Plan, levels: Levels) -> Columns:
    return (_remembered if sum(map(len, levels)) < 100 else Columns)(plan, levels)


@lru_cache(maxsize=128)
def _remembered(plan: Plan, levels: Levels) -> Columns:
    design = plan.design
    if design.bare is design:
        return Columns(plan, levels)
    shared = _remembered(plan_for(design.bare), levels)
    return copy_with(shared, plan=plan, layout=copy_with(shared.layout, design=design))
