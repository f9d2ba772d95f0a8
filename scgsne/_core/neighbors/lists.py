"""Cells grouped by k-means into short lists, so that a search need only look at a few lists for each cell."""

from typing import Any

import numpy as np
from scipy import sparse

from .. import regimes
from ..ordering import stable_order
from ..runtime.workers import Workers, blocks, serial_faiss
from ..sampling import stream
from .points import Units, part_copies

_CELLS_PER_LIST = 128  # whatever the number of cells, so a search is linear in it
_PROBED_LISTS = 12  # finds 98% of the true neighbours in PBMC data
_TRAINING_ROUNDS, _TRAINING_CELLS_PER_LIST = 3, 16
_BLOCK_CELLS = 1024


class Lists:
    def __init__(self, points: np.ndarray, n_near: int, workers: Workers, *, single: bool = False) -> None:
        """Find for each cell the `n_near` lists with the nearest centres. It is a member of the first."""
        n_lists = 1 if single or len(points) <= regimes.EXACT_SEARCH_CELLS else len(points) // _CELLS_PER_LIST
        self.units = Units(points)
        self.points = self.units.convert(points, workers)
        self.parted = part_copies(self.points, workers)
        # Ties go to the cell that a search meets first, which must not be the one in the lowest row.
        shuffle = stream(0, "ties").permutation(len(points)).astype(np.int32)
        with serial_faiss():
            sample = workers.take(self.parted, shuffle[: n_lists * _TRAINING_CELLS_PER_LIST])
            self.centres = _train_centres(sample, n_lists, workers)
            self.graph = _graph_over(self.centres)
        self.graph.hnsw.efSearch = max(8, n_near)
        self.near = nearest_centres(self.graph, self.parted, workers, min(n_near, len(self.centres)))
        self.graph.hnsw.efSearch = 16
        # The members of list k are `order[firsts[k] : firsts[k + 1]]`.
        by_list, self.firsts = grouped(self.near[shuffle, 0], len(self.centres))
        self.order = shuffle[by_list]


def lists_to_probe(n_neighbors: int) -> int:
    return max(_PROBED_LISTS, 32 * n_neighbors // _CELLS_PER_LIST)


def grouped(keys: np.ndarray, n_keys: int) -> tuple[np.ndarray, list[int]]:
    """Return the order that sorts `keys`, and where in it each key begins. Faiss's −1 for "none" comes before them."""
    return stable_order(keys), np.cumsum(np.bincount(keys + 1, minlength=n_keys + 1)).tolist()


def _train_centres(sample: np.ndarray, count: int, workers: Workers) -> np.ndarray:
    """Run k-means, dropping copies and empty lists. Faiss's own `train` could not use our threads."""
    centres = np.unique(sample[:count], axis=0)
    for _ in range(_TRAINING_ROUNDS):
        nearest = nearest_centres(_graph_over(centres), sample, workers)[:, 0]
        _, lists, sizes = np.unique(nearest, return_inverse=True, return_counts=True)
        shares = sparse.csc_array((1 / sizes[lists], lists, np.arange(len(sample) + 1)), dtype=np.float32)
        centres = shares @ sample
    return centres


def _graph_over(centres: np.ndarray) -> Any:
    """A graph measures x − y directly. Faiss's flat index expands the square, which loses near pairs far from 0."""
    import faiss

    graph = faiss.IndexHNSWFlat(centres.shape[1], 16)
    graph.hnsw.efConstruction = 20  # half the default, for this step is serial; as many neighbours are found
    graph.hnsw.efSearch = 6  # in training a cell need only join a near list; later searches look harder
    graph.add(centres)
    return graph


def nearest_centres(graph: Any, points: np.ndarray, workers: Workers, count: int = 1) -> np.ndarray:
    def assign(rows: slice) -> np.ndarray:
        with serial_faiss():
            return graph.assign(points[rows], count).astype(np.int32)

    return np.concatenate(workers.map(assign, blocks(len(points), _BLOCK_CELLS)))
