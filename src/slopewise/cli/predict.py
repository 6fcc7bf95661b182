"""`slopewise predict`."""

import sys
from contextlib import nullcontext
from typing import Any

import click

from slopewise.cli import options
from slopewise.cli.reading import reads_files
from slopewise.errors import SlopewiseError, printable, quoted

EXAMPLES = """\b
Examples:
  slopewise predict model.json new.csv
  slopewise predict model.json new.parquet --kind confidence --level 0.9 -o out.parquet
  cat held_out.csv | slopewise predict model.json - --json
"""


@click.command("predict", epilog=EXAMPLES)
@click.argument("model_file", metavar="MODEL", help="A model saved by `fit --save`.")
@options.files
@click.option("--output", "-o", metavar="FILE", help="Write here, in the extension's format.")
@options.level
@click.option("--kind", default="prediction", metavar="KIND", help="prediction (default) or confidence.")
@options.weights
@options.as_json
@reads_files
def command(
    model_file: str,
    data: Any,
    output: str | None,
    level: float,
    kind: str,
    weights: str | None,
    as_json: bool,
) -> None:
    """Predict every row of a file, keeping its columns and order.

    If the file has the response, the predictions' scores go to standard error.
    """
    from slopewise.api.load import load
    from slopewise.api.output import replacing
    from slopewise.api.scorer import Scorer
    from slopewise.cli.json_rows import write_json
    from slopewise.sources.writing import write_tables

    extension = (output or "").lower().rpartition("/")[2].partition(".")[2]
    names_json = extension.rpartition(".")[2] == "json"
    if as_json and extension and not names_json:
        raise SlopewiseError(f"--json cannot write {quoted(output, 200)}. End it in .json, or drop --json.")
    model = load(model_file)
    scorer = Scorer(getattr(model, "_design", None), level, kind.casefold() == "prediction")
    with (
        model._new_rows(data) as source,
        replacing(output) if output else nullcontext(sys.stdout.buffer) as file,
    ):
        tables = scorer.watching(source, lambda rows: model._beside_input(rows, level, kind, weights))
        if as_json or names_json:
            write_json(tables, file)
        else:
            write_tables(tables, file, output)
        file.flush()
        notes = source.notes()
    for note in notes:
        print(f"note: {printable(note)}", file=sys.stderr)
    if scorer.score:
        print(scorer.score, file=sys.stderr)
