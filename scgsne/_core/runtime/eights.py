"""Eight floats in one SIMD register, with the usual arithmetic, for the loops over edges.

LLVM's vectoriser leaves much of a row of 45 edges to a scalar tail, and fetches each coordinate of a neighbour apart.
"""

import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

from .runs import pack, read_run

LANES = 8
_VECTOR = ir.VectorType(ir.FloatType(), LANES)
_Generated = tuple[Any, Callable[..., Any]]


class _EightType(types.Type):
    pass


_EIGHT = _EightType("scgsne.Eight")
register_model(_EightType)(lambda manager, kind: models.PrimitiveModel(manager, kind, _VECTOR))


_operation: Callable[..., Callable[..., Any]] = intrinsic  # kernels call one without its first argument


def _define(operation: Callable[..., Any], instruction: str) -> None:
    type_callable(operation)(lambda context: lambda a, b: _EIGHT if a == b == _EIGHT else None)
    lower_builtin(operation, _EightType, _EightType)(
        lambda context, builder, signature, values: getattr(builder, instruction)(*values, flags=["contract"])
    )


_define(operator.add, "fadd")
_define(operator.sub, "fsub")
_define(operator.mul, "fmul")
_define(operator.truediv, "fdiv")


@_operation
def eight(typing_context: Any, value: Any) -> _Generated:
    """Repeat a number in every lane."""

    def generate(context: Any, builder: ir.IRBuilder, signature: Any, values: list[Any]) -> Any:
        return pack(builder, [context.cast(builder, values[0], value, types.float32)] * LANES)

    return _EIGHT(value), generate


@_operation
def load(typing_context: Any, array: Any, start: Any) -> _Generated:
    """Return `array[start : start + 8]`, of float32 or of an unsigned type."""

    def generate(context: Any, builder: ir.IRBuilder, signature: Any, values: list[Any]) -> Any:
        run = read_run(context, builder, array, values[0], values[1:], LANES)
        return run if array.dtype == types.float32 else builder.uitofp(run, _VECTOR)

    return _EIGHT(array, types.uint64), generate


@_operation
def between(typing_context: Any, value: Any, first: Any, last: Any) -> _Generated:
    """Keep the lanes from `first` up to, but not including, `last`, and set the others to 0."""

    def generate(context: Any, builder: ir.IRBuilder, signature: Any, values: list[Any]) -> Any:
        first, last = (pack(builder, [bound] * LANES) for bound in values[1:])
        lanes = _lanes(range(LANES))
        is_kept = builder.and_(builder.icmp_signed(">=", lanes, first), builder.icmp_signed("<", lanes, last))
        return builder.select(is_kept, values[0], _VECTOR(None))

    return _EIGHT(_EIGHT, types.int32, types.int32), generate


@_operation
def take_pairs(typing_context: Any, pairs: Any, indices: Any, start: Any) -> _Generated:
    """Return the first and the second halves of `pairs[indices[start : start + 8]]`, where a float64 holds two."""

    def generate(context: Any, builder: ir.IRBuilder, signature: Any, values: list[Any]) -> Any:
        read = context.get_function(operator.getitem, pairs.dtype(pairs, indices.dtype))
        taken = pack(builder, [read(builder, (values[0], j)) for j in _run(context, builder, indices, *values[1:])])
        mixed = builder.bitcast(taken, ir.VectorType(ir.FloatType(), 2 * LANES))
        halves = [builder.shuffle_vector(mixed, mixed, _lanes(range(half, 2 * LANES, 2))) for half in (0, 1)]
        return context.make_tuple(builder, signature.return_type, halves)

    return types.UniTuple(_EIGHT, 2)(pairs, indices, types.uint64), generate


@_operation
def take_column(typing_context: Any, matrix: Any, indices: Any, start: Any, column: Any) -> _Generated:
    """Return `matrix[indices[start : start + 8], column]`."""

    def generate(context: Any, builder: ir.IRBuilder, signature: Any, values: list[Any]) -> Any:
        place = types.UniTuple(types.uint32, 2)
        read = context.get_function(operator.getitem, matrix.dtype(matrix, place))
        places = (
            context.make_tuple(builder, place, [j, values[3]]) for j in _run(context, builder, indices, *values[1:3])
        )
        return pack(builder, [read(builder, (values[0], at)) for at in places])

    return _EIGHT(matrix, indices, types.uint64, types.uint32), generate


@_operation
def total(typing_context: Any, value: Any) -> _Generated:
    """Return the sum of the lanes."""

    def generate(context: Any, builder: ir.IRBuilder, signature: Any, values: list[Any]) -> Any:
        sums = values[0]
        for step in (4, 2, 1):
            sums = builder.fadd(sums, builder.shuffle_vector(sums, sums, _lanes(k ^ step for k in range(LANES))))
        return builder.extract_element(sums, ir.IntType(32)(0))

    return types.float32(_EIGHT), generate


def _run(context: Any, builder: ir.IRBuilder, kind: Any, array: Any, start: Any) -> list[Any]:
    read = context.get_function(operator.getitem, kind.dtype(kind, types.uint64))
    return [read(builder, (array, builder.add(start, start.type(lane)))) for lane in range(LANES)]


def _lanes(numbers: Any) -> Any:
    return ir.VectorType(ir.IntType(32), LANES)(list(numbers))
