import base64
import json
from html.parser import HTMLParser

import pytest

import slopewise as sw


class Page(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags, self.text = [], ""
        self.feed(html)

    def handle_starttag(self, tag, attributes):
        self.tags.append((tag, dict(attributes)))

    def handle_data(self, data):
        self.text += data


def test_the_page_is_complete_inert_and_self_contained(cli, table, tmp_path):
    name = '<blink>"$a_{$ {{7*7}}'
    data = table.rename(columns={"x": name}).replace({"g": {"b": "<script>\x1b"}})
    data.to_csv(path := tmp_path / "<marquee>.csv", index=False)
    run = cli(
        "report", f"y ~ `{name}` + g", path, "-o", tmp_path / "r.html", "--title", "</title><i>", "--json"
    )
    page = Page((tmp_path / "r.html").read_text(encoding="utf-8"))
    assert not {tag for tag, _ in page.tags} & {"blink", "script", "marquee", "i", "link", "a", "iframe"}
    assert all(words in page.text for words in (name, "<script>\\x1b", "<marquee>.csv", "</title><i>"))
    assert str(tmp_path) not in page.text
    sections = [attributes["id"] for tag, attributes in page.tags if tag == "section"]
    assert sections == ["findings", "equation", "coefficients", "verdicts", "diagnostics", "plots"]
    images = [
        attributes["src"].removeprefix("data:image/png;base64,")
        for tag, attributes in page.tags
        if tag == "img"
    ]
    assert [base64.b64decode(image)[1:4] for image in images] == [b"PNG"] * 7
    assert set(json.loads(run.stdout)) == {"findings", "fit", "explanation", "diagnosis"}


def test_findings_give_effects_and_cautions_in_words(table, in_chunks):
    table.loc[9, "y"] = 70
    result = sw.report("y ~ x", in_chunks(table, 100))
    assert f"For each extra unit of x, y is {result.model.coef[1]:.3g} higher" in result.findings[1]
    assert any(sentence.startswith("Row 10 sways the fit") for sentence in result.findings)
    text = Page(result.html).text
    assert text.count(result.explanation.sentences[1]) == 1
    assert "unique R²" in text
    assert [tag for tag, _ in Page(result._repr_html_()).tags] == ["iframe"]


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(("formula", "words"), [("y ~ 1", "0.0%"), ("one ~ x", "exactly")])
def test_models_that_explain_refuses_still_get_a_report(table, formula, words):
    result = sw.report(formula, table.assign(one=1.0))
    assert result.explanation is None
    assert words in result.findings[0]


def test_the_data_cannot_be_overwritten(table, tmp_path):
    table.to_csv(path := tmp_path / "rows.csv")
    before = path.read_bytes()
    with pytest.raises(sw.SlopewiseError, match=r"\.html"):
        sw.report("y ~ x", path, path)
    assert path.read_bytes() == before


@pytest.mark.filterwarnings("error")
def test_an_exact_fit_has_effects_without_intervals(table):
    findings = sw.report("y ~ x + z", table.assign(y=1 + 2 * table.x)).findings
    assert findings[1] == "For each extra unit of x, y is 2 higher on average, other things being equal."
    assert "It adds nothing to the other terms." in findings[3]


def test_no_effect_is_quoted_for_a_term_that_the_clusters_cannot_test(table):
    findings = sw.report("y ~ x + z + g", table, cluster="g").findings
    assert not [sentence for sentence in findings if sentence.startswith("Where g is")]
