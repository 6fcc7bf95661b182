"""Data, and answers found the slow and obvious way."""

from itertools import combinations

import numpy as np
import pandas as pd
from formulaic import model_matrix

from slopewise.moments.folds import Folds


def correlated(rows, columns, seed=0, signal=0.3):
    rng = np.random.default_rng(seed)
    x = rng.standard_normal((columns, rows)) + 0.7 * rng.standard_normal(rows) + 3
    y = signal * x[: (columns + 1) // 2].sum(axis=0) + rng.standard_normal(rows)
    return {"y": y} | {f"x{j + 1}": x[j] for j in range(columns)}


def predictors(data):
    return np.column_stack([values for name, values in data.items() if name.startswith("x")])


def mixed(rows=90, seed=0):
    """Numbers, factors, weights, and columns that others determine."""
    rng = np.random.default_rng(seed)
    data = pd.DataFrame({name: rng.standard_normal(rows) + 2 for name in "abcd"})
    data["g"], data["h"] = rng.choice(list("pqrs"), rows), rng.choice(list("uv"), rows)
    data["total"], data["twin"], data["fixed"] = data.a + data.b, data.c, 0.7
    data["side"] = np.where(data.g < "r", "left", "right")
    data["w"] = rng.uniform(0.2, 3, rows)
    parts = [data.a, data.b, data.c, data.a * data.b, data.g == "q", data.a * (data.h == "u"), data.d**2]
    data["y"] = rng.normal(0, 0.5, len(parts)) @ np.array(parts, dtype=float) + rng.standard_normal(rows)
    return data


def span(data, term):
    """Columns that span a term together with its margins: a factor gets one for every level."""
    return np.asarray(
        model_matrix("0 + " + term.replace("^", "**"), data, ensure_full_rank=False), dtype=float
    )


def every_subset(data, terms, intercept=True, weights=None, keep=()):
    """(terms, RSS, BIC) for each subset that holds the margins of its interactions."""
    rows = len(data)
    w = np.ones(rows) if weights is None else data[weights].to_numpy()
    blocks = {term: span(data, term) * np.sqrt(w)[:, None] for term in terms}
    needs = {term: {each for each in terms if set(each.split(":")) < set(term.split(":"))} for term in terms}
    y, found = data.y.to_numpy() * np.sqrt(w), []
    for size in range(not intercept, len(terms) + 1):
        for subset in combinations(terms, size):
            if set(keep).union(*(needs[term] for term in subset)) <= set(subset):
                x = np.hstack([np.sqrt(w)[:, None]] * intercept + [blocks[term] for term in subset])
                coef, _, rank, _ = np.linalg.lstsq(x, y, rcond=1e-10)
                rss = ((y - x @ coef) ** 2).sum()
                deviance = rows * (np.log(2 * np.pi * rss / rows) + 1) - np.log(w).sum()
                found.append((subset, rss, deviance + np.log(rows) * (rank + 1)))
    return found


def fold_masks(rows, count, seed=0):
    return [np.isin(np.arange(rows), members) for members in Folds(count, seed).members(0, rows)]


def in_pieces(data, size):
    rows = len(data["y"])
    return ({name: values[at : at + size] for name, values in data.items()} for at in range(0, rows, size))
