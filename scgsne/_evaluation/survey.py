"""What maps are held to: the data's neighbours, walks along them, and small populations of similar cells."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.cluster.vq import vq
from scipy.sparse.csgraph import connected_components
from scipy.spatial import KDTree
from scipy.spatial.distance import pdist

from .._fast.neighbors.search import FOR_A_CHECK, THOROUGH, nearest_cells
from .._fast.runtime.workers import Workers, blocks, serial_blas
from .._fast.sampling import sample_cells, stream

_MOST_RESAMPLED_CELLS = 5000
_ROUNDS = 8
_NEIGHBORS = 14  # what sc.pp.neighbors stores
_CLUSTERS, _LEAST_CELLS_EACH = 15, 50
_FEW_CELLS = 30_000  # whose search takes about a second
_FEW_COPIES = 0.01
_VOTES, _LEAST_COMMUNITY = 6, 10
MAP_DIMENSIONS = 3  # at most
ROUNDING = 1e-5  # of a distance; what float32 loses when a map is turned and moved
_PARTING = 1e-13  # of a cell's coordinates: a few hundred steps of float64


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
    def of_halves(
        cls, points: np.ndarray, count: int, n_samples: int, seed: int, workers: Workers
    ) -> list["Populations"]:
        def draw(number: int) -> Populations:
            rng = stream(seed, f"populations {number}")
            half = sample_cells(len(points), min(len(points) // 2, _MOST_RESAMPLED_CELLS), rng)
            return cls.by_k_means(points, half, count, rng)

        with serial_blas():
            return workers.map(draw, range(n_samples))

    @classmethod
    def by_k_means(cls, points: np.ndarray, cells: np.ndarray, count: int, rng: np.random.Generator) -> Self:
        """Make `count` populations, or fewer if the cells repeat. Hold BLAS to one thread around this call."""
        # scikit-learn's KMeans would start threads of its own, whose number changes its result.
        centred = points[cells].astype(np.float64)
        centred -= centred.mean(axis=0)
        centred /= np.abs(centred).max() or 1
        chosen, centres = centred.astype(np.float32), _spread_out(centred, min(count, len(cells)), rng)
        for _ in range(_ROUNDS):
            nearest = vq(chosen, centres.astype(np.float32), check_finite=False)[0]
            labels = (np.cumsum(np.bincount(nearest) > 0) - 1)[nearest]
            centres = cls(cells, labels)._averaging() @ chosen
        return cls(cells, labels)

    @property
    def sizes(self) -> np.ndarray:
        return np.bincount(self.labels)

    def shares(self, n_cells: int) -> sparse.csr_array:
        """Return a row a population, which spreads a total of 1 evenly over its cells."""
        sizes = self.sizes
        return sparse.csr_array((1 / sizes[self.labels], (self.labels, self.cells)), (len(sizes), n_cells))

    def means(self, points: np.ndarray) -> np.ndarray:
        return self._averaging() @ points[self.cells]

    def _averaging(self) -> sparse.csc_array:
        return sparse.csc_array((1 / self.sizes[self.labels], self.labels, np.arange(len(self.labels) + 1)))

    def medians(self, points: np.ndarray) -> np.ndarray:
        """Place each population on a map. Unlike a mean, this does not fall into the gap of a torn population."""
        return pd.DataFrame(points[self.cells], dtype=np.float64).groupby(self.labels).median().to_numpy()


def _spread_out(points: np.ndarray, count: int, rng: np.random.Generator) -> np.ndarray:
    """Draw the first centres as k-means++ does. scikit-learn's function for it took a tenth of a comparison."""
    norms, squared = np.einsum("ij,ij->i", points, points), np.full(len(points), np.inf)
    centres = [rng.integers(len(points))]
    for share in rng.random(count - 1):
        np.minimum(squared, np.abs(points @ (-2 * points[centres[-1]]) + norms + norms[centres[-1]]), out=squared)
        totals = squared.cumsum()
        centres.append(totals.searchsorted(share * totals[-1]))
    return points[centres]


