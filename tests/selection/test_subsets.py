import subprocess
import sys
from contextlib import nullcontext
from itertools import combinations

import numpy as np
import pandas as pd
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from selection.choices import correlated, every_subset, fold_masks, in_pieces, mixed, predictors

import slopewise as sw
from slopewise.relevance import sieve
from slopewise.sources.progress import watching

TERMS = [
    "a b c d g h",
    "a b g h a:b a:g g:h b:h",
    "a b h a:b a:h b:h a:b:h",
    "a b c total twin fixed g side",
    "a b total h total:h a:h b:h",
    "a d I(d^2) I(d^3) a:d g",
    "a g a:g b:g c",
]


def check_against_every_subset(data, terms, intercept=True, weights=None, keep=(), **options):
    formula = f"y ~ {int(intercept)} + " + " + ".join(terms)
    found = sw.select(formula, data, weights=weights, keep=keep, **options)
    truth, table = every_subset(data, terms, intercept, weights, keep), found.by_size
    assert list(table["size"]) == sorted({len(subset) for subset, _, _ in truth})
    best = [min(rss for subset, rss, _ in truth if len(subset) == size) for size in table["size"]]
    np.testing.assert_allclose(table["rss"], best, rtol=1e-9)
    assert found.model.bic == pytest.approx(min(bic for _, _, bic in truth), rel=1e-9)
    assert found.proven and table["proven"].all()


@pytest.fixture(params=["sieve", "relaxed sieve", "compiled walk"])
def each_search(request, monkeypatch):
    """Small problems would otherwise all go to the sieve, and need neither its relaxation nor its splits."""
    if request.param == "compiled walk":
        monkeypatch.setattr(sieve.Sieve, "takes", lambda _: False)
    elif request.param == "relaxed sieve":
        for name, value in (("_FEW_SUBSETS", 0), ("_WORTH_POLISHING", 2), ("_BATCH_CELLS", 300)):
            monkeypatch.setattr(sieve, name, value)


@settings(max_examples=20, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.sampled_from(TERMS), st.integers(0, 999), st.booleans(), st.booleans(), st.booleans())
def test_matches_every_subset_with_factors_margins_and_aliases(
    each_search, terms, seed, intercept, weighted, keeps
):
    terms = terms.split()
    keep = [terms[seed % len(terms)]] * keeps
    check_against_every_subset(mixed(seed=seed), terms, intercept, "w" if weighted else None, keep)


def test_matches_every_subset_of_correlated_numbers(each_search):
    for seed, signal in enumerate([0, 0.3]):
        data = pd.DataFrame(correlated(40, 11, seed, signal))
        check_against_every_subset(data, list(data)[1:])


@pytest.mark.parametrize("seed", [0, 5])
def test_matches_every_subset_where_several_columns_are_dependent(each_search, seed):
    rng = np.random.default_rng(seed)
    data = pd.DataFrame(correlated(40, 6, seed) | {name: rng.choice(list("pqr"), 40) for name in "ghk"})
    check_against_every_subset(data, list(data)[1:], intercept=False)


@pytest.mark.parametrize("seed", [9, 11])
def test_matches_every_subset_of_numbers_and_one_wide_factor(each_search, seed):
    data = pd.DataFrame(correlated(13, 8, seed, signal=1)).assign(g=np.resize(list("pqrs"), 13))
    check_against_every_subset(data, list(data)[1:])


@pytest.mark.filterwarnings("ignore:The search ran out")
@pytest.mark.parametrize("budget", [0, None])
def test_nearly_equal_columns_both_count(each_search, budget):
    data = correlated(50, 4)
    data["x2"], data["y"] = data["x1"] + 1e-6 * data["x2"], data["y"] + data["x2"]
    for size, terms, df, rss in sw.select("y ~ .", data, budget=budget).by_size[:, :4].rows():
        model = sw.fit(f"y ~ {terms}", data)
        assert (df, rss) == (size, pytest.approx(model.sigma**2 * model.df_resid))


