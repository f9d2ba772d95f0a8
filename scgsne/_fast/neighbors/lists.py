"""Cells grouped by k-means into short lists, so that a search need only look at a few lists for each cell."""

import numpy as np
from scipy import sparse

from ... import _regimes as regimes
from ..ordering import stable_order
from ..runtime.workers import Workers, blocks, serial_blas
from ..sampling import stream
from .points import Units, part_copies
from .products import PRODUCT_SIZE, nearest_of, with_norms

_CELLS_PER_LIST = 128  # whatever the number of cells, so a search is linear in it
_PROBED_LISTS = 12  # finds 98% of the true neighbours in PBMC data
_TRAINING_ROUNDS, _TRAINING_CELLS_PER_LIST = 2, 16
_CENTRES_PER_HUB, _CENTRES_AROUND_A_HUB = 16, 192


class Lists:
    def __init__(self, points: np.ndarray, n_near: int, workers: Workers, *, single: bool = False) -> None:
        """Find for each cell the `n_near` lists with the nearest centres. It is a member of the first."""
        n_lists = 1 if single or len(points) <= regimes.EXACT_SEARCH_CELLS else len(points) // _CELLS_PER_LIST
        self.units = Units(points)
        self.points = self.units.convert(points, workers)
        self.parted = part_copies(self.points, workers)
        # Ties go to the cell that a search meets first, which must not be the one in the lowest row.
        shuffle = stream(0, "ties").permutation(len(points)).astype(np.int32)
        sample = workers.take(self.parted, shuffle[: n_lists * _TRAINING_CELLS_PER_LIST])
        centres = _train_centres(sample, n_lists, workers)
        # Lists that are searched in turn then share most of their visitors, which stay in the cache.
        self.centres = centres[stable_order(nearest_centres(centres[::_CENTRES_PER_HUB], centres, workers)[:, 0])]
        self.near = nearest_centres(self.centres, self.parted, workers, min(n_near, len(self.centres)))
        # The members of list k are `order[firsts[k] : firsts[k + 1]]`.
        by_list, self.firsts = grouped(self.near[shuffle, 0], len(self.centres))
        self.order = shuffle[by_list]


def lists_to_probe(n_neighbors: int) -> int:
    return max(_PROBED_LISTS, 32 * n_neighbors // _CELLS_PER_LIST)


def grouped(keys: np.ndarray, n_keys: int) -> tuple[np.ndarray, list[int]]:
    """Return the order that sorts `keys`, and where in it each key begins."""
    return stable_order(keys), [0, *np.cumsum(np.bincount(keys, minlength=n_keys)).tolist()]


def _train_centres(sample: np.ndarray, count: int, workers: Workers) -> np.ndarray:
    """Run k-means, dropping copies and empty lists."""
    centres = np.unique(sample[:count], axis=0)
    for _ in range(_TRAINING_ROUNDS):
        nearest = nearest_centres(centres, sample, workers)[:, 0]
        _, lists, sizes = np.unique(nearest, return_inverse=True, return_counts=True)
        shares = sparse.csc_array((1 / sizes[lists], lists, np.arange(len(sample) + 1)), dtype=np.float32)
        centres = shares @ sample
    return centres


def nearest_centres(centres: np.ndarray, points: np.ndarray, workers: Workers, count: int = 1) -> np.ndarray:
    """Of many centres, a few serve as hubs, and a point is compared only with the centres around its nearest hub."""
    n_around = max(_CENTRES_AROUND_A_HUB, 4 * count)
    if len(centres) <= 2 * n_around:
        hubs, hub_of, n_around = centres[:1], np.zeros(len(points), np.int32), len(centres)
    else:
        hubs = centres[::_CENTRES_PER_HUB]
        hub_of = nearest_centres(hubs, points, workers)[:, 0]
    by_hub, firsts = grouped(hub_of, len(hubs))
    targets, nearest = with_norms(centres), np.empty((len(points), count), np.int32)

    def assign(hub: int) -> None:
        around = nearest_of(with_norms(hubs[hub, None]), targets, n_around)[0][0]
        # Single precision is enough around a hub, but not for cells that may lie far from the only one.
        origin, dtype = hubs[hub], np.float32 if len(hubs) > 1 else np.float64
        members, candidates = by_hub[firsts[hub] : firsts[hub + 1]], with_norms(centres[around], dtype, origin)

        def assign_some(some: slice) -> None:
            cells = with_norms(points.take(members[some], axis=0), dtype, origin)
            nearest[members[some]] = around[nearest_of(cells, candidates, count)[0]]

        workers.map(assign_some, blocks(len(members), PRODUCT_SIZE // (2 * n_around)))

    with serial_blas():
        workers.map(assign, range(len(hubs)))
    return nearest
