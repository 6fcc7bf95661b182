import io
import json

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from sklearn import metrics

import slopewise as sw


@pytest.fixture
def saved(table, tmp_path):
    model = sw.fit("log(y) ~ x + g", table[:200])
    model.save(tmp_path / "model.json")
    return model, tmp_path / "model.json"


def test_scores_agree_with_scikit_learn_and_statsmodels(table, in_chunks):
    train, test = table[:200], table[200:]
    frame = smf.ols("y ~ x + g", train).fit().get_prediction(test).summary_frame(alpha=0.2)
    expected = {
        "rmse": metrics.root_mean_squared_error(test.y, frame["mean"]),
        "mae": metrics.mean_absolute_error(test.y, frame["mean"]),
        "r2": metrics.r2_score(test.y, frame["mean"]),
        "coverage": np.mean(
            (frame.obs_ci_lower <= test.y.to_numpy()) & (test.y.to_numpy() <= frame.obs_ci_upper)
        ),
    }
    for data in (test, in_chunks(test, 9)):
        score = sw.fit("y ~ x + g", train).score(data, level=0.8).to_dict()
        assert {name: score[name] for name in expected} == pytest.approx(expected)


def test_offsets_and_weights(table):
    model = sw.fit("y ~ x + offset(z)", table, weights="w")
    bounds, score = model.predict_interval(table, weights="w"), model.score(table, weights="w")
    assert score.r2 == pytest.approx(metrics.r2_score(table.y, bounds.prediction))
    assert score.coverage == table.y.between(bounds.lower, bounds.upper).mean()


def test_rows_that_cannot_be_scored_are_counted(table):
    model = sw.fit("y ~ x + g", table)
    table.loc[0, "y"], table.loc[1, "x"], table.loc[2, "g"] = np.nan, np.nan, "new"
    assert (model.score(table).nobs, model.score(table).skipped) == (297, 3)
    with pytest.raises(sw.SlopewiseError, match="nothing to score"):
        model.score(table[:3])


def test_predict_scores_standard_input_and_streams_json(cli, table, saved):
    model, path = saved
    test = table[200:].assign(prediction="mine")
    test.loc[200, "x"] = np.nan
    run = cli("predict", path, "-", "--json", stdin=test.to_csv(index=False))
    rows = json.loads(run.stdout, parse_constant=pytest.fail)
    assert list(rows[0])[:-3] == [*test.columns, "prediction_2"]
    assert rows[0]["prediction_2"] is None
    assert [row["prediction_2"] for row in rows[1:]] == pytest.approx(model.predict(test[1:]))
    assert repr(model.score(test)) in run.stderr


def test_predict_is_silent_without_the_response(cli, table, saved):
    run = cli("predict", saved[1], "-", stdin=table.drop(columns="y").to_csv(index=False))
    assert (run.returncode, run.stderr) == (0, "")


@pytest.mark.parametrize("cell", ["pending", "0"])
def test_a_bad_response_costs_no_predictions(cli, table, saved, cell):
    many = pd.concat([table] * 300, ignore_index=True).astype({"y": object})  # Several blocks.
    many.loc[len(many) - 1, "y"] = cell
    run = cli("predict", saved[1], "-", stdin=many.to_csv(index=False))
    assert run.returncode == 0
    assert "not scored" in run.stderr
    np.testing.assert_allclose(
        pd.read_csv(io.StringIO(run.stdout), usecols=["prediction"]).prediction, saved[0].predict(many)
    )


def test_json_of_no_rows(cli, saved):
    assert json.loads(cli("predict", saved[1], "-", "--json", stdin="x,g,y\n").stdout) == []


def test_an_exact_fit_has_no_coverage(table):
    table["y"] = 1 + 2 * table.x - table.z
    assert np.isnan(sw.fit("y ~ x + z", table).score(table).coverage)
