"""How far new cells lie from the reference in its representation, and what that alone can tell of novelty."""

from functools import cached_property

import numpy as np

from .._fast.neighbors.index import NeighborIndex
from .._fast.runtime.workers import Workers, blocks, serial_blas
from .._fast.sampling import sample_cells, stream
from .._method.inputs.long_distances import principal_axes

SAMPLED_CELLS = 4096
_NEAR, _JUDGES, _COMPANIONS, _AXES = 14, 30, 20, 50
_LEAST_REACH = 0.1  # of the median; copies of one cell have none
_LEAST_FAR = 2.0
# New cells had no part in the PCA, so those of known types stray 1.2 times as much as the reference's own.
_LEAST_EXCUSE, _MARGIN = 1.2, 1.05
_ONE_KIND = 0.25  # of the variance between the reference's cells


class Remoteness:
    """A cell's reach, the mean distance to its nearest reference cells, over their own. It can be pickled."""

    def __init__(self, index: NeighborIndex, workers: Workers) -> None:
        self._index, self._count = index, min(_NEAR, len(index) - 1)
        cells = sample_cells(len(index), SAMPLED_CELLS // 4, stream(0, "reach"))
        indices, squared = index.among_itself(self._count, workers, cells)
        reaches = _reach(squared)
        self._least = _LEAST_REACH * (np.median(reaches[reaches > 0]) if reaches.any() else 1.0)
        self._far = max(_LEAST_FAR, 1.2 * np.quantile(self._of(indices, squared, workers), 0.99))

    def __call__(self, points: np.ndarray, workers: Workers) -> np.ndarray:
        remoteness = np.empty(len(points), np.float32)

        def measure(rows: np.ndarray) -> None:
            remoteness[rows] = self._of(*self._index.query(points[rows], self._count), workers)

        workers.map(measure, self._index.batches(points, workers))
        return remoteness

    def is_far(self, remoteness: np.ndarray) -> np.ndarray:
        """Mark cells that are novel even without companions. A batch effect, which moves all, excuses up to a half."""
        return remoteness > self._far * np.clip(np.median(remoteness), 1, 1.5)

    def _of(self, indices: np.ndarray, squared: np.ndarray, workers: Workers) -> np.ndarray:
        known = self._reaches
        if len(unseen := np.unique(indices[np.isnan(known[indices])])):
            known[unseen] = np.maximum(_reach(self._index.among_itself(self._count, workers, unseen)[1]), self._least)
        return _reach(squared) / known[indices].mean(axis=1)

    @cached_property
    def _reaches(self) -> np.ndarray:
        """Filled as needed, so a small query does not search a whole atlas. Threads that race write equal values."""
        return np.full(len(self._index), np.nan, np.float32)


class Strays:
    """Novelty where there are no genes: a sample of the query, judged by the directions in which its cells stray.

    Noise takes each cell off the mean of its nearest reference cells in a direction of its own, and averages out among
    its companions in the query. A new type takes them all one way, and in one that the reference's cells seldom take.
    """

    def __init__(self, index: NeighborIndex, known: np.ndarray, sample: np.ndarray, workers: Workers) -> None:
        self._index = NeighborIndex(sample, workers)
        count = min(_JUDGES, max(2, len(known) // 10))
        # In a small query, companions are few. The reference's cells must then make do with as few.
        n_companions = min(_COMPANIONS, max(len(sample) // 10, min(len(sample), 3)), len(known))
        cells = sample_cells(len(known), SAMPLED_CELLS, stream(0, "strays"))
        usual = _means(known, index.among_itself(count, workers, cells)[0])
        expected = _means(known, index.query(sample, count)[0])
        axes = principal_axes(known[cells], min(_AXES, len(cells) - 1))
        with serial_blas():
            ours, theirs = _directions((known[cells] - usual) @ axes.T), _directions((sample - expected) @ axes.T)
            spread = (np.eye(len(axes)) + ours.T @ ours) / len(ours)  # the 1 steadies a small sample
            whitening = np.linalg.inv(np.linalg.cholesky(spread)).T
            ours, theirs = ours @ whitening, theirs @ whitening
        among = NeighborIndex(known[cells], workers).query(known[cells], n_companions)[0]
        ours = np.linalg.norm(_means(ours, among), axis=1)
        shared = _means(theirs, self._index.query(sample, n_companions)[0])
        # A quiet new type is near to everyone, so a known cell among such companions must not be judged by them.
        goes_along = np.einsum("ij,ij->i", theirs, shared) > 0.5 * np.einsum("ij,ij->i", shared, shared)
        theirs = np.linalg.norm(shared, axis=1)

        excuse = _LEAST_EXCUSE
        if expected.var(axis=0).sum() > _ONE_KIND * usual.var(axis=0).sum():  # what several kinds share is the batch
            excuse = max(excuse, np.quantile(theirs, 0.15) / max(np.quantile(ours, 0.15), 1e-9))
        self._is_novel = goes_along & (theirs > _MARGIN * excuse * np.quantile(ours, 0.99))

    def __call__(self, points: np.ndarray, workers: Workers) -> np.ndarray:
        """Return for each cell the verdict on the nearest in the sample."""
        nearest = workers.map(lambda rows: self._index.query(points[rows], 1)[0][:, 0], blocks(len(points)))
        return self._is_novel[np.concatenate(nearest)]


def _means(values: np.ndarray, indices: np.ndarray) -> np.ndarray:
    return sum((values[column] for column in indices.T), np.zeros((len(indices), values.shape[1]))) / indices.shape[1]


def _directions(offsets: np.ndarray) -> np.ndarray:
    lengths = np.linalg.norm(offsets, axis=1, keepdims=True)
    return offsets / np.where(lengths > 0, lengths, 1)


def _reach(squared: np.ndarray) -> np.ndarray:
    found = np.isfinite(squared)
    return np.where(found, np.sqrt(squared), 0).sum(axis=1) / np.maximum(found.sum(axis=1), 1)
