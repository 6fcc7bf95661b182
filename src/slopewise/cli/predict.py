"""`slopewise predict`."""

import sys
from contextlib import nullcontext
from typing import Annotated, Any

import typer

import slopewise as sw
from slopewise.api.output import replacing
from slopewise.cli.options import Level, Weights
from slopewise.cli.reading import reads_files

EXAMPLES = """\b
Examples:
  slopewise predict model.json new.csv
  slopewise predict model.json new.parquet --kind confidence --level 0.9 -o out.parquet
"""


@reads_files
def command(
    model_file: Annotated[str, typer.Argument(metavar="MODEL", help="A model saved by `fit --save`.")],
    data: Any,
    output: Annotated[str | None, typer.Option("--output", "-o", metavar="FILE")] = None,
    level: Level = 0.95,
    kind: Annotated[
        str, typer.Option(help="prediction (for one row) or confidence (for the mean).")
    ] = "prediction",
    weights: Weights = None,
) -> None:
    """Predict every row of a file, keeping its columns and order."""
    from slopewise.sources.writing import write_tables

    model = sw.load(model_file)
    with (
        model._new_rows(data) as source,
        replacing(output) if output else nullcontext(sys.stdout.buffer) as file,
    ):
        write_tables(model._beside_input(source, level, kind, weights), file, output)
