"""`slopewise correlate`."""

import csv
from typing import Any

import click

import slopewise as sw
from slopewise.cli import options
from slopewise.cli.printing import show
from slopewise.cli.reading import reads_files

EXAMPLES = """\b
Examples:
  slopewise correlate penguins.csv --plot matrix.png
  slopewise correlate penguins.csv --target body_mass_g --method spearman
  slopewise correlate wine.csv --columns "pH,density,fixed acidity" --method partial
"""


@click.command("correlate", epilog=EXAMPLES)
@options.files
@click.option("--target", metavar="COLUMN", help="Rank the others against this one.")
@click.option("--columns", multiple=True, metavar="A,B,...", help='Only these. "Quote" a name with a comma.')
@click.option(
    "--method", metavar="KIND", help="pearson (default), spearman (ranks) or partial (given the rest)."
)
@options.level
@options.plot("a heat map")
@options.as_json
@reads_files
def command(columns: tuple[str, ...], plot: str | None, as_json: bool, **keywords: Any) -> None:
    """Show how strongly the numeric columns move together."""
    lines = [line for each in columns for line in each.splitlines()]
    names = [name for row in csv.reader(lines, skipinitialspace=True) for name in row if name]
    show(sw.correlations(columns=names if columns else None, **options.given(keywords)), as_json, plot)
