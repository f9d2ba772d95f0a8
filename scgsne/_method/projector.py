"""New cells on a fixed map.

Each minimises, alone,  e Σ_j p_j log(1 + d_j²) + N Σ_j [w_j / Z + λ ((s² + d_j²) / Ẑy − p̂_j log(s² + d_j²))]
over its position y, where j runs over the reference and d_j = |y − y_j|.
"""

import math
from dataclasses import replace

import numpy as np

from .._fast.layout import Layout
from .._fast.neighbors.index import NeighborIndex
from .._fast.runtime.jit import kernel
from .._fast.runtime.workers import Workers
from .inputs.affinities import calibrate
from .inputs.long_distances import LongDistances, receivers_of
from .inputs.neighbors import DEFAULT_NEIGHBORS
from .model import Model
from .optimize.descent import accelerate
from .settings import NEIGHBORS_PER_PERPLEXITY
from .terms import TERMS
from .terms.term import FixedMap, NewCells

_START_NEIGHBORS = 5
_SAME_CELL = 1e-8  # of the squared distance to its farthest neighbour; such a cell keeps its fitted place
_ITERATIONS, _FAR_REFRESH = 100, 5
_RATE, _MOMENTUM = np.float32(0.1), np.float32(0.8)
_MAX_STEP = np.float32(1)
_MARGIN = 0.1  # of the map's extent: how far outside it a new cell may go


class Projector:
    """Built once from the reference; it can be pickled, and shared between threads."""

    def __init__(self, points: np.ndarray, embedding: np.ndarray, model: Model, workers: Workers) -> None:
        self._stored, self._model = np.array(embedding, np.float32, order="C"), model
        self._embedding = self._stored / np.float32(model.unit)
        # Half the usual neighbours keep a new cell closer to its own, and a rare one inside its population.
        count = model.n_neighbors if model.denoised is None else min(model.n_neighbors, DEFAULT_NEIGHBORS)
        self._perplexity = model.perplexity if model.denoised is None else min(model.perplexity, DEFAULT_NEIGHBORS / 2)
        self._n_neighbors = min(count, math.ceil(NEIGHBORS_PER_PERPLEXITY * model.perplexity))
        self.index = NeighborIndex(points, workers)
        if model.denoised is None:
            self._long_distances: LongDistances | None = LongDistances(points, model.preparation, workers)
            self._charges = self._long_distances.charges
        else:
            self._long_distances = None
            self._charges = np.insert(model.denoised, 0, 1, axis=1)
        layout = Layout.of(self._embedding)
        margin = _MARGIN * layout.extent
        layout = replace(layout, lower=layout.lower - margin, upper=layout.upper + margin)
        self._bounds = np.array([layout.lower, layout.upper], np.float32)
        fields = {term: term.field(FixedMap(layout, self._charges, model, workers)) for term in TERMS}
        self._near, self._far = (
            [field for term, field in fields.items() if field and term.is_far_reaching == far] for far in (False, True)
        )

    def positions(self, points: np.ndarray, workers: Workers) -> np.ndarray:
        positions = np.empty((len(points), self._embedding.shape[1]), np.float32)

        def place_block(rows: np.ndarray) -> None:
            positions[rows] = self._place(points[rows], workers)

        if len(points):
            workers.map(place_block, self.index.batches(points, workers))
        return positions

    def _place(self, points: np.ndarray, workers: Workers) -> np.ndarray:
        indices, squared = self.index.query(points, self._n_neighbors)
        weights = np.empty_like(squared)
        calibrate(squared, self._perplexity, weights)
        if self._long_distances is None:  # a new cell is denoised by its reference neighbours
            charges = np.einsum("ij,ijk->ik", weights, self._charges[indices])
        else:
            charges = self._long_distances.charges_of_new(points, workers)
        cells = NewCells(self._embedding[indices], weights, receivers_of(charges, self._model.preparation))

        positions = np.median(cells.neighbors[:, :_START_NEIGHBORS], axis=1)
        velocity, gains = np.zeros_like(positions), np.ones_like(positions)
        rate = _RATE / np.float32(self._model.exaggeration)
        for iteration in range(_ITERATIONS):
            if iteration % _FAR_REFRESH == 0:
                from_afar = sum((field(positions, cells) for field in self._far), np.zeros_like(positions))
            slopes = sum((field(positions, cells) for field in self._near), from_afar)
            _step(positions, slopes, rate, velocity, gains, self._bounds)

        positions *= np.float32(self._model.unit)
        is_fitted = squared[:, 0] <= _SAME_CELL * np.where(squared < np.inf, squared, 0).max(axis=1)
        positions[is_fitted] = self._stored[indices[is_fitted, 0]]
        return positions


@kernel
def _step(
    cells: np.ndarray, slopes: np.ndarray, rate: np.float32, velocity: np.ndarray, gains: np.ndarray, bounds: np.ndarray
) -> None:
    for i in range(len(cells)):
        for k in range(cells.shape[1]):
            speed, gains[i, k] = accelerate(slopes[i, k], rate, _MOMENTUM, velocity[i, k], gains[i, k])
            velocity[i, k] = min(max(speed, -_MAX_STEP), _MAX_STEP)
            cells[i, k] = min(max(cells[i, k] + velocity[i, k], bounds[0, k]), bounds[1, k])
