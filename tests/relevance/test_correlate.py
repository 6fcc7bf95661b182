import itertools
from fractions import Fraction

import numpy as np
import pandas as pd
import polars as pl
import pytest
import scipy.stats
from hypothesis import given
from hypothesis import strategies as st

import slopewise as sw


def sample(rows=200, gaps=0.0, count=4):
    rng = np.random.default_rng(rows)
    values = rng.standard_normal((count, rows)) + rng.standard_normal(rows)
    values[1] = values[1].round()
    values[:-1][rng.random((count - 1, rows)) < gaps] = np.nan
    return {f"x{k}": each for k, each in enumerate(values)}


def shared_rows(data, a, b):
    both = np.array([data[a], data[b]], dtype=float)
    return both[:, ~np.isnan(both).any(axis=0)]


@pytest.mark.parametrize("target", [None, "x2"])
@pytest.mark.parametrize(("rows", "gaps"), [(200, 0), (200, 0.2), (140_000, 0), (140_000, 2e-5)])
@pytest.mark.parametrize("method", ["pearson", "spearman"])
def test_each_pair_matches_scipy_on_its_own_rows(method, rows, gaps, target):
    data = sample(rows, gaps)
    table = sw.correlate(data, method=method, target=target, level=0.9)
    assert table.columns == ["a", "b", "r", "lower", "upper", "p", "n"]
    assert len(table) == (3 if target else 6)
    for a, b, r, lower, upper, p, n in table.rows():
        both = shared_rows(data, a, b)
        expected = getattr(scipy.stats, f"{method}r")(*both)
        assert (r, n) == (pytest.approx(expected.statistic, rel=1e-12), both.shape[1])
        assert p == pytest.approx(expected.pvalue, rel=1e-8, abs=0)
        if method == "pearson":
            assert (lower, upper) == pytest.approx(expected.confidence_interval(0.9), rel=1e-10)
    if target:
        assert set(table["a"]) == {target}
        assert table["r"].abs().is_sorted(descending=True)


def test_a_target_among_many_columns():
    data = sample(count=130)
    for a, b, r in sw.correlate(data, target="x7").select("a", "b", "r").rows():
        assert r == pytest.approx(np.corrcoef(data[a], data[b])[0, 1])


CELLS = st.one_of(st.none(), st.integers(-2, 2))


@given(
    st.lists(st.tuples(CELLS, CELLS, CELLS), max_size=12).map(lambda rows: [*rows, (1, 1, None)]),
    st.sampled_from([0.0, 0.1, 1.7e12]),
    st.sampled_from([1.0, 1e-200, 1e200]),
    st.integers(1, 12),
)
def test_pearson_agrees_with_exact_arithmetic_in_any_units_and_chunks(rows, origin, unit, chunk):
    values = (np.array(rows, dtype=float) + origin) * unit
    data = dict(zip("abc", values.T, strict=True))
    chunks = (dict(zip("abc", values[at : at + chunk].T, strict=True)) for at in range(0, len(rows), chunk))
    for a, b, r in sw.correlations(chunks).table.select("a", "b", "r").rows():
        x, y = ([Fraction(value) for value in each] for each in shared_rows(data, a, b))
        xx, yy, xy = (
            len(x) * sum(i * j for i, j in zip(u, v, strict=True)) - sum(u) * sum(v)
            for u, v in ((x, x), (y, y), (x, y))
        )
        expected = float(xy * abs(xy) / (xx * yy)) if xx and yy else np.nan
        assert r * abs(r) == pytest.approx(expected, abs=1e-12, nan_ok=True)


def test_shared_rows_far_from_the_rest_keep_their_digits():
    data = sample()
    data["x0"] = np.where(np.arange(200) < 30, data["x0"] + 1e12, data["x0"])
    data["x2"][30:] = np.nan
    expected = np.corrcoef(data["x0"][:30] - 1e12, data["x2"][:30])[0, 1]
    assert sw.correlate(data, ["x0", "x2"])["r"][0] == pytest.approx(expected, rel=1e-12)


def partial_by_residuals(data, a, b):
    rest = np.column_stack([np.ones(len(data[a])), *(data[name] for name in data if name not in (a, b))])
    pair = np.column_stack([data[a], data[b]])
    coef, _, rank, _ = np.linalg.lstsq(rest, pair, rcond=1e-10)
    left = (pair - rest @ coef).T
    return np.corrcoef(left)[0, 1] if left.std(axis=1).min() > 1e-9 else np.nan, len(pair) - rank - 1


