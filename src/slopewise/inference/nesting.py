"""The F test of one fit against a larger one on the same rows."""

import itertools
import math
from collections import Counter

import numpy as np

from slopewise.design.formula import names_in
from slopewise.design.terms import Coded, Design, Term
from slopewise.errors import SlopewiseError, quoted
from slopewise.inference.fit import Fit, FTest
from slopewise.inference.hypotheses import term_test
from slopewise.moments.submodels import square_root
from slopewise.syntax.tree import Call, Node

# A product of powers of numeric variables, and the columns whose levels split it.
_Piece = tuple[frozenset[tuple[Node, int]], frozenset[str]]


def nested_test(small: Fit, large: Fit) -> FTest:
    _check_same_rows(small, large)
    pieces = _pieces(large.design)
    for term in (None, *small.design.terms)[not small.design.intercept :]:
        if not all(_is_spanned(piece, pieces) for piece in _term_pieces(small.design, term)):
            raise SlopewiseError(
                "The models are not nested: the larger one has no "
                f"{quoted(term.label if term else 'Intercept')}. "
                "Compare their AIC, or test restrictions with model.test."
            )
    df = large.solution.rank - small.solution.rank
    if df < 1:
        raise SlopewiseError("The two models fit the same columns, so there is nothing to test.")
    shared = {term.variables for term in small.design.terms}
    extra = [index for index, term in enumerate(large.design.terms) if term.variables not in shared]
    test, _ = term_test(large, extra)
    if test.df == df and len(shared) + len(extra) == len(large.design.terms):
        return test
    if large.sandwich is not None:
        raise SlopewiseError("Under robust errors the smaller model must be the larger one less some terms.")
    norms = small.solution.residual_norm, large.solution.residual_norm
    with np.errstate(divide="ignore", invalid="ignore"):
        ratios = np.array([norms[0] - norms[1], norms[0] + norms[1]]) / large.sigma
    return large.f_test(max(float(ratios.prod()), 0.0), df)


def _check_same_rows(small: Fit, large: Fit) -> None:
    advice = "Drop the rows that miss a cell in either model's columns, then fit both."
    if small.nobs != large.nobs:
        raise SlopewiseError(
            f"The models were fitted to different rows: {small.nobs:,} and {large.nobs:,}. {advice}"
        )
    targets = [fit.design.inputs[fit.design.response].node for fit in (small, large)]
    if targets[0] != targets[1]:
        raise SlopewiseError("The models have different responses or offsets. Give both the same.")
    shared = [name for name in small.layout.names if name in set(large.layout.names)]
    grams = []
    for fit in (small, large):
        root = square_root(fit.moments, fit.solution)[:, [*map(fit.layout.names.index, shared), -1]]
        root = root[1:] if small.design.intercept and large.design.intercept else root
        grams.append(root.T @ root)
    sizes = np.sqrt(np.maximum(grams[0].diagonal(), grams[1].diagonal()))
    ranges = [
        (fit.moments.sums.low[fit.design.response], fit.moments.sums.high[fit.design.response])
        for fit in (small, large)
    ]
    if (
        (np.abs(grams[0] - grams[1]) > 1e-10 * np.outer(sizes, sizes)).any()
        or not np.allclose(ranges[0], ranges[1], rtol=1e-10, atol=0)
        or not math.isclose(small.moments.total_weight, large.moments.total_weight, rel_tol=1e-10)
    ):
        raise SlopewiseError(f"The models were fitted to different rows, or with different weights. {advice}")


def _pieces(design: Design) -> set[_Piece]:
    terms = (None, *design.terms)[not design.intercept :]
    return {piece for term in terms for piece in _term_pieces(design, term)}


def _term_pieces(design: Design, term: Term | None) -> list[_Piece]:
    """A term's columns with poly, center and scale seen through, since those only change the basis."""
    parts = term.parts if term else ()
    factors = frozenset(design.factors[part.factor].column.name for part in parts if isinstance(part, Coded))
    pieces = []
    for monomials in itertools.product(*(part.monomials for part in parts if not isinstance(part, Coded))):
        powers: Counter[Node] = Counter()
        for node, degree in (design.inputs[index] for monomial in monomials for index in monomial):
            while isinstance(node, Call) and node.function in ("poly", "center", "scale"):
                node = node.arguments[0]
            powers[node] += max(degree, 1)
        pieces.append((frozenset(powers.items()), factors))
    return pieces


def _is_spanned(piece: _Piece, pieces: set[_Piece]) -> bool:
    """A factor spans every function of its own column, as C(x) spans x."""
    powers, factors = piece
    return piece in pieces or any(
        factors <= others and own == {pair for pair in powers if not others.issuperset(names_in(pair[0]))}
        for own, others in pieces
    )
