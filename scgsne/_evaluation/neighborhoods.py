"""The data's own neighbours, which maps are held to."""

import numpy as np
from scipy import sparse

from .._core.neighbors.finding import find_neighbors
from .._core.runtime.workers import Workers
from .._core.settings import Settings

_NEIGHBORS = 14  # what sc.pp.neighbors stores


def nearest_cells(data: np.ndarray, workers: Workers) -> np.ndarray:
    """Return a row of neighbours a cell. Where the search found too few, the cell itself fills the row."""
    found = find_neighbors(data, Settings(n_neighbors=_NEIGHBORS), workers)
    return np.where(np.isfinite(found.squared_distances), found.indices, np.arange(len(data))[:, None])


def smoothed(data: np.ndarray, nearest: np.ndarray) -> np.ndarray:
    """Replace each cell, twice, by the plain mean of itself and its neighbours in the symmetrised graph.

    This is stronger than the map's own denoising, under which a noisy ring of 100 cells is lost.
    """
    sources = np.repeat(np.arange(len(data)), nearest.shape[1])
    directed = sparse.csr_array((np.ones(nearest.size, bool), (sources, nearest.ravel())), (len(data),) * 2)
    graph = (directed + directed.T + sparse.eye_array(len(data), dtype=bool)).astype(data.dtype)
    shares = sparse.diags_array(1 / graph.sum(axis=1)) @ graph
    return shares @ (shares @ (data - data.mean(axis=0, dtype=np.float64).astype(data.dtype)))
