"""Cross-validation folds from one pass: each fold has its own sums, and a training set adds the others'."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial, reduce
from numbers import Integral

import numpy as np

from slopewise.design.frame import Frame, RowError, reader
from slopewise.design.terms import Design
from slopewise.errors import SlopewiseError, counted, quoted
from slopewise.moments.accumulate import compiles_pass, summarise
from slopewise.moments.basis import Basis
from slopewise.moments.fitting import in_tiers, least_squares
from slopewise.moments.moments import Moments
from slopewise.moments.plan import Indices, Plan
from slopewise.moments.solution import Solution
from slopewise.moments.sums import Sums, merge
from slopewise.sources.base import Labels, Source

MOST_FOLDS = 1_000
_MOST_CELLS_PER_BLOCK = 2**25  # Several blocks' sums are held at once, so wider ones take several passes.


@dataclass(frozen=True)
class Folds:
    """Each run of `count` rows is dealt out one to a fold, starting at a seeded hash of the run's position.

    So a row's fold depends on its position alone, and the folds' sizes differ by at most one.
    """

    count: int
    seed: int = 0

    def __post_init__(self) -> None:
        if not isinstance(self.count, Integral) or not 2 <= self.count <= MOST_FOLDS:
            raise SlopewiseError(
                f"folds cannot be {quoted(self.count)}. Use a whole number from 2 to {MOST_FOLDS:,}."
            )
        if not isinstance(self.seed, Integral):
            raise SlopewiseError(f"seed cannot be {quoted(self.seed)}. Use a whole number.")

    def members(self, start: int, rows: int) -> list[Indices]:
        """For each fold, which of so many consecutive rows are in it."""
        count = int(self.count)
        runs = np.arange(start // count, -(-(start + rows) // count))
        key = scrambled(np.array([int(self.seed) % 2**64], dtype=np.uint64))
        turns = (scrambled(runs.astype(np.uint64) + key) % np.uint64(count)).astype(np.intp)
        places = runs * count - start + (turns + np.arange(count)[:, None]) % count
        return [own[(own >= 0) & (own < rows)] for own in places]


def scrambled(values: np.ndarray) -> np.ndarray:
    """The output function of Steele, Lea and Flood's SplitMix64."""
    values = (values + np.uint64(1)) * np.uint64(0x9E3779B97F4A7C15)
    for shift, multiplier in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB)):
        values = (values ^ (values >> np.uint64(shift))) * np.uint64(multiplier)
    return np.asarray(values ^ (values >> np.uint64(31)))


def accumulate_folds(
    source: Source, folds: Folds | None, basis: Basis, exact: bool = False, rows: int | None = None
) -> tuple[Moments, list[Sums]]:
    """The moments of a whole source, and the sums of each fold that has rows, under the same levels."""
    plan, count = basis.plan, folds.count if folds else 1
    compiled = compiles_pass(source, plan, exact, rows)
    step = max(1, _MOST_CELLS_PER_BLOCK // len(plan.dense) ** 2)
    parts: list[Sums] = []
    for first in range(0, count, step):
        work = partial(_summarise_folds, basis, exact, compiled, folds, slice(first, first + step))
        parts += reader(plan.design).reduce(source, work, partial(_merge_folds, plan))
    sums = reduce(partial(merge, plan), parts)
    whole = Moments.of(basis, sums, rough=None if exact else sums)
    if folds is None:
        return whole, []
    parts = [part.arranged(plan, whole.layout.levels) for part in parts if part.rows]
    check_enough_folds(len(parts), sums.rows)
    return whole, parts


def least_squares_in_folds(
    design: Design, source: Source, folds: Folds | None
) -> tuple[Moments, Solution, list[Sums]]:
    """`fitting.least_squares`, with the sums of each fold besides."""
    if folds is None:
        return *least_squares(design, source), []
    return in_tiers(Basis.sampled(design, source), partial(accumulate_folds, source, folds))


def check_enough_folds(occupied: int, rows: int) -> None:
    if occupied < 2 or rows < 3:
        raise SlopewiseError(
            f"Cannot cross-validate on {counted(rows, 'usable row')}. Add rows, or choose without folds."
        )


def _summarise_folds(
    basis: Basis, exact: bool, compiled: bool, folds: Folds | None, which: slice, frame: Frame
) -> list[Sums]:
    if folds is None:
        return [summarise(basis, exact, compiled, frame)]
    try:
        members = folds.members(frame.block.start, frame.rows)[which]
        return [summarise(basis, exact, compiled, own) for own in _dealt(frame, members)]
    except RowError:
        summarise(basis, False, False, frame)  # Names the first bad row, whichever fold it is in.
        raise


def _dealt(frame: Frame, members: list[Indices]) -> Iterator[Frame]:
    """A frame for each fold. Every fold touches all of a packed column, so that is reordered just once."""
    if not frame.values[len(frame.values) // 2].flags.contiguous:
        yield from map(frame.take, members)
        return
    ordered, start = frame.take(np.concatenate(members)), 0
    for rows in members:
        span, start = slice(start, start + len(rows)), start + len(rows)
        values, labels = [each[span] for each in ordered.values], ordered.labels
        labels = [Labels(codes[span], levels) for codes, levels in labels]
        yield replace(ordered, rows=len(rows), values=values, labels=labels, offset=None, picked=rows)


def _merge_folds(plan: Plan, first: list[Sums], second: list[Sums]) -> list[Sums]:
    return [merge(plan, ours, theirs) for ours, theirs in zip(first, second, strict=True)]


def splits(whole: Moments, parts: Sequence[Sums]) -> Iterator[tuple[Moments, Moments]]:
    """For each fold, the moments of the other folds, and its own."""

    def moments(sums: Sums) -> Moments:
        return replace(whole, sums=sums, rough=None if whole.rough is None else sums)

    for others, own in leave_one_out(parts, partial(merge, whole.basis.plan)):
        yield moments(others), moments(own)


def leave_one_out[T](
    parts: Sequence[T], combine: Callable[[T, T], T], outside: tuple[T, ...] = ()
) -> Iterator[tuple[T, T]]:
    """All the other parts combined, and each part. Nothing is subtracted, which an outlier would ruin."""
    if len(parts) == 1:
        yield outside[0], parts[0]
        return
    halves = parts[: len(parts) // 2], parts[len(parts) // 2 :]
    for own, other in (halves, halves[::-1]):
        yield from leave_one_out(own, combine, (reduce(combine, (*outside, *other)),))
