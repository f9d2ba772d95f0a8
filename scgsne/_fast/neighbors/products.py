"""Nearest cells by a matrix product.

It takes |x − y|² as |x|² + |y|² − 2 x·y, which in float32 loses the digits of near pairs that lie far from the origin.
"""

import numpy as np

from ..runtime.jit import kernel
from .widening import Rows, insert

PRODUCT_SIZE = 2**18  # entries, which stay in L2
_GROUPS_PER_NEIGHBOR = 4


def with_norms(points: np.ndarray, dtype: type = np.float64) -> np.ndarray:
    """Return a row a cell: x, |x|² and 1."""
    cells = np.ones((len(points), points.shape[1] + 2), dtype)
    cells[:, :-2] = points
    np.einsum("ij,ij->i", cells[:, :-2], cells[:, :-2], out=cells[:, -2])
    return cells


def nearest_of(queries: np.ndarray | slice, cells: np.ndarray, count: int) -> Rows:
    """Both sides are `with_norms`. Queries that are a slice of `cells` do not find themselves."""
    own = cells[queries] if isinstance(queries, slice) else queries
    factors = -2 * own
    factors[:, -2], factors[:, -1] = 1, own[:, -2]
    lengths = factors @ cells.T
    if isinstance(queries, slice):
        np.fill_diagonal(lengths[:, queries], np.inf)
    if count == 1:
        found = lengths.argmin(axis=1, keepdims=True)
        return found, np.maximum(np.take_along_axis(lengths, found, axis=1), 0)
    lengths = lengths.astype(np.float32, copy=False)  # so that `_select` is compiled once
    # So many groups of cells each hold one within this bound. It rules out nearly all others, twice as fast as a heap.
    size = max(1, len(cells) // (_GROUPS_PER_NEIGHBOR * count))
    minima = lengths[:, : len(cells) // size * size].reshape(len(own), size, -1).min(axis=1)
    minima.partition(last := min(count, len(cells)) - 1, axis=1)
    found, least = np.zeros((len(own), count), np.int32), np.full((len(own), count), np.inf, np.float32)
    _select(lengths, minima[:, last].copy(), np.empty(len(cells), np.uint32), found, least)
    return found, np.maximum(least, 0)


@kernel
def _select(lengths: np.ndarray, bounds: np.ndarray, within: np.ndarray, found: np.ndarray, least: np.ndarray) -> None:
    for i in range(len(lengths)):
        count, bound = np.uint64(0), bounds[i]
        for j in range(lengths.shape[1]):
            within[count] = j
            count += np.uint64(lengths[i, j] <= bound)
        for k in range(count):
            length = lengths[i, within[k]]
            if length < least[i, -1]:
                insert(found, least, i, np.int64(within[k]), length)
