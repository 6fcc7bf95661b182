"""A formula with several responses. They share one design, where a plain column stands for each."""

from collections.abc import Iterable
from dataclasses import replace
from functools import lru_cache

from slopewise.design.binding import bind, needed_names
from slopewise.design.calls import check_variable
from slopewise.design.formula import MAX_TERMS, names_in, sides
from slopewise.design.terms import Design, build_design
from slopewise.errors import SlopewiseError, quoted
from slopewise.sources.base import Column, Kind, Source
from slopewise.syntax.parser import parse_formula, refusal
from slopewise.syntax.spelling import backticked, spell
from slopewise.syntax.tree import Chain, Dot, Name, Node, walk


def has_several_responses(formula: str) -> bool:
    """Whether a formula is for `fit_responses`: its left side is a list, or '.'."""
    signed = _parsed(formula)[0]
    return any(isinstance(node, Dot) for _, node in signed) or (
        len(signed) > 1 and all(sign == "+" for sign, _ in signed)
    )


def _parsed(formula: str) -> tuple[tuple[tuple[str, Node], ...], Node]:
    if not isinstance(formula, str):
        sides(formula)  # Refuses it.
    return _parsed_text(formula)


@lru_cache(maxsize=128)
def _parsed_text(formula: str) -> tuple[tuple[tuple[str, Node], ...], Node]:
    left, right = parse_formula(formula)
    signed = (
        (("+", left.first), *left.rest)
        if isinstance(left, Chain) and left.rest[0][0] in "+-"
        else (("+", left),)
    )
    for _, node in signed:
        if not isinstance(node, Dot):
            check_variable(formula, node, numeric=True)
    return signed, right


def names_for_responses(formula: str, weights: str | None) -> tuple[str, ...]:
    signed, right = _parsed(formula)
    return (*names_in(*(node for _, node in signed), right), *needed_names("y ~ 1", weights=weights)[1:])


def bind_responses(formula: str, source: Source, weights: str | None) -> tuple[Design, dict[str, Node]]:
    """The first response's design, and every response by its label."""
    signed, right = _parsed(formula)
    used = (*names_in(right), *(() if weights is None else (weights,)))
    responses = _listed(formula, signed, right, used, source)
    if len(responses) > MAX_TERMS:
        raise SlopewiseError(
            f"There are {len(responses):,} responses, and the limit is {MAX_TERMS:,}. Fit some at a time."
        )
    for label, node in responses.items():
        if label in used:
            raise refusal(
                formula,
                node.position,
                f"{quoted(label)} cannot be both a response and a predictor or weight.",
            )
    # Binding all the responses at once checks their columns, and lets their transforms learn in one pass.
    whole = bind(f"I({' + '.join(map(spell, responses.values()))}) ~ {spell(right)}", source, weights)
    needed = {*used, *whole.formula.dot}
    return _with_response(
        whole, next(iter(responses)), (each for each in whole.columns if each.name in needed)
    ), responses


def _listed(
    formula: str, signed: Iterable[tuple[str, Node]], right: Node, used: Iterable[str], source: Source
) -> dict[str, Node]:
    responses: dict[str, Node] = {}
    has_dot = False
    for sign, node in signed:
        nodes = [node]
        if isinstance(node, Dot):
            if any(isinstance(part, Dot) for part in walk(right)):
                raise refusal(
                    formula,
                    node.position,
                    "Only one side can have a '.'. Name the responses or the predictors.",
                )
            taken, has_dot = {source.column(name).name for name in used}, True
            nodes = [
                Name(name)
                for name in source.names
                if name not in taken and source.column(name).kind is Kind.NUMBER
            ]
        elif sign == "-" and not has_dot:
            raise refusal(
                formula, node.position, "Join responses with '+'. For a difference, write I(a - b)."
            )
        for each in nodes:
            if sign == "+":
                responses[spell(each, backticks=False)] = each
            else:
                responses.pop(source.column(each.name).name if isinstance(each, Name) else "", None)
    if not responses:
        raise SlopewiseError("No numeric column is left to be a response. Name the responses before the '~'.")
    return responses


def for_response(design: Design, label: str) -> Design:
    """The same design, with another name for the response."""
    return _with_response(
        design, label, (each for each in design.columns if Name(each.name) != design.formula.response)
    )


def _with_response(design: Design, label: str, others: Iterable[Column]) -> Design:
    text = f"{backticked(label)} ~ {spell(sides(design.formula.text).right)}"
    own = build_design(text, design.formula.dot, (*others, Column(label, Kind.NUMBER)), design.weights, ())
    return replace(own, learned=design.learned) if design.learned else own
