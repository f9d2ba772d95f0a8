"""The two divergences of a finished map."""

import math

import numpy as np
from scipy import sparse

from .distances import squared_pair_distances
from .forces.repulsion import ExactRepulsion, MeshRepulsion
from .jit import kernel
from .layout import Layout
from .sampling import random_pairs
from .settings import MAX_EXACT_CELLS
from .target import Target
from .workers import Workers, blocks

_SAMPLED_PAIRS = 2**17
_BLOCK_PAIRS = 2**14


def local_normalizer(layout: Layout, workers: Workers) -> float:
    """Z = Σ w: over all pairs where that is cheap, else from a mesh."""
    exact = len(layout.positions) <= MAX_EXACT_CELLS
    repulsion = ExactRepulsion() if exact else MeshRepulsion(workers)
    workers.run(repulsion.plan(layout))
    return repulsion.normalizer


def local_cost(affinities: sparse.csr_array, positions: np.ndarray, normalizer: float, workers: Workers) -> float:
    """KL(P ‖ Q) = Σ p log(p / w) + log Z."""

    def partial(rows: slice) -> float:
        row_starts = affinities.indptr[rows.start : rows.stop + 1]
        return _sum_edges(positions[rows], positions, row_starts, affinities.indices, affinities.data)

    return sum(workers.map(partial, blocks(len(positions)))) + math.log(normalizer)


def global_cost(target: Target, positions: np.ndarray, floor: float, workers: Workers, *, exact: bool) -> float:
    """KL(P̂ ‖ Q̂), over all pairs or a fixed sample of them."""
    n_cells = len(positions)
    n_pairs = n_cells * (n_cells - 1)
    sample = (
        None if exact or n_pairs <= _SAMPLED_PAIRS else random_pairs(n_cells, _SAMPLED_PAIRS, np.random.default_rng(0))
    )

    def sums(block: slice) -> np.ndarray:
        if sample is None:
            first, other = np.divmod(np.arange(block.start, block.stop), n_cells - 1)
            second = other + (other >= first)
        else:
            first, second = sample[0][block], sample[1][block]
        p = target.pair_weights(first, second)
        q = floor + squared_pair_distances(positions, first, second)
        return np.array([p.sum(), q.sum(), (p * np.log(p / q)).sum()])

    pair_blocks = blocks(n_pairs if sample is None else _SAMPLED_PAIRS, _BLOCK_PAIRS)
    p_total, q_total, divergence = np.sum(workers.map(sums, pair_blocks), axis=0)
    return float(divergence / p_total + np.log(q_total / p_total))


@kernel
def _sum_edges(
    cells: np.ndarray, positions: np.ndarray, row_starts: np.ndarray, neighbors: np.ndarray, weights: np.ndarray
) -> float:
    total = 0.0
    for i in range(len(cells)):
        for edge in range(row_starts[i], row_starts[i + 1]):
            inverse_w = 1.0
            for axis in range(cells.shape[1]):
                inverse_w += (cells[i, axis] - positions[neighbors[edge], axis]) ** 2
            total += weights[edge] * math.log(weights[edge] * inverse_w)
    return total
