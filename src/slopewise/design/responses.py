"""A formula with several responses. They share one design, where a plain column stands for each."""

from collections.abc import Iterable

from slopewise.design.binding import bind
from slopewise.design.formula import MAX_TERMS, names_in, responses_of, sides
from slopewise.design.terms import Design, build_design
from slopewise.errors import SlopewiseError, quoted
from slopewise.sources.base import Column, Kind, Source
from slopewise.syntax.parser import refusal
from slopewise.syntax.spelling import backticked, spell
from slopewise.syntax.tree import Name, Node


def bind_responses(formula: str, source: Source, weights: str | None) -> tuple[Design, dict[str, Node]]:
    """The first response's design, and every response by its label."""
    right = sides(formula).right
    responses = {spell(node, backticks=False): node for node in responses_of(formula)}
    if len(responses) > MAX_TERMS:
        raise SlopewiseError(
            f"There are {len(responses):,} responses, and the limit is {MAX_TERMS:,}. Fit some at a time."
        )
    used = {*names_in(right), weights}
    for label, node in responses.items():
        if label in used:
            problem = f"{quoted(label)} cannot be both a response and a predictor or the weights."
            raise refusal(formula, node.position, f"{problem} Remove one of them.")
    # Binding all the responses at once checks their columns, and lets their transforms learn in one pass.
    whole = bind(f"I({spell(sides(formula).left)}) ~ {spell(right)}", source, weights)
    used.update(whole.formula.dot)
    others = (column for column in whole.columns if column.name in used)
    return _with_response(whole, next(iter(responses)), others), responses


def for_response(design: Design, label: str) -> Design:
    """The same design, with another name for the response."""
    return _with_response(
        design, label, (each for each in design.columns if Name(each.name) != design.formula.response)
    )


def _with_response(design: Design, label: str, others: Iterable[Column]) -> Design:
    text = f"{backticked(label)} ~ {spell(sides(design.formula.text).right)}"
    own = build_design(text, design.formula.dot, (*others, Column(label, Kind.NUMBER)), design.weights, ())
    return own.with_learned(design.learned)
