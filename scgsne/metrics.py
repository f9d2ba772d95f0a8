"""Scores of any map against the data that it was made from."""

from typing import Any

import numpy as np
from scipy.spatial.distance import pdist

from ._checks import RandomState, as_flag, as_integer, as_points, as_seed, require_cells, require_same_cells
from ._evaluation import scores
from ._fast.runtime.workers import Workers
from ._fast.sampling import sample_cells, stream

__all__ = ["distance_correlation", "neighbor_recall"]

_MAX_CORRELATION_CELLS = 10_000  # 50 million pairs to rank


def neighbor_recall(
    X: Any,
    Y: Any,
    k: int = 10,
    *,
    per_cell: bool = False,
    sample_size: int = scores.RECALL_CELLS,
    random_state: RandomState = 0,
    n_jobs: int | None = None,
) -> float | np.ndarray:
    """The share of a cell's `k` nearest neighbours in `X` that are among its `k` nearest in `Y`.

    Parameters
    ----------
    X, Y
        The data and the map, with the same cells as rows. Distances are Euclidean.
    k
        The number of neighbours. A cell that ties with the `k`-th in `X` counts as one; ties in `Y` fall at random.
    per_cell
        Return every cell's share instead of the mean. Past 20,000 cells its search is approximate.
    sample_size
        The mean is taken over at most this many cells, whose neighbours are found exactly among all cells.
    random_state
        Seeds the sample.
    n_jobs
        The number of threads, as in :func:`scgsne.tl.gsne`.

    Returns
    -------
    A number from 0 to 1, or an array of them with `per_cell`.

    Examples
    --------
    >>> import scgsne
    >>> line = [[0, 0], [1, 0], [3, 0], [7, 0]]
    >>> scgsne.metrics.neighbor_recall(line, [[0], [1], [7], [3]], k=1)
    0.5
    """
    data, embedding = _as_pair(X, Y, 2)
    k = as_integer("k", k, 1, len(data) - 1)
    seed = as_seed(random_state)
    cells = sample_cells(len(data), as_integer("sample_size", sample_size, 1), stream(seed, "recall"))
    with Workers(n_jobs) as workers:
        if as_flag("per_cell", per_cell):
            return scores.Recall(data, np.arange(len(data)), k, seed, workers).of(embedding)
        return float(scores.Recall(data, cells, k, seed, workers).of(embedding).mean())


def distance_correlation(X: Any, Y: Any, *, sample_size: int = 1000, random_state: RandomState = 0) -> float:
    """Spearman's correlation between the pairwise distances in `X` and in `Y`.

    Parameters
    ----------
    X, Y
        The data and the map, with the same cells as rows. Distances are Euclidean.
    sample_size
        At most this many cells are used, up to 10,000. With 1,000 the score moves by about 0.03 from
        sample to sample, so compare maps under one `random_state`.
    random_state
        Seeds the sample.

    Returns
    -------
    A number from −1 to 1, or NaN if all distances on one side are equal.

    Examples
    --------
    >>> import scanpy as sc, scgsne
    >>> adata = sc.datasets.pbmc68k_reduced()
    >>> round(scgsne.metrics.distance_correlation(adata.obsm["X_pca"], adata.obsm["X_umap"]), 1)
    0.3
    """
    size = as_integer("sample_size", sample_size, 3, _MAX_CORRELATION_CELLS)
    data, embedding = _as_pair(X, Y, 3)
    cells = sample_cells(len(data), size, stream(as_seed(random_state), "correlation"))
    ranks = scores.centred_ranks(pdist(data[cells]))  # one list of distances in memory at a time
    return scores.correlation_with_ranks(ranks, pdist(embedding[cells]))


def _as_pair(X: Any, Y: Any, least: int) -> tuple[np.ndarray, np.ndarray]:
    data, embedding = as_points(X, "X"), as_points(Y, "Y")
    require_same_cells(data, embedding)
    require_cells(len(data), "X", least)
    return data, embedding
