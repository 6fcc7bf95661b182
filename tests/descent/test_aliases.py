"""Whole-number relations, and the sparse sums that confirm them."""

from fractions import Fraction

import numpy as np
import pytest
from scipy import sparse

import slopewise as sw
from slopewise.design.binding import bind
from slopewise.moments.aliases import whole_aliases
from slopewise.moments.sparse import sparse_least_squares
from slopewise.sources.arrays import array_source


def dummies(rows=400):
    rng = np.random.default_rng(0)
    x = np.hstack([np.eye(levels)[rng.integers(levels, size=rows)] for levels in (3, 7, 9)])
    return x, x @ rng.standard_normal(19) + rng.standard_normal(rows)


def sparse_moments(x, y, weights=None):
    source = array_source(sparse.csr_array(x), y, {} if weights is None else {"w": weights})
    return sparse_least_squares(bind("y ~ .", source, None if weights is None else "w"), source)[0]


def test_dummy_traps_copies_and_constants_are_found_and_set_aside():
    x, y = dummies()
    x = np.column_stack([x, np.sin(y), np.full(len(y), 0.7), 2 * np.sin(y)])
    assert np.flatnonzero(~whole_aliases(sparse_moments(x, y)).kept).tolist() == [3, 10, 19, 21, 22]
    model, design = sw.fit_xy(x, y), np.column_stack([np.ones(len(y)), x])
    kept = np.isfinite(model.coef)
    coef, (rss,), *_ = np.linalg.lstsq(design[:, kept], y)
    assert kept.sum() == 18
    assert model.coef[kept] == pytest.approx(coef, rel=1e-10)
    variances = np.linalg.inv(design[:, kept].T @ design[:, kept]).diagonal() * rss / (len(y) - 18)
    assert model.se[kept] ** 2 == pytest.approx(variances, rel=1e-10)
    assert model.predict(x) == pytest.approx(design[:, kept] @ coef)


@pytest.mark.parametrize("unit", [1, 1e30])
def test_a_column_that_only_nearly_obeys_is_kept(unit):
    x, y = dummies()
    x = np.column_stack([unit * np.cos(y), x, x[:, 0] + 1e-11 * np.sin(np.arange(len(y)))])
    assert whole_aliases(sparse_moments(x, y)) is None
    assert np.isfinite(sw.fit_xy(x, y).coef[-1])


@pytest.mark.parametrize("weighted", [False, True])
def test_sparse_sums_match_exact_arithmetic(weighted):
    x, y = dummies(60)
    rows = np.arange(60)
    x = np.column_stack([1e9 + np.sin(rows), x[:, :3], 5000 * x[:, 5], rows % 4 * 0.1 * x[:, 11], rows % 7])
    weights = np.where(rows % 2, 1.0, 0.3) if weighted else None
    moments = sparse_moments(x, y, weights)
    exact = np.vectorize(Fraction, otypes=[object])
    lines = np.column_stack([exact(np.ones(60)), exact(np.c_[x, y]) - exact(moments.basis.shift[:8])])
    expected = lines.T @ (lines * exact(weights)[:, None] if weighted else lines)
    errors = (exact(moments.sums.gram.hi) + exact(moments.sums.gram.lo) - expected).astype(float)
    sizes = np.sqrt(expected.diagonal().astype(float))
    assert np.abs(errors / sizes / sizes[:, None]).max() < 2.0**-100
