"""The promise: ten digits against exact arithmetic, or the model says how many."""

import math
from fractions import Fraction

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from oracle import assert_close, exact, exact_fit, mixed_table, take

import slopewise as sw
from slopewise.moments.dd import DD

pytestmark = pytest.mark.usefixtures("backend")
seeds = st.integers(0, 2**32 - 1)


def check(model, columns, y, weights=None, rtol=1e-10):
    coef, se = exact_fit(columns, exact(y), None if weights is None else exact(weights))
    kept = ~np.isnan(model.coef)
    assert kept.sum() == len(columns)
    assert_close(model.coef[kept], coef, rtol)
    assert_close(model.se[kept], se, rtol)


def times(*columns):
    return [math.prod(row) for row in zip(*columns, strict=True)]


@given(seeds, st.integers(0, 9), st.integers(0, 9), st.integers(-2, 8), st.booleans(), st.booleans())
def test_any_conditioning(seed, closeness, offset, quietness, weighted, intercept):
    rng = np.random.default_rng(seed)
    x = rng.standard_normal((40, 1)) + 10.0**-closeness * rng.standard_normal((40, 3))
    y = x @ rng.standard_normal(3) + 10.0**-quietness * rng.standard_normal(40)
    x += 10.0 ** min(offset, 10 - closeness)
    x *= 10.0 ** rng.integers(-8, 8, 3)
    weights = 10 ** rng.uniform(-3, 3, 40) if weighted else None
    model = sw.fit_xy(x, y, intercept=intercept, weights=weights)
    columns = [[1] * 40] * intercept + [exact(column) for column in x.T]
    assert model.digits >= 7
    check(model, columns, y, weights, rtol=10.0 ** -min(10, model.digits))


@pytest.mark.parametrize("rows", [3000, 70_001])
def test_many_tiles_agree_with_whole_numbers(rows):
    rng = np.random.default_rng(rows)
    a = rng.integers(-1000, 1000, rows) + 10**9
    b = a + rng.integers(-1, 2, rows)
    y = 3 * a - b + rng.integers(-5, 5, rows)
    coef, se = exact_fit([[1] * rows, a.tolist(), b.tolist()], y.tolist())
    model = sw.fit("y ~ a + b", {"y": y, "a": a, "b": b})
    assert_close([model.coef, model.se], [coef, se], 1e-13)


@pytest.mark.parametrize(
    ("formula", "powers"),
    [
        ("y ~ x + I(x^2) + I(x^3) + I(x^4) + I(x^5)", [0, 1, 2, 3, 4, 5]),
        ("y ~ I(x^5) + I(x*x) + x + I(x^4) + x:I(x^2)", [0, 5, 2, 1, 4, 3]),
        ("y ~ poly(x, 8, raw=True)", range(9)),
        ("y ~ I(x^2) + I(x^3)", [0, 2, 3]),
        ("y ~ 0 + x + I(x^2) + I(x^3)", [1, 2, 3]),
    ],
)
def test_powers_of_years(formula, powers):
    rng = np.random.default_rng(1)
    x = rng.uniform(2010, 2020, 60)
    y = np.sin(x / 2) + rng.standard_normal(60) / 10
    check(sw.fit(formula, {"x": x, "y": y}), [[v**k for v in exact(x)] for k in powers], y, rtol=1e-12)


@pytest.mark.parametrize("formula", ["y ~ g * t", "y ~ g / t", "y ~ 0 + t + g", "y ~ t:g", "y ~ t * a"])
@pytest.mark.parametrize("weights", [None, "w"])
def test_timestamps_in_interactions(formula, weights):
    data = mixed_table(50) | {"g": np.resize(["p", "q"], 50)}
    data["t"] = 1.7e12 + np.round(data["b"] * 1000)
    model = sw.fit(formula, data, weights=weights)
    q = exact(data["g"] == "q")
    parts = {"Intercept": [1] * 50, "g[T.q]": q, "g[q]": q, "g[p]": [1 - v for v in q]}
    parts |= {"t": exact(data["t"]), "a": exact(data["a"])}
    columns = [times(*(parts[part] for part in name.split(":"))) for name in model.names]
    check(model, columns, data["y"], data.get(weights))


