"""The shifts and scales under which rows are summed, and the buffer of lines that results."""

import math
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from slopewise.design.frame import Frame, Reader, reader
from slopewise.design.terms import Design
from slopewise.moments.dd import DD
from slopewise.moments.plan import Plan, plan_for
from slopewise.sources.base import Block, Floats, Request, Source

SAMPLE_ROWS = 63
_SAFE_EXPONENT = 150  # Products of two such columns, and their rounding errors, are far from overflow.


@dataclass(frozen=True, eq=False)
class Basis:
    """Input i enters as (x - shift[i]) * 2**exponent[i]. Sums merge only under one basis."""

    plan: Plan
    shift: Floats
    exponent: NDArray[np.intc] | None = None  # None unless some input is extremely large or small.

    @classmethod
    def sampled(cls, design: Design, source: Source) -> Basis:
        """Shifts by a sample's medians: an outlier cannot move them, and a constant becomes exactly 0."""
        plan, rows = plan_for(design), reader(design)
        # A modest file is read whole for its sample, and the pass finds the labels too already read.
        request = Request(rows.request.numbers) if source.in_memory else rows.request
        typical = source.on_sample(request, SAMPLE_ROWS, partial(_sample_medians, rows))
        if any(map(math.isnan, typical.tolist())):
            for own in rows.map(source, _frame_medians):
                typical = np.where(np.isnan(typical), own, typical)
                if not np.isnan(typical).any():
                    break
            typical = np.nan_to_num(typical)
        return cls(plan, typical * plan.is_shifted)

    @property
    def scale(self) -> Floats:
        ones = np.ones(len(self.shift))
        return ones if self.exponent is None else np.ldexp(ones, self.exponent)

    def fitted_to(self, low: Floats, high: Floats) -> Basis:
        """This basis, or one whose shifts lie in the inputs' ranges and whose products stay finite."""
        plan = self.plan
        shift = np.clip(self.shift, low, high) * plan.is_shifted
        _, size = np.frexp(np.maximum(high / 2 - shift / 2, shift / 2 - low / 2))
        _, raw_size = np.frexp(np.maximum(high, -low))
        is_safe = plan.per_line(np.abs(size), np.abs(raw_size)).max() <= _SAFE_EXPONENT
        exponent = None if is_safe else np.clip(-size, -1000, 1000).astype(np.intc)
        return replace(self, shift=shift, exponent=exponent)

    def gather(self, frame: Frame, rows: slice) -> Floats:
        """A buffer for some of a frame's rows, with the constant and the raw inputs filled in."""
        values = frame.values
        if rows.stop - rows.start < frame.rows:
            values = [column[rows] for column in values]
        buffer = np.empty((self.plan.lines, len(values[0])))
        buffer[0] = 1.0
        buffer[1 : 1 + len(values)] = values
        return buffer

    def expand(self, buffer: Floats) -> None:
        """Shifts a gathered buffer in place, and fills in its products."""
        plan = self.plan
        inputs = buffer[1 : 1 + len(self.shift)]
        if len(plan.copies):
            buffer[1 + len(inputs) : plan.first_product] = inputs[plan.copies] * self.scale[plan.copies, None]
        if self.exponent is None:
            inputs -= self.shift[:, None]
        else:
            inputs *= self.scale[:, None]
            inputs -= (self.shift * self.scale)[:, None]
        for line, (left, right) in enumerate(plan.products.tolist(), plan.first_product):
            np.multiply(buffer[left], buffer[right], out=buffer[line])

    def expand_exactly(self, buffer: Floats) -> DD:
        """The lines of a gathered buffer, without rounding. The buffer is left as it is."""
        plan, scale = self.plan, self.scale[:, None]
        count = len(self.shift)
        scaled = buffer[1 : 1 + count] * scale
        lines = DD(buffer.copy())
        lines[1 : 1 + count] = DD.normalised(scaled, -self.shift[:, None] * scale)
        lines.hi[1 + count : plan.first_product] = scaled[plan.copies]
        for line, (left, right) in enumerate(plan.products.tolist(), plan.first_product):
            lines[line] = lines[left] * lines[right]
        return lines


def _sample_medians(rows: Reader, block: Block) -> Floats:
    return medians(rows.values(block)[0])


def _frame_medians(frame: Frame) -> Floats:
    return _finite_medians(frame.values)


def medians(sample: list[NDArray[Any]]) -> Floats:
    """Of each short column's finite values; NaN where there are none."""
    ordered = np.array(sample, dtype=np.float64)
    ordered.sort(axis=1)  # NaN goes last.
    if not ordered.size or not all(map(math.isfinite, ordered[:, 0].tolist() + ordered[:, -1].tolist())):
        return _finite_medians(list(ordered))
    return ordered[:, ordered.shape[1] // 2]


def _finite_medians(columns: list[NDArray[Any]]) -> Floats:
    finite = (np.sort(values[np.isfinite(values)][:SAMPLE_ROWS]) for values in columns)
    return np.array([values[len(values) // 2] if len(values) else np.nan for values in finite])
