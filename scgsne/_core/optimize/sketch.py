"""A smaller problem of the same shape, on which the early iterations of a large map are run."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy import sparse

from ..inputs.affinities import strongest_among
from ..problem import Problem
from ..runtime.workers import Workers, blocks
from ..settings import Settings

_KEPT_SHARE = 1 / 6
_GROWTH, _JITTER = 1.5, 0.1  # of the map, and of each cell, when all cells join it


@dataclass(frozen=True)
class Sketch:
    """Random cells, each of which takes over the edges that lead to the cells that it stands for."""

    problem: Problem
    stand_in: np.ndarray  # for each cell of the whole problem, a row of the smaller one

    @classmethod
    def of(cls, whole: Problem, settings: Settings, rng: np.random.Generator, workers: Workers) -> Self | None:
        """Return None for a graph so sparse that most cells would have to stand for themselves."""
        affinities, n_cells = whole.affinities, len(whole.start)
        is_drawn = rng.random(n_cells) < _KEPT_SHARE
        nearest = strongest_among(affinities, is_drawn, workers)
        is_kept = nearest == np.arange(n_cells)
        kept, stand_in = np.flatnonzero(is_kept), (np.cumsum(is_kept, dtype=np.int32) - 1)[nearest]
        if len(kept) > n_cells / 2:
            return None

        def edges_to_stand_ins(some: slice) -> sparse.csr_array:
            rows = affinities[kept[some]]
            targets = stand_in[rows.indices]
            rows.data[targets == np.repeat(np.arange(some.start, some.stop), np.diff(rows.indptr))] = 0
            edges = sparse.csr_array((rows.data, targets, rows.indptr), (rows.shape[0], len(kept)))
            edges.sum_duplicates()
            return edges

        directed = sparse.vstack(workers.map(edges_to_stand_ins, blocks(len(kept))), "csr")
        joint = directed + directed.T
        if not joint.nnz:
            return None
        joint.data /= np.float32(joint.data.sum(dtype=np.float64))
        return cls(whole.among(kept, joint, settings, workers), stand_in)

    def spread(self, positions: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """Return a start for the whole problem, with each cell beside its stand-in."""
        start = positions[self.stand_in] * np.float32(_GROWTH)
        return start + np.float32(_JITTER) * rng.standard_normal(start.shape, np.float32)
