"""Neighbours of many cells at once, from a matrix product, which is several times quicker than Faiss's scan.

|x − y|² is taken as |x|² + |y|² − 2 x·y, which loses the digits of near pairs that lie far from the origin.
"""

import numpy as np

from ..runtime.openmp import serial_faiss
from ..runtime.workers import Workers, blocks, serial_blas
from ..sampling import stream
from .copies import part_copies
from .distances import squared_distances_to
from .lists import Lists, grouped
from .units import Units
from .widening import Rows

_PRODUCT_SIZE = 2**18  # entries, which stay in L2
_BLOCK_LISTS = 8


def search_all_pairs(points: np.ndarray, count: int, workers: Workers) -> Rows:
    """Return each cell's nearest. The product is taken in float64, which has digits to spare."""
    points = Units(points).convert(points, workers)
    shuffle, parted = stream(0, "ties").permutation(len(points)).astype(np.int32), part_copies(points)
    cells = _with_norms(parted[shuffle].astype(np.float64))
    indices, squared = np.empty((len(cells), count), np.int32), np.empty((len(cells), count), np.float32)

    def search(rows: slice) -> None:
        with serial_faiss():
            found, least = _nearest_to(rows, cells, count)
        own = shuffle[rows]
        indices[own] = shuffle[found]
        squared[own] = least if parted is points else squared_distances_to(points[own], points, indices[own])

    with serial_blas():
        workers.map(search, blocks(len(cells), _PRODUCT_SIZE // len(cells)))
    return indices, squared


def search_lists(lists: Lists, count: int, workers: Workers) -> Rows:
    """Compare the members of each list with each other, and with its visitors: the other cells that it is near.

    Cell `lists.order[k]` is cell k of the result. Its distances are rough, though taken around the list's centre.
    """
    n_cells, n_visits = len(lists.order), lists.near.shape[1] - 1
    visits, first_visits = grouped(workers.take(lists.near[:, 1:], lists.order).ravel(), len(lists.centres))
    indices, squared = np.empty((n_cells, count), np.int32), np.empty((n_cells, count), np.float32)

    def search(some: slice) -> None:
        with serial_faiss():
            for number in range(some.start, some.stop):
                members = np.arange(*lists.firsts[number : number + 2])
                if not len(members):
                    continue
                visitors = visits[first_visits[number] : first_visits[number + 1]] // n_visits
                candidates = np.concatenate([members, visitors])
                cells = _with_norms(lists.parted.take(lists.order[candidates], axis=0) - lists.centres[number])
                for rows in blocks(len(members), _PRODUCT_SIZE // len(cells)):
                    found, squared[members[rows]] = _nearest_to(rows, cells, count)
                    indices[members[rows]] = candidates[found]

    with serial_blas():
        workers.map(search, blocks(len(lists.centres), _BLOCK_LISTS))
    return indices, squared


def _with_norms(cells: np.ndarray) -> np.ndarray:
    return np.column_stack([cells, np.einsum("ij,ij->i", cells, cells), np.ones(len(cells), cells.dtype)])


def _nearest_to(rows: slice, cells: np.ndarray, count: int) -> Rows:
    """Return the other cells nearest to `cells[rows]`. A row of `cells` is x, |x|² and 1."""
    import faiss

    queries = -2 * cells[rows]
    queries[:, -2], queries[:, -1] = 1, cells[rows, -2]
    lengths = queries @ cells.T
    np.fill_diagonal(lengths[:, rows], np.inf)
    least, found = faiss.kmin(lengths, count)
    return found, np.where(found < 0, np.inf, np.maximum(least, 0))
