"""`slopewise minimize`: descend a typed function, and show the steps."""

import re
import sys
from itertools import pairwise
from typing import Any

import click

import slopewise as sw
from slopewise.cli import options
from slopewise.cli.paths import check_paths
from slopewise.cli.printing import show
from slopewise.errors import SlopewiseError, quoted

MOST_RATES = 8
EXAMPLES = """\b
Examples:
  slopewise minimize "x^2/2 - 2x" --start -4 --rate 1.5 --tol 0.01
  slopewise minimize "x^2/2 - 2x" --start -4 --rate 0.5,1.5,2.1 --plot rates.png
  slopewise minimize "(1-x)^2 + 100(y-x^2)^2" --start x=-1.2,y=1
"""


class _Command(click.Command):
    """Takes a function with a leading minus, such as "-x exp(-x)", as text and not as options."""

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        shielded = [
            f" {word}" if re.match("-(?!-|h$)", word) and before != "--plot" else word
            for before, word in pairwise(["", *args])
        ]
        return super().parse_args(ctx, shielded)


@click.command("minimize", cls=_Command, epilog=EXAMPLES)
@click.argument("function", help="Such as 'x^2/2 - 2x'.")
@click.option("--start", required=True, metavar="POINT", help="Where to start: -4, or x=-1.2,y=1.")
@click.option("--rate", metavar="RATES", help="The rate, or several to compare: 0.5,1.5,2.1.")
@click.option(
    "--method",
    metavar="KIND",
    help="fixed, momentum, adam, adaptive or lbfgs (default: fixed with a rate, else lbfgs).",
)
@click.option("--tol", type=float, metavar="X", help="Stop once the gradient is this small.")
@click.option("--max-steps", type=int, metavar="N", help="Give up after so many steps (default 100000).")
@options.plot("the steps")
@options.as_json
def command(
    function: str, start: str, rate: str | None, plot: str | None, as_json: bool, **keywords: Any
) -> None:
    """Minimise a function by gradient descent. Exits 1 if a run does not converge."""
    from slopewise.api.pictures import save_figure
    from slopewise.api.run import Comparison

    check_paths({"plot": plot})
    x0 = _start(start)
    rates = [None] if rate is None else [_number("--rate", piece) for piece in rate.split(",")]
    if len(rates) > MOST_RATES:
        raise SlopewiseError(f"--rate lists {len(rates)} rates. Compare at most {MOST_RATES} at a time.")
    runs = [sw.minimize(function.strip(), x0, rate=each, **options.given(keywords)) for each in rates]
    show(runs[0] if len(runs) == 1 else Comparison(runs), as_json)
    if plot:
        save_figure(runs[0].plot(*runs[1:]), plot)
    if not all(run.converged for run in runs):
        sys.exit(1)


def _number(option: str, text: str) -> float:
    try:
        return float(text.replace("−", "-"))
    except ValueError:
        raise SlopewiseError(f"{option} has {quoted(text)} where a number such as 1.5 belongs.") from None


def _start(text: str) -> list[float] | dict[str, float]:
    pieces = [piece.rpartition("=") for piece in text.strip().strip("()[]").split(",")]
    values = [_number("--start", value) for _, _, value in pieces]
    names = [name.strip().strip("`") for name, _, _ in pieces]
    if not any(names):
        return values
    if not all(names) or len(set(names)) < len(names):
        raise SlopewiseError("--start must name each variable once, as in x=-1.2,y=1, or name none.")
    return dict(zip(names, values, strict=True))
