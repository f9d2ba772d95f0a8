"""Recall, trustworthiness and rank correlations on checked arrays."""

import math
from collections.abc import Iterator
from typing import Self

import numpy as np
from scipy.cluster.hierarchy import cophenet, single
from scipy.spatial.distance import cdist

from .._fast.neighbors.index import NeighborIndex
from .._fast.runtime.workers import Workers, blocks
from .._fast.sampling import sample_cells, stream
from .survey import MAP_DIMENSIONS, ROUNDING, Survey, nearest_on_map

RECALL_CELLS = 5000
_TRUSTED_CELLS, _RANKED_CELLS = 2000, 500
_MAX_EXACT_QUERIES = 20_000
_TIED = 1e-6  # relative, between squared distances
_BLOCK_VALUES = 2**18
_PLACE_BITS = np.uint64(2**32 - 1)


class Recall:
    """How far the data's neighbours of some cells reach, found once to judge many maps.

    A neighbour on the map counts if it is within that reach, so a tie in the data is never held against a map. Ties on
    the map are broken at random, so a map earns nothing from the order of the rows.
    """

    def __init__(
        self, data: np.ndarray, cells: np.ndarray, k: int, seed: int, workers: Workers, known: np.ndarray | None = None
    ) -> None:
        """`known` has a row of at least `k` neighbours in the data for each of `cells`, and spares their search."""
        self._data, self.cells, self._k, self._seed, self._workers = data, cells, k, seed, workers
        squared = np.sort(self._squared_distances(self.nearest(data) if known is None else known), axis=1)
        self._reach = squared[:, k - 1, None] * (1 + _TIED)

    @classmethod
    def of_survey(cls, survey: Survey, k: int, seed: int) -> Self:
        cells = sample_cells(len(survey.points), RECALL_CELLS, stream(seed, "recall"))
        return cls(survey.points, cells, k, seed, survey.workers, survey.nearest[cells])

    def of(self, embedding: np.ndarray) -> np.ndarray:
        """Return the share of neighbours that the map keeps, for each of the cells."""
        return self.kept(self.nearest(embedding))

    def at_random(self, rng: np.random.Generator) -> np.ndarray:
        """Return a row of other cells for each of the cells, as if they were its neighbours on a random map."""
        n_cells = len(self._data)
        return (self.cells[:, None] + rng.integers(1, n_cells, (len(self.cells), self._k))) % n_cells

    def kept(self, others: np.ndarray) -> np.ndarray:
        return (self._squared_distances(others) <= self._reach).mean(axis=1)

    def nearest(self, points: np.ndarray) -> np.ndarray:
        if points.shape[1] <= MAP_DIMENSIONS:
            return nearest_on_map(points, self.cells, self._k, self._seed, self._workers)
        order = stream(self._seed, "recall ties").permutation(len(points))
        index = NeighborIndex(points[order], self._workers, exact=len(self.cells) <= _MAX_EXACT_QUERIES)
        return order[index.among_itself(self._k, self._workers, np.argsort(order)[self.cells])[0]]

    def _squared_distances(self, others: np.ndarray) -> np.ndarray:
        def measure(rows: slice) -> np.ndarray:
            offsets = self._data[others[rows]] - self._data[self.cells[rows], None].astype(np.float64)
            return np.einsum("ijk,ijk->ij", offsets, offsets)

        size = _BLOCK_VALUES // (self._k * self._data.shape[1])
        return np.concatenate(self._workers.map(measure, blocks(len(others), size)))


class Trustworthiness:
    """After Venna & Kaski: 1 less twice the mean rank in the data of a cell's neighbours on a map, as a share.

    A cell's very nearest are mostly an accident of its noise, which a map earns recall by drawing. Here ranks are taken
    among denoised cells, any cell of the same kind is nearly as good as the nearest, and a stranger costs most.
    """

    def __init__(self, survey: Survey, cells: np.ndarray, seed: int) -> None:
        self._denoised, self._cells = Survey(survey.smoothed, survey.workers), cells[:_TRUSTED_CELLS]
        ranked = sample_cells(len(survey.points), _RANKED_CELLS, stream(seed, "trustworthiness"))
        self._ladders = np.sort(cdist(survey.smoothed[self._cells], survey.smoothed[ranked]), axis=1)

    def of(self, others: np.ndarray) -> np.ndarray:
        """Score the first of the cells by their rows of neighbours: about 1 on a true map, and 0 on a random one."""
        lengths = self._denoised.lengths_to(others[: len(self._cells)], self._cells) * (1 - ROUNDING)
        ranks = [ladder.searchsorted(row) for ladder, row in zip(self._ladders, lengths, strict=True)]
        excess = np.divide(ranks, self._ladders.shape[1]) - others.shape[1] / len(self._denoised.points)
        return 1 - 2 * excess.clip(0).mean(axis=1)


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
