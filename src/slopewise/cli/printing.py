"""A result on standard output, as text or as strict JSON."""

import json
import math
import sys
from typing import Any


def show(result: Any, as_json: bool, plot: str | None = None) -> None:
    if plot:
        from slopewise.api.pictures import save_figure

        save_figure(result.plot(), plot)
    if as_json:
        print_json(result.to_dict())
    else:
        sys.stdout.write(f"{result}\n")


def print_json(content: Any) -> None:
    sys.stdout.write(json.dumps(_strict(content), indent=2, allow_nan=False) + "\n")


def _strict(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _strict(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_strict(item) for item in value]
    if isinstance(value, float):
        return value if math.isfinite(value) else None
    return _strict(value.tolist()) if hasattr(value, "tolist") else value
