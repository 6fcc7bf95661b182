"""The report's estimates, tests and plots, as a user of statsmodels and Matplotlib would make them.

As a script it takes a CSV file, whose first column is the response, and the page to write.
"""

import base64
import io
import sys
from pathlib import Path

import numpy as np
import polars as pl
from matplotlib.figure import Figure
from scipy.special import ndtri
from statsmodels.regression.linear_model import OLS
from statsmodels.stats import diagnostic, stattools

MOST_POINTS = 3000


def four_tests(results):
    return (
        diagnostic.linear_reset(results, power=3, use_f=True).fvalue,
        diagnostic.het_breuschpagan(results.resid, results.model.exog)[0],
        stattools.jarque_bera(results.resid)[0],
        stattools.durbin_watson(results.resid),
    )


def plots(results):
    """Each plot's title and points."""
    measures, x, fitted = results.get_influence(), results.model.exog, results.fittedvalues
    standard = measures.resid_studentized_internal
    yield "Observed against fitted", fitted, results.model.endog
    yield "Residuals", fitted, results.resid
    yield "Normal Q-Q", ndtri((np.arange(len(x)) + 0.5) / len(x)), np.sort(standard)
    yield "Leverage", measures.hat_matrix_diag, standard
    yield "Coefficients", results.params, np.arange(x.shape[1])
    for j in range(1, x.shape[1]):
        yield f"Effect of x{j}", x[:, j], results.resid + results.params[j] * x[:, j]


def draw(axes, title, x, y):
    step = -(-len(x) // MOST_POINTS)
    axes.plot(x[::step], y[::step], "o", markersize=3, alpha=0.4)
    axes.set(title=title, xlabel="across", ylabel="up")
    axes.grid()


def overview(results):
    panels = list(plots(results))
    rows = -(-len(panels) // 3)
    figure = Figure((4.6 * 3, 3.7 * rows), dpi=110, layout="constrained")
    for place, panel in enumerate(panels, 1):
        draw(figure.add_subplot(rows, 3, place), *panel)
    return figure


def write_report(table, page):
    both = table.to_numpy()
    results = OLS(both[:, 0], np.column_stack([np.ones(len(both)), both[:, 1:]])).fit()
    parts = [results.summary().as_html(), str(four_tests(results))]
    for panel in plots(results):
        figure, picture = Figure((4.6, 3.6), dpi=160, layout="constrained"), io.BytesIO()
        draw(figure.add_subplot(), *panel)
        figure.savefig(picture)
        parts.append(f'<img src="data:image/png;base64,{base64.b64encode(picture.getvalue()).decode()}">')
    Path(page).write_text("".join(parts))
    return results.params


if __name__ == "__main__":
    write_report(pl.read_csv(sys.argv[1]), sys.argv[2])
