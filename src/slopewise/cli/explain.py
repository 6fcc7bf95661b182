"""`slopewise explain`."""

from pathlib import Path
from typing import Annotated, Any

import typer

from slopewise.cli.options import Cluster, Formula, Level, Weights
from slopewise.cli.printing import JsonFlag, show
from slopewise.cli.reading import reads_files

EXAMPLES = """\b
Examples:
  slopewise explain "mass ~ ." penguins.csv
  slopewise explain "quality ~ . - id" wine.csv --plot shares.png
  slopewise explain "score ~ hours * method" pupils.csv --cluster school --json
"""


@reads_files
def command(
    formula: Formula,
    data: Any,
    weights: Weights = None,
    cluster: Cluster = None,
    small: Annotated[
        float, typer.Option(help="A partial correlation under this is too small to matter.")
    ] = 0.1,
    level: Level = 0.95,
    plot: Annotated[Path | None, typer.Option(help="Draw the shares to this .png, .svg or .pdf.")] = None,
    as_json: JsonFlag = False,
) -> None:
    """Say which predictors matter, which are redundant and which are unrelated."""
    from slopewise.api.explain import explain
    from slopewise.api.pictures import picture_format, save_figure

    if plot:
        picture_format(plot)
    result = explain(formula, data, weights=weights, cluster=cluster, small=small, level=level)
    if plot:
        save_figure(result.plot(), plot)
    show(result, as_json)
