"""Recall and rank correlations on checked arrays."""

import math
from collections.abc import Iterator

import numpy as np
from scipy.cluster.hierarchy import cophenet, single
from scipy.spatial import KDTree

from .._core.neighbors.index import NeighborIndex
from .._core.runtime.workers import Workers, blocks
from .._core.sampling import stream

RECALL_CELLS = 5000
_MAX_EXACT_QUERIES = 20_000
_TIED = 1e-6  # relative, between squared distances
_BLOCK_VALUES = 2**18
_PLACE_BITS = np.uint64(2**32 - 1)
_PARTING = 1e-11  # of a cell's distance from the middle of the map: under float32's precision, and over float64's


def nearest_on_map(embedding: np.ndarray, cells: np.ndarray, count: int, seed: int, workers: Workers) -> np.ndarray:
    """Return a row of neighbours for each of `cells`, without the cell itself.

    Every cell is first moved a little at random. That breaks ties, and parts copies, which make a tree quadratic.
    """
    points = embedding - np.median(embedding, axis=0).astype(np.float64)
    points /= np.abs(points).max() or 1
    reach = np.abs(points).max(axis=1, keepdims=True)
    reach += reach.min(where=reach > 0, initial=1)
    points += _PARTING * reach * stream(seed, "map ties").standard_normal(points.shape)
    tree, others = KDTree(points), range(2, count + 2)
    return np.concatenate(workers.map(lambda rows: tree.query(points[cells[rows]], others)[1], blocks(len(cells))))


class Recall:
    """How far the data's neighbours of some cells reach, found once to judge many maps.

    A neighbour on the map counts if it is within that reach, so a tie in the data is never held against a map. Ties on
    the map are broken at random, so a map earns nothing from the order of the rows.
    """

    def __init__(self, data: np.ndarray, cells: np.ndarray, k: int, seed: int, workers: Workers) -> None:
        self._data, self._cells, self._k, self._seed, self._workers = data, cells, k, seed, workers
        self._reach = self._squared_distances(self._nearest(data)).max(axis=1, keepdims=True) * (1 + _TIED)

    def of(self, embedding: np.ndarray) -> np.ndarray:
        """Return the share of neighbours that the map keeps, for each of the cells."""
        return (self._squared_distances(self._nearest(embedding)) <= self._reach).mean(axis=1)

    def _nearest(self, points: np.ndarray) -> np.ndarray:
        if points.shape[1] <= 3:
            return nearest_on_map(points, self._cells, self._k, self._seed, self._workers)
        order = stream(self._seed, "recall ties").permutation(len(points))
        index = NeighborIndex(points[order], self._workers, exact=len(self._cells) <= _MAX_EXACT_QUERIES)
        return order[index.among_itself(self._k, self._workers, np.argsort(order)[self._cells])[0]]

    def _squared_distances(self, others: np.ndarray) -> np.ndarray:
        def measure(rows: slice) -> np.ndarray:
            offsets = self._data[others[rows]] - self._data[self._cells[rows], None].astype(np.float64)
            return np.einsum("ijk,ijk->ij", offsets, offsets)

        size = _BLOCK_VALUES // (self._k * self._data.shape[1])
        return np.concatenate(self._workers.map(measure, blocks(len(others), size)))


def rank_correlation(first: np.ndarray, second: np.ndarray) -> float:
    """Spearman's correlation of two lists of distances."""
    return correlation_with_ranks(centred_ranks(first.astype(np.float64)), second.astype(np.float64))


def merge_correlation(first: np.ndarray, second: np.ndarray) -> float:
    """The same for the distances at which pairs join one connected piece, which is H0 with the points paired."""
    return rank_correlation(cophenet(single(first)), cophenet(single(second)))


def centred_ranks(distances: np.ndarray) -> np.ndarray:
    """Return twice each rank, less the mean. `distances`, a float64 array, is used up."""
    ranks = np.empty(len(distances), np.int32)
    for places, values in _ranked_blocks(distances):
        ranks[places] = values
    return ranks


def correlation_with_ranks(ranks: np.ndarray, distances: np.ndarray) -> float:
    """Correlate `centred_ranks` with the ranks of other distances, which are used up."""
    products = np.zeros((2, 2))
    for places, values in _ranked_blocks(distances):
        pair = np.array([ranks[places], values], np.float64)
        products += np.einsum("ik,jk->ij", pair, pair)
    scale = math.sqrt(products[0, 0] * products[1, 1])
    return float(products[0, 1] / scale) if scale else math.nan


def _ranked_blocks(distances: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Yield places in the list and their centred ranks. Distances that are equal as float32 share a rank.

    Each distance is overwritten by its float32 bits and its place, so that one sort in place ranks 50 million.
    """
    keys, parts = distances.view(np.uint64), blocks(len(distances), _BLOCK_VALUES)
    exponent = np.frexp(distances.max())[1]
    for part in parts:
        bits = np.ldexp(distances[part], -exponent).astype(np.float32).view(np.uint32)
        keys[part] = bits.astype(np.uint64) << np.uint64(32) | np.arange(part.start, part.stop, dtype=np.uint64)
    keys.sort()
    for part in parts:
        below = keys.searchsorted(keys[part] & ~_PLACE_BITS)
        up_to = keys.searchsorted(keys[part] | _PLACE_BITS, "right")
        yield (keys[part] & _PLACE_BITS).astype(np.intp), below + up_to - len(keys)
