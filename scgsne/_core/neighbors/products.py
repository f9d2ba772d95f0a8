"""Nearest cells by a matrix product, which is several times quicker than Faiss's scan.

It takes |x − y|² as |x|² + |y|² − 2 x·y, which in float32 loses the digits of near pairs that lie far from the origin.
"""

import numpy as np

from ..runtime.workers import serial_faiss
from .widening import Rows

PRODUCT_SIZE = 2**18  # entries, which stay in L2


def with_norms(cells: np.ndarray) -> np.ndarray:
    """Return a row a cell: x, |x|² and 1."""
    return np.column_stack([cells, np.einsum("ij,ij->i", cells, cells), np.ones(len(cells), cells.dtype)])


def nearest_of(queries: np.ndarray | slice, cells: np.ndarray, count: int) -> Rows:
    """Both sides are `with_norms`. Queries that are a slice of `cells` do not find themselves."""
    import faiss

    own = cells[queries] if isinstance(queries, slice) else queries
    factors = -2 * own
    factors[:, -2], factors[:, -1] = 1, own[:, -2]
    lengths = factors @ cells.T
    if isinstance(queries, slice):
        np.fill_diagonal(lengths[:, queries], np.inf)
    with serial_faiss():
        least, found = faiss.kmin(lengths, count)
    return found, np.where(found < 0, np.inf, np.maximum(least, 0))
