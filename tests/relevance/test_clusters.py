import numpy as np
import pandas as pd
import pytest
from relevance.verdict_oracle import Oracle, _holm, column

import slopewise as sw


def firms(count, seed=0, most_rows=12):
    """Firms of unequal size, with a trait and a sector each, and errors that they share."""
    rng = np.random.default_rng(seed)
    firm = rng.permutation(np.repeat(np.arange(count), rng.integers(3, most_rows, count)))
    trait, shock = rng.standard_normal((2, count))[:, firm]
    x, noise = rng.standard_normal((2, len(firm)))
    sector = np.array(list("abc"))[firm % 3]
    y = 0.4 * x + 0.8 * trait + (sector == "a") + shock + noise
    return {"x": x, "trait": trait, "sector": sector, "firm": firm, "y": y, "w": rng.uniform(0.3, 3, len(y))}


def refitted_p(data, terms, weights=None):
    oracle = Oracle(data, terms, weights, data["firm"])
    classical = _holm({term: oracle.test(term, terms).p for term in terms})
    robust = _holm({term: oracle.robust_p(term) for term in terms})
    return {term: max(classical[term], robust[term]) for term in terms}


@pytest.mark.parametrize("weights", [None, "w"])
@pytest.mark.parametrize("count", [9, 40])
@pytest.mark.parametrize("terms", ["x trait sector", "x trait x:trait"])
def test_p_is_that_of_refitting_without_each_cluster(terms, count, weights):
    data, terms = firms(count), terms.split()
    result = sw.explain(f"y ~ {' + '.join(terms)}", data, weights, "firm")
    assert column(result, "p_adjusted") == pytest.approx(refitted_p(data, terms, data.get(weights)), rel=1e-8)


@pytest.mark.parametrize("label", [int, "firm {}".format])
@pytest.mark.parametrize("count", [12, 250])
def test_pieces_gaps_and_labels_change_nothing(count, label):
    data = firms(count, most_rows=5)
    data["trait"] = 1.0 * (data["firm"] < 4)
    whole = sw.explain("y ~ x + trait", data, cluster="firm")
    # Of many clusters, those with little leverage are not left out.
    assert column(whole, "p_adjusted")["trait"] == pytest.approx(
        refitted_p(data, ["x", "trait"])["trait"], 0.01
    )
    table = pd.DataFrame(data).assign(firm=list(map(label, data["firm"])))
    table = pd.concat([table[:9].assign(x=np.nan), table])
    pieces = sw.explain(
        "y ~ x + trait", (table[at : at + 97] for at in range(0, len(table), 97)), None, "firm"
    )
    for name in ("p_adjusted", "upper"):
        assert column(pieces, name) == pytest.approx(column(whole, name), rel=1e-9)


@pytest.mark.parametrize(("count", "treated"), [(6, None), (30, 3), (200, 2)])
def test_a_null_trait_of_the_clusters_seldom_matters(count, treated):
    """The usual clustered errors find it in 15% to 40% of runs."""
    rng, firm, finds = np.random.default_rng(0), np.repeat(np.arange(count), 5), 0
    for trait, shock in rng.standard_normal((100, 2, count))[..., firm]:
        data = {"x": trait if treated is None else 1.0 * (firm < treated), "firm": firm}
        result = sw.explain("y ~ x", data | {"y": shock + rng.normal(0, 0.3, len(firm))}, cluster="firm")
        finds += result.table["verdict"][0] in ("matters", "weak")
    assert finds <= 8


def test_the_clusters_themselves_cannot_be_tested():
    x, noise = np.random.default_rng(0).standard_normal((2, 400))
    firm = np.array(list("abcdefgh"))[np.arange(400) % 8]
    result = sw.explain(
        "y ~ x + firm", {"x": x, "firm": firm, "y": x + (firm == "a") * 3 + noise}, cluster="firm"
    )
    assert column(result, "verdict") == {"x": "matters", "firm": "inconclusive"}
    assert any("to test firm" in note for note in result.notes)


def test_a_slope_within_clusters_is_tested_by_refitting_too():
    data = firms(10)
    data["firm"] = data["firm"].astype(str)
    p = Oracle(data, ["x", "firm"], None, data["firm"]).robust_p("x")
    result = sw.explain("y ~ x + firm", data, cluster="firm")
    assert column(result, "p_adjusted")["x"] == pytest.approx(2 * p, rel=1e-8)


def test_a_level_that_one_cluster_holds_is_set_aside():
    data = firms(60)
    data["sector"] = np.where(data["firm"] == 0, "lone", data["sector"])
    data["y"] += 2 * (data["sector"] == "a") + data["x"]
    verdicts = column(sw.explain("y ~ x * sector", data, cluster="firm"), "verdict")
    assert verdicts["x"] == verdicts["sector"] == "matters"
    data["y"] += 9 * (data["firm"] == 0)
    result = sw.explain("y ~ lone", data | {"lone": data["firm"] == 0}, cluster="firm")
    assert column(result, "verdict") == {"lone": "inconclusive"}


def test_a_joint_test_shows_what_the_clusters_are_worth():
    data = firms(30)
    data["twin"] = data["trait"] + 1e-3 * np.sin(data["firm"])
    result = sw.explain(
        "y ~ trait + twin + sector", data | {"y": data["y"] + 3 * data["trait"]}, None, "firm"
    )
    (found,) = result.redundant_sets
    assert 5 < found.df_resid < 28
    assert f"F(2, {found.df_resid:.1f})" in str(result)
