"""Runs the manual's examples, and checks that its links and its lists of names are whole."""

import re
import shlex
import shutil
from pathlib import Path

import pytest

import slopewise as sw
from slopewise.cli.app import app

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
BLOCK = re.compile(r"^```(python|console)\n(.*?)^```", re.MULTILINE | re.DOTALL)
COMMAND = re.compile(r"^\$ slopewise ((?:.*\\\n)*.*)\n((?:(?!\$ ).*\n)*)", re.MULTILINE)


def check_output(shown, actual):
    """Every line shown is really printed. A line of '...' stands for any that are left out."""
    printed = {line.rstrip() for line in actual.splitlines()} | {"", "..."}
    assert [line for line in shown.splitlines() if line.rstrip() not in printed] == []


@pytest.mark.filterwarnings("ignore::slopewise.SlopewiseWarning")
@pytest.mark.parametrize(
    "page", [page for page in PAGES if BLOCK.search(page.read_text("utf-8"))], ids=lambda page: page.name
)
def test_examples_run(page, cli, tmp_path, monkeypatch):
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    monkeypatch.chdir(tmp_path)
    names = {"__name__": "example"}
    for language, code in BLOCK.findall(page.read_text("utf-8")):
        if language == "python":
            exec(compile(code, page.name, "exec"), names)
            continue
        for arguments, shown in COMMAND.findall(code):
            done = cli(*shlex.split(arguments.replace("\\\n", " "), comments=True))
            is_expected_failure = shown.startswith("error:") or arguments.startswith("minimize")
            assert done.returncode == 0 or (is_expected_failure and "Traceback" not in done.stderr), (
                done.stderr
            )
            check_output(shown, done.stdout + done.stderr)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    prose = re.sub(r"```.*?```|`[^`\n]*`", "", page.read_text("utf-8"), flags=re.DOTALL)
    targets = re.findall(r"\]\((?!https?:)([^)#]+)", prose)
    assert [target for target in targets if not (page.parent / target).exists()] == []


def test_the_readme_lists_every_page():
    readme = PAGES[0].read_text("utf-8")
    assert [page.name for page in PAGES[1:] if f"docs/{page.name}" not in readme] == []


def test_the_reference_has_every_public_name():
    reference = (ROOT / "docs" / "python.md").read_text("utf-8")
    assert all(getattr(sw, name) for name in sw.__all__)
    names = [*sw.__all__, *(name for name in dir(sw.Model) if not name.startswith("_"))]
    assert [name for name in names if not re.search(rf"`(sw\.)?{name}\b", reference)] == []


def test_the_command_line_page_has_every_option():
    page = (ROOT / "docs" / "command-line.md").read_text("utf-8")
    commands = app.commands.values()
    flags = {flag for command in commands for parameter in command.params for flag in parameter.opts}
    assert sorted(flag for flag in flags if flag.startswith("--") and f"`{flag}" not in page) == []
