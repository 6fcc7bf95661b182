"""Checks on what users hand to a descent: its start and its settings."""

import numbers
from collections.abc import Mapping
from typing import Any, cast

import numpy as np

from slopewise.descent.expression import Expression
from slopewise.descent.points import Vector
from slopewise.errors import SlopewiseError, counted, listed, quoted
from slopewise.syntax.parser import refusal


def positive(option: str, value: Any, zero_allowed: bool = False) -> float | None:
    if value is None:
        return None
    is_number = isinstance(value, numbers.Real) and not isinstance(value, bool)
    if not (is_number and 0 <= value < 1e308 and (zero_allowed or value > 0)):
        raise SlopewiseError(f"{option} must be a positive number, such as 0.1, not {quoted(value)}.")
    return float(value)


def whole(option: str, value: Any) -> int:
    if not isinstance(value, numbers.Real) or isinstance(value, bool) or value < 0 or value % 1 != 0:
        raise SlopewiseError(f"{option} must be a whole number, 0 or more, not {quoted(value)}.")
    return int(cast(int, value))


def start_array(x0: Any) -> Vector:
    if isinstance(x0, Mapping):
        raise SlopewiseError(
            "A start by name needs f as text. For a Python function, give a list of numbers."
        )
    try:
        start = np.array(x0, dtype=np.float64) if np.asarray(x0).dtype.kind in "fiuO" else None
    except TypeError, ValueError, OverflowError:
        start = None
    if start is None or x0 is None:
        raise SlopewiseError(f"The start must be a number or a list of real numbers, not {quoted(x0)}.")
    if start.size == 0:
        raise SlopewiseError("The start is empty. Give one number for each variable.")
    if not np.isfinite(start).all():
        index = int(np.argmin(np.isfinite(start)))
        raise SlopewiseError(f"Number {index + 1} of the start is {start.flat[index]}. Give finite numbers.")
    return start


def start_for(expression: Expression, x0: Any) -> Vector:
    """The start of a typed objective, in the order of its names."""
    names = expression.names
    if isinstance(x0, Mapping):
        for name in names:
            if name not in x0:
                raise _unstarted(expression, name, x0)
        for key in x0:
            if key not in expression.positions:
                raise SlopewiseError(f"The start names {quoted(key)}, which is not in f. Leave it out.")
        x0 = [x0[name] for name in names]
    start = start_array(x0)
    if start.size != len(names) or start.ndim > 1:
        example = ",".join(f"{name}=1" for name in names[:3]) + (",..." if len(names) > 3 else "")
        raise SlopewiseError(
            f"f has {counted(len(names), 'variable')} ({listed(map(quoted, names))}), but the start has "
            f"{counted(start.size, 'number')}. Give one for each, in that order or by name: {example}."
        )
    return start


def _unstarted(expression: Expression, name: str, x0: Mapping[str, Any]) -> SlopewiseError:
    run_together = len(name) > 1 and all(letter in x0 for letter in name)
    advice = f"To multiply, write {'*'.join(name)}." if run_together else "Give it one, or correct the name."
    return refusal(expression.text, expression.positions[name], f"{quoted(name)} has no start. {advice}")
