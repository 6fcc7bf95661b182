"""`slopewise correlate`."""

import csv
from pathlib import Path
from typing import Annotated, Any

import typer

from slopewise.cli.options import Level
from slopewise.cli.printing import JsonFlag, show
from slopewise.cli.reading import reads_files

EXAMPLES = """\b
Examples:
  slopewise correlate penguins.csv --plot matrix.png
  slopewise correlate penguins.csv --target body_mass_g --method spearman
  slopewise correlate wine.csv --columns "pH,density,fixed acidity" --method partial
"""


@reads_files
def command(
    data: Any,
    target: Annotated[
        str | None, typer.Option(metavar="COLUMN", help="Rank the others against this one.")
    ] = None,
    columns: Annotated[
        list[str] | None,
        typer.Option(metavar="A,B,...", help='Only these. Put a name with a comma in "quotes".'),
    ] = None,
    method: Annotated[
        str, typer.Option(help="pearson, spearman (ranks) or partial (given the rest).")
    ] = "pearson",
    level: Level = 0.95,
    plot: Annotated[Path | None, typer.Option(help="Draw a heat map to this .png, .svg or .pdf.")] = None,
    as_json: JsonFlag = False,
) -> None:
    """Show how strongly the numeric columns move together."""
    from slopewise.api.correlate import correlations
    from slopewise.api.pictures import picture_format, save_figure

    if plot:
        picture_format(plot)
    lines = [line for each in columns or () for line in each.splitlines()]
    names = [name for row in csv.reader(lines, skipinitialspace=True) for name in row if name]
    result = correlations(data, names if columns else None, method, target, level)
    if plot:
        save_figure(result.plot(), plot)
    show(result, as_json)
