"""`Model.plot`: one pass over the rows, then the plots that were asked for."""

from collections.abc import Callable

from matplotlib.figure import Figure

from slopewise.api.diagnosis import require_own_rows
from slopewise.errors import SlopewiseError, choose
from slopewise.inference.distributions import check_level
from slopewise.inference.effects import effect_variables
from slopewise.inference.fit import Fit
from slopewise.inference.row_sample import sample_size
from slopewise.inference.survey import survey
from slopewise.present import panels
from slopewise.sources.base import Source

KINDS = ("overview", "line", "fitted", "residuals", "qq", "leverage", "coefficients", "effects")


def plot(fit: Fit, open_rows: Callable[[], Source] | None, kind: str, level: float) -> Figure:
    kind = choose("kind", kind, KINDS)
    check_level(level)
    if kind == "coefficients":
        return panels.arranged(fit, [panels.coefficient_panel(fit, level)])
    if open_rows is None:
        raise SlopewiseError("A model keeps no rows. Pass the data to plot, or use kind='coefficients'.")
    if kind in ("line", "effects") and not effect_variables(fit):
        raise SlopewiseError("This model has no predictor to plot. Use kind='residuals'.")
    if kind == "line" and not panels.has_line(fit):
        raise SlopewiseError("A line needs a model of one predictor. Use kind='effects' to plot each.")
    with open_rows() as source:
        rows = survey(fit, source, sample_size(fit))
    if not rows.rows:
        raise SlopewiseError(
            "No row has every column that the model uses. Check that this is the right table."
        )
    if kind == "leverage":
        require_own_rows(fit, rows, "The leverage plot needs")
    if kind == "overview":
        chosen = panels.overview(fit, rows, level)
    elif kind in ("line", "effects"):
        chosen = panels.effect_panels(fit, rows, level)
    else:
        chosen = [panel for panel in panels.residual_panels(fit, rows) if panel.kind == kind]
    return panels.arranged(fit, chosen)