class Survey:
    """What the checks need to know of some points, the data's or a map's. Each part is computed once, when first used.

    Keep one for the data while `workers` run, and hand it to the checks of all their maps.
    """

    def __init__(self, points: np.ndarray, workers: Workers, *, is_draft: bool = False) -> None:
        self.points, self.workers, self._is_draft = points, workers, is_draft
        self._populations: dict[tuple[int, int, int], list[Populations]] = {}
        self._clusters: dict[int, pd.Categorical] = {}

    @classmethod
    def quick(cls, points: np.ndarray, workers: Workers, stored: np.ndarray | None = None) -> Self:
        """For checks that count edges, and do not miss a few. On many cells, `stored` neighbours or a draft serve."""
        is_draft = len(points) > _FEW_CELLS and points.shape[1] > MAP_DIMENSIONS
        survey = cls(points, workers, is_draft=is_draft)
        if is_draft and stored is not None and stored.shape[1] >= _NEIGHBORS:
            survey.nearest = stored[:, :_NEIGHBORS]
        return survey

    @cached_property
    def nearest(self) -> np.ndarray:
        """A row of neighbours a cell. Where the search found too few, the cell itself fills the row."""
        cells, count = np.arange(len(self.points), dtype=np.int32), min(_NEIGHBORS, len(self.points) - 1)
        if self.points.shape[1] <= MAP_DIMENSIONS:
            return nearest_on_map(self.points, cells, count, 0, self.workers)
        indices, squared = nearest_cells(self.points, count, self.workers, FOR_A_CHECK if self._is_draft else THOROUGH)
        return np.where(np.isfinite(squared), indices, cells[:, None])

    @cached_property
    def nearest_in_half(self) -> np.ndarray:
        """The same among a random half of the cells. Each other cell fills its own row."""
        half = sample_cells(n_cells := len(self.points), n_cells // 2, stream(0, "half"))
        found = Survey(self.points[half], self.workers).nearest
        nearest = np.repeat(np.arange(n_cells, dtype=np.int32)[:, None], found.shape[1], axis=1)
        nearest[half] = half[found]
        return nearest

    @cached_property
    def lengths(self) -> np.ndarray:
        """The distances to `nearest`."""
        return self.lengths_to(self.nearest)

    def lengths_to(self, others: np.ndarray, cells: np.ndarray | None = None) -> np.ndarray:
        """Return the distances from each of `cells`, all by default, to its row of `others`."""

        def measure(rows: slice) -> np.ndarray:
            starts = self.points[rows if cells is None else cells[rows], None]
            offsets = (self.points.take(others[rows], axis=0) - starts).astype(np.float64)
            return np.sqrt(np.einsum("ijk,ijk->ij", offsets, offsets))

        parts = blocks(len(others), 2**14 // self.points.shape[1]) or [slice(0)]
        return np.concatenate(self.workers.map(measure, parts))

    @cached_property
    def graph(self) -> sparse.csr_array:
        """The edges to `nearest`, and back. Each counts the ways in which it was found."""
        nearest = self.nearest
        sources = np.repeat(np.arange(len(nearest), dtype=np.int32), nearest.shape[1])
        directed = sparse.csr_array((np.ones(nearest.size, np.int8), (sources, nearest.ravel())), (len(nearest),) * 2)
        return directed + directed.T

    @cached_property
    def communities(self) -> np.ndarray:
        """Small sets of similar cells. Each cell takes its neighbours' commonest label, so none spans a valley."""
        labels = np.arange(len(self.points), dtype=np.int32)

        def vote(rows: slice) -> np.ndarray:
            votes = labels[self.nearest[rows].T]
            counts = sum((votes == ballot).view(np.int8) for ballot in votes) * is_large[votes]
            return np.take_along_axis(votes, counts.argmax(axis=0)[None], axis=0)[0]

        for number in range(_VOTES):
            is_large = np.bincount(labels) >= (_LEAST_COMMUNITY if number >= _VOTES - 2 else 0)
            labels = np.concatenate(self.workers.map(vote, blocks(len(labels))))
        return np.unique(labels, return_inverse=True)[1]

    @cached_property
    def distinct(self) -> tuple[np.ndarray, "Survey"]:
        """The rows that are no copy of an earlier one, and their survey. Copies use up a cell's neighbours."""
        if (self.lengths == 0).sum() <= _FEW_COPIES * len(self.points):
            return np.arange(len(self.points)), self
        rows = np.flatnonzero(~pd.DataFrame(self.points).duplicated())
        return rows, Survey(self.points[rows], self.workers)

    @cached_property
    def size(self) -> float:
        """The median distance between cells."""
        distances = pdist(self.points[sample_cells(len(self.points), 1000, stream(0, "map size"))])
        distances = distances[distances > ROUNDING * np.quantile(distances, 0.99)]
        return float(np.median(distances)) if len(distances) else 1.0

    @cached_property
    def smoothed(self) -> np.ndarray:
        """Each cell replaced, twice, by the plain mean of itself and its neighbours in the symmetrised graph.

        This is stronger than the map's own denoising, under which a noisy ring of 100 cells is lost.
        """
        data = self.points
        shares = (self.graph.astype(bool) + sparse.eye_array(len(data), dtype=bool)).astype(data.dtype)
        degrees = np.diff(shares.indptr)
        shares.data /= np.repeat(degrees, degrees)
        return shares @ (shares @ (data - data.mean(axis=0, dtype=np.float64).astype(data.dtype)))

    def populations(self, count: int, n_samples: int, seed: int) -> list[Populations]:
        """Return `count` populations of the smoothed cells, each time from another half of them."""
        if (key := (count, n_samples, seed)) not in self._populations:
            self._populations[key] = Populations.of_halves(self.smoothed, *key, self.workers)
        return self._populations[key]

    def clusters(self, seed: int) -> pd.Categorical:
        """Return a few k-means clusters of all cells, numbered from the largest."""
        if seed not in self._clusters:
            smoothed, count = self.smoothed, np.clip(len(self.points) // _LEAST_CELLS_EACH, 2, _CLUSTERS)
            with serial_blas():
                found = Populations.by_k_means(smoothed, np.arange(len(smoothed)), count, stream(seed, "own clusters"))
            labels = numbered_by_size(found.labels)
            self._clusters[seed] = pd.Categorical.from_codes(labels, list(map(str, range(len(found.sizes)))))
        return self._clusters[seed]


def components(count: int, first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Number the sets of `count` things that these pairs join."""
    return connected_components(sparse.coo_array((np.ones(len(first), bool), (first, second)), (count,) * 2), False)[1]


def numbered_by_size(labels: np.ndarray) -> np.ndarray:
    return np.argsort(np.argsort(-np.bincount(labels), kind="stable"))[labels]


def parted(embedding: np.ndarray, seed: int) -> np.ndarray:
    """Move every cell a little at random. That breaks ties, and parts copies, which make a k-d tree quadratic."""
    reach = np.abs(embedding).max(axis=1, keepdims=True).astype(np.float64)
    reach += reach[reach > 0].min() if reach.any() else 1
    return embedding + _PARTING * reach * stream(seed, "map ties").standard_normal(embedding.shape)


def nearest_on_map(embedding: np.ndarray, cells: np.ndarray, count: int, seed: int, workers: Workers) -> np.ndarray:
    """Return a row of neighbours for each of `cells`, nearest first and without the cell itself."""
    points = parted(embedding, seed)
    tree, nearest = KDTree(points), np.empty((len(cells), count), np.int32)
    by_place = np.argsort(np.argsort(tree.indices)[cells])  # so that queries in turn read the same memory

    def search(rows: slice) -> None:
        nearest[by_place[rows]] = tree.query(points[cells[by_place[rows]]], count + 1)[1][:, 1:]

    workers.map(search, blocks(len(cells)))
    return nearest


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
