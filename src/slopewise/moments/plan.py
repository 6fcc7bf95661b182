"""Which products a pass must add up, worked out from the design alone.

A pass fills a buffer with one *line* for each quantity: line 0 is the constant 1, then come the design's
inputs, then unshifted copies of some, then products of earlier lines. An input is shifted towards zero
inside a column only if the design holds every lower-order column, so that shifting leaves the model as it
is. Lines that no factor multiplies are *dense*, and all their cross-products are kept. Factors stay integer
codes: products that involve them are sums by cell, held in a *table* for each set of factors that can meet.
"""

import itertools
import math
from collections import Counter
from collections.abc import Iterator
from functools import lru_cache
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from slopewise.design.layout import Cell, DesignColumn, Layout
from slopewise.design.terms import Design, Monomial, copy_with

Indices = NDArray[np.intp]
FactorSet = tuple[int, ...]


class Table(NamedTuple):
    factors: FactorSet
    pairs: Indices  # (count, 2): the lines whose products are summed. The first is (0, 0).


class Lowering(NamedTuple):
    """One term of the binomial expansion of a shifted monomial."""

    multiple: int
    shifts: Monomial  # The inputs replaced by minus their shifts.
    monomial: Monomial  # What is left.


def lowerings(monomial: Monomial, shifted: frozenset[int]) -> Iterator[Lowering]:
    powers = Counter(monomial)
    choices = [range(power + 1 if index in shifted else 1) for index, power in powers.items()]
    for drops in itertools.islice(itertools.product(*choices), 1, None):
        dropped = Counter(dict(zip(powers, drops, strict=True)))
        count = math.prod(map(math.comb, powers.values(), drops, strict=True))
        yield Lowering(count, tuple(dropped.elements()), tuple((powers - dropped).elements()))


def with_response(layout: Layout) -> list[DesignColumn]:
    design = layout.design
    return [*layout.columns, DesignColumn(design.response_label, len(design.terms), (design.response,), ())]


class Plan:
    def __init__(self, design: Design) -> None:
        self.design = design
        # Whether a column can be shifted depends on the coding, not on how many levels there are.
        sketch = Layout(design, (("0", "1"),) * len(design.factors))
        columns = with_response(sketch)
        cells: dict[tuple[int, Monomial], list[Cell]] = {}
        for column in columns:
            cells.setdefault((column.term, column.monomial), []).append(column.cell)
        self.shifted = {key: _shiftable(sketch, key[1], each) for key, each in cells.items()}
        moved = frozenset[int]().union(*self.shifted.values())
        self.is_shifted = np.array([index in moved for index in range(len(design.inputs))])
        self._number_lines(moved)

        groups: dict[FactorSet, set[int]] = {(): {0, *(index + 1 for index in moved)}}
        for column in columns:
            factors = tuple(factor for factor, _ in column.cell)
            groups.setdefault(factors, {0}).add(self.line[column.term, column.monomial])
        self.groups = {factors: np.array(sorted(lines)) for factors, lines in groups.items()}
        self.dense: Indices = self.groups[()]
        is_prefix = self.dense[-1] == len(self.dense) - 1
        self.dense_index = slice(len(self.dense)) if is_prefix else self.dense
        self._lay_tables()

    def _number_lines(self, moved: frozenset[int]) -> None:
        inputs = len(self.design.inputs)
        unshifted = {
            i for (_, monomial), shifted in self.shifted.items() for i in monomial if i not in shifted
        }
        copies = sorted(unshifted & moved)
        copy_line = {index: 1 + inputs + place for place, index in enumerate(copies)}
        self.copies: Indices = np.array(copies, dtype=np.intp)
        first_product = 1 + inputs + len(copies)
        products: dict[tuple[int, int], int] = {}
        self.line: dict[tuple[int, Monomial], int] = {}
        for key, shifted in self.shifted.items():
            line = 0
            for index in key[1]:
                factor = index + 1 if index in shifted else copy_line.get(index, index + 1)
                line = products.setdefault((line, factor), first_product + len(products)) if line else factor
            self.line[key] = line
        self.products: Indices = np.array(list(products), dtype=np.intp).reshape(-1, 2)
        self.first_product, self.lines = first_product, first_product + len(products)

    def _lay_tables(self) -> None:
        pairs: dict[FactorSet, dict[tuple[int, int], int]] = {}
        self.places: dict[tuple[FactorSet, FactorSet], Indices] = {}
        for first, second in itertools.combinations_with_replacement(self.groups, 2):
            if second:
                known = pairs.setdefault(tuple(sorted({*first, *second})), {})
                self.places[first, second] = np.array(
                    [
                        [
                            known.setdefault((min(i, j), max(i, j)), len(known))
                            for j in self.groups[second].tolist()
                        ]
                        for i in self.groups[first].tolist()
                    ]
                )
        self.tables = [Table(factors, np.array(list(known))) for factors, known in pairs.items()]

    def per_line(self, per_input: NDArray[np.generic], per_copy: NDArray[np.generic]) -> NDArray[np.float64]:
        """A quantity for every line, given that a product's is the sum of its factors'."""
        values = np.zeros(self.lines)
        values[1 : 1 + len(per_input)] = per_input
        if self.lines > 1 + len(per_input):
            values[1 + len(per_input) : self.first_product] = per_copy[self.copies]
            for line, (left, right) in enumerate(self.products, self.first_product):
                values[line] = values[left] + values[right]
        return values


def _shiftable(layout: Layout, monomial: Monomial, cells: list[Cell]) -> frozenset[int]:
    shifted = frozenset[int]()
    for index in dict.fromkeys(monomial):
        lower = lowerings(monomial, shifted | {index})
        if all(layout.express(each.monomial, cell) is not None for each in lower for cell in cells):
            shifted |= {index}
    return shifted


@lru_cache(maxsize=128)
def plan_for(design: Design) -> Plan:
    return Plan(design) if design.bare is design else copy_with(plan_for(design.bare), design=design)
