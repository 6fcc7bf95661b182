"""Predictions for a sparse matrix from its nonzeros alone."""

import numpy as np

from slopewise.inference.prediction import Predictor
from slopewise.moments.rows import response_units
from slopewise.sources.base import Floats, Source
from slopewise.sources.sparse import SparseSource, less_row


def from_nonzeros(predictor: Predictor, source: Source) -> Floats | None:
    """None unless the source is sparse and every row has a prediction; the general pass explains the rest."""
    basis = predictor.moments.basis
    if not isinstance(source, SparseSource) or basis.exponent is not None:
        return None
    first = int(predictor.moments.design.intercept)
    matrix = less_row(source.matrix, basis.shift[: source.matrix.shape[1]])

    def combined(weights: Floats) -> Floats:
        return np.asarray(matrix @ weights[first:] + weights[0] * first)

    with np.errstate(all="ignore"):
        if predictor.null is not None and predictor.slack is not None:
            for relation, slack in zip(predictor.null.T, predictor.slack, strict=True):
                if (np.abs(combined(relation)) > slack).any():
                    return None
        values = combined(predictor.shifted) + response_units(basis)[0]
    return values if np.isfinite(values).all() else None