@pytest.mark.parametrize(("unit", "y_unit"), [(1e200, 1e180), (1e-200, 1e-170), (1e-100, 1e100), (1, 1e-250)])
def test_extreme_units(unit, y_unit):
    data = mixed_table(30)
    scaled = data | {"a": data["a"] * unit, "y": data["y"] * y_unit}
    model, plain = sw.fit("y ~ a + b", scaled), sw.fit("y ~ a + b", data)
    check(model, [[1] * 30, exact(scaled["a"]), exact(data["b"])], scaled["y"])
    assert_close([model.r2, model.sigma / y_unit], [plain.r2, plain.sigma])
    assert_close(model.predict_interval(scaled)["upper"] / y_unit, plain.predict_interval(data)["upper"])
    assert_close(sw.fit("y ~ a + b", scaled, cov="HC3").pvalues, sw.fit("y ~ a + b", data, cov="HC3").pvalues)


def test_an_aliased_lower_power_hands_its_part_to_its_twin():
    data = mixed_table(30)
    data["twice"] = 2 * data["a"]
    model = sw.fit("y ~ twice + a + I(a^2)", data)
    assert np.isnan(model.coef).tolist() == [False, False, True, False]
    check(model, [[1] * 30, exact(data["twice"]), [v * v for v in exact(data["a"])]], data["y"])


def test_a_wide_design_finds_its_aliases_across_panels():
    rng = np.random.default_rng(2)
    x = rng.standard_normal((300, 130)) + 50
    x[:, 1] = x[:, 0] + 1e-4 * x[:, 1]
    x[:, 70], x[:, 129] = x[:, 0] - 2 * x[:, 60], x[:, 1] + x[:, 100]
    y = rng.standard_normal(300)
    model, kept = sw.fit_xy(x, y), np.delete(x, [70, 129], axis=1)
    assert np.flatnonzero(np.isnan(model.coef)).tolist() == [71, 130]
    reference = np.linalg.lstsq(kept - kept.mean(axis=0), y - y.mean())[0]
    assert_close(model.coef[~np.isnan(model.coef)][1:], reference, 1e-6)


def test_rounding_alone_is_not_information():
    data = mixed_table(50)
    data["total"], data["constant"] = data["a"] + data["b"], (data["a"] + 0.7) - data["a"]
    assert np.isnan(sw.fit("y ~ a + b + total + constant", data).coef).tolist() == [0, 0, 0, 1, 1]
    single = {name: data[name].astype(np.float32) for name in ("y", "a", "b", "total")}
    assert np.isnan(sw.fit("y ~ .", single).coef).tolist() == [0, 0, 0, 1]


def test_an_exact_fit_has_exact_zeros():
    x = np.arange(20.0) / 4
    model = sw.fit("y ~ x + I(x^2)", {"x": x, "y": 3 * x})
    assert (model.coef.tolist(), model.sigma, model.r2) == ([0, 3, 0], 0, 1)


def test_a_model_that_lost_digits_says_so():
    rng = np.random.default_rng(3)
    x = rng.standard_normal((50, 1)) + 1e-12 * rng.standard_normal((50, 2))
    y = rng.standard_normal(50)
    model = sw.fit_xy(x, y)
    assert f"about {model.digits} digits" in str(model)
    check(model, [[1] * 50, *map(exact, x.T)], y, rtol=10.0**-model.digits)


def test_an_update_far_from_the_old_rows_keeps_its_digits():
    data = mixed_table(80)
    data["a"][40:] += 1e7
    model = sw.fit("y ~ a + b", take(data, slice(40))).update(take(data, slice(40, None)))
    assert model.digits >= 10
    check(model, [[1] * 80, exact(data["a"]), exact(data["b"])], data["y"])


@given(seeds, st.integers(1, 300))
def test_double_double_products(seed, inner):
    rng = np.random.default_rng(seed)
    a, b = (
        DD.normalised(rng.standard_normal(s), rng.standard_normal(s) * 1e-17)
        for s in [(1, inner), (inner, 1)]
    )

    def value(number):
        return np.add(exact(number.hi.ravel()), exact(number.lo.ravel()))

    size = Fraction(np.linalg.norm(a.hi) * np.linalg.norm(b.hi))
    for product in (a @ b, (a.T * b).sum()):
        assert abs(value(product)[0] - value(a) @ value(b)) < size / 2**102
