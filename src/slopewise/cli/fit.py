"""`slopewise fit`: its options."""

from typing import Any

import click

from slopewise.cli import options
from slopewise.cli.reading import reads_files

EXAMPLES = """\b
Examples:
  slopewise fit "mass ~ flipper + species" penguins.csv --diagnose --plot fit.png
  slopewise fit "log(price) ~ . - id" "sales/*.parquet" --cov HC3 --save model.json
  slopewise fit "y ~ ." wide.csv --penalty lasso
  slopewise fit "sales ~ price" sales.csv --by store -o slopes.csv
  slopewise fit "stock ~ market" returns.csv --window 30d --order date
  cat data.csv | slopewise fit "y1 + y2 ~ poly(x, 3)" - --json
"""


@click.command("fit", epilog=EXAMPLES)
@options.formula
@options.files
@options.weights
@options.cov
@options.cluster
@options.level
@click.option("--anova", is_flag=True, help="Add the type II table.")
@click.option("--test", multiple=True, help='Test restrictions such as "a = b, c = 0"; repeatable.')
@click.option("--diagnose", is_flag=True, help="Check the model's assumptions.")
@options.plot("the fit")
@options.save
@click.option("--output", "-o", metavar="FILE", help="Write the table of estimates.")
@options.as_json
@click.option("--by", multiple=True, metavar="COLUMN", help="Fit each group apart; repeatable.")
@click.option("--window", metavar="SIZE", help="Fit moving windows: 250, 30d or expanding.")
@click.option("--order", metavar="COLUMN", help="What orders the rows, for --window.")
@click.option("--min-rows", type=int, metavar="N", help="The fewest complete rows that a window needs.")
@click.option("--penalty", metavar="KIND", help="ridge, lasso or elastic-net.")
@click.option("--alpha", type=float, metavar="X", help="The penalty's strength (default: cross-validated).")
@click.option("--l1-ratio", type=float, metavar="X", help="Elastic net's share of lasso (default 0.5).")
@click.option("--folds", type=int, metavar="N", help="Folds for choosing alpha (default 10).")
@options.rule
@click.option("--solver", metavar="KIND", help="direct (default), descent or sgd.")
@click.option("--rate", type=float, metavar="X", help="A fixed learning rate for descent or sgd.")
@options.seed
@reads_files
def command(formula: str, data: Any, level: float, **others: Any) -> None:
    """Fit a linear model by least squares."""
    from slopewise.cli.fitting import run

    run(formula, data, level, options.given(others))
