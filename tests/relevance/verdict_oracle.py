"""The rule for verdicts and sets, written out plainly: every test is two regressions on the rows."""

import functools
import itertools
import math
from typing import NamedTuple

import numpy as np
import scipy.linalg
import scipy.stats
import statsmodels.api as sm


class Outcome(NamedTuple):
    gain: float
    p: float
    bound: float
    gain_bound: float


class Oracle:
    """Terms are the data's columns but y, and products of them written as 'a:b'."""

    def __init__(self, data, terms, weights=None, clusters=None):
        self.terms, self.clusters = sorted(terms), clusters
        self.root = np.sqrt(np.ones(len(data["y"])) if weights is None else weights)
        self.y = data["y"] * self.root
        self.blocks = {term: self._block(data, term) * self.root[:, None] for term in terms}
        self._solved = {}

    @staticmethod
    def _block(data, term):
        block = np.ones((len(data["y"]), 1))
        for values in (data[name] for name in term.split(":")):
            own = values[:, None] == np.unique(values)[1:] if values.dtype.kind == "U" else values[:, None]
            block = (block[:, :, None] * own[:, None, :]).reshape(len(block), -1)
        return block

    def matrix(self, terms):
        return np.column_stack([self.root, *(self.blocks[term] for term in terms)])

    def solve(self, terms):
        key = frozenset(terms)
        if key not in self._solved:
            x = self.matrix(key)
            coef, _, rank, _ = np.linalg.lstsq(x, self.y, rcond=1e-10)
            self._solved[key] = float(np.sum((self.y - x @ coef) ** 2)), rank
        return self._solved[key]

    def margins(self, term):
        return {each for each in self.terms if set(each.split(":")) < set(term.split(":"))}

    def others(self, term):
        return {each for each in self.terms if each != term and term not in self.margins(each)}

    def test(self, term, given, t=None):
        given = (set(given) & self.others(term)) | self.margins(term)
        given = given.union(*map(self.margins, given))
        (before, old), (after, new) = self.solve(given), self.solve({*given, term})
        q, d = new - old, len(self.y) - new
        if not q:
            return Outcome(0.0, 1.0, 0.0, 0.0)
        f, t = max(before - after, 0) / q / (after / d), t or scipy.stats.t.ppf(0.975, d)
        most = max(t**2, (math.sqrt(q * f) + t) ** 2 - q + 1)
        bound = math.sqrt(most / (most + d))
        return Outcome(before - after, scipy.stats.f.sf(f, q, d), bound, bound**2 * before)

    def directions(self, term, given):
        """Orthonormal columns for what a term adds."""
        rest = scipy.linalg.orth(self.matrix(given), rcond=1e-10)
        own = self.blocks[term] - rest @ (rest.T @ self.blocks[term])
        axes, sizes, _ = np.linalg.svd(own, full_matrices=False)
        return axes[:, sizes > 1e-8]

    def robust_p(self, term):
        """By statsmodels, or with clusters by refitting without each."""
        own = self.directions(term, self.others(term))
        if not (q := own.shape[1]):
            return 1.0
        if self.clusters is not None:
            variance, df = self.jackknife(own)
            wald = self.y @ own @ np.linalg.solve(variance, self.y @ own)
            return scipy.stats.f.sf(wald * (df - q + 1) / df / q, q, df - q + 1)
        rest = scipy.linalg.orth(self.matrix(self.others(term)), rcond=1e-10)
        fit = sm.OLS(self.y, np.hstack([own, rest])).fit(use_t=True, cov_type="HC3")
        return float(fit.f_test(np.eye(len(fit.params))[:q]).pvalue)

    @functools.cached_property
    def _refits(self):
        """A basis, and for each cluster the matrix that takes y to the estimates' move when it leaves."""
        basis = scipy.linalg.orth(self.matrix(self.terms), rcond=1e-10)
        stays = self.clusters != np.unique(self.clusters)[:, None]
        return basis, np.linalg.pinv(basis * stays[..., None], rcond=1e-6) - basis.T

    def jackknife(self, directions):
        """The moves' variance, made unbiased for independent errors, and its degrees of freedom for them."""
        moves, q = directions.T @ self._refits[0] @ self._refits[1], directions.shape[1]
        moves = scipy.linalg.fractional_matrix_power((moves @ moves.mT).sum(axis=0), -0.5) @ moves
        blocks = moves[:, None] @ moves.mT
        df = q * (q + 1) / ((blocks**2).sum() + (np.einsum("ghii->gh", blocks) ** 2).sum())
        return (moves @ self.y).T @ (moves @ self.y), min(df, len(moves) - 1)

    def clustered_t(self, term):
        """How many classical standard errors the clusters put between an estimate and its bound."""
        (rss, rank), reaches = self.solve(self.terms), [scipy.stats.t.ppf(0.975, len(set(self.clusters)) - 1)]
        for given in ((), self.others(term)):
            if (own := self.directions(term, given)).size:
                variance, df = self.jackknife(own)
                inflation = variance.diagonal().mean() / rss * (len(self.y) - rank)
                reaches.append(math.sqrt(max(inflation, 1)) * scipy.stats.t.ppf(0.975, df))
        return max(reaches)

    def judge(self):
        """Each term's verdict and adjusted p, and the redundant sets."""
        terms = self.terms
        alone, last = ({term: self.test(term, given) for term in terms} for given in ((), terms))
        classical, robust = _holm({k: last[k].p for k in terms}), _holm({k: self.robust_p(k) for k in terms})
        p = {term: max(classical[term], robust[term]) for term in terms}
        matters = {term for term in terms if p[term] < 0.05 and last[term].bound >= 0.1}
        core = _clear(alone) | matters
        on_core = {term: self.test(term, core) for term in terms if term not in core}
        bases = dict.fromkeys(_clear(on_core), core) | {term: set() for term in _clear(alone)}
        verdicts = {}
        for term in terms:
            if term in matters:
                verdicts[term] = "matters"
            elif term in bases and self.covers(terms, term, bases[term]):
                verdicts[term] = "redundant"
            elif p[term] < 0.05:
                verdicts[term] = "weak"
            elif term in on_core and self.is_small(term, [(), terms, core]):
                verdicts[term] = "unrelated"
            else:
                verdicts[term] = "inconclusive"
        redundant, sets = {term for term in terms if verdicts[term] == "redundant"}, set()
        for term in redundant:
            own = frozenset({term, *self.partners(term, bases[term])})
            touching = {each for each in sets if each & own & redundant}
            sets = sets - touching | {own.union(*touching)}
        return verdicts, p, sets

    def is_small(self, term, givens):
        t = None if self.clusters is None else self.clustered_t(term)
        return all(self.test(term, given, t).bound < 0.1 for given in givens)

    def covers(self, terms, term, base):
        test = self.test(term, {*base, *terms})
        return (test.bound < 0.1 or test.p >= 0.05) and test.gain_bound < self.test(term, base).gain / 2

    def partners(self, term, base):
        def gain(terms):
            return round(self.test(term, {*base, *terms}).gain / self.solve(())[0], 11)

        free = sorted(self.others(term) - base)
        if singly := [each for each in free if self.covers([each], term, base)]:
            return singly
        chosen = set()
        while not self.covers(chosen, term, base):
            chosen.add(min((each for each in free if each not in chosen), key=lambda k: gain({*chosen, k})))
        while self.covers(fewer := min((chosen - {k} for k in sorted(chosen)), key=gain), term, base):
            chosen = fewer
        return chosen

    def shares(self, terms, given=()):
        """Shapley values, by the formula over subsets."""
        shares = dict.fromkeys(terms, 0.0)
        for term, size in itertools.product(terms, range(len(terms))):
            for subset in itertools.combinations(set(terms) - {term}, size):
                gain = self.solve({*given, *subset})[0] - self.solve({*given, *subset, term})[0]
                shares[term] += gain / self.solve(())[0] / len(terms) / math.comb(len(terms) - 1, size)
        return shares


