"""Runs the functions of `lanes` on vector registers. Importing this module is what loads Numba."""

from typing import Any

import numpy as np

from slopewise.moments.many import lanes
from slopewise.moments.many.registers import address, aligned, sheet_of
from slopewise.moments.simd import LANES, dd_add, helper, kernel, read_f8, store


@helper
def _gather(sums: Any, half: int, members: Any, first: int, batch: Any) -> None:
    """One half of some models' sums, with a lane for each. The last model fills any lanes left over."""
    for lane in range(LANES):
        at = address(sums) + members[min(first + lane, len(members) - 1)] * sums.strides[0]
        at, to = at + half * sums.strides[1], address(batch) + 8 * lane
        for entry in range(sums.shape[2]):
            store(to + 8 * LANES * entry, read_f8(at + 8 * entry))


def solve(
    problem: Any, precision: Any, exact: bool, sums: Any, members: Any, given: Any, results: Any, totals: Any
) -> None:
    size = len(problem.entry)
    batch, numbers = aligned(2, sums.shape[2], LANES), aligned(4, 2, size, size, LANES)
    floats = aligned(3, max(size, lanes.NOTES), size, LANES)
    own = [tuple(each) if exact else each[0] for each in (batch, *numbers)]
    _solve(
        problem,
        precision,
        sums,
        members,
        given,
        batch[: 1 + exact],
        tuple(own),
        tuple(floats),
        results,
        totals,
    )


@kernel
def _solve(
    problem: Any,
    precision: Any,
    sums: Any,
    members: Any,
    given: Any,
    batch: Any,
    numbers: Any,
    floats: Any,
    results: Any,
    totals: Any,
) -> None:
    work = lanes.Work(
        sheet_of(numbers[1], 0), sheet_of(numbers[2], 0), sheet_of(numbers[3], 0), sheet_of(numbers[4], 0),
        sheet_of(floats[0], 0), sheet_of(floats[1], 0), sheet_of(floats[2], 0),
    )  # fmt: skip
    own = sheet_of(numbers[0], 0)
    for first in range(0, len(members), LANES):
        for half in range(len(batch)):
            _gather(sums, half, members, first, batch[half])
        shifts = sheet_of(given, first)
        lanes.solve(
            problem,
            precision,
            own,
            shifts,
            shifts[len(given) - 1],
            work,
            sheet_of(results, first),
            sheet_of(totals, first),
        )


def fold(sums: Any, entry: Any, shears: Any, changes: Any, targets: Any, places: Any, total: Any) -> None:
    _fold(sums, entry, shears, changes, targets, places, total, tuple(aligned(2, sums.shape[2], LANES)))


@kernel
def _fold(
    sums: Any, entry: Any, shears: Any, changes: Any, targets: Any, places: Any, total: Any, batch: Any
) -> None:
    members, (his, los) = np.arange(len(sums)), batch
    for first in range(0, len(sums), LANES):
        _gather(sums, 0, members, first, his)
        _gather(sums, 1, members, first, los)
        lanes.reshift(sheet_of(batch, 0), entry, shears, sheet_of(changes, first))
        for lane in range(min(LANES, len(sums) - first)):
            base = address(total) + targets[first + lane] * total.strides[0]
            for own in range(len(places)):
                to = base + 8 * places[own]
                hi, lo = dd_add(read_f8(to), read_f8(to + total.strides[1]), his[own, lane], los[own, lane])
                store(to, hi)
                store(to + total.strides[1], lo)
