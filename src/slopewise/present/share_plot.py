"""Each term's share of R², coloured by its verdict."""

import numpy as np
from matplotlib.figure import Figure
from matplotlib.patches import Patch
from matplotlib.ticker import PercentFormatter

from slopewise.present.figures import BLUE, GREY, INK, ORANGE, PURPLE, SKY, label, new_figure
from slopewise.present.verdict_sentences import percent
from slopewise.relevance.findings import Findings
from slopewise.relevance.verdicts import Verdict

_MOST_BARS = 40
_COLOURS = {
    Verdict.MATTERS: BLUE,
    Verdict.REDUNDANT: ORANGE,
    Verdict.WEAK: SKY,
    Verdict.INCONCLUSIVE: PURPLE,
    Verdict.UNRELATED: GREY,
}


def share_plot(findings: Findings) -> Figure:
    terms, fit = findings.ranking[:_MOST_BARS], findings.fit
    verdicts, shares = [findings.verdicts[term] for term in terms], findings.columns["share"][terms]
    margins = 2 * findings.columns["share_se"][terms]
    title = f"What explains {label(fit.design.response_label)} (R² {percent(fit.r2)})"
    figure, (axes,) = new_figure(panel=(7.0, 1.6 + 0.27 * len(terms)), title=title)
    places = np.arange(len(terms))
    errors = margins if findings.sampled_orders else None
    axes.barh(
        places, shares, height=0.7, color=[_COLOURS[verdict] for verdict in verdicts], xerr=errors, ecolor=INK
    )
    for place, (verdict, value, margin) in enumerate(zip(verdicts, shares, margins, strict=True)):
        # The verdict is also written out, since a share near zero leaves no bar to colour.
        axes.annotate(
            f"{value:.1%}  {verdict}",
            (value + margin, place),
            (4, 0),
            textcoords="offset points",
            va="center",
            fontsize=8,
            color=INK,
        )
    axes.set_yticks(places, [label(name, 30) for name in findings.labels(terms)])
    axes.set(xlim=(0, 1.3 * (shares + margins).max() or 1), ylim=(len(terms) - 0.4, -0.6))
    axes.xaxis.set_major_formatter(PercentFormatter(1))
    axes.grid(axis="y", visible=False)
    count = len(findings.ranking)
    remarks = [", ± 2 standard errors"] * bool(findings.sampled_orders)
    remarks += [f" (the largest {len(terms)} of {count:,} terms)"] * (count > len(terms))
    axes.set_xlabel("Share of the variation" + "".join(remarks))
    handles = [
        Patch(color=colour, label=verdict) for verdict, colour in _COLOURS.items() if verdict in verdicts
    ]
    figure.legend(handles=handles, loc="outside lower center", ncols=len(handles), frameon=False, fontsize=9)
    return figure
