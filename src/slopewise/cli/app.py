"""The `slopewise` command: its subcommands, and how a run ends."""

import gc
import io
import os
import signal
import sys
import warnings
from importlib import import_module
from typing import Annotated

import typer

from slopewise import __version__
from slopewise.cli.paths import checking_paths
from slopewise.errors import SlopewiseError

COMMANDS = ("fit", "predict", "correlate", "explain", "select", "report", "minimize")
EXAMPLES = """\b
Examples:
  slopewise fit "mass ~ flipper + species" penguins.csv --save model.json
  slopewise predict model.json new.csv -o predictions.csv
  slopewise explain "mass ~ ." penguins.csv
  slopewise minimize "x^2/2 - 2x" --start -4 --rate 1.5 --tol 0.01
"""


def _print_version(asked: bool) -> None:
    if asked:
        print(f"slopewise {__version__}")
        raise typer.Exit


def _root(
    version: Annotated[
        bool, typer.Option("--version", help="Print the version.", callback=_print_version, is_eager=True)
    ] = False,
) -> None:
    """Linear regression and gradient descent: exact, fast and plainly explained."""


def build_app() -> typer.Typer:
    app = typer.Typer(
        add_completion=False,
        no_args_is_help=True,
        pretty_exceptions_enable=False,
        rich_markup_mode=None,  # Users' text appears in usage errors, and must not be read as markup.
        context_settings={"help_option_names": ["-h", "--help"]},
    )
    app.callback(epilog=EXAMPLES)(_root)
    for name in COMMANDS:
        module = import_module(f"slopewise.cli.{name}")
        app.command(name, epilog=module.EXAMPLES, cls=getattr(module, "Command", None))(
            checking_paths(module.command)
        )
    return app


def _show_warning(message: Warning | str, *_: object, **__: object) -> None:
    print(f"warning: {message}", file=sys.stderr)


def main() -> None:
    # Short runs spend a quarter of their time in the collector, walking modules that never die.
    gc.set_threshold(200_000)
    os.environ.setdefault("OPENBLAS_THREAD_TIMEOUT", "4")  # Idle BLAS threads sleep rather than spin.
    sys.stdout = sys.stdout or open(os.devnull, "w")  # noqa: SIM115 (there is none if it was closed)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    warnings.showwarning = _show_warning
    # An exception, unlike the default action, unwinds through the code that removes temporary files.
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    try:
        try:
            build_app()()
        finally:
            gc.freeze()
            sys.stdout.flush()
    except SlopewiseError as error:
        print(f"error: {error}", file=sys.stderr)
        sys.exit(2)
    except KeyboardInterrupt:
        sys.exit(130)
    except OSError as error:  # Files have refusals of their own, so this is standard output.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        if isinstance(error, BrokenPipeError):
            sys.exit(141)
        print(f"error: Cannot write the output: {error.strerror or error}.", file=sys.stderr)
        sys.exit(2)
