"""`slopewise report`."""

import sys
from typing import Annotated, Any

import typer

from slopewise.cli.options import Cluster, Formula, Level, Weights
from slopewise.cli.printing import JsonFlag, show
from slopewise.cli.reading import reads_files
from slopewise.errors import SlopewiseError, printable

EXAMPLES = """\b
Examples:
  slopewise report "mass ~ flipper + species" penguins.csv -o report.html
  slopewise report "log(price) ~ . - id" "sales/*.parquet" --cov HC3 --title "Prices" -o prices.html
"""


@reads_files
def command(
    formula: Formula,
    data: Any,
    output: Annotated[
        str, typer.Option("--output", "-o", metavar="FILE", help="The page to write; - is standard output.")
    ],
    weights: Weights = None,
    cov: Annotated[str, typer.Option(help="classical, or HC0 to HC3 for unequal variance.")] = "classical",
    cluster: Cluster = None,
    level: Level = 0.95,
    title: Annotated[str | None, typer.Option(help="The page's heading.")] = None,
    as_json: JsonFlag = False,
) -> None:
    """Write one HTML page of findings, coefficients, checks and plots."""
    from slopewise.api.report import report

    path = None if output == "-" else output
    if path is None and as_json:
        raise SlopewiseError("The page and the JSON cannot share standard output. Give -o a file.")
    result = report(formula, data, path, weights=weights, cov=cov, cluster=cluster, level=level, title=title)
    if path is None:
        sys.stdout.buffer.write(result.html.encode())
    else:
        show(result, as_json)
        print(f"Wrote {printable(path)}", file=sys.stderr)
