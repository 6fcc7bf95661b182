"""Several responses in one pass, each on its own complete rows.

A *panel* of responses is summed as further columns of one design, over the rows where all are present. Each
response sums the other rows for itself, and adds them. What comes out is the ordinary moments of a fit.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache, partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from slopewise.design.formula import names_in
from slopewise.design.frame import Frame, RowError, reader
from slopewise.design.terms import Design, Input, Numeric, Term
from slopewise.design.transforms import Evaluator
from slopewise.moments.accumulate import compiles_pass, summarise
from slopewise.moments.basis import SAMPLE_ROWS, Basis, medians
from slopewise.moments.moments import Moments
from slopewise.moments.plan import Indices, Plan, plan_for
from slopewise.moments.sums import Sums, merge
from slopewise.sources.base import Block, Floats, Request, Source
from slopewise.syntax.spelling import spell
from slopewise.syntax.tree import Chain, Name, Node

_PANEL = 128  # A panel also sums products of responses with each other, which bounds its useful width.


@dataclass(frozen=True, eq=False)
class Panel:
    design: Design  # Every response's, but for the name of the column that stands for it.
    responses: tuple[Node, ...]
    basis: Basis  # Of the joint design.
    exact: bool

    def basis_of(self, place: int) -> Basis:
        basis, inputs = self.basis, self._inputs(place)
        return Basis(
            plan_for(self.design),
            basis.shift[inputs],
            None if basis.exponent is None else basis.exponent[inputs],
        )

    def _inputs(self, place: int) -> Indices:
        inputs = np.arange(len(self.design.inputs))
        inputs[self.design.response] = len(inputs) + place
        return inputs

    def sums_of(self, place: int, joint: Sums) -> Sums:
        """One response's part of the joint sums."""
        plan, whole, inputs = plan_for(self.design), self.basis.plan, self._inputs(place)
        lines = np.concatenate(
            [[0], 1 + inputs, np.arange(1 + len(inputs), plan.lines) + len(self.responses)]
        )
        dense = np.searchsorted(whole.dense, lines[plan.dense])
        tables = tuple(
            sums[..., places[*lines[table.pairs].T]]
            for sums, places, table in zip(joint.tables, self._pair_places, plan.tables, strict=True)
        )
        missing = np.append(joint.missing[inputs], joint.missing[len(whole.design.inputs) :])
        gram = joint.gram[np.ix_(dense, dense)]
        return replace(
            joint, gram=gram, tables=tables, low=joint.low[inputs], high=joint.high[inputs], missing=missing
        )

    @cached_property
    def _pair_places(self) -> list[Indices]:
        plan = self.basis.plan
        places = [np.zeros((plan.lines, plan.lines), dtype=np.intp) for _ in plan.tables]
        for own, (_, pairs) in zip(places, plan.tables, strict=True):
            own[*pairs.T] = own[*pairs.T[::-1]] = np.arange(len(pairs))
        return places


@dataclass(frozen=True, eq=False)
class PanelSums:
    joint: Sums
    own: dict[int, Sums]  # For each response, or for none: the rows on which some response is missing.


@dataclass(frozen=True, eq=False)
class Member:
    """One response of a panel that has been summed."""

    panel: Panel
    summed: PanelSums
    place: int

    @cached_property
    def sums(self) -> Sums:
        sums, own = self.panel.sums_of(self.place, self.summed.joint), self.summed.own.get(self.place)
        return sums if own is None else merge(plan_for(self.panel.design), sums, own)

    def moments(self, design: Design | None = None) -> Moments:
        """Under the panel's design, or one that differs only in the response's name."""
        basis = self.panel.basis_of(self.place)
        basis = replace(basis, plan=plan_for(design)) if design else basis
        return Moments.of(basis, self.sums, None if self.panel.exact else self.sums)


@lru_cache(maxsize=128)
def joint_plan(design: Design, responses: tuple[Node, ...]) -> Plan:
    """The design with the responses as further inputs and terms. Its own response is left idle."""
    labels, first = [spell(node, backticks=False) for node in responses], len(design.inputs)
    terms = [
        Term(label, label, frozenset([node]), (Numeric((label,), ((index,),)),))
        for index, (label, node) in enumerate(zip(labels, responses, strict=True), first)
    ]
    return Plan(
        replace(design, terms=(*design.terms, *terms), inputs=(*design.inputs, *map(Input, responses)))
    )


