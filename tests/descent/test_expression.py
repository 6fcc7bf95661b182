import mpmath
import numpy as np
import pytest

import slopewise as sw
from slopewise.descent.expression import Expression
from slopewise.descent.operations import FUNCTIONS, SYNONYMS
from slopewise.descent.symbolic import derivatives

AT = np.array([0.3, 1.7])


@pytest.mark.parametrize("name", FUNCTIONS)
def test_each_function_and_its_slope_agree_with_mpmath(name):
    special = {"abs": abs, "log2": lambda x: mpmath.log(x, 2)}
    oracle = special.get(name) or getattr(mpmath, SYNONYMS.get(name, name))
    expression = Expression(f"{name}(x/2)")
    assert expression.value(AT[:1]) == pytest.approx(float(oracle(0.15)), rel=1e-14)
    assert expression.gradient(AT[:1])[0] == pytest.approx(float(mpmath.diff(oracle, 0.15)) / 2, rel=1e-12)
    assert derivatives(expression)["x"]


@pytest.mark.parametrize(
    "text",
    ["(1-x)^2 + 100(y-x^2)^2", "x^y / (y - x)", "-x² e^y + pi x(y - 1)", "2^x log10(y) - atan(x y)^3/7"],
)
def test_the_derivatives_shown_are_the_ones_used(text):
    expression = Expression(text)
    shown = [Expression(f"{each} + 0x + 0y").value(AT) for each in derivatives(expression).values()]
    assert shown == pytest.approx(expression.gradient(AT), rel=1e-12)


def test_names_come_in_natural_order_and_a_start_can_claim_e():
    assert Expression("x10 + y + x2 + e").names == ("x2", "x10", "y")
    assert sw.minimize("(e - 3)^2", {"e": 0}).x == pytest.approx([3])


def test_thousands_of_variables_are_fine():
    run = sw.minimize(" + ".join(f"(x{i} - {i})^2" for i in range(2000)), np.zeros(2000))
    assert run.x == pytest.approx(np.arange(2000), abs=1e-6)
    assert run.derivatives == {}


@pytest.mark.parametrize(
    "text",
    ["(2x)^999999999", "(((x + x)^64)^64)^64", "1/((x-x+9)^(x-x+9)^(x-x+9)^9)", "1/(1 + exp(9000 - x))"],
)
def test_huge_intermediate_numbers_do_no_harm(text):
    run = sw.minimize(f"x^2 + {text}", 0.1)
    assert run.x == pytest.approx(0, abs=1e-6)
    assert "Converged" in str(run)


@pytest.mark.parametrize(
    ("text", "start", "cause"),
    [
        ("x + 9^9^9^9", 1, "too large"),
        ("x + log(-1)", 1, "not a real number"),
        ("sine(x)", 1, "Did you mean 'sin"),
        ("sin x", 1, "needs brackets"),
        ("log(x, 2)", 1, "one argument"),
        ("xy", {"x": 1, "y": 2}, r"write x\*y"),
        ("x + z", {"x": 1}, "'z' has no start"),
        ("x^2", {"x": 1, "z": 2}, "'z', which is not in f"),
        ("x^2 + y^2", 1, "2 variables"),
        ("5", 1, "no variable"),
        (" ", 1, "nothing to minimise"),
        ("log(x)", -1, "undefined at the start"),
        ("sqrt(x)", 0, "gradient is not finite"),
        ("__import__('os').getcwd()", 1, "Expected a name"),
    ],
)
def test_refusals(text, start, cause):
    with pytest.raises(sw.SlopewiseError, match=cause):
        sw.minimize(text, start)
