"""Plots of a fit's residuals and coefficients. Each function draws on the axes that it is given."""

import math
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator
from matplotlib.transforms import ScaledTranslation

from slopewise.design.frame import Mask
from slopewise.inference.fit import Fit
from slopewise.inference.influence import cooks_distance
from slopewise.inference.robust import FULL_LEVERAGE
from slopewise.inference.row_sample import EXTREME_ROWS, sample_size
from slopewise.inference.survey import BIN_EDGES, Survey
from slopewise.inference.unusual import LARGE_COOKS, NOTABLE_COOKS, unusual
from slopewise.present.equations import compact
from slopewise.present.figures import BLUE, GREY, INK, RED, label
from slopewise.sources.base import Floats, Kind

_NUMBERED_ROWS, _FEWEST_TO_SMOOTH = 5, 20
_EXACT = "The fit is exact,\nso there are no residuals to plot."
_REFERENCE: dict[str, Any] = {"color": GREY, "linewidth": 1, "zorder": 1.5}


def titled(axes: Axes, title: str, across: str, up: str) -> None:
    axes.set_title(title, loc="left", fontsize=11, fontweight="bold", color=INK, y=1.0, pad=14)
    axes.set_xlabel(across, fontsize=9.5)
    axes.set_ylabel(up, fontsize=9.5)
    for axis in (axes.xaxis, axes.yaxis):
        if isinstance(locator := axis.get_major_locator(), MaxNLocator):
            locator.set_params(nbins=6)


def remark(axes: Axes, text: str) -> None:
    """A line of small print under the title."""
    axes.text(
        1, 1.01, text, transform=axes.transAxes, ha="right", va="bottom", fontsize=7.5, color=INK, alpha=0.75
    )


def dots(axes: Axes, x: Floats, y: Floats, among: int = 0, **style: Any) -> None:
    """Points that grow smaller and fainter the more of them there are."""
    count = max(among, len(x), 1)
    size, alpha = np.clip(11 / count**0.2, 2.4, 6), np.clip(5 / count**0.36, 0.28, 0.85)
    defaults = {"marker": "o", "color": BLUE, "markersize": size, "alpha": alpha, "markeredgewidth": 0}
    axes.plot(x, y, linestyle="none", **(defaults | style))


def _message(axes: Axes, text: str) -> None:
    axes.text(0.5, 0.5, text, transform=axes.transAxes, ha="center", va="center", color=INK)
    axes.set(xticks=[], yticks=[])


