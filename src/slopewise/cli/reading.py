"""The file arguments, reading flags and progress bar that every command which reads files shares."""

import dataclasses
import functools
import inspect
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext
from typing import Annotated, Any

import typer

from slopewise.api.read import read
from slopewise.cli.cluster import SCHEDULER, connection
from slopewise.sources.hints import Hints
from slopewise.sources.progress import Advance, watching

PATIENCE = 0.5  # Seconds of work before a bar appears.

_Files = Annotated[
    list[str],
    typer.Argument(
        metavar="FILE...", help="Data files or patterns; - is standard input.", show_default=False
    ),
]


def _flag(hint: dataclasses.Field[Any]) -> inspect.Parameter:
    flag = typer.Option(f"--{hint.name.replace('_', '-')}", **hint.metadata)
    annotation = Annotated[list[str] | None, flag] if hint.name == "missing" else Annotated[str | None, flag]
    return inspect.Parameter(hint.name, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=annotation)


def reads_files(command: Callable[..., None]) -> Callable[..., None]:
    """Turns a command's `data` parameter into FILE... and a flag for each hint of `sw.read`."""
    signature = inspect.signature(command, eval_str=True)
    flags = [_flag(hint) for hint in dataclasses.fields(Hints)]
    own = [p.replace(annotation=_Files) if p.name == "data" else p for p in signature.parameters.values()]

    @functools.wraps(command)
    def run(data: list[str], scheduler: str | None = None, **arguments: Any) -> None:
        hints = {flag.name: arguments.pop(flag.name) for flag in flags}
        with showing_progress(), connection(scheduler) as client:
            command(data=read(data, scheduler=client, **hints), **arguments)

    parameters = [*own, *flags, SCHEDULER]
    run.__signature__ = signature.replace(parameters=parameters)  # type: ignore[attr-defined]
    run.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    return run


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
