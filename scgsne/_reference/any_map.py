"""New cells on a map whose cost is not known, such as a UMAP.

Each goes to the deepest minimum of  Σ_j w_j log(s² + |y − y_j|²)  over its nearest reference cells j. Their mean would
put a cell whose neighbours lie on two islands into the gap between them.
"""

import numpy as np

from .._fast.neighbors.index import NeighborIndex
from .._fast.runtime.workers import Workers
from .._fast.sampling import random_pairs, sample_cells, stream
from .vote import N_VOTERS, nearness

_SAMPLED_CELLS = 2000
_STEPS = 10


class NeighborPlacer:
    """Stands in for a `Projector`. It can be pickled, and shared between threads."""

    def __init__(self, points: np.ndarray, embedding: np.ndarray, workers: Workers) -> None:
        self.index, self._embedding = NeighborIndex(points, workers), embedding.astype(np.float64)
        self._count, rng = min(N_VOTERS, len(points) - 1), stream(0, "any map")
        cells = sample_cells(len(points), _SAMPLED_CELLS, rng)
        near = self._lengths(cells[:, None], self.index.among_itself(self._count, workers, cells)[0])
        far = self._lengths(*random_pairs(len(points), _SAMPLED_CELLS, rng))
        self._floor = max(float(np.median(near)), 1e-6 * far.mean(), 1e-30) ** 2  # s²
        # The chance that neighbours in the data are closer on the map than a random pair is: a half, if unrelated.
        self.fidelity = 1 - float(np.searchsorted(np.sort(far), near, side="right").mean()) / len(far)

    def positions(self, points: np.ndarray, workers: Workers) -> np.ndarray:
        positions = np.empty((len(points), self._embedding.shape[1]), np.float32)

        def place_block(rows: np.ndarray) -> None:
            positions[rows] = self._place(*self.index.query(points[rows], self._count))

        workers.map(place_block, self.index.batches(points, workers))
        return positions

    def _place(self, indices: np.ndarray, squared: np.ndarray) -> np.ndarray:
        places, weights = self._embedding[indices], nearness(squared)
        between = np.square(places[:, :, None] - places[:, None]).sum(axis=3)
        best = np.einsum("ijk,ik->ij", np.log(self._floor + between), weights).argmin(axis=1)
        positions = places[np.arange(len(places)), best]
        for _ in range(_STEPS):
            pulls = weights / (self._floor + np.square(places - positions[:, None]).sum(axis=2))
            positions = np.einsum("ij,ijk->ik", pulls / pulls.sum(axis=1, keepdims=True), places)
        return positions

    def _lengths(self, first: np.ndarray, second: np.ndarray) -> np.ndarray:
        return np.linalg.norm(self._embedding[first] - self._embedding[second], axis=-1)
