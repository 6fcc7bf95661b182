import dataclasses
import inspect
from typing import Any

import typer
from typer.testing import CliRunner

import slopewise as sw
from slopewise.cli.reading import reads_files
from slopewise.sources.hints import Hints


def test_every_hint_is_a_keyword_of_read():
    assert list(inspect.signature(sw.read).parameters)[1:-1] == [
        hint.name for hint in dataclasses.fields(Hints)
    ]


def test_a_command_gets_the_files_and_the_flags():
    app, calls = typer.Typer(), []

    @app.command()
    @reads_files
    def command(formula: str, data: Any, loud: bool = False) -> None:
        calls.append((formula, data, loud))

    CliRunner().invoke(app, "y~x a.csv - --loud --header false --missing ? --missing x --date-order DMY")
    assert calls == [
        ("y~x", sw.read(["a.csv", "-"], header=False, missing=["?", "x"], date_order="dmy"), True)
    ]
