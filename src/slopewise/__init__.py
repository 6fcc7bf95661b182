"""Exact, streaming linear regression and self-tuning gradient descent."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from slopewise.errors import SlopewiseError, SlopewiseWarning

__version__ = "0.1.0"

# Names load on first use, so that `slopewise --help` imports no numerical library.
_HOMES = {
    "Model": "api.model",
    "fit": "api.fit",
    "fit_xy": "api.fit",
    "load": "api.load",
    "read": "api.read",
    "minimize": "api.minimize",
    "compare": "api.hypotheses",
    "correlate": "api.correlate",
    "correlations": "api.correlate",
    "explain": "api.explain",
    "report": "api.report",
    "select": "api.select",
    "fit_penalized": "api.penalized",
    "fit_groups": "api.groups",
    "fit_responses": "api.responses",
    "fit_rolling": "api.rolling",
}
__all__ = [
    "Model",
    "SlopewiseError",
    "SlopewiseWarning",
    "compare",
    "correlate",
    "correlations",
    "explain",
    "fit",
    "fit_groups",
    "fit_penalized",
    "fit_responses",
    "fit_rolling",
    "fit_xy",
    "load",
    "minimize",
    "read",
    "report",
    "select",
]

if TYPE_CHECKING:
    from slopewise.api.correlate import correlate, correlations
    from slopewise.api.explain import explain
    from slopewise.api.fit import fit, fit_xy
    from slopewise.api.groups import fit_groups
    from slopewise.api.hypotheses import compare
    from slopewise.api.load import load
    from slopewise.api.minimize import minimize
    from slopewise.api.model import Model
    from slopewise.api.penalized import fit_penalized
    from slopewise.api.read import read
    from slopewise.api.report import report
    from slopewise.api.responses import fit_responses
    from slopewise.api.rolling import fit_rolling
    from slopewise.api.select import select
else:

    def __getattr__(name: str) -> Any:
        if name not in _HOMES:
            raise AttributeError(f"module 'slopewise' has no attribute {name!r}")
        globals()[name] = value = getattr(import_module(f"slopewise.{_HOMES[name]}"), name)
        return value

    def __dir__() -> list[str]:
        return list(__all__)
