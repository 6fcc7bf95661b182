import json

import numpy as np
import pytest

import slopewise as sw
from slopewise.present.figures import rendered

PARABOLA = ("minimize", "x^2/2 - 2x", "--start", "-4")


def test_the_command_prints_the_derivative_and_the_steps(cli):
    done = cli(*PARABOLA, "--rate", "1.5", "--tol", "0.01")
    rows = [line.split() for line in done.stdout.splitlines()]
    assert (done.returncode, done.stderr) == (0, "")
    assert ["df/dx", "=", "x", "-", "2"] in rows
    assert ["step", "x", "f", "gradient", "rate"] in rows
    assert ["2", "0.5", "-0.875", "-1.5", "1.5"] in rows


def test_comparing_rates_draws_a_picture_and_fails_if_one_does(cli, tmp_path):
    done = cli(*PARABOLA, "--rate", "0.5,1.5,2.1", "--json", "--plot", tmp_path / "rates.png")
    assert done.returncode == 1
    assert [run["regime"] for run in json.loads(done.stdout)["runs"]] == [
        "monotone",
        "oscillating",
        "diverging",
    ]
    assert (tmp_path / "rates.png").read_bytes().startswith(b"\x89PNG")


def test_a_function_may_start_with_a_minus(cli):
    done = cli("minimize", "-x exp(-x) + cosh(y)", "--start", "y=-2, x=0", "--json")
    assert json.loads(done.stdout)["x"] == pytest.approx([1, 0], abs=1e-6)


@pytest.mark.parametrize(
    ("extra", "cause"),
    [(["--start", "x=1,x=2"], "once"), (["--rate", "fast"], "'fast'"), (["--plot", "a.txt"], "format")],
)
def test_bad_options_exit_2(cli, extra, cause):
    done = cli(*PARABOLA, *extra)
    assert (done.returncode, done.stdout) == (2, "")
    assert cause in done.stderr


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    ("f", "start", "options"),
    [
        ("`$a`^2 + 10 `$b`^2", [3, 1], {}),
        ("x - log(x)", 9, {}),
        ("x^2", 0, {}),
        ("x", 0, {}),
        ("x^4 + y^4", [2, 1], {"rate": 1}),
    ],
)
def test_the_picture_holds_the_steps(f, start, options):
    run = sw.minimize(f, start, **options)
    figure = run.plot()
    first = run.iterates.reshape(run.steps + 1, -1)[:, 0]
    assert any(np.array_equal(line.get_xdata(), first) for line in figure.axes[0].lines)
    assert rendered(figure, "png")


def test_many_variables_get_the_loss_and_the_gradient():
    figure = sw.minimize(lambda x: np.cosh(x).sum(), [1, 2, 3]).plot()
    assert [axes.get_ylabel() for axes in figure.axes] == ["f above its lowest value", "size of the gradient"]
