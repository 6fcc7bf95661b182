"""One column of any library, as slices of a NumPy array or as labels. Nothing is copied ahead of use."""

from __future__ import annotations

import datetime
import numbers
import sys
from collections.abc import Callable, Mapping
from functools import partial
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from slopewise.errors import SlopewiseError, quoted
from slopewise.sources.base import Kind, Labels
from slopewise.sources.labels import (
    FEW_ROWS,
    enum_codes,
    factorise_array,
    factorise_objects,
    factorise_series,
    is_missing,
    label_of,
    relabelled,
    series_rows,
)

if TYPE_CHECKING:
    import polars as pl

Values = NDArray[Any] | Labels  # An array is masked where its type cannot hold NaN.

_QUERY_ROWS = 2**14  # Polars copies a column this short in less time than it takes to plan a query.
_PLAIN_TYPES = frozenset(map(np.dtype, "dfbhilqBHILQ"))
_KINDS = dict.fromkeys("fium", Kind.NUMBER) | {"b": Kind.BOOLEAN, "M": Kind.DATE}


class Vector(NamedTuple):
    take: Callable[[slice], Values]
    kind: Kind | None  # None for text, which may spell numbers or dates.
    single: bool = False
    levels: tuple[str, ...] = ()


def is_a(value: object, library: str, *classes: str) -> bool:
    """An isinstance that imports nothing: no value can come from a library that is not loaded."""
    if module := sys.modules.get(library):
        for name in classes:
            if isinstance(value, getattr(module, name, ())):
                return True
    return False


def plain_array(values: Any) -> NDArray[Any] | None:
    """The commonest case, found in the fewest steps: a column that is a vector of numbers as it stands."""
    if type(values) is not np.ndarray:
        if type(values) is list and len(values) <= FEW_ROWS:
            values = _list_as_array(values)
        elif is_a(values, "polars", "Series") and type(values.dtype).__name__ in (
            "Float64",
            "Int64",
            "Float32",
        ):
            if len(values) > _QUERY_ROWS and (values.has_nulls() or values.n_chunks() > 1):
                return None
            values = values.to_numpy()
        else:
            return None
    return values if values.dtype in _PLAIN_TYPES and values.ndim == 1 else None


def vector_of(values: Any, name: str) -> Vector:
    if isinstance(values, np.ndarray):
        return _from_array(values, name)
    if isinstance(values, list | tuple | range):
        return _from_array(_list_as_array(values), name)
    if is_a(values, "polars", "Series"):
        return from_polars(values, name)
    if is_a(values, "pandas", "Series", "Index"):
        return _from_pandas(values.array, name)
    if is_a(values, "pandas.api.extensions", "ExtensionArray"):
        return _from_pandas(values, name)
    if is_a(values, "pyarrow", "Array", "ChunkedArray"):
        return _from_arrow(values, name)
    if isinstance(values, set | frozenset | Mapping):
        raise _unusable(name, f"a {type(values).__name__}, which has no row order")
    return _from_array(
        np.asarray(values) if hasattr(values, "__array__") else _list_as_array(list(values)), name
    )


def _unusable(name: str, content: str) -> SlopewiseError:
    return SlopewiseError(
        f"Column {quoted(name)} holds {content}. Give it one real number, date or piece of text for each row."
    )


def _list_as_array(items: Any) -> NDArray[Any]:
    if len(items) and not isinstance(items[0], str):
        try:
            array = np.array(items)
            if array.dtype.kind not in "US":  # NumPy would turn a NaN among words into 'nan'.
                return array
        except ValueError:
            pass
    return np.fromiter(items, object, len(items))


def _from_array(array: NDArray[Any], name: str) -> Vector:
    if array.ndim != 1:
        if array.shape[1:] != (1,):
            raise _unusable(name, f"an array of shape {array.shape}")
        array = array if np.ma.isMaskedArray(array) else np.asarray(array)
        array = array[:, 0]
    dtype = array.dtype
    if kind := _KINDS.get(dtype.kind):
        return Vector(array.__getitem__, kind, dtype.char in "ef")
    if dtype.kind in "UST":
        return Vector(lambda rows: factorise_array(array[rows]), None)
    if dtype.kind != "O":
        raise _unusable(name, "complex numbers" if dtype.kind == "c" else f"values of type {dtype}")
    return _from_objects(array, name)


