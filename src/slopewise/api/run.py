"""The result of a descent."""

from __future__ import annotations

from collections.abc import Callable
from functools import cached_property
from typing import TYPE_CHECKING, Any

from slopewise.descent.expression import Expression
from slopewise.descent.points import Vector
from slopewise.descent.record import Descent, History, Status
from slopewise.descent.symbolic import derivatives
from slopewise.present import descent_text
from slopewise.present.document import Displayed, Document

if TYPE_CHECKING:
    from matplotlib.figure import Figure


class Run(Displayed):
    """Where a descent ended, why, and the way it took. It prints as a table of its steps."""

    def __init__(
        self,
        descent: Descent,
        shape: tuple[int, ...] | None = None,
        expression: Expression | None = None,
        f: Callable[[Vector], float] | None = None,
    ) -> None:
        self._descent, self._expression = descent, expression
        self._shape = descent.gradient.shape if shape is None else shape
        self._f = f if descent.gradient.size <= 2 else None  # Kept only to draw the surface.

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_f": self._expression.value if self._f and self._expression else None}

    @property
    def x(self) -> Any:
        """The last point, in the start's shape."""
        return self._descent.iterates[-1].reshape(self._shape).copy()[()]

    @property
    def value(self) -> float:
        return float(self.history.value[-1])

    @property
    def gradient(self) -> Any:
        return self._descent.gradient.reshape(self._shape).copy()[()]

    @property
    def names(self) -> tuple[str, ...]:
        """The variables, in the order of `x`."""
        if self._expression:
            return self._expression.names
        size = self._descent.gradient.size
        return ("x",) if size == 1 else tuple(f"x[{index}]" for index in range(size))

    @property
    def method(self) -> str:
        return self._descent.method

    @property
    def rate(self) -> float | None:
        """The rate, for a method that keeps it constant."""
        return self._descent.rate

    @property
    def steps(self) -> int:
        return int(self.history.step[-1])

    @property
    def evaluations(self) -> int:
        """Calls of f, including those made for differences and for checking the end point."""
        return self._descent.evaluations

    @property
    def converged(self) -> bool:
        return self._descent.status == Status.CONVERGED

    @property
    def status(self) -> str:
        """Why the run ended, as a word for programs to test."""
        return self._descent.status.value

    @property
    def reason(self) -> str:
        """Why the run ended, and what to try if it failed."""
        return descent_text.reason(self._descent)

    @property
    def regime(self) -> str:
        """One of "monotone", "oscillating", "cycling" and "diverging"."""
        return self._descent.regime.value

    @property
    def curvature(self) -> float:
        """L, the sharpest curvature measured on the way down."""
        return self._descent.curvature

    @property
    def message(self) -> str:
        """The reason, the regime, and what the curvature means for the rate."""
        return f"{self.reason} {descent_text.regime(self._descent)}"

    @property
    def history(self) -> History:
        """Arrays `step`, `value`, `gradient_norm` and `rate`."""
        return self._descent.history

    @property
    def iterates(self) -> Vector:
        """The points visited, the start first. A large run keeps only those at `iterate_steps`."""
        return self._descent.iterates.reshape(-1, *self._shape)

    @property
    def iterate_steps(self) -> Any:
        return self._descent.iterate_steps

    @cached_property
    def derivatives(self) -> dict[str, str]:
        """The derivative by each variable, if f was text that is short enough for them to be readable."""
        return derivatives(self._expression) if self._expression else {}

    def plot(self, *others: Run) -> Figure:
        """The steps on the curve or contours, beside the loss. Other runs of the same f go alongside."""
        from slopewise.present.descent_plots import descent_figure

        title = self._expression.text if self._expression else ""
        return descent_figure([run._descent for run in (self, *others)], self._f, self.names, title)

    def to_dict(self) -> dict[str, Any]:
        fields = "names x value gradient method rate steps evaluations converged status reason regime"
        more = "curvature message derivatives iterates iterate_steps"
        content = {field: getattr(self, field) for field in f"{fields} {more}".split()}
        return content | {"history": self.history._asdict()}

    def _document(self) -> Document:
        return self._heading() + descent_text.account(self._descent, self.names, self._expression)

    def _heading(self) -> Document:
        return descent_text.function(self._expression, self.derivatives) if self._expression else []


class Comparison(Displayed):
    """Runs of one function at several rates."""

    def __init__(self, runs: list[Run]) -> None:
        self.runs = runs

    def to_dict(self) -> dict[str, Any]:
        return {"runs": [run.to_dict() for run in self.runs]}

    def _document(self) -> Document:
        first = self.runs[0]
        return first._heading() + descent_text.comparison([run._descent for run in self.runs], first.names)
