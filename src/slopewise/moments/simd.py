"""Vector registers, raw loads and exact arithmetic for the Numba kernels.

Spelling the vectors out fixes the order of every sum without `fastmath`, which would erase the error terms
of exact arithmetic. Reading columns by address lets one compiled kernel serve every layout and dtype.
"""

import operator
from collections.abc import Callable
from typing import Any, cast

import numba
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.registry import cpu_target
from numba.extending import intrinsic, models, overload, register_model

from slopewise.moments import dd

# The target's features are part of the key of Numba's cache, so cached code always matches this width.
LANES = 8 if "+avx512f" in cpu_target.target_context.codegen().magic_tuple()[2] else 4
STEP = 8 * LANES  # In bytes.
_DOUBLE, _INDEX = ir.DoubleType(), ir.IntType(32)
VECTOR = ir.VectorType(_DOUBLE, LANES)


class Vector(types.Type):  # type: ignore[misc]
    pass


vector = Vector("Vector")
register_model(Vector)(lambda manager, kind: models.PrimitiveModel(manager, kind, VECTOR))


def kernel[F: Callable[..., Any]](function: F) -> F:
    """Compiles a function that releases the GIL, keeping the machine code on disk where that is possible."""
    options = {"nogil": True, "error_model": "numpy"}
    try:
        return cast(F, numba.njit(function, cache=True, **options))
    except RuntimeError:  # Nowhere is writable.
        return cast(F, numba.njit(function, **options))


def helper[F: Callable[..., Any]](function: F) -> F:
    """Compiles a function that only kernels call. It may not allocate, and so counts no references."""
    options = {"no_cpython_wrapper": True, "no_cfunc_wrapper": True, "_nrt": False}
    return cast(F, numba.njit(function, error_model="numpy", **options))


def instruction(result: Any, emit: Callable[..., Any]) -> Callable[..., Any]:
    """A compiled function of one to three arguments. A `result` of None means the first one's type."""

    def typed(*kinds: Any) -> Any:
        return (result or kinds[0])(*kinds), lambda _, builder, __, values: emit(builder, *values)

    by_count = [
        lambda _, a: typed(a),
        lambda _, a, b: typed(a, b),
        lambda _, a, b, c: typed(a, b, c),
    ]
    return cast(Callable[..., Any], intrinsic(by_count[emit.__code__.co_argcount - 2]))


def call_llvm(builder: Any, name: str, *values: Any) -> Any:
    kind = values[0].type
    suffix = f"v{LANES}f64" if kind == VECTOR else "f64"
    signature = ir.FunctionType(kind, [kind] * len(values))
    return builder.call(cgutils.get_or_insert_function(builder.module, signature, f"{name}.{suffix}"), values)


def _at(builder: Any, address: Any, kind: Any) -> Any:
    return builder.inttoptr(address, kind.as_pointer())


def _shuffle(builder: Any, value: Any, order: list[int]) -> Any:
    return builder.shuffle_vector(value, value, ir.Constant(ir.VectorType(_INDEX, LANES), order))


def _splat(builder: Any, value: Any) -> Any:
    return _shuffle(builder, builder.insert_element(VECTOR(ir.Undefined), value, _INDEX(0)), [0] * LANES)


def _total(builder: Any, value: Any) -> Any:
    for distance in (4, 2, 1)[LANES == 4 :]:
        value = builder.fadd(value, _shuffle(builder, value, [lane ^ distance for lane in range(LANES)]))
    return builder.extract_element(value, _INDEX(0))


def _lesser(builder: Any, a: Any, b: Any) -> Any:
    return builder.select(builder.fcmp_ordered("<", b, a), b, a)


def _greater(builder: Any, a: Any, b: Any) -> Any:
    return builder.select(builder.fcmp_ordered(">", b, a), b, a)


def _store(builder: Any, address: Any, value: Any) -> Any:
    builder.store(value, _at(builder, address, value.type), align=1)
    return address


def _prefetch(builder: Any, address: Any) -> Any:
    pointer = _at(builder, address, ir.IntType(8))
    signature = ir.FunctionType(ir.VoidType(), [pointer.type, _INDEX, _INDEX, _INDEX])
    function = cgutils.get_or_insert_function(builder.module, signature, "llvm.prefetch.p0")
    builder.call(function, [pointer, _INDEX(0), _INDEX(2), _INDEX(1)])
    return address


def _reader(result: Any, kind: Any) -> Callable[..., Any]:
    return instruction(result, lambda builder, address: builder.load(_at(builder, address, kind), align=1))


def _widening_loader(kind: Any, cast_name: str) -> Callable[..., Any]:
    def emit(builder: Any, address: Any) -> Any:
        values = builder.load(_at(builder, address, ir.VectorType(kind, LANES)), align=1)
        return getattr(builder, cast_name)(values, VECTOR)

    return instruction(vector, emit)


load = _reader(vector, VECTOR)
load_f4 = _widening_loader(ir.FloatType(), "fpext")
load_i8 = _widening_loader(ir.IntType(64), "sitofp")
load_i4 = _widening_loader(_INDEX, "sitofp")
read_f8 = _reader(types.float64, _DOUBLE)
read_f4 = _reader(types.float32, ir.FloatType())
read_i8 = _reader(types.int64, ir.IntType(64))
read_i4 = _reader(types.int32, _INDEX)
store = instruction(None, _store)
prefetch = instruction(None, _prefetch)
splat = instruction(vector, _splat)
total = instruction(types.float64, _total)
lesser = instruction(None, _lesser)  # Keeps the first where the second is NaN, as does `greater`.
greater = instruction(None, _greater)
root = instruction(None, lambda builder, a: call_llvm(builder, "llvm.sqrt", a))
fma = instruction(None, lambda builder, a, b, c: call_llvm(builder, "llvm.fma", a, b, c))  # One rounding.
# Fused or not, whichever is faster.
muladd = instruction(None, lambda builder, a, b, c: call_llvm(builder, "llvm.fmuladd", a, b, c))
nan_to_zero = instruction(
    None, lambda builder, a: builder.select(builder.fcmp_ordered("==", a, a), a, a.type(None))
)
if_less = instruction(
    None, lambda builder, a, b, c: builder.select(builder.fcmp_ordered("<", a, b), c, c.type(None))
)
is_nan = instruction(None, lambda builder, a: builder.uitofp(builder.fcmp_unordered("!=", a, a), a.type))


def _overload(operation: Callable[..., Any], name: str) -> None:
    compiled = instruction(None, lambda builder, a, b: getattr(builder, name)(a, b))
    overload(operation)(lambda a, b: (lambda a, b: compiled(a, b)) if a == b == vector else None)


_overload(operator.add, "fadd")
_overload(operator.sub, "fsub")
_overload(operator.mul, "fmul")

two_sum = helper(dd.two_sum)


@helper
def dd_add(hi: Any, lo: Any, term: Any, term_lo: Any) -> Any:
    hi, error = two_sum(hi, term)
    return two_sum(hi, error + (lo + term_lo))


@helper
def dd_multiply(a: Any, a_lo: Any, b: Any, b_lo: Any) -> Any:
    product = a * b
    return product, fma(a, b, (product - product) - product) + muladd(a, b_lo, a_lo * b)


@helper
def add_three(sums: Any, one: Any, others: Any) -> Any:
    return muladd(one, others[0], sums[0]), muladd(one, others[1], sums[1]), muladd(one, others[2], sums[2])
