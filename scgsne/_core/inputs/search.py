"""Searching for neighbours with Faiss.

Faiss is imported only here and only when needed, since its OpenMP can clash with PyTorch's on macOS.
"""

import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
from scipy import sparse

from ..runtime.workers import Workers, blocks, serial_blas
from ..sampling import stream
from .copies import part_copies
from .distances import squared_distances_to
from .ordering import stable_order
from .units import Units

EXACT_SEARCH_CELLS = 4096
# A fixed number of cells is scanned for each query, so the search is linear in the cells.
_CELLS_PER_LIST = 128
_PROBED_LISTS = 12  # finds 98% of the true neighbours in PBMC data
_ROUGH_LISTS = 4
_QUERY_ROWS, _PRODUCT_ROWS = 512, 96
_TRAINING_ROUNDS, _TRAINING_CELLS_PER_LIST = 3, 16
_LIMIT_IS_SHARED = sys.platform == "win32"  # elsewhere each thread has its own OpenMP thread limit


class NeighborIndex:
    """Inverted lists over k-means cells. The answer for one query does not depend on the others."""

    def __init__(self, points: np.ndarray, workers: Workers, *, exact: bool = False) -> None:
        import faiss

        # Ties go to the cell that Faiss meets first, which must not be the one in the lowest row.
        self._shuffle = stream(0, "ties").permutation(len(points)).astype(np.int32)
        self._units = Units(points)
        self.points = self._units.convert(points, workers)
        self._parted = part_copies(self.points)
        n_cells, n_features = self.points.shape
        n_lists = 1 if exact or n_cells <= EXACT_SEARCH_CELLS else n_cells // _CELLS_PER_LIST
        with _serial_faiss():
            # Lists, even just one, and a graph over their centres measure x − y directly. Faiss's flat
            # index expands the square instead, which loses near pairs far from the origin.
            sample = workers.take(self._parted, self._shuffle[: n_lists * _TRAINING_CELLS_PER_LIST])
            centres = _graph_over(_train_centres(sample, n_lists, workers))
            centres.hnsw.efSearch = 8
            self._near_lists = _nearest_centres(centres, self._parted, workers, min(_ROUGH_LISTS, centres.ntotal))
            self.lists = self._near_lists[:, 0]
            self._index: Any = faiss.IndexIVFFlat(centres, n_features, centres.ntotal)
            self._index.nprobe = self._near_lists.shape[1]
        centres.hnsw.efSearch = 16
        self._fill_lists(workers)

    def _fill_lists(self, workers: Workers) -> None:
        """Each list is an array of its own, so threads can fill different ones."""
        import faiss

        lists = self.lists[self._shuffle]
        by_list, sizes = stable_order(lists), np.bincount(lists, minlength=self._index.nlist)
        firsts = np.append(0, np.cumsum(sizes)).tolist()

        def fill(some: slice) -> None:
            ids = by_list[firsts[some.start] : firsts[some.stop]].astype(np.int64)
            codes = self._parted[self._shuffle[ids]].view(np.uint8)
            for number in range(some.start, some.stop):
                if size := int(sizes[number]):
                    at = firsts[number] - firsts[some.start]
                    self._index.invlists.add_entries(number, size, faiss.swig_ptr(ids[at:]), faiss.swig_ptr(codes[at:]))

        workers.map(fill, blocks(len(sizes), 64))
        self._index.ntotal = len(lists)

    def __len__(self) -> int:
        return len(self.points)

    def batches(self, points: np.ndarray, workers: Workers) -> list[np.ndarray]:
        """Group the rows of other points by where they lie, for `query`."""
        return _batches(_nearest_centres(self._index.quantizer, self._units.convert(points, workers), workers)[:, 0])

    def query(self, points: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
        """Return the indices and squared distances of the indexed cells nearest to other points."""
        queries = self._units.convert(points, Workers(1))
        indices, squared = self._search(queries, count)
        return indices, self._without_parting(queries, indices, squared)

    def among_itself(
        self, count: int, workers: Workers, cells: np.ndarray | None = None, *, rough: bool = False
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return the same for indexed cells, all by default, leaving each out of its own row.

        A rough search scans a third as many lists, which were found when the index was built.
        """
        queries = np.arange(len(self)) if cells is None else cells
        indices = np.empty((len(queries), count), np.int32)
        squared = np.empty((len(queries), count), np.float32)

        def search(rows: np.ndarray) -> None:
            lists = self._near_lists[queries[rows]] if rough else None
            found, distances = self._search(self._parted[queries[rows]], count + 1, lists)
            distances = self._without_parting(self.points[queries[rows]], found, distances)
            is_self = (found == queries[rows, None]) & (distances < np.inf)
            is_self[:, -1] |= ~is_self.any(axis=1)  # copies of a cell can crowd it out
            indices[rows] = found[~is_self].reshape(-1, count)
            squared[rows] = distances[~is_self].reshape(-1, count)

        workers.map(search, _batches(self.lists[queries]))
        return indices, squared

    def _search(
        self, queries: np.ndarray, count: int, lists: np.ndarray | None = None
    ) -> tuple[np.ndarray, np.ndarray]:
        import faiss

        probes = faiss.SearchParametersIVF()
        probes.nprobe = max(_PROBED_LISTS, 32 * count // _CELLS_PER_LIST)
        with _serial_faiss():
            if lists is None:
                squared, indices = self._index.search(queries, count, params=probes)
            else:
                to_centres = np.zeros(lists.shape, np.float32)  # unused by flat lists, but Faiss 1.12 refuses None
                squared, indices = self._index.search_preassigned(queries, count, lists, to_centres)
        squared[indices < 0] = np.inf
        return self._shuffle[np.maximum(indices, 0)], squared

    def _without_parting(self, queries: np.ndarray, indices: np.ndarray, squared: np.ndarray) -> np.ndarray:
        if self._parted is self.points:
            return squared
        return np.where(squared < np.inf, squared_distances_to(queries, self.points, indices), squared)


def search_all_pairs(points: np.ndarray, count: int, workers: Workers) -> tuple[np.ndarray, np.ndarray]:
    """Return what `among_itself` would, from one matrix product, which is several times quicker for a few cells.

    |x|² + |y|² − 2 x·y is taken in float64, since float32 would lose near pairs far from the origin.
    """
    import faiss

    points = Units(points).convert(points, workers)
    shuffle, parted = stream(0, "ties").permutation(len(points)).astype(np.int32), part_copies(points)
    cells = parted[shuffle].astype(np.float64)
    norms, ones = np.square(cells).sum(axis=1), np.ones(len(cells))
    left, right = np.column_stack([-2 * cells, norms, ones]), np.vstack([cells.T, ones, norms])
    indices, squared = np.empty((len(cells), count), np.int32), np.empty((len(cells), count), np.float32)

    def search(rows: slice) -> None:
        lengths, own = left[rows] @ right, shuffle[rows]
        np.fill_diagonal(lengths[:, rows], np.inf)
        with _serial_faiss():
            least, found = faiss.kmin(lengths, count)
        indices[own], squared[own] = shuffle[found], np.maximum(least, 0)
        if parted is not points:
            squared[own] = squared_distances_to(points[own], points, indices[own])

    with serial_blas():
        workers.map(search, blocks(len(cells), _PRODUCT_ROWS))
    return indices, squared


def _batches(lists: np.ndarray) -> list[np.ndarray]:
    """Group rows by their list, so that queries in turn scan the same memory."""
    by_list = stable_order(lists)
    return [by_list[block] for block in blocks(len(lists), _QUERY_ROWS)]


def _train_centres(sample: np.ndarray, count: int, workers: Workers) -> np.ndarray:
    """Run k-means, dropping copies and empty lists. Faiss's own `train` could not use our threads."""
    centres = np.unique(sample[:count], axis=0)
    for _ in range(_TRAINING_ROUNDS):
        nearest = _nearest_centres(_graph_over(centres), sample, workers)[:, 0]
        _, lists, sizes = np.unique(nearest, return_inverse=True, return_counts=True)
        shares = sparse.csc_array((1 / sizes[lists], lists, np.arange(len(sample) + 1)), dtype=np.float32)
        centres = shares @ sample
    return centres


def _graph_over(centres: np.ndarray) -> Any:
    import faiss

    graph = faiss.IndexHNSWFlat(centres.shape[1], 16)
    graph.hnsw.efConstruction = 20  # half the default, for this step is serial; as many neighbours are found
    graph.hnsw.efSearch = 6  # in training a cell need only join a near list; later searches look harder
    graph.add(centres)
    return graph


def _nearest_centres(graph: Any, points: np.ndarray, workers: Workers, count: int = 1) -> np.ndarray:
    def assign(rows: slice) -> np.ndarray:
        with _serial_faiss():
            return graph.assign(points[rows], count)

    return np.concatenate(workers.map(assign, blocks(len(points), 2 * _QUERY_ROWS)))


class _Searches:
    """How many threads are inside Faiss, and its thread limit before the first of them."""

    lock = threading.Lock()
    count = 0
    limit_before = 1


@contextmanager
def _serial_faiss() -> Iterator[None]:
    """Keep Faiss on the calling thread: an OpenMP team would ignore `n_jobs` and hang a forked child."""
    import faiss

    with _Searches.lock:
        before = faiss.omp_get_max_threads()
        if not _Searches.count:
            _Searches.limit_before = before
        _Searches.count += 1
        faiss.omp_set_num_threads(1)
    try:
        yield
    finally:
        with _Searches.lock:
            _Searches.count -= 1
            if not _LIMIT_IS_SHARED:
                faiss.omp_set_num_threads(before)
            elif not _Searches.count:
                faiss.omp_set_num_threads(_Searches.limit_before)
