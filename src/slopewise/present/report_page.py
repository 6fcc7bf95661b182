"""A report as one HTML page that needs nothing else: no script, no network, and its pictures inside."""

import base64
import io
import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import jinja2
from markupsafe import Markup
from matplotlib.backends.backend_agg import FigureCanvasAgg
from PIL import Image

from slopewise.errors import counted, printable
from slopewise.inference.effects import effect_variables
from slopewise.inference.fit import Fit
from slopewise.inference.survey import Survey
from slopewise.present import panels, summary
from slopewise.present.diagnosis_text import Check
from slopewise.present.document import Bullets, Document, Paragraph, as_html, number, p_clause
from slopewise.present.figures import new_figure
from slopewise.present.report_findings import Opening

_DPI = 160
_PANEL = (4.6, 3.6)
_MOST_COEFFICIENTS, _LONGEST_FORMULA, _LONGEST_EQUATION = 1000, 600, 1200


class Contents(NamedTuple):
    version: str
    title: str
    origin: str
    findings: Opening
    figures: list[tuple[str, str]]
    notes: Sequence[str]
    verdicts: Document
    checks: Sequence[Check]
    diagnostics: Document


class _Plot(NamedTuple):
    caption: str
    png: str
    width: int
    height: int


def page(fit: Fit, survey: Survey, contents: Contents, level: float) -> str:
    effects, has_line = (
        [_plot(each) for each in panels.effect_panels(fit, survey, level)],
        panels.has_line(fit),
    )
    count = len(effect_variables(fit))
    values = contents._asdict() | {
        "formula": _shortened(fit.design.formula.one_line, _LONGEST_FORMULA),
        "equation": _shortened(summary.equation(fit.layout, fit.solution.coef, 6), _LONGEST_EQUATION),
        "coefficients": _fragment(_coefficients(fit, contents.notes, level)),
        "verdicts": _fragment(contents.verdicts),
        "checks": [(check, _evidence(check)) for check in contents.checks],
        "diagnostics": _fragment(contents.diagnostics),
        "line": effects if has_line else [],
        "coefficient_plots": [_plot(panels.coefficient_panel(fit, level, 20))] if fit.overall.df > 1 else [],
        "residual_plots": [_plot(each) for each in panels.residual_panels(fit, survey)],
        "effect_plots": [] if has_line else effects,
        "effects_note": f"These are the clearest {len(effects)} of {count:,}." * (len(effects) < count),
    }
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("slopewise.present"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        finalize=_printable,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    return environment.get_template("report.html").render(values)


def _printable(value: Any) -> Any:
    return printable(value) if type(value) is str else value


def _fragment(document: Document) -> Markup:
    return Markup(as_html(document))  # It has escaped all text.


def _shortened(text: str, longest: int) -> str:
    return text if len(text) <= longest else f"{text[:longest].rpartition(' ')[0]} …"


def _coefficients(fit: Fit, notes: Sequence[str], level: float) -> Document:
    grid, document = summary.coefficient_grid(fit, level), summary.summary(fit, notes, level)
    if rest := len(grid.rows[_MOST_COEFFICIENTS:]):
        more = Paragraph(f"For {counted(rest, 'more coefficient')}, use tidy() or `slopewise fit --json`.")
        return [
            replace(grid, rows=grid.rows[:_MOST_COEFFICIENTS]),
            more,
            *(p for p in document if isinstance(p, Bullets)),
        ]
    return document[1:]


def _evidence(check: Check) -> str:
    if math.isnan(check.statistic):
        return ""
    tested = "" if math.isnan(check.p) else f", {p_clause(check.p)}"
    return f"{check.test} {number(check.statistic)}{tested}"


def _plot(panel: panels.Panel) -> _Plot:
    """A palette makes the picture a third of the size, with no visible loss."""
    figure, (axes,) = new_figure(panel=(_PANEL[0], _PANEL[1] * panel.height))
    figure.set_dpi(_DPI)
    panel.draw(axes)
    canvas: Any = FigureCanvasAgg(figure)
    canvas.draw()
    image = Image.frombuffer("RGBA", canvas.get_width_height(), canvas.buffer_rgba()).convert("RGB")
    image, buffer = image.quantize(method=Image.Quantize.FASTOCTREE), io.BytesIO()
    # White stays white.
    image.putpalette([255 if value > 251 else value for value in image.getpalette() or ()])
    image.save(buffer, "png", compress_level=4)
    return _Plot(panel.caption, base64.b64encode(buffer.getvalue()).decode(), *image.size)
