"""`slopewise fit`: its options, and which of them go together."""

from typing import Annotated, Any

import typer

from slopewise.cli.options import Cluster, Formula, Level, Weights
from slopewise.cli.printing import JsonFlag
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


def _option(metavar: str, help: str, *names: str) -> Any:
    return typer.Option(*names, metavar=metavar, help=help, show_default=False)


@reads_files
def command(
    formula: Formula,
    data: Any,
    weights: Weights = None,
    cov: Annotated[str | None, _option("KIND", "HC0 to HC3: errors that allow unequal variance.")] = None,
    cluster: Cluster = None,
    level: Level = 0.95,
    anova: Annotated[bool, typer.Option("--anova", help="Add the type II table.")] = False,
    test: Annotated[list[str] | None, _option("TEXT", 'Test restrictions such as "a = b, c = 0".')] = None,
    diagnose: Annotated[bool, typer.Option("--diagnose", help="Check the model's assumptions.")] = False,
    plot: Annotated[str | None, _option("FILE", "Draw the fit, as .png, .svg or .pdf.")] = None,
    save: Annotated[str | None, _option("FILE", "Save the model for `predict`.")] = None,
    output: Annotated[str | None, _option("FILE", "Write the table of estimates.", "--output", "-o")] = None,
    as_json: JsonFlag = False,
    by: Annotated[list[str] | None, _option("COLUMN", "Fit each group apart. May be repeated.")] = None,
    window: Annotated[str | None, _option("SIZE", "Fit moving windows: 250, 30d or expanding.")] = None,
    order: Annotated[str | None, _option("COLUMN", "What orders the rows, for --window.")] = None,
    min_rows: Annotated[int | None, _option("N", "The fewest complete rows that a window needs.")] = None,
    penalty: Annotated[str | None, _option("KIND", "ridge, lasso or elastic-net.")] = None,
    alpha: Annotated[float | None, _option("X", "The penalty's strength; else cross-validated.")] = None,
    l1_ratio: Annotated[float | None, _option("X", "Elastic net's share of lasso; else 0.5.")] = None,
    folds: Annotated[int | None, _option("N", "Folds for choosing alpha; else 10.")] = None,
    rule: Annotated[str | None, _option("KIND", "Choose alpha by min (the default) or 1se.")] = None,
    solver: Annotated[str | None, _option("KIND", "direct (the default), descent or sgd.")] = None,
    rate: Annotated[float | None, _option("X", "A fixed learning rate for descent or sgd.")] = None,
    seed: Annotated[int | None, _option("N", "The seed of sgd's batches, or of the folds.")] = None,
) -> None:
    """Fit a linear model by least squares."""
    options = {name: value for name, value in locals().items() if value is not None and value is not False}
    from slopewise.cli.fitting import run

    run(options.pop("formula"), options.pop("data"), options.pop("level"), options)
