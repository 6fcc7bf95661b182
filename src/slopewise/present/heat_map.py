"""Correlations as a heat map, or as ranked bars where there is a target."""

import numpy as np
from matplotlib import colormaps
from matplotlib.figure import Figure

from slopewise.present.correlations import correlation, title
from slopewise.present.figures import DIVERGING, GREY, INK, label, new_figure
from slopewise.relevance.correlation import Associations

_MOST_WRITTEN, _MOST_NAMED, _MOST_BARS = 20, 70, 40
_UNDEFINED = "#d9dce1"


def correlation_plot(found: Associations) -> Figure:
    return _bars(found) if found.has_target else _heat_map(found)


def _heat_map(found: Associations) -> Figure:
    count, matrix = len(found.names), found.matrix()
    names = [label(name, 24) for name in found.names]
    side = min(11.0, 2.2 + 0.42 * count + 0.06 * max(map(len, names)))
    figure, (axes,) = new_figure(panel=(side + 0.9, side), title=title(found, ""))
    colours = colormaps[DIVERGING].with_extremes(bad=_UNDEFINED)
    image = axes.imshow(
        matrix, cmap=colours, vmin=-1, vmax=1, interpolation="nearest" if count < 500 else "auto"
    )
    figure.colorbar(image, ax=axes, shrink=0.8, ticks=[-1, -0.5, 0, 0.5, 1], label="r")
    named, size = range(0, count, -(-count // _MOST_NAMED)), 9 if count <= 40 else 7
    axes.set_yticks(named, names[:: named.step], fontsize=size)
    axes.set_xticks(
        named,
        names[:: named.step],
        fontsize=size,
        rotation=45 if count <= 40 else 90,
        ha="right",
        va="center",
        rotation_mode="anchor",
    )
    axes.grid(visible=False)
    axes.spines[:].set_visible(False)
    for (row, column), r in np.ndenumerate(matrix) if count <= _MOST_WRITTEN else ():
        ink = "white" if abs(r) > 0.6 else INK
        axes.text(column, row, correlation(r), ha="center", va="center", fontsize=8, color=ink)
    return figure


def _bars(found: Associations) -> Figure:
    r, lower, upper = (values[:_MOST_BARS] for values in (found.r, found.lower, found.upper))
    figure, (axes,) = new_figure(panel=(6.5, 1.3 + 0.27 * len(r)), title=title(found, label(found.names[0])))
    places, colours = np.arange(len(r)), colormaps[DIVERGING]((np.nan_to_num(r) + 1) / 2)
    axes.barh(places, np.nan_to_num(r), height=0.7, color=colours, edgecolor=GREY, linewidth=0.5)
    axes.hlines(places, lower, upper, color=INK, linewidth=1.2)
    axes.axvline(0, color=GREY, linewidth=0.8)
    for place, value in enumerate(r):
        axes.text(
            1.1,
            place,
            correlation(value),
            transform=axes.get_yaxis_transform(),
            ha="right",
            va="center",
            fontsize=9,
            color=INK,
        )
    axes.set_yticks(places, [label(found.names[column], 30) for column in found.pairs[1, :_MOST_BARS]])
    cut = f" (the strongest {len(r)} of {len(found.r):,})" if len(r) < len(found.r) else ""
    axes.set(
        xlim=(-1, 1), ylim=(len(r) - 0.4, -0.6), xlabel=f"r, with its {100 * found.level:g}% interval{cut}"
    )
    axes.grid(axis="y", visible=False)
    return figure
