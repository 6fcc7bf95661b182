"""The one loop that every method runs in."""

import math
from collections.abc import Callable

import numpy as np

from slopewise.descent import probe
from slopewise.descent.lbfgs import Lbfgs
from slopewise.descent.line_search import Move, first_length
from slopewise.descent.methods import Adam, Adaptive, Fixed, Method, Momentum
from slopewise.descent.objective import Objective
from slopewise.descent.points import Point, scattered
from slopewise.descent.record import Descent, Recorder, Status
from slopewise.descent.regimes import Watcher
from slopewise.descent.stopping import Judge

METHODS: dict[str, type[Method]] = {
    "fixed": Fixed,
    "momentum": Momentum,
    "adam": Adam,
    "adaptive": Adaptive,
    "lbfgs": Lbfgs,
}
MAX_STEPS = 100_000

Listener = Callable[[int, Move], bool]  # Hears of each step, and says whether to stop.


def descend(
    objective: Objective,
    name: str,
    rate: float | None = None,
    tol: float | None = None,
    max_steps: int = MAX_STEPS,
    listener: Listener | None = None,
) -> Descent:
    """Minimise. With `tol`, stop once the gradient's norm is that small; without, at the minimum."""
    with np.errstate(all="ignore"):  # Trial points may lie where f overflows, and are then turned down.
        here = objective.first_point()
        method = METHODS[name](objective, rate or _starting_rate(objective, here, name))
        judge, watcher = Judge(objective, method, here, tol), Watcher(objective, here, method.guarded)
        recorder = Recorder(len(here.x))
        recorder.add(0, here.x, here.value, here.steepness, math.nan)
        steps, stuck, status = 0, False, None
        while status is None:
            ruling = judge.rule(here, stuck)
            if isinstance(ruling, Point):
                here, stuck = ruling, False
            elif isinstance(ruling, str):
                status = ruling
            elif steps >= max_steps:
                status = Status.MAX_STEPS
            elif move := ruling or (method.step(here) if here.steepness else None):
                steps += 1
                there = move.point
                recorder.add(steps, there.x, there.value, there.steepness, move.rate)
                judge.observe(here, there, move.gain)
                status = watcher.observe(here, there)
                if listener and listener(steps, move):
                    status = status or Status.STOPPED
                here, stuck = there, watcher.still
            elif method.guarded:
                stuck = True
            else:
                status = watcher.ending()
        regime, curvature = watcher.conclusion(status, method.rate if name == "fixed" else None)
    return recorder.descent(
        name,
        status,
        regime,
        here.gradient,
        evaluations=objective.evaluations,
        rate=None if method.guarded else method.rate,
        given_rate=rate,
        tol=tol,
        curvature=curvature,
    )


def _starting_rate(objective: Objective, first: Point, name: str) -> float:
    """1/L at the start, for a method that keeps its rate; zero tells the others to find their own."""
    if METHODS[name].guarded or first.steepness == 0:
        return 0.0
    if name == "adam":
        return Adam.USUAL_RATE
    curvature = probe.sharpest_curvature(objective, first, scattered(len(first.x)))
    cautious = first_length(first) / first.steepness
    return 1 / curvature if curvature * cautious > 1e-3 else cautious / 10
