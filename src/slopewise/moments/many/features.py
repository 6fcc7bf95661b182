"""The quantities whose cross-products each model of a stack keeps.

A *feature* is a product of inputs, each shifted or not as in the plan, within one cell of some factors. Every
level has its features, since the reference is not known until all rows are read, and so has every lower
power, which is what lets sums move from one shift to another. A design column is always one feature.
"""

import itertools
from collections.abc import Sequence
from functools import cached_property, lru_cache
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from slopewise.design.layout import Cell, DesignColumn, Layout, Levels
from slopewise.errors import SlopewiseError
from slopewise.moments.plan import FactorSet, Indices, Plan, with_response

MAX_FEATURES = 500

Product = tuple[tuple[int, bool], ...]  # Inputs, each with whether it is shifted.


class Recipe(NamedTuple):
    """How to make the features of a row. Line 0 is 1, and each other is an earlier line times an input."""

    lines: Indices  # (lines, 3): the earlier line, the input, and whether that is shifted.
    features: Indices  # (features, 3): the line, the set of factors (or -1), and the cell's number.


class Features:
    def __init__(self, plan: Plan, levels: Levels) -> None:
        self.plan, self.levels = plan, levels
        kinds: dict[tuple[Product, FactorSet], None] = {((), ()): None}
        kinds |= {((), (factor,)): None for factor in range(len(levels))}
        for column in with_response(Layout(plan.design, (("0", "1"),) * len(levels))):
            product, factors = self.product(column), tuple(factor for factor, _ in column.cell)
            kinds |= {((part,), ()): None for part in product if part[1]}
            kinds |= {(lower, factors): None for lower in _with_lower_powers(product)}
        self._sets = list(dict.fromkeys(factors for _, factors in kinds if factors))
        self.index: dict[tuple[Product, Cell], int] = {}
        for product, factors in kinds:
            for cell in itertools.product(*(range(len(levels[factor])) for factor in factors)):
                self.index[product, tuple(zip(factors, cell, strict=True))] = len(self.index)
                if len(self.index) > MAX_FEATURES:
                    raise SlopewiseError(
                        f"Each model needs over {MAX_FEATURES} columns, which is the limit for many models "
                        "at once. Leave out a column with many levels, such as an id, or use `fit`."
                    )
        self.count = len(self.index)
        # A model's sums are the upper triangle, row by row.
        self.pairs = np.triu_indices(self.count)
        self.entry = np.empty((self.count, self.count), dtype=np.intp)
        self.entry[self.pairs] = self.entry.T[self.pairs] = np.arange(self.entries)

    @property
    def entries(self) -> int:
        return len(self.pairs[0])

    def product(self, column: DesignColumn) -> Product:
        shifted = self.plan.shifted[column.term, column.monomial]
        return tuple((index, index in shifted) for index in column.monomial)

    def entries_in(self, other: Features) -> Indices:
        """Where each of these sums stands among those of features with at least the same levels."""
        moved = [
            [theirs.index(level) for level in ours]
            for ours, theirs in zip(self.levels, other.levels, strict=True)
        ]
        cells = ((product, tuple((f, moved[f][level]) for f, level in cell)) for product, cell in self.index)
        places = np.array([other.index[key] for key in cells])
        return np.asarray(other.entry[places[self.pairs[0]], places[self.pairs[1]]])

    def level_entries(self, factor: int) -> Indices:
        """The entries that hold the total weight of each of a factor's levels."""
        levels = range(len(self.levels[factor]))
        return self.entry[0, [self.index[(), ((factor, level),)] for level in levels]]

    def cells(self, codes: Sequence[NDArray[Any]], rows: int) -> NDArray[np.int32]:
        """Each row's cell in each set of factors."""
        cells = np.empty((len(self._sets), rows), dtype=np.int32)
        for own, factors in zip(cells, self._sets, strict=True):
            own[:] = self._number(factors, [codes[factor] for factor in factors])
        return cells

    def _number(self, factors: FactorSet, levels: Sequence[Any]) -> Any:
        return np.ravel_multi_index(tuple(levels), [len(self.levels[factor]) for factor in factors])

    @cached_property
    def recipe(self) -> Recipe:
        numbers: dict[Product, int] = {(): 0}
        lines, features = [(0, 0, 0)], []
        for product, cell in self.index:
            for stop, (index, is_shifted) in enumerate(product, 1):
                if product[:stop] not in numbers:
                    numbers[product[:stop]] = len(lines)
                    lines.append((numbers[product[: stop - 1]], index, is_shifted))
            factors, levels = zip(*cell, strict=True) if cell else ((), ())
            where = (self._sets.index(factors), self._number(factors, levels)) if cell else (-1, 0)
            features.append((numbers[product], *where))
        return Recipe(np.array(lines, dtype=np.intp), np.array(features, dtype=np.intp))

    @cached_property
    def shears(self) -> Indices:
        """Steps (a, b, i), each adding input i's change of shift times feature b to a: Horner's scheme."""
        steps = []
        for part in sorted({part for product, _ in self.index for part in product if part[1]}):
            holders = sorted(
                (key for key in self.index if part in key[0]), key=lambda key: -key[0].count(part)
            )
            for power in range(holders[0][0].count(part)):
                steps += [
                    (self.index[product, cell], self.index[_without(product, part), cell], part[0])
                    for product, cell in holders
                    if product.count(part) > power
                ]
        return np.array(steps, dtype=np.intp).reshape(-1, 3)


def _without(product: Product, part: tuple[int, bool]) -> Product:
    place = product.index(part)
    return product[:place] + product[place + 1 :]


def _with_lower_powers(product: Product) -> list[Product]:
    found = [product]
    for each in found:
        found += [
            lower for part in dict.fromkeys(each) if part[1] and (lower := _without(each, part)) not in found
        ]
    return found


features_for = lru_cache(maxsize=32)(Features)
