"""What a run needs of the input. It does not depend on λ, so a sweep builds it once."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy import sparse

from ..runtime.workers import Workers
from ..sampling import stream
from ..settings import Settings
from .affinities import joint_affinities
from .denoising import PASSES, average_along
from .long_distances import LongDistances
from .neighbors import Neighbors
from .ordering import graph_order, inverse, reordered
from .preparation import Preparation, without_wild_cells
from .start import Start
from .trust import neighbor_overlaps

_REORDERED_CELLS = 30_000  # fewer fit the cache in any order


@dataclass(frozen=True)
class Problem:
    affinities: sparse.csr_array
    overlaps: np.ndarray | None  # for each edge of P, where there is tension
    long_distances: LongDistances
    start: np.ndarray
    n_neighbors: int
    perplexity: float
    is_start_given: bool  # as an array, in which every cell's place counts
    place_of: np.ndarray | None  # the row of each cell of the input, if the rows are in another order

    @classmethod
    def build(
        cls, points: np.ndarray, neighbors: Neighbors, start: Start, settings: Settings, workers: Workers
    ) -> Self:
        affinities = joint_affinities(neighbors, workers)
        place_of = None
        if len(points) >= _REORDERED_CELLS:
            place_of = inverse(order := graph_order(neighbors.indices, workers))
            affinities = reordered(affinities, None, order, place_of, workers)[0]
            points, start = workers.take(points, order), start.take(order)
        overlaps = neighbor_overlaps(affinities, workers) if settings.tension else None
        if settings.denoise:
            points = points if settings.clip_quantile is None else without_wild_cells(points, workers)
            for _ in range(PASSES):
                points = average_along(affinities, points, workers)
        long_distances = LongDistances(points, Preparation.fit(points, settings, workers), workers)
        positions = start.place(long_distances, settings.n_components, stream(settings.random_state, "start"))
        n_neighbors = min(neighbors.indices.shape[1], len(points) - 1)
        return cls(
            affinities,
            overlaps,
            long_distances,
            positions,
            n_neighbors,
            neighbors.perplexity,
            start.name == "array",
            place_of,
        )

    def in_input_order(self, values: np.ndarray) -> np.ndarray:
        return np.ascontiguousarray(values if self.place_of is None else values[self.place_of])