def test_partial_matches_the_correlation_of_residuals_on_complete_rows():
    data = sample(gaps=0.1)
    complete = {name: values.to_numpy() for name, values in pd.DataFrame(data).dropna().items()}
    for a, b, r, _, upper, p, n in sw.correlate(data, method="partial").rows():
        expected, df = partial_by_residuals(complete, a, b)
        assert (r, n) == (pytest.approx(expected), len(complete[a]))
        assert p == pytest.approx(2 * scipy.stats.t.sf(abs(r) * np.sqrt(df / (1 - r * r)), df))
        assert upper == pytest.approx(np.tanh(np.arctanh(r) + 1.959964 / np.sqrt(df - 1)))


@pytest.mark.parametrize("copies", [0, 1])
def test_partial_with_exact_relations_in_any_order(copies):
    data = sample(count=5)
    data |= {"total": data["x0"] - 3 * data["x1"], "flat": np.ones(200)} | (
        {"copy": 2 * data["x0"]} if copies else {}
    )
    for turn, target in itertools.product(range(len(data)), [None, "total"]):
        table = sw.correlations(data, np.roll(list(data), turn), "partial", target).table
        expected, df = np.transpose(
            [partial_by_residuals(data, a, b) for a, b in table.select("a", "b").rows()]
        )
        assert list(table["r"]) == pytest.approx(list(expected), nan_ok=True)
        with np.errstate(divide="ignore"):
            t = np.abs(expected) * np.sqrt(df / (1 - expected**2))
        assert list(table["p"]) == pytest.approx(list(2 * scipy.stats.t.sf(t, df)), nan_ok=True)


@pytest.mark.parametrize("method", ["pearson", "spearman", "partial"])
def test_a_constant_gives_nan_and_a_note(method):
    with pytest.warns(sw.SlopewiseWarning, match="'flat' never varies"):
        table = sw.correlate(sample(count=2) | {"flat": np.full(200, 0.1)}, method=method)
    assert list(table["r"].is_nan()) == list(table["p"].is_nan()) == [False, True, True]


@pytest.mark.parametrize("method", ["pearson", "spearman", "partial"])
@pytest.mark.parametrize("gaps", [0, 0.2])
def test_infinity_is_refused_with_its_place(method, gaps):
    data = sample(gaps=gaps)
    for values in data.values():
        values[41] = 1.0
    data["x3"][41] = np.inf
    with pytest.raises(sw.SlopewiseError, match="'x3' is infinite in row 42"):
        sw.correlate(data, method=method)


@pytest.mark.parametrize("method", ["pearson", "spearman"])
def test_a_file_matches_pandas(penguins, method):
    frame = pd.read_csv(penguins)
    assert sw.correlations(penguins, method=method).matrix == pytest.approx(
        frame.corr(method, numeric_only=True).to_numpy()
    )
    assert isinstance(sw.correlate(frame), pd.DataFrame)
    assert isinstance(sw.correlate(penguins), pl.DataFrame)


def test_booleans_dates_and_odd_names_take_part():
    days = np.arange(20) ** 2
    data = {"C": days > 50, "when`s": days.astype("M8[D]"), ".": days, "word": ["a", "b"] * 10}
    result = sw.correlations(data)
    assert result.matrix == pytest.approx(np.corrcoef([days > 50, days, days]))
    assert result.notes == ("Left out, as text: 'word'.",)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"method": "kendall"}, "pearson, spearman, partial"),
        ({"target": "species"}, "'species' holds text"),
        ({"target": "body_mas_g"}, "body_mass_g"),
        ({"columns": "year"}, "only 'year'"),
        ({"level": 95}, "between 0 and 1"),
        ({"target": np.zeros(3)}, "takes column names"),
    ],
)
def test_refusals(penguins, options, message):
    with pytest.raises(sw.SlopewiseError, match=message):
        sw.correlate(penguins, **options)


@pytest.mark.parametrize("method", ["pearson", "spearman", "partial"])
def test_a_table_without_rows_is_refused(method):
    with pytest.raises(sw.SlopewiseError, match="no rows"):
        sw.correlate({"a": np.zeros(0), "b": np.zeros(0)}, method=method)


def test_a_matrix_has_numbered_columns():
    matrix = np.column_stack(list(sample().values()))
    found = sw.correlations(matrix)
    assert found.names == ("x1", "x2", "x3", "x4")
    assert found.matrix == pytest.approx(np.corrcoef(matrix.T))


def test_p_values_of_very_many_pairs_stay_with_their_pairs():
    x = np.random.default_rng(0).standard_normal((30, 200))
    first, second = np.triu_indices(200, 1)
    expected = scipy.stats.pearsonr(x[:, first], x[:, second]).pvalue
    np.testing.assert_allclose(sw.correlate(x)["p"], expected, rtol=1e-9)
