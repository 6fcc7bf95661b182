"""One block of rows as a design sees it, and the refusal of a row that cannot be used."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache, partial
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from slopewise.design.formula import names_in
from slopewise.design.terms import Design, copy_with
from slopewise.design.transforms import Evaluator
from slopewise.errors import SlopewiseError, listed, quoted
from slopewise.sources.base import Block, Floats, Kind, Labels, Request, Source
from slopewise.sources.labels import relabelled
from slopewise.syntax.spelling import spell
from slopewise.syntax.tree import Name

_TRUTH = {"0": "False", "1": "True"}  # As new rows may spell what the model knows as a boolean.
_ZERO = bytes(8)
Mask = NDArray[np.bool_]
# Predicting reads the predictors; scoring adds the response; fitting adds the weights and required columns.
Purpose = Literal["predict", "score", "fit"]


class RowError(SlopewiseError):
    """A refusal raised where only the row's position is known. The source says where that is."""

    def __init__(self, problem: str, row: int, advice: str) -> None:
        super().__init__(f"{problem} in row {row + 1}. {advice}")
        self.problem, self.row, self.advice = problem, row, advice

    def __reduce__(self) -> tuple[Any, ...]:
        return RowError, (self.problem, self.row, self.advice)

    def located(self, source: Source) -> SlopewiseError:
        return SlopewiseError(f"{self.problem} in {source.locate(self.row)}. {self.advice}")


@dataclass(slots=True)
class Frame:
    design: Design
    purpose: Purpose
    block: Block  # Columns asked for beyond the design's come last in its lists.
    rows: int
    values: list[NDArray[Any]]  # One for each of the design's inputs; zeros for those not asked for.
    labels: list[Labels]  # One for each of its factors; when fitting, its required labels follow.
    offset: Floats | None = None
    picked: NDArray[np.intp] | None = None  # Which of the block's rows these are, if not all.
    memory_rows: int = 0  # The size of the source, if it is in memory.
    reweighted: Floats | None = None  # Weights to sum with, in place of the design's.

    @property
    def weights(self) -> NDArray[Any] | None:
        if self.reweighted is not None or self.design.weight is None or self.purpose != "fit":
            return self.reweighted
        return self.values[self.design.weight]

    def take(self, rows: NDArray[np.intp]) -> Frame:
        return Frame(
            self.design,
            self.purpose,
            self.block,
            len(rows),
            [values[rows] for values in self.values],
            [Labels(codes[rows], levels) for codes, levels in self.labels],
            None if self.offset is None else self.offset[rows],
            rows if self.picked is None else self.picked[rows],
            self.memory_rows,
            None if self.reweighted is None else self.reweighted[rows],
        )

    def position(self, row: int) -> int:
        """Where a row stands in the source."""
        return self.block.start + int(row if self.picked is None else self.picked[row])

    def excluded(self) -> Mask | None:
        """The rows that lack a level or have no weight, if there are any. Refuses a negative weight."""
        masks = [codes < 0 for codes, _ in self.labels if codes.min(initial=0) < 0]
        if self.design.weight is not None and self.purpose == "fit":
            weights = self.values[self.design.weight]
            if not weights.min(initial=1) > 0:
                if (weights < 0).any():
                    row = int(np.argmax(weights < 0))
                    problem = f"The weight {quoted(self.design.weights)} is negative ({weights[row]:g})"
                    raise RowError(problem, self.position(row), "Correct it, or use 0 to leave the row out.")
                masks.append(weights == 0)
        return np.logical_or.reduce(masks) if masks else None

    def usable(self) -> Mask:
        """The rows that a fit uses."""
        excluded = self.excluded()
        usable = np.ones(self.rows, dtype=bool) if excluded is None else ~excluded
        for values in self.values:
            usable &= values == values
        return usable

    def refuse_infinity(self, among: Mask) -> None:
        """Refuses the first of some rows in which an input is infinite or undefined, if there is one."""
        infinite = among & np.logical_or.reduce([np.isinf(values) for values in self.values])
        if not infinite.any():
            return
        row = int(infinite.argmax())
        pairs = zip(self.design.inputs, self.values, strict=True)
        cells = {node: float(values[row]) for (node, _), values in pairs}
        bad = [node for node, value in cells.items() if np.isinf(value)]
        node = next((node for node in bad if isinstance(node, Name)), bad[0])
        if isinstance(node, Name):
            problem = f"The column {quoted(node.name)} is infinite"
            raise RowError(problem, self.position(row), "Correct that cell, or empty it to drop the row.")
        causes = listed(f"{quoted(name)} is {cells[Name(name)]:g}" for name in names_in(node))
        problem = f"{spell(node)} has no finite value, because {causes}"
        raise RowError(problem, self.position(row), "Remove such rows, or use another transform.")


