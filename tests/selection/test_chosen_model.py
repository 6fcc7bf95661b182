import json

import numpy as np
import pytest
from selection.choices import mixed

import slopewise as sw
from slopewise.moments import narrowing


@pytest.mark.parametrize(
    "chosen", ["h + g + a + g:a + h:g", "poly(d, 2) + log(w)", "I(b^2)", "a + b + a:b", "1"]
)
def test_it_is_the_fit_of_those_terms_to_the_same_rows(chosen):
    data = mixed(200)
    data.loc[[3, 9], "c"], data.loc[5, "side"] = np.nan, None
    formula = "y ~ g * a + h * g + a * b + I(b^2) + poly(d, 2) + log(w) + c + side"
    keep = [] if chosen == "1" else chosen
    size = (
        len(sw.fit(f"y ~ {chosen}", data).anova()["term"].loc[lambda term: term != "Residual"]) if keep else 0
    )
    model = sw.select(formula, data, keep=keep, max_size=size, weights="w").model
    reference = sw.fit(model.formula, data.assign(y=data.y.where(data.notna().all(axis=1))), weights="w")
    assert model.nobs == 197 and model.names == reference.names
    assert size == len(model.formula.split(" + ")) or not keep
    np.testing.assert_allclose([model.coef, model.se], [reference.coef, reference.se], rtol=1e-9)
    assert model.update(data).nobs == 394


def test_the_rows_are_not_read_again(monkeypatch):
    monkeypatch.delattr(narrowing, "least_squares")
    assert "a:h" in sw.select("y ~ a * h + g * b + c", mixed(), keep="a:h").terms


def test_it_predicts_from_its_own_columns_and_keeps_its_note(tmp_path):
    data = mixed().rename(columns={"a": "dose (mg)"})
    data.loc[0, "d"] = np.nan
    found = sw.select("y ~ `dose (mg)` + d + g", data, keep=["dose (mg)"], max_size=1)
    found.model.save(tmp_path / "model.json")
    loaded = sw.load(tmp_path / "model.json")
    assert found.terms == ["dose (mg)"] and "follow that selection" in " ".join(loaded.notes)
    expected = np.polyval(np.polyfit(data["dose (mg)"][1:], data.y[1:], 1), [1.0, 2.0])
    np.testing.assert_allclose(loaded.predict({"dose (mg)": [1.0, 2.0]}), expected)
    assert len(loaded.augment(data).dropna()) == 89


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"criterion": "cp"}, "bic, aic, cv"),
        ({"keep": "totl"}, "Did you mean 'total'"),
        ({"keep": 3}, "not a term"),
        ({"keep": "a:b", "max_size": 2}, "smallest model has 3 terms"),
        ({"max_size": 1.5}, "whole number"),
        ({"folds": 1}, "from 2"),
        ({"budget": -1}, "seconds"),
        ({"rule": "1se"}, "criterion cv"),
    ],
)
def test_refusals(options, message):
    with pytest.raises(sw.SlopewiseError, match=message):
        sw.select("y ~ a * b + total", mixed(), **options)


def test_refusals_of_the_data():
    with pytest.raises(sw.SlopewiseError, match="no terms"):
        sw.select("y ~ 1", mixed())
    with pytest.raises(sw.SlopewiseError, match="1 row"):
        sw.select("y ~ a", mixed(1))
    with pytest.raises(sw.SlopewiseError, match="folds=10"):
        _ = sw.select("y ~ a", mixed()).stability


def test_command_line(cli, penguins, tmp_path):
    model, picture = tmp_path / "model.json", tmp_path / "subsets.svg"
    options = ["--keep", "year", "--folds", 5, "--save", model, "--plot", picture, "--json"]
    done = cli("select", "body_mass_g ~ .", "-", *options, stdin=penguins.read_text())
    assert done.returncode == 0, done.stderr
    result = json.loads(done.stdout)
    expected = sw.select("body_mass_g ~ .", penguins, keep="year", folds=5)
    assert result["terms"] == expected.terms and result["cv_mse"] == pytest.approx(expected.cv_mse)
    assert sw.load(model).names == expected.model.names and b"<svg" in picture.read_bytes()
    assert max(map(len, str(expected).splitlines())) <= 80
