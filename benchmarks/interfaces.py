"""One table in each form that users hand over, and whole commands as users run them."""

import json
import os
import subprocess
import sys
import tempfile
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, partial
from importlib.resources import files
from pathlib import Path
from typing import Any

import floors
import polars as pl
from harness import Floor

EVERY_FORM = ("arrays", "pandas", "Polars", "CSV", "Parquet")
# A small process in between, since a child's peak starts from the size of the process that forked it.
PEAK = """
import resource, subprocess, sys
subprocess.run(sys.argv[1:], check=True, stdout=subprocess.DEVNULL)
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss * (1 if sys.platform == "darwin" else 1024))
"""


@dataclass
class Form:
    """Slopewise gets `data`. A peer gets the table in memory as it likes best, and a file through Polars."""

    name: str
    data: Any
    polars: Callable[[], pl.DataFrame]
    pandas: Callable[[], Any]
    numpy: Callable[..., Any]  # Of the named columns.

    def floor(self, names=None, outputs=0):
        """Parsing the named columns of a file, or reading those of a table that are numbers."""
        if isinstance(self.data, Path):
            return Floor("parser", partial(self.polars, columns=names) if names else self.polars)
        table = self.polars().select(names or pl.all())
        return floors.memory(*(each.to_numpy() for each in table if each.dtype.is_numeric()), outputs=outputs)


def forms(table, wanted=EVERY_FORM):
    """The Polars `table` in each wanted form. The files last as long as the generator."""
    pandas = cache(table.to_pandas)
    in_memory = {
        "arrays": lambda: {column.name: column.to_numpy() for column in table},
        "pandas": pandas,
        "Polars": lambda: table,
    }
    numpy = cache(lambda *names: table.select(names).to_numpy())
    with tempfile.TemporaryDirectory() as folder:
        for name in wanted:
            if name in in_memory:
                yield Form(name, in_memory[name](), lambda: table, pandas, numpy)
                continue
            path = Path(folder, f"table.{name.lower()}")
            table.write_csv(path) if name == "CSV" else table.write_parquet(path)
            yield file_form(name, path)


def file_form(name, path, **options):
    read = partial(pl.read_csv if path.suffix == ".csv" else pl.read_parquet, path, **options)
    return Form(name, path, read, lambda: read().to_pandas(), lambda *names: read(columns=names).to_numpy())


def real_file(name):
    """The form of a public CSV that statsmodels ships: "randhie" (20,190 rows), "fair" or "star98" (303)."""
    path = Path(str(files(f"statsmodels.datasets.{name}") / f"{name}.csv"))
    # Polars guesses types from the first rows, and fails on randhie's late fractions, so it is told them.
    return file_form(f"{name}.csv", path, schema=pl.read_csv(path, infer_schema_length=None).schema)


def our_command(*arguments):
    return [Path(sys.executable).with_name("slopewise"), *arguments]


def python_command(script, *arguments):
    return [sys.executable, "-c", script, *arguments]


def printed(command):
    # An installed package has its bytecode cached, as the peers do.
    return subprocess.check_output(command, env=os.environ | {"PYTHONDONTWRITEBYTECODE": ""})


def printed_json(command):
    return json.loads(printed(command))


def start_up(path):
    """A process that imports the libraries that we stand on, and parses a file."""
    read = (
        "read_csv(sys.argv[1], ignore_errors=True)" if path.suffix == ".csv" else "read_parquet(sys.argv[1])"
    )
    script = f"import sys, click, numpy, scipy.special, polars; polars.{read}"
    return Floor("imports and parser", partial(printed, python_command(script, path)))


def peak_memory(command):
    return f"{printed_json(python_command(PEAK, *command)) / 1e6:,.0f} MB"
