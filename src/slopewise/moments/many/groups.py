"""One pass that leaves the exact sums of every group, each under its own shift."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial, reduce
from typing import Any

import numpy as np

from slopewise.design.frame import Frame, only_used, reader
from slopewise.design.layout import Levels, ordered_levels
from slopewise.design.terms import Design
from slopewise.errors import SlopewiseError, counted, quoted
from slopewise.moments.basis import Basis
from slopewise.moments.many import keys as key_columns
from slopewise.moments.many.features import Features, features_for
from slopewise.moments.many.keys import Key, KeyRequest
from slopewise.moments.many.stack import Stack
from slopewise.moments.many.stretches import Inputs, Stretches, add_stretches, pays_to_compile, scaled_basis
from slopewise.moments.many.tally import screen
from slopewise.moments.moments import require_rows
from slopewise.moments.plan import Indices
from slopewise.moments.sums import Sums, merge
from slopewise.sources.base import Column, Floats, Source
from slopewise.sources.parallel import ordered_map

MAX_CELLS = 100_000_000  # Groups times columns². The sums take eight bytes for each.
_FEW_ROWS = 24
_THREADED_PRODUCTS = 2**21
_LOOSE_CELLS, _LOOSE_PIECES = 2**21, 32


@dataclass(frozen=True, eq=False)
class Grouped:
    keys: list[Key]  # Distinct.
    stack: Stack
    log_weights: Floats


@dataclass(frozen=True, eq=False)
class Gathered:
    """Pieces wait until they outweigh the first, so that a merge costs no more than the block behind it."""

    pieces: tuple[Grouped, ...]
    counts: Sums
    keyless: int  # Rows with no group.


def check_size(groups: int, features: Features) -> None:
    if groups * features.count**2 > MAX_CELLS:
        raise SlopewiseError(
            f"There are at least {counted(groups, 'group')} of {features.count} columns, and groups times "
            f"columns² may not pass {MAX_CELLS:,}. Use fewer terms, or fit some of the groups at a time."
        )


def gather_groups(design: Design, source: Source, by: Sequence[str]) -> Gathered:
    """The groups as one piece, with keys and levels in order."""
    basis, columns = scaled_basis(design, source), list(map(source.column, by))
    plain = tuple(name for name in by if key_columns.names_by_number(source, name))
    gathered = _gather(basis, source, KeyRequest(by, plain))
    if not gathered.counts.rows + gathered.counts.dropped and gathered.keyless:
        raise SlopewiseError(
            f"{' or '.join(map(quoted, by))} is missing in every row. Group by another column."
        )
    require_rows(design, gathered.counts)
    grouped = _compact(gathered.pieces)
    # Whole numbers arrive as floats where some are missing, and long ones may then have been rounded.
    if any(map(_may_be_rounded, grouped.keys)):
        grouped = _compact(_gather(basis, source, KeyRequest(by)).pieces)
    elif gathered.keyless:
        grouped = replace(grouped, keys=list(map(_whole_if_possible, grouped.keys)))
    return replace(gathered, pieces=(_ordered(grouped, columns),))


def _is_float(key: Any) -> bool:
    return isinstance(key, np.ndarray) and key.dtype.kind == "f"


def _may_be_rounded(key: Any) -> bool:
    return _is_float(key) and bool(np.abs(key).max() >= key_columns.LARGEST_EXACT)


def _whole_if_possible(key: Any) -> Any:
    return key.astype(np.int64) if _is_float(key) and (key == np.floor(key)).all() else key


def _gather(basis: Basis, source: Source, wanted: KeyRequest) -> Gathered:
    work = partial(_summarise, basis, wanted, source.expected_rows)
    return reader(basis.plan.design).reduce(source, work, _merge, wanted.also)


def _summarise(basis: Basis, wanted: KeyRequest, expected_rows: int, frame: Frame) -> Gathered:
    keys = wanted.of(frame)
    keyless = reduce(np.logical_or, map(key_columns.is_missing, keys))
    if keyless.any():
        keyed = np.flatnonzero(~keyless)
        frame, keys = frame.take(keyed), [key_columns.take(key, keyed) for key in keys]
    usable, counts = screen(frame)
    order, starts = key_columns.sort_rows(keys, None if usable is None else ~usable)
    keys = [key_columns.take(key, order[starts]) for key in keys]
    rows = np.concatenate([starts[1:], [len(order)]])[: len(starts)] - starts
    if usable is not None and len(order):
        is_used = usable[order]
        rows, order = np.add.reduceat(is_used, starts, dtype=np.intp), order[is_used]
    factors = [only_used(each, slice(None) if usable is None else usable) for each in frame.labels]
    features = features_for(basis.plan, tuple(levels or ("",) for _, levels in factors))
    check_size(len(rows), features)

    inputs = Inputs.of(features, basis, frame.values, [codes for codes, _ in factors])._replace(order=order)
    stops = np.cumsum(rows)
    firsts, filled = stops - rows, np.flatnonzero(rows)
    shifts, log_weights = np.zeros((len(frame.values), len(rows))), np.zeros(len(rows))
    shifts[:, filled] = _typical(inputs, firsts[filled], stops[filled])
    if frame.weights is not None and len(order):
        log_weights[filled] = np.add.reduceat(np.log(frame.weights[order], dtype=np.float64), firsts[filled])
    sums = np.empty((len(rows), 2, features.entries))
    compiled = pays_to_compile(features, max(expected_rows, frame.block.rows))

    def add(groups: slice) -> None:
        stretches = Stretches(firsts[groups], stops[groups], rows[groups] >= 0)
        add_stretches(features, inputs, shifts[:, groups], stretches, sums[groups], False, compiled)

    # A source's only block has no others to keep the cores busy.
    is_alone = frame.block.rows >= expected_rows and len(order) * features.entries >= _THREADED_PRODUCTS
    half = int(np.searchsorted(firsts, len(order) // 2))
    list(ordered_map(add, [slice(half), slice(half, None)] if is_alone else [slice(None)]))
    piece = Grouped(keys, Stack(basis, features, sums, shifts, rows), log_weights)
    return Gathered((piece,), counts, frame.block.rows - frame.rows)


def _typical(inputs: Inputs, firsts: Indices, stops: Indices) -> Floats:
    """Each group's shift. An outlier would cost a large group digits, so it takes a median of three."""
    shifts, large = inputs.at(firsts), np.flatnonzero(stops - firsts > _FEW_ROWS)
    a, b, c = shifts[:, large], inputs.at((firsts + stops)[large] // 2), inputs.at(stops[large] - 1)
    shifts[:, large] = np.maximum(np.minimum(a, b), np.minimum(np.maximum(a, b), c))
    return shifts


def _merge(first: Gathered, second: Gathered) -> Gathered:
    pieces = first.pieces + second.pieces
    sizes = [piece.stack.sums.size for piece in pieces]
    if sum(sizes[1:]) > max(sizes[0], _LOOSE_CELLS):
        pieces = (_compact(pieces),)
    elif len(pieces) > _LOOSE_PIECES:
        pieces = (pieces[0], _compact(pieces[1:]))
    counts = merge(pieces[0].stack.basis.plan, first.counts, second.counts)
    return Gathered(pieces, counts, first.keyless + second.keyless)


def _compact(pieces: Sequence[Grouped]) -> Grouped:
    if len(pieces) == 1:
        return pieces[0]
    stacks = [piece.stack for piece in pieces]
    keys = [key_columns.joined(parts) for parts in zip(*(piece.keys for piece in pieces), strict=True)]
    rows = np.concatenate([stack.rows for stack in stacks])
    order, starts = key_columns.sort_rows(keys, last=rows == 0)
    seen = zip(*(stack.features.levels for stack in stacks), strict=True)
    features = features_for(stacks[0].basis.plan, tuple(tuple(dict.fromkeys(sum(each, ()))) for each in seen))
    check_size(len(starts), features)
    targets, leaders = np.empty_like(order), order[starts]
    targets[order] = np.repeat(np.arange(len(starts)), np.diff(starts, append=len(order)))

    def totals(values: Any) -> Any:
        return np.bincount(targets, values, len(starts))

    total = Stack(
        stacks[0].basis,
        features,
        np.zeros((len(starts), 2, features.entries)),
        np.hstack([stack.shifts for stack in stacks]).take(leaders, axis=1),
        totals(rows).astype(np.intp),
    )
    compiled = pays_to_compile(features, len(rows))
    for stack, own in zip(
        stacks, np.split(targets, np.cumsum([len(each.rows) for each in stacks])), strict=False
    ):
        if stack.rows.any():
            stack.add_to(total, own, compiled)
    keys = [key_columns.take(key, leaders) for key in keys]
    return Grouped(keys, total, totals(np.concatenate([piece.log_weights for piece in pieces])))


def _ordered(grouped: Grouped, columns: Sequence[Column]) -> Grouped:
    stack, features = grouped.stack, grouped.stack.features
    keys = list(map(key_columns.in_order, grouped.keys, columns, strict=True))
    order: Any = key_columns.sort_rows(keys)[0]
    if (np.diff(order) > 0).all():
        order = slice(None)
    stack = stack[order]
    if (levels := _used_levels(stack)) != features.levels:
        arranged = features_for(features.plan, levels)
        stack = replace(stack, features=arranged, sums=stack.sums.take(arranged.entries_in(features), axis=2))
    stack = stack.centred(pays_to_compile(features, len(stack.rows)))
    return Grouped([key_columns.take(key, order) for key in keys], stack, grouped.log_weights[order])


def _used_levels(stack: Stack) -> Levels:
    features, used = stack.features, []
    for index, (factor, levels) in enumerate(zip(features.plan.design.factors, features.levels, strict=True)):
        occurs = np.flatnonzero(stack.sums[:, 0, features.level_entries(index)].any(axis=0))
        used.append(ordered_levels(factor, [levels[code] for code in occurs]))
    return tuple(used)
