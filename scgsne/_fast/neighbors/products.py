"""Nearest cells by a matrix product.

It takes |x − y|² as |x|² + |y|² − 2 x·y, which in float32 loses the digits of near pairs that lie far from the origin.
"""

import numpy as np

from .widening import Rows

PRODUCT_SIZE = 2**18  # entries, which stay in L2


def with_norms(points: np.ndarray, dtype: type = np.float64, origin: np.ndarray | float = 0) -> np.ndarray:
    """Return a row a cell: x, which is taken from `origin`, |x|² and 1."""
    cells = np.empty((len(points), points.shape[1] + 2), dtype)
    np.subtract(points, origin, out=cells[:, :-2], dtype=dtype)
    cells[:, -1] = 1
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
    if count > len(cells):
        lengths = np.pad(lengths, ((0, 0), (0, count - len(cells))), constant_values=np.inf)
    # A length's last bits give way to its column, since NumPy selects integers far quicker than it finds their places.
    keys, mask = lengths.view(f"i{lengths.itemsize}"), 2 ** (len(cells) - 1).bit_length() - 1
    keys &= ~mask
    keys[:, : len(cells)] |= np.arange(len(cells), dtype=keys.dtype)
    keys.partition(count - 1, axis=1)
    nearest = np.sort(keys[:, :count], axis=1)
    return nearest & mask, np.maximum((nearest & ~mask).view(lengths.dtype), 0)
