"""What a run needs of the input. It does not depend on λ, so a sweep builds it once."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from scipy import sparse

from .. import _regimes as regimes
from .._fast.distances import squared_distances_to
from .._fast.ordering import graph_order, inverse, reordered
from .._fast.runtime.workers import Workers
from .._fast.sampling import random_pairs, stream
from .inputs.affinities import average_along, joint_affinities
from .inputs.long_distances import LongDistances
from .inputs.neighbors import Neighbors
from .inputs.preparation import Preparation, without_wild_cells
from .inputs.start import Start
from .settings import Settings
from .terms import TERMS
from .terms.term import Given, Setup, Term

_DENOISING_PASSES = 2
_SAMPLED_PAIRS = 10_000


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
        order = graph_order(neighbors.indices, workers) if n_cells >= regimes.REORDERED_CELLS else None
        return cls(joint_affinities(neighbors, workers, order), order, min(width, n_cells - 1), neighbors.perplexity)


@dataclass(frozen=True)
class Problem:
    affinities: sparse.csr_array
    per_cell: dict[Term, np.ndarray]  # what the terms prepared
    per_edge: dict[Term, np.ndarray]
    long_distances: LongDistances
    start: np.ndarray
    n_neighbors: int
    perplexity: float
    start_name: str
    anchors: np.ndarray | None
    sampled_pairs: tuple[np.ndarray, np.ndarray, np.ndarray]  # two cells, and their squared distance before denoising
    place_of: np.ndarray | None  # the row of each cell of the input, if the rows are in another order

    @classmethod
    def build(cls, points: np.ndarray, graph: Graph, start: Start, settings: Settings, workers: Workers) -> Self:
        affinities, order = graph.affinities, graph.order
        if order is not None:
            points, start = workers.take(points, order), start.take(order)
        given = Given(points, affinities, start.anchors, settings, workers)
        per_cell = {term: rows for term in TERMS if (rows := term.per_cell(given)) is not None}
        del given
        pairs = random_pairs(len(points), _SAMPLED_PAIRS, stream(0, "ease"))
        sampled_pairs = (
            *pairs,
            squared_distances_to(points[pairs[0]].astype(np.float64), points, pairs[1][:, None])[:, 0],
        )
        if settings.denoise:
            points = points if settings.clip_quantile is None else without_wild_cells(points, workers)
            for _ in range(_DENOISING_PASSES):
                points = average_along(affinities, points, workers)
        long_distances = LongDistances(points, Preparation.fit(points, settings, workers), workers)
        positions = start.place(long_distances, affinities, settings, workers)
        return cls(
            affinities,
            per_cell,
            _per_edge(affinities, settings, workers),
            long_distances,
            positions,
            graph.n_neighbors,
            graph.perplexity,
            start.name,
            start.anchors,
            sampled_pairs,
            None if order is None else inverse(order),
        )

    def among(self, cells: np.ndarray, affinities: sparse.csr_array, settings: Settings, workers: Workers) -> Self:
        """Return what the descent needs for some of the cells, with a graph of their own."""
        return replace(
            self,
            affinities=affinities,
            per_cell={term: rows[cells] for term, rows in self.per_cell.items()},
            per_edge=_per_edge(affinities, settings, workers),
            long_distances=self.long_distances.among(cells),
            start=self.start[cells],
        )

    def setups(
        self, lam: float, settings: Settings, workers: Workers, order: np.ndarray | None = None
    ) -> dict[Term, Setup]:
        """Return each term's view of the problem, with cell `order[k]` as row k."""
        affinities, per_cell, per_edge = self.affinities, self.per_cell, self.per_edge
        if order is None:
            order = np.arange(len(self.start))
        else:
            affinities, entries = reordered(affinities, list(per_edge.values()), order, inverse(order), workers)
            per_edge = dict(zip(per_edge, entries, strict=True))
            per_cell = {term: workers.take(rows, order) for term, rows in per_cell.items()}
        shared = affinities, self.long_distances, order, lam, settings, workers
        return {
            term: Setup(term.weight(lam, settings), per_cell.get(term), per_edge.get(term), *shared) for term in TERMS
        }

    def in_input_order(self, values: np.ndarray, workers: Workers) -> np.ndarray:
        return np.ascontiguousarray(values) if self.place_of is None else workers.take(values, self.place_of)


def _per_edge(affinities: sparse.csr_array, settings: Settings, workers: Workers) -> dict[Term, np.ndarray]:
    return {term: entries for term in TERMS if (entries := term.per_edge(affinities, settings, workers)) is not None}
