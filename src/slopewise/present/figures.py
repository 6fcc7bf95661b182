"""The look that every plot shares. Nothing here touches pyplot or Matplotlib's global settings.

Importing this module loads Matplotlib, so modules that do more than draw import it inside a function.
"""

import io

from matplotlib.axes import Axes
from matplotlib.backend_bases import RendererBase
from matplotlib.figure import Figure

from slopewise.errors import printable
from slopewise.present.fonts import cover_scripts

# Okabe and Ito's colours, which stay apart under the common kinds of colour blindness.
PALETTE = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#000000")
BLUE, RED, _, PURPLE, ORANGE, SKY, _ = PALETTE
GREY = "#8a8f98"  # Reference lines and context.
INK = "#2b2f36"
DIVERGING = "RdBu_r"  # The colour map for signed values.
DPI = 110


class Picture(Figure):
    """A figure that a notebook displays although pyplot has never heard of it."""

    def draw(self, renderer: RendererBase) -> None:
        cover_scripts(self)
        super().draw(renderer)

    def _repr_png_(self) -> bytes:
        return rendered(self, "png")


def new_figure(
    rows: int = 1, columns: int = 1, *, panel: tuple[float, float] = (4.6, 3.5), title: str = ""
) -> tuple[Figure, list[Axes]]:
    """A figure and its styled axes, row by row. `panel` is the width and height of each, in inches."""
    figure = Picture(figsize=(panel[0] * columns, panel[1] * rows), dpi=DPI, layout="constrained")
    figure.set_facecolor("white")
    if title:
        figure.suptitle(title, color=INK, fontweight="bold")
    grid = figure.add_gridspec(rows, columns)
    return figure, [styled(figure.add_subplot(grid[cell])) for cell in range(rows * columns)]


def styled(axes: Axes) -> Axes:
    """The axes with a light grid, an open frame and the palette."""
    axes.set_prop_cycle(color=PALETTE)
    axes.set_facecolor("white")
    axes.set_axisbelow(True)
    axes.grid(color="#e6e8eb", linewidth=0.7)
    axes.spines[["top", "right"]].set_visible(False)
    axes.spines[["left", "bottom"]].set_color(GREY)
    axes.tick_params(which="both", color=GREY, labelcolor=INK, labelsize=9)
    for text in (axes.title, axes.xaxis.label, axes.yaxis.label):
        text.set_color(INK)
    return axes


def colour(index: int) -> str:
    """The palette's colour for a series, starting over when the colours run out."""
    return PALETTE[index % len(PALETTE)]


def label(text: object, longest: int = 40) -> str:
    """A user's text, made to show as typed in a title, tick, axis label or legend.

    A long text loses its middle, since names that share a prefix differ at the end.
    """
    shown = printable(str(text))
    if len(shown) > longest:
        tail = (longest - 1) // 3
        shown = f"{shown[: longest - 1 - tail]}…{shown[len(shown) - tail :]}"
    shown = shown.replace("$", r"\$")  # A pair of bare dollars would start mathematics.
    return f"\u200b{shown}" if shown.startswith("_") else shown  # Legends skip what starts with '_'.


def rendered(figure: Figure, kind: str) -> bytes:
    """The figure as the bytes of a file of this kind, such as "png" or "svg"."""
    buffer = io.BytesIO()
    figure.savefig(buffer, format=kind, dpi="figure")
    return buffer.getvalue()
