"""Pictures of descents: the steps on f's curve or contours, and the loss at each step."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from slopewise.descent.points import Vector
from slopewise.descent.record import Descent, Regime, Status
from slopewise.errors import SlopewiseError, counted
from slopewise.present.figures import GREY, INK, colour, label, new_figure

Surface = Callable[[Vector], float]
_MOST_DOTS = 150
_GRID = 90


def descent_figure(
    descents: Sequence[Descent], f: Surface | None, names: Sequence[str], title: str
) -> Figure:
    """A panel of steps for each run where f can be drawn, and one panel of loss for them all."""
    if any(descent.gradient.size != len(names) for descent in descents):
        raise SlopewiseError("These runs have different numbers of variables. Plot runs of one function.")
    panels = len(descents) + 1 if f else 2
    columns = panels if panels <= 3 else 2 if panels == 4 else 3
    figure, axes = new_figure(
        -(-panels // columns), columns, title=label(title, 70) and f"f = {label(title, 70)}"
    )
    for spare in axes[panels:]:
        spare.remove()
    with np.errstate(all="ignore"):
        if f:
            for index, descent in enumerate(descents):
                (_on_curve if len(names) == 1 else _on_contours)(
                    axes[index], descent, f, names, colour(index)
                )
                axes[index].set_title(f"{_name(descent)}: {_outcome(descent)}", fontsize=10)
        else:
            _by_step(axes[1], descents, [d.history.gradient_norm for d in descents], "size of the gradient")
        _loss(axes[panels - 1 if f else 0], descents)
    return figure


def _name(descent: Descent) -> str:
    rate = descent.rate or descent.given_rate
    if descent.method == "fixed":
        return f"rate {rate or 0:.4g}"
    return f"{descent.method}, rate {rate:.4g}" if rate else descent.method


def _outcome(descent: Descent) -> str:
    steps = counted(int(descent.history.step[-1]), "step")
    unclear = descent.status != Status.CONVERGED and descent.regime in (Regime.MONOTONE, Regime.OSCILLATING)
    return f"{descent.regime}, {steps}{', not converged' if unclear else ''}"


def _span(values: Vector) -> tuple[float, float]:
    low, high = float(values.min()), float(values.max())
    margin = 0.15 * (high - low) if high - low > 1e-9 * abs(high) else max(1.0, 0.1 * abs(high))
    return low - margin, high + margin


def _in_view(descent: Descent) -> Vector:
    """The iterates that set the view. A run that flies apart leaves it, so that its first steps show."""
    points = descent.iterates
    if descent.regime != Regime.DIVERGING or len(points) < 3:
        return points
    away = np.abs(points - points[0]).max(axis=1)
    return points[away <= 8 * away[1]] if descent.status == Status.DIVERGED else points


def _on_curve(axes: Axes, descent: Descent, f: Surface, names: Sequence[str], ink: str) -> None:
    visible = _in_view(descent)[:, 0]
    low, high = _span(visible)
    if descent.status == Status.CONVERGED:  # Show the far side of the bowl too.
        reach = 0.4 * (high - low)
        low, high = min(low, visible[-1] - reach), max(high, visible[-1] + reach)
    grid = np.linspace(low, high, 400)
    curve = np.ma.masked_invalid([f(x) for x in grid[:, None]])
    heights = descent.history.value[np.searchsorted(descent.history.step, descent.iterate_steps)]
    axes.plot(grid, curve, color=GREY, linewidth=1.6)
    _path(axes, descent.iterates[:, 0], heights, ink)
    seen = heights[np.isin(descent.iterates[:, 0], visible)]
    floor = max(curve.min(), seen.min() - 3 * (np.ptp(seen) or math.inf)) if curve.count() else seen.min()
    top = seen.max() if np.ptp(seen) or not curve.count() else curve.max()
    axes.set(xlim=(low, high), ylim=_span(np.append(seen, [floor, top])), xlabel=label(names[0]), ylabel="f")


def _on_contours(axes: Axes, descent: Descent, f: Surface, names: Sequence[str], ink: str) -> None:
    spans = [_span(column) for column in _in_view(descent).T]
    xs, ys = (np.linspace(*span, _GRID) for span in spans)
    heights = np.ma.masked_invalid([[f(np.array([x, y])) for x in xs] for y in ys])
    if heights.count() and heights.max() > heights.min():
        # Levels at quantiles, crowded towards the bottom, show a valley however steep its sides are.
        levels = np.unique(np.quantile(heights.compressed(), np.linspace(0.14, 0.98, 12) ** 2))
        axes.contour(xs, ys, heights, levels, colors=GREY, linewidths=0.7, linestyles="solid")
    axes.grid(False)
    _path(axes, descent.iterates[:, 0], descent.iterates[:, 1], ink)
    axes.set(xlim=spans[0], ylim=spans[1], xlabel=label(names[0]), ylabel=label(names[1]))


def _path(axes: Axes, xs: Vector, ys: Vector, ink: str) -> None:
    axes.plot(xs, ys, color=ink, linewidth=1.1)
    axes.plot(xs[:_MOST_DOTS], ys[:_MOST_DOTS], "o", color=ink, markersize=3.5)
    axes.plot(xs[0], ys[0], "o", color=INK, markerfacecolor="white", markersize=7, label="start")
    axes.plot(xs[-1], ys[-1], "*", color=INK, markersize=10, label="end")
    axes.legend(
        edgecolor="none", fontsize=9, handletextpad=0.1, loc="best" if len(xs) < 2000 else "upper center"
    )


def _loss(axes: Axes, descents: Sequence[Descent]) -> None:
    values = [descent.history.value for descent in descents]
    lowest = min(float(value.min()) for value in values)
    if any(descent.status == Status.CONVERGED for descent in descents) and max(map(len, values)) > 2:
        _by_step(axes, descents, [value - lowest for value in values], "f above its lowest value")
    else:
        _by_step(axes, descents, values, "f", logarithmic=lowest > 0)
    axes.set_title("Loss", fontsize=10)


def _by_step(
    axes: Axes, descents: Sequence[Descent], series: Sequence[Vector], name: str, logarithmic: bool = True
) -> None:
    logarithmic = logarithmic and any((values > 0).any() for values in series)
    for index, (descent, values) in enumerate(zip(descents, series, strict=True)):
        kept = values > 0 if logarithmic else slice(None)
        style: dict[str, Any] = {
            "marker": "o" if len(values) <= 60 else "",
            "markersize": 3,
            "color": colour(index),
        }
        style["linestyle"] = ("-", "--", ":", "-.")[index % 4]  # Two runs can have the same losses.
        axes.plot(descent.history.step[kept], values[kept], label=_name(descent), **style)
    axes.set(xlabel="step", ylabel=name, yscale="log" if logarithmic else "linear")
    axes.xaxis.set_major_locator(MaxNLocator(6, integer=True))
    if len(descents) > 1:
        axes.legend(frameon=False, fontsize=9, loc="best" if max(map(len, series)) < 2000 else "upper right")
