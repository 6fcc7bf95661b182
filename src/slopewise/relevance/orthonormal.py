"""Orthonormal bases of vectors that may be dependent."""

import numpy as np

from slopewise.design.frame import Mask
from slopewise.sources.base import Floats

_PANEL = 32


def orthonormal(vectors: Floats, tolerance: Floats) -> tuple[Floats, Mask]:
    """Orthonormal rows from the vectors in order, and which vectors added one. One alone keeps its sign."""
    if len(vectors) > 1 and not tolerance.any():
        return np.linalg.qr(vectors.T).Q.T, np.ones(len(vectors), dtype=bool)
    basis, kept, rank = np.empty_like(vectors), np.zeros(len(vectors), dtype=bool), 0
    for start in range(0, len(vectors), _PANEL):
        span, first = slice(start, start + _PANEL), rank
        panel = remainder(vectors[span], basis[:rank])
        live = np.flatnonzero(np.einsum("ij,ij->i", panel, panel) > tolerance[span] ** 2)
        if 2 < len(live) <= vectors.shape[1]:
            axes, triangle = np.linalg.qr(panel[live].T)
            # Householder's directions hold up to the first dependent vector.
            count = int(np.cumprod(np.abs(triangle.diagonal()) > tolerance[span][live]).sum())
            basis[rank : rank + count], kept[start + live[:count]] = axes.T[:count], True
            rank, live = rank + count, live[count:]
        for place in live:
            vector = remainder(panel[place], basis[first:rank])
            if (length := np.sqrt(vector @ vector)) > tolerance[start + place]:
                basis[rank], kept[start + place] = vector / length, True
                rank += 1
    return basis[:rank], kept


def remainder(vectors: Floats, basis: Floats) -> Floats:
    """What the basis leaves of the vectors. The second round removes the rounding of the first."""
    for _ in range(2 if len(basis) else 0):
        vectors = vectors - (vectors @ basis.T) @ basis
    return vectors
