"""Sparse matrices below the column limit, and matrix-free fits past it."""

import pickle
import tracemalloc

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from scipy.sparse.linalg import lsqr

import slopewise as sw
from slopewise.api import fit
from slopewise.inference.sparse import from_nonzeros
from slopewise.sources.arrays import array_source


def sample(rows, columns, per_row=4):
    rng = np.random.default_rng(0)
    x = sparse.random_array((rows, columns), density=per_row / columns, format="csr", random_state=rng)
    return x, 2 + x @ rng.standard_normal(columns) + rng.standard_normal(rows)


@pytest.fixture(scope="module")
def wide():
    return sample(30_000, 5_200)


@pytest.fixture(params=["blocks", "nonzeros"])
def route(request, monkeypatch):
    monkeypatch.setattr(fit, "_SPARSE_WORK", 0 if request.param == "nonzeros" else np.inf)


@pytest.mark.parametrize("kind", [sparse.csr_matrix, sparse.csc_array, sparse.coo_array, sparse.lil_array])
@pytest.mark.parametrize("solver", ["direct", "sgd"])
def test_every_format_fits_and_predicts(kind, solver):
    x, y = sample(300, 20)
    model = sw.fit_xy(kind(x), y, solver=solver)
    design = np.column_stack([np.ones(300), x.toarray()])
    assert model.coef == pytest.approx(np.linalg.lstsq(design, y)[0], abs=1e-3)
    assert model.predict(kind(x)) == pytest.approx(design @ model.coef)


@pytest.mark.parametrize("intercept", [True, False])
def test_awkward_columns_and_rows_give_the_dense_answer(route, intercept):
    x, y = sample(600, 40, 2)
    rows = np.arange(600)
    dense = np.column_stack(
        [1.7e12 + rows, x.toarray(), np.eye(3)[rows % 3], np.zeros(600), (rows % 9 > 0) * 0.1]
    )
    weights = 0.3 + rows % 5.0
    dense[5, 7], y[9], weights[11] = np.nan, np.nan, 0
    ours, theirs = (sw.fit_xy(each, y, intercept, weights) for each in (sparse.csr_array(dense), dense))
    assert ours.coef == pytest.approx(theirs.coef, rel=1e-9, nan_ok=True)
    assert ours.se == pytest.approx(theirs.se, rel=1e-9, nan_ok=True)
    assert ours.aic == pytest.approx(theirs.aic)
    assert ours.to_dict()["dropped"] == theirs.to_dict()["dropped"]
    assert np.array_equal(ours._fit.moments.sums.low, theirs._fit.moments.sums.low)


def test_an_infinity_is_located(route):
    x, y = sample(600, 40, 2)
    x = x.tolil()
    x[76, 3] = np.inf
    with pytest.raises(sw.SlopewiseError, match="'x4' is infinite in row 77"):
        sw.fit_xy(x, y)


def test_repeated_entries_add_up_and_the_input_is_untouched():
    x = sparse.csr_array(([1.0, 2, 1, 5], [0, 0, 0, 0], [0, 2, 3, 4]), shape=(3, 1))
    assert sw.fit_xy(x, [6, 2, 10], intercept=False).coef == pytest.approx([2])
    assert x.data.tolist() == [1, 2, 1, 5]


@pytest.mark.parametrize("intercept", [True, False])
def test_past_the_limit_descent_agrees_with_lsqr(wide, intercept):
    x, y = wide
    weights = 1.0 + np.arange(len(y)) % 3
    tracemalloc.start()
    model = sw.fit_xy(x, y, intercept, weights, solver="descent")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    design, root = sparse.hstack([np.ones((len(y), 1)), x]) if intercept else x, np.sqrt(weights)
    expected, _, _, residual_norm, *_ = lsqr(
        sparse.diags_array(root) @ design, root * y, atol=1e-14, btol=1e-14
    )
    assert model.coef == pytest.approx(expected, abs=1e-5)
    assert model.sigma == pytest.approx(residual_norm / np.sqrt(len(y) - len(expected)))
    assert model.predict(x) == pytest.approx(design @ model.coef)
    assert np.isnan(model.se).all()
    assert "no standard errors" in " ".join(model.notes)
    assert peak < 30e6


