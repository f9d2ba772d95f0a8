"""What a run needs of the input. It does not depend on λ, so a sweep builds it once."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
from scipy import sparse

from .. import _regimes as regimes
from .._fast.distances import squared_distances_to
from .._fast.ordering import graph_order, inverse
from .._fast.runtime.workers import Once, Workers
from .._fast.sampling import random_pairs, stream
from .inputs.affinities import average_along, joint_affinities, overlaps_of, thinned
from .inputs.long_distances import LongDistances
from .inputs.neighbors import Neighbors, without_strangers
from .inputs.preparation import Preparation, without_wild_cells
from .inputs.radii import log_radii
from .inputs.start import Start
from .settings import Settings

_SAMPLED_PAIRS = 10_000


@dataclass(frozen=True)
class Graph:
    """All that a problem needs of the neighbours, which can then be freed before the cells are copied."""

    affinities: sparse.csr_array
    order: np.ndarray | None  # the cell of the input in each row, if the rows are in another order
    n_neighbors: int
    perplexity: float

    @classmethod
    def of(cls, neighbors: Neighbors, settings: Settings, workers: Workers) -> Self:
        if settings.drops_strangers:
            neighbors = without_strangers(neighbors)
        n_cells, width = neighbors.indices.shape
        order = graph_order(neighbors.indices, workers) if n_cells >= regimes.REORDERED_CELLS else None
        return cls(joint_affinities(neighbors, workers, order), order, min(width, n_cells - 1), neighbors.perplexity)


@dataclass(frozen=True)
class Problem:
    affinities: sparse.csr_array
    overlaps: np.ndarray | None  # for tension, an entry an edge
    radii: np.ndarray | None  # for density, an entry a cell
    long_distances: LongDistances
    start: np.ndarray
    n_neighbors: int
    perplexity: float
    start_name: str
    anchors: np.ndarray | None  # where an old map had each cell, or NaN
    sampled_pairs: tuple[np.ndarray, np.ndarray, np.ndarray]  # two cells, and their squared distance before denoising
    place_of: np.ndarray | None  # the row of each cell of the input, if the rows are in another order
    order: np.ndarray  # for each row of the map, its row in `affinities` and `long_distances`

    @classmethod
    def build(cls, points: np.ndarray, graph: Graph, start: Start, settings: Settings, workers: Workers) -> Self:
        affinities, order = graph.affinities, graph.order
        if order is not None:
            points, start = workers.take(points, order), start.take(order)
        radii = log_radii(points, affinities, workers) if settings.density else None
        pairs = random_pairs(len(points), _SAMPLED_PAIRS, stream(0, "ease"))
        sampled_pairs = (
            *pairs,
            squared_distances_to(points[pairs[0]].astype(np.float64), points, pairs[1][:, None])[:, 0],
        )
        overlaps = Once(lambda: overlaps_of(affinities, workers) if settings.tension else None)
        if settings.denoise:
            points = points if settings.clip_quantile is None else without_wild_cells(points, workers)
            points = average_along(affinities, points, workers)  # a second pass leaves a third more specks
        find_distances = Once(lambda: LongDistances(points, Preparation.fit(points, settings, workers), workers))
        workers.run([find_distances, overlaps])  # much of the first is serial
        long_distances = find_distances()
        positions = start.place(long_distances, settings)
        return cls(
            affinities,
            overlaps(),
            radii,
            long_distances,
            positions,
            graph.n_neighbors,
            graph.perplexity,
            start.name,
            start.anchors,
            sampled_pairs,
            None if order is None else inverse(order),
            np.arange(len(points), dtype=np.int32),
        )

    def among(self, cells: np.ndarray, affinities: sparse.csr_array, workers: Workers) -> Self:
        """Return what the descent needs for some of the cells, with a graph of their own."""
        return replace(
            self._of_rows(cells),
            affinities=affinities,
            overlaps=None if self.overlaps is None else overlaps_of(affinities, workers),
            long_distances=self.long_distances.among(cells),
            start=self.start[cells],
            order=np.arange(len(cells), dtype=np.int32),
        )

    @cached_property
    def with_fewer_edges(self) -> Self:
        affinities, kept = thinned(self.affinities)
        return replace(self, affinities=affinities, overlaps=None if self.overlaps is None else self.overlaps[kept])

    def in_order(self, order: np.ndarray) -> Self:
        """Return what the forces need, with cell `order[k]` as row k."""
        return replace(self._of_rows(order), order=order)

    def _of_rows(self, rows: np.ndarray) -> Self:
        radii, anchors = (None if values is None else values[rows] for values in (self.radii, self.anchors))
        return replace(self, radii=radii, anchors=anchors)

    def in_input_order(self, values: np.ndarray, workers: Workers) -> np.ndarray:
        return np.ascontiguousarray(values) if self.place_of is None else workers.take(values, self.place_of)
