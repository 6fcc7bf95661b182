import io

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose
from scipy import stats

import slopewise as sw

pytestmark = pytest.mark.filterwarnings("error")


def points(axes):
    return np.vstack([line.get_xydata() for line in axes.lines if line.get_linestyle() == "None"])


def curves(axes):
    return [line.get_xydata().T for line in axes.lines if line.get_linestyle() != "None"]


def titles(figure):
    return [axes.get_title("left") for axes in figure.axes]


def test_the_line_has_statsmodels_bands(table):
    (axes,) = sw.fit("y ~ x + I(x^2)", table).plot(table, "line", level=0.9).axes
    (grid, line), (_, upper), (_, lower) = curves(axes)
    expected = (
        smf.ols("y ~ x + I(x**2)", table)
        .fit()
        .get_prediction(pd.DataFrame({"x": grid}))
        .summary_frame(alpha=0.1)
    )
    assert_allclose(np.c_[line, lower, upper], expected[["mean", "obs_ci_lower", "obs_ci_upper"]])
    assert axes.collections[0].get_paths()[0].vertices[:, 1].max() == pytest.approx(
        expected.mean_ci_upper.max()
    )
    assert_allclose(points(axes), table[["x", "y"]])


def test_an_effect_shows_the_component_plus_the_residual(table):
    axes = sw.fit("y ~ x + z + g", table).plot(table, "effects").axes[0]
    results = smf.ols("y ~ x + z + g", table).fit()
    assert np.ptp(points(axes)[:, 1] - results.params["x"] * table.x - results.resid) < 1e-9


def test_the_overview_has_a_plot_for_each_effect(table):
    figure = sw.fit("y ~ x * g + poly(z, 2)", table).plot(table)
    assert titles(figure)[4:] == ["Coefficients", "Effect of z", "Effect of x and g"]


def test_large_data_is_sampled_with_its_extremes():
    rng = np.random.default_rng(0)
    x, y = rng.normal(size=(2, 400_000))
    y[123_456], x[7] = 40, 25
    model = sw.fit_xy(x, y)
    line, _, qq, _ = model.plot((x, y)).axes
    assert len(points(line)) < 3500
    assert list(points(line).max(axis=0)) == pytest.approx([25, 40])
    normal, shown = points(qq).T
    standard = np.sort(y - model.predict(x)) / model.sigma
    assert_allclose(
        shown, standard[np.rint(stats.norm.cdf(normal) * 400_000.25 - 0.625).astype(int)], atol=0.01
    )


def test_the_sample_does_not_depend_on_chunks(table, in_chunks):
    many = table.sample(9000, replace=True, random_state=0)
    many["y"] += np.random.default_rng(0).normal(size=9000)
    many["x"] += np.random.default_rng(1).normal(size=9000)
    model = sw.fit("y ~ x", many)
    whole, parts = (points(model.plot(data, "residuals").axes[0]) for data in (many, in_chunks(many, 700)))
    assert_allclose(whole, parts, atol=1e-10)


def test_dollars_are_not_mathematics(table):
    data = table.rename(columns={"x": "$a_{$", "y": "$^$"}).replace({"g": {"b": r"$\b$", "c": "_c"}})
    figure = sw.fit("`$^$` ~ `$a_{$` * g + z", data).plot(data)
    figure.savefig(io.BytesIO())
    assert len(figure.axes[-1].get_legend().get_texts()) == 3


@pytest.mark.parametrize(
    "formula",
    ["y ~ 1", "y ~ 0 + g", "I(2 * x) ~ x", "y ~ x + z + I(x + z)", "y ~ log(x - z + 9) + offset(w)"],
)
def test_awkward_models_are_drawn(table, formula):
    for axes in sw.fit(formula, table).plot(table).axes:
        assert np.isfinite([axes.get_xlim(), axes.get_ylim()]).all()
        assert axes.texts or len(points(axes))


def test_held_out_rows_have_no_leverage_plot(table):
    model = sw.fit("y ~ x", table[:200])
    assert titles(model.plot(table[200:])) == ["The fit", "Residuals", "Normal Q-Q"]


@pytest.mark.parametrize(
    ("kind", "message"), [("line", "effects"), ("pie", "overview"), ("leverage", "fitted on")]
)
def test_refusals(table, kind, message):
    with pytest.raises(sw.SlopewiseError, match=message):
        sw.fit("y ~ x + z", table).plot(table[:50], kind)


def test_coefficients_need_no_data(table):
    model = sw.fit("y ~ x + z", table)
    intervals = [x for x, _ in curves(model.plot(kind="coefficients").axes[0])[1:]]
    assert_allclose(intervals, smf.ols("y ~ x + z", table).fit().conf_int()[1:])


def test_a_wild_row_does_not_flatten_a_factors_effect(table):
    table.loc[5, "y"] = 200
    axes = sw.fit("y ~ g + x", table).plot(table, "effects").axes[0]
    assert axes.get_ylim()[1] < 60
    (arrow,) = (line for line in axes.lines if line.get_marker() == "^")
    assert list(arrow.get_xdata()) == ["abc".index(table.g[5])]
