"""The extra columns by which a fit is probed for a curve that it misses."""

import math
from typing import NamedTuple

import numpy as np

from slopewise.inference.fit import Fit
from slopewise.inference.influence import Measured
from slopewise.sources.base import Floats
from slopewise.syntax.tree import Node

RESET_POWERS = 2  # The square and the cube of the fitted values.


class Bend(NamedTuple):
    """The next power of a numeric variable: its first design column times its highest."""

    variable: Node
    degree: int  # The highest that the model has.
    first: int
    highest: int


class Probes:
    def __init__(self, fit: Fit) -> None:
        factor, first = fit.solution.factor, int(fit.design.intercept)
        self.bends, self.has_constant = _bends(fit), not first
        root = math.sqrt(fit.moments.total_weight)
        sizes = np.linalg.norm(factor[:, :-1], axis=0) / root
        self._centre = factor[0, -1] / factor[0, 0] if first else 0.0
        self._spread = float(np.linalg.norm(factor[first:, -1])) / root or math.inf
        columns = (
            np.array([(bend.first, bend.highest) for bend in self.bends], dtype=np.intp).reshape(-1, 2).T
        )
        self._scales = 1 / sizes[columns].prod(axis=0)[:, None]
        self._lines = np.searchsorted(fit.moments.columns.groups[()].columns, columns)

    def __len__(self) -> int:
        return RESET_POWERS + len(self.bends) + self.has_constant

    def fill(self, tile: Measured, lines: Floats) -> None:
        """Writes RESET's powers, the bends and any constant, of moderate size and weighted like the rows."""
        rows = tile.rows
        fitted = (tile.shifted - self._centre) / self._spread
        if rows.usable is not None:
            fitted *= rows.usable
        np.multiply(fitted, fitted, out=lines[0])
        np.multiply(lines[0], fitted, out=lines[1])
        bends, constant = np.split(lines[RESET_POWERS:], [len(self.bends)])
        np.multiply(rows.dense[self._lines[0]], self._scales, out=bends)
        bends *= rows.dense[self._lines[1]]
        constant[:] = 1.0 if rows.usable is None else rows.usable
        if rows.weights is not None:
            lines *= np.sqrt(rows.weights)


def _bends(fit: Fit) -> list[Bend]:
    powers: dict[Node, dict[int, int]] = {}
    for index, column in enumerate(fit.layout.columns):
        if fit.solution.kept[index] and not column.cell and len(set(column.monomial)) == 1:
            node, degree = fit.design.inputs[column.monomial[0]]
            powers.setdefault(node, {})[degree or len(column.monomial)] = index
    return [Bend(node, max(by), by[1], by[max(by)]) for node, by in powers.items() if 1 in by]
