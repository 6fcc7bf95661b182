"""A fit for each response: together where they share their rows, and otherwise as `fit` would."""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from slopewise.design.frame import Frame
from slopewise.design.layout import Layout, ordered_levels
from slopewise.design.terms import Design
from slopewise.inference.fit import Fit
from slopewise.inference.many.estimates import Estimates, Lack
from slopewise.inference.prediction import Predictor
from slopewise.inference.quality import Quality
from slopewise.moments.columns import columns_for
from slopewise.moments.fitting import without_overflow
from slopewise.moments.many.panels import Member, exact_panels, sampled_panels, sum_panels
from slopewise.moments.many.together import Together, solve_together
from slopewise.moments.moments import require_rows
from slopewise.moments.plan import Indices, plan_for
from slopewise.moments.projection import project
from slopewise.moments.rows import Forms
from slopewise.moments.solution import solve, solve_quickly
from slopewise.sources.base import Floats, Source
from slopewise.syntax.tree import Node


@dataclass(eq=False)
class ResponseFits:
    members: list[Member]
    shared: list[tuple[Indices, Together]]  # Each with the responses whose estimates it gives.
    singles: dict[int, Fit] = field(default_factory=dict)  # Grows as more are asked for.

    @classmethod
    def fitted(cls, design: Design, responses: Sequence[Node], source: Source) -> ResponseFits:
        fits = cls.of(sum_panels(sampled_panels(design, responses, source), source))
        doubtful = []
        for index in fits._unshared():
            moments = fits.members[index].moments()
            if solution := solve_quickly(moments):
                fits.singles[index] = Fit(moments, solution)
            else:
                doubtful.append(index)
        if doubtful:
            members = [fits.members[index] for index in doubtful]
            again = sum_panels(exact_panels(members), source, max(each.sums.rows for each in members))
            for index, member in zip(doubtful, again, strict=True):
                fits.members[index] = member
        return fits

    @classmethod
    def of(cls, members: list[Member]) -> ResponseFits:
        """The same members always give the same estimates."""
        shared, by_panel = [], sorted(range(len(members)), key=lambda index: id(members[index].panel))
        for _, indices in itertools.groupby(by_panel, key=lambda index: id(members[index].panel)):
            own = np.array(list(indices))
            if together := solve_together([members[index] for index in own]):
                places = np.array([members[index].place for index in own])
                is_sure = together.is_sure[places]
                shared.append((own[is_sure], together.among(places[is_sure])))
        if not shared and not any(member.sums.rows for member in members):
            require_rows(members[0].panel.design, members[0].sums)
        return cls(members, shared)

    @property
    def design(self) -> Design:
        return self.members[0].panel.design

    def _unshared(self) -> list[int]:
        """The responses that have rows, and need a solution of their own."""
        done = {index for indices, _ in self.shared for index in indices.tolist()}
        return [index for index, member in enumerate(self.members) if index not in done and member.sums.rows]

    def single(self, index: int) -> Fit:
        if index not in self.singles:
            moments = without_overflow(self.members[index].moments())
            self.singles[index] = Fit(moments, solve(moments))
        return self.singles[index]

    @cached_property
    def estimates(self) -> Estimates:
        singles = {index: self.single(index) for index in self._unshared()}
        layouts = [
            *(each.moments.layout for _, each in self.shared),
            *(fit.layout for fit in singles.values()),
        ]
        seen = (
            set(itertools.chain(*each)) for each in zip(*(layout.levels for layout in layouts), strict=True)
        )
        layout = columns_for(
            plan_for(self.design), tuple(map(ordered_levels, self.design.factors, seen, strict=True))
        ).layout
        estimates = Estimates.blank(layout, len(self.members), Lack.NO_ROWS)
        for indices, each in self.shared:
            sums, ones = each.moments.sums, np.ones(len(indices), dtype=np.intp)
            quality = Quality(
                sums.rows * ones,
                each.solution.rank * ones,
                self.design.intercept,
                each.residual_norm,
                each.explained_norm,
                sums.log_weights * ones,
            )
            se = np.linalg.norm(each.solution.spread, axis=1, keepdims=True) * quality.sigma
            estimates.put(indices, _laid_out(layout, each.moments.layout, each.coef, se, quality, each.error))
        for index, fit in singles.items():
            quality = Quality._make(np.array([part]) for part in fit.quality)._replace(
                intercept=self.design.intercept
            )
            error = np.array([fit.solution.error])
            estimates.put(
                np.array([index]),
                _laid_out(layout, fit.layout, fit.solution.coef[:, None], fit.se[:, None], quality, error),
            )
        return estimates

    def predict(self, frame: Frame, out: Floats | None = None) -> Floats:
        """(responses, rows)"""
        predictions = np.empty((len(self.members), frame.rows)) if out is None else out
        predictions[~self.estimates.is_fitted] = np.nan
        for indices, each in self.shared:
            if len(indices):
                is_run = (np.diff(indices) == 1).all()
                forms = Forms(np.vstack([each.shifted, np.zeros(len(indices))]), (), each.shifts.tolist())
                into = predictions[indices[0] : indices[-1] + 1] if is_run else None
                values, _, usable = project(each.moments, frame, forms, out=into)
                if usable is not None:
                    values[:, ~usable] = np.nan
                if frame.offset is not None:
                    values += frame.offset
                if not is_run:
                    predictions[indices] = values
        for index in self._unshared():
            predictions[index] = Predictor.of(self.single(index))(frame).prediction
        return predictions


def _laid_out(
    layout: Layout, own: Layout, coef: Floats, se: Floats, quality: Quality, error: Floats
) -> Estimates:
    """Estimates under the layout of all responses, of which these may lack some levels."""
    if own.levels != layout.levels:
        places = {column[:2]: index for index, column in enumerate(own.columns)}
        picks = [places.get(column[:2], -1) for column in layout.columns]
        coef, se = (np.vstack([part, np.full(len(error), np.nan)])[picks] for part in (coef, se))
    firsts = [known[levels[0]] for known, levels in zip(layout.level_positions, own.levels, strict=True)]
    references = np.array(firsts, dtype=np.intp).reshape(-1, 1)
    return Estimates(layout, coef, se, quality, error, np.zeros(len(error), dtype=np.int8), references)
