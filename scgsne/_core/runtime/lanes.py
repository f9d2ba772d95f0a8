"""Four floats in one SIMD register.

A spline stencil is four nodes wide: too short for LLVM's loop vectoriser, and Numba turns the other one off.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from .jit import inline
from .runs import pack, read_run, write_run

Four = tuple[np.float32, np.float32, np.float32, np.float32]
ZEROS: Four = (np.float32(0),) * 4

_FOUR = types.UniTuple(types.float32, 4)
_Generated = tuple[Any, Callable[..., Any]]
_operation: Callable[..., Callable[..., Any]] = intrinsic  # kernels call one without its first argument


@_operation
def multiply_add(typing_context: Any, a: Any, b: Any, c: Any) -> _Generated:
    """Return a · b + c in each lane."""

    def generate(context: Any, builder: ir.IRBuilder, signature: Any, values: list[Any]) -> Any:
        a, b, c = (_as_vector(builder, four) for four in values)
        return _as_four(context, builder, builder.fadd(builder.fmul(a, b, flags=["contract"]), c, flags=["contract"]))

    return _FOUR(_FOUR, _FOUR, _FOUR), generate


@_operation
def load(typing_context: Any, grid: Any, row: Any, column: Any) -> _Generated:
    """Return `grid[row, column : column + 4]`."""

    def generate(context: Any, builder: ir.IRBuilder, signature: Any, values: list[Any]) -> Any:
        return _as_four(context, builder, read_run(context, builder, grid, values[0], values[1:], 4))

    return _FOUR(grid, types.uint64, types.uint64), generate


@_operation
def store(typing_context: Any, grid: Any, row: Any, column: Any, four: Any) -> _Generated:
    """Set `grid[row, column : column + 4]`."""

    def generate(context: Any, builder: ir.IRBuilder, signature: Any, values: list[Any]) -> None:
        write_run(context, builder, grid, values[0], values[1:3], _as_vector(builder, values[3]))

    return types.none(grid, types.uint64, types.uint64, _FOUR), generate


@inline
def splat(value: np.float32) -> Four:
    return value, value, value, value


@inline
def dot(a: Four, b: Four) -> np.float32:
    products = multiply_add(a, b, ZEROS)
    return (products[0] + products[2]) + (products[1] + products[3])


def _as_vector(builder: ir.IRBuilder, four: Any) -> Any:
    return pack(builder, [builder.extract_value(four, lane) for lane in range(4)])


def _as_four(context: Any, builder: ir.IRBuilder, vector: Any) -> Any:
    lanes = [builder.extract_element(vector, ir.IntType(32)(lane)) for lane in range(4)]
    return context.make_tuple(builder, _FOUR, lanes)
