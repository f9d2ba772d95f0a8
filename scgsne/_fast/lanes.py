"""A graph laid out so that a kernel walks the edges of eight cells at once, a cell in each lane of a register."""

from typing import NamedTuple

import numpy as np
from scipy import sparse

from .ordering import inverse, stable_order
from .runtime.jit import kernel
from .runtime.simd import LANES
from .runtime.workers import Workers, blocks

EDGES_AHEAD = 128  # so many neighbours can be read past the last
_WINDOW = 1024  # among so many cells in a row, those with about as many edges form a group
_BLOCK_EDGES = 2**17

ByEdge = tuple[np.ndarray, np.ndarray, np.ndarray]  # neighbours, weights, and a byte each unless that array is empty


class Lanes(NamedTuple):
    """Group g is `cells[8 g : 8 g + 8]`, and the k-th edge of its cell in lane l is entry `starts[g] + 8 k + l`.

    A cell that has run out of edges goes on with edges of no weight to itself.
    """

    cells: np.ndarray
    starts: np.ndarray
    by_edge: ByEdge
    blocks: list[slice]  # of groups

    @classmethod
    def of(cls, graph: sparse.csr_array, levels: np.ndarray, order: np.ndarray, workers: Workers) -> "Lanes":
        """Row `order[k]` of the graph becomes cell k."""
        n_cells, sizes, place_of = len(order), np.diff(graph.indptr)[order], inverse(order)
        cells = stable_order(np.arange(n_cells) // _WINDOW * 2**16 + np.minimum(sizes, 2**16 - 1))
        # The last group's spare lanes come first, so the true result of the cell that they name is written last.
        spare = np.full(-n_cells % LANES, n_cells - n_cells % LANES)
        sizes, cells = np.insert(sizes[cells], spare, 0), np.insert(cells, spare, cells[-1]).astype(np.uint32)
        starts = np.append(0, np.cumsum(LANES * sizes.reshape(-1, LANES).max(axis=1), dtype=np.int64))
        given = graph.indices.astype(np.int32, copy=False).view(np.uint32), graph.data, levels
        neighbors, weights, laid_levels = (np.zeros(starts[-1] + EDGES_AHEAD if len(a) else 0, a.dtype) for a in given)
        rows = cells, graph.indptr[order[cells]].astype(np.uint64), sizes.astype(np.uint64), starts
        by_edge, groups = (
            (neighbors, weights, laid_levels),
            blocks(len(starts) - 1, _BLOCK_EDGES * len(starts) // graph.nnz),
        )
        workers.map(lambda some: _fill(*rows, place_of, *given, *by_edge, some.start, some.stop), groups)
        return cls(cells, starts, by_edge, groups)


@kernel
def _fill(
    cells: np.ndarray,
    firsts: np.ndarray,
    sizes: np.ndarray,
    starts: np.ndarray,
    place_of: np.ndarray,
    neighbors: np.ndarray,
    weights: np.ndarray,
    levels: np.ndarray,
    new_neighbors: np.ndarray,
    new_weights: np.ndarray,
    new_levels: np.ndarray,
    first: int,
    stop: int,
) -> None:
    for slot in range(LANES * first, LANES * stop):
        edge, last = firsts[slot], firsts[slot] + sizes[slot]
        for place in range(starts[slot // LANES] + slot % LANES, starts[slot // LANES + 1], LANES):
            at = np.uint64(place)
            if edge == last:
                new_neighbors[at] = cells[slot]
                continue
            new_neighbors[at], new_weights[at] = place_of[neighbors[edge]], weights[edge]
            if len(levels):
                new_levels[at] = levels[edge]
            edge += np.uint64(1)
