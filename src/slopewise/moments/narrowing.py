"""The fit of some of a design's terms to the same rows, picked out of the sums that are already there."""

from collections import Counter
from collections.abc import Hashable, Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from slopewise.design.binding import learning_calls
from slopewise.design.formula import expand
from slopewise.design.terms import Design, Input, Required, build_design
from slopewise.moments.basis import Basis
from slopewise.moments.dd import DD
from slopewise.moments.fitting import least_squares
from slopewise.moments.moments import Moments, missing_by_column
from slopewise.moments.plan import Plan, plan_for
from slopewise.moments.solution import Solution, solve_exactly, solve_quickly
from slopewise.sources.base import Floats, Source
from slopewise.syntax.spelling import spell
from slopewise.syntax.tree import Name


def fit_terms(moments: Moments, terms: Sequence[int], source: Source) -> tuple[Moments, Solution]:
    """Reads the source again only if the smaller model needs other shifts, or more digits."""
    design = _smaller_design(moments, terms)
    try:
        smaller = _picked(moments, plan_for(design))
    except KeyError:  # Such as x² without x, which cannot be shifted.
        return least_squares(design, source)
    solution = solve_quickly(smaller) if smaller.rough else solve_exactly(smaller)
    return (smaller, solution) if solution else least_squares(design, source)


def formula_of(design: Design, terms: Sequence[int]) -> str:
    """The design's formula with only some of its terms."""
    parts = ["0"] * (not design.intercept) + [design.terms[term].text for term in terms]
    parts += [f"offset({spell(node)})" for node in design.formula.offsets]
    return f"{spell(design.formula.response)} ~ {' + '.join(parts) or '1'}"


def _smaller_design(moments: Moments, terms: Sequence[int]) -> Design:
    """It still requires any column whose gaps cost the larger design rows, though not to predict."""
    design = moments.design
    text = formula_of(design, terms)
    used = {*expand(text, ()).names, design.weights}
    gaps = [name for name in missing_by_column(design, moments.sums) if name not in used]
    required = tuple(Required(name, Input(Name(name)) not in design.inputs) for name in gaps)
    columns = tuple(column for column in design.columns if column.name in used or column.name in gaps)
    smaller = build_design(text, (), columns, design.weights, required)
    learned = {key: design.learned[key] for key in map(spell, learning_calls(smaller))}
    return smaller.with_learned(learned)


def _meanings(plan: Plan) -> list[Hashable]:
    """What each line holds: the powers of inputs that it multiplies, and whether each is shifted."""
    inputs = plan.design.inputs
    lines = [(), *((pair,) for pair in zip(inputs, plan.is_shifted.tolist(), strict=True))]
    lines += [((inputs[index], False),) for index in plan.copies]
    for left, right in plan.products:
        lines.append(lines[left] + lines[right])
    return [frozenset(Counter(line).items()) for line in lines]


def _picked(moments: Moments, plan: Plan) -> Moments:
    """Raises KeyError if the larger sums lack a product that the plan needs."""
    basis, sums, design = moments.basis, moments.sums, moments.design
    larger, meanings = _meanings(basis.plan), _meanings(plan)
    places = {entry: index for index, entry in enumerate(design.inputs)}
    inputs = [places[entry] for entry in plan.design.inputs]
    factors = [design.factors.index(factor) for factor in plan.design.factors]
    labels = [len(design.inputs) + design.label_names.index(name) for name in plan.design.label_names]

    places_in_gram = {larger[line]: place for place, line in enumerate(basis.plan.dense)}
    dense = [places_in_gram[meanings[line]] for line in plan.dense]
    known = {own.factors: (own, each) for own, each in zip(basis.plan.tables, sums.tables, strict=True)}
    tables: list[DD] = []
    for table in plan.tables:
        own = [factors[factor] for factor in table.factors]
        source, values = known[tuple(sorted(own))]
        pairs = {frozenset([larger[i], larger[j]]): place for place, (i, j) in enumerate(source.pairs)}
        wanted = [pairs[frozenset([meanings[i], meanings[j]])] for i, j in table.pairs]
        tables.append(values.apply(partial(_rearranged, [*map(sorted(own).index, own), len(own)], wanted)))

    picked = replace(
        sums,
        gram=sums.gram[np.ix_(dense, dense)],
        tables=tuple(tables),
        levels=tuple(sums.levels[factor] for factor in factors),
        low=sums.low[inputs],
        high=sums.high[inputs],
        missing=sums.missing[inputs + labels],
    )
    exponent = None if basis.exponent is None else basis.exponent[inputs]
    smaller = Basis(plan, basis.shift[inputs] * plan.is_shifted, exponent)
    return Moments.of(smaller, picked, moments.rough and picked, picked.levels)


def _rearranged(axes: list[int], pairs: list[int], values: Floats) -> Floats:
    return np.ascontiguousarray(values[..., pairs].transpose(axes))
