import numpy as np
import pytest
import statsmodels.api as sm
from relevance.verdict_oracle import Oracle, column, sets_of, tangled
from sklearn.datasets import load_diabetes

import slopewise as sw


def normals(count, rows, seed=0):
    return np.random.default_rng(seed).standard_normal((count, rows))


def assert_follows_the_rule(seed):
    rows, rng = (40, 300, 900)[seed % 3], np.random.default_rng(seed)
    data = tangled(seed, rows)
    terms = [name for name in data if name != "y"]
    extras = {"weights": rng.uniform(0.2, 3, rows)} if seed % 4 == 1 else {}
    extras |= {"cluster": rng.integers(30, size=rows)} if seed % 5 == 2 else {}
    verdicts, p, sets = Oracle(data, terms, extras.get("weights"), extras.get("cluster")).judge()
    result = sw.explain("y ~ .", data | extras, **{name: name for name in extras})
    assert column(result, "verdict") == verdicts
    assert column(result, "p_adjusted") == pytest.approx(p, rel=1e-6, abs=1e-200)
    assert sets_of(result) == sets


@pytest.mark.parametrize("seed", range(24))
def test_verdicts_and_sets_follow_the_rule(seed):
    assert_follows_the_rule(seed)


@pytest.mark.parametrize("seed", range(12))
def test_order_names_units_and_origins_change_nothing(seed):
    data, rng = tangled(seed, 600), np.random.default_rng(seed)
    terms = [name for name in data if name != "y"]
    names = {term: f"v {place}" for term, place in zip(terms, rng.permutation(len(terms)), strict=True)}
    moved = {
        names[term]: data[term]
        if data[term].dtype.kind == "U"
        else (data[term] + 1e4) * 10.0 ** rng.integers(-140, 140)
        for term in rng.permutation(terms)
    }
    before, after = sw.explain("y ~ .", data), sw.explain("y ~ .", moved | {"y": 1e-9 * (data["y"] + 1e4)})
    assert column(after, "verdict") == {names[term]: each for term, each in column(before, "verdict").items()}
    for name in ("r", "partial_r", "std_coef", "unique_r2", "vif", "share", "p_adjusted"):
        renamed = {names[term]: value for term, value in column(before, name).items()}
        assert column(after, name) == pytest.approx(renamed, rel=1e-6, abs=1e-8, nan_ok=True)
    assert sets_of(after) == {frozenset(map(names.get, each)) for each in sets_of(before)}
    assert after.r2_lost == pytest.approx(before.r2_lost, abs=1e-8)


def test_longley_and_diabetes():
    longley = column(sw.explain("TOTEMP ~ .", sm.datasets.longley.load_pandas().data), "verdict")
    assert {term for term, verdict in longley.items() if verdict == "redundant"} == {"GNP", "GNPDEFL", "POP"}
    diabetes = column(sw.explain("target ~ .", load_diabetes(as_frame=True).frame), "verdict")
    assert diabetes == {
        term: "matters" if term in ("bmi", "bp", "s5", "sex") else "redundant" for term in diabetes
    }


@pytest.mark.parametrize("origin", [0, 50, 1.7e9])
def test_interactions_are_judged_by_what_they_add_to_their_parts(origin):
    a, b, c, d, noise = normals(5, 3000)
    group = np.array(list("uvw"))[np.arange(3000) % 3]
    y = a + b + c * d + a * (group == "v") + noise
    data = {"a": a + origin, "b": b - origin, "c": c + origin, "d": d, "g": group, "y": y}
    result = sw.explain("y ~ a * b + c * d + a * g", data)
    verdicts = column(result, "verdict")
    assert {term for term in verdicts if verdicts[term] == "matters"} == {"a", "b", "c:d", "a:g"}
    assert verdicts["a:b"] == "unrelated"
    assert result.suggested_formula == "y ~ a + b + c + d + g + c:d + a:g"
    oracle = Oracle(data | {"a": a, "b": b, "c": c}, list(result.table["term"]))
    gains = {term: oracle.test(term, oracle.terms).gain / oracle.solve(())[0] for term in oracle.terms}
    assert column(result, "unique_r2") == pytest.approx(gains, abs=1e-7)


