"""Variance inflation among a model's main effects."""

import numpy as np

from slopewise.inference.fit import Fit
from slopewise.sources.base import Floats


def inflation(fit: Fit) -> tuple[dict[str, float], dict[str, float]]:
    """Each main effect's VIF per column, and for those of several columns the generalised VIF of them all.

    Powers and interactions are left out: they resemble their main effects by construction, and harmlessly.
    """
    design, terms = fit.design, dict[int, list[int]]()
    for index, column in enumerate(fit.layout.columns):
        if fit.solution.kept[index] and len(column.monomial) + len(column.cell) == 1:
            terms.setdefault(column.term, []).append(index)
    if len(terms) < 2:
        return {}, {}
    columns = fit.solution.factor[int(design.intercept) :, [i for own in terms.values() for i in own]]
    columns = columns / np.linalg.norm(columns, axis=0)
    triangle = _triangle(columns)
    inverse, start, vifs, whole = np.linalg.inv(triangle).astype(np.float64), 0, {}, {}
    for term, own in terms.items():
        span = slice(start, start := start + len(own))
        volume = _log_volume(triangle[:, span]) + _log_volume(inverse[span].T)
        vifs[design.terms[term].label] = float(np.exp(2 * volume / len(own)))
        if len(own) > 1:
            with np.errstate(over="ignore"):
                whole[design.terms[term].label] = float(np.exp(2 * volume))
    return vifs, whole


def _triangle(vectors: Floats) -> Floats:
    return np.asarray(np.linalg.qr(vectors, mode="r"))


def _log_volume(vectors: Floats) -> float:
    return float(np.log(np.abs(_triangle(vectors).diagonal())).sum())
