"""Shapley shares of R²: each term's gain, averaged over the orders in which the terms could enter.

Main effects enter before the interactions that contain them, so each tier of terms shares what it adds to
the tiers before it. The exact method walks the whole tree of subsets, with `triangles`.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from slopewise.relevance.orthonormal import orthonormal
from slopewise.relevance.space import Space
from slopewise.relevance.steps import Given
from slopewise.relevance.triangles import first_triangle, leaving_out, taking_in, triangular
from slopewise.sources.base import Floats

MOST_EXACT_TERMS = 20
_MOST_EXACT_WORK = 1e11  # Operations; only many factors of many levels need more.
_MOST_SAMPLED_WORK = 3e10
_FEWEST_PAIRS, _MOST_PAIRS, _PAIRS_AT_ONCE = 8, 1024, 8
_GOOD_ENOUGH = 2.5e-4  # A standard error that leaves a share right to about a tenth of a percentage point.
_BATCH_CELLS = 2**17


class Shares(NamedTuple):
    values: Floats
    errors: Floats  # Standard errors; 0 where a share is exact.
    orders: int  # How many were sampled.


def shapley_shares(space: Space) -> Shares:
    values, errors, orders = np.zeros(len(space.columns)), np.zeros(len(space.columns)), 0
    given = Given.of(space)
    while tier := [k for k in space.everything - given.terms if space.margins[k] <= given.terms]:
        # Wide terms go first, where the tree is narrow. Sampling in this order owes nothing to the user's.
        alone = given.adding_each(tier)
        keys = {
            k: (-space.widths[k], -round(gain, 9), space.labels[k])
            for k, gain in zip(tier, alone.gain, strict=True)
        }
        terms = sorted(np.compress(alone.rank > 0, tier).tolist(), key=keys.__getitem__)
        if terms and given.rss:
            columns, widths = space.columns_of(terms), space.widths[terms].tolist()
            vectors, tolerance = given.left[[*columns, -1]], space.tolerance[columns]
            if len(terms) <= MOST_EXACT_TERMS and _exact_work(widths) <= _MOST_EXACT_WORK:
                values[terms] = _exact(vectors, tolerance, widths)
            else:
                values[terms], errors[terms], count = _sampled(vectors, tolerance, widths)
                orders = max(orders, count)
        given = given.plus(tier)
    return Shares(np.maximum(values, 0.0), errors, orders)


def _exact_work(widths: list[int]) -> float:
    """Over and above what one factorisation would take."""
    return sum((2.0**k - 1) * 2 * sum(widths[k:]) * sum(widths[k + 1 :]) ** 2 for k in range(len(widths)))


def _exact(vectors: Floats, tolerance: Floats, widths: list[int]) -> Floats:
    count = len(widths)
    rss = _every_rss(first_triangle(vectors.T), tolerance, widths).ravel()
    # A subset's RSS counts against the terms in it and for the others, with a weight set by its size.
    weights = np.array([0.0, *(1 / (count * math.comb(count - 1, size)) for size in range(count)), 0.0])
    low = count // 2
    table = rss.reshape(-1, 2**low)
    shares = []
    for own, bits, other_bits in ((table, count - low, low), (table.T, low, count - low)):
        other_sizes = np.bitwise_count(np.arange(2**other_bits))
        by_size = own @ (other_sizes[:, None] == np.arange(other_bits + 1)).astype(float)
        subsets = np.arange(2**bits)
        sizes = np.bitwise_count(subsets)[:, None] + np.arange(other_bits + 1)
        inside, outside = ((by_size * weights[sizes + step]).sum(axis=1) for step in (0, 1))
        is_member = subsets >> np.arange(bits)[:, None] & 1
        shares.append(np.where(is_member, -inside, outside).sum(axis=1))
    return np.concatenate(shares[::-1])


def _every_rss(triangles: Floats, tolerance: Floats, widths: Sequence[int]) -> Floats:
    """(subsets, triangles) for triangles stacked on the last axis. Bit k of a subset stands for term k."""
    size, _, count = triangles.shape
    if count > 1 and triangles.size > _BATCH_CELLS:
        halves = np.array_split(triangles, 2, axis=2)
        return np.concatenate([_every_rss(half, tolerance, widths) for half in halves], axis=1)
    width = widths[0]
    inside = taking_in(triangles, tolerance[:width])[0]
    if len(widths) == 1:
        return np.array([np.einsum("ik,ik->k", triangles[:, -1], triangles[:, -1]), inside[0, 0] ** 2])
    both = np.zeros((size - width, size - width, 2 * count))
    leaving_out(triangles, width, both[..., :count])
    both[..., count:] = inside
    return _every_rss(both, tolerance[width:], widths[1:]).reshape(-1, count)


def _sampled(vectors: Floats, tolerance: Floats, widths: list[int]) -> tuple[Floats, Floats, int]:
    """Random orders, each paired with its reverse: a term that is early in one is late in the other."""
    rng, owners = np.random.default_rng(0), np.repeat(np.arange(len(widths)), widths)
    if vectors.shape[1] > len(vectors):
        vectors = triangular(vectors.T).T

    def gains(turns: Floats) -> Floats:
        order = np.argsort(turns[owners], kind="stable")
        if tolerance.any():
            basis, kept = orthonormal(vectors[order], tolerance[order])
            order, along = order[kept], basis @ vectors[-1]
        else:
            along = triangular(vectors[np.append(order, -1)].T)[: len(order), -1]
        return np.bincount(owners[order], along**2, len(widths)).astype(float)

    work = (len(vectors) + 100) * (vectors.shape[1] + 100) ** 2 * (8 if tolerance.any() else 2)
    most = min(max(_MOST_SAMPLED_WORK / work, _FEWEST_PAIRS), _MOST_PAIRS)
    pairs: list[Floats] = []
    while True:
        pairs += [(gains(turns) + gains(-turns)) / 2 for turns in rng.random((_PAIRS_AT_ONCE, len(widths)))]
        is_checked = len(pairs) % (8 * _PAIRS_AT_ONCE) == 0  # An early, lucky estimate must not end the run.
        if is_checked or len(pairs) >= most:
            errors = np.std(pairs, axis=0, ddof=1) / math.sqrt(len(pairs))
            if len(pairs) >= most or errors.max() <= _GOOD_ENOUGH:
                return np.mean(pairs, axis=0), errors, 2 * len(pairs)