def test_timestamps_constants_and_gaps_past_the_limit(wide):
    x, y = wide
    time = np.arange(len(y), dtype=float)
    y = np.where(time == 3, np.nan, y + 0.01 * time)
    near, far = (
        sw.fit_xy(
            sparse.hstack([np.column_stack([time + origin, np.full(len(y), 0.7)]), x]), y, solver="descent"
        )
        for origin in (0, 1.7e12)
    )
    assert far.coef[1:] == pytest.approx(near.coef[1:], abs=1e-5)
    assert (far.coef[1], far.coef[2], far.nobs) == (pytest.approx(0.01, rel=1e-3), 0, len(y) - 1)


def test_dense_with_more_columns_than_rows_is_fitted_exactly():
    rng = np.random.default_rng(0)
    x, y = rng.standard_normal((40, 5_100)), rng.standard_normal(40)
    assert sw.fit_xy(x, y, solver="descent").predict(x) == pytest.approx(y)


def test_a_formula_with_thousands_of_levels(tmp_path, cli):
    rng = np.random.default_rng(0)
    ids, x, kind = np.arange(18_000) // 3, rng.standard_normal(18_000), rng.choice(["a", "b"], 18_000)
    y = np.sin(ids) + x * np.where(kind == "b", 3, 2) + rng.standard_normal(18_000)
    table = pd.DataFrame({"id": [f"p{i}" for i in ids], "x": x, "kind": kind, "y": y})
    with pytest.raises(sw.SlopewiseError, match='solver="descent"'):
        sw.fit("y ~ id + x * kind", table)
    model = sw.fit("y ~ id + x * kind", table, solver="descent")

    columns = pd.DataFrame({"x": x, "b": kind == "b", "xb": x * (kind == "b"), "y": y}, dtype=float)
    within = (columns - columns.groupby(ids).transform("mean")).to_numpy()
    slopes = np.linalg.lstsq(within[:, :3], within[:, 3])[0]
    assert model.names[-3:] == ("x", "kind[T.b]", "x:kind[T.b]")
    assert model.coef[-3:] == pytest.approx(slopes, abs=1e-6)
    assert y - model.predict(table) == pytest.approx(within[:, 3] - within[:, :3] @ slopes, abs=1e-4)

    model.save(tmp_path / "model.json")
    (tmp_path / "new.csv").write_text(f"id,x,kind\np0,{x[0]},{kind[0]}\nstranger,1,a\n")
    done = cli("predict", tmp_path / "model.json", tmp_path / "new.csv")
    assert float(done.stdout.splitlines()[1].split(",")[-1]) == pytest.approx(model.predict(table)[0])
    assert "1 of 2 rows" in done.stderr


def test_a_wide_model_opens_whole(wide, tmp_path):
    model = sw.fit_xy(*wide, solver="descent")
    model.save(tmp_path / "model.json")
    for copy in (sw.load(tmp_path / "model.json"), pickle.loads(pickle.dumps(model))):
        assert np.array_equal(copy.predict(wide[0]), model.predict(wide[0]))
        assert (str(copy), str(copy.descent)) == (str(model), str(model.descent))
    assert model.tidy().shape == (5_201, 7)
    with pytest.raises(sw.SlopewiseError, match="cross-products"):
        model.anova()
    with pytest.raises(sw.SlopewiseError, match="fitted on 5,200"):
        model.predict(wide[0][:, :9])


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({}, 'use solver="descent"'),
        ({"solver": "sgd"}, 'use solver="descent"'),
        ({"solver": "descent", "cov": "HC3"}, "no standard errors"),
        ({"solver": "descent", "rate": 9}, "diverged"),
        ({"solver": "descent", "weights": -np.ones(30_000)}, "negative"),
        ({"solver": "descent", "weights": np.zeros(30_000)}, "No row"),
        ({"solver": "descent", "weights": [1, 2]}, "same length"),
    ],
)
def test_refusals_past_the_limit(wide, options, cause):
    with pytest.raises(sw.SlopewiseError, match=cause):
        sw.fit_xy(*wide, **options)


@pytest.mark.parametrize("intercept", [True, False])
def test_predictions_from_nonzeros_match_the_dense_ones_or_stand_aside(intercept):
    x, y = sample(300, 20)
    dense = np.column_stack([1e9 + np.arange(300), x.toarray(), np.zeros(300)])
    model = sw.fit_xy(dense, y, intercept)

    def quick():
        return from_nonzeros(model._predictor, array_source(sparse.csr_array(dense)))

    assert quick() == pytest.approx(model.predict(dense), rel=1e-12)
    dense[0, -1] = 1  # The fit never saw this column vary.
    assert quick() is None
