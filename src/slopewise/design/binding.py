"""A formula meets a source: names are found, '.' is filled in, and transforms learn what they need."""

from collections.abc import Iterable, Mapping, Sequence
from functools import lru_cache, partial

import numpy as np

from slopewise.design.calls import polynomial
from slopewise.design.formula import expand, names_in, sides
from slopewise.design.orthogonal import Points, Recurrence
from slopewise.design.terms import Design, Required, build_design
from slopewise.design.transforms import Evaluator
from slopewise.errors import SlopewiseError, counted, quoted
from slopewise.sources.base import Block, Column, Kind, Request, Source
from slopewise.syntax.spelling import spell
from slopewise.syntax.tree import Call, walk


def needed_names(formula: str, **columns: str | None) -> tuple[str, ...]:
    """The columns that a formula and options such as `weights=` name, by which a file's header is found."""
    for option, name in columns.items():
        if not isinstance(name, str | None):
            raise SlopewiseError(
                f"{option} must be the name of a column, not {type(name).__name__}. Add it to the data."
            )
    return (*sides(formula).names, *(name for name in columns.values() if name is not None))


def bind(
    formula: str,
    source: Source,
    weights: str | None = None,
    required: Sequence[str] = (),
    reserved: Iterable[str] = (),
) -> Design:
    """The design of a formula on a source.

    A row is dropped if it lacks a `required` column. '.' leaves those out, as it does the response, the
    weights and the `reserved` columns.
    """
    parsed, available = sides(formula), source.names
    extra = (*required,) if weights is None else (weights, *required)
    exact = set(available)
    spellings = {name if name in exact else source.column(name).name: name for name in parsed.names}
    dot: tuple[str, ...] = ()
    if parsed.has_dot:
        taken = {source.column(name).name for name in (*parsed.response_names, *extra, *reserved)}
        dot = tuple([spellings.get(name, name) for name in available if name not in taken])
    columns = tuple([_column(source, name) for name in (*expand(formula, dot).names, *extra)])
    needs = tuple([Required(name, not is_plain_number(source, name)) for name in required])
    design = build_design(formula, dot, columns, weights, needs)
    calls = learning_calls(design)
    return design.with_learned(_learn(calls, source)) if calls else design


def is_plain_number(source: Source, name: str) -> bool:
    """Whether a column's numbers identify its values as well as its labels do. In a file, 007 is not 7."""
    return source.in_memory and source.column(name).kind is Kind.NUMBER


def _column(source: Source, name: str) -> Column:
    column = source.column(name)
    return column if column.name == name else column._replace(name=name)


@lru_cache(maxsize=128)
def learning_calls(design: Design) -> Mapping[Call, int]:
    """The calls that depend on the whole column, each with the degree of polynomial that it needs."""
    calls = {}
    for expression, _ in design.inputs:
        for node in walk(expression):
            if isinstance(node, Call) and node.function in ("center", "scale", "poly"):
                settings = polynomial(node)
                calls[node] = settings.degree if settings else int(node.function == "scale")
    return calls


def _learn(calls: Mapping[Call, int], source: Source) -> dict[str, Recurrence]:
    """As in R, a transform learns from every row where its argument is present, without weights."""
    learned: dict[str, Recurrence] = {}
    pending = dict(calls)
    while pending:
        ready = {
            call: degree
            for call, degree in pending.items()
            if not any(inner in pending for inner in walk(call.arguments[0]))
        }
        names = names_in(*ready)
        summarise = partial(_summarise, ready, names, dict(learned))
        summaries = source.reduce(Request(numbers=names), summarise, _merge)
        for (call, degree), points in zip(ready.items(), summaries, strict=True):
            learned[spell(call)] = recurrence = points.recurrence()
            if len(recurrence.norms) <= degree:
                raise SlopewiseError(
                    f"{spell(call)} needs at least {counted(degree + 1, 'distinct value')}, but "
                    f"{quoted(spell(call.arguments[0], backticks=False))} has {len(recurrence.norms)}. "
                    + ("Lower the degree." if degree > 1 else "Remove the term.")
                )
            del pending[call]
    return learned


def _summarise(
    calls: Mapping[Call, int], names: Sequence[str], learned: Mapping[str, Recurrence], block: Block
) -> list[Points]:
    evaluate = Evaluator(dict(zip(names, block.numbers, strict=True)), learned)
    return [
        Points.of(evaluate(call.arguments[0]).astype(np.float64, copy=False), degree)
        for call, degree in calls.items()
    ]


def _merge(first: list[Points], second: list[Points]) -> list[Points]:
    return [one.merge(other) for one, other in zip(first, second, strict=True)]