def _from_objects(array: NDArray[Any], name: str) -> Vector:
    def take(rows: slice) -> Labels:
        try:
            return factorise_objects(array[rows].tolist() if np.ma.isMaskedArray(array) else array[rows])
        except TypeError:
            raise _unusable(name, "lists or other nested values") from None

    if len(array) and isinstance(array[0], str):
        return Vector(take, None)
    types = set(map(type, array))
    if any(
        issubclass(type_, list | tuple | dict | set | np.ndarray | complex)
        for type_ in types - {type(np.ma.masked)}
    ):
        raise _unusable(name, "lists or other nested values")
    if any(issubclass(type_, str | bytes) for type_ in types):
        return Vector(take, None)
    absent = np.fromiter(map(is_missing, array), bool, len(array))
    present = np.ma.getdata(array)[~absent].tolist()
    types = set(map(type, present))
    if all(issubclass(type_, numbers.Number | np.bool_) for type_ in types):
        typed = np.array(present)
        typed = typed.astype(np.float64) if typed.dtype == object else typed
    elif all(issubclass(type_, datetime.date | np.datetime64) for type_ in types):
        typed = np.array(list(map(label_of, present)), "M8[us]")
    elif all(issubclass(type_, datetime.timedelta) for type_ in types):
        typed = np.array(present, "m8[us]")
    else:
        return Vector(take, None)
    filled = np.zeros(len(array), typed.dtype)
    filled[~absent] = typed
    return _from_array(np.ma.MaskedArray(filled, absent), name)


def _from_pandas(array: Any, name: str) -> Vector:
    dtype = array.dtype
    if dtype.name == "category":
        codes, levels = array.codes, list(map(label_of, array.categories.tolist()))
        own_order = tuple(level for level in levels if level is not None)
        return Vector(lambda rows: relabelled(codes[rows], levels), Kind.TEXT, levels=own_order)
    if is_a(dtype, "pandas", "ArrowDtype"):
        return _from_arrow(array.__arrow_array__(), name)
    if is_a(dtype, "pandas", "StringDtype") and dtype.storage != "python":

        def factorise(rows: slice) -> Labels:
            if len(array) <= FEW_ROWS:
                return factorise_objects(array.__arrow_array__().to_pylist()[rows])
            codes, distinct = array[rows].factorize()
            return Labels(codes, tuple(distinct.to_numpy().tolist()))

        return Vector(factorise, None)
    if is_a(dtype, "pandas", "PeriodDtype"):
        array = array.to_timestamp()
    if getattr(dtype, "tz", None):
        array = array.tz_convert(None)
    if is_a(array, "pandas.arrays", "IntegerArray", "FloatingArray", "BooleanArray"):

        def take(rows: slice) -> Values:
            part = array[rows]
            return _masked(part.to_numpy(dtype.numpy_dtype, na_value=False), part.isna())

        return Vector(take, _KINDS[dtype.kind], dtype.numpy_dtype.char == "f")
    return _from_array(np.asarray(array), name)


def _masked(values: NDArray[Any], absent: NDArray[np.bool_]) -> NDArray[Any]:
    return np.ma.MaskedArray(values, absent) if absent.any() else values


def _from_arrow(array: Any, name: str) -> Vector:
    import polars as pl

    series = pl.from_arrow(array, rechunk=False)
    assert isinstance(series, pl.Series)
    vector = from_polars(series, name)
    if is_a(array.type, "pyarrow", "DictionaryType"):
        chunks = getattr(array, "chunks", [array])
        levels = (label_of(level) for chunk in chunks for level in chunk.dictionary.to_pylist())
        return vector._replace(kind=Kind.TEXT, levels=tuple(dict.fromkeys(filter(None, levels))))
    return vector


def from_polars(series: pl.Series, name: str) -> Vector:
    import polars as pl

    dtype = series.dtype
    type_ = type(dtype)

    part = partial(series_rows, series)

    def floats(rows: slice) -> Values:
        values = part(rows)  # to_numpy would fill the nulls too, but several times more slowly.
        is_long = len(values) > _QUERY_ROWS and values.has_nulls()
        return (values.fill_null(np.nan) if is_long else values).to_numpy()

    def exact(rows: slice) -> Values:
        values = part(rows)
        if not values.has_nulls():
            return values.to_numpy()
        return _masked(values.fill_null(strategy="zero").to_numpy(), values.is_null().to_numpy())

    if type_ is pl.Float64 or dtype.is_float():
        return Vector(floats, Kind.NUMBER, type_ is not pl.Float64)
    if type_ is pl.String:
        return Vector(lambda rows: factorise_series(part(rows)), None)
    if type_ in (pl.Decimal, pl.Null, pl.Int128, pl.UInt128):
        return Vector(lambda rows: part(rows).cast(pl.Float64).to_numpy(), Kind.NUMBER)
    if dtype.is_integer() or type_ is pl.Boolean:
        return Vector(exact, Kind.BOOLEAN if type_ is pl.Boolean else Kind.NUMBER)
    if type_ in (pl.Date, pl.Datetime, pl.Duration):
        return Vector(lambda rows: part(rows).to_numpy(), Kind.NUMBER if type_ is pl.Duration else Kind.DATE)
    if isinstance(dtype, pl.Enum):
        levels = tuple(dtype.categories.to_list())
        return Vector(lambda rows: Labels(enum_codes(part(rows)), levels), Kind.TEXT, levels=levels)
    if type_ in (pl.Categorical, pl.Time):
        return Vector(lambda rows: factorise_series(part(rows).cast(pl.String)), Kind.TEXT)
    if type_ in (pl.Object, pl.Binary):
        return _from_objects(np.fromiter(series, object, len(series)), name)
    raise _unusable(name, f"values of type {dtype}")