class Reader:
    """Asks a source for a design's columns, and turns its blocks into frames."""

    def __init__(self, design: Design, purpose: Purpose) -> None:
        self.design, self.purpose = design, purpose
        used = [node for term in design.formula.terms for node in term] + [*design.formula.offsets]
        if purpose == "score":
            used.append(design.formula.response)
        names = set(names_in(*used))
        self._inputs = [
            entry if purpose == "fit" or names.issuperset(names_in(entry.node)) else None
            for entry in design.inputs
        ]
        labels = design.label_names if purpose == "fit" else design.label_names[: len(design.factors)]
        numbers = names_in(*(entry.node for entry in self._inputs if entry))
        self.request = Request(numbers, labels, ids=len(labels) - len(design.factors))
        self._booleans = [
            index for index, each in enumerate(design.factors) if each.column.kind is Kind.BOOLEAN
        ]
        self.present = [index for index, entry in enumerate(self._inputs) if entry]
        self._is_plain = (
            all(isinstance(entry.node, Name) for entry in design.inputs) and not design.formula.offsets
        )

    def values(self, block: Block) -> tuple[list[NDArray[Any]], Floats | None]:
        """Each of the design's inputs, and the offset."""
        design, offset = self.design, None
        if self._is_plain:
            values = block.numbers[: len(self.present)]
        else:
            evaluate = Evaluator(dict(zip(self.request.numbers, block.numbers, strict=False)), design.learned)
            values = [evaluate(*entry) for entry in self._inputs if entry]
            for node in design.formula.offsets:
                offset = np.add(evaluate(node), 0.0 if offset is None else offset, dtype=np.float64)
        if len(values) < len(self._inputs):
            found, zeros = iter(values), np.ndarray(block.rows, buffer=_ZERO, strides=(0,))
            values = [next(found) if entry else zeros for entry in self._inputs]
        return values, offset

    def frame(self, block: Block, memory_rows: int = 0) -> Frame:
        values, offset = self.values(block)
        labels = block.labels[: len(self.request.labels)]
        for index in self._booleans:
            codes, levels = labels[index]
            labels[index] = relabelled(codes, [_TRUTH.get(level, level) for level in levels])
        return Frame(self.design, self.purpose, block, block.rows, values, labels, offset, None, memory_rows)

    def reduce[T](
        self,
        source: Source,
        function: Callable[[Frame], T],
        merge: Callable[[T, T], T],
        also: Request | None = None,
    ) -> T:
        """A function's results on every frame, merged."""
        try:
            return source.reduce(self.request_with(also), self._on_blocks(source, function), merge)
        except RowError as error:
            raise error.located(source) from None

    def map[T](
        self, source: Source, function: Callable[[Frame], T], also: Request | None = None
    ) -> Iterator[T]:
        """A function's results on every frame, in row order."""
        try:
            yield from source.map(self.request_with(also), self._on_blocks(source, function))
        except RowError as error:
            raise error.located(source) from None

    def _on_blocks[T](self, source: Source, function: Callable[[Frame], T]) -> Callable[[Block], T]:
        return partial(self._apply, function, source.expected_rows if source.in_memory else 0)

    def _apply[T](self, function: Callable[[Frame], T], memory_rows: int, block: Block) -> T:
        return function(self.frame(block, memory_rows))

    def request_with(self, also: Request | None) -> Request:
        own = self.request
        if also is None:
            return own
        ids = own.ids + len(also.labels)
        return Request(own.numbers + also.numbers, own.labels + also.labels, also.whole_rows, ids)


@lru_cache(maxsize=128)
def reader(design: Design, purpose: Purpose = "fit") -> Reader:
    if design.bare is design:
        return Reader(design, purpose)
    return copy_with(reader(design.bare, purpose), design=design)


def only_used(labels: Labels, among: Any = slice(None)) -> Labels:
    """With just the levels of some rows. Other rows may become missing."""
    occurs = np.zeros(len(labels.levels) + 1, dtype=bool)
    occurs[labels.codes[among]] = True
    if occurs[:-1].all():
        return labels
    kept = np.flatnonzero(occurs[:-1])
    lookup = np.full(len(occurs), -1, dtype=np.int32)
    lookup[kept] = np.arange(len(kept))
    return Labels(lookup[labels.codes], tuple(labels.levels[index] for index in kept.tolist()))


def recode(labels: Labels, positions: dict[str, int], unknown: int = -1) -> NDArray[np.intp]:
    """Codes in another numbering of the levels; -1 stays -1."""
    lookup: Sequence[int] = [*(positions.get(level, unknown) for level in labels.levels), -1]
    return np.array(lookup, dtype=np.intp).take(labels.codes)
