"""A smaller problem of the same shape, on which the early iterations of a large map are run."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy import sparse

from ..._fast.runtime.workers import Workers, blocks
from ..inputs.affinities import average_along, evened, strongest_among
from ..problem import Problem
from ..recipe import SKETCHED_SHARE

_FLATTENING = np.float32(1 / 3)
_SMOOTHING_PASSES, _JITTER = 3, 0.1  # left on its stand-in, a cell of cytometry data lost 2% more of its neighbours


@dataclass(frozen=True)
class Sketch:
    """Random cells, each of which takes over the edges that lead to the cells that it stands for."""

    problem: Problem
    stand_in: np.ndarray  # for each cell of the whole problem, a row of the smaller one

    @classmethod
    def of(cls, whole: Problem, rng: np.random.Generator, workers: Workers) -> Self:
        affinities, n_cells = whole.affinities, len(whole.start)
        is_drawn = rng.random(n_cells) < SKETCHED_SHARE
        nearest = strongest_among(affinities, is_drawn, workers)
        is_kept = nearest == np.arange(n_cells)
        kept, stand_in = np.flatnonzero(is_kept), (np.cumsum(is_kept, dtype=np.int32) - 1)[nearest]

        def edges_to_stand_ins(some: slice) -> sparse.csr_array:
            rows = affinities[kept[some]]
            targets = stand_in[rows.indices]
            rows.data[targets == np.repeat(np.arange(some.start, some.stop), np.diff(rows.indptr))] = 0
            edges = sparse.csr_array((rows.data, targets, rows.indptr), (rows.shape[0], len(kept)))
            edges.sum_duplicates()
            return edges

        directed = sparse.vstack(workers.map(edges_to_stand_ins, blocks(len(kept))), "csr")
        joint = directed + directed.T
        if not joint.nnz:  # each part of the graph has shrunk to one cell
            return cls(whole, np.arange(n_cells))
        # Near-copies pool their edges on one stand-in, and the few that tie them to their type would count for nothing.
        np.power(joint.data, _FLATTENING, out=joint.data)
        return cls(whole.among(kept, evened(joint, workers), workers), stand_in)

    def spread(self, positions: np.ndarray, whole: Problem, rng: np.random.Generator, workers: Workers) -> np.ndarray:
        """Return a start for the whole problem, with each cell among the stand-ins of its neighbours."""
        start = positions[self.stand_in]
        for _ in range(_SMOOTHING_PASSES):
            start = average_along(whole.affinities, start, workers)
        return start + np.float32(_JITTER) * rng.standard_normal(start.shape, np.float32)
