"""Checks on a command's paths, before it starts work."""

import contextlib
import os
from typing import Any

from slopewise.errors import SlopewiseError, quoted

_OUTPUTS = ("output", "save", "plot")


def check_paths(arguments: dict[str, Any]) -> None:
    _check_order(arguments)
    _check_outputs(arguments)
    if arguments.get("plot") is not None:
        from slopewise.api.pictures import picture_format

        picture_format(arguments["plot"])


def _check_order(arguments: dict[str, Any]) -> None:
    formula = arguments.get("formula", "~")
    if "~" not in formula and os.path.isfile(formula):
        raise SlopewiseError(f'{quoted(formula, 200)} is a file. Put a formula such as "y ~ x" before it.')


def _check_outputs(arguments: dict[str, Any]) -> None:
    outputs = {option: os.path.expanduser(arguments[option]) for option in _OUTPUTS if arguments.get(option)}
    inputs = []
    if any(map(os.path.isfile, outputs.values())):
        from slopewise.sources.files import matching_paths

        for name in [*arguments.get("data", []), arguments.get("model_file", "-")]:
            with contextlib.suppress(SlopewiseError):  # The command itself says what is wrong with a path.
                inputs += matching_paths(name)
    targets = set()
    for option, path in outputs.items():
        if os.path.isfile(path) and any(os.path.samefile(path, each) for each in inputs):
            raise SlopewiseError(
                f"--{option} would overwrite the input {quoted(path, 200)}. Choose another path."
            )
        if os.path.realpath(path) in targets:
            raise SlopewiseError(f"Two outputs would go to {quoted(path, 200)}. Give each its own path.")
        targets.add(os.path.realpath(path))
