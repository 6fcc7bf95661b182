"""The `slopewise` command: its subcommands, and how a run ends."""

import gc
import io
import os
import signal
import sys
import warnings

import click

from slopewise import __version__
from slopewise.cli import correlate, explain, fit, minimize, predict, report, select
from slopewise.errors import SlopewiseError

EXAMPLES = """\b
Examples:
  slopewise fit "mass ~ flipper + species" penguins.csv --save model.json
  slopewise predict model.json new.csv -o predictions.csv
  slopewise explain "mass ~ ." penguins.csv
  slopewise minimize "x^2/2 - 2x" --start -4 --rate 1.5 --tol 0.01
"""


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(self.commands)  # In the order of use, not of the alphabet.


@click.group(
    cls=_Commands,
    commands=[each.command for each in (fit, predict, correlate, explain, select, report, minimize)],
    epilog=EXAMPLES,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110},
)
@click.version_option(__version__, message="slopewise %(version)s", help="Print the version.")
def app() -> None:
    """Linear regression and gradient descent: exact, fast and plainly explained."""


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
            # Click's own main would exit 1 on Ctrl-C and on a closed pipe.
            with app.make_context("slopewise", sys.argv[1:]) as context:
                app.invoke(context)
        finally:
            gc.freeze()
            sys.stdout.flush()
    except click.exceptions.Exit as end:
        sys.exit(end.exit_code)
    except click.ClickException as error:
        error.show()
        sys.exit(2)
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
