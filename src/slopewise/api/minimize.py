"""Minimise a function by descent."""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import numpy as np

from slopewise.api.run import Run
from slopewise.api.starts import positive, start_array, start_for, whole
from slopewise.descent.expression import Expression
from slopewise.descent.line_search import Move
from slopewise.descent.loop import MAX_STEPS, METHODS, descend
from slopewise.descent.objective import Function, Gradient, Objective
from slopewise.errors import SlopewiseError, choose


class Step(NamedTuple):
    """What a callback hears after each step."""

    step: int
    x: Any
    value: float
    gradient: Any
    rate: float


def minimize(
    f: str | Function,
    x0: Any,
    grad: Gradient = None,
    rate: float | None = None,
    method: str = "auto",
    tol: float | None = None,
    max_steps: int = MAX_STEPS,
    callback: Callable[[Step], object] | None = None,
) -> Run:
    """Walk downhill from `x0` to a local minimum of `f`.

    Args:
        f: Text such as "x^2/2 - 2x", or a function of a number or array shaped like `x0`.
        x0: The start. For text it may be a dict by name; a list follows the names' alphabetical order.
        grad: A function that gives f's gradient, or True if f returns (value, gradient). Without it, text
            is differentiated exactly and a function by central differences.
        rate: The multiple of the gradient in a step. For "adaptive" and "lbfgs", only the first to try.
        method: "fixed", "momentum", "adam", "adaptive" or "lbfgs". "auto" is "fixed" when a rate is given,
            and "lbfgs" otherwise.
        tol: Stop once the gradient's Euclidean norm is at most this. By default the run stops at the
            minimum, by tests that do not depend on f's units.
        max_steps: Give up after so many steps.
        callback: Called with a `Step` after each step. It stops the run by returning True.

    A run that fails still returns: check `converged`, and read `reason`.
    """
    rate, tol = positive("rate", rate), positive("tol", tol, zero_allowed=True)
    method = choose("method", method, ("auto", *METHODS))
    if method == "auto":
        method = "fixed" if rate else "lbfgs"
    if not (callback is None or callable(callback)):
        raise SlopewiseError(f"callback must be a function, not {type(callback).__name__}.")
    expression = None
    if isinstance(f, str):
        if grad is not None:
            raise SlopewiseError(
                "Text is differentiated for you. Leave out grad, and name rate= if you meant it."
            )
        expression = Expression(f, x0 if isinstance(x0, Mapping) else ())
        objective = Objective(expression.value, expression.gradient, start := start_for(expression, x0))
    elif not callable(f):
        raise SlopewiseError(f"f must be a function or text such as 'x^2/2 - 2x', not {type(f).__name__}.")
    elif grad is None or grad is True or callable(grad):
        objective = Objective(f, grad, start := start_array(x0))
    else:
        raise SlopewiseError(f"grad must be a function, True or None, not {type(grad).__name__}.")

    def listener(step: int, move: Move) -> bool:
        assert callback is not None
        x, gradient = (v.reshape(start.shape).copy()[()] for v in (move.point.x, move.point.gradient))
        answer = callback(Step(step, x, move.point.value, gradient, move.rate))
        return answer is True or answer is np.True_

    descent = descend(objective, method, rate, tol, whole("max_steps", max_steps), callback and listener)
    return Run(descent, start.shape, expression, objective.value)
