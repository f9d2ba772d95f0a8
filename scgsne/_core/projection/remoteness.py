"""How far new cells lie from the reference, in the input."""

from functools import cached_property

import numpy as np

from ..neighbors.index import NeighborIndex
from ..runtime.workers import Workers
from ..sampling import sample_cells, stream

_SAMPLED_CELLS = 4096
_LEAST_REACH = 0.1  # of the median; copies of one cell have none


class Remoteness:
    """A new cell's reach, the mean distance to its nearest reference cells, over the reach of those cells.

    Dividing by one median for the whole reference found left-out cell types less well, and flagged known, sparse ones.
    """

    def __init__(self, index: NeighborIndex, n_neighbors: int, workers: Workers) -> None:
        self._index, self._n_neighbors = index, n_neighbors
        reaches = self._search(sample_cells(len(index), _SAMPLED_CELLS, stream(0, "reach")), workers)
        self._least = _LEAST_REACH * (np.median(reaches[reaches > 0]) if reaches.any() else 1.0)

    def __call__(self, indices: np.ndarray, squared: np.ndarray, workers: Workers) -> np.ndarray:
        """Take what `NeighborIndex.query` found."""
        known = self._known_reaches
        cells = np.unique(indices[np.isnan(known[indices])])
        known[cells] = np.maximum(self._search(cells, workers), self._least)
        return _reach(squared) / known[indices].mean(axis=1)

    @cached_property
    def _known_reaches(self) -> np.ndarray:
        """Filled as needed, so a small query does not search a whole atlas. Threads that race write equal values."""
        return np.full(len(self._index), np.nan, np.float32)

    def _search(self, cells: np.ndarray, workers: Workers) -> np.ndarray:
        return _reach(self._index.among_itself(self._n_neighbors, workers, cells)[1])


def _reach(squared: np.ndarray) -> np.ndarray:
    found = np.isfinite(squared)
    return np.where(found, np.sqrt(squared), 0).sum(axis=1) / np.maximum(found.sum(axis=1), 1)
