"""Faiss's index of some cells, which finds the neighbours of any point among them."""

import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

from ..distances import squared_distances_to
from ..ordering import stable_order
from ..runtime.workers import Workers, blocks
from .lists import Lists, lists_to_probe, nearest_centres

_QUERY_ROWS = 1024
_LIMIT_IS_SHARED = sys.platform == "win32"  # elsewhere each thread has its own OpenMP thread limit


class NeighborIndex:
    """The answer for one query does not depend on the others."""

    def __init__(self, points: np.ndarray, workers: Workers, *, exact: bool = False) -> None:
        import faiss

        self._lists = lists = Lists(points, 1, workers, single=exact)
        # A graph and inverted lists, even just one, measure x − y directly, as Faiss's flat index does not.
        graph = faiss.IndexHNSWFlat(lists.centres.shape[1], 16)
        graph.hnsw.efConstruction = 20  # half the default, for this step is serial; as many neighbours are found
        with _serial_faiss():
            graph.add(lists.centres)
        self._index: Any = faiss.IndexIVFFlat(graph, graph.d, graph.ntotal)

        def fill(some: slice) -> None:
            """Each list is an array of its own, so threads can fill different ones."""
            ids = np.arange(lists.firsts[some.start], lists.firsts[some.stop], dtype=np.int64)
            codes = lists.parted[lists.order[ids]].view(np.uint8)
            for number in range(some.start, some.stop):
                if size := lists.firsts[number + 1] - lists.firsts[number]:
                    at = lists.firsts[number] - lists.firsts[some.start]
                    self._index.invlists.add_entries(number, size, faiss.swig_ptr(ids[at:]), faiss.swig_ptr(codes[at:]))

        workers.map(fill, blocks(len(lists.centres), 64))
        self._index.ntotal = len(points)

    def __len__(self) -> int:
        return len(self._lists.points)

    @property
    def points(self) -> np.ndarray:
        """The indexed cells, in the units of all that the index returns."""
        return self._lists.points

    def converted(self, points: np.ndarray) -> np.ndarray:
        return self._lists.units.convert(points, Workers(1))

    def batches(self, points: np.ndarray, workers: Workers) -> list[np.ndarray]:
        """Group the rows of other points by where they lie, for `query`."""
        return _batches(nearest_centres(self._lists.centres, self._lists.units.convert(points, workers), workers)[:, 0])

    def query(self, points: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
        """Return the indices and squared distances of the indexed cells nearest to other points."""
        queries = self.converted(points)
        indices, squared = self._search(queries, count)
        return indices, self._without_parting(queries, indices, squared)

    def among_itself(
        self, count: int, workers: Workers, cells: np.ndarray | None = None
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return the same for indexed cells, all by default, leaving each out of its own row."""
        queries = np.arange(len(self)) if cells is None else cells
        indices = np.empty((len(queries), count), np.int32)
        squared = np.empty((len(queries), count), np.float32)

        def search(rows: np.ndarray) -> None:
            found, distances = self._search(self._lists.parted[queries[rows]], count + 1)
            distances = self._without_parting(self._lists.points[queries[rows]], found, distances)
            is_self = (found == queries[rows, None]) & (distances < np.inf)
            is_self[:, -1] |= ~is_self.any(axis=1)  # copies of a cell can crowd it out
            indices[rows] = found[~is_self].reshape(-1, count)
            squared[rows] = distances[~is_self].reshape(-1, count)

        workers.map(search, _batches(self._lists.near[queries, 0]))
        return indices, squared

    def _search(self, queries: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
        import faiss

        probes = faiss.SearchParametersIVF()
        probes.nprobe = lists_to_probe(count)
        with _serial_faiss():
            squared, indices = self._index.search(queries, count, params=probes)
        squared[indices < 0] = np.inf
        return self._lists.order[np.maximum(indices, 0)], squared

    def _without_parting(self, queries: np.ndarray, indices: np.ndarray, squared: np.ndarray) -> np.ndarray:
        if self._lists.parted is self._lists.points:
            return squared
        return np.where(squared < np.inf, squared_distances_to(queries, self._lists.points, indices), squared)


def _batches(lists: np.ndarray) -> list[np.ndarray]:
    """Group rows by their list, so that queries in turn scan the same memory."""
    by_list = stable_order(lists)
    return [by_list[block] for block in blocks(len(lists), _QUERY_ROWS)]


class _Searches:
    """How many threads are inside Faiss, and its thread limit before the first of them."""

    lock = threading.Lock()
    count = 0
    limit_before = 1


@contextmanager
def _serial_faiss() -> Iterator[None]:
    """Keep Faiss on the calling thread: an OpenMP team would ignore `n_jobs` and hang a forked child.

    Faiss is imported only inside the functions that need it, since its OpenMP can clash with PyTorch's on macOS.
    """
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
