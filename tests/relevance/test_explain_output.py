import json
import pickle

import numpy as np
import pandas as pd
import pytest
from matplotlib.colors import to_hex
from rich.cells import cell_len

import slopewise as sw
from slopewise.api.explain import explain_fit
from slopewise.present.figures import rendered
from slopewise.sources.opening import open_source


@pytest.fixture(scope="module")
def houses():
    area, age, blur, noise, digit = np.random.default_rng(2).standard_normal((5, 3000))
    return {"area": area, "age": age, "rooms": area + blur, "digit": digit, "price": 2 * area - age + noise}


def test_the_report_opens_with_advice(houses):
    result = sw.explain("price ~ .", houses)
    overall, matters, redundant, unrelated = result.sentences
    assert f"{sw.fit('price ~ .', houses).r2:.1%} of the variation in price" in overall
    assert matters.startswith("area and age matter")
    assert "price rises with area, and falls with age" in matters
    assert redundant.endswith("already in area. Drop it.")
    assert unrelated.startswith("digit is unrelated: any linear link")
    text = str(result)
    assert text.index(overall) < text.index("\n  price ~ area + age\n") < text.index("verdict")
    assert str(pickle.loads(pickle.dumps(result))) == text


def test_no_direction_is_claimed_for_a_column_that_another_term_uses(houses):
    data = houses | {"price": houses["price"] + houses["age"] ** 2}
    assert sw.explain("price ~ area + age + I(age^2)", data).sentences[1].endswith("price rises with area.")


def test_an_existing_fit_is_explained_alike(houses):
    with open_source(houses) as source:
        result = explain_fit(sw.fit("price ~ .", houses, cov="HC1")._fit, source)
    assert str(result) == str(sw.explain("price ~ .", houses))


def test_editing_the_table_leaves_the_result_alone(houses):
    result = sw.explain("price ~ .", pd.DataFrame(houses))
    table = result.table
    table.loc[0, "share"] = 9.0
    assert result.table.loc[0, "share"] < 1


def test_names_stay_text_and_lines_stay_short(houses):
    names = ["<script>x</script>", "$\\frac{$\x1b[2J", "面积" * 30, "long " * 30 + "name", "price"]
    data = dict(zip(names, houses.values(), strict=True))
    for result in (
        sw.explain("price ~ .", data),
        sw.correlations(data),
        sw.correlations(data, target=names[1]),
    ):
        assert max(map(cell_len, str(result).splitlines())) <= 80
        assert "\x1b" not in str(result)
        assert "<script>" not in result._repr_html_()
        assert "&lt;script&gt;" in result._repr_html_()
    assert rendered(sw.correlations(data, names[:2]).plot(), "png").startswith(b"\x89PNG")
    assert rendered(
        sw.explain("price ~ .", {k: data[k] for k in (*names[:2], "price")}).plot(), "png"
    ).startswith(b"\x89PNG")


def test_bars_are_the_shares_coloured_by_verdict(houses):
    result = sw.explain("price ~ .", houses)
    table, figure = result.table.sort("share", descending=True), result.plot()
    bars, legend = figure.axes[0].patches, figure.legends[0]
    keys = zip(legend.get_patches(), legend.get_texts(), strict=True)
    meaning = {to_hex(patch.get_facecolor()): text.get_text() for patch, text in keys}
    assert [bar.get_width() for bar in bars] == list(table["share"])
    assert [meaning[to_hex(bar.get_facecolor())] for bar in bars] == list(table["verdict"])


def test_the_heat_map_is_the_matrix(houses):
    image = sw.correlations(houses).plot().axes[0].images[0]
    assert np.asarray(image.get_array()) == pytest.approx(np.corrcoef(list(houses.values())))
    assert image.get_clim() == (-1, 1)


@pytest.mark.parametrize(
    ("formula", "options", "message"),
    [
        ("price ~ 1", {}, "no terms"),
        ("I(0 * price) ~ area", {}, "same value in every row"),
        ("price ~ area", {"small": 10}, "small cannot be"),
        ("price ~ area", {"level": 95}, "level cannot be"),
    ],
)
def test_refusals(houses, formula, options, message):
    with pytest.raises(sw.SlopewiseError, match=message):
        sw.explain(formula, houses, **options)


def test_too_many_terms_are_refused():
    with pytest.raises(sw.SlopewiseError, match="up to"):
        sw.explain("x0 ~ .", {f"x{k}": np.arange(3.0) for k in range(1002)})


def test_explain_from_the_command_line(cli, penguins, tmp_path):
    done = cli("explain", "body_mass_g ~ .", penguins, "--json", "--plot", tmp_path / "shares.svg")
    content, expected = json.loads(done.stdout), sw.explain("body_mass_g ~ .", penguins)
    assert [row["verdict"] for row in content["table"]] == list(expected.table["verdict"])
    assert content["table"][0]["std_coef"] is None
    assert [each["terms"] for each in content["redundant_sets"]] == [["species", "island"]]
    assert "<svg" in (tmp_path / "shares.svg").read_text()


def test_correlate_from_the_command_line(cli):
    text = 'a,"b, c",flat,other\n1,2,5,1\n2,1,5,7\n3,4,5,2\n4,5,5,9\n'
    done = cli("correlate", "-", "--columns", 'a, "b, c",flat', "--json", stdin=text)
    content = json.loads(done.stdout)
    expected = np.corrcoef([1, 2, 3, 4], [2, 1, 4, 5])[0, 1]
    assert [row["r"] for row in content["table"]] == [pytest.approx(expected), None, None]
    assert "'flat' never varies" in content["notes"][0]


def test_the_printed_formula_can_be_pasted(houses):
    data = {f"the {name} of the house, as it was listed": values for name, values in houses.items()}
    result = sw.explain("`the price of the house, as it was listed` ~ .", data)
    (printed,) = (block for block in str(result).split("\n\n") if block.startswith("  `"))
    assert "\n" in printed
    assert sw.fit(printed, data).r2 == pytest.approx(result.r2 - result.r2_lost)


def test_few_clusters_cannot_show_a_term_of_theirs_to_be_unrelated():
    rng, firm = np.random.default_rng(0), np.arange(4000) % 10
    x, y = np.linalg.qr(np.column_stack([np.ones(10), rng.standard_normal((10, 2))])).Q[firm, 1:].T
    data = {"x": x, "y": y + 0.1 * rng.standard_normal(4000), "z": rng.standard_normal(4000), "f": firm}
    assert list(sw.explain("y ~ x + z", data).table["verdict"]) == ["unrelated"] * 2
    result = sw.explain("y ~ x + z", data, cluster="f")
    assert list(result.table["verdict"]) == ["inconclusive", "unrelated"]
    assert result.suggested_formula == "y ~ x"
    twins = sw.explain("y ~ x + I(2 * x)", data, cluster="f")
    assert list(twins.table["verdict"]) == ["inconclusive"] * 2
    assert result.table["upper"][0] > 0.3
    assert "10 clusters are too few" in result.sentences[1]


def test_a_constant_term_is_said_not_to_vary():
    x, noise = np.random.default_rng(0).standard_normal((2, 50))
    result = sw.explain("y ~ x + c", {"x": x, "c": np.ones(50), "y": x + noise})
    assert "want of any variation" in result.sentences[-1]
