"""Arguments that mean the same in every command. An option has the name of the library's keyword."""

from collections.abc import Callable
from typing import Any

import click

Command = Callable[..., None]

formula = click.argument("formula", help='Such as "y ~ x + group", or "y ~ ." for all.')
files = click.argument(
    "data", nargs=-1, required=True, metavar="FILE...", help="Data files or patterns; - is standard input."
)
weights = click.option("--weights", metavar="COLUMN", help="Precision weights.")
cov = click.option("--cov", metavar="KIND", help="classical (default), or HC0 to HC3 for unequal variance.")
cluster = click.option("--cluster", metavar="COLUMN", help="Groups whose errors may be correlated.")
level = click.option("--level", default=0.95, metavar="X", help="The level of intervals (default 0.95).")
rule = click.option(
    "--rule", metavar="KIND", help="min (default), or 1se: the simplest with a close CV error."
)
seed = click.option("--seed", type=int, metavar="N", help="For what is drawn at random (default 0).")
save = click.option("--save", metavar="FILE", help="Save the model for `predict`.")
as_json = click.option("--json", "as_json", is_flag=True, help="Print strict JSON, with null for NaN.")


def plot(subject: str) -> Callable[[Command], Command]:
    return click.option("--plot", metavar="FILE", help=f"Draw {subject}, as .png, .svg or .pdf.")


def given(options: dict[str, Any]) -> dict[str, Any]:
    """Without those that were left out, so that the library's defaults apply."""
    return {
        name: list(value) if isinstance(value, tuple) else value
        for name, value in options.items()
        if value is not None and value is not False and value != ()
    }
