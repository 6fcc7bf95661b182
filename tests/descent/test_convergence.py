"""`converged` must mean a minimum, in any units. The oracle is SciPy's Gauss-Newton method."""

from itertools import pairwise

import numpy as np
import pytest
from descent.standard_problems import PROBLEMS
from scipy.optimize import minimize, rosen, rosen_der

import slopewise as sw
from slopewise.descent.points import Point
from slopewise.descent.secants import Pairs, PlanePairs

each_problem = pytest.mark.parametrize("problem", PROBLEMS, ids=lambda problem: problem.name)


def is_minimum(problem, x):
    least = problem.least_near(x)
    return problem.f(x) - least <= 1e-8 * max(1, least)


@each_problem
@pytest.mark.parametrize(("scale", "offset"), [(1, 0), (1e12, 0), (1e-12, 0), (1, -1e6)])
def test_the_default_solves_standard_problems_in_any_units(problem, scale, offset):
    run = sw.minimize(
        lambda x: scale * problem.f(x) + offset, problem.start, lambda x: scale * problem.grad(x)
    )
    assert run.converged
    assert is_minimum(problem, run.x)


@each_problem
def test_differences_solve_them_too(problem):
    run = sw.minimize(problem.f, problem.start)
    assert run.converged
    assert is_minimum(problem, run.x)


@each_problem
def test_a_slow_method_claims_success_only_at_a_minimum(problem):
    run = sw.minimize(problem.f, problem.start, problem.grad, method="adaptive", max_steps=500)
    assert is_minimum(problem, run.x) if run.converged else run.status == "max_steps"


def test_stiff_variables_do_not_hide_slack_ones():
    rng = np.random.default_rng(0)
    mixing = np.linalg.qr(rng.standard_normal((60, 60)))[0] * 10.0 ** rng.choice([-4, 4], 60)
    run = sw.minimize(
        lambda x: 1 + np.sum((mixing @ x - 1) ** 2), np.zeros(60), lambda x: 2 * (mixing @ x - 1) @ mixing
    )
    assert run.converged
    assert run.value == pytest.approx(1, abs=1e-9)


@pytest.mark.parametrize(
    ("f", "start", "status"),
    [
        ("x", 0, "unbounded"),
        ("x^3", 1, "unbounded"),
        ("-log(x)", 1, "unbounded"),
        ("x^2 - y^2", [1, 0], "unbounded"),
        ("(x - y)^2 + x + y", [0, 1], "unbounded"),
        ("x y", [0, 0], "unbounded"),
        ("x^3 - 3x y^2", [0, 0], "unbounded"),
        ("log(1 + exp(-x))", 0, "stalled"),
        ("exp(-x)", 0, "flat"),
        ("1 + 1/x", 1, "flat"),
        ("-exp(-x^2)", 100, "flat"),
        ("sqrt(x)", 1, "stalled"),
    ],
)
def test_no_minimum_is_no_success(f, start, status):
    run = sw.minimize(f, start)
    assert (run.status, run.converged) == (status, False)


@pytest.mark.parametrize(
    ("f", "start", "minimum"),
    [
        ("cos(x)", 0, np.pi),
        ("(x - 1e15)^2", 0, 1e15),
        ("(1e9 x - 1)^4 + (1e9 x - 1)^2", 0, 1e-9),
        ("1e-200 (x - 3)^2", 0, 3),
        ("1e200 (x - 3)^2", 0, 3),
        ("exp(x - 1) + exp(1 - x)", 400, 1),
        ("x log(x)", 3, 1 / np.e),
    ],
)
def test_awkward_minima_are_found(f, start, minimum):
    run = sw.minimize(f, start)
    assert run.converged
    assert abs(run.x) == pytest.approx(minimum, rel=1e-6, abs=0)


@pytest.mark.parametrize(("f", "start"), [("tan(x)", 0), ("1/x", -1)])
def test_a_pole_is_not_taken_for_noise(f, start):
    run = sw.minimize(f, start)
    assert not run.converged
    assert run.value < -1e10


@pytest.mark.parametrize("offset", [0, 1e3])
def test_differences_reach_the_floor_of_a_valley_that_runs_across_the_variables(offset):
    years = np.linspace(1990, 2020, 30)
    y = 0.1 * (years - 2000) ** 2 + np.random.default_rng(0).standard_normal(30)
    least = np.sum((np.polynomial.Polynomial.fit(years, y, 2)(years) - y) ** 2)
    run = sw.minimize(lambda b: np.sum((np.polyval(b, years) - y) ** 2) + offset, np.zeros(3))
    assert run.converged
    assert run.value - offset == pytest.approx(least, rel=2e-9)


@pytest.mark.parametrize(
    ("start", "has_gradient"),
    [([0.29, 40_000.09, 2500.09], False), ([0.2407682626141849, 57404.60258096315, 2486.70540642211], False)]
    + [([0.2, 35_000 + 1000 * k, 2500], True) for k in range(4)],
)
def test_a_variable_that_shrank_far_below_its_start_is_not_taken_for_zero(start, has_gradient):
    meyer = next(problem for problem in PROBLEMS if problem.name == "meyer")
    run = sw.minimize(meyer.f, start, meyer.grad if has_gradient else None, max_steps=400)
    assert run.value == pytest.approx(87.9458, rel=1e-5) or run.status == "max_steps"


def test_a_start_at_the_minimum_is_soon_accepted():
    rng = np.random.default_rng(0)
    x, y = rng.standard_normal((200, 5)) + 1, rng.integers(2, size=200)

    def deviance(b):
        return np.logaddexp(0, x @ b).sum() - y @ x @ b

    again = sw.minimize(deviance, sw.minimize(deviance, np.zeros(5)).x)
    assert again.converged
    assert again.steps < 15


def test_differences_fit_their_spacing_to_the_function():
    assert sw.minimize(lambda x: np.cosh(x - 1) + 1e12, 0).x == pytest.approx(1, abs=0.05)
    assert sw.minimize(lambda x: np.cosh(x - 1e9), 1e9 + 5).x == pytest.approx(1e9, abs=1e-3)
    assert sw.minimize(lambda x: np.float32((x - 1.234) ** 2 + 1), 0).x == pytest.approx(1.234, abs=1e-3)


@pytest.mark.parametrize("wrong", [lambda x: -2 * x, lambda x: 2 * (x - 1)])
def test_a_wrong_gradient_is_named(wrong):
    assert sw.minimize(lambda x: x * x, 5, wrong).status == "wrong_gradient"


def test_an_ill_conditioned_bowl_takes_far_fewer_evaluations_than_scipy():
    weights = np.logspace(0, 4, 30)
    f, grad = (lambda x: weights @ (x - 1) ** 2), (lambda x: 2 * weights * (x - 1))
    ours, theirs = sw.minimize(f, np.zeros(30), grad), minimize(f, np.zeros(30), jac=grad, method="L-BFGS-B")
    assert ours.value <= theirs.fun
    assert ours.evaluations < theirs.nfev / 2


def test_the_plane_gives_the_same_directions_as_the_general_form():
    points = [Point(x, rosen(x), rosen_der(x), 0) for x in sw.minimize(rosen, [-1.2, 1], rosen_der).iterates]
    general, plane = Pairs(2), PlanePairs()
    for here, there in pairwise(points):
        excess = here.value - there.value + here.gradient @ (there.x - here.x)
        general.add(here, there, excess, 0)
        plane.add(here, there, excess, 0)
        assert plane.direction(there.gradient) == pytest.approx(general.direction(there.gradient), rel=1e-6)
