"""Hands a frame to the Numba kernels. Importing this module is what loads Numba."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from slopewise.design.frame import Frame
from slopewise.moments import kernels
from slopewise.moments.basis import Basis
from slopewise.moments.dd import DD
from slopewise.moments.simd import LANES
from slopewise.moments.sweep import Sweep

_CACHE_LINE = 64


def address(array: NDArray[Any]) -> int:
    return int(array.__array_interface__["data"][0])


def describe(columns: list[NDArray[Any]]) -> tuple[NDArray[np.int64], list[NDArray[Any]]]:
    """Each column's address, stride and dtype, and the arrays that must outlive the kernel's reading."""
    readable = [each if each.dtype in kernels.DTYPES else each.astype(np.float64) for each in columns]
    rows = [(address(each), each.strides[0], kernels.DTYPES[each.dtype]) for each in readable]
    return np.array(rows, dtype=np.int64).reshape(-1, 3), readable


def sweep_with_numba(basis: Basis, frame: Frame, sweep: Sweep, exact: bool) -> None:
    plan = basis.plan
    columns, _alive = describe(frame.values)
    codes = [np.ascontiguousarray(each.codes, dtype=np.int32) for each in sweep.labels]

    tile = 512 if plan.lines <= 6 else 256
    pitch = 8 * tile + _CACHE_LINE  # Not a power of two, so that the lines share no cache sets.
    layer = (plan.lines + kernels.SPARE_LINES) * pitch
    memory = np.zeros((4 if exact else 1) * layer + _CACHE_LINE, dtype=np.uint8)
    base = address(memory) + -address(memory) % _CACHE_LINE

    # Padding the dense lines with an empty one lets the kernel work in whole blocks.
    count = len(plan.dense)
    dense = np.full(count + 4, plan.lines * pitch, dtype=np.int64)
    dense[:count] = plan.dense * pitch
    gram = np.zeros((3, count + 4, count + 4))

    tables = np.zeros((len(plan.tables), 3 + len(codes)), dtype=np.int64)
    first_pair = 0
    for row, table, sums, offset in zip(tables, plan.tables, sweep.tables, sweep.offsets, strict=False):
        row[:3] = offset, first_pair, len(table.pairs)
        row[3:][list(table.factors)] = np.array(sums.hi.strides[:-1]) // 8
        first_pair += len(table.pairs)
    pairs = np.concatenate([np.empty((0, 2), dtype=np.int64), *(table.pairs for table in plan.tables)])

    ranges = np.empty((len(columns), 3, LANES))
    ranges[:] = [[np.inf], [-np.inf], [0.0]]
    kernels.sweep(
        (frame.rows, tile, base, pitch, layer),
        columns,
        (basis.shift * basis.scale, basis.scale, plan.copies.astype(np.int64), plan.products * pitch),
        -1 if plan.design.weight is None else plan.design.weight,
        (sweep.has_exclusions, exact),
        sweep.dropped,
        address(ranges),
        dense,
        gram,
        (np.array([address(each) for each in codes], dtype=np.int64), tables, pairs * pitch),
        (address(sweep.cells.hi), address(sweep.cells.lo)),
    )
    sweep.low, sweep.high = ranges[:, 0].min(axis=1), ranges[:, 1].max(axis=1)
    sweep.missing[: len(columns)] = ranges[:, 2].sum(axis=1)
    upper = DD(gram[0, :count, :count], gram[1, :count, :count]).apply(np.triu)
    sweep.gram = upper.apply(lambda half: half + np.triu(half, 1).T)
