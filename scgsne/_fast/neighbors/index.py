"""An index of some cells, which finds the neighbours of any point among them by scanning the nearest lists."""

import numpy as np

from ..distances import squared_distances_to
from ..ordering import stable_order
from ..runtime.jit import kernel
from ..runtime.simd import LANES, eight, load_eight, total
from ..runtime.workers import ALONE, Workers, blocks
from .lists import Lists, grouped, lists_to_probe, nearest_centres
from .widening import Rows, insert

_QUERY_ROWS = 1024
_CENTRES_PER_HUB, _HUBS_PER_LIST = 16, 1.5  # the centres of so many hubs are scanned for each list that is wanted


class NeighborIndex:
    """The answer for one query does not depend on the others, as it would through the rounding of a matrix product."""

    def __init__(self, points: np.ndarray, workers: Workers, *, exact: bool = False) -> None:
        self._lists = lists = Lists(points, 1, workers, single=exact)
        self._cells = _Groups(lists.parted, lists.order, lists.firsts)
        hubs = lists.centres[::_CENTRES_PER_HUB]
        self._hubs = _Groups(hubs, np.arange(len(hubs)), [0, len(hubs)])
        self._centres = _Groups(lists.centres, *grouped(nearest_centres(hubs, lists.centres, workers)[:, 0], len(hubs)))

    def __len__(self) -> int:
        return len(self._lists.points)

    @property
    def points(self) -> np.ndarray:
        """The indexed cells, in the units of all that the index returns."""
        return self._lists.points

    def converted(self, points: np.ndarray) -> np.ndarray:
        return self._lists.units.convert(points, ALONE)

    def batches(self, points: np.ndarray, workers: Workers) -> list[np.ndarray]:
        """Group the rows of other points by where they lie, for `query`."""
        return _batches(nearest_centres(self._lists.centres, self._lists.units.convert(points, workers), workers)[:, 0])

    def query(self, points: np.ndarray, count: int) -> Rows:
        """Return the indices and squared distances of the indexed cells nearest to other points."""
        queries = self.converted(points)
        indices, squared = self._search(queries, count)
        return indices, self._without_parting(queries, indices, squared)

    def among_itself(self, count: int, workers: Workers, cells: np.ndarray | None = None) -> Rows:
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

    def _search(self, queries: np.ndarray, count: int) -> Rows:
        n_lists = min(lists_to_probe(count), len(self._centres.order))
        n_hubs = min(int(_HUBS_PER_LIST * lists_to_probe(count)), len(self._hubs.order))
        everywhere = np.zeros((len(queries), 1), np.int32), np.zeros((len(queries), 1), np.float32)
        hubs = self._hubs.nearest(queries, everywhere, n_hubs)
        return self._cells.nearest(queries, self._centres.nearest(queries, hubs, n_lists), count)

    def _without_parting(self, queries: np.ndarray, indices: np.ndarray, squared: np.ndarray) -> np.ndarray:
        if self._lists.parted is self._lists.points:
            return squared
        return np.where(squared < np.inf, squared_distances_to(queries, self._lists.points, indices), squared)


def _batches(lists: np.ndarray) -> list[np.ndarray]:
    """Group rows by their list, so that queries in turn scan the same memory."""
    by_list = stable_order(lists)
    return [by_list[block] for block in blocks(len(lists), _QUERY_ROWS)]


class _Groups:
    """Points, stored so that those of group k, `order[firsts[k] : firsts[k + 1]]`, are adjacent."""

    def __init__(self, points: np.ndarray, order: np.ndarray, firsts: list[int]) -> None:
        self.order, self._points, self._firsts = order.astype(np.int32), points[order], np.array(firsts, np.int64)

    def nearest(self, queries: np.ndarray, groups: Rows, count: int) -> Rows:
        """Search for each query in its own row of `groups`."""
        found, least = np.zeros((len(queries), count), np.int32), np.full((len(queries), count), np.inf, np.float32)
        _scan(queries, groups, self._points, self._firsts, found, least)
        return self.order[found], least


@kernel
def _scan(
    queries: np.ndarray, groups: Rows, points: np.ndarray, firsts: np.ndarray, found: np.ndarray, least: np.ndarray
) -> None:
    numbers, lengths = groups
    for i in range(len(queries)):
        bound = least[i, -1]
        for k in range(numbers.shape[1]):
            end = firsts[numbers[i, k] + 1] if lengths[i, k] < np.inf else 0
            for j in range(firsts[numbers[i, k]], end, 4):
                j1, j2, j3 = min(j + 1, end - 1), min(j + 2, end - 1), min(j + 3, end - 1)
                s0 = s1 = s2 = s3 = eight(0)
                for axis in range(0, points.shape[1], LANES):
                    own = load_eight(queries, (i, axis))
                    d0, d1 = own - load_eight(points, (j, axis)), own - load_eight(points, (j1, axis))
                    d2, d3 = own - load_eight(points, (j2, axis)), own - load_eight(points, (j3, axis))
                    s0, s1, s2, s3 = s0 + d0 * d0, s1 + d1 * d1, s2 + d2 * d2, s3 + d3 * d3
                sums = total(s0), total(s1), total(s2), total(s3)
                if (sums[0] < bound) | (sums[1] < bound) | (sums[2] < bound) | (sums[3] < bound):
                    for offset in range(min(4, end - j)):
                        if sums[offset] < bound:
                            insert(found, least, i, j + offset, sums[offset])
                            bound = least[i, -1]
