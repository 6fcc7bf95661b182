"""`slopewise select`."""

from typing import Annotated, Any

import typer

import slopewise as sw
from slopewise.api.pictures import picture_format, save_figure
from slopewise.cli.options import Formula, Weights
from slopewise.cli.printing import JsonFlag, show
from slopewise.cli.reading import reads_files

EXAMPLES = """\b
Examples:
  slopewise select "body_mass_g ~ ." penguins.csv
  slopewise select "y ~ (a + b + g)^2" data.csv --keep g --folds 10 --plot subsets.png
  slopewise select "y ~ . - id" "parts/*.parquet" --criterion cv --save model.json
"""


@reads_files
def command(
    formula: Formula,
    data: Any,
    criterion: Annotated[str, typer.Option(help="bic, aic, or cv for cross-validation.")] = "bic",
    keep: Annotated[
        list[str] | None,
        typer.Option(metavar="TERM", help="A term that every subset holds. Repeat for more."),
    ] = None,
    weights: Weights = None,
    max_size: Annotated[int | None, typer.Option(metavar="N", help="The most terms in a subset.")] = None,
    folds: Annotated[
        int | None, typer.Option(metavar="N", help="Repeat the search in folds, for its error and stability.")
    ] = None,
    rule: Annotated[
        str, typer.Option(help="With cv: min, or 1se for the fewest terms that come close.")
    ] = "min",
    seed: Annotated[int, typer.Option(help="Deals the rows into folds.")] = 0,
    budget: Annotated[
        float | None, typer.Option(metavar="SECONDS", help="About how long to look for a proof.")
    ] = None,
    save: Annotated[
        str | None, typer.Option(metavar="FILE", help="Save the chosen model for `predict`.")
    ] = None,
    plot: Annotated[
        str | None, typer.Option(metavar="FILE", help="Draw the search, as PNG, SVG or PDF.")
    ] = None,
    as_json: JsonFlag = False,
) -> None:
    """Find the best subset of a formula's terms."""
    if plot:
        picture_format(plot)
    selection = sw.select(
        formula,
        data,
        criterion,
        keep=keep,
        weights=weights,
        max_size=max_size,
        folds=folds,
        rule=rule,
        seed=seed,
        budget=budget,
    )
    if save:
        selection.model.save(save)
    if plot:
        save_figure(selection.plot(), plot)
    show(selection, as_json)