def _holm(p):
    adjusted, worst = {}, 0.0
    for place, term in enumerate(sorted(p, key=p.get)):
        adjusted[term] = worst = min(1.0, max(worst, (len(p) - place) * p[term]))
    return adjusted


def _clear(tests):
    adjusted = _holm({term: test.p for term, test in tests.items()})
    return {term for term, test in tests.items() if adjusted[term] < 0.05 and test.bound >= 0.1}


def tangled(seed, rows):
    """Columns that overlap at random, with effects of every size, factors and exact relations."""
    rng = np.random.default_rng(seed)
    hidden = rng.standard_normal((4, rows))
    data = {}
    for name in "abcdef":
        mixture = rng.standard_normal(4) * (rng.random(4) < 0.35)
        data[name] = mixture @ hidden + rng.choice([0.02, 0.3, 1.0]) * rng.standard_normal(rows)
    levels = np.digitize(hidden[0] + rng.standard_normal(rows), [-1, 0, 1])
    data["town"] = np.array(list("pqrs"))[levels]
    extras = {
        "total": data["a"] + 2 * data["b"],
        "region": np.array(list("NNSS"))[levels],
        "copy": -data["c"],
    }
    data |= {name: values for name, values in extras.items() if rng.random() < 0.4}
    effects = rng.choice([0, 0, 0.08, 0.5, 1], 7)
    y = effects[:6] @ [data[name] for name in "abcdef"] + effects[6] * (levels == 1)
    return data | {"y": y + rng.standard_normal(rows) * (1 + 0.5 * (levels == 0))}


def column(result, name):
    return dict(zip(result.table["term"], result.table[name], strict=True))


def sets_of(result):
    return {frozenset(each.terms) for each in result.redundant_sets}