def test_the_sieve_and_the_walk_agree_where_every_term_matters(monkeypatch):
    data = correlated(300, 21)
    data["y"] = data["y"] + predictors(data) @ np.repeat([0.7, 1.0], [11, 10])
    sifted = sw.select("y ~ .", data).by_size
    monkeypatch.setattr(sieve.Sieve, "takes", lambda _: False)
    assert sifted["terms"].equals(sw.select("y ~ .", data).by_size["terms"])


def test_thirty_equal_effects_are_proven_in_a_small_budget_without_numba():
    script = """
import sys, numpy as np, slopewise as sw
x = np.random.default_rng(0).standard_normal((31, 500))
found = sw.select("y ~ .", {f"x{j}": x[j] for j in range(30)} | {"y": x.sum(axis=0)}, budget=0.5)
print(found.by_size["proven"].all(), "numba" in sys.modules)
"""
    assert subprocess.check_output([sys.executable, "-c", script], text=True).split() == ["True", "False"]


def test_small_sizes_of_many_predictors_match_enumeration():
    data = correlated(60, 26)
    x, y = predictors(data), data["y"] - data["y"].mean()
    x -= x.mean(axis=0)
    gram, along = x.T @ x, x.T @ y
    table = sw.select("y ~ .", data).by_size
    for size in (1, 2, 3, 4, 23, 24, 25):
        sets = np.array(list(combinations(range(26), size)))
        slopes = np.linalg.solve(gram[sets[:, :, None], sets[:, None]], along[sets, None])[..., 0]
        assert table["rss"][size] == pytest.approx(y @ y - (slopes * along[sets]).sum(axis=1).max(), rel=1e-9)


@pytest.mark.parametrize("criterion", ["aic", "bic"])
def test_each_row_of_the_table_is_that_of_a_fit(criterion):
    data = mixed()
    found = sw.select("y ~ a * h + g + poly(d, 2) + offset(c)", data, criterion, weights="w")
    for row in found.by_size.itertuples():
        model = sw.fit(f"y ~ {row.terms} + offset(c)", data, weights="w")
        assert [row.r2, row.adj_r2, row.aic, row.bic] == pytest.approx(
            [model.r2, model.adj_r2, model.aic, model.bic]
        )
    assert getattr(found.model, criterion) <= found.by_size[criterion].min() + 1e-9


def test_the_criterion_can_choose_a_subset_that_is_not_the_closest_of_its_size():
    rng = np.random.default_rng(1)
    x = np.repeat(np.arange(20.0), 5)
    found = sw.select("y ~ x + C(x)", {"x": x, "y": x + rng.standard_normal(100)})
    assert found.terms == ["x"] and found.by_size["terms"][1] == "C(x)"
    assert "fewer coefficients" in " ".join(found.notes)


@pytest.mark.parametrize(("unit", "origin"), [(1e-170, 0), (1e170, 0), (1, 2.0**40)])
def test_units_and_origins_change_nothing(unit, origin):
    data = mixed().assign(a=lambda frame: (frame.a * 256).round())
    formula = "y ~ a * b + a * h + c"
    plain, moved = (
        sw.select(formula, each, folds=3) for each in (data, data.assign(a=data.a * unit + origin))
    )
    assert moved.terms == plain.terms
    np.testing.assert_allclose(moved.by_size[["rss", "cv_mse"]], plain.by_size[["rss", "cv_mse"]], rtol=1e-8)


def test_an_exact_fit_takes_the_fewest_terms():
    data = correlated(50, 8)
    assert sw.select("y ~ .", data | {"y": 0.1 * data["x2"] - 7.3 * data["x5"]}).terms == ["x2", "x5"]
    assert sw.select("y ~ .", data | {"y": np.full(50, 0.3)}, folds=5).terms == []


