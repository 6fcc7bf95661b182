"""The file arguments, reading flags and progress bar that every command which reads files shares."""

import dataclasses
import functools
import sys
import time
from collections.abc import Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext
from typing import Any

import click

from slopewise.api.read import read
from slopewise.cli import cluster, options
from slopewise.cli.paths import check_paths
from slopewise.sources.hints import Hints
from slopewise.sources.progress import Advance, watching

PATIENCE = 0.5  # Seconds of work before a bar appears.


def reads_files(command: options.Command) -> options.Command:
    """Adds a flag for each hint of `sw.read`, and passes the files through that."""
    hints = dataclasses.fields(Hints)

    @functools.wraps(command)
    def run(scheduler: str | None, **arguments: Any) -> None:
        check_paths(arguments)
        given = options.given({hint.name: arguments.pop(hint.name) for hint in hints})
        with showing_progress(), cluster.connection(scheduler) as client:
            command(data=read(list(arguments.pop("data")), scheduler=client, **given), **arguments)

    flagged = cluster.scheduler(run)
    for hint in reversed(hints):
        flag = f"--{hint.name.replace('_', '-')}"
        flagged = click.option(flag, multiple=hint.name == "missing", **hint.metadata)(flagged)
    return flagged


def showing_progress() -> AbstractContextManager[None]:
    """Shows long work as a bar on standard error, if that is a terminal."""
    return watching(functools.partial(_bar, time.monotonic())) if sys.stderr.isatty() else nullcontext()


@contextmanager
def _bar(began: float, task: str, total: float | None) -> Iterator[Advance]:
    done, bar = 0.0, None

    def advance(step: float) -> None:
        nonlocal done, bar
        done += step
        if bar is None and time.monotonic() - began > PATIENCE and done < (total or float("inf")) * 0.999:
            from rich.console import Console
            from rich.progress import Progress

            bar = Progress(console=Console(stderr=True), transient=True, redirect_stdout=False)
            bar.add_task(task, total=total, completed=int(done))
            stack.enter_context(bar)
        if bar is not None:
            bar.update(bar.task_ids[0], completed=done)

    with ExitStack() as stack:
        yield advance
