"""What maps are held to: the data's neighbours, walks along them, and small populations of similar cells."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.cluster.vq import vq
from scipy.spatial.distance import pdist

from .._core.neighbors.finding import find_neighbors
from .._core.runtime.workers import Workers
from .._core.sampling import sample_cells
from .._core.settings import Settings

_MOST_RESAMPLED_CELLS = 5000
_ROUNDS = 8
_NEIGHBORS = 14  # what sc.pp.neighbors stores


@dataclass(frozen=True)
class Populations:
    """Some cells, each with the number of its population. No number is left out.

    Their centres keep the shape of the data and lose the noise of single cells.
    """

    cells: np.ndarray
    labels: np.ndarray

    @classmethod
    def of_single_cells(cls, cells: np.ndarray) -> Self:
        return cls(cells, np.arange(len(cells)))

    @classmethod
    def by_k_means(cls, points: np.ndarray, cells: np.ndarray, count: int, rng: np.random.Generator) -> Self:
        """Make `count` populations, or fewer if the cells repeat. Hold BLAS to one thread around this call."""
        from sklearn.cluster import kmeans_plusplus

        # scikit-learn's KMeans would start threads of its own, whose number changes its result.
        centred = points[cells].astype(np.float64)
        centred -= centred.mean(axis=0)
        centred /= np.abs(centred).max() or 1
        chosen, seed = centred.astype(np.float32), int(rng.integers(2**31))
        centres = kmeans_plusplus(centred, min(count, len(cells)), random_state=seed, n_local_trials=1)[0]
        for _ in range(_ROUNDS):
            nearest = vq(chosen, centres.astype(np.float32), check_finite=False)[0]
            labels = np.unique(nearest, return_inverse=True)[1]
            centres = cls(np.arange(len(cells)), labels).means(chosen)
        return cls(cells, labels)

    @property
    def sizes(self) -> np.ndarray:
        return np.bincount(self.labels)

    def shares(self, n_cells: int) -> sparse.csr_array:
        """Return a row a population, which spreads a total of 1 evenly over its cells."""
        sizes = self.sizes
        return sparse.csr_array((1 / sizes[self.labels], (self.labels, self.cells)), (len(sizes), n_cells))

    def means(self, points: np.ndarray) -> np.ndarray:
        among_themselves = Populations(np.arange(len(self.cells)), self.labels)
        return among_themselves.shares(len(self.cells)) @ points[self.cells]

    def medians(self, points: np.ndarray) -> np.ndarray:
        """Place each population on a map. Unlike a mean, this does not fall into the gap of a torn population."""
        return pd.DataFrame(points[self.cells], dtype=np.float64).groupby(self.labels).median().to_numpy()


def random_half(n_cells: int, rng: np.random.Generator) -> np.ndarray:
    return sample_cells(n_cells, min(n_cells // 2, _MOST_RESAMPLED_CELLS), rng)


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


class Diffusion:
    """d_ij² = Σ_k (Tᵗ_ik − Tᵗ_jk)² / g_k, for the walk T on the unweighted, symmetrised graph with degrees g.

    This is the diffusion distance of Damrich, Berens & Kobak (2024).
    """

    def __init__(self, indices: np.ndarray, present: np.ndarray, steps: int) -> None:
        """`indices` has a row of neighbours a cell, of which those marked `present` count."""
        n_cells = len(indices)
        directed = sparse.csr_array(
            (np.ones(present.sum(), np.float32), (np.nonzero(present)[0], indices[present])), (n_cells, n_cells)
        )
        adjacency = directed.maximum(directed.T)
        self._degrees = np.maximum(adjacency.sum(axis=1), 1)
        self._forward = sparse.csr_array(adjacency / self._degrees)  # Tᵀ: one step of a column of probabilities
        self._steps = steps

    def distances(self, starts: sparse.csr_array) -> np.ndarray:
        """Return condensed distances between walks. Each row of `starts` is a distribution over the cells."""
        walkers = starts.T.astype(np.float32).toarray(order="C")
        for _ in range(self._steps):
            walkers = self._forward @ walkers
        walkers /= np.sqrt(self._degrees)[:, None]
        return pdist(np.ascontiguousarray(walkers.T))