class ResidualPlots:
    def __init__(self, fit: Fit, survey: Survey) -> None:
        self._fit, self._survey, self._sample = fit, survey, survey.sample
        self._response = label(fit.design.response_label, 30)
        self._drawn = self._sample.at_random(sample_size(fit))
        self._marked: Mask = np.zeros(len(self._drawn), dtype=bool)
        if survey.is_of(fit) and fit.sigma > 0:
            self._marked = unusual(fit, self._sample.standard, self._sample.leverage).influential

    def _rows(self, axes: Axes, x: Floats, y: Floats) -> None:
        """The sample, with its influential rows as diamonds and the worst of them numbered."""
        sample, marked = self._sample, self._marked
        dots(axes, x[~marked], y[~marked])
        dots(axes, x[marked], y[marked], marker="D", color=RED, markersize=5.5, alpha=1)
        cooks = np.nan_to_num(cooks_distance(self._fit, sample.standard, sample.leverage), nan=np.inf)
        placed: list[Floats] = []
        points = np.array([x / (np.ptp(x) or 1), y / (np.ptp(y) or 1)]).T
        for row in np.flatnonzero(marked)[np.argsort(-cooks[marked])][:_NUMBERED_ROWS]:
            if all((np.abs(points[row] - other) > (0.15, 0.06)).any() for other in placed):
                placed.append(points[row])
                side = -1 if x[row] > (x.min() + x.max()) / 2 else 1
                axes.annotate(
                    f"row {sample.position[row] + 1}",
                    (x[row], y[row]),
                    (6 * side, 0),
                    textcoords="offset points",
                    ha="left" if side > 0 else "right",
                    va="center",
                    fontsize=8,
                    color=INK,
                )
        if len(x) < self._survey.rows:
            remark(axes, f"{len(x):,} of {self._survey.rows:,} rows, extremes included")

    def fitted(self, axes: Axes) -> None:
        fitted = self._sample.fitted
        titled(axes, "Observed against fitted", f"fitted {self._response}", f"observed {self._response}")
        self._rows(axes, fitted, fitted + self._sample.residual)
        axes.plot(ends := [fitted.min(), fitted.max()], ends, color=INK, linewidth=1, zorder=3)

    def residuals(self, axes: Axes) -> None:
        sample, weight = self._sample, self._fit.design.weight
        errors = sample.residual if weight is None else sample.residual * np.sqrt(sample.inputs[weight])
        up = "residual" if weight is None else "residual × √weight"
        titled(axes, "Residuals", f"fitted {self._response}", up)
        if not self._fit.sigma > 0 and self._survey.is_of(self._fit):
            _message(axes, _EXACT)
            return
        axes.axhline(0, **_REFERENCE)
        self._rows(axes, sample.fitted, errors)
        drawn = self._drawn & ~self._marked
        if np.count_nonzero(drawn) >= _FEWEST_TO_SMOOTH:
            axes.plot(*_trend(sample.fitted[drawn], errors[drawn]), color=INK, linewidth=1.6)

    def qq(self, axes: Axes) -> None:
        from scipy.special import ndtri

        titled(axes, "Normal Q-Q", "normal quantile", "standardised residual")
        below, values = _ranked(self._survey)
        if not len(values):
            _message(axes, _EXACT)
            return
        count = int(self._survey.histogram.sum())
        normal = ndtri((below + 0.625) / (count + 0.25))  # Blom's plotting positions.
        axes.plot(ends := [normal[0], normal[-1]], ends, **_REFERENCE)
        dots(axes, normal, values, alpha=0.8)
        if len(values) < count:
            remark(axes, f"quantiles of all {count:,} rows")

    def leverage(self, axes: Axes) -> None:
        titled(axes, "Leverage and influence", "leverage", "standardised residual")
        if not self._fit.sigma > 0:
            _message(axes, _EXACT)
            return
        leverage, standard = self._sample.leverage, self._sample.standard
        axes.axhline(0, **_REFERENCE)
        self._rows(axes, leverage, np.where(leverage < FULL_LEVERAGE, standard, 0.0))
        right, (low, high) = 1.06 * leverage.max() or 1.0, axes.get_ylim()
        axes.set(xlim=(0, right), ylim=(low, high))
        grid = np.linspace(right / 500, min(right, 1.0), 200)
        for distance, dashes in ((NOTABLE_COOKS, ":"), (LARGE_COOKS, "--")):
            contour = np.sqrt(distance * self._fit.solution.rank * (1 - grid) / grid)
            if contour[-1] < max(high, -low):
                style: dict[str, Any] = {"color": RED, "linewidth": 1, "linestyle": dashes}
                axes.plot(grid, contour, label=f"Cook's D = {distance:g}", **style)
                axes.plot(grid, -contour, **style)
        if axes.get_legend_handles_labels()[0]:
            axes.legend(fontsize=8, framealpha=0.8, edgecolor="none")


def _trend(x: Floats, y: Floats) -> tuple[Floats, Floats]:
    """A local linear smoother, whose window holds the nearest half of the rows or so."""
    grid = np.linspace(np.quantile(x, 0.005), np.quantile(x, 0.995), 40)
    gaps = (x - grid[:, None]) / (np.ptp(x) or 1)
    reach = np.quantile(np.abs(gaps), 0.7 if len(x) < 200 else 0.4, axis=1, keepdims=True) + 1e-9
    weights = np.exp(-2 * (gaps / reach) ** 2)
    weights /= weights.sum(axis=1, keepdims=True)
    centre = (weights * gaps).sum(axis=1)
    gaps -= centre[:, None]
    slope = (weights * gaps) @ y / ((weights * gaps * gaps).sum(axis=1) + 1e-6 * reach[:, 0] ** 2)
    return grid, weights @ y - slope * centre


