"""P: t-SNE's perplexity-calibrated, symmetrised affinities, and what is read along their edges."""

import math
from functools import partial

import numpy as np
from scipy import sparse
from sklearn.preprocessing import normalize

from ... import _regimes as regimes
from ..._fast.ordering import reordered
from ..._fast.runtime.jit import kernel
from ..._fast.runtime.workers import BLOCK_ROWS, Workers, blocks
from ..._fast.sampling import stream
from .neighbors import Neighbors

_LAST_STEP = 1e-3  # Newton's method squares the error, so the result of so short a step needs no check
_MOST_LOG_PRECISION, _MOST_EXPONENT = 80.0, np.float32(60)  # keep float32 from overflow and from subnormals
LEVELS = 255  # an edge's overlap is kept in one byte
_JOINED_CELLS = 2**16
_EVENING = np.float32(1 / 3)  # at 0.5 a map has fewer specks still, but is less pure
_THINNED_EDGES = 16  # a cell, on average and at most. Fewer leave more cells with none, as dust
_NEGLIGIBLE = 1e-15  # dropped, since products of smaller weights are subnormal floats, which are slow

Edges = tuple[np.ndarray, np.ndarray, np.ndarray]  # where each row starts, the neighbours, and their weights


def joint_affinities(neighbors: Neighbors, workers: Workers, order: np.ndarray | None = None) -> sparse.csr_array:
    """Return (p_j|i + p_i|j), scaled to sum to 1. With an `order`, cell `order[k]` is row and column k."""
    conditional = _conditional(neighbors, workers) if neighbors.weights is None else normalize(neighbors.weights, "l1")
    if order is not None:  # before the sum, which has more edges and is quicker when they stay near the diagonal
        conditional = reordered(conditional, order, workers)
    n_cells = conditional.shape[0]
    # Each block scans all edges, so there are as few as the threads and the memory allow. The cuts change no sum.
    n_blocks = min(16, workers.count * (1 + n_cells // (workers.count * _JOINED_CELLS)))
    row_blocks = blocks(n_cells, max(BLOCK_ROWS, n_cells // n_blocks + 1))
    total = np.float32(2 * conditional.data.sum(dtype=np.float64))
    # Room for the most edges that there can be. What is never written takes no memory.
    index_type = sparse.get_index_dtype(maxval=2 * conditional.nnz)
    weights, columns = np.empty(2 * conditional.nnz, conditional.dtype), np.empty(2 * conditional.nnz, index_type)
    row_starts = np.zeros(n_cells + 1, index_type)

    def copy(rows: slice, part: sparse.csr_array) -> None:
        edges = slice(row_starts[rows.start], row_starts[rows.stop])
        np.divide(part.data, total, out=weights[edges])
        columns[edges] = part.indices

    # A few blocks at a time, since the allocator does not give back what all of them would take.
    for first in range(0, len(row_blocks), workers.count):
        some = row_blocks[first : first + workers.count]
        parts = list(zip(some, workers.map(partial(_joint_rows, conditional), some), strict=True))
        for rows, part in parts:
            row_starts[rows.start + 1 : rows.stop + 1] = row_starts[rows.start] + part.indptr[1:]
        workers.run([partial(copy, *pair) for pair in parts])
    return sparse.csr_array((weights[: row_starts[-1]], columns[: row_starts[-1]], row_starts), conditional.shape)


def _joint_rows(conditional: sparse.csr_array, rows: slice) -> sparse.csr_array:
    forward, back = conditional[rows], conditional[:, rows].T.tocsr()
    for side in (forward, back):
        side.eliminate_zeros()
        side.sort_indices()
    return sparse.csr_array(forward + back)


def evened(affinities: sparse.csr_array, workers: Workers) -> sparse.csr_array:
    """Divide p_ij by the cube root of both cells' sums, and scale all to sum to 1 again.

    A cell that is nobody's neighbour has half the usual pull and the same repulsion, and would be shed as dust.
    """
    factors = np.maximum(affinities @ np.ones(affinities.shape[0], np.float32), _NEGLIGIBLE) ** -_EVENING
    factors /= np.sum(factors * (affinities @ factors), dtype=np.float64) ** 0.5
    weights, starts = np.empty_like(affinities.data), affinities.indptr

    def fill(rows: slice) -> None:
        edges = rows_of(affinities, rows)
        both = np.repeat(factors[rows], np.diff(edges.indptr)) * factors.take(edges.indices)
        np.multiply(edges.data, both, out=weights[starts[rows.start] : starts[rows.stop]])

    workers.map(fill, blocks(len(factors)))
    return sparse.csr_array((weights, affinities.indices, starts), affinities.shape)


def thinned(affinities: sparse.csr_array) -> tuple[sparse.csr_array, np.ndarray]:
    """Return a sample of the edges whose expected weights are those of all, and which entries it holds.

    An edge that is lighter than a bound is kept with a chance of its weight over that, and raised to it.
    """
    n_cells = affinities.shape[0]
    bound = np.float32(1 / (_THINNED_EDGES * n_cells))
    # The product of two random odd numbers wraps around into a lot that both ways of an edge share.
    numbers = stream(0, "edges").integers(2**32, size=n_cells, dtype=np.uint32) | np.uint32(1)
    lots = np.repeat(numbers, np.diff(affinities.indptr)) * numbers.take(affinities.indices)
    kept = np.flatnonzero(lots.astype(np.float32) * (bound / 2**32) < affinities.data)
    starts = kept.searchsorted(affinities.indptr).astype(affinities.indptr.dtype)
    edges = np.maximum(affinities.data[kept], bound), affinities.indices[kept], starts
    return sparse.csr_array(edges, affinities.shape), kept


def _conditional(neighbors: Neighbors, workers: Workers) -> sparse.csr_array:
    n_cells, width = neighbors.indices.shape
    weights = np.empty((n_cells, width), np.float32)
    workers.map(
        lambda rows: calibrate(neighbors.squared_distances[rows], neighbors.perplexity, weights[rows]),
        blocks(n_cells, 2**17 // width),
    )
    row_starts = np.arange(n_cells + 1, dtype=sparse.get_index_dtype(maxval=2 * weights.size)) * width
    return sparse.csr_array((weights.ravel(), neighbors.indices.ravel(), row_starts), (n_cells, n_cells))


def calibrate(squared_distances: np.ndarray, perplexity: float, weights: np.ndarray) -> None:
    """Fill each row with Gaussian weights that sum to 1 and have this perplexity, or the nearest possible."""
    is_edge = squared_distances < np.inf
    gaps = np.where(is_edge, squared_distances, np.float32(0))
    gaps -= np.where(is_edge, squared_distances.min(axis=1, keepdims=True), np.float32(0))
    gaps /= np.maximum(gaps.max(axis=1, keepdims=True), np.finfo(np.float32).tiny)
    found = _gaussian(gaps, is_edge, _fit_precision(gaps, is_edge, math.log(perplexity)))
    found /= np.maximum(found.sum(axis=1, keepdims=True), 1)
    np.multiply(found, found > _NEGLIGIBLE, out=weights)


def _fit_precision(gaps: np.ndarray, is_edge: np.ndarray, entropy: float) -> np.ndarray:
    """Newton's method on the logarithm of each row's precision, kept inside a shrinking bracket."""
    count, _, variance = _moments(gaps, is_edge.astype(np.float32))
    guesses = 0.5 * np.log(2 * np.maximum(np.log(count) - entropy, 0.1) / np.maximum(variance, 1e-30))  # if Gaussian
    guesses[np.log(count) <= entropy] = -np.inf  # too few neighbours, which then weigh alike
    rows = np.flatnonzero((variance > 0) & (guesses > -np.inf))
    guess, low, high = guesses[rows], guesses[rows] - 30, np.full(len(rows), _MOST_LOG_PRECISION)
    for _ in range(100):
        scaled = gaps[rows] * np.exp(guess).astype(np.float32)[:, None]
        np.minimum(scaled, _MOST_EXPONENT, out=scaled)
        total, mean, variance = _moments(scaled, np.exp(-scaled) * is_edge[rows])
        excess = np.log(total) + mean - entropy
        low, high = np.where(excess > 0, guess, low), np.where(excess > 0, high, guess)
        step = np.clip(excess / np.maximum(variance, 1e-12), -3, 3)
        guesses[rows] = guess = np.minimum(guess + step, _MOST_LOG_PRECISION)
        goes_on = (np.abs(step) >= _LAST_STEP) & (high - low >= 1e-6)
        guess = np.where((low < guess) & (guess < high), guess, (low + high) / 2)
        if not len(rows := rows[goes_on]):
            break
        guess, low, high = guess[goes_on], low[goes_on], high[goes_on]
    return np.exp(guesses).astype(np.float32)


def _gaussian(gaps: np.ndarray, is_edge: np.ndarray, precisions: np.ndarray) -> np.ndarray:
    return np.exp(-np.minimum(gaps * precisions[:, None], _MOST_EXPONENT)) * is_edge


def _moments(gaps: np.ndarray, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return each row's sum of weights, at least 1, and the mean and variance of its gaps under them."""
    total, weighted = np.maximum(np.einsum("ij->i", weights), 1).astype(np.float64), weights * gaps
    mean = np.einsum("ij->i", weighted) / total
    return total, mean, np.einsum("ij,ij->i", weighted, gaps) / total - mean * mean


def strongest_among(affinities: sparse.csr_array, is_drawn: np.ndarray, workers: Workers) -> np.ndarray:
    """Return each cell's drawn neighbour of the highest affinity, or the cell itself if it is drawn or has none."""
    strongest = np.arange(len(is_drawn))

    def fill(rows: slice) -> None:
        edges = rows_of(affinities, rows)
        weights, sizes = edges.data * is_drawn[edges.indices], np.diff(edges.indptr)
        chosen = np.flatnonzero((weights == np.repeat(_row_maxima(weights, edges.indptr), sizes)) & (weights > 0))
        strongest[rows][edges.indptr.searchsorted(chosen, "right") - 1] = edges.indices[chosen]

    workers.map(fill, blocks(len(is_drawn)))
    return np.where(is_drawn, np.arange(len(is_drawn)), strongest)


def average_along(affinities: sparse.csr_array, points: np.ndarray, workers: Workers) -> np.ndarray:
    """Return each cell's neighbours' mean under P, itself counted as much as the nearest."""
    move, means = min(1.0, len(points) / regimes.FEW_CELLS), np.zeros(points.shape, points.dtype)
    arrays = affinities.indptr, affinities.indices, affinities.data, np.ascontiguousarray(points), means
    workers.map(lambda rows: _average(*arrays, move, rows.start, rows.stop), blocks(len(points)))
    return means


@kernel
def _average(
    row_starts: np.ndarray,
    neighbors: np.ndarray,
    weights: np.ndarray,
    points: np.ndarray,
    means: np.ndarray,
    move: float,
    first: int,
    stop: int,
) -> None:
    """Offsets from the cell are summed, since the rounding of the weights would scale a large common offset."""
    for i in range(first, stop):
        total, strongest = 0.0, 1e-300
        for edge in range(row_starts[i], row_starts[i + 1]):
            j, weight = np.uint32(neighbors[edge]), weights[edge]
            total, strongest = total + weight, weight if weight > strongest else strongest
            for k in range(points.shape[1]):
                means[i, k] += weight * (points[j, k] - points[i, k])
        for k in range(points.shape[1]):
            means[i, k] = points[i, k] + means[i, k] * (move / (total + strongest))


def overlaps_of(affinities: sparse.csr_array, workers: Workers) -> np.ndarray:
    """Return the level of J = |N_i ∩ N_j| / √(|N_i| |N_j|) for each edge of P, which holds each in both directions."""
    overlaps, edges = np.empty(affinities.nnz, np.uint8), edges_of(affinities)[:2]
    workers.map(
        lambda rows: _fill_overlaps(*edges, rows.start, rows.stop, np.zeros(len(edges[0]), np.uint8), overlaps),
        blocks(affinities.shape[0]),
    )
    return overlaps


@kernel
def _fill_overlaps(
    row_starts: np.ndarray, neighbors: np.ndarray, first: int, last: int, marks: np.ndarray, overlaps: np.ndarray
) -> None:
    for i in range(first, last):
        start, stop = row_starts[i], row_starts[i + 1]
        for edge in range(start, stop):
            marks[neighbors[edge]] = 1
        for edge in range(start, stop):
            other_start, other_stop = row_starts[neighbors[edge]], row_starts[neighbors[edge] + 1]
            size, other_size = stop - start, other_stop - other_start
            if other_size > size or (other_size == size and neighbors[edge] > i):
                continue  # the cell with the longer row scans the shorter one, and writes both ways of the edge
            common, back = 0, edge
            for other in range(other_start, other_stop):
                common += marks[neighbors[other]]
                back = other if neighbors[other] == i else back
            overlaps[edge] = overlaps[back] = LEVELS * common / math.sqrt(size * other_size) + 0.5
        for edge in range(start, stop):
            marks[neighbors[edge]] = 0


def edges_of(affinities: sparse.csr_array) -> Edges:
    """Unsigned indices spare a kernel the test for negative ones."""
    neighbors = affinities.indices.astype(np.int32, copy=False).view(np.uint32)
    return affinities.indptr.astype(np.uint64), neighbors, affinities.data


def rows_of(matrix: sparse.csr_array, rows: slice) -> sparse.csr_array:
    """Return `matrix[rows]`, which SciPy would sift entry by entry."""
    starts = matrix.indptr[rows.start : rows.stop + 1]
    entries = slice(starts[0], starts[-1])
    return sparse.csr_array(
        (matrix.data[entries], matrix.indices[entries], starts - starts[0]), (len(starts) - 1, matrix.shape[1])
    )


def _row_maxima(weights: np.ndarray, row_starts: np.ndarray) -> np.ndarray:
    return np.where(np.diff(row_starts) > 0, np.maximum.reduceat(np.append(weights, np.float32(0)), row_starts[:-1]), 0)
