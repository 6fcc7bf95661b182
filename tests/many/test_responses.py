import numpy as np
import pytest
from alone import FORMULAS, assert_matches, quietly, with_gaps
from comparing import refusal
from oracle import assert_close, exact, exact_fit, mixed_table, take

import slopewise as sw

pytestmark = pytest.mark.filterwarnings("error")
RESPONSES = ["log(y)", "y", "z", "I(y^2)"]


def table_of(rows=2000):
    table = mixed_table(rows)
    return table | {"z": 100 + table["a"] * table["w"]}


@pytest.mark.parametrize("gaps", [("a",), ("a", "y", "z")])
@pytest.mark.parametrize(
    "terms", [formula.partition("~")[2] for formula in FORMULAS] + ["poly(a, 2) + scale(b)"]
)
def test_each_response_is_its_own_fit(terms, gaps):
    table = with_gaps(table_of(), *gaps)
    if "z" in gaps:
        table["z"][table["g"] == "p"] = np.nan
    parts = (take(table, rows) for rows in (slice(3), slice(3, 900), slice(900, None)))
    models = sw.fit_responses(f"{' + '.join(RESPONSES)} ~ {terms}", parts, weights="w")
    predictions = quietly(models.predict, table)
    for index, response in enumerate(RESPONSES):
        alone = sw.fit(f"{response} ~ {terms}", table, weights="w")
        assert_matches(models, index, alone)
        assert_close(predictions[:, index], quietly(alone.predict, table), 1e-8)
        if response == "z":
            assert repr(models["z"]).partition("\n\n")[2] == repr(alone).partition("\n\n")[2]


def test_a_hard_response_goes_to_the_exact_pass():
    table = table_of(300)
    table |= {
        "near": 3 * table["a"] + 1 + 1e-9 * table["c"],
        "flat": np.full(300, 0.7),
        "huge": table["y"] * 1e200,
    }
    models = sw.fit_responses("flat + y + near + huge ~ a + b", table)
    columns = [[1] * 300, exact(table["a"]), exact(table["b"])]
    for index, name in enumerate(["y", "near", "huge"], 1):
        assert_close([models.coef[index], models.se[index]], exact_fit(columns, exact(table[name])))
    assert models.coef[0].tolist() == [0.7, 0, 0]


def test_aliased_columns_and_an_empty_response():
    table = table_of(100)
    table |= {"total": table["a"] + table["b"], "none": np.full(100, np.nan)}
    models = sw.fit_responses("none + y + z ~ a + b + total", table)
    assert_matches(models, 2, sw.fit("z ~ a + b + total", table))
    assert models.glance()["note"][0] == "no complete rows"
    assert models.to_dict()["dropped"]["none"]["missing"] == {"none": 100}
    with pytest.warns(sw.SlopewiseWarning, match="a response has no fit"):
        assert np.isnan(models.predict(table)).all(axis=0).tolist() == [True, False, False]
    assert "0 to 100 of 100" in repr(models)


def test_hundreds_of_responses_and_a_dot():
    rng = np.random.default_rng(0)
    x, y = rng.standard_normal((3, 3000)), rng.standard_normal((300, 3000))
    table = {f"x{j}": each for j, each in enumerate(x)} | {f"y{j}": each for j, each in enumerate(y)}
    models = sw.fit_responses(" + ".join(f"y{j}" for j in range(300)) + " ~ .", table)
    assert_close(models.coef, np.linalg.lstsq(np.column_stack([np.ones(3000), *x]), y.T)[0].T, 1e-8)
    assert models.tidy().columns[:2] == ["response", "term"]


def test_refusals():
    table = table_of(50)
    assert "both a response and" in refusal(sw.fit_responses, "y + a ~ a + b", table)
    assert "holds text" in refusal(sw.fit_responses, "y + g ~ a", table)
    assert "No row can be used" in refusal(sw.fit_responses, "y + z ~ a", table | {"a": np.full(50, np.nan)})
    assert "no response 'q'" in refusal(sw.fit_responses("y + z ~ a", table).__getitem__, "q")
    table["y"][3], table["z"][3] = np.nan, np.inf
    assert "'z' is infinite in row 4" in refusal(sw.fit_responses, "y + z ~ a", table)
    table["z"][3] = 0
    assert "log(z) has no finite value, because 'z' is 0 in row 4" in refusal(
        sw.fit_responses, "y + log(z) ~ a", table
    )
    assert "'z' is 0 in row 4" in refusal(sw.fit_responses, "b + log(z) ~ a", table)


@pytest.mark.parametrize("y", [1.0, np.nan, np.inf])
@pytest.mark.parametrize("e", [0.0, -1.0, np.inf])
def test_an_undefined_offset_is_refused_as_fit_refuses_it(y, e):
    table = {"x": [1, 2, 3, 5], "y": [2, y, 1, 4], "z": [3, 7, 2, 2], "e": [1, e, 2, 3]}
    alone = refusal(sw.fit, f"{'z' if np.isnan(y) else 'y'} ~ x + offset(log(e))", table)
    assert refusal(sw.fit_responses, "y + z ~ x + offset(log(e))", table) == alone


@pytest.mark.parametrize("rows", [300, 600_001])
def test_predictions_fill_one_matrix(rows):
    rng = np.random.default_rng(0)
    x = rng.normal(5, 1, (2, rows))
    y = rng.standard_normal((4, 2)) @ x + rng.standard_normal((4, rows)) + [[0], [10], [20], [30]]
    table = {"a": x[0], "b": x[1]} | {f"y{j}": each for j, each in enumerate(y)}
    for spoilt in ({}, {"y1": 3 + x[0]}):  # An exact fit is solved apart from its neighbours.
        models = sw.fit_responses("y0 + y1 + y2 + y3 ~ a + b", table | spoilt)
        assert_close(models.predict(table), np.c_[np.ones(rows), x.T] @ models.coef.T, 1e-9)
