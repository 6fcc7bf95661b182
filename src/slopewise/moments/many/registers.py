"""Teaches Numba the numbers and sheets of `lanes`: vector registers, pairs of them, and arrays of either."""

import math
import operator
from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, models, overload, register_jitable, register_model

from slopewise.moments.many import lanes
from slopewise.moments.simd import (
    LANES,
    VECTOR,
    call_llvm,
    dd_add,
    dd_multiply,
    fma,
    greater,
    helper,
    instruction,
    load,
    root,
    splat,
    store,
    total,
    vector,
)

_OPTIONS = {"error_model": "numpy", "_nrt": False}


class Twin(types.Type):  # type: ignore[misc]
    """A double-double: two vectors."""


class Sheet(types.Type):  # type: ignore[misc]
    """An address, the strides of rows and columns, and the distance to the low halves."""


twin, plain_sheet, twin_sheet = Twin("Twin"), Sheet("PlainSheet"), Sheet("TwinSheet")
register_model(Twin)(lambda manager, kind: models.PrimitiveModel(manager, kind, ir.ArrayType(VECTOR, 2)))
register_model(Sheet)(
    lambda manager, kind: models.PrimitiveModel(manager, kind, ir.ArrayType(ir.IntType(64), 4))
)


def aligned(*shape: int) -> Any:
    """Zeros that start on a cache line, and have a vector to spare at the end."""
    size = math.prod(shape)
    memory = np.zeros(size + 8 + LANES)
    first = -memory.ctypes.data % 64 // 8
    return memory[first : first + size].reshape(shape)


@helper
def address(array: Any) -> Any:
    return np.int64(array.ctypes.data)


def _recast(result: Any) -> Any:
    """The same bits under another type."""
    return intrinsic(lambda _, value: (result(value), lambda _, __, ___, values: values[0]))


as_twin, halves = _recast(twin), _recast(types.UniTuple(vector, 2))
_as_plain, _as_twins, _fields = (
    _recast(plain_sheet),
    _recast(twin_sheet),
    _recast(types.UniTuple(types.int64, 4)),
)


def _teach(function: Callable[..., Any], choose: Callable[..., Any]) -> None:
    """`choose` takes the arguments' types, and returns the code for them or None."""
    overload(function, jit_options=_OPTIONS, strict=False)(choose)


def _arithmetic(operation: Callable[..., Any], name: str, exactly: Callable[..., Any]) -> None:
    compiled = instruction(None, lambda builder, a, b: getattr(builder, name)(a, b))
    cases = {
        (vector, types.float64): lambda a, b: compiled(a, splat(b)),
        (types.float64, vector): lambda a, b: compiled(splat(a), b),
        (vector, types.int64): lambda a, b: compiled(a, splat(float(b))),
        (types.int64, vector): lambda a, b: compiled(splat(float(a)), b),
        (twin, twin): exactly,
    }
    if name == "fdiv":  # `simd` has the others.
        cases[vector, vector] = lambda a, b: compiled(a, b)
    _teach(operation, lambda a, b: cases.get((a, b)))


def _sum(a: Any, b: Any) -> Any:
    (hi, lo), (term, term_lo) = halves(a), halves(b)
    return as_twin(dd_add(hi, lo, term, term_lo))


def _product(a: Any, b: Any) -> Any:
    (hi, lo), (other, other_lo) = halves(a), halves(b)
    product, error = dd_multiply(hi, lo, other, other_lo)
    rounded = product + error
    return as_twin((rounded, error - (rounded - product)))


def _quotient(a: Any, b: Any) -> Any:
    (hi, lo), (other, other_lo) = halves(a), halves(b)
    quotient = hi / other
    rest = (fma(-quotient, other, hi) + (lo - quotient * other_lo)) / other
    rounded = quotient + rest
    return as_twin((rounded, rest - (rounded - quotient)))


def _dot(a: Any, i: int, b: Any, j: int, first: int, stop: int, start: Any) -> Any:
    for m in range(first, stop):
        start = start + a[i, m] * b[j, m]
    return start


def sheet_of(array: Any, lane: int) -> Any:
    """An array whose last axis is the models, or a pair of them, as a sheet of the models from `lane` on."""
    raise NotImplementedError("only compiled code has sheets")


def _plain_sheet_of(array: Any, lane: int) -> Any:
    return _as_plain((address(array) + 8 * lane, array.strides[0], array.strides[1], 0))


def _twin_sheet_of(array: Any, lane: int) -> Any:
    first, down, across, _ = _fields(sheet_of(array[0], lane))
    return _as_twins((first, down, across, address(array[1]) - address(array[0])))


