import numpy as np
import pandas as pd
import pytest
import scipy.stats
import statsmodels.formula.api as smf
from relevance.verdict_oracle import Oracle, column, tangled

import slopewise as sw


@pytest.fixture(scope="module")
def frame():
    return pd.DataFrame(tangled(3, 400))[[*"abcd", "town", "y"]]


def test_measures_of_a_number_match_statsmodels(frame):
    table = sw.explain("y ~ .", frame).table.set_index("term")
    scaled = frame.assign(**{name: scipy.stats.zscore(frame[name]) for name in "abcdy"})
    full = smf.ols("y ~ a + b + c + d + town", scaled).fit()
    for term in "abcd":
        rest = " + ".join({*"abcd", "town"} - {term})
        own, without = smf.ols(f"{term} ~ {rest}", frame).fit(), smf.ols(f"y ~ {rest}", frame).fit()
        partial = scipy.stats.pearsonr(own.resid, without.resid).statistic
        half = scipy.stats.norm.ppf(0.975) / np.sqrt(full.df_resid - 1)
        expected = {
            "r": frame[term].corr(frame["y"]),
            "partial_r": partial,
            "lower": np.tanh(np.arctanh(partial) - half),
            "upper": np.tanh(np.arctanh(partial) + half),
            "std_coef": full.params[term],
            "unique_r2": full.rsquared - without.rsquared,
            "vif": 1 / (1 - own.rsquared),
        }
        assert table.loc[term, list(expected)].to_dict() == pytest.approx(expected, rel=1e-8)


def test_a_factor_has_the_generalised_vif_and_unsigned_correlations(frame):
    row = sw.explain("y ~ .", frame).table.set_index("term").loc["town"]
    matrix = np.corrcoef(pd.get_dummies(frame.drop(columns="y"), drop_first=True, dtype=float).T)
    assert row["vif"] == pytest.approx(
        np.linalg.det(matrix[:4, :4]) * np.linalg.det(matrix[4:, 4:]) / np.linalg.det(matrix)
    )
    assert row["r"] ** 2 == pytest.approx(smf.ols("y ~ town", frame).fit().rsquared)
    assert 0 <= row["lower"] <= row["partial_r"] <= row["upper"] < 1
    assert np.isnan(row["std_coef"])


@pytest.mark.parametrize("seed", range(6))
def test_shares_are_shapley_values_despite_factors_weights_and_exact_relations(seed):
    data = {name: values for name, values in tangled(seed, 120).items() if name not in "def"}
    terms, weights = [name for name in data if name != "y"], np.random.default_rng(seed).uniform(0.1, 2, 120)
    result = sw.explain("y ~ .", data | {"w": weights}, weights="w")
    assert column(result, "share") == pytest.approx(Oracle(data, terms, weights).shares(terms), abs=1e-11)


@pytest.mark.parametrize("rows", [4, 5, 7])
def test_shares_with_more_terms_than_rows(rows):
    *columns, y = np.random.default_rng(0).standard_normal((10, rows))
    data = dict(zip("abcdefghi", columns, strict=True)) | {"y": y}
    expected = Oracle(data, list("abcdefghi")).shares(list("abcdefghi"))
    assert column(sw.explain("y ~ .", data), "share") == pytest.approx(expected, abs=1e-10)


def test_interactions_share_what_they_add_to_the_main_effects():
    data, mains, products = tangled(1, 200), ["a", "b", "town"], ["a:b", "a:town"]
    oracle = Oracle(data, mains + products)
    expected = oracle.shares(mains) | oracle.shares(products, given=mains)
    assert column(sw.explain("y ~ a * (b + town)", data), "share") == pytest.approx(expected, abs=1e-11)


def independent_blocks(blocks, size, rows=300):
    """Blocks that are exactly uncorrelated with one another, so that each has Shapley values of its own."""
    rng = np.random.default_rng(blocks)
    axes = np.linalg.qr(np.column_stack([np.ones(rows), rng.standard_normal((rows, blocks * size))])).Q[:, 1:]
    data = {}
    for block, own in enumerate(np.split(axes, blocks, axis=1)):
        data |= {f"x{block}_{k}": own @ rng.standard_normal(size) for k in range(size)}
    data["y"] = axes @ rng.standard_normal(blocks * size) + 0.2 * rng.standard_normal(rows)
    shares = {}
    for block in range(blocks):
        terms = [f"x{block}_{k}" for k in range(size)]
        shares |= Oracle(data, terms).shares(terms)
    return data, shares


def test_twenty_terms_are_exact():
    data, expected = independent_blocks(5, 4)
    result = sw.explain("y ~ .", data)
    assert column(result, "share") == pytest.approx(expected, abs=1e-11)
    assert not result.table["share_se"].sum()


def test_sampled_shares_are_within_their_stated_error_in_any_order():
    data, expected = independent_blocks(6, 4)
    result = sw.explain("y ~ .", data)
    shares, errors = column(result, "share"), column(result, "share_se")
    misses = np.array([(shares[term] - expected[term]) / errors[term] for term in expected])
    assert np.abs(misses).max() < 4
    assert 0.5 < misses.std() < 1.6
    assert sum(shares.values()) == pytest.approx(result.r2)
    assert any("standard errors of up to" in note for note in result.notes)
    assert column(sw.explain("y ~ .", dict(reversed(data.items()))), "share") == pytest.approx(shares)
