"""What a run needs of the input. It does not depend on λ, so a sweep builds it once."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy import sparse

from ..neighbors.finding import Neighbors
from ..ordering import graph_order, inverse
from ..runtime.workers import Workers
from ..sampling import stream
from ..settings import Settings
from .affinities import joint_affinities
from .long_distances import LongDistances
from .preparation import PASSES, Preparation, average_along, without_wild_cells
from .start import Start
from .trust import neighbor_overlaps

_REORDERED_CELLS = 30_000  # fewer fit the cache in any order


@dataclass(frozen=True)
class Graph:
    """All that a problem needs of the neighbours, which can then be freed before the cells are copied."""

    affinities: sparse.csr_array
    order: np.ndarray | None  # the cell of the input in each row, if the rows are in another order
    n_neighbors: int
    perplexity: float

    @classmethod
    def of(cls, neighbors: Neighbors, workers: Workers) -> Self:
        n_cells, width = neighbors.indices.shape
        order = graph_order(neighbors.indices, workers) if n_cells >= _REORDERED_CELLS else None
        return cls(joint_affinities(neighbors, workers, order), order, min(width, n_cells - 1), neighbors.perplexity)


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
    def build(cls, points: np.ndarray, graph: Graph, start: Start, settings: Settings, workers: Workers) -> Self:
        affinities, order = graph.affinities, graph.order
        if order is not None:
            points, start = workers.take(points, order), start.take(order)
        overlaps = neighbor_overlaps(affinities, workers) if settings.tension else None
        if settings.denoise:
            points = points if settings.clip_quantile is None else without_wild_cells(points, workers)
            for _ in range(PASSES):
                points = average_along(affinities, points, workers)
        long_distances = LongDistances(points, Preparation.fit(points, settings, workers), workers)
        positions = start.place(long_distances, settings.n_components, stream(settings.random_state, "start"))
        return cls(
            affinities,
            overlaps,
            long_distances,
            positions,
            graph.n_neighbors,
            graph.perplexity,
            start.name == "array",
            None if order is None else inverse(order),
        )

    def in_input_order(self, values: np.ndarray, workers: Workers) -> np.ndarray:
        return np.ascontiguousarray(values) if self.place_of is None else workers.take(values, self.place_of)