def test_a_proxy_keeps_interactions_out_of_its_set():
    a, b, blur, noise = normals(4, 3000)
    result = sw.explain("y ~ a * b + proxy", {"a": a, "b": b, "proxy": a + blur, "y": a + b + a * b + noise})
    assert sets_of(result) == {frozenset({"a", "proxy"})}


def test_a_power_is_tested_as_it_was_written():
    x, noise = normals(2, 500)
    data = {"x": x + 3, "y": (x + 3) ** 2 + noise}
    written, computed = (
        sw.explain("y ~ x + I(x^2)", data),
        sw.explain("y ~ .", data | {"square": (x + 3) ** 2}),
    )
    assert list(written.table["verdict"]) == ["redundant", "matters"]
    for name in ("r", "partial_r", "vif", "share"):
        assert list(written.table[name]) == pytest.approx(list(computed.table[name]), rel=1e-8)


def test_unequal_variance_makes_few_false_finds():
    flagged = 1.0 * (np.arange(600) < 60)
    results = [sw.explain("y ~ x", {"x": flagged, "y": y}) for y in normals(100, 600) * (1 + 4 * flagged)]
    assert sum(each.table["verdict"][0] == "matters" for each in results) <= 10


def test_a_level_with_one_row_falls_back_on_the_classical_test():
    group = np.array(["a", "b"] * 100 + ["lone"])
    result = sw.explain("y ~ g", {"g": group, "y": 2.0 * (group == "a") + normals(1, 201)[0]})
    assert column(result, "verdict") == {"g": "matters"}
    assert any("Only the classical test was used for g" in note for note in result.notes)


def test_the_threshold_separates_weak_from_matters():
    x, noise = normals(2, 40_000)
    data = {"x": x, "y": 0.05 * x + noise}
    assert [sw.explain("y ~ x", data, small=small).table["verdict"][0] for small in (0.1, 0.02)] == [
        "weak",
        "matters",
    ]


@pytest.mark.parametrize("dtype", [np.float64, np.float32])
def test_an_exact_response_needs_its_inputs_and_nothing_else(dtype):
    a, b, blur, other = normals(4, 2000).astype(dtype)
    result = sw.explain("y ~ .", {"a": a, "b": b, "proxy": a + blur, "other": other, "y": 0.3 * a - b + 7})
    assert list(result.table["verdict"]) == ["matters", "matters", "redundant", "unrelated"]
    assert "exactly" in result.sentences[0]
    assert result.suggested_formula == "y ~ a + b"


def test_more_terms_than_rows_decide_nothing():
    *columns, y = normals(31, 12)
    result = sw.explain("y ~ .", {f"x{k}": each for k, each in enumerate(columns)} | {"y": y})
    assert set(result.table["verdict"]) == {"inconclusive"}
    assert result.table["share"].sum() == pytest.approx(1)
    assert "cannot tell" in result.sentences[0]


@pytest.mark.parametrize("rows", [2, 3, 4, 5])
def test_a_handful_of_rows_is_inconclusive(rows):
    a, b, y = normals(3, rows, seed=1)
    result = sw.explain("y ~ a + b", {"a": a, "b": b, "y": y})
    assert set(result.table["verdict"]) == {"inconclusive"}
    assert "nan" not in str(result)


def test_constants_are_unrelated():
    x, noise = normals(2, 100)
    result = sw.explain("y ~ .", {"k": np.full(100, 0.7), "x": x, "same": ["a"] * 100, "y": x + noise})
    assert column(result, "verdict") == {"k": "unrelated", "x": "matters", "same": "unrelated"}
    assert column(result, "share") == pytest.approx({"k": 0, "x": result.r2, "same": 0})
    assert result.suggested_formula == "y ~ x"


def test_a_formula_without_an_intercept_gets_one():
    x, noise = normals(2, 2000)
    result = sw.explain("y ~ 0 + x", {"x": x + 10, "y": noise + 10})
    assert column(result, "verdict") == {"x": "unrelated"}
    assert any("intercept was added" in note for note in result.notes)
