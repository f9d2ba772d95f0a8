"""Reading and writing adjacent entries of a contiguous array as one SIMD vector.

LLVM does not always merge single loads. The last entry is also read through Numba's own indexing, which
`NUMBA_BOUNDSCHECK` can check, and which is otherwise dropped as unused.
"""

import operator
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils


def read_run(context: Any, builder: ir.IRBuilder, kind: Any, array: Any, place: list[Any], count: int) -> Any:
    """Return `count` entries along the last axis, from the unsigned indices `place` on."""
    return builder.load(_address(context, builder, kind, array, place, count), align=1)


def write_run(context: Any, builder: ir.IRBuilder, kind: Any, array: Any, place: list[Any], vector: Any) -> None:
    builder.store(vector, _address(context, builder, kind, array, place, vector.type.count), align=1)


def pack(builder: ir.IRBuilder, values: list[Any]) -> Any:
    vector = ir.VectorType(values[0].type, len(values))(None)
    for lane, value in enumerate(values):
        vector = builder.insert_element(vector, value, ir.IntType(32)(lane))
    return vector


def _address(context: Any, builder: ir.IRBuilder, kind: Any, array: Any, place: list[Any], count: int) -> Any:
    if kind.layout != "C":
        raise TypeError("A run can be read only from a C-contiguous array.")
    index = types.UniTuple(types.uint64, len(place))
    last = context.make_tuple(builder, index, [*place[:-1], builder.add(place[-1], place[-1].type(count - 1))])
    entry = context.get_function(operator.getitem, kind.dtype(kind, index))(builder, (array, last))
    parts = cgutils.create_struct_proxy(kind)(context, builder, array)
    offset = place[0]
    for axis in range(1, len(place)):
        offset = builder.add(builder.mul(offset, builder.extract_value(parts.shape, axis)), place[axis])
    return builder.bitcast(builder.gep(parts.data, [offset]), ir.VectorType(entry.type, count).as_pointer())
