import json
import pickle
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import scipy.sparse
import statsmodels.formula.api as smf
from oracle import assert_close, mixed_table, take

import slopewise as sw
from slopewise.api.output import replacing

DATA = mixed_table()
DATA["total"] = DATA["a"] + DATA["c"]
FIXTURES = Path(__file__).parent.parent / "fixtures"


@pytest.mark.parametrize(
    ("formula", "options"),
    [
        ("y ~ 1", {}),
        ("log(y) ~ poly(b, 3) * g + a + c + total + offset(b)", {"weights": "w"}),
        ("y ~ 0 + C(k, ref=9) + scale(a):flag", {"cov": "HC3"}),
        ("y ~ I(a * 1e200) + h", {"cluster": "g"}),
    ],
)
def test_a_model_survives_saving_and_pickling(tmp_path, formula, options):
    model = sw.fit(formula, DATA, **options)
    model.save(tmp_path / "m.json")
    for copy in (sw.load(tmp_path / "m.json"), pickle.loads(pickle.dumps(model))):
        assert str(copy) == str(model)
        assert_close([copy.coef, copy.se], [model.coef, model.se], 1e-14)
        assert_close(copy.anova()["f"], model.anova()["f"], 1e-12)
        assert_close(
            *(each.predict_interval(DATA, kind="confidence")["upper"] for each in (copy, model)), 1e-14
        )


def test_a_loaded_model_updates_and_saves_again(tmp_path):
    model = sw.fit("y ~ a * g", take(DATA, slice(80)))
    for rows in (slice(80, 160), slice(160, None)):
        model.save(tmp_path / "m.json")
        model = sw.load(tmp_path / "m.json").update(take(DATA, rows))
    assert_close(model.se, sw.fit("y ~ a * g", DATA).se)


def test_a_model_holds_no_rows_and_cannot_be_changed():
    model = sw.fit("y ~ a + g", mixed_table(50_000))
    assert len(pickle.dumps(model)) < 20_000
    model.coef[:] = 0
    assert model.coef.all()
    with pytest.raises(AttributeError):
        model.coef = np.zeros(5)


def test_the_first_format_still_opens(penguins):
    frame = pd.read_csv(penguins).dropna()
    formula = "body_mass_g ~ center(flipper_length_mm) * species + bill_depth_mm + I(bill_depth_mm**2) + sex"
    reference = smf.wls(formula, frame, weights=frame["bill_length_mm"]).fit(cov_type="HC3", use_t=True)
    table = sw.load(FIXTURES / "model-v1.json").predict_interval(frame, kind="confidence")
    assert_close(table["upper"], reference.get_prediction(frame).summary_frame()["mean_ci_upper"], 1e-8)


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda text: text[: len(text) // 2], "damaged"),
        (lambda text: "", "damaged"),
        (lambda text: "[" * 100_000, "damaged"),
        (lambda text: text.replace('"rows": 240', '"rows": 24'), "damaged"),
        (lambda text: text.replace('"kind": "model"', '"kind": "os"'), "damaged"),
        (lambda text: text.replace('"version": 1', '"version": 99'), "version 99.*Upgrade"),
    ],
)
def test_damaged_files(tmp_path, damage, message):
    path = tmp_path / "m.json"
    sw.fit("y ~ a", DATA).save(path)
    path.write_text(damage(path.read_text()))
    with pytest.raises(sw.SlopewiseError, match=message):
        sw.load(path)


def test_reformatting_a_file_does_not_damage_it(tmp_path):
    path, model = tmp_path / "m.json", sw.fit("y ~ a", DATA)
    model.save(path)
    path.write_text(
        json.dumps(json.loads(path.read_text()), sort_keys=True), encoding="utf-8-sig", newline="\r\n"
    )
    assert str(sw.load(path)) == str(model)


def test_an_interrupted_write_leaves_the_old_file_and_no_other(tmp_path):
    path = tmp_path / "out.csv"
    path.write_text("old")
    with pytest.raises(KeyboardInterrupt), replacing(path) as file:
        file.write(b"half")
        raise KeyboardInterrupt
    assert (list(tmp_path.iterdir()), path.read_text()) == ([path], "old")


def test_the_first_format_of_a_descended_model_still_opens(penguins):
    model = sw.load(FIXTURES / "descended-v1.json")
    reference = smf.ols("body_mass_g ~ flipper_length_mm + sex", pd.read_csv(penguins)).fit()
    assert_close(model.coef, reference.params[list(model.names)], 1e-4)
    assert model.descent.converged


def test_the_first_format_of_a_wide_model_still_opens():
    """Column j was 1 in two rows, whose responses average j % 7."""
    predicted = sw.load(FIXTURES / "wide-v1.json").predict(scipy.sparse.eye_array(5001).tocsr())
    np.testing.assert_allclose(predicted, np.arange(5001) % 7, atol=1e-6)
