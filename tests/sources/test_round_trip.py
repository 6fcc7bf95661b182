"""Random tables, written in random forms, read back the same."""

import csv
import datetime as dt
import gzip
import io
import random

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import slopewise as sw

WORDS = ["oak", "Süd", "New York", "a,b", "a;b", 'say "hi"', "two\nlines", "None", "x|y", "5'"]
NAMES = ["y", "dose", "Höhe", "body mass", "a,b", "x1", "rate (%)"]
VALUES = {
    "whole": lambda rng: rng.randint(-(10**7), 10**7),
    "decimal": lambda rng: round(rng.gauss(0, 1) * 10 ** rng.randint(0, 7), 2),
    "date": lambda rng: dt.date(1971, 1, 1) + dt.timedelta(rng.randrange(30_000)),
    "word": lambda rng: rng.choice(WORDS),
}


def written(value, kind, form):
    if value is None:
        return "" if kind == "word" else form["missing"]
    if kind in ("word", "date"):
        return value if kind == "word" else value.strftime(form["date"])
    text = f"{value:{form['group']}.2f}" if kind == "decimal" else str(value)
    return text.translate(str.maketrans(".,", ",.")) if form["comma"] else text


@pytest.mark.parametrize("seed", range(80))
def test_a_random_table_in_a_random_form(seed, cells, saved, small_chunks):
    rng = random.Random(seed)

    def pick(*choices):
        return rng.choice(choices)

    kinds = ["decimal", *rng.choices(list(VALUES), k=rng.randint(1, 4))]
    rng.shuffle(kinds)
    names, gaps = rng.sample(NAMES, len(kinds)), pick(0, 0.2)
    rows = [
        [None if rng.random() < gaps else VALUES[kind](rng) for kind in kinds]
        for _ in range(pick(3, 20, 150))
    ]
    rows.append([VALUES[kind](rng) for kind in kinds])
    form = {
        "missing": pick("", "NA", "#N/A", "?"),
        "date": pick("%Y-%m-%d", "%d.%m.%Y", "%b %d, %Y"),
        "group": pick("", ","),
        "comma": pick(False, True),
    }
    text, line_end = io.StringIO(), pick("\n", "\r\n", "\r")
    writer = csv.writer(
        text, delimiter=pick(*",;\t|"), lineterminator="\n", quoting=pick(csv.QUOTE_MINIMAL, csv.QUOTE_ALL)
    )
    trailing = pick([], [""])
    writer.writerows(
        pick(
            [], [["Survey results"], []], [["Exported:", "2024-05-06"]], [["Title", *[""] * (len(kinds) - 1)]]
        )
    )
    writer.writerow(names + trailing)
    for row in rows:
        writer.writerow([written(*pair, form) for pair in zip(row, kinds, strict=True)] + trailing)
    writer.writerows(pick([], [[], ["Source: the office"]], [[""] * len(kinds)]))
    content = text.getvalue().replace("\n", line_end).encode(pick("utf-8", "utf-8-sig", "utf-16", "cp1252"))

    read = cells(saved(pick(bytes, gzip.compress)(content)), pick([], names))

    for name, kind, values in zip(names, kinds, zip(*rows, strict=True), strict=True):
        if kind == "date":
            values = [value and (value - dt.date(1970, 1, 1)).days for value in values]
        assert read[name] == list(values)


@settings(max_examples=150)
@given(text=st.text(',;\t "\n\r#.-12ay', max_size=60), names=st.sampled_from([(), ("y",)]))
@pytest.mark.filterwarnings("ignore::slopewise.SlopewiseWarning")
def test_any_text_is_read_or_refused(text, names, cells, saved):
    try:
        columns = cells(saved(text), names)
    except sw.SlopewiseError as refusal:
        assert "data.csv" in str(refusal) or "Column" in str(refusal)
    else:
        assert len({len(column) for column in columns.values()}) <= 1