def _ranked(survey: Survey) -> tuple[Floats, Floats]:
    """Standardised residuals, each with how many lie below it. The tails are exact, and the rest binned."""
    values = np.sort(survey.sample.standard[~np.isnan(survey.sample.standard)])
    count, tail = int(survey.histogram.sum()), np.arange(EXTREME_ROWS)
    if len(values) == count:
        return np.arange(count, dtype=np.float64), values
    below = np.cumsum(survey.histogram) - (survey.histogram + 1) / 2
    inner = (survey.histogram > 0) & (below >= len(tail)) & (below < count - len(tail))
    middles = (BIN_EDGES[:-1] + BIN_EDGES[1:]) / 2
    return (
        np.concatenate([tail, below[inner], count - len(tail) + tail]),
        np.concatenate([values[: len(tail)], middles[inner], values[-len(tail) :]]),
    )


def shown_coefficients(fit: Fit, most: int) -> list[int]:
    """The estimated slopes, or the most significant if they are many. The intercept shows only if alone."""
    kept = np.flatnonzero(fit.solution.kept)
    kept = kept[int(fit.design.intercept) :] if len(kept) > 1 else kept
    return sorted(kept[np.argsort(-np.abs(fit.t[kept]), kind="stable")[:most]].tolist())


def coefficients(fit: Fit, shown: list[int], level: float, axes: Axes) -> None:
    """Each slope is for a round step within its column's range, so that all of them can share one axis."""
    table = fit.coefficients(level)
    titled(axes, "Coefficients", f"change in {label(fit.design.response_label, 30)}", "")
    axes.axvline(0, **(_REFERENCE | {"zorder": 0.4}))
    names = []
    for place, index in enumerate(shown):
        step = round_step(fit, index)
        estimate, lower, upper = (table[name][index] * step for name in ("estimate", "lower", "upper"))
        axes.plot([lower, upper], [place, place], color=BLUE, linewidth=2, solid_capstyle="round")
        axes.plot(
            estimate, place, "o", color=BLUE, markerfacecolor=BLUE if lower * np.sign(upper) > 0 else "white"
        )
        names.append(
            label(table["term"][index], 52)
            + (
                ""
                if step == 1
                else f" (per {compact(step, 1)}{' days' * is_date(fit, table['term'][index])})"
            )
        )
    # Each name stands above its line, where a long one costs the plot no width.
    lift = ScaledTranslation(0, 3 / 72, axes.figure.dpi_scale_trans)
    axes.tick_params(axis="y", length=0, pad=-4)
    axes.set_yticks(range(len(shown)), names, fontsize=8.5, ha="left", va="bottom")
    for name in axes.get_yticklabels():
        name.set_transform(name.get_transform() + lift)
    axes.set_ylim(max(len(shown), 1) - 0.6, -0.9)
    slopes = fit.solution.rank - fit.design.intercept
    some = f"clearest {len(shown)} of {slopes:,}; " if len(shown) < slopes else ""
    remark(axes, f"{some}{100 * level:g}% intervals")


def is_date(fit: Fit, name: str) -> bool:
    return any(column.name == name and column.kind is Kind.DATE for column in fit.design.columns)


def round_step(fit: Fit, index: int) -> float:
    """A power of ten by which a column commonly varies; 1 wherever that will do."""
    moments, monomial = fit.moments, fit.layout.columns[index].monomial
    # A product of inputs steps by the product of their steps.
    ranges = (moments.sums.high[list(monomial)] - moments.sums.low[list(monomial)]).tolist()
    exponent = sum(math.trunc(math.log10(each / 4)) for each in ranges if 0 < each < math.inf)
    return 10.0 ** min(300, max(-300, exponent))
