"""Vectors of float32 as values inside kernels, so that a scan reads as plain arithmetic.

They are generic LLVM vectors, which compile to the widest registers that the CPU has.
"""

import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

LANE_BITS = 5
LANES = 1 << LANE_BITS

_INT = ir.IntType(32)
_INTS = ir.VectorType(_INT, LANES)
_FLOATS = ir.VectorType(ir.FloatType(), LANES)
_ONE_AS_BITS = float(127 << 23)
_HUGE_AS_BITS = float(230 << 23)


class _LanesType(types.Type):
    pass


lanes = _LanesType("lanes")
register_model(_LanesType)(lambda manager, kind: models.PrimitiveModel(manager, kind, _FLOATS))


def operation(result: Any, *arguments: Any) -> Callable[[Callable[..., Any]], Any]:
    """Make an intrinsic of `emit(builder, *values)`. An argument typed None is an array."""

    def decorate(emit: Callable[..., Any]) -> Any:
        def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
            kinds = signature.args[0]
            given = cgutils.unpack_tuple(builder, values[0])
            return emit(
                builder,
                *(
                    context.cast(builder, value, kind, wanted)
                    if wanted
                    else context.make_array(kind)(context, builder, value).data
                    for value, kind, wanted in zip(given, kinds, arguments, strict=True)
                ),
            )

        def typer(_: Any, *kinds: Any) -> Any:
            return result(types.StarArgTuple.from_types(kinds)), generate

        typer.__name__ = emit.__name__
        return intrinsic(typer)

    return decorate


def repeated(builder: Any, value: Any, count: int = LANES) -> Any:
    first = builder.insert_element(ir.VectorType(value.type, count)(ir.Undefined), value, _INT(0))
    return builder.shuffle_vector(first, first, ir.VectorType(_INT, count)(None))


def _address(builder: Any, data: Any, offset: Any, vector: Any) -> Any:
    return builder.bitcast(builder.gep(data, [offset]), vector.as_pointer())


def call(builder: Any, name: str, result: Any, *values: Any) -> Any:
    kind = ir.FunctionType(result, [value.type for value in values])
    return builder.call(cgutils.get_or_insert_function(builder.module, kind, name), values)


@operation(lanes, types.float32)
def splat(builder: Any, value: Any) -> Any:
    return repeated(builder, value)


@operation(lanes, None, types.intp)
def load(builder: Any, data: Any, offset: Any) -> Any:
    """The lanes that start `offset` values into a C-contiguous float32 array."""
    return builder.load(_address(builder, data, offset, _FLOATS), align=4)


@operation(types.void, None, types.intp, lanes)
def store_lanes(builder: Any, data: Any, offset: Any, values: Any) -> Any:
    builder.store(values, _address(builder, data, offset, _FLOATS), align=4)


@operation(lanes, lanes, lanes)
def maximum(builder: Any, a: Any, b: Any) -> Any:
    """Gives b where either is NaN."""
    return builder.select(builder.fcmp_ordered(">", a, b), a, b)


@operation(lanes, lanes)
def magnitude(builder: Any, a: Any) -> Any:
    return call(builder, f"llvm.fabs.v{LANES}f32", _FLOATS, a)


@operation(lanes, lanes, lanes, lanes)
def multiply_add(builder: Any, a: Any, b: Any, c: Any) -> Any:
    return call(builder, f"llvm.fmuladd.v{LANES}f32", _FLOATS, a, b, c)


@operation(lanes, lanes, types.float32)
def power_at_most(builder: Any, base: Any, exponent: Any) -> Any:
    """Slightly less than base ** exponent: a float's bits are nearly its logarithm."""
    bits = builder.sitofp(builder.bitcast(base, _INTS), _FLOATS)
    logarithm = builder.fmul(builder.fsub(bits, _FLOATS(_ONE_AS_BITS)), repeated(builder, exponent))
    # Reading the bits back overshoots by up to 0.0861 of a doubling.
    bits = builder.fadd(logarithm, _FLOATS(_ONE_AS_BITS - 0.0865 * (1 << 23)))
    normal = builder.fcmp_ordered(">", bits, _FLOATS(float(1 << 23)))
    huge = builder.fcmp_ordered(">", bits, _FLOATS(_HUGE_AS_BITS))
    bits = builder.select(huge, _FLOATS(_HUGE_AS_BITS), builder.select(normal, bits, _FLOATS(0.0)))
    return builder.bitcast(builder.fptosi(bits, _INTS), _FLOATS)


@operation(types.boolean, lanes, types.float32)
def any_at_most(builder: Any, values: Any, limit: Any) -> Any:
    within = builder.fcmp_ordered("<=", values, repeated(builder, limit))
    return call(builder, f"llvm.vector.reduce.or.v{LANES}i1", ir.IntType(1), within)


@operation(types.void, None, types.intp, lanes, types.int32, types.int32)
def store_ranks(builder: Any, data: Any, offset: Any, values: Any, first: Any, last: Any) -> Any:
    """Store non-negative values as ranks: integers that sort alike and end in their lane number.

    Lanes outside first..last get a rank above that of any float.
    """
    numbers = _INTS(list(range(LANES)))
    ranks = builder.or_(builder.and_(builder.bitcast(values, _INTS), _INTS(-LANES)), numbers)
    outside = builder.or_(
        builder.icmp_signed("<", numbers, repeated(builder, first)),
        builder.icmp_signed(">", numbers, repeated(builder, last)),
    )
    ranks = builder.select(outside, _INTS(0x7FFFFFFF), ranks)
    builder.store(ranks, _address(builder, data, offset, _INTS), align=4)


@operation(types.int64, None, types.intp, types.int32)
def next_rank(builder: Any, data: Any, offset: Any, floor: Any) -> Any:
    """The least stored rank from `floor` up, or a number above every rank if there is none."""
    ranks = builder.load(_address(builder, data, offset, _INTS), align=4)
    # Ranks below the floor wrap around to the top.
    above = builder.sub(ranks, repeated(builder, floor))
    least = call(builder, f"llvm.vector.reduce.umin.v{LANES}i32", _INT, above)
    return builder.add(builder.zext(least, ir.IntType(64)), builder.zext(floor, ir.IntType(64)))


@operation(types.int64, types.float32)
def last_rank(builder: Any, limit: Any) -> Any:
    """The greatest rank that a value up to `limit` can have."""
    return builder.zext(builder.or_(builder.bitcast(limit, _INT), _INT(LANES - 1)), ir.IntType(64))


def _define_operator(symbol: Callable[..., Any], instruction: str) -> None:
    type_callable(symbol)(lambda _: lambda a, b: lanes if a == b == lanes else None)
    lower_builtin(symbol, _LanesType, _LanesType)(
        lambda _context, builder, _signature, values: getattr(builder, instruction)(*values)
    )


_define_operator(operator.add, "fadd")
_define_operator(operator.sub, "fsub")
_define_operator(operator.mul, "fmul")
