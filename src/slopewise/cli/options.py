"""Arguments that mean the same in every command."""

from typing import Annotated

import typer

Formula = Annotated[
    str, typer.Argument(metavar="FORMULA", help='Such as "y ~ x + group", or "y ~ ." for all.')
]
Weights = Annotated[str | None, typer.Option(metavar="COLUMN", help="Precision weights.")]
Cluster = Annotated[str | None, typer.Option(metavar="COLUMN", help="Groups whose errors may be correlated.")]
Level = Annotated[float, typer.Option(help="The level of the intervals.")]
