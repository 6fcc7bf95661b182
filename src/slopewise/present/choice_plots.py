"""Pictures of a choice among models: a penalty's path, and the best subset of each size."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from slopewise.present.figures import BLUE, GREY, INK, PALETTE, label, new_figure
from slopewise.relevance.penalties import PenalizedFit
from slopewise.relevance.validation import Validation
from slopewise.sources.base import Floats

_MOST_PATHS = 200


def path_figure(fit: PenalizedFit) -> Figure:
    """The coefficients against the penalty and, if it was cross-validated, the error against it."""
    title = f"{fit.method.capitalize()}: {label(fit.moments.design.formula.text, 50)}"
    figure, panels = new_figure(1, 2 if fit.validation else 1, panel=(5.4, 3.9), title=title)
    # A log axis has no place for alpha = 0, which is drawn at the end of the path.
    alphas = np.maximum(fit.alphas, fit.alphas[fit.alphas > 0].min(initial=1.0) * (fit.alphas == 0))
    _draw_paths(panels[0], fit, alphas)
    if fit.validation:
        _draw_validation(panels[1], alphas, fit.validation)
    for axes in panels:
        axes.axvline(alphas[fit.chosen], color=INK, linestyle="--", linewidth=1)
        axes.set_xscale("log")
        axes.invert_xaxis()
        axes.set_xlabel(f"alpha (dashed: {fit.alpha:.3g})")
    return figure


def _draw_paths(axes: Axes, fit: PenalizedFit, alphas: Floats) -> None:
    first = int(fit.moments.design.intercept)
    paths, names = (fit.coefs * fit.scales)[:, first:], fit.moments.layout.names[first:]
    order = np.lexsort([-np.abs(paths).max(axis=0), -np.abs(paths[fit.chosen])])[:_MOST_PATHS]
    marker = "o" if len(alphas) == 1 else ""
    for index, colour in zip(order, PALETTE, strict=False):
        axes.plot(
            alphas, paths[:, index], color=colour, marker=marker, label=label(names[index], 24), zorder=3
        )
    if len(order) > len(PALETTE):
        axes.plot(alphas, paths[:, order[len(PALETTE) :]], color=GREY, linewidth=0.6, alpha=0.6)
    if len(order):
        axes.legend(fontsize=8, frameon=False, loc="center left", bbox_to_anchor=(1, 0.5), handlelength=1)
    axes.set(title="Coefficients", ylabel="standardised estimate")


def _draw_validation(axes: Axes, places: Floats, validation: Validation) -> None:
    mse, se, folds = validation
    axes.fill_between(places, np.maximum(mse - se, mse / 10), mse + se, color=BLUE, alpha=0.18, linewidth=0)
    axes.plot(places, mse, color=BLUE)
    if 0 < 30 * mse.min() < mse.max():
        axes.set_yscale("log")
    axes.set(title=f"Error in {folds:,}-fold cross-validation", ylabel="mean squared error ± 1 se")
