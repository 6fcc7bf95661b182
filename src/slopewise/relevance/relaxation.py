"""How much the RSS must rise when so many terms are dropped, whichever they are.

Let G be the columns' cross-products, b their coefficients and c = Gb. Take a diagonal D that leaves G - D
positive semidefinite. Moving the coefficients by e raises the RSS by e'De + e'(G - D)e, and the second part
lies above its tangent at e = -tb, for any t. What remains is a sum over columns, so with u = b√D and
g = c/√D - u, dropping the columns S raises the RSS by at least

    sum over S of (u + tg)²  -  t² g'(g + u).

That is least for the terms with the least parts, which a sort finds. It is the dual of the perspective
relaxation (Frangioni and Gentile, 2006), and is close unless the columns are nearly dependent.
"""

import numpy as np

from slopewise.moments.plan import Indices
from slopewise.relevance.triangles import slopes
from slopewise.sources.base import Floats

_MARGIN = 1e-7  # For rounding.
_BARRIERS = (0.1, 0.1, 0.03, 0.03, 0.01, 0.01, 0.003, 0.003, 0.003)


def diagonal_within(inverse: Floats, polish: bool) -> Floats:
    """A D for the G with this inverse. To `polish` it is to take Newton steps towards the largest trace."""

    def fitted(diagonal: Floats) -> Floats:
        root = np.sqrt(diagonal)
        return np.asarray(diagonal / np.linalg.eigvalsh(inverse * root * root[:, None])[-1] * (1 - _MARGIN))

    sizes = inverse.diagonal()
    diagonal = fitted(1 / sizes)
    if not polish:
        return diagonal
    gram, share = np.linalg.inv(inverse / np.sqrt(sizes * sizes[:, None])), 0.8 * diagonal * sizes
    for barrier in _BARRIERS:
        slack = np.linalg.inv(gram - np.diag(share))
        slope = 1 / barrier - slack.diagonal() + 1 / share
        step = np.linalg.solve(slack * slack + np.diag(share**-2), slope)
        share += step / (1 + np.sqrt(step @ slope))  # A step so damped stays feasible.
    return fitted(share / sizes)


class Relaxation:
    """For a stack of triangles whose terms start at the given columns."""

    def __init__(self, triangles: Floats, diagonal: Floats, starts: Indices) -> None:
        root = np.sqrt(diagonal)[:, None]
        u = slopes(triangles) * root
        g = np.einsum("ijk,ik->jk", triangles[:-1, :-1], triangles[:-1, -1]) / root - u
        parts = np.array([u * u, u * g, g * g])
        self._curvature = parts[1:].sum(axis=(0, 1))
        if len(starts) < len(diagonal):
            parts = np.add.reduceat(parts, starts, axis=1)
        self._parts = np.ascontiguousarray(parts.transpose(0, 2, 1))

    def least_rise(self, which: Indices, dropped: Indices) -> Floats:
        """For some of the triangles, each with a number of terms to drop."""
        (uu, ug, gg), curvature = self._parts.take(which, axis=1), self._curvature[which]
        count = uu.shape[1]
        is_least = np.tri(count + 1, count, -1).take(dropped, axis=0)
        chosen, rise = np.broadcast_to(dropped[:, None] / count, uu.shape), np.zeros(len(which))
        # Each round takes the best t for the terms that the last one chose. The first treats them all alike.
        for is_last in (False, True):
            t = np.vecdot(chosen, ug) / np.maximum(curvature - np.vecdot(chosen, gg), 1e-300)
            t = np.clip(t, 0.0, 1.0)[:, None]
            costs = uu + t * (2 * ug + t * gg)
            ordered = np.sort(costs)
            gained, lost = np.vecdot(ordered, is_least), t[:, 0] ** 2 * curvature
            rise = np.maximum(rise, gained - lost - _MARGIN * (gained + np.abs(lost)))
            if not is_last:
                chosen = (costs <= ordered[np.arange(len(which)), dropped - 1, None]).astype(float)
        return rise
