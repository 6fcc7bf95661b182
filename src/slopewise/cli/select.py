"""`slopewise select`."""

from typing import Any

import click

import slopewise as sw
from slopewise.cli import options
from slopewise.cli.printing import show
from slopewise.cli.reading import reads_files

EXAMPLES = """\b
Examples:
  slopewise select "body_mass_g ~ ." penguins.csv
  slopewise select "y ~ (a + b + g)^2" data.csv --keep g --folds 10 --plot subsets.png
  slopewise select "y ~ . - id" "parts/*.parquet" --criterion cv --save model.json
"""


@click.command("select", epilog=EXAMPLES)
@options.formula
@options.files
@click.option("--criterion", metavar="KIND", help="bic (default), aic, or cv for cross-validation.")
@click.option("--keep", multiple=True, metavar="TERM", help="A term that every subset holds; repeatable.")
@options.weights
@click.option("--max-size", type=int, metavar="N", help="The most terms in a subset.")
@click.option(
    "--folds", type=int, metavar="N", help="Repeat the search in folds, for its error and stability."
)
@options.rule
@options.seed
@click.option("--budget", type=float, metavar="SECONDS", help="About how long to look for a proof.")
@options.save
@options.plot("the search")
@options.as_json
@reads_files
def command(save: str | None, plot: str | None, as_json: bool, **keywords: Any) -> None:
    """Find the best subset of a formula's terms."""
    selection = sw.select(**options.given(keywords))
    if save:
        selection.model.save(save)
    show(selection, as_json, plot)
