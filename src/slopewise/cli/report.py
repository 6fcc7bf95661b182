"""`slopewise report`."""

import sys
from typing import Any

import click

import slopewise as sw
from slopewise.cli import options
from slopewise.cli.printing import show
from slopewise.cli.reading import reads_files
from slopewise.errors import SlopewiseError, printable

EXAMPLES = """\b
Examples:
  slopewise report "mass ~ flipper + species" penguins.csv -o report.html
  slopewise report "log(price) ~ . - id" "sales/*.parquet" --cov HC3 --title "Prices" -o prices.html
"""


@click.command("report", epilog=EXAMPLES)
@options.formula
@options.files
@click.option("--output", "-o", required=True, metavar="FILE", help="The page; - is standard output.")
@options.weights
@options.cov
@options.cluster
@options.level
@click.option("--title", help="The page's heading.")
@options.as_json
@reads_files
def command(output: str, as_json: bool, **keywords: Any) -> None:
    """Write one HTML page of findings, estimates, checks and plots."""
    path = None if output == "-" else output
    if path is None and as_json:
        raise SlopewiseError("The page and the JSON cannot share standard output. Give -o a file.")
    result = sw.report(path=path, **options.given(keywords))
    if path is None:
        sys.stdout.buffer.write(result.html.encode())
    else:
        show(result, as_json)
        print(f"Wrote {printable(path)}", file=sys.stderr)
