import math
import pickle
import subprocess
import sys

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import slopewise as sw
from slopewise.descent import record

PARABOLA = "x^2/2 - 2x"
ROSENBROCK = "(1-x)^2 + 100(y-x^2)^2"
METHODS = ["fixed", "momentum", "adam", "adaptive", "lbfgs"]


def test_textbook_example():
    run = sw.minimize(PARABOLA, -4, rate=1.5, tol=0.01)
    assert run.iterates.tolist() == [2 - 6 * (-0.5) ** k for k in range(11)]
    assert (run.steps, run.x, run.converged, run.method) == (10, 1.994140625, True, "fixed")
    assert run.derivatives == {"x": "x - 2"}
    assert "1/L = 1, oscillating up to 2/L = 2" in run.message


@given(st.floats(-6, 6), st.sampled_from([0.3, 0.9, 1.1, 1.9, 2.05, 30]), st.floats(1, 100))
def test_the_regime_follows_the_rate_times_the_curvature(exponent, product, start):
    curvature = 10.0**exponent
    run = sw.minimize(lambda x: curvature * x**2 / 2, start, lambda x: curvature * x, product / curvature)
    assert run.regime == ("monotone" if product < 1 else "oscillating" if product < 2 else "diverging")
    assert run.converged == (product < 2)
    assert run.curvature == pytest.approx(curvature, rel=1e-4)


@pytest.mark.parametrize(
    ("f", "start", "rate", "regime", "status"),
    [
        (PARABOLA, -4, 2, "cycling", "cycled"),
        ("sqrt(1 + x^2)", 0.1, 3, "cycling", "cycled"),
        ("x^4", 2, 1, "diverging", "diverged"),
        ("x - log(x)", 5, 10, "diverging", "left_domain"),
        ("x^2 + 10y^2", [10, 1], 0.07, "oscillating", "converged"),
        ("x^2 + 10y^2", [10, 0], 0.07, "monotone", "converged"),
        ("x^2 + 10y^2", [10, 0.001], 0.11, "diverging", "diverged"),
        ("x^2 - y^2", [1, 0], 0.1, "monotone", "saddle"),
        (PARABOLA, -4, 1e-20, "monotone", "stalled"),
    ],
)
def test_fixed_rates_end_early_and_say_why(f, start, rate, regime, status):
    run = sw.minimize(f, start, rate=rate)
    assert (run.regime, run.status) == (regime, status)
    assert run.steps < 200
    assert np.isfinite(run.history.value).all()


@pytest.mark.parametrize("method", METHODS)
def test_every_method_finds_its_own_rate(method):
    run = sw.minimize("(x - 1)^2 + 5(y + 2)^2 + x y", {"y": 3, "x": 0}, method=method)
    assert run.converged
    assert run.x == pytest.approx(np.linalg.solve([[2, 1], [1, 10]], [2, -20]), rel=1e-5)


def test_momentum_and_adam_take_their_textbook_steps():
    heavy = sw.minimize("x^2", 1, method="momentum", rate=0.1, max_steps=2)
    assert heavy.iterates == pytest.approx([1, 0.8, 0.8 - 0.1 * (0.9 * 2 + 1.6)])
    adam = sw.minimize("x^2", 1, method="adam", rate=0.1, max_steps=2)
    mean, square = (0.09 * 2 + 0.1 * 1.8) / 0.19, (0.000999 * 4 + 0.001 * 1.8**2) / 0.001999
    assert adam.iterates == pytest.approx([1, 0.9, 0.9 - 0.1 * mean / math.sqrt(square)])
    assert adam.status == "max_steps"


@pytest.mark.parametrize("method", ["adaptive", "lbfgs"])
@pytest.mark.parametrize("rate", [1e-15, 50, 1e30])
def test_guarded_methods_recover_from_any_first_rate(method, rate):
    run = sw.minimize("cosh(x - 2)", -4, rate=rate, method=method)
    assert run.converged
    assert run.x == pytest.approx(2)
    assert run.history.value.max() == run.history.value[0]


def test_f_sees_the_starts_shape_and_may_spoil_its_argument():
    target, buffer = np.arange(6.0).reshape(2, 3), np.empty((2, 3))

    def f(x):
        x -= target
        return np.cosh(x).sum()

    start = np.zeros((2, 3))
    run = sw.minimize(f, start, lambda x: np.sinh(x - target, out=buffer))
    assert run.x == pytest.approx(target, abs=1e-5)
    assert run.iterates.shape == (run.steps + 1, 2, 3)
    assert not start.any()


def test_a_function_may_raise_outside_its_domain_but_its_bugs_surface():
    assert sw.minimize(lambda x: x - math.log(x), 50).x == pytest.approx(1)
    with pytest.raises(ValueError, match="invalid literal"):
        sw.minimize(lambda x: int("x"), 1)


