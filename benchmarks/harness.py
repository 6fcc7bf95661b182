"""Times slopewise and its peers side by side.

Each `bench_*.py` module has a `TITLE` and a generator `jobs()`. A job's data is made just before it is
yielded, and freed after.
"""

import gc
import math
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np

MOST_ROUNDS = 200
FEWEST_ROUNDS = 3
SECONDS_PER_JOB = 1.0
TURNS = 3
LONGEST_RETAKEN = 0.1
PAUSE = 0.12  # BLAS threads spin for about 0.1 s after a call, and would slow whichever side runs next.


@dataclass
class Peer:
    name: str
    run: Callable[[], Any]
    target: float | None = 2.0  # How many times faster than this peer we aim to be.
    compare: bool = True  # False where the peer's answer is of another kind than ours.


@dataclass
class Floor:
    """What the job cannot be faster than. It is timed only where a target is missed."""

    name: str
    run: Callable[[], Any]


@dataclass
class Job:
    """`ours` and each peer return the same numbers, which are checked against each other."""

    name: str
    ours: Callable[[], Any]
    peers: list[Peer] = field(default_factory=list)
    rtol: float = 1e-6
    floor: Floor | None = None


@dataclass
class Figure:
    """A measurement that is not a race, such as peak memory or a count of evaluations."""

    name: str
    measure: Callable[[], str]
    target: str = ""


@dataclass
class Row:
    job: str
    peer: str
    our_seconds: float
    peer_seconds: float
    target: float | None
    agrees: bool | None
    floor: str = ""
    floor_seconds: float = 0.0

    @property
    def ratio(self):
        return self.peer_seconds / self.our_seconds

    @property
    def is_missed(self):
        return self.target is not None and self.ratio < self.target

    @property
    def is_out_of_reach(self):
        return self.is_missed and self.floor_seconds * self.target > self.peer_seconds


def best_time(run, patience=math.inf, seconds=SECONDS_PER_JOB):
    """The answer, and the least time over repeated calls. One that outlasts `patience` is not repeated."""
    start = time.perf_counter()
    gc.collect()
    time.sleep(max(0, start + PAUSE - time.perf_counter()))
    times = []
    while len(times) < MOST_ROUNDS:
        start = time.perf_counter()
        answer = run()
        times.append(time.perf_counter() - start)
        if sum(times[1:]) > seconds / 2 and len(times) >= FEWEST_ROUNDS:
            break
        if (len(times) > 1 and min(times) > SECONDS_PER_JOB) or times[0] > patience:
            break
    return answer, min(times)


def agree(ours, theirs, rtol):
    ours, theirs = (np.ravel(np.asarray(answer, dtype=float)) for answer in (ours, theirs))
    if ours.shape != theirs.shape:
        return False
    floor = rtol * np.nanmedian(np.abs(ours))
    return bool(np.allclose(ours, theirs, rtol=rtol, atol=floor, equal_nan=True))


def in_turns(runs):
    """Each one's answer and least time. Short ones take turns, so that a slow spell hits all alike."""
    share = SECONDS_PER_JOB / TURNS
    first = [best_time(run, 5 if number else math.inf, share) for number, run in enumerate(runs)]
    answers, times = map(list, zip(*first, strict=True))
    for _ in range(TURNS - 1):
        for number, run in enumerate(runs):
            if times[number] < LONGEST_RETAKEN:
                times[number] = min(times[number], best_time(run, seconds=share)[1])
    return answers, times


def race(job):
    (ours, *answers), (our_seconds, *times) = in_turns([job.ours, *(peer.run for peer in job.peers)])
    for peer, theirs, seconds in zip(job.peers, answers, times, strict=True):
        agrees = agree(ours, theirs, job.rtol) if peer.compare else None
        row = Row(job.name, peer.name, our_seconds, seconds, peer.target, agrees)
        if row.is_missed and job.floor:
            row.floor, row.floor_seconds = job.floor.name, best_time(job.floor.run)[1]
        yield row


def duration(seconds):
    for unit, size in (("s", 1), ("ms", 1e-3)):
        if seconds >= size:
            return f"{seconds / size:.3g} {unit}"
    return f"{seconds * 1e6:.3g} µs"


def regression_data(rows, columns, seed=0):
    """Correlated predictors away from the origin, in Fortran order, and a response that uses them all."""
    rng = np.random.default_rng(seed)
    x = rng.standard_normal((columns, rows))
    x += 0.7 * rng.standard_normal(rows) + 3
    y = rng.uniform(-1, 1, columns) @ x / np.sqrt(columns) + rng.standard_normal(rows)
    return x.T, y


def as_columns(x, y):
    return {"y": y} | {f"x{j + 1}": x[:, j] for j in range(x.shape[1])}
