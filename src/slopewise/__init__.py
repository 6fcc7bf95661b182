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
__all__ = ["SlopewiseError", "SlopewiseWarning"]

if not TYPE_CHECKING:

    def __getattr__(name: str) -> Any:
        if name not in _HOMES:
            raise AttributeError(f"module 'slopewise' has no attribute {name!r}")
        globals()[name] = value = getattr(import_module(f"slopewise.{_HOMES[name]}"), name)
        return value

    def __dir__() -> list[str]:
        return list(__all__)
