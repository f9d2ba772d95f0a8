"""Attraction between neighbours: 4 Σ_j p_ij w_ij (y_i − y_j)."""

from functools import partial

import numpy as np
from scipy import sparse

from ..jit import kernel
from ..layout import Layout
from ..workers import Task, blocks

_BLOCK_EDGES = 2**18


class Attraction:
    def __init__(self, affinities: sparse.csr_array, exaggeration: float) -> None:
        # Unsigned indices spare the kernel a test for negative ones.
        self._row_starts = affinities.indptr.astype(np.uint64)
        self._neighbors = affinities.indices.astype(np.int32, copy=False).view(np.uint32)
        self._weights = affinities.data
        self._strength = 4.0 * exaggeration
        n_cells = affinities.shape[0]
        self._blocks = blocks(n_cells, _BLOCK_EDGES * n_cells // affinities.nnz)

    def plan(self, layout: Layout) -> list[Task]:
        self._force = np.empty_like(layout.positions)
        return [partial(self._pull, layout.positions, rows) for rows in self._blocks]

    def add_to(self, gradient: np.ndarray, rows: slice) -> None:
        gradient += self._force[rows]

    def _pull(self, positions: np.ndarray, rows: slice) -> None:
        edges = self._row_starts[rows.start : rows.stop + 1], self._neighbors, self._weights
        pull = _pull_2d if positions.shape[1] == 2 else _pull_3d
        pull(positions[rows], positions.ravel(), edges, self._strength, self._force[rows])


Edges = tuple[np.ndarray, np.ndarray, np.ndarray]


@kernel
def _pull_2d(cells: np.ndarray, flat: np.ndarray, edges: Edges, strength: float, force: np.ndarray) -> None:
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
        force[i, 0], force[i, 1] = strength * g0, strength * g1


@kernel
def _pull_3d(cells: np.ndarray, flat: np.ndarray, edges: Edges, strength: float, force: np.ndarray) -> None:
    row_starts, neighbors, weights = edges
    one = cells.dtype.type(1)
    for i in range(len(cells)):
        g0 = g1 = g2 = cells.dtype.type(0)
        for edge in range(row_starts[i], row_starts[i + 1]):
            j = 3 * neighbors[edge]
            d0, d1, d2 = cells[i, 0] - flat[j], cells[i, 1] - flat[j + 1], cells[i, 2] - flat[j + 2]
            pull = weights[edge] / (one + d0 * d0 + d1 * d1 + d2 * d2)
            g0, g1, g2 = g0 + pull * d0, g1 + pull * d1, g2 + pull * d2
        force[i, 0], force[i, 1], force[i, 2] = strength * g0, strength * g1, strength * g2
