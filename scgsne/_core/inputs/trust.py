"""How far an edge can be trusted, from the neighbours that its two cells share.

Their overlap J_ij = |N_i ∩ N_j| / √(|N_i| |N_j|) is high along a trajectory, and low inside a noisy cluster and on a
stray edge.
"""

import math

import numpy as np
from scipy import sparse

from ..runtime.jit import kernel
from ..runtime.workers import Workers, blocks

LEVELS = 255  # J is kept in one byte


def neighbor_overlaps(affinities: sparse.csr_array, workers: Workers) -> np.ndarray:
    """Return the level of J for each edge of P, which holds every edge in both directions."""
    overlaps = np.empty(affinities.nnz, np.uint8)
    edges = affinities.indptr.astype(np.uint64), affinities.indices.astype(np.int32, copy=False).view(np.uint32)
    workers.map(lambda rows: _fill_overlaps(*edges, rows.start, rows.stop, overlaps), blocks(affinities.shape[0]))
    return overlaps


@kernel
def _fill_overlaps(row_starts: np.ndarray, neighbors: np.ndarray, first: int, last: int, overlaps: np.ndarray) -> None:
    marks = np.zeros(len(row_starts), np.uint8)
    for i in range(first, last):
        start, stop = row_starts[i], row_starts[i + 1]
        for edge in range(start, stop):
            marks[neighbors[edge]] = 1
        for edge in range(start, stop):
            other_start, other_stop = row_starts[neighbors[edge]], row_starts[neighbors[edge] + 1]
            size, other_size = stop - start, other_stop - other_start
            if other_size > size or (other_size == size and neighbors[edge] > i):
                continue  # the cell with the longer row scans the shorter one, and writes both ways of the edge
            common, back = 0, edge
            for other in range(other_start, other_stop):
                common += marks[neighbors[other]]
                back = other if neighbors[other] == i else back
            overlaps[edge] = overlaps[back] = LEVELS * common / math.sqrt(size * other_size) + 0.5
        for edge in range(start, stop):
            marks[neighbors[edge]] = 0
