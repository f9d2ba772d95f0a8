"""How far each cell lies from its neighbours in the data, which the density term asks the map to follow."""

import numpy as np
from scipy import sparse

from ..._fast.distances import squared_pair_distances
from ..._fast.neighbors.points import Units
from ..._fast.runtime.workers import Workers, blocks
from .affinities import rows_of

_WIDEST_RANGE = 4.0  # standard deviations, so that one wild cell or a heap of copies does not outweigh the rest


def log_radii(points: np.ndarray, affinities: sparse.csr_array, workers: Workers) -> np.ndarray:
    """Return the standardised logarithm of each cell's squared radius."""
    points = Units(points).convert(points, workers)

    def mean_squares(rows: slice) -> np.ndarray:
        edges = rows_of(affinities, rows).tocoo()
        squared = squared_pair_distances(points, edges.row + rows.start, edges.col).astype(np.float64)
        sums = (np.bincount(edges.row, values, edges.shape[0]) for values in (edges.data * squared, edges.data))
        return next(sums) / np.maximum(next(sums), 1e-30)

    radii = np.concatenate(workers.map(mean_squares, blocks(len(points))))
    logarithms = np.log(np.clip(radii, 1e-300, 1e300))
    low, middle, high = np.quantile(logarithms, [0.16, 0.5, 0.84])
    targets = np.clip((logarithms - middle) / ((high - low) / 2 or 1), -_WIDEST_RANGE, _WIDEST_RANGE)
    return (targets - targets.mean()) / (targets.std() or 1)
