"""Asking for memory before it is needed. At a million cells, waiting for neighbours took half of a loop over edges."""

from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

_operation: Callable[..., Callable[..., Any]] = intrinsic  # kernels call one without its first argument
_READ, _KEEP_CLOSE, _DATA = (ir.IntType(32)(flag) for flag in (0, 3, 1))


@_operation
def prefetch(typing_context: Any, array: Any, offset: Any) -> tuple[Any, Callable[..., Any]]:
    """Begin to fetch `array.flat[offset]` into the cache. This is a hint, which is harmless out of bounds."""

    def generate(context: Any, builder: ir.IRBuilder, signature: Any, values: list[Any]) -> None:
        entry = builder.gep(cgutils.create_struct_proxy(array)(context, builder, values[0]).data, values[1:])
        arguments = [builder.bitcast(entry, ir.IntType(8).as_pointer()), _READ, _KEEP_CLOSE, _DATA]
        kind = ir.FunctionType(ir.VoidType(), [argument.type for argument in arguments])
        builder.call(builder.module.declare_intrinsic("llvm.prefetch", fnty=kind), arguments)

    return types.none(array, types.uint64), generate