def place(sheet: Any, index: Any) -> Any:
    """The address of a sheet's number."""
    raise NotImplementedError("only compiled code has sheets")


def _get_twin(sheet: Any, index: Any) -> Any:
    at = place(sheet, index)
    return as_twin((load(at), load(at + _fields(sheet)[3])))


def _set_plain(sheet: Any, index: Any, value: Any) -> None:
    store(place(sheet, index), value)


def _set_twin(sheet: Any, index: Any, value: Any) -> None:
    at, (hi, lo) = place(sheet, index), halves(value)
    store(at, hi)
    store(at + _fields(sheet)[3], lo)


def _masked(builder: Any, name: str, at: Any, count: Any, *value: Any) -> Any:
    """A load, or with a value a store, that touches only the first so many lanes."""
    counts = ir.VectorType(count.type, LANES)
    everywhere = builder.shuffle_vector(
        builder.insert_element(counts(ir.Undefined), count, ir.IntType(32)(0)),
        counts(ir.Undefined),
        ir.VectorType(ir.IntType(32), LANES)(None),
    )
    mask = builder.icmp_signed("<", counts(list(range(LANES))), everywhere)
    arguments = [*value, builder.inttoptr(at, VECTOR.as_pointer()), ir.IntType(32)(8), mask]
    arguments += [] if value else [VECTOR(None)]
    kind = ir.FunctionType(ir.VoidType() if value else VECTOR, [each.type for each in arguments])
    function = cgutils.get_or_insert_function(builder.module, kind, f"llvm.masked.{name}.v{LANES}f64.p0")
    result = builder.call(function, arguments)
    return at if value else result


load_some = instruction(vector, lambda builder, at, count: _masked(builder, "load", at, count))
store_some = instruction(None, lambda builder, at, value, count: _masked(builder, "store", at, count, value))
_negative = instruction(None, lambda builder, a: builder.fneg(a))
_absolute = instruction(None, lambda builder, a: call_llvm(builder, "llvm.fabs", a))
_exceeds = instruction(None, lambda builder, a, b: builder.uitofp(builder.fcmp_ordered(">", a, b), a.type))

_arithmetic(operator.add, "fadd", _sum)
_arithmetic(operator.sub, "fsub", lambda a, b: a + -b)
_arithmetic(operator.mul, "fmul", _product)
_arithmetic(operator.truediv, "fdiv", _quotient)
_teach(
    operator.neg,
    lambda a: {vector: lambda a: _negative(a), twin: lambda a: as_twin((-halves(a)[0], -halves(a)[1]))}.get(
        a
    ),
)
_teach(np.abs, lambda a: (lambda a: _absolute(a)) if a == vector else None)
_teach(np.sqrt, lambda a: (lambda a: root(a)) if a == vector else None)
# As in NumPy, a NaN on either side is kept, so that it cannot pass for a small error.
_teach(np.maximum, lambda a, b: (lambda a, b: greater(a, b) + b * 0.0) if a == vector else None)
_teach(sheet_of, lambda array, lane: _plain_sheet_of if isinstance(array, types.Array) else _twin_sheet_of)
_teach(
    place,
    lambda sheet, index: (
        (lambda sheet, index: _fields(sheet)[0] + index * _fields(sheet)[1])
        if isinstance(index, types.Integer)
        else (lambda sheet, index: place(sheet, index[0]) + index[1] * _fields(sheet)[2])
    ),
)
_teach(
    operator.getitem,
    lambda sheet, index: {
        plain_sheet: lambda sheet, index: load(place(sheet, index)),
        twin_sheet: _get_twin,
    }.get(sheet),
)
_teach(
    operator.setitem, lambda sheet, index, value: {plain_sheet: _set_plain, twin_sheet: _set_twin}.get(sheet)
)
_teach(lanes.dot, lambda a, i, b, j, first, stop, start: _dot)
_teach(
    lanes.rounded, lambda value: (lambda value: halves(value)[0]) if value == twin else lambda value: value
)
_teach(
    lanes.widened,
    lambda value, like: (
        (lambda value, like: as_twin((value, splat(0.0)))) if like == twin else lambda value, like: value
    ),
)
_teach(lanes.exceeds, lambda a, b: lambda a, b: _exceeds(a, b))
_teach(lanes.anywhere, lambda value: lambda value: total(_absolute(value)) != 0)
for _function in lanes.SHARED:
    register_jitable(**_OPTIONS)(_function)
