"""Hands a frame to the Numba kernels. Importing this module is what loads Numba."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from slopewise.design.frame import Frame, Mask, reader
from slopewise.moments import form_kernel, line_kernel, sum_kernel
from slopewise.moments.accumulate import MOST_STREAMS
from slopewise.moments.basis import Basis
from slopewise.moments.dd import DD
from slopewise.moments.moments import Moments
from slopewise.moments.rows import Forms, Projected, level_codes
from slopewise.moments.simd import LANES
from slopewise.moments.sweep import Sweep
from slopewise.moments.tile import DTYPES, SPARE_LINES
from slopewise.sources.base import Floats

_CACHE_LINE = 64
_NO_RANGE = np.array([[np.inf], [-np.inf], [0.0]])


def address(array: NDArray[Any]) -> int:
    return int(array.__array_interface__["data"][0])


def describe(columns: list[NDArray[Any]]) -> tuple[NDArray[np.int64], list[NDArray[Any]]]:
    """Each column's address, stride and dtype, and the arrays that must outlive the kernel's reading."""
    readable = [each if each.dtype in DTYPES else each.astype(np.float64) for each in columns]
    rows = [(address(each), each.strides[0], DTYPES[each.dtype]) for each in readable]
    return np.array(rows, dtype=np.int64).reshape(-1, 3), readable


class _Tile:
    """The memory that a kernel works in, and the arguments that describe it and the frame."""

    def __init__(self, basis: Basis, frame: Frame, layers: int) -> None:
        plan, scale = basis.plan, basis.scale
        rows = 512 if plan.lines <= 6 else 256
        self.pitch = 8 * rows + _CACHE_LINE  # Not a power of two, so that the lines share no cache sets.
        layer = (plan.lines + SPARE_LINES) * self.pitch
        self._memory = np.zeros(layers * layer + _CACHE_LINE, dtype=np.uint8)
        base = address(self._memory)
        columns, self._alive = describe(frame.values)
        recipe = basis.shift * scale, scale, plan.copies, plan.products * self.pitch
        self.arguments = (frame.rows, rows, base + -base % _CACHE_LINE, self.pitch, layer), columns, recipe
        self.ranges = np.empty((len(columns), 3, LANES))  # Each lane's least, greatest and count of gaps.
        self.ranges[:] = _NO_RANGE


def sweep_with_numba(basis: Basis, frame: Frame, sweep: Sweep, exact: bool) -> None:
    plan, tile = basis.plan, _Tile(basis, frame, layers=4 if exact else 1)
    weight, _alive = describe([] if frame.weights is None else [frame.weights])
    codes = [np.ascontiguousarray(each.codes, dtype=np.int32) for each in sweep.labels]

    # Padding the dense lines with an empty one lets the kernel work in whole blocks.
    count = len(plan.dense)
    dense = np.full(count + 4, plan.lines * tile.pitch)
    dense[:count] = plan.dense * tile.pitch
    gram = np.zeros((3, count + 4, count + 4))

    tables = np.zeros((len(plan.tables), 3 + len(codes)), dtype=np.int64)
    first_pair = 0
    for row, table, sums, offset in zip(tables, plan.tables, sweep.tables, sweep.offsets, strict=False):
        row[:3] = offset, first_pair, len(table.pairs)
        row[3:][list(table.factors)] = np.array(sums.hi.strides[:-1]) // 8
        first_pair += len(table.pairs)
    pairs = np.concatenate([np.empty((0, 2), dtype=np.int64), *(table.pairs for table in plan.tables)])

    sum_kernel.sweep(
        *tile.arguments,
        weight,
        (sweep.has_exclusions, exact),
        sweep.dropped,
        address(tile.ranges),
        dense,
        gram,
        (np.array([address(each) for each in codes], dtype=np.int64), tables, pairs * tile.pitch),
        (address(sweep.cells.hi), address(sweep.cells.lo)) if codes else (0, 0),
    )
    sweep.low, sweep.high = tile.ranges[:, 0].min(axis=1), tile.ranges[:, 1].max(axis=1)
    sweep.missing[: len(sweep.low)] = tile.ranges[:, 2].sum(axis=1)
    sweep.gram = DD(gram[0, :count, :count], gram[1, :count, :count])


def weighted_sum(
    values: list[NDArray[Any]], terms: Floats, constants: tuple[float, float], out: Floats
) -> bool:
    """Fills `out` by `line_kernel`. False if the columns do not suit it, or a sum is not finite."""
    is_contiguous = all(each.flags.c_contiguous for each in values)
    if not is_contiguous or len(values) > MOST_STREAMS or len(out) < line_kernel.ROWS_AT_ONCE:
        return False
    columns, _alive = describe(values)
    return line_kernel.weighted_sum(len(out), columns, terms, constants, address(out))


def _project_plainly(moments: Moments, frame: Frame, forms: Forms, into: Projected) -> bool:
    """A prediction from columns that enter the design as they are. False for anything else, or a gap."""
    basis, plan = moments.basis, moments.basis.plan
    is_plain = plan.lines == 1 + len(frame.values) and not frame.labels and basis.exponent is None
    is_one_line = len(into.values) == 1 and not (forms.squared or len(into.beyond))
    if not (is_plain and is_one_line and frame.purpose != "fit"):
        return False
    present = reader(frame.design, frame.purpose).present
    weights = np.bincount(moments.columns.line, forms.linear[:, 0], plan.lines)
    terms = np.column_stack([basis.shift, weights[1:]])[present]
    constants = float(weights[0]), float(sum(forms.constants))
    return weighted_sum([frame.values[index] for index in present], terms, constants, into.values[0])


def project_with_numba(
    moments: Moments, frame: Frame, forms: Forms, limits: Floats, into: Projected
) -> Mask | None:
    """Fills in a projection, and returns the usable rows if some are not."""
    if _project_plainly(moments, frame, forms, into):
        return None
    columns, tile = moments.columns, _Tile(moments.basis, frame, layers=1)
    codes = level_codes(columns, frame)
    exclusions = [each < 0 for each in codes if each.min(initial=0) < 0]
    if frame.purpose == "fit" and (excluded := frame.excluded()) is not None:
        exclusions.append(excluded)
    dropped = np.logical_or.reduce(exclusions) if exclusions else np.zeros(frame.rows, dtype=bool)
    codes = [np.maximum(each, 0) for each in codes] if exclusions else codes
    slot_columns = np.empty((len(columns.slots), frame.rows), dtype=np.int32)
    for own, (factors, _, lookup) in zip(slot_columns, columns.slots, strict=True):
        own[:] = lookup[*(codes[factor] for factor in factors)]

    blocks = [forms.linear, *forms.squared]
    linear, count = forms.linear.shape[1], sum(block.shape[1] for block in blocks)
    # Forms go three at a time. The last column stays zero, for the cells that have no design column.
    matrix = np.zeros((count + -count % 3, columns.count + 2))
    matrix[:linear, :-1] = forms.linear.T
    matrix[linear:count, :-2] = np.hstack([np.empty((columns.count, 0)), *forms.squared]).T
    dense = columns.groups[()].columns
    is_used = matrix[:, dense].reshape(-1, 3, len(dense)).any(axis=1)
    reach = (is_used * np.arange(1, len(dense) + 1)).max(axis=1, initial=0)
    target = np.repeat(
        np.arange(len(into.values)), [1] * linear + [block.shape[1] for block in forms.squared]
    )
    constants = np.zeros(count)
    constants[: len(forms.constants)] = forms.constants
    form_kernel.project(
        *tile.arguments,
        (bool(exclusions), dropped),
        address(tile.ranges),
        limits,
        (
            np.column_stack([columns.line[dense] * tile.pitch, dense]),
            np.array([line * tile.pitch for _, line, _ in columns.slots], dtype=np.int64),
            slot_columns,
        ),
        (matrix, reach, target, np.arange(count) >= linear, constants),
        (address(into.values), into.values.strides[0], into.beyond),
    )
    if tile.ranges[:, 0].min() == -np.inf or tile.ranges[:, 1].max() == np.inf:
        frame.refuse_infinity(~dropped)
    return ~dropped if exclusions or tile.ranges[:, 2].any() else None
