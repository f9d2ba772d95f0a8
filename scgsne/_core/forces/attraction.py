"""Attraction between neighbours: 4 Σ_j p_ij w_ij (y_i − y_j)."""

import numpy as np
from scipy import sparse

from ..jit import kernel
from ..layout import Layout


class Attraction:
    def __init__(self, affinities: sparse.csr_array, exaggeration: float) -> None:
        # Unsigned indices spare the kernel a test for negative ones.
        self._row_starts = affinities.indptr.astype(np.uint64)
        self._neighbors = affinities.indices.astype(np.int32, copy=False).view(np.uint32)
        self._weights = affinities.data
        self._strength = 4.0 * exaggeration

    def update(self, layout: Layout) -> None:
        self._positions = layout.positions

    def add_to(self, gradient: np.ndarray, rows: slice) -> None:
        edges = self._row_starts[rows.start : rows.stop + 1], self._neighbors, self._weights
        pull = _pull_2d if gradient.shape[1] == 2 else _pull_3d
        pull(self._positions[rows], self._positions.ravel(), edges, self._strength, gradient)


Edges = tuple[np.ndarray, np.ndarray, np.ndarray]


@kernel
def _pull_2d(cells: np.ndarray, flat: np.ndarray, edges: Edges, strength: float, gradient: np.ndarray) -> None:
    row_starts, neighbors, weights = edges
    one = cells.dtype.type(1)
    for i in range(len(cells)):
        y0, y1 = cells[i, 0], cells[i, 1]
        g0 = g1 = cells.dtype.type(0)
        for edge in range(row_starts[i], row_starts[i + 1]):
            j = np.uint64(2) * neighbors[edge]
            d0, d1 = y0 - flat[j], y1 - flat[j + np.uint64(1)]
            pull = weights[edge] / (one + d0 * d0 + d1 * d1)
            g0 += pull * d0
            g1 += pull * d1
        gradient[i, 0] += strength * g0
        gradient[i, 1] += strength * g1


@kernel
def _pull_3d(cells: np.ndarray, flat: np.ndarray, edges: Edges, strength: float, gradient: np.ndarray) -> None:
    row_starts, neighbors, weights = edges
    for i in range(len(cells)):
        for edge in range(row_starts[i], row_starts[i + 1]):
            j = 3 * neighbors[edge]
            offset = cells[i, 0] - flat[j], cells[i, 1] - flat[j + 1], cells[i, 2] - flat[j + 2]
            pull = strength * weights[edge] / (1 + offset[0] ** 2 + offset[1] ** 2 + offset[2] ** 2)
            for axis in range(3):
                gradient[i, axis] += pull * offset[axis]
