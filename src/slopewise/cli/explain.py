"""`slopewise explain`."""

from typing import Any

import click

import slopewise as sw
from slopewise.cli import options
from slopewise.cli.printing import show
from slopewise.cli.reading import reads_files

EXAMPLES = """\b
Examples:
  slopewise explain "mass ~ ." penguins.csv
  slopewise explain "quality ~ . - id" wine.csv --plot shares.png
  slopewise explain "score ~ hours * method" pupils.csv --cluster school --json
"""


@click.command("explain", epilog=EXAMPLES)
@options.formula
@options.files
@options.weights
@options.cluster
@click.option(
    "--small", type=float, metavar="X", help="Too small a partial correlation to matter (default 0.1)."
)
@options.level
@options.plot("the shares")
@options.as_json
@reads_files
def command(plot: str | None, as_json: bool, **keywords: Any) -> None:
    """Say which predictors matter, are redundant or are unrelated."""
    show(sw.explain(**options.given(keywords)), as_json, plot)