def split(design: Design, responses: Sequence[Node]) -> list[tuple[Node, ...]]:
    count = -(-len(responses) // max(_PANEL, len(design.terms)))
    size = -(-len(responses) // count)
    return [tuple(responses[first : first + size]) for first in range(0, len(responses), size)]


def sampled_panels(design: Design, responses: Sequence[Node], source: Source) -> list[Panel]:
    request = _request(design, responses)
    shifts = source.on_sample(request, SAMPLE_ROWS, partial(_medians, design, responses, request))
    plans = {own: joint_plan(design, own) for own in split(design, responses)}
    return [
        Panel(design, own, Basis(plan, shift * plan.is_shifted), exact=False)
        for (own, plan), shift in zip(plans.items(), shifts, strict=True)
    ]


def _medians(design: Design, responses: Sequence[Node], request: Request, block: Block) -> list[Floats]:
    joints = ((joint_plan(design, own).design, own) for own in split(design, responses))
    frames = (_frames(design, joint, own, request, block)[0] for joint, own in joints)
    return [np.nan_to_num(medians(frame.values)) for frame in frames]


def exact_panels(members: Sequence[Member]) -> list[Panel]:
    """Panels for another pass over some responses, with shifts and scales to suit what the first found."""
    design, panels = members[0].panel.design, []
    by_node = {member.panel.responses[member.place]: member for member in members}
    for own in split(design, list(by_node)):
        facts = [
            (each.panel.basis_of(each.place).shift, each.sums.low, each.sums.high)
            for each in map(by_node.__getitem__, own)
        ]
        shift, low, high = np.array(facts).transpose(1, 0, 2)
        shift, low, high = (
            np.append(common, each[:, design.response])
            for common, each in ((shift[0], shift), (low.min(axis=0), low), (high.max(axis=0), high))
        )
        panels.append(
            Panel(design, own, Basis(joint_plan(design, own), shift).fitted_to(low, high), exact=True)
        )
    return panels


def sum_panels(panels: Sequence[Panel], source: Source, rows: int | None = None) -> list[Member]:
    """One pass. `rows` is the source's size, where an earlier pass has found that out."""
    first = panels[0]
    request = _request(first.design, [node for panel in panels for node in panel.responses])
    compiled = compiles_pass(source, first.basis.plan, first.exact, rows)
    try:
        summed = source.reduce(
            request, partial(_summarise, panels, request, compiled), partial(_merge, panels)
        )
    except RowError as error:
        raise error.located(source) from None
    pairs = zip(panels, summed, strict=True)
    return [Member(panel, sums, place) for panel, sums in pairs for place in range(len(panel.responses))]


def _request(design: Design, responses: Sequence[Node]) -> Request:
    own = reader(design).request
    names = [name for name in own.numbers if Name(name) != design.formula.response]
    return Request(tuple(dict.fromkeys([*names, *names_in(*responses)])), own.labels)


def _frames(
    design: Design, joint: Design, responses: Sequence[Node], request: Request, block: Block
) -> tuple[Frame, list[NDArray[Any]]]:
    """The joint frame, and the responses before any offset."""
    columns, rows = dict(zip(request.numbers, block.numbers, strict=True)), reader(design)
    evaluate = Evaluator(columns, design.learned)
    observed, idle = list(map(evaluate, responses)), np.zeros(block.rows)
    numbers = [
        idle if Name(name) == design.formula.response else columns[name] for name in rows.request.numbers
    ]
    frame = rows.frame(Block(0, block.rows, numbers, block.labels))
    targets = (
        observed if frame.offset is None else [evaluate(_less_offsets(design, node)) for node in responses]
    )
    return replace(frame, design=joint, block=block, values=[*frame.values, *targets]), observed


def _less_offsets(design: Design, response: Node) -> Node:
    offsets = design.formula.offsets
    return Chain(response, tuple(("-", node) for node in offsets)) if offsets else response


def _summarise(panels: Sequence[Panel], request: Request, compiled: bool, block: Block) -> list[PanelSums]:
    return [_summarise_panel(panel, request, compiled, block) for panel in panels]


def _summarise_panel(panel: Panel, request: Request, compiled: bool, block: Block) -> PanelSums:
    design, count = panel.design, len(panel.design.inputs)
    frame, observed = _frames(design, panel.basis.plan.design, panel.responses, request, block)
    for response, column in zip(panel.responses, frame.values[count:], strict=True):
        node = _less_offsets(design, response)
        if not isinstance(node, Name) and np.isinf(column).any():
            _refuse_undefined(node, column, request, replace(frame, values=frame.values[:count]))
    joint = summarise(panel.basis, panel.exact, compiled, frame)
    if not joint.missing[count : len(frame.values)].any():
        return PanelSums(joint, {})
    has_gap = np.logical_or.reduce([np.isnan(values) for values in observed])
    rest, own = frame.take(np.flatnonzero(has_gap)), {}
    usable, stand_in = (
        replace(rest, values=rest.values[:count]).usable(),
        design.inputs.index(Input(design.formula.response)),
    )
    for place, target in enumerate(rest.values[count:]):
        if (infinite := usable & np.isinf(target)).any():
            rest.refuse_infinity(infinite)
        values = rest.values[:count]
        values[stand_in], values[design.response] = observed[place][has_gap], target
        own[place] = summarise(
            panel.basis_of(place), panel.exact, compiled, replace(rest, design=design, values=values)
        )
    return PanelSums(summarise(panel.basis, panel.exact, compiled, frame.take(np.flatnonzero(~has_gap))), own)


def _refuse_undefined(response: Node, values: Floats, request: Request, predictors: Frame) -> None:
    """The refusal quotes the cells inside the transform, which are not among the joint design's inputs."""
    names = names_in(response)
    cells = [predictors.block.numbers[request.numbers.index(name)] for name in names]
    design = replace(predictors.design, inputs=tuple(map(Input, [response, *map(Name, names)])))
    replace(predictors, design=design, values=[values, *cells]).refuse_infinity(predictors.usable())


def _merge(panels: Sequence[Panel], first: list[PanelSums], second: list[PanelSums]) -> list[PanelSums]:
    merged = []
    for panel, ours, theirs in zip(panels, first, second, strict=True):
        plan = plan_for(panel.design)
        both = {place: merge(plan, sums, theirs.own[place]) for place, sums in ours.own.items() if theirs.own}
        merged.append(
            PanelSums(merge(panel.basis.plan, ours.joint, theirs.joint), ours.own | theirs.own | both)
        )
    return merged
