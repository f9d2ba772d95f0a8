"""Averaging each cell with its neighbours, which takes its own noise out of its long distances."""

from functools import partial

import numpy as np
from scipy import sparse

from ..runtime.jit import inline, kernel
from ..runtime.workers import Workers, blocks

PASSES = 2
_CELLS_FOR_FULL_MOVE = 300  # with fewer, a cell's neighbours are much of the data, and their mean says little


def average_along(affinities: sparse.csr_array, points: np.ndarray, workers: Workers) -> np.ndarray:
    """Return each cell's neighbours' mean under P, itself counted as much as the nearest."""
    edges = affinities.indptr, affinities.indices, affinities.data
    move, means = min(1.0, len(points) / _CELLS_FOR_FULL_MOVE), np.empty_like(points)
    workers.map(partial(_average_rows, points, edges, move, means), blocks(len(points)))
    return means


def _average_rows(
    points: np.ndarray, edges: tuple[np.ndarray, ...], move: float, means: np.ndarray, rows: slice
) -> None:
    _average(points, edges, move, rows.start, means[rows])


@kernel
def _average(points: np.ndarray, edges: tuple[np.ndarray, ...], move: float, first: int, means: np.ndarray) -> None:
    row_starts, _, weights = edges
    shift = np.empty(points.shape[1], points.dtype)
    for row in range(len(means)):
        i = first + row
        total = greatest = 0.0
        for edge in range(row_starts[i], row_starts[i + 1]):
            total += weights[edge]
            greatest = max(greatest, weights[edge])
        shift[:] = 0
        last, scale = row_starts[i + 1], move / (total + greatest)
        for edge in range(row_starts[i], last, 4):  # four at a time, since entering so short a loop costs the most
            (a, wa), (b, wb) = _edge(edges, edge, last, scale), _edge(edges, edge + 1, last, scale)
            (c, wc), (d, wd) = _edge(edges, edge + 2, last, scale), _edge(edges, edge + 3, last, scale)
            for axis in range(len(shift)):
                own = points[i, axis]
                shift[axis] += (
                    wa * (points[a, axis] - own)
                    + wb * (points[b, axis] - own)
                    + wc * (points[c, axis] - own)
                    + wd * (points[d, axis] - own)
                )
        for axis in range(len(shift)):
            means[row, axis] = points[i, axis] + shift[axis]


@inline
def _edge(edges: tuple[np.ndarray, ...], edge: int, last: int, scale: float) -> tuple[np.uint32, np.float32]:
    """Return a neighbour and its share, which is 0 past the end of the row."""
    at = np.uint64(min(edge, last - 1))
    return np.uint32(edges[1][at]), np.float32(scale * edges[2][at] if edge < last else 0)
