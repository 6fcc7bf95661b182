"""Pictures of a choice among models: a penalty's path, and the best subset of each size."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import ListedColormap
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, PercentFormatter

from slopewise.present.figures import BLUE, GREY, INK, PALETTE, RED, label, new_figure
from slopewise.relevance.penalties import PenalizedFit
from slopewise.relevance.selection import Search
from slopewise.relevance.validation import Validation
from slopewise.sources.base import Floats

_MOST_PATHS = 200
_MOST_TERMS = 25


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
        axes.set_xlim(alphas[0] * 1.4, alphas[-1] / 1.4)
        axes.set_xscale("log")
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


def _draw_validation(axes: Axes, places: Floats, validation: Validation, shown: slice = slice(None)) -> None:
    mse, se, folds = validation.mse[shown], validation.se[shown], validation.folds
    axes.fill_between(places, np.maximum(mse - se, mse / 10), mse + se, color=BLUE, alpha=0.18, linewidth=0)
    axes.plot(places, mse, color=BLUE)
    if 0 < 30 * mse.min() < mse.max():
        axes.set_yscale("log")
    axes.set(title=f"Error in {folds:,}-fold cross-validation", ylabel="mean squared error ± 1 se")


def search_figure(search: Search) -> Figure:
    """The criterion by size, which terms each size holds and, with folds, how often each was chosen."""
    title = f"Best subsets: {label(search.design.formula.text, 50)}"
    figure, panels = new_figure(1, 2 if search.stability is None else 3, panel=(4.6, 4.2), title=title)
    shown = slice(max(_MOST_TERMS, 2 * int(search.chosen.sum())) + 1)
    sizes, members = search.table["size"][shown], search.members[shown]
    if search.validation and search.criterion == "cv":
        _draw_validation(panels[0], sizes, search.validation, shown)
    else:
        panels[0].plot(sizes, search.table[search.criterion][shown], color=BLUE, marker="o", markersize=3)
        panels[0].set(title=f"{search.criterion.upper()} of the best subset", ylabel="lower is better")

    order = np.lexsort([-members.sum(axis=0), ~search.chosen])[:_MOST_TERMS]
    names = [label(search.design.terms[term].label, 24) for term in order]
    is_chosen = (members == search.chosen).all(axis=1)
    cells = (members * (1 + is_chosen[:, None]))[:, order].T
    edges = np.append(sizes, sizes[-1] + 1) - 0.5, np.arange(len(order) + 1) - 0.5
    colours = ListedColormap(["white", BLUE, RED])
    gap = 1.0 if len(sizes) < 60 else 0.0
    panels[1].pcolormesh(*edges, cells, cmap=colours, vmin=0, vmax=2, edgecolor="white", linewidth=gap)
    panels[1].set_title("Terms in the best subset")
    panels[0].axvline(int(search.chosen.sum()), color=INK, linestyle="--", linewidth=1)
    for axes in panels[:2]:
        axes.set_xlabel(f"number of terms (chosen: {search.chosen.sum()})")
        axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    if search.stability is not None:
        shares = search.stability[order]
        panels[2].barh(np.arange(len(order)), shares, color=np.where(search.chosen[order], RED, GREY))
        panels[2].set(title="How often each was chosen", xlabel="share of folds", xlim=(0, 1))
        panels[2].xaxis.set_major_formatter(PercentFormatter(1))
    for axes in panels[1:]:
        axes.set_yticks(range(len(order)), names)
        axes.set_ylim(len(order) - 0.5, -0.5)
        axes.grid(False, axis="y")
    return figure
