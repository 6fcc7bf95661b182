"""`slopewise fit`."""

from typing import Annotated, Any

import typer

import slopewise as sw
from slopewise.cli.options import Cluster, Formula, Level, Weights
from slopewise.cli.printing import JsonFlag, print_json
from slopewise.cli.reading import reads_files

EXAMPLES = """\b
Examples:
  slopewise fit "mass ~ flipper + species" penguins.csv
  slopewise fit "log(price) ~ . - id" "sales/*.parquet" --cov HC3 --save model.json
  cat data.csv | slopewise fit "y ~ poly(x, 3)" - --json
"""


@reads_files
def command(
    formula: Formula,
    data: Any,
    weights: Weights = None,
    cov: Annotated[str, typer.Option(help="classical, or HC0 to HC3 for unequal variance.")] = "classical",
    cluster: Cluster = None,
    level: Level = 0.95,
    save: Annotated[str | None, typer.Option(metavar="FILE", help="Save the model for `predict`.")] = None,
    as_json: JsonFlag = False,
) -> None:
    """Fit a linear model by least squares."""
    from slopewise.present.document import as_text

    model = sw.fit(formula, data, weights=weights, cov=cov, cluster=cluster)
    if save:
        model.save(save)
    if as_json:
        print_json(model.to_dict(level))
    else:
        print(as_text(model._document(level)))
