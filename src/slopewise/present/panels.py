"""Which plots a fit gets, and how they are laid out together."""

import math
from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from slopewise.design.formula import names_in
from slopewise.errors import listed
from slopewise.inference.effects import Effects, effect_variables
from slopewise.inference.fit import Fit
from slopewise.inference.row_sample import sample_size
from slopewise.inference.survey import Survey
from slopewise.present.effect_plots import draw_effect
from slopewise.present.figures import label, new_figure
from slopewise.present.fit_plots import ResidualPlots, coefficients, shown_coefficients

MOST_EFFECTS = 12

_CAPTIONS = {
    "fitted": "Observed against fitted values. In a good fit the points hug the diagonal.",
    "residuals": "A good fit leaves an even band. A bend is a missed curve; a fan is unequal variance.",
    "qq": "Normal residuals follow the line. Ends that peel away from it are skew or heavy tails.",
    "leverage": "Rows far to the right and far from zero pull hardest on the estimates.",
}


class Panel(NamedTuple):
    kind: str
    caption: str
    draw: Callable[[Axes], None]
    height: float = 1.0  # Relative to the usual, when it stands alone.


def coefficient_panel(fit: Fit, level: float, most: int = 40) -> Panel:
    caption = "Estimates with their intervals. A hollow point is one whose interval includes zero."
    shown = shown_coefficients(fit, most)
    height = max(1.0, 0.25 + 0.075 * len(shown))
    return Panel("coefficients", caption, partial(coefficients, fit, shown, level), height)


def residual_panels(fit: Fit, survey: Survey) -> list[Panel]:
    """Leverage describes the rows that were fitted, so other rows go without that plot."""
    plots, kinds = ResidualPlots(fit, survey), list(_CAPTIONS)[: None if survey.is_of(fit) else -1]
    return [Panel(kind, _CAPTIONS[kind], getattr(plots, kind)) for kind in kinds]


def has_line(fit: Fit) -> bool:
    """Whether one plot can show the whole model."""
    formula = fit.design.formula
    used = names_in(*(node for term in formula.terms for node in term), *formula.offsets)
    variables = effect_variables(fit)
    return len(variables) == 1 and len(used) == len(variables[0]) <= 2


def effect_panels(fit: Fit, survey: Survey, level: float, most: int = MOST_EFFECTS) -> list[Panel]:
    """The partial effects, in the formula's order: of the clearest predictors, if there are too many."""
    variables = effect_variables(fit)
    if len(variables) > most:
        strength, sizes = dict[str, float](), np.nan_to_num(np.abs(fit.t))
        for term, columns in zip(fit.design.formula.terms, fit.layout.term_columns, strict=True):
            for name in names_in(*term):
                strength[name] = max(strength.get(name, 0.0), sizes[columns].max(initial=0))
        best = set(sorted(variables, key=lambda names: -max(map(strength.__getitem__, names)))[:most])
        variables = [names for names in variables if names in best]
    effects, panels = Effects(fit, survey.sample, sample_size(fit), level), []
    for names in variables:
        effect = effects.of(names)
        caption = f"{fit.design.response_label} against {listed(names[:2])}"
        caption += "." if effect.is_whole else ", after allowing for the other predictors."
        panels.append(Panel("effects", caption, partial(draw_effect, fit, effect, level, survey.rows)))
    return panels


def overview(fit: Fit, survey: Survey, level: float) -> list[Panel]:
    residuals = residual_panels(fit, survey)
    if has_line(fit):
        return effect_panels(fit, survey, level) + residuals[1:]
    return [
        *residuals,
        coefficient_panel(fit, level, 10),
        *effect_panels(fit, survey, level, 11 - len(residuals)),
    ]


def arranged(fit: Fit, panels: Sequence[Panel]) -> Figure:
    count = len(panels)
    columns = count if count < 4 else 2 if count == 4 else 4 if count in (7, 8) or count > 9 else 3
    title = label(fit.design.formula.one_line, 40 * columns + 15)
    size = (6.4, max(4.6, 3.6 * panels[0].height)) if count == 1 else (4.6, 3.7)
    figure, grid = new_figure(math.ceil(count / columns), columns, panel=size, title=title)
    figure.set_layout_engine("constrained", h_pad=0.1, w_pad=0.1)
    for panel, axes in zip(panels, grid, strict=False):
        panel.draw(axes)
    for axes in grid[count:]:
        axes.remove()
    return figure
