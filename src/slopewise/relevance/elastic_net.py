"""The elastic net along a path of penalties, by an active-set method, which is exact.

With G the predictors' correlations and c their correlations with the response, it minimises

    b'Gb / 2 - c'b + lasso |b|₁ + ridge |b|² / 2.

Once the signs of b are known, that is one linear system. So each round solves it for a guess of the signs,
at this penalty and the next few, keeps the solutions that meet the optimality conditions, and mends the guess
by a step that lowers the objective. Unlike coordinate descent, it is not slowed by correlated columns.
"""

import numpy as np

from slopewise.moments.plan import Indices
from slopewise.moments.scatter import Scatter
from slopewise.sources.base import Floats

_LEAST_RIDGE = 1e-12  # Keeps the system solvable when the active columns are dependent.
_SLACK = 1e-13  # How far a slope may pass the penalty through rounding alone.
# Up to this size, eigenvectors, which serve every ridge, cost no more than a few rounds.
_CHEAP_SPECTRUM = 40
_CHEAP_CELLS = 2**10
_MOST_STALLS = 3


class Standardised:
    """A scatter's columns at unit variance. Constant ones, the intercept among them, become zeros."""

    def __init__(self, scatter: Scatter, unit: float) -> None:
        """`unit` is what 1 in the scatter's response is in the user's."""
        deviation = scatter.deviation
        self.is_rows, self._deviation = scatter.is_rows, float(deviation[-1]) or 1.0
        self.response_deviation = self._deviation * unit
        self._inverse = np.divide(1.0, deviation, out=np.zeros(len(deviation)), where=deviation > 0)
        self.varying = np.flatnonzero(deviation[:-1])
        scale = self._inverse / np.sqrt(scatter.weight)
        if self.is_rows:
            columns = np.ascontiguousarray((scatter.matrix * scale).T)
            self._matrix, self._response = columns[:-1], columns[-1]
            self.target = self._matrix @ self._response
        else:
            products = scatter.matrix * scale * scale[:, None]
            self._matrix, self.target = np.ascontiguousarray(products[:-1, :-1]), products[:-1, -1]

    def combinations(self, coef: Floats) -> Floats:
        """For each column of standardised coefficients, the mix of the scatter's that is fit - response."""
        scaled = coef * (self._deviation * self._inverse[:-1, None])
        return np.vstack([scaled, np.full(coef.shape[1], -1.0)])

    def solve(self, active: Indices, sides: Floats, ridges: Floats) -> tuple[Floats, Floats]:
        """The b with (G + ridge) b = side on the active columns, for each side and ridge, and G b on all."""
        own = self._matrix.take(active, axis=0)
        if not self.is_rows:
            coef = _solve_shifted(own.take(active, axis=1), sides, ridges)
            return coef, own.T @ coef
        if len(active) > own.shape[1] and ridges[-1] > 1e4 * _LEAST_RIDGE:  # Woodbury's identity.
            coef = (sides - own @ _solve_shifted(own.T @ own, own.T @ sides, ridges)) / ridges
        else:
            coef = _solve_shifted(own @ own.T, sides, ridges)
        return coef, self._matrix @ (own.T @ coef)

    def ridge(self, ridges: Floats) -> Floats:
        """The solutions with no lasso part, in which every column that varies is active."""
        path, repeats = np.zeros((len(self.target), len(ridges))), len(ridges)
        if self.is_rows:
            rows = self._matrix
            dual = _solve_shifted(rows.T @ rows, np.tile(self._response[:, None], repeats), ridges)
            return np.asarray(rows @ dual)
        path[self.varying] = self.solve(
            self.varying, np.tile(self.target[self.varying, None], repeats), ridges
        )[0]
        return path


def _solve_shifted(matrix: Floats, sides: Floats, ridges: Floats) -> Floats:
    if ridges[0] == ridges[-1]:
        matrix.flat[:: len(matrix) + 1] += ridges[0]
        return np.asarray(np.linalg.solve(matrix, sides))
    values, vectors = np.linalg.eigh(matrix)
    return np.asarray(vectors @ (vectors.T @ sides / (np.maximum(values, 0.0)[:, None] + ridges)))


def solve_path(problem: Standardised, alphas: Floats, l1_ratio: float) -> Floats:
    """Standardised coefficients, a column for each alpha. Alphas fall, and are in scikit-learn's units."""
    target = problem.target
    ridges = np.maximum(alphas * (1 - l1_ratio), _LEAST_RIDGE)
    if not l1_ratio:
        return problem.ridge(ridges)

    path = np.zeros((len(target), len(alphas)))
    lassos = alphas * l1_ratio / problem.response_deviation
    limits = lassos + _SLACK
    coef, signs = np.zeros(len(target)), np.zeros(len(target))
    done, gain, stalls = 0, -np.inf, 0
    while done < len(alphas):
        active = signs.nonzero()[0]
        is_cheap = l1_ratio == 1 or len(active) <= _CHEAP_SPECTRUM
        ahead = slice(done, done + (max(4, _CHEAP_CELLS // len(target)) if is_cheap else 1))
        own_signs = signs[active, None]
        sides = target[active, None] - own_signs * lassos[ahead]
        trials, fitted = problem.solve(active, sides, ridges[ahead])
        slopes = target[:, None] - fitted
        slopes[active] = 0.0
        flipped = np.asarray((trials * own_signs <= 0).any(axis=0))
        fails = flipped | (np.abs(slopes).max(axis=0) > limits[ahead])
        fails[0] &= stalls < _MOST_STALLS or flipped[0]
        solved = int(fails.argmax()) if fails.any() else len(fails)
        if solved:
            path[active, done : done + solved] = trials[:, :solved]
            coef[active] = trials[:, solved - 1]
            done, gain, stalls = done + solved, -np.inf, 0
        if solved == len(fails):
            if not is_cheap and done < len(alphas):
                _admit(signs, slopes[:, -1], limits[done], len(active))
        elif flipped[solved]:
            _retreat(coef, signs, active, trials[:, solved])
        else:
            coef[active] = trials[:, solved]
            # Twice the objective's fall from zero. Only rounding can stop it from growing.
            previous, gain = gain, max(gain, float(sides[:, solved] @ trials[:, solved]))
            stalls += gain <= previous
            _admit(signs, slopes[:, solved], limits[done], len(active))
    return path


def _admit(signs: Floats, slopes: Floats, limit: float, active: int) -> None:
    """Activates the columns that pull harder than the penalty, or the hardest of them if there are many."""
    pulls = np.abs(slopes)
    eager = (pulls > limit).nonzero()[0]
    if len(eager) > (most := 8 + active // 4):
        eager = eager[np.argsort(-pulls[eager], kind="stable")[:most]]
    signs[eager] = np.sign(slopes[eager])


def _retreat(coef: Floats, signs: Floats, active: Indices, trial: Floats) -> None:
    """Moves towards the trial until a coefficient reaches zero, and drops those that do."""
    current = coef[active]
    crossing = (trial * signs[active] <= 0).nonzero()[0]
    before = current[crossing]
    shares = np.divide(before, before - trial[crossing], out=np.zeros(len(before)), where=before != 0)
    share = max(0.0, shares.min())
    coef[active] = current + share * (trial - current)
    dropped = active[crossing[shares <= share]]
    coef[dropped] = signs[dropped] = 0.0
