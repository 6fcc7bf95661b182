import subprocess
import sys
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=40,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def penguins():
    return Path(__file__).parent.parent / "examples" / "penguins.csv"


@pytest.fixture(scope="session")
def cli():
    """Runs the installed command, and returns the finished process."""

    def run(*arguments, stdin=None, **options):
        command = [Path(sys.executable).with_name("slopewise"), *map(str, arguments)]
        return subprocess.run(command, input=stdin, capture_output=True, encoding="utf-8", **options)

    return run
