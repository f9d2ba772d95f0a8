"""Four or eight floats in one SIMD register, with the usual arithmetic and indexing.

LLVM's vectoriser passes over a spline stencil of four nodes, takes no outer loop such as that over the cells of a
graph, and fetches each coordinate of a neighbour apart.
"""

import operator
from collections.abc import Callable, Iterable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

LANES = 8
Vector = Any  # exists only inside kernels

_Generated = tuple[Any, Callable[..., Any]]
_operation: Callable[..., Callable[..., Any]] = intrinsic  # kernels call one without its first argument
_INT = ir.IntType(32)


class _VectorType(types.Type):
    def __init__(self, count: int) -> None:
        super().__init__(f"scgsne.Vector{count}")
        self.count = count


_FOUR, _EIGHT = _VectorType(4), _VectorType(LANES)
register_model(_VectorType)(lambda manager, kind: models.PrimitiveModel(manager, kind, _floats(kind.count)))


def _define(operation: Callable[..., Any], instruction: str) -> None:
    type_callable(operation)(lambda context: lambda a, b: a if isinstance(a, _VectorType) and a == b else None)
    lower_builtin(operation, _VectorType, _VectorType)(
        lambda context, builder, signature, values: getattr(builder, instruction)(*values, flags=["contract"])
    )


_define(operator.add, "fadd")
_define(operator.sub, "fsub")
_define(operator.mul, "fmul")
_define(operator.truediv, "fdiv")
type_callable(operator.getitem)(lambda context: lambda a, lane: types.float32 if isinstance(a, _VectorType) else None)
lower_builtin(operator.getitem, _VectorType, types.Integer)(
    lambda context, builder, signature, values: builder.extract_element(*values)
)


def _maker(kind: _VectorType) -> Callable[..., Vector]:
    def make(typing_context: Any, value: Any) -> _Generated:
        def generate(context: Any, builder: ir.IRBuilder, signature: Any, values: list[Any]) -> Any:
            if isinstance(value, types.UniTuple):
                return _pack(builder, cgutils.unpack_tuple(builder, values[0]))
            return _pack(builder, [context.cast(builder, values[0], value, types.float32)] * kind.count)

        return kind(value), generate

    return _operation(make)


def _loader(kind: _VectorType) -> Callable[..., Vector]:
    def load(typing_context: Any, array: Any, place: Any) -> _Generated:
        def generate(context: Any, builder: ir.IRBuilder, signature: Any, values: list[Any]) -> Any:
            run = builder.load(_address(context, builder, signature, values, kind.count), align=1)
            return run if array.dtype == types.float32 else builder.uitofp(run, _floats(kind.count))

        return kind(array, place), generate

    return _operation(load)


# From a number, which is repeated, or from a tuple of float32.
four, eight = _maker(_FOUR), _maker(_EIGHT)
# From an array of float32 or of an unsigned type: the entries along its last axis, from an index or a tuple of them on.
load_four, load_eight = _loader(_FOUR), _loader(_EIGHT)


@_operation
def store(typing_context: Any, array: Any, place: Any, vector: Any) -> _Generated:
    def generate(context: Any, builder: ir.IRBuilder, signature: Any, values: list[Any]) -> None:
        builder.store(values[2], _address(context, builder, signature, values, vector.count), align=1)

    return types.none(array, place, vector), generate


@_operation
def take_rows(typing_context: Any, matrix: Any, indices: Any, start: Any, like: Any) -> _Generated:
    """Return three columns of `matrix[indices[start : start + 8]]`, the last of them 0 if there are only two.

    `like` is a tuple as long as a row, which tells the compiler that length.
    """

    def generate(context: Any, builder: ir.IRBuilder, signature: Any, values: list[Any]) -> Any:
        read = context.get_function(operator.getitem, indices.dtype(indices, types.uint64))
        rows = [read(builder, (values[1], builder.add(values[2], values[2].type(lane)))) for lane in range(LANES)]
        where = types.none(matrix, types.UniTuple(indices.dtype, 2))
        places = [context.make_tuple(builder, where.args[1], [row, row.type(0)]) for row in rows]
        starts = [_address(context, builder, where, [values[0], place], like.count, like.count) for place in places]

        def entries(kind: Any, column: int) -> Any:
            pointers = (builder.gep(builder.bitcast(at, kind.as_pointer()), [_INT(column)]) for at in starts)
            return _pack(builder, [builder.load(pointer, align=1) for pointer in pointers])

        pairs = builder.bitcast(entries(ir.DoubleType(), 0), _floats(2 * LANES))  # one load for two coordinates
        columns = [builder.shuffle_vector(pairs, pairs, _integers(range(half, 2 * LANES, 2))) for half in (0, 1)]
        third = entries(ir.FloatType(), 2) if like.count == 3 else _floats(LANES)(None)
        return context.make_tuple(builder, signature.return_type, [*columns, third])

    return types.UniTuple(_EIGHT, 3)(matrix, indices, types.uint64, like), generate


