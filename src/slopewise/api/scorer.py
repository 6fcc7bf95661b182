"""Scores the predictions that `slopewise predict` streams, in the same pass."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from slopewise.api.scoring import Score
from slopewise.design.formula import names_in
from slopewise.design.terms import Design
from slopewise.design.transforms import Evaluator
from slopewise.errors import SlopewiseError, warn
from slopewise.inference.scores import Tally
from slopewise.sources.base import Block, Request, Source

if TYPE_CHECKING:
    import polars as pl

_OBSERVED = "\0observed"  # No file's column has this name.


class Scorer:
    """Scores the tables of any model's `_beside_input` as they pass, if the source has the response."""

    def __init__(self, design: Design | None, level: float, intervals_are_for_rows: bool) -> None:
        self._design, self._level, self._covers = design, level, intervals_are_for_rows
        self.score: Score | None = None

    def watching(
        self, source: Source, beside_input: Callable[[Source], Iterator[pl.DataFrame]]
    ) -> Iterator[pl.DataFrame]:
        design = self._design
        if design is None or not all(map(source.has, names_in(design.formula.response))):
            yield from beside_input(source)
            return
        tally, passed = Tally(), 0
        try:
            for table in beside_input(_with_observed(design, source)):
                tally = tally.merge(self._tally(table))
                passed += len(table)
                yield table.drop(_OBSERVED)
        except SlopewiseError as error:
            # Predictions need no response. If the fault lies anywhere else, it stops this pass too.
            for table in beside_input(source):
                yield table.slice(passed)
                passed = max(0, passed - len(table))
            warn(f"The predictions are complete, but were not scored. {error}")
        else:
            self.score = Score.of(design.response_label, tally, self._level) if tally.rows else None

    def _tally(self, table: pl.DataFrame) -> Tally:
        added = {
            name.partition("_")[0]: name for name in table.columns[table.get_column_index(_OBSERVED) + 1 :]
        }
        actual, prediction = (table.get_column(name).to_numpy() for name in (_OBSERVED, added["prediction"]))
        has_bounds = self._covers and "upper" in added
        return Tally.of(
            actual,
            prediction,
            table.get_column(added["upper"]).to_numpy() - prediction if has_bounds else None,
        )


def _with_observed(design: Design, source: Source) -> Source:
    """The source, with the response's value as one more column of its whole rows."""
    names = names_in(design.formula.response)

    def map_blocks(request: Request, function: Callable[[Block], Any]) -> Iterator[Any]:
        wider = request._replace(numbers=request.numbers + names)
        return source.map(wider, partial(_observe, design, names, function))

    twin = source.borrowed()
    vars(twin)["map"] = map_blocks
    return twin


def _observe(design: Design, names: tuple[str, ...], function: Callable[[Block], Any], block: Block) -> Any:
    import polars as pl

    asked, own = block.numbers[: -len(names)], block.numbers[-len(names) :]
    actual = Evaluator(dict(zip(names, own, strict=True)), design.learned)(design.formula.response)
    if np.isinf(actual).any():
        row = block.start + int(np.isinf(actual).argmax()) + 1
        raise SlopewiseError(f"{design.response_label} has no finite value in row {row}.")
    whole = block.whole_rows
    if whole is not None:
        observed = pl.Series(_OBSERVED, actual, dtype=pl.Float64)
        whole = whole.with_columns(observed)
    return function(replace(block, numbers=asked, whole_rows=whole))
