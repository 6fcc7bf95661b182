"""One round of work on Dask: a task for each partition, and a tree of tasks that merges their results."""

import functools
import pickle
import uuid
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from slopewise.errors import SlopewiseError
from slopewise.sources.cluster.connection import Scheduler

FAN_IN = 8  # Scheduling a task costs more than a merge, so each merges several results.


class StartUnknown(Exception):
    """The work asked where its rows stand in the whole source, before earlier partitions had been counted."""


@dataclass(frozen=True, slots=True)
class Outcome[T]:
    """What comes of some consecutive partitions.

    A refusal travels as a value, so that the earliest one wins whichever worker is quickest.
    """

    value: T | None
    lengths: tuple[int | None, ...] = (None,)  # Each partition's rows, where the work found that out.
    problem: SlopewiseError | StartUnknown | None = None
    at: int = 0  # Which of these partitions has the problem.


def refusal(problem: SlopewiseError | StartUnknown, rows: int | None = None) -> Outcome[Any]:
    problem.__cause__ = problem.__context__ = None  # Their frames, and a traceback's, hold rows.
    return Outcome(None, (rows,), problem.with_traceback(None))


def merged[T](merge: Callable[[T, T], T], first: Outcome[Any], second: Outcome[Any]) -> Outcome[T]:
    lengths = first.lengths + second.lengths
    if first.problem:
        return Outcome(None, lengths, first.problem, first.at)
    if second.problem:
        return Outcome(None, lengths, second.problem, len(first.lengths) + second.at)
    try:
        return Outcome(merge(first.value, second.value), lengths)  # type: ignore[arg-type]
    except SlopewiseError as error:
        return Outcome(None, lengths, refusal(error).problem, len(first.lengths))


def packed(job: object) -> bytes:
    """A job as bytes, which the scheduler passes on without looking inside."""
    import cloudpickle

    return bytes(cloudpickle.dumps(job))


@dataclass(frozen=True, slots=True)
class _Job:
    leaf: Callable[..., Outcome[Any]]
    merge: Callable[[Any, Any], Any]


def _unpacked(job: _Job | bytes) -> _Job:
    return pickle.loads(job) if isinstance(job, bytes) else job


def run_tree[T](
    scheduler: Scheduler,
    leaf: Callable[..., Outcome[T]],
    arguments: Sequence[Sequence[Any]],
    merge: Callable[[T, T], T],
    inputs: Mapping[Any, Any],
) -> Outcome[T]:
    """The leaf's outcomes on each list of arguments, merged in order. `inputs` is the graph they refer to.

    The tree's shape depends on the number of partitions alone, and each task is a pure function. So no answer
    depends on the workers, and Dask can repeat whatever a dead worker took with it.
    """
    from dask.optimization import cull
    from dask.task_spec import DataNode, Task, TaskRef

    token, graph = uuid.uuid4().hex, dict(inputs)
    job: _Job | bytes = _Job(leaf, merge) if scheduler.shares_memory else packed(_Job(leaf, merge))
    shared: Any = job
    if isinstance(job, bytes) and len(job) > 2**14:  # Then it goes once to each worker, not with each task.
        shared = TaskRef(f"slopewise-job-{token}")
        graph[shared.key] = DataNode(shared.key, job)

    def add(name: str, function: Callable[..., Any], lists: Sequence[Sequence[Any]]) -> list[Any]:
        keys = [(f"slopewise-{name}-{token}", len(graph) + place) for place in range(len(lists))]
        graph.update({key: Task(key, function, shared, *own) for key, own in zip(keys, lists, strict=True)})
        return keys

    keys = leaves = add("read", _run_leaf, arguments)
    while len(keys) > 1:
        groups = [list(map(TaskRef, keys[at : at + FAN_IN])) for at in range(0, len(keys), FAN_IN)]
        keys = add("merge", _run_merge, groups)
    outcome: Outcome[T] = scheduler.compute(cull(graph, keys)[0], keys[0], leaves)
    return outcome


def _run_leaf(job: _Job | bytes, *arguments: Any) -> Any:
    return _unpacked(job).leaf(*arguments)


def _run_merge(job: _Job | bytes, *outcomes: Outcome[Any]) -> Outcome[Any]:
    return functools.reduce(functools.partial(merged, _unpacked(job).merge), outcomes)