@_operation
def total(typing_context: Any, vector: Any) -> _Generated:
    """Return the sum of the lanes."""

    def generate(context: Any, builder: ir.IRBuilder, signature: Any, values: list[Any]) -> Any:
        sums, step = values[0], vector.count
        while step := step // 2:
            swapped = builder.shuffle_vector(sums, sums, _integers(k ^ step for k in range(vector.count)))
            sums = builder.fadd(sums, swapped)
        return builder.extract_element(sums, _INT(0))

    return types.float32(vector), generate


@_operation
def prefetch(typing_context: Any, array: Any, offset: Any) -> _Generated:
    """Begin to fetch `array.flat[offset]` into the cache. This is a hint, which is harmless out of bounds."""

    def generate(context: Any, builder: ir.IRBuilder, signature: Any, values: list[Any]) -> None:
        entry = builder.gep(cgutils.create_struct_proxy(array)(context, builder, values[0]).data, values[1:])
        to_read, keep_close, as_data = _INT(0), _INT(3), _INT(1)
        arguments = [builder.bitcast(entry, ir.IntType(8).as_pointer()), to_read, keep_close, as_data]
        kind = ir.FunctionType(ir.VoidType(), [argument.type for argument in arguments])
        builder.call(builder.module.declare_intrinsic("llvm.prefetch", fnty=kind), arguments)

    return types.none(array, types.uint64), generate


def _address(
    context: Any, builder: ir.IRBuilder, signature: Any, values: list[Any], count: int, width: int | None = None
) -> Any:
    """Return where `count` adjacent entries begin, for a call whose first arguments are an array and a place in it.

    The last entry is also read through Numba's own indexing, which `NUMBA_BOUNDSCHECK` can check, and which is
    otherwise dropped as unused. A `width` that is known spares a multiplication.
    """
    (kind, place_kind, *_), (array, place, *_) = signature.args, values
    if kind.layout != "C":
        raise TypeError("A vector can be read only from a C-contiguous array.")
    given = (
        zip(cgutils.unpack_tuple(builder, place), place_kind, strict=True) if kind.ndim > 1 else [(place, place_kind)]
    )
    *row, column = (context.cast(builder, index, index_kind, types.uint64) for index, index_kind in given)
    indices = types.UniTuple(types.uint64, kind.ndim)
    last = context.make_tuple(builder, indices, [*row, builder.add(column, column.type(count - 1))])
    entry = context.get_function(operator.getitem, kind.dtype(kind, indices))(builder, (array, last))
    parts = cgutils.create_struct_proxy(kind)(context, builder, array)
    if row:
        row_length = builder.extract_value(parts.shape, 1) if width is None else column.type(width)
        column = builder.add(builder.mul(row[0], row_length), column)
    return builder.bitcast(builder.gep(parts.data, [column]), ir.VectorType(entry.type, count).as_pointer())


def _pack(builder: ir.IRBuilder, values: list[Any]) -> Any:
    vector = ir.VectorType(values[0].type, len(values))(None)
    for lane, value in enumerate(values):
        vector = builder.insert_element(vector, value, _INT(lane))
    return vector


def _floats(count: int) -> Any:
    return ir.VectorType(ir.FloatType(), count)


def _integers(numbers: Iterable[int]) -> Any:
    numbers = list(numbers)
    return ir.VectorType(_INT, len(numbers))(numbers)
