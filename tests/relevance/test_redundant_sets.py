import itertools

import numpy as np
import pytest
from relevance.verdict_oracle import column, sets_of, tangled

import slopewise as sw

A, B, C, NOISE = np.random.default_rng(5).standard_normal((4, 3000))


@pytest.mark.parametrize("dtype", [np.float64, np.float32])
def test_a_total_reads_the_same_in_every_order(dtype):
    a, b = (A + 20).astype(dtype), (B - 7).astype(dtype)
    data = {"a": a, "b": b, "total": a + b, "c": C, "y": 2 * A + B + C + NOISE}
    results = [
        sw.explain("y ~ " + " + ".join(order), data) for order in itertools.permutations(list(data)[:-1])
    ]
    found = {
        (each.terms, each.keep, each.equation, each.df)
        for result in results
        for each in result.redundant_sets
    }
    assert found == {(("total", "a", "b"), ("total", "a"), "total = a + b", 2)}
    assert column(results[0], "vif")["a"] == np.inf


def test_the_total_alone_is_kept_when_it_is_the_cause():
    result = sw.explain("y ~ .", {"a": A, "b": B, "total": A + B, "y": A + B + NOISE})
    assert result.suggested_formula == "y ~ total"


def test_equations_are_in_the_users_units():
    start = np.round(1.7e12 + 1e6 * A)
    data = {"celsius": 20 + B, "fahrenheit": 1.8 * (20 + B) + 32, "start": start, "stop": start + 5000}
    result = sw.explain("y ~ .", data | {"y": A + 2 * B + NOISE})
    assert [each.equation for each in result.redundant_sets] == [
        "fahrenheit = 32 + 1.8 * celsius",
        "stop = 5000 + start",
    ]


def test_a_printed_equation_holds_far_from_the_origin():
    start = 1.7e9 + 1000 * A
    data = {"start": start, "logged": start + 100 * B, "y": A + 0.1 * NOISE}
    (found,) = sw.explain("y ~ .", data).redundant_sets
    constant, weight, _ = found.equation.removeprefix("logged ≈ ").replace(" * ", " + ").split(" + ")
    assert np.abs(float(constant) + float(weight) * start - data["logged"]).mean() < 100


def test_twins_that_differ_in_the_ninth_digit_are_not_called_equal():
    result = sw.explain("y ~ .", {"a": A, "b": A + 1e-9 * B, "c": C, "d": -C, "y": A + C + NOISE})
    assert sets_of(result) == {frozenset("ab"), frozenset("cd")}
    assert sorted(each.df for each in result.redundant_sets) == [1, 2]
    assert column(result, "vif")["a"] == pytest.approx(1e18, rel=0.1)


def test_a_coarser_factor_is_a_function_of_the_finer():
    town = np.arange(3000) % 12
    data = {"town": town.astype(str), "region": (town % 3).astype(str), "y": town % 3 + town / 6 + NOISE}
    result = sw.explain("y ~ .", data)
    assert column(result, "verdict") == {"town": "matters", "region": "redundant"}
    assert [(each.equation, each.keep) for each in result.redundant_sets] == [("region = f(town)", ("town",))]


@pytest.mark.parametrize("seed", range(8))
def test_the_suggestion_and_the_joint_tests_match_real_fits(seed):
    data = {f"the `{name}": values for name, values in tangled(seed, 800).items()}
    data["y"], data["z"] = data.pop("the `y"), np.arange(800) / 800
    formula = "y ~ . - z + offset(z)"
    result, full = sw.explain(formula, data), sw.fit(formula, data)
    assert full.r2 - sw.fit(result.suggested_formula, data).r2 == pytest.approx(result.r2_lost, abs=1e-10)
    assert result.r2_lost < 0.03
    for each in result.redundant_sets:
        smaller = sw.fit(formula, {name: values for name, values in data.items() if name not in each.terms})
        df = smaller.df_resid - full.df_resid
        assert (each.df, each.unique_r2) == (df, pytest.approx(full.r2 - smaller.r2, abs=1e-10))
        assert each.f == pytest.approx(df and (full.r2 - smaller.r2) / df / (1 - full.r2) * full.df_resid)
        assert each.equation


def test_many_noisy_readings_of_one_cause_cannot_all_go():
    readings = A + 2 * np.random.default_rng(0).standard_normal((60, 3000))
    data = {f"r{k}": values for k, values in enumerate(readings)} | {"y": A + NOISE}
    result = sw.explain("y ~ .", data)
    assert set(result.table["verdict"]) <= {"redundant", "matters"}
    smaller = sw.fit(result.suggested_formula, data)
    assert 5 < len(smaller.names) < 30
    assert smaller.r2 == pytest.approx(result.r2 - result.r2_lost)
    assert smaller.r2 > 0.85 * result.r2


START, DURATION = np.round(1.7e12 + 3e10 * A), np.round(500 + 100 * B)


@pytest.mark.parametrize(
    ("data", "equation"),
    [
        ({"start": START, "duration": DURATION, "end": START + DURATION}, "end = duration + start"),
        ({"a": A, "a2": A + 1e-7 * C, "b": B, "total": A + B}, "total = a + b"),
    ],
)
def test_a_relation_keeps_its_tiny_parts_and_gains_none_in_any_order(data, equation):
    first = None
    for order in itertools.permutations(data):
        result = sw.explain("y ~ " + " + ".join(order), data | {"y": A + 2 * B + NOISE})
        first = first or column(result, "share")
        assert set(result.table["verdict"]) == {"redundant"}
        assert column(result, "share") == pytest.approx(first, abs=1e-5)
        assert result.redundant_sets[0].equations == (equation,)
