"""Aliased columns whose relations are in whole numbers, as those of dummies and copies are.

Floats suggest such relations and exact cross-products confirm them, for far less than an exact elimination.
"""

from typing import NamedTuple

import numpy as np

from slopewise.design.frame import Mask
from slopewise.moments.dd import DD
from slopewise.moments.moments import Moments
from slopewise.sources.base import Floats

_RIDGE = 1e-12  # Lets the factorisation go on past an aliased column.
_SUSPECT = 1e-7  # A column with no more than this share of its squares left over.


class Aliases(NamedTuple):
    kept: Mask
    null: Floats  # (columns + 1, aliased columns): each less its regression on the kept columns before it.


def whole_aliases(moments: Moments, gram: DD) -> Aliases | None:
    """None unless some columns are suspect, and all of those are confirmed. `gram` must be exact."""
    columns, squares = moments.columns, gram.hi.diagonal()
    order = np.arange(columns.count) if columns.order is None else columns.order[:-1]
    sizes = np.sqrt(np.where(squares > 0, squares, 1.0))[order]
    standard = gram.hi[np.ix_(order, order)] / sizes / sizes[:, None]
    try:
        is_suspect = np.linalg.cholesky(standard + _RIDGE * np.eye(len(order))).diagonal() ** 2 < _SUSPECT
        suspects, others = np.flatnonzero(is_suspect), np.flatnonzero(~is_suspect)
        if not len(suspects) or not len(others):
            return None
        parts = np.linalg.solve(standard[np.ix_(others, others)], standard[np.ix_(others, suspects)])
    except np.linalg.LinAlgError:
        return None
    parts *= sizes[suspects] / sizes[others, None]
    whole = np.rint(parts) * (others[:, None] < suspects)
    if not np.abs(parts - whole).max() < 1e-3:
        return None
    null = np.zeros((len(squares), len(suspects)))
    null[order[others]], null[order[suspects]] = 0.0 - whole, np.eye(len(suspects))
    null = null[:, np.argsort(order[suspects])]
    limits = np.maximum(moments.tolerance(squares), moments.noise(squares)) @ np.abs(null)
    if not (_squares_of(gram, null) <= limits**2).all():
        return None
    kept = np.ones(len(order), dtype=bool)
    kept[order[suspects]] = False
    return Aliases(kept, null)


def _squares_of(gram: DD, mixes: Floats) -> Floats:
    """Each mix's squared norm. With columns of about unit norm, one grid of slices suits the product."""
    used = np.flatnonzero(mixes.any(axis=1))
    scale = np.ldexp(1.0, -(np.frexp(gram.hi.diagonal()[used])[1] // 2))[:, None]
    gram, mix = gram[np.ix_(used, used)].apply(lambda half: half * scale * scale.T), DD(mixes[used] / scale)
    return (gram @ mix * mix).sum().hi
