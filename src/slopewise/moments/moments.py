"""Everything that least squares can say about some rows, ready to be solved."""

from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import numpy as np

from slopewise.design.layout import Layout, Levels, ordered_levels
from slopewise.design.terms import Design
from slopewise.errors import SlopewiseError, counted, listed, quoted
from slopewise.moments.basis import Basis
from slopewise.moments.columns import Columns, columns_for
from slopewise.moments.sums import Sums
from slopewise.sources.base import Floats
from slopewise.syntax.tree import Name

# How far a cross-product may be from the truth, relative to the two columns' norms.
FAST_ERROR = 128 * 2.0**-53
EXACT_ERROR = 2.0**-100
# How far a column may be from a combination of others and still be aliased, relative to its unshifted norm.
_DOUBLE_TOLERANCE = 2.0**-47
_SINGLE_TOLERANCE = 2.0**-23


@dataclass(frozen=True, eq=False)
class Moments:
    basis: Basis
    columns: Columns
    sums: Sums  # Of all the rows, arranged by the layout's levels.
    rough: Sums | None  # Of those rows that only the fast pass has read: all, none, or some after an update.

    @classmethod
    def of(cls, basis: Basis, sums: Sums, rough: Sums | None, levels: Levels | None = None) -> Moments:
        """Orders the levels that the sums use, unless given. After a fast pass, `rough` is `sums`."""
        plan = basis.plan
        require_rows(plan.design, sums)
        if levels is None:
            levels = tuple(map(ordered_levels, plan.design.factors, sums.levels, strict=True))
        arranged = sums.arranged(plan, levels)
        rough = arranged if rough is sums else rough and rough.arranged(plan, levels)
        return cls(basis, columns_for(plan, levels), arranged, rough)

    @property
    def design(self) -> Design:
        return self.basis.plan.design

    @property
    def layout(self) -> Layout:
        return self.columns.layout

    @property
    def total_weight(self) -> float:
        return float(self.sums.gram.hi[0, 0])

    def noise(self, squares: Floats) -> Floats:
        """A vector e such that cross-product (i, j) is right to within e[i] * e[j], given the diagonal."""
        if self.rough is self.sums:
            return np.sqrt(FAST_ERROR * squares)
        variance = EXACT_ERROR * squares
        if self.rough is not None:
            variance += FAST_ERROR * self.columns.cross_products(self.rough, exact=False).hi.diagonal()
        return np.sqrt(variance)

    def tolerance(self, squares: Floats) -> Floats:
        """How far the rounding of the inputs themselves could have moved each column."""
        plan, basis = self.basis.plan, self.basis
        rounding, least = input_rounding(self.design.bare)
        line_squares = np.zeros(plan.lines)
        line_squares[plan.dense_index] = self.sums.gram.hi.diagonal()
        spread = line_squares[1 : 1 + len(rounding)] / line_squares[0]
        shift = basis.shift if basis.exponent is None else basis.shift * basis.scale
        # Rounding is relative to a value, so it is larger relative to what remains after a shift.
        growth = np.divide(np.abs(shift), np.sqrt(spread), out=np.zeros(len(spread)), where=spread > 0)
        relative = plan.per_line(rounding * (1 + growth), rounding)
        relative[0] = least
        return np.sqrt(squares) * relative[self.columns.line]


@lru_cache(maxsize=128)
def input_rounding(design: Design) -> tuple[Floats, float]:
    """The relative tolerance of each input, and of the constant."""
    return np.where(design.single, _SINGLE_TOLERANCE, _DOUBLE_TOLERANCE), _DOUBLE_TOLERANCE


def missing_by_column(design: Design, sums: Sums) -> dict[str, int]:
    """How many cells of each used column are missing, for the columns that miss any."""
    names = [node.name if isinstance(node, Name) else None for node, _ in design.inputs]
    names += design.label_names
    return {
        name: count
        for name, count in zip(names, sums.missing.tolist(), strict=True)
        if count and name is not None
    }


def dropped_record(design: Design, counts: Sums) -> dict[str, Any]:
    return {
        "rows": counts.dropped,
        "missing": missing_by_column(design, counts),
        "zero_weight": counts.weightless,
    }


def why_dropped(design: Design, sums: Sums) -> str:
    missing = sorted(missing_by_column(design, sums).items(), key=lambda pair: -pair[1])
    causes = [f"{quoted(name)} is missing in {count:,}" for name, count in missing]
    return listed([f"the weight is zero in {sums.weightless:,}"] * bool(sums.weightless) + causes)


def require_rows(design: Design, sums: Sums) -> None:
    if not sums.rows:
        raise SlopewiseError(_why_no_rows(design, sums))


def _why_no_rows(design: Design, sums: Sums) -> str:
    if not sums.dropped:
        return "The data has no rows. Check that this is the right table."
    return (
        f"No row can be used. Of {counted(sums.dropped, 'row')}, {why_dropped(design, sums)}. "
        "Leave the emptiest column out of the formula."
    )
