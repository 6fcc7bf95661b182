"""A column's values become the numbers or the labels that a request asks for."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from slopewise.sources.base import Labels
from slopewise.sources.labels import factorise_array
from slopewise.sources.vectors import Values

_DAY = np.timedelta64(1, "D")


def as_numbers(values: Values) -> NDArray[Any]:
    if isinstance(values, Labels):
        return np.array([*map(float, values.levels), np.nan])[values.codes]
    if type(values) is not np.ndarray:
        plain = as_numbers(np.asarray(values))
        return np.where(np.ma.getmaskarray(values), np.nan, plain) if np.ma.is_masked(values) else plain
    dtype = values.dtype
    if dtype.kind == "b":
        return values.view(np.uint8)
    if dtype.kind == "M":
        return (values - np.datetime64(0, "D")) / _DAY
    if dtype.kind == "m":
        return values / _DAY
    return values if dtype.isnative and dtype.char not in "eg" else values.astype(np.float64)


def as_labels(values: Values) -> Labels:
    return values if isinstance(values, Labels) else factorise_array(values)
