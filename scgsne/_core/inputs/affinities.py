"""P: t-SNE's perplexity-calibrated, symmetrised affinities."""

import math
from functools import partial

import numpy as np
from scipy import sparse
from sklearn.preprocessing import normalize

from ..neighbors.finding import Neighbors
from ..ordering import inverse, reordered
from ..runtime.jit import inline, kernel
from ..runtime.workers import Workers, blocks, few_blocks

_LAST_STEP = 1e-3  # Newton's method squares the error, so the result of so short a step needs no check
_NEGLIGIBLE = 1e-15  # dropped, since products of smaller weights are subnormal floats, which are slow


def joint_affinities(neighbors: Neighbors, workers: Workers, order: np.ndarray | None = None) -> sparse.csr_array:
    """Return (p_j|i + p_i|j), scaled to sum to 1. With an `order`, cell `order[k]` is row and column k."""
    conditional = _conditional(neighbors, workers) if neighbors.weights is None else normalize(neighbors.weights, "l1")
    if order is not None:  # before the sum, which has more edges and is quicker when they stay near the diagonal
        conditional = reordered(conditional, [], order, inverse(order), workers)[0]
    n_cells, row_blocks = conditional.shape[0], few_blocks(conditional.shape[0])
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


def _conditional(neighbors: Neighbors, workers: Workers) -> sparse.csr_array:
    n_cells, width = neighbors.indices.shape
    weights = np.empty((n_cells, width), np.float32)
    workers.map(
        lambda rows: calibrate(neighbors.squared_distances[rows], neighbors.perplexity, weights[rows]),
        blocks(n_cells, 2**16 // width),
    )
    row_starts = np.arange(n_cells + 1, dtype=sparse.get_index_dtype(maxval=2 * weights.size)) * width
    return sparse.csr_array((weights.ravel(), neighbors.indices.ravel(), row_starts), (n_cells, n_cells))


@kernel
def calibrate(squared_distances: np.ndarray, perplexity: float, weights: np.ndarray) -> None:
    """Fill each row with Gaussian weights that sum to 1 and have this perplexity, or the nearest possible."""
    gaps = np.empty(squared_distances.shape[1])
    for i in range(len(weights)):
        nearest = np.inf
        for j in range(len(gaps)):
            nearest = min(nearest, squared_distances[i, j])
        for j in range(len(gaps)):
            gaps[j] = squared_distances[i, j] - nearest
        precision = _fit_precision(gaps, math.log(perplexity))
        total = 0.0
        for j in range(len(gaps)):
            gaps[j] = math.exp(-precision * gaps[j]) if gaps[j] < np.inf else 0.0
            total += gaps[j]
        for j in range(len(gaps)):
            weights[i, j] = gaps[j] / total if gaps[j] > _NEGLIGIBLE * total else 0.0


@inline
def _fit_precision(gaps: np.ndarray, entropy: float) -> float:
    """Newton's method on the logarithm of the precision, kept inside a shrinking bracket."""
    count, _, variance = _moments(gaps, 0.0)
    if not variance > 0:
        return 1.0
    guess = 0.5 * math.log(2 * max(math.log(count) - entropy, 0.1) / variance)  # right for Gaussian gaps
    low, high = guess - 30, guess + 90
    for _ in range(100):
        precision = math.exp(guess)
        total, mean, variance = _moments(gaps, precision)
        excess = math.log(total) + precision * mean - entropy
        low, high = (guess, high) if excess > 0 else (low, guess)
        step = max(-3.0, min(3.0, excess / max(precision * precision * variance, 1e-12)))
        guess += step
        if abs(step) < _LAST_STEP or high - low < 1e-9:
            break
        if not low < guess < high:
            guess = (low + high) / 2
    return math.exp(guess)


@inline
def _moments(gaps: np.ndarray, precision: float) -> tuple[float, float, float]:
    """Return the sum of the weights, and the mean and variance of the gaps under them."""
    total = first = second = 0.0
    for gap in gaps:
        if gap < np.inf:
            weight = math.exp(-precision * gap) if precision else 1.0
            total += weight
            first += weight * gap
            second += weight * gap * gap
    mean = first / total
    return total, mean, second / total - mean * mean


def strongest_among(affinities: sparse.csr_array, is_drawn: np.ndarray, workers: Workers) -> np.ndarray:
    """Return each cell's drawn neighbour of the highest affinity, or the cell itself if it is drawn or has none."""
    edges = affinities.indptr, affinities.indices, affinities.data
    return np.concatenate(
        workers.map(lambda rows: _strongest(edges, is_drawn, rows.start, rows.stop), blocks(len(is_drawn)))
    )


@kernel
def _strongest(edges: tuple[np.ndarray, ...], is_drawn: np.ndarray, first: int, last: int) -> np.ndarray:
    row_starts, neighbors, weights = edges
    nearest = np.arange(first, last)
    for i in range(first, last):
        highest = np.inf if is_drawn[i] else 0.0
        for edge in range(row_starts[i], row_starts[i + 1]):
            if is_drawn[neighbors[edge]] and weights[edge] > highest:
                nearest[i - first], highest = neighbors[edge], weights[edge]
    return nearest
