"""The choice of solver, and the rule that a descent which fails gives no model."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, NamedTuple

from slopewise.errors import SlopewiseError, choose, counted
from slopewise.moments.moments import Moments
from slopewise.moments.solution import Solution
from slopewise.sources.base import Source

if TYPE_CHECKING:
    from slopewise.api.run import Run
    from slopewise.descent.record import Descent

SOLVERS = ("direct", "descent", "sgd")
CLOSE_ENOUGH = 0.01  # In standard errors.
_MOST_EXACT_COLUMNS = 200


class Solver(NamedTuple):
    name: str = "direct"
    rate: float | None = None
    seed: int = 0


def checked_solver(name: str, rate: Any, seed: Any) -> Solver:
    name = choose("solver", name, SOLVERS)
    if name == "direct":
        if rate is not None:
            raise SlopewiseError(
                'A rate is for descent. Add solver="descent" or solver="sgd", or leave it out.'
            )
        return Solver()
    from slopewise.api.starts import positive, whole

    return Solver(name, positive("rate", rate), whole("seed", 0 if seed is None else seed))


def by_descent(
    moments: Moments, direct: Solution, source: Source, solver: Solver
) -> tuple[Solution, Run, str]:
    """The solution with a descent's estimates, its run, and a note for the summary."""
    from slopewise.api.run import Run
    from slopewise.moments.descended import Audit, audited, descended

    rows = source if solver.name == "sgd" else None

    def attempt(exact: bool) -> tuple[Descent, Audit | None]:
        shifted, descent = descended(moments, direct.kept, rows, solver.rate, solver.seed, exact)
        return descent, audited(moments, direct, shifted) if descent.status == "converged" else None

    descent, audit = attempt(exact=False)
    # Rounded cross-products misplace the floor of a very narrow valley. Exact ones cost far more a step.
    can_be_exact = rows is None and not solver.rate and moments.rough is None
    if can_be_exact and direct.rank <= _MOST_EXACT_COLUMNS and not (audit and audit.gap <= CLOSE_ENOUGH):
        retry = attempt(exact=True)
        descent, audit = retry if retry[1] else (descent, audit)
    require_convergence(descent, ', or use solver="direct"')
    assert audit is not None
    solution, gap, only_rounding = audit
    if not (gap <= CLOSE_ENOUGH or only_rounding):
        raise SlopewiseError(
            f"The descent came to rest {gap:.2g} standard errors from the least-squares answer: the columns "
            'are too nearly dependent for it. Use solver="direct".'
        )
    within = f"{CLOSE_ENOUGH} standard errors" if gap <= CLOSE_ENOUGH else "rounding"
    note = f"Fitted by {effort(descent)}, to within {within} of the direct answer."
    return solution, Run(descent), note


def effort(descent: Descent) -> str:
    if descent.method == "sgd":
        return f"mini-batch descent in {descent.evaluations:,} pass{'es' * (descent.evaluations != 1)}"
    return f"descent ({descent.method}) in {counted(int(descent.history.step[-1]), 'step')}"


def require_convergence(descent: Descent, alternative: str = "") -> None:
    if descent.status == "converged":
        return
    outcome = "diverged" if descent.regime == "diverging" else "did not converge"
    if descent.rate is None:
        advice = "The columns are too nearly dependent: remove redundant ones"
    else:
        limit = (
            f"Rates above {2 / descent.curvature:.4g} diverge on this data. " if descent.curvature > 0 else ""
        )
        advice = f"{limit}Leave out the rate of {descent.rate:g} to have it chosen for you"
    raise SlopewiseError(f"There is no model: {effort(descent)} {outcome}. {advice}{alternative}.")