def test_more_columns_than_rows():
    data = correlated(14, 20, signal=0)
    data["y"] = 5 * data["x3"] + 0.1 * data["y"]
    found = sw.select("y ~ .", data, "cv", rule="1se", folds=5, max_size=4)
    assert found.terms == ["x3"] and found.proven
    capped = sw.select("y ~ .", data)
    assert (
        "x3" in capped.terms and len(capped.terms) < 4 and "fit these rows exactly" in " ".join(capped.notes)
    )


def test_past_the_budget_it_says_so_and_beats_forward_steps():
    data = correlated(150, 70)
    x, y, chosen, forward = predictors(data), data["y"], [], []

    def rss(columns):
        return np.linalg.lstsq(np.column_stack([np.ones(150), x[:, columns]]), y)[1][0]

    for _ in range(12):
        chosen.append(min(set(range(70)) - set(chosen), key=lambda column: rss([*chosen, column])))
        forward.append(rss(chosen))
    tasks = []

    def watcher(task, total):
        tasks.append(task)
        return nullcontext(lambda _: None)

    with pytest.warns(sw.SlopewiseWarning, match="not proven"), watching(watcher):
        found = sw.select("y ~ .", data, budget=0.05)
    table = found.by_size
    assert not found.proven and "NOT proven" in str(found) and "Searching subsets" in tasks
    assert len(table) == 71 and not table["proven"][20]
    assert table["rss"][1:13].sum() < sum(forward)
    assert table["rss"][9] == pytest.approx(
        rss([int(name[1:]) - 1 for name in table["terms"][9].split(" + ")])
    )


@pytest.mark.filterwarnings("ignore:The search ran out")
@pytest.mark.parametrize("terms", TERMS)
def test_steps_and_swaps_obey_the_same_rules(terms):
    data, terms = mixed(), terms.split()
    truth = {frozenset(subset): rss for subset, rss, _ in every_subset(data, terms, keep=terms[1:2])}
    table = sw.select("y ~ " + " + ".join(terms), data, keep=terms[1], budget=0).by_size
    assert list(table["size"]) == list(range(1, len(terms) + 1))
    names = {frozenset(term.split(":")): term for term in terms}
    for row in table.itertuples():
        subset = frozenset(names[frozenset(term.split(":"))] for term in row.terms.split(" + "))
        assert row.rss == pytest.approx(truth[subset])


@pytest.mark.parametrize("criterion", ["bic", "cv"])
def test_folds_repeat_the_search(criterion):
    data, terms = mixed(120), ["a", "b", "c", "g", "a:b"]
    found = sw.select("y ~ " + " + ".join(terms), data, criterion, folds=4, seed=3, weights="w")
    by_size, overall, counts = np.zeros(6), 0.0, dict.fromkeys(terms, 0)
    for held in fold_masks(120, 4, seed=3):
        truth = every_subset(data[~held], terms, weights="w")

        def squares(subset, held=held):
            model = sw.fit("y ~ " + " + ".join(["1", *subset]), data[~held], weights="w")
            return data.w[held] @ (data.y[held] - model.predict(data[held])) ** 2 / data.w.sum()

        bests = [
            min((each for each in truth if len(each[0]) == size), key=lambda each: each[1])
            for size in range(6)
        ]
        by_size += [squares(each[0]) for each in bests]
        winner = min(truth, key=lambda each: each[2]) if criterion == "bic" else bests[len(found.terms)]
        overall += squares(winner[0])
        for term in winner[0]:
            counts[term] += 1 / 4
    np.testing.assert_allclose(found.by_size["cv_mse"], by_size)
    assert found.cv_mse == pytest.approx(overall)
    assert dict(zip(found.stability.term, found.stability.frequency, strict=True)) == counts
    assert criterion == "bic" or len(found.terms) == by_size.argmin()


