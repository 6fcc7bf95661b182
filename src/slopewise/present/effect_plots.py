"""A predictor's effect as a line with its bands, or as a point with its interval for each level."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes

from slopewise.errors import listed
from slopewise.inference.effects import Curve, Effect
from slopewise.inference.fit import Fit
from slopewise.present.equations import compact
from slopewise.present.figures import BLUE, GREY, INK, colour, label
from slopewise.present.fit_plots import dots, is_date, remark, titled
from slopewise.sources.base import Floats

# Series differ in shape as well as in colour.
_MARKERS, _DASHES = "os^Dv<", ("-", "--", "-.", ":", (0, (6, 1)), (0, (3, 1, 1, 1, 1, 1)))
_CALENDAR = (-700_000, 2_900_000)  # The days that Matplotlib can show as dates.


def draw_effect(fit: Fit, effect: Effect, level: float, rows: int, axes: Axes) -> None:
    first, is_alone = effect.names[0], len(effect.curves) == 1
    subject = listed(label(name, 30 // len(effect.names[:2])) for name in effect.names[:2])
    title = "The fit" if effect.is_whole else f"Effect of {subject}"
    titled(axes, title, label(first), label(fit.design.response_label, 30))
    draw = _draw_levels if first in effect.levels else _draw_line
    places = effect.along
    if first in effect.levels:
        places = np.where(np.isin(places, effect.grid), np.searchsorted(effect.grid, places), np.nan)
    for index, curve in enumerate(effect.curves):
        style = {"color": colour(index), "marker": _MARKERS[index]}
        draw(axes, effect, index, style, None if curve.value is None else _series_name(effect, curve))

    said = [f"{100 * level:g}% intervals" if effect.is_whole else "others held typical"]
    if first in effect.levels:
        _name_levels(axes, [effect.levels[first][code] for code in effect.grid])
        if len(effect.grid) < len(effect.levels[first]):
            said.append(f"{len(effect.grid)} of {len(effect.levels[first]):,} levels")
    else:
        others = effect.curve_of < 0
        dots(axes, effect.along[others], effect.partial[others], len(others), color=GREY, zorder=1)
        if is_alone and effect.is_whole and fit.sigma > 0:
            _draw_prediction_band(axes, effect, fit.design.weights is not None)
        if is_date(fit, first) and _CALENDAR[0] < effect.grid[0] <= effect.grid[-1] < _CALENDAR[1]:
            _show_dates(axes)
        elif not (effect.along % 1).any():
            axes.locator_params(axis="x", integer=True)
    if not effect.is_whole:
        _keep_in_view(axes, effect, places)
    if len(effect.along) < rows:
        said.append(f"{len(effect.along):,} of {rows:,} rows")
    remark(axes, "; ".join(said))
    if axes.get_legend_handles_labels()[0]:
        title = "" if effect.curves[0].value is None else label(effect.names[1], 22)
        axes.legend(
            title=title, fontsize=8, title_fontsize=8, framealpha=0.8, edgecolor="none", labelcolor=INK
        )


def _keep_in_view(axes: Axes, effect: Effect, places: Floats) -> None:
    """A few wild rows would flatten the effect. They become arrows at the edge instead."""
    values = np.concatenate(
        [np.nanquantile(effect.partial, [0.02, 0.98]), *(c.estimate for c in effect.curves)]
    )
    low, high = np.nanmin(values), np.nanmax(values)
    bottom, top = axes.get_ylim()
    limits = max(bottom, low - (high - low)), min(top, high + (high - low))
    if not 0 < limits[1] - limits[0] < (top - bottom) / 2:
        return
    axes.set_ylim(limits)
    for edge, beyond, marker in zip(limits, (np.less, np.greater), "v^", strict=True):
        x = places[beyond(effect.partial, edge)]
        dots(
            axes,
            x,
            np.full(len(x), edge),
            marker=marker,
            color=GREY,
            markersize=5,
            clip_on=False,
            in_layout=False,
        )


def _series_name(effect: Effect, curve: Curve) -> str:
    assert curve.value is not None
    levels = effect.levels.get(effect.names[1])
    return compact(curve.value) if levels is None else label(levels[int(curve.value)], 22)


def _draw_line(axes: Axes, effect: Effect, index: int, style: dict[str, Any], name: str | None) -> None:
    curve, own, grid = effect.curves[index], effect.curve_of == index, effect.grid
    dots(axes, effect.along[own], effect.partial[own], len(own), **style)
    estimate = curve.estimate
    if len(effect.names) > 1 and effect.names[1] in effect.levels and own.any():
        # A level's line spans only its own rows.
        reach = grid[1] - grid[0]
        inside = (grid > effect.along[own].min() - reach) & (grid < effect.along[own].max() + reach)
        estimate = np.where(inside, estimate, np.nan)
    band = estimate - curve.confidence, estimate + curve.confidence
    shade = (
        "confidence" if name is None and effect.is_whole and np.nanmax(curve.confidence, initial=0) else None
    )
    axes.fill_between(grid, *band, color=style["color"], alpha=0.25, linewidth=0, zorder=2.2, label=shade)
    ink = INK if name is None else style["color"]
    axes.plot(grid, estimate, color=ink, linewidth=1.8, linestyle=_DASHES[index], label=name, zorder=3)


def _draw_prediction_band(axes: Axes, effect: Effect, is_weighted: bool) -> None:
    _, estimate, _, width = effect.curves[0]
    name = "prediction, at weight 1" if is_weighted else "prediction"
    for side, legend in ((1, name), (-1, None)):
        axes.plot(effect.grid, estimate + side * width, color=BLUE, linewidth=1, linestyle="--", label=legend)


def _draw_levels(axes: Axes, effect: Effect, index: int, style: dict[str, Any], name: str | None) -> None:
    curve, lane = effect.curves[index], 0.8 / len(effect.curves)
    centres = np.arange(len(effect.grid)) + lane * (index + 0.5) - 0.4
    own = (effect.curve_of == index) & np.isin(effect.along, effect.grid)
    jitter = np.random.default_rng(0).uniform(-0.3, 0.3, np.count_nonzero(own)) * lane
    places = centres[np.searchsorted(effect.grid, effect.along[own])]
    dots(axes, places + jitter, effect.partial[own], 3 * len(own), **style)
    axes.vlines(
        centres, curve.estimate - curve.confidence, curve.estimate + curve.confidence, INK, lw=2, zorder=3
    )
    face = style | {"color": "white"} if name is None else style
    axes.plot(centres, curve.estimate, linestyle="none", markeredgecolor=INK, label=name, zorder=4, **face)


def _name_levels(axes: Axes, levels: list[str]) -> None:
    names = [label(level, 16) for level in levels]
    is_crowded = len(names) * (max(map(len, names)) + 1) > 44
    slant: dict[str, Any] = {"rotation": 45, "ha": "right", "rotation_mode": "anchor", "fontsize": 8}
    axes.set_xticks(range(len(names)), names, **(slant if is_crowded else {}))
    axes.set_xlim(-0.5, len(names) - 0.5)
    axes.grid(False, axis="x")


def _show_dates(axes: Axes) -> None:
    from matplotlib import dates

    locator = dates.AutoDateLocator(minticks=3, maxticks=7)  # type: ignore[no-untyped-call]
    axes.xaxis.set_major_locator(locator)
    axes.xaxis.set_major_formatter(dates.ConciseDateFormatter(locator))  # type: ignore[no-untyped-call]
