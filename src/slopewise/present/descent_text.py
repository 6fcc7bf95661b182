"""A descent in words and tables."""

import math
from collections.abc import Mapping, Sequence

import numpy as np

from slopewise.descent.expression import Expression
from slopewise.descent.record import Descent, Status
from slopewise.errors import counted
from slopewise.present.document import Bullets, Code, Document, Grid, Paragraph

_FIRST_ROWS, _LAST_ROWS = 12, 5
_MOST_COLUMNS, _MOST_LISTED = 2, 12

_REASONS = {
    Status.SADDLE: "Stopped after {steps} at a saddle, peak or inflection: the slope is zero, but f falls "
    "away nearby. Start a little to one side, or use the lbfgs method.",
    Status.MAX_STEPS: "Not converged after {steps}, the most allowed; the gradient's size is {size}. "
    "Allow more steps{or_lbfgs}.",
    Status.DIVERGED: "Diverged: the steps kept growing, so the run was stopped after {steps}. {lower}",
    Status.CYCLED: "Not converged: after {steps} the run is revisiting the same points. {lower}",
    Status.LEFT_DOMAIN: "Stopped after {steps}: the next would land where f or its gradient is not finite. "
    "{lower}",
    Status.UNBOUNDED: "No minimum found: after {steps} f is {value} and still falling. "
    "Check f's signs, or start elsewhere.",
    Status.FLAT: "No minimum found after {steps}: f levels off here without turning up, as on a plateau. "
    "Check that f has a minimum, or start elsewhere.",
    Status.STALLED: "Stalled after {steps}: no step lowers f, yet the gradient's size is {size}. {stall}",
    Status.WRONG_GRADIENT: "Stopped after {steps}: the gradient does not match the slope of f's values. "
    "Correct grad, or leave it out.",
    Status.STOPPED: "Stopped by the callback after {steps}.",
}


def reason(descent: Descent) -> str:
    history = descent.history
    steps, size = counted(int(history.step[-1]), "step"), f"{history.gradient_norm[-1]:.3g}"
    if descent.status == Status.CONVERGED:
        if descent.tol is None:
            return f"Converged in {steps}: no further step would lower f appreciably."
        return f"Converged in {steps}: the gradient's size, {size}, is within the tolerance {descent.tol:g}."
    causes = ["f may have a kink, noise or the edge of its domain here"]
    if descent.rate is not None:
        causes.insert(0, "the rate may be too small to move x")
    if descent.tol is not None:
        causes.append("the tolerance may be finer than rounding allows")
    return _REASONS[descent.status].format(
        steps=steps,
        size=size,
        value=f"{history.value[-1]:.3g}",
        lower="Lower the rate, or use the adaptive method.",
        or_lbfgs="" if descent.method == "lbfgs" else ", or use the lbfgs method",
        stall=f"Look at the last point: {', or '.join(causes)}.",
    )


def regime(descent: Descent) -> str:
    return " ".join([_shape(descent), *_thresholds(descent.curvature)])


def _shape(descent: Descent) -> str:
    at_rate = f" at rate {descent.rate:.4g}" if descent.rate else ""
    return f"The run was {descent.regime}{at_rate}."


def _thresholds(curvature: float) -> list[str]:
    """An opening, and the three things that the curvature implies."""
    if not 0 < curvature < math.inf:
        return []
    return [
        f"The measured curvature is L = {curvature:.4g}, so plain descent at a fixed rate is",
        f"monotone below 1/L = {1 / curvature:.4g},",
        f"oscillating up to 2/L = {2 / curvature:.4g},",
        "and diverging above.",
    ]


def _on_rates(curvature: float) -> Document:
    pieces = _thresholds(curvature)
    return [Paragraph(pieces[0]), Bullets(pieces[1:])] if pieces else []


def function(expression: Expression, derivatives: Mapping[str, str]) -> Document:
    text = " ".join(expression.text.split())
    lines = [f"f = {text if len(text) <= 300 else text[:299] + '…'}"]
    lines += [f"df/d{name} = {derivative}" for name, derivative in derivatives.items()]
    return [Code(line) for line in lines]


def account(descent: Descent, names: Sequence[str], expression: Expression | None) -> Document:
    ending = f"Last point: {_place(descent, names)}, where f = {descent.history.value[-1]:.10g}"
    return [
        _steps(descent, names, expression),
        Paragraph(reason(descent)),
        Paragraph(ending),
        Paragraph(f"Method: {descent.method}. {_shape(descent)}"),
        *_on_rates(descent.curvature),
    ]


def _place(descent: Descent, names: Sequence[str], digits: int = 10) -> str:
    pairs = zip(names[:_MOST_LISTED], descent.iterates[-1], strict=False)
    rest = [f"{len(names) - _MOST_LISTED:,} more"] if len(names) > _MOST_LISTED else []
    return ", ".join([*(f"{name} = {value:.{digits}g}" for name, value in pairs), *rest])


def _steps(descent: Descent, names: Sequence[str], expression: Expression | None) -> Grid:
    history, shown = descent.history, names if len(names) <= _MOST_COLUMNS else ()
    signed = expression if len(names) == 1 else None
    count, digits = len(history.step), 10 if len(shown) == 1 else 7
    short = count <= _FIRST_ROWS + _LAST_ROWS + 1
    rows = []
    for row in range(count) if short else [*range(_FIRST_ROWS), None, *range(count - _LAST_ROWS, count)]:
        if row is None:
            rows.append(["..."] + [""] * (len(shown) + 3))
            continue
        x = descent.iterates[np.searchsorted(descent.iterate_steps, history.step[row])]
        slope = signed.gradient(x)[0] if signed else history.gradient_norm[row]
        rate = "" if math.isnan(history.rate[row]) else f"{history.rate[row]:.4g}"
        place = [f"{value:.{digits}g}" for value in x[: len(shown)]]
        rows.append([str(history.step[row]), *place, f"{history.value[row]:.7g}", f"{slope:.4g}", rate])
    header = ["step", *(name if len(name) <= 14 else name[:13] + "…" for name in shown)]
    header += ["f", "gradient" if signed else "|gradient|", "rate"]
    return Grid(header, rows, ">" * len(header))


def comparison(descents: Sequence[Descent], names: Sequence[str]) -> Document:
    rows = [
        [
            f"{descent.given_rate:g}",
            descent.regime.value,
            f"{descent.history.step[-1]:,}",
            "yes" if descent.status == Status.CONVERGED else "no",
            f"{descent.history.value[-1]:.7g}",
            _place(descent, names, 7),
        ]
        for descent in descents
    ]
    failures = [f"Rate {d.given_rate:g}: {reason(d)}" for d in descents if d.status != Status.CONVERGED]
    best = min(descents, key=lambda descent: descent.history.value[-1])
    return [
        Grid(["rate", "regime", "steps", "converged", "f", "last point"], rows, "><><><"),
        Bullets(failures),
        *_on_rates(best.curvature),
    ]
