import pickle
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from formulaic import model_matrix
from hypothesis import given, settings
from hypothesis import strategies as st
from selection.choices import correlated, fold_masks, in_pieces, mixed, predictors
from sklearn.linear_model import ElasticNet, Ridge

import slopewise as sw
from slopewise.moments import folds
from slopewise.moments.folds import Folds


def standardised(x, w, intercept=True):
    mean = np.average(x, axis=0, weights=w) * intercept
    scale = np.sqrt(np.average((x - mean) ** 2, axis=0, weights=w))
    return (x - mean) / scale, mean, scale


def reference(x, y, w, alpha, l1_ratio, intercept=True):
    """scikit-learn's intercept and slopes, in the original units."""
    z, mean, scale = standardised(x, w, intercept)
    model = Ridge(alpha * w.sum(), fit_intercept=intercept)
    if l1_ratio:
        model = ElasticNet(alpha, l1_ratio=l1_ratio, fit_intercept=intercept, tol=1e-13, max_iter=10**6)
    slopes = model.fit(z, y, sample_weight=w).coef_ / scale
    return model.intercept_ - mean @ slopes, slopes


@pytest.mark.parametrize("l1_ratio", [0, 0.3, 1])
@pytest.mark.parametrize("right", ["a * b + I(d**2) + d + g * a", "0 + g + a + a:g + b", "0 + a + b"])
def test_matches_scikit_learn_with_weights_factors_and_products(right, l1_ratio):
    data, intercept = mixed(), not right.startswith("0")
    model = sw.fit_penalized(f"y ~ {right}", data, l1_ratio, 0.03, weights="w")
    x = model_matrix(right, data).iloc[:, int(intercept) :]
    constant, slopes = reference(x.to_numpy(float), data.y, data.w.to_numpy(), 0.03, l1_ratio, intercept)
    np.testing.assert_allclose(np.sort(model.coef[int(intercept) :]), np.sort(slopes), atol=1e-7)
    np.testing.assert_allclose(model.predict(data), constant + x @ slopes, atol=1e-7)
    assert not intercept or model.coef[0] == pytest.approx(constant, abs=1e-7)


@settings(max_examples=25)
@given(
    st.sampled_from([(8, 30), (25, 170), (60, 12), (200, 160)]),
    st.sampled_from([0, 0.05, 0.5, 1, 1]),
    st.sampled_from([1e-6, 1e-3, 0.1]),
    st.integers(0, 99),
)
def test_the_whole_path_is_optimal_on_wide_and_dependent_columns(shape, l1_ratio, alpha, seed):
    data = correlated(*shape, seed)
    data["x2"], data["x3"], data["x4"] = data["x1"], data["x5"] + data["x6"], data["x7"] + 1e-5 * data["x4"]
    model = sw.fit_penalized("y ~ .", data, l1_ratio, alpha)
    z, _, scale = standardised(predictors(data), None)
    for penalty, coef in zip(model.path["alpha"], model.path_coef, strict=True):
        b, residual = coef[1:] * scale, data["y"] - coef[0] - predictors(data) @ coef[1:]
        pull = z.T @ residual / len(z) - penalty * (1 - l1_ratio) * b
        assert np.abs(pull).max() < penalty * l1_ratio + 1e-7
        np.testing.assert_allclose(pull[b != 0], penalty * l1_ratio * np.sign(b[b != 0]), atol=1e-7)


@pytest.mark.parametrize(("shape", "l1_ratio"), [((80, 6), 1), ((30, 160), 0.5), ((200, 155), 0)])
def test_cross_validation_matches_refitting_each_fold(shape, l1_ratio):
    data = correlated(*shape)
    data["w"] = w = np.random.default_rng(0).integers(0, 4, shape[0]) * 0.5
    x, y = predictors(data), data["y"]
    model = sw.fit_penalized("y ~ .", data, l1_ratio, folds=4, weights="w", seed=7)
    errors, shares = [], []
    for held in fold_masks(shape[0], 4, seed=7):
        constant, slopes = reference(x[~held], y[~held], w[~held], model.path["alpha"][30], l1_ratio)
        errors.append(np.average((y - constant - x @ slopes)[held] ** 2, weights=w[held]))
        shares.append(w[held].sum())
    mse = np.average(errors, weights=shares)
    se = np.sqrt(np.average((errors - mse) ** 2, weights=shares) / 3)
    assert [model.path["cv_mse"][30], model.path["cv_se"][30]] == pytest.approx([mse, se], rel=1e-6)
    assert model.cv_mse == pytest.approx(model.path["cv_mse"].min())
    given_alpha = sw.fit_penalized("y ~ .", data, l1_ratio, model.alpha, weights="w")
    np.testing.assert_allclose(model.coef, given_alpha.coef, atol=1e-8)


def test_one_standard_error_rule():
    best, simple = (sw.fit_penalized("y ~ .", correlated(100, 12), rule=rule) for rule in ("min", "1se"))
    path, row = best.path, best.glance()
    assert (
        simple.alpha
        == path.filter(path["cv_mse"] <= best.cv_mse + row["cv_se"][0])["alpha"].max()
        > best.alpha
    )


@pytest.mark.parametrize("l1_ratio", [0, 0.5, 1])
def test_the_path_goes_deep_enough_for_a_strong_signal_in_large_units(l1_ratio):
    data = correlated(300, 4, signal=0)
    data["y"] = 1e6 * (data["x1"] - data["x2"]) + 10 * data["y"]
    assert sw.fit_penalized("y ~ .", data, l1_ratio).cv_mse < 130


