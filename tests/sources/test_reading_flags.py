import dataclasses
import inspect
from typing import Any

import click
import pytest
from click.testing import CliRunner

import slopewise as sw
from slopewise.cli import options
from slopewise.cli.app import app
from slopewise.cli.reading import reads_files
from slopewise.sources.hints import Hints


def test_every_hint_is_a_keyword_of_read():
    assert list(inspect.signature(sw.read).parameters)[1:-1] == [
        hint.name for hint in dataclasses.fields(Hints)
    ]


def test_a_command_gets_the_files_and_the_flags():
    calls = []

    @click.command()
    @options.formula
    @options.files
    @click.option("--loud", is_flag=True)
    @reads_files
    def command(formula: str, data: Any, loud: bool) -> None:
        calls.append((formula, data, loud))

    CliRunner().invoke(command, "y~x a.csv - --loud --header false --missing ? --missing x --date-order DMY")
    assert calls == [
        ("y~x", sw.read(["a.csv", "-"], header=False, missing=["?", "x"], date_order="dmy"), True)
    ]


CALLED = {
    "fit": [sw.fit, sw.fit_groups, sw.fit_rolling, sw.fit_penalized, sw.Model.tidy],
    "predict": [sw.Model.predict_interval],
    "correlate": [sw.correlations],
    "explain": [sw.explain],
    "select": [sw.select],
    "report": [sw.report],
    "minimize": [sw.minimize],
}
ONLY_IN_PYTHON = {"self", "files", "path", "f", "x0", "grad", "callback"}
ONLY_IN_COMMANDS = {"as_json", "output", "plot", "save", "model_file", "function", "start", "penalty"}


@pytest.mark.parametrize("name", app.commands)
def test_options_and_keywords_have_the_same_names(name):
    called = CALLED[name] + [sw.read] * (name != "minimize")
    keywords = {keyword for function in called for keyword in inspect.signature(function).parameters}
    flags = {parameter.name for parameter in app.commands[name].params}
    assert flags - ONLY_IN_COMMANDS - set(dir(sw.Model)) == keywords - ONLY_IN_PYTHON - set(dir(sw.Model))