def test_value_and_gradient_may_come_together():
    assert sw.minimize(lambda x: (math.cosh(x - 3), math.sinh(x - 3)), 0, grad=True).x == pytest.approx(3)


def test_the_callback_hears_each_step_and_may_stop_the_run():
    heard = []
    run = sw.minimize(PARABOLA, -4, rate=1.5, callback=lambda step: heard.append(step) or step.step == 2)
    assert heard == [(1, 5, 2.5, 3, 1.5), (2, 0.5, -0.875, -1.5, 1.5)]
    assert (run.status, run.converged) == ("stopped", False)


def test_history_is_bounded_and_keeps_both_ends(monkeypatch):
    monkeypatch.setattr(record, "MOST_ROWS", 200)
    run = sw.minimize("x", 0, rate=1, max_steps=3000)
    assert len(run.iterates) <= 200
    assert run.iterates.tolist() == (-run.iterate_steps).tolist() == run.history.value.tolist()
    assert (run.iterate_steps[1], run.steps) == (1, 3000)
    assert np.diff(run.iterate_steps).max() <= 64
    assert "3000  -3000" in str(run)


def test_a_large_problem_keeps_few_points_but_every_loss():
    weights = np.linspace(1, 30, 50_000)
    run = sw.minimize(lambda x: weights @ (x - 1) ** 2, np.zeros(50_000), lambda x: 2 * weights * (x - 1))
    assert run.converged
    assert np.abs(run.x - 1).max() < 1e-5
    assert len(run.iterates) <= 20 < len(run.history.value) == run.steps + 1
    assert max(map(len, str(run).splitlines())) <= 80


@pytest.mark.parametrize(
    ("arguments", "options", "cause"),
    [
        ((lambda x: math.inf, 1), {}, "infinite at the start"),
        ((lambda x: x @ x, [1, 2], lambda x: x[:1]), {}, r"shape \(1,\)"),
        ((lambda x: x @ x, [1, 2], lambda x: None), {}, "real numbers"),
        ((lambda x: x, [1, 2]), {}, "returned 2 numbers"),
        ((lambda x: None, 1), {}, "returned NoneType"),
        ((lambda x: (1, 2), 1), {}, "grad=True"),
        ((abs, [1, math.nan]), {}, "Number 2 of the start"),
        ((abs, []), {}, "empty"),
        ((abs, "1"), {}, "must be a number"),
        ((abs, [[1], [1, 2]]), {}, "must be a number"),
        ((abs, {"x": 1}), {}, "needs f as text"),
        ((3, 1), {}, "must be a function"),
        ((PARABOLA, 1, 0.5), {}, "rate="),
        *(((PARABOLA, 1), {"rate": rate}, "positive") for rate in (0, -1, math.nan, math.inf, "1")),
        ((PARABOLA, 1), {"tol": -1}, "positive"),
        ((PARABOLA, 1), {"max_steps": 1.5}, "whole number"),
        ((PARABOLA, 1), {"method": "newton"}, "lbfgs"),
    ],
)
def test_refusals(arguments, options, cause):
    with pytest.raises(sw.SlopewiseError, match=cause):
        sw.minimize(*arguments, **options)


def test_a_run_survives_pickling():
    typed = pickle.loads(pickle.dumps(sw.minimize(ROSENBROCK, [-1.2, 1])))
    assert typed.x == pytest.approx([1, 1])
    assert "df/dy" in str(typed)
    assert pickle.loads(pickle.dumps(sw.minimize(lambda x: (x - 1) ** 2, 0))).x == pytest.approx(1)


def test_minimising_loads_nothing_heavy():
    heavy = "{'sympy', 'matplotlib', 'numba', 'pandas', 'polars', 'scipy'}"
    code = f"import sys, slopewise; slopewise.minimize('x^2', 1); print({heavy} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"


def test_a_cycle_is_explained_by_the_bend_that_it_straddles():
    run = sw.minimize("sin(x)", 1, rate=2.5)
    assert run.regime == "cycling"
    assert run.curvature == pytest.approx(1, rel=1e-3)


def test_falling_to_overflow_is_unbounded():
    assert sw.minimize("x^3", 1, method="momentum").status == "unbounded"


@pytest.mark.parametrize("title", ["f(x) = ", "y=", "cost(x, y) ="])
def test_a_title_is_ignored(title):
    assert sw.minimize(f"{title}x^2 - 2x", 0).x == pytest.approx(1)


@pytest.mark.parametrize("equation", ["x = cos(x)", "sin(x) = x/2"])
def test_an_equation_is_not_taken_for_a_title(equation):
    with pytest.raises(sw.SlopewiseError, match="'='"):
        sw.minimize(equation, 0)
