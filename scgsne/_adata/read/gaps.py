"""Whether a stored graph holds the cells' nearest neighbours, judged by an exact search for a sample of them."""

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components
from sklearn.metrics import pairwise_distances

from ..._fast.distances import ANGULAR_METRICS
from ..._fast.runtime.workers import serial_blas
from ..._fast.sampling import sample_cells, stream
from ..._method.inputs.neighbors import DEFAULT_NEIGHBORS
from .catalog import Representation
from .graph import Edges

_SAMPLED_CELLS, _SAMPLED_PARTS, _CELLS_PER_PART = 100, 25, 6
_FEWEST_TARGETS, _MOST_VALUES = 20_000, 10**7
_MANY_CELLS, _EDGES_OF_MANY = 50_000, 4  # following all edges of a million cells would take seconds
_CUT_OFF = 0.1  # of a part's true neighbours. An approximate search misses some, but within the part.
STRAIGHT_METRICS = ("euclidean", "sqeuclidean", *ANGULAR_METRICS, "angular")  # they rank pairs as `read` does


def find_gaps(representation: Representation, edges: Edges, metric: str) -> tuple[float, float]:
    """Return the share of true neighbours that the graph lacks, and of cells in parts that no edge joins to theirs."""
    indices, is_edge = edges.indices[:, :DEFAULT_NEIGHBORS], np.isfinite(edges.lengths[:, :DEFAULT_NEIGHBORS])
    n_cells, width = indices.shape
    part = _connected_parts(indices, is_edge)
    sizes, rng = np.bincount(part), stream(0, "gaps")
    largest = np.argsort(-sizes, kind="stable")[: _SAMPLED_PARTS if len(sizes) > 1 else 0]
    anywhere = sample_cells(n_cells, _SAMPLED_CELLS, rng)
    cells = np.concatenate([anywhere, *(rng.permutation(np.flatnonzero(part == p))[:_CELLS_PER_PART] for p in largest)])
    listed = [indices[cell][is_edge[cell]] for cell in cells]
    nearest, is_missed = _missed(representation, cells, listed, width, metric)
    outside = (is_missed & (part[nearest] != part[cells, None])).mean(axis=1)
    cut_off = sum(sizes[p] for p in largest if outside[part[cells] == p].mean() >= _CUT_OFF)
    return float(is_missed[: len(anywhere)].mean()), float(cut_off / n_cells)


def _connected_parts(indices: np.ndarray, is_edge: np.ndarray) -> np.ndarray:
    n_cells = len(indices)
    some = np.s_[:, : _EDGES_OF_MANY if n_cells > _MANY_CELLS else None]
    ends = np.where(is_edge[some], indices[some], np.arange(n_cells, dtype=indices.dtype)[:, None])
    starts = np.arange(n_cells + 1, dtype=sparse.get_index_dtype(maxval=ends.size)) * ends.shape[1]
    return connected_components(sparse.csr_array((np.ones(ends.size), ends.ravel(), starts), (n_cells, n_cells)))[1]


def missed_by_weights(representation: Representation, weights: sparse.csr_array, metric: str) -> float:
    """Return the share of true neighbours that have no weight."""
    cells = sample_cells(weights.shape[0], _SAMPLED_CELLS, stream(0, "gaps"))
    listed = [weights[[cell]].indices for cell in cells]
    # A symmetric graph adds to a cell's own neighbours those that count it as theirs.
    own = int(np.clip(np.quantile([len(row) for row in listed], 0.05), 1, DEFAULT_NEIGHBORS))
    return float(_missed(representation, cells, listed, own, metric)[1].mean())


def _missed(
    representation: Representation, cells: np.ndarray, listed: list[np.ndarray], count: int, metric: str
) -> tuple[np.ndarray, np.ndarray]:
    """Return each cell's nearest, and which are not listed though they are nearer than `count` that are.

    Of many cells, only a share is searched, for as much fewer neighbours.
    """
    n_cells = representation.matrix.shape[0]
    n_targets = min(max(_FEWEST_TARGETS, n_cells // DEFAULT_NEIGHBORS), _MOST_VALUES // representation.n_columns + 2)
    targets = np.sort(sample_cells(n_cells, n_targets, stream(0, "gap targets")))
    rows = np.unique(np.concatenate([targets, cells, *listed]))
    points = representation.read(rows).astype(np.float64)
    points -= points.mean(axis=0) if metric == "euclidean" else 0  # a matrix product loses digits far from the origin
    own, metric = rows.searchsorted(cells), "euclidean" if metric in STRAIGHT_METRICS else metric
    with serial_blas():
        lengths = pairwise_distances(points[own], points, metric)
    lengths[lengths < 1e-6 * lengths.max()] = 0  # copies, but for rounding
    lengths[np.arange(len(cells)), own] = np.inf
    n_nearest, places = max(1, count * len(targets) // n_cells), rows.searchsorted(targets)
    found = places[np.argpartition(lengths[:, places], n_nearest - 1, axis=1)[:, :n_nearest]]
    reaches = [np.sort(lengths[i, rows.searchsorted(row)])[:count].max(initial=0) for i, row in enumerate(listed)]
    is_nearer = np.take_along_axis(lengths, found, axis=1) < 0.99 * np.c_[reaches]  # and not a tie
    return rows[found], is_nearer & ~np.array(list(map(np.isin, rows[found], listed)))
