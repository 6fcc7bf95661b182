"""Limited-memory BFGS: recent steps and gradient changes stand in for the inverse Hessian."""

from slopewise.descent.line_search import Move, search, search_steepest
from slopewise.descent.methods import Method
from slopewise.descent.objective import Objective
from slopewise.descent.points import Point
from slopewise.descent.secants import MOST_PAIRS, LinePair, Pairs, PlanePairs


class Lbfgs(Method):
    guarded, leaps, patience = True, True, 50

    def __init__(self, objective: Objective, rate: float) -> None:
        super().__init__(objective, rate)
        self.calm_steps = 1 if len(objective.start) <= MOST_PAIRS else 3
        self._pairs: Pairs | LinePair | PlanePairs | None = None

    def step(self, here: Point) -> Move | None:
        objective, pairs = self.objective, self._pairs
        move = search(objective, here, pairs.direction(here.gradient), 1.0) if pairs and pairs.count else None
        if pairs is None or move is None:
            move, self.rate = search_steepest(objective, here, self.rate), 0.0
            if move is None:
                return None
            size = len(here.x)
            pairs = self._pairs = (
                Pairs(size, objective.pairs_wanted) if size > 2 else PlanePairs() if size == 2 else LinePair()
            )
        there = move.point
        pairs.add(here, there, here.value - there.value - move.gain, objective.blur(here.value))
        return move
