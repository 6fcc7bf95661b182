"""The design's columns among the features, as the batch solver needs them."""

from functools import lru_cache
from typing import NamedTuple

import numpy as np

from slopewise.moments.basis import Basis
from slopewise.moments.columns import columns_for
from slopewise.moments.many import lanes
from slopewise.moments.many.features import Features
from slopewise.moments.moments import input_rounding
from slopewise.moments.plan import Indices, with_response


class Coding(NamedTuple):
    """The design under one choice of reference levels, with its columns in the order of elimination."""

    problem: lanes.Problem
    features: Indices  # Each column's feature.
    shown: Indices  # For each of the common layout's columns, its place here, or -1.
    exponents: Indices | None
    levels: Indices  # (factors, columns): the level that each column needs, or -1.


@lru_cache(maxsize=256)
def coding_for(features: Features, scaled: Basis | None, references: tuple[int, ...]) -> Coding:
    """A model that lacks a reference level takes the first that it has, as a fit on its rows would."""
    plan, common = features.plan, columns_for(features.plan, features.levels).layout
    orders = [
        [first, *range(first), *range(first + 1, len(own))]
        for first, own in zip(references, features.levels, strict=True)
    ]
    levels = tuple(
        tuple(own[level] for level in order) for order, own in zip(orders, features.levels, strict=True)
    )
    columns = columns_for(plan, levels)
    order = np.arange(columns.count + 1) if columns.order is None else columns.order
    every, back = with_response(columns.layout), np.argsort(order)
    own = [
        each._replace(cell=tuple((f, orders[f][level]) for f, level in each.cell))
        for each in (every[j] for j in order)
    ]
    products = list(map(features.product, own))
    picks = np.array(
        [features.index[product, column.cell] for product, column in zip(products, own, strict=True)]
    )
    squares = features.entry.diagonal()
    parts = [
        (j, part[0], squares[features.index[(part,), ()]])
        for j, product in enumerate(products)
        for part in product
        if part[1]
    ]
    rounding, least = input_rounding(plan.design)
    rows, moved, multiples, inputs = columns.unshift_terms
    problem = lanes.Problem(
        entry=features.entry[np.ix_(picks, picks)],
        firsts=features.entry[0, picks],
        parts=np.array(parts, dtype=np.intp).reshape(-1, 3),
        rounding=rounding,
        base_rounding=np.array([rounding[list(column.monomial)].sum() or least for column in own]),
        moves=np.ascontiguousarray(np.column_stack([back[rows], back[moved], *inputs])),
        multiples=multiples,
        intercept=int(plan.design.intercept),
    )
    places = {column[1:]: j for j, column in enumerate(own)}
    exponents = columns.exponents(scaled) if scaled else None
    needs = [[dict(column.cell).get(factor, -1) for column in own] for factor in range(len(levels))]
    return Coding(
        problem,
        picks,
        np.array([places.get(column[1:], -1) for column in common.columns], dtype=np.intp),
        None if exponents is None else exponents[order],
        np.array(needs, dtype=np.intp).reshape(-1, len(own)),
    )
