"""Tail areas and quantiles. They take arrays, and give NaN where there are no degrees of freedom."""

from typing import Any

import numpy as np

from slopewise.errors import SlopewiseError, quoted
from slopewise.sources.parallel import ordered_map

_TESTS_PER_TASK = 2**13


def two_sided_p(t: Any, df: Any) -> Any:
    from scipy.special import stdtr

    if np.size(t) <= _TESTS_PER_TASK:
        return 2 * stdtr(df, -np.abs(t))
    tasks, shape = -(-t.size // _TESTS_PER_TASK), t.shape
    parts = zip(*(np.array_split(each.ravel(), tasks) for each in np.broadcast_arrays(t, df)), strict=True)
    return np.concatenate(list(ordered_map(lambda part: two_sided_p(*part), parts))).reshape(shape)


def f_p(f: Any, df: Any, df_resid: Any) -> Any:
    from scipy.special import fdtrc

    return fdtrc(df, df_resid, f)


def check_level(level: float) -> None:
    if not (isinstance(level, float | np.floating) and 0 < level < 1):
        raise SlopewiseError(f"level cannot be {quoted(level)}. Use a number between 0 and 1, such as 0.95.")


def critical_t(level: float, df: Any) -> Any:
    """The multiple of a standard error that makes an interval of this level."""
    from scipy.special import stdtrit

    check_level(level)
    return -stdtrit(df, (1 - level) / 2)


def interval_bounds(coef: Any, se: Any, level: float, df: Any) -> dict[str, Any]:
    """The confidence limits of estimates. The last axis goes with `df`, if that is an array."""
    margin = critical_values(level, df) * se
    return {"lower": coef - margin, "upper": coef + margin}


def critical_values(level: float, df: Any) -> Any:
    """`critical_t`, worked out once for each distinct number."""
    if not np.ndim(df):
        return critical_t(level, df)
    distinct = np.unique(df)
    return critical_t(level, distinct)[np.searchsorted(distinct, df)]
