"""Whole-number relations, and the sparse sums that confirm them."""

from fractions import Fraction

import numpy as np
import pandas as pd
import pytest
from formulaic import model_matrix
from oracle import assert_close, exact, exact_fit
from scipy import sparse

import slopewise as sw
from slopewise.design.binding import bind
from slopewise.moments import solution
from slopewise.moments.sparse import sparse_least_squares
from slopewise.sklearn import LinearRegression
from slopewise.sources.arrays import array_source


def dummies(rows=70):
    rng = np.random.default_rng(0)
    x = np.hstack([np.eye(levels)[rng.permutation(rows) % levels] for levels in (3, 7, 20)])
    return x, x @ rng.standard_normal(30) + rng.standard_normal(rows)


def sparse_moments(x, y, weights=None):
    source = array_source(sparse.csr_array(x), y, {} if weights is None else {"w": weights})
    return sparse_least_squares(bind("y ~ .", source, None if weights is None else "w"), source)[0]


@pytest.fixture
def without_elimination(monkeypatch):
    monkeypatch.delattr(solution, "eliminate")


def assert_exact(model, x, y, aliased, weights=None):
    assert np.flatnonzero(np.isnan(model.coef)).tolist() == aliased
    design = np.delete(np.column_stack([np.ones(len(y)), x]), aliased, axis=1)
    coef, se = exact_fit(list(map(exact, design.T)), exact(y), None if weights is None else exact(weights))
    assert_close(np.delete(model.coef, aliased), coef)
    assert_close(np.delete(model.se, aliased), se)
    assert model.digits >= 10
    return design @ coef


@pytest.mark.usefixtures("without_elimination")
@pytest.mark.parametrize("weighted", [False, True])
def test_dummy_traps_copies_and_constants_need_no_elimination(tmp_path, weighted):
    x, y = dummies()
    wave = np.rint(8 * np.sin(y))
    x = np.column_stack([x, wave, np.full(len(y), 0.7), 2 * wave])
    weights = np.where(np.arange(len(y)) % 3, 0.75, 2.0) if weighted else None
    model = sw.fit_xy(x, y, weights=weights)
    assert_close(model.predict(x), assert_exact(model, x, y, [3, 10, 30, 32, 33], weights))
    with pytest.warns(UserWarning, match="NaN"):
        assert np.isnan(model.predict(x[:1] + np.eye(33)[0])).all()
    model.save(tmp_path / "model.json")
    assert np.array_equal(sw.load(tmp_path / "model.json").se, model.se, equal_nan=True)


@pytest.mark.usefixtures("without_elimination")
def test_nested_factors_with_slopes_on_a_shifted_column():
    rng = np.random.default_rng(1)
    town, t = np.arange(96) % 16, 5 + rng.integers(-9, 9, 96)
    data = pd.DataFrame({"town": town, "county": town // 4, "t": t, "y": t + 9 * rng.standard_normal(96)})
    formula = "y ~ t * C(county) + t * C(town)"
    model = sw.fit(formula, data)
    assert np.isnan(model.coef).sum() == 6
    x = model_matrix(formula, data).rhs[list(model.names)].to_numpy(float)
    assert_exact(model, x[:, 1:], data["y"], np.flatnonzero(np.isnan(model.coef)).tolist())


@pytest.mark.usefixtures("without_elimination")
def test_the_estimator_gives_the_shortest_solution_for_sparse_dummies():
    x, y = dummies(40_000)
    x = np.column_stack([x, np.arange(len(y)) % 50 == 0])
    expected = np.linalg.lstsq(x - x.mean(axis=0), y - y.mean(), rcond=1e-9)[0]
    assert_close(LinearRegression().fit(sparse.csr_array(x), y).coef_, expected, 1e-9)


@pytest.mark.parametrize("unit", [1, 2.0**100])
def test_a_column_that_only_nearly_obeys_is_kept(unit):
    x, y = dummies()
    rows = np.arange(len(y))
    x = np.column_stack([unit * (rows % 11), x, x[:, 0] + 2.0**-24 * (rows % 13)])
    assert_exact(sw.fit_xy(x, y), x, y, [4, 11, 31])


def test_a_nearly_exact_fit_on_dummies_keeps_its_digits():
    x, noise = dummies()
    x = np.column_stack([x, np.arange(len(x)) % 11])
    y = 1e7 * x @ np.arange(31) + np.sin(noise)
    assert_exact(sw.fit_xy(x, y), x, y, [3, 10, 30])


@pytest.mark.parametrize("weighted", [False, True])
def test_sparse_sums_match_exact_arithmetic(weighted):
    x, y = dummies(60)
    rows = np.arange(60)
    x = np.column_stack([1e9 + np.sin(rows), x[:, :3], 5000 * x[:, 5], rows % 4 * 0.1 * x[:, 11], rows % 7])
    weights = np.where(rows % 2, 1.0, 0.3) if weighted else None
    moments = sparse_moments(x, y, weights)
    fractions = np.vectorize(Fraction, otypes=[object])
    lines = np.column_stack(
        [fractions(np.ones(60)), fractions(np.c_[x, y]) - fractions(moments.basis.shift[:8])]
    )
    expected = lines.T @ (lines * fractions(weights)[:, None] if weighted else lines)
    errors = (fractions(moments.sums.gram.hi) + fractions(moments.sums.gram.lo) - expected).astype(float)
    sizes = np.sqrt(expected.diagonal().astype(float))
    assert np.abs(errors / sizes / sizes[:, None]).max() < 2.0**-100
