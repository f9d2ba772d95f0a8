"""Each cell's nearest cells: how many are needed, and finding them."""

import math
from dataclasses import dataclass, replace

import numpy as np
from scipy import sparse

from ... import _regimes as regimes
from ..._errors import warn
from ..._fast.distances import squared_distance_matrix
from ..._fast.neighbors.points import Units
from ..._fast.neighbors.search import FOR_A_MAP, THOROUGH, nearest_cells, widened
from ..._fast.runtime.workers import Workers, blocks
from ..._fast.sampling import stream
from ..settings import NEIGHBORS_PER_PERPLEXITY, Settings

DEFAULT_NEIGHBORS = 14  # what sc.pp.neighbors stores
WIDE_NEIGHBORS = 30  # keeps thin trajectories whole, which 24 only just do
_LEAST_PERPLEXITY, MAX_DEFAULT_PERPLEXITY = 12.0, 30.0
_LEAST_FELLOWS = 4  # fewer would make a speck
_JUMP, _REMOTE = 1.5, 1.7  # ratios of squared distances


@dataclass(frozen=True)
class Neighbors:
    """A row for each cell, without the cell itself. A short row ends in infinite distances."""

    indices: np.ndarray
    squared_distances: np.ndarray  # in any one unit
    perplexity: float
    weights: sparse.csr_array | None = None  # where a graph brings its own, they stand for the calibrated ones


def default_perplexity(n_neighbors: int, settings: Settings) -> float:
    """Which of a cell's neighbours are the nearest is mostly noise, so our method weighs them nearly alike."""
    ours = max(0.7 * n_neighbors, min(5 * n_neighbors / 6, _LEAST_PERPLEXITY))
    return max(1.0, min(n_neighbors / 2 if settings.is_published else ours, MAX_DEFAULT_PERPLEXITY))


def default_count(n_cells: int, settings: Settings) -> int:
    if settings.is_published:
        return DEFAULT_NEIGHBORS
    share = min((n_cells / regimes.TAUT_CELLS) ** 0.5, 1, (regimes.WIDE_CELLS / n_cells) ** 0.28)
    return max(DEFAULT_NEIGHBORS, round(WIDE_NEIGHBORS * share))


def find_neighbors(
    points: np.ndarray, settings: Settings, workers: Workers, distances: np.ndarray | None = None
) -> Neighbors:
    """Search among `points`, or read off `distances` if they are given."""
    n_others, perplexity = len(points) - 1, settings.perplexity
    if perplexity and (perplexity >= n_others or (perplexity > n_others / 2 and settings.method != "exact")):
        warn(f"perplexity={perplexity:g} is too large for {len(points)} cells and is lowered to {n_others / 2:g}.")
        perplexity = n_others / 2
    if perplexity and settings.method == "exact" and settings.n_neighbors is None:
        if distances is None:
            squared = squared_distance_matrix(Units(points).convert(points, workers), workers)
        else:
            squared = np.square(distances / distances.max()).astype(np.float32, copy=False)
        np.fill_diagonal(squared, np.inf)
        return Neighbors(np.broadcast_to(np.arange(len(points), dtype=np.int32), squared.shape), squared, perplexity)
    usual = math.ceil(NEIGHBORS_PER_PERPLEXITY * perplexity) if perplexity else default_count(len(points), settings)
    count = min(settings.n_neighbors or usual, n_others)
    if distances is None:
        rows = nearest_cells(points, count, workers, FOR_A_MAP if settings.takes_shortcuts else THOROUGH)
    else:
        rows = _nearest_in(distances, count)
    return Neighbors(*rows, perplexity or default_perplexity(count, settings))


def widened_neighbors(points: np.ndarray, stored: Neighbors, count: int, workers: Workers) -> Neighbors:
    if stored.indices.shape[1] >= count:
        return stored
    indices, squared = widened(points, (stored.indices, stored.squared_distances), count, workers)
    return replace(stored, indices=indices, squared_distances=squared)


def without_strangers(neighbors: Neighbors) -> Neighbors:
    """Drop the far cells with which a population smaller than a neighbourhood has had to fill its rows.

    They would tie it to whatever lies nearest, however far that is. They come after a jump in a cell's distances, and
    are much farther from it than from their own neighbours.
    """
    squared = neighbors.squared_distances
    if squared.shape[1] <= _LEAST_FELLOWS:
        return neighbors
    jumps = squared[:, _LEAST_FELLOWS:] > _JUMP * squared[:, _LEAST_FELLOWS - 1 : -1]
    rare = np.flatnonzero((jumps & (squared[:, _LEAST_FELLOWS:] < np.inf)).any(axis=1))
    if not len(rare):
        return neighbors
    reaches = squared[:, -1].copy()
    reaches[rare] = np.median(reaches)  # their own say nothing
    is_stranger = squared[rare] > _REMOTE * reaches[neighbors.indices[rare]]
    is_stranger &= np.arange(squared.shape[1]) >= _LEAST_FELLOWS + jumps[rare].argmax(axis=1, keepdims=True)
    kept = squared.copy()
    kept[rare] = np.where(is_stranger, np.inf, squared[rare])
    return replace(neighbors, squared_distances=kept)


def _nearest_in(distances: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    shuffle = stream(0, "ties").permutation(len(distances)).astype(np.int32)
    indices = np.empty((len(distances), count), np.int32)
    for rows in blocks(len(distances), 256):
        lengths = np.where(shuffle == np.arange(rows.start, rows.stop)[:, None], np.inf, distances[rows][:, shuffle])
        indices[rows] = shuffle[np.argsort(lengths, axis=1, kind="stable")[:, :count]]
    return indices, np.square(np.take_along_axis(distances, indices, axis=1) / distances.max()).astype(np.float32)