def test_chunking_changes_nothing():
    data = correlated(200, 7)
    whole, pieces = (sw.select("y ~ .", each, "cv") for each in (data, in_pieces(data, 23)))
    assert whole.terms == pieces.terms
    np.testing.assert_allclose(whole.by_size["cv_mse"], pieces.by_size["cv_mse"], rtol=1e-10)


def test_a_level_that_one_fold_alone_holds():
    data = mixed()
    data.loc[0, "g"] = "alone"
    assert np.isfinite(sw.select("y ~ a * g + b", data, "cv").by_size["cv_mse"]).all()


@pytest.mark.filterwarnings("ignore:The search ran out")
@pytest.mark.parametrize("budget", [5e-4, 1e-3])
def test_what_an_unfinished_search_calls_proven_is_best(each_search, budget):
    data = correlated(80, 28)
    cut, whole = sw.select("y ~ .", data, budget=budget).by_size, sw.select("y ~ .", data).by_size
    assert 2 < cut["proven"].sum() < 29 and cut["proven"][1]
    np.testing.assert_allclose(cut["rss"].filter(cut["proven"]), whole["rss"].filter(cut["proven"]))


@pytest.mark.parametrize("start", ["1", "0"])
def test_a_subset_is_coded_as_its_own_formula_would_be(start):
    data = mixed()
    for row in sw.select(f"y ~ {start} + I(a^2) + a:b + h + side:a + g:h", data).by_size.itertuples():
        assert row.bic == pytest.approx(sw.fit(f"y ~ {start} + {row.terms}", data).bic)


def test_a_large_response_with_no_intercept_is_not_taken_for_an_exact_fit():
    rng = np.random.default_rng(0)
    x, noise, error = rng.standard_normal((3, 60))
    table = {"g": ["a", "b", "c"] * 20, "x": x, "noise": noise, "y": 1e9 + 3 * x + error}
    found = sw.select("y ~ 0 + g + x + noise", table)
    assert list(found.terms) == ["g", "x"]
    assert found.by_size["bic"][1] == pytest.approx(sw.fit("y ~ 0 + g + x", table).bic, rel=1e-6)


@pytest.mark.parametrize("intercept", ["0", "1"])
@pytest.mark.parametrize("names", ["a b steady", "rough b total start end", "rough b total start g"])
def test_rounding_neither_makes_a_predictor_nor_hides_one(names, intercept):
    rng = np.random.default_rng(3)
    (a, b, error), start, lasted = rng.standard_normal((3, 60)), 1.7e9 + 3e7 * rng.random(60), rng.random(60)
    table = {"a": a, "b": b, "rough": a.astype(np.float32), "total": a + b, "g": ["u", "v", "w"] * 20}
    table |= {"start": start, "end": start + 60 * lasted, "steady": np.where(a + b > 0, 0.1 + 0.2, 0.3)}
    table["y"] = a + b / 2 + 3 * lasted + error / 3
    found = sw.select(f"y ~ {' + '.join([intercept, *names.split()])}", table, folds=5)
    for size, rss, cv_mse in found.by_size["size", "rss", "cv_mse"].rows():
        choices = combinations(names.split(), size)
        fits = [sw.fit(f"y ~ {' + '.join([intercept, *terms])}", table) for terms in choices]
        assert rss == pytest.approx(min(fit.sigma**2 * fit.df_resid for fit in fits), rel=1e-5)
        assert 0.8 < 60 * cv_mse / rss < 2


def test_a_fold_with_too_few_rows_chooses_as_select_would_on_those_rows():
    rng = np.random.default_rng(0)
    table = pd.DataFrame(rng.standard_normal((20, 16))).add_prefix("x")
    table["y"] = 3 * table["x0"] + rng.standard_normal(20)
    errors = [
        sw.select("y ~ .", table[~held]).model.predict(table[held]) - table["y"][held]
        for held in fold_masks(20, 4)
    ]
    assert sw.select("y ~ .", table, folds=4).cv_mse == pytest.approx(np.mean(np.concatenate(errors) ** 2))
