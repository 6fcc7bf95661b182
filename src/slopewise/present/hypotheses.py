"""F tests in words and tables."""

import math
from collections.abc import Mapping
from typing import Any

from slopewise.inference.fit import FTest
from slopewise.present.document import Document, Grid, Heading, Paragraph, number, p_value
from slopewise.present.summary import describe_test


def hypothesis_summary(hypothesis: str, test: FTest) -> Document:
    if math.isnan(test.p):
        verdict = "The test is undefined: there are too few rows or clusters for it."
    else:
        verdict = f"{describe_test(test)}: {'rejected' if test.p < 0.05 else 'not rejected'} at the 5% level."
    return [Heading(f"Hypothesis: {hypothesis}"), Paragraph(verdict)]


def anova_summary(table: Mapping[str, Any]) -> Document:
    columns = (table[name] for name in ("term", "sum_sq", "df", "f", "p"))
    rows = [
        [term, number(squares), str(df), number(f), p_value(p)]
        for term, squares, df, f, p in zip(*columns, strict=True)
    ]
    return [
        Heading("Each term, given those that do not contain it (type II)"),
        Grid(["term", "sum_sq", "df", "f", "p"], rows, "<>>>>"),
    ]
