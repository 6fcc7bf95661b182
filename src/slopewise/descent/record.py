"""What a descent leaves behind, in memory that does not grow with a long run."""

import enum
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from slopewise.descent.points import Vector

MOST_ROWS = 100_001
_NUMBERS_KEPT = 1_000_000


class Status(enum.StrEnum):
    CONVERGED = "converged"
    SADDLE = "saddle"
    MAX_STEPS = "max_steps"
    DIVERGED = "diverged"
    CYCLED = "cycled"
    LEFT_DOMAIN = "left_domain"
    UNBOUNDED = "unbounded"
    FLAT = "flat"
    STALLED = "stalled"
    WRONG_GRADIENT = "wrong_gradient"
    STOPPED = "stopped"


class Regime(enum.StrEnum):
    MONOTONE = "monotone"
    OSCILLATING = "oscillating"
    CYCLING = "cycling"
    DIVERGING = "diverging"


class History(NamedTuple):
    """One entry for each step, the start first. A very long run keeps its ends and evenly spaced steps."""

    step: NDArray[np.int64]
    value: Vector
    gradient_norm: Vector
    rate: Vector  # The rate that led to this step; NaN at the start.


@dataclass(frozen=True)
class Descent:
    method: str
    status: Status
    regime: Regime
    gradient: Vector
    history: History
    iterates: Vector  # One row for each of `iterate_steps`, which include the first and the last.
    iterate_steps: NDArray[np.int64]
    evaluations: int
    rate: float | None = None  # Where it was constant.
    given_rate: float | None = None
    tol: float | None = None
    curvature: float = float("nan")


class Recorder:
    def __init__(self, size: int, numbers_kept: int = _NUMBERS_KEPT) -> None:
        self._figures: list[tuple[int, float, float, float]] = []
        self._iterates: list[tuple[int, Vector]] = []
        self._room = min(MOST_ROWS, max(8, numbers_kept // size))

    def add(self, step: int, x: Vector, value: float, gradient_norm: float, rate: float) -> None:
        self._figures.append((step, value, gradient_norm, rate))
        self._iterates.append((step, x))
        if len(self._iterates) > self._room:
            self._iterates = _thinned(self._iterates)
        if len(self._figures) > MOST_ROWS:
            self._figures = _thinned(self._figures)

    def descent(self, method: str, status: Status, regime: Regime, gradient: Vector, **rest: Any) -> Descent:
        history = History(*map(np.array, zip(*self._figures, strict=True)))
        steps, points = map(np.array, zip(*self._iterates, strict=True))
        return Descent(method, status, regime, gradient, history, points, steps, **rest)


def _thinned[Row: tuple[Any, ...]](rows: list[Row]) -> list[Row]:
    """About half of the rows: the first and the last few, and evenly spaced steps between."""
    ends = min(20, len(rows) // 8)
    spacing = 1 << (2 * rows[-1][0] // len(rows)).bit_length()
    return rows[:ends] + [row for row in rows[ends:-ends] if row[0] % spacing == 0] + rows[-ends:]