@pytest.mark.parametrize(("unit", "origin"), [(1e-170, 0), (1e170, 0), (1, 2.0**40)])
def test_a_column_s_units_and_origin_change_nothing(unit, origin):
    data = mixed().assign(a=lambda frame: (frame.a * 256).round())
    moved = data.assign(a=data.a * unit + origin)
    plain, other = (sw.fit_penalized("y ~ a + b + g", each, 0.5) for each in (data, moved))
    np.testing.assert_allclose(other.predict(moved), plain.predict(data), rtol=1e-9)
    assert other.coef[1] * unit == pytest.approx(plain.coef[1])


def test_rows_without_weight_cannot_spoil_the_shift():
    data = correlated(100, 3) | {"w": np.arange(100) % 5 == 0}
    data["x1"] = np.where(data["w"], data["x1"], 1e9)
    data["w"] = np.where(data["w"], 1.0, 1e-40)
    constant, slopes = reference(predictors(data)[::5], data["y"][::5], np.ones(20), 0.01, 1)
    model = sw.fit_penalized("y ~ .", data, alpha=0.01, weights="w")
    np.testing.assert_allclose(model.coef, [constant, *slopes], atol=1e-8)


def test_no_penalty_is_least_squares_and_constants_stay_zero():
    data = mixed()
    model = sw.fit_penalized("y ~ a + g + fixed", data, alpha=0)
    np.testing.assert_allclose(model.coef, [*sw.fit("y ~ a + g", data).coef, 0], atol=1e-9)
    assert "fixed" not in model.equation() and "fixed" in model.notes[-1]
    assert sw.fit_penalized("fixed ~ a + g", data).coef.tolist() == [0.7, 0, 0, 0, 0]
    assert sw.fit_penalized("y ~ 1", data, 0).coef == pytest.approx([data.y.mean()])


@given(st.integers(2, 12), st.integers(-5, 2**70), st.integers(0, 60), st.integers(0, 60))
def test_folds_are_even_and_depend_on_position_alone(count, seed, first, second):
    dealt = Folds(count, seed)
    whole = dealt.members(0, first + second)
    assert sorted(np.concatenate(whole)) == list(range(first + second))
    assert np.ptp(list(map(len, whole))) <= 1
    for own, before, after in zip(whole, dealt.members(0, first), dealt.members(first, second), strict=True):
        assert list(own) == [*before, *(after + first)]


@pytest.mark.parametrize("shape", [(200, 5), (20, 160)])
def test_chunking_and_passes_change_nothing(monkeypatch, shape):
    data = correlated(*shape)
    whole = sw.fit_penalized("y ~ .", data, folds=3)
    monkeypatch.setattr(folds, "_MOST_CELLS_PER_BLOCK", 100)
    pieces = sw.fit_penalized("y ~ .", in_pieces(data, 7), folds=3)
    np.testing.assert_allclose(whole.path["cv_mse"], pieces.path["cv_mse"], rtol=1e-8)


def test_wide_data_with_factors_and_gaps():
    data = pd.DataFrame(correlated(40, 160)).assign(g=list("abcd") * 10)
    data.loc[1, "x5"], data.loc[2, "g"] = np.nan, None
    model, kept = sw.fit_penalized("y ~ .", data, 0, 0.5), data.dropna()
    x = pd.get_dummies(kept.drop(columns="y"), drop_first=True).to_numpy(float)
    constant, slopes = reference(x, kept.y, np.ones(38), 0.5, 0)
    np.testing.assert_allclose(model.coef, [constant, *slopes], atol=1e-9)
    assert model.to_dict()["dropped"]["missing"] == {"x5": 1, "g": 1}


@pytest.mark.parametrize("alpha", [None, 0, 1e9])
def test_saves_pickles_prints_and_plots(tmp_path, alpha):
    data = mixed()
    model = sw.fit_penalized("y ~ poly(a, 2) + g * b + offset(c)", data, 0.5, alpha)
    model.save(tmp_path / "model.json")
    for twin in (sw.load(tmp_path / "model.json"), pickle.loads(pickle.dumps(model))):
        assert str(twin) == str(model) and twin.path.equals(model.path)
        np.testing.assert_array_equal(twin.predict(data), model.predict(data))
    assert "no standard errors" in str(model) and len(model.plot().axes) == 1 + (alpha is None)
    with pytest.warns(sw.SlopewiseWarning, match="never saw"):
        assert np.isnan(model.predict(data.assign(g="new"))).all()


def test_a_model_saved_in_format_1_loads_and_predicts():
    model = sw.load(Path(__file__).parents[1] / "fixtures" / "penalized-v1.json")
    assert model.names == ("Intercept", "flipper_length_mm", "species[T.Chinstrap]", "species[T.Gentoo]")
    prediction = model.predict({"flipper_length_mm": [210], "species": ["Gentoo"]})
    assert [prediction[0], model.coef @ [1, 210, 0, 1]] == pytest.approx([4792.014] * 2)


@pytest.mark.parametrize(
    "options",
    [
        {"l1_ratio": 1.5},
        {"alpha": -1},
        {"alpha": np.nan},
        {"alpha": [1]},
        {"folds": 1},
        {"rule": "x"},
        {"seed": 0.5},
    ],
)
def test_refuses_bad_options(options):
    with pytest.raises(sw.SlopewiseError, match=f"{next(iter(options))} cannot be"):
        sw.fit_penalized("y ~ a", mixed(), **options)


def test_refuses_too_few_rows_and_names_the_first_bad_one():
    with pytest.raises(sw.SlopewiseError, match="2 usable rows"):
        sw.fit_penalized("y ~ a", mixed(2))
    data = mixed()
    data.loc[16:, "a"] = np.inf
    with pytest.raises(sw.SlopewiseError, match="row 17"):
        sw.fit_penalized("y ~ a", data)
