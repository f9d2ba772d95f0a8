"""Labels and measurements for new cells, from their nearest reference cells."""

from dataclasses import dataclass

import numpy as np
from sklearn.isotonic import IsotonicRegression

from .._fast.neighbors.index import NeighborIndex
from .._fast.runtime.workers import Workers
from .._fast.sampling import sample_cells, stream

N_VOTERS = 15
UNLABELLED = -1  # as in a pandas Categorical
# The farthest voter counts exp(-2) of one at the cell itself, which settles ties by distance.
_DECAY = 2.0
_TRIAL_CELLS = 5000
# Until the reference shows otherwise, a share is its own confidence: each of these counts as one more trial.
_PRIOR_SHARES = np.linspace(0, 1, 21)


@dataclass(frozen=True)
class Column:
    """A code for each reference cell among so many labels, or without labels a measurement, which may be NaN."""

    values: np.ndarray
    n_labels: int | None = None

    def tally(self, indices: np.ndarray, weights: np.ndarray) -> np.ndarray:
        """Return each label's share, of which unlabelled voters hold the rest, or the mean measurement."""
        values = self.values[indices]
        if self.n_labels is None:
            weights, values = weights * np.isfinite(values), np.where(np.isfinite(values), values, 0)
            with np.errstate(invalid="ignore"):
                return (weights * values).sum(axis=1) / weights.sum(axis=1)
        votes = np.zeros((len(indices), self.n_labels + 1))
        np.add.at(votes, (np.arange(len(indices))[:, None], values), weights)
        return (votes[:, :UNLABELLED] / weights.sum(axis=1, keepdims=True)).astype(np.float32)


class Voters:
    """It can be pickled, and shared between threads."""

    def __init__(self, index: NeighborIndex, columns: list[Column], n_voters: int) -> None:
        self._index, self._columns, self._count = index, columns, min(n_voters, len(index))

    def vote(self, points: np.ndarray, workers: Workers) -> list[np.ndarray]:
        """Return each column's tally."""
        batches = self._index.batches(points, workers)
        parts = workers.map(lambda rows: self._tallies(*self._index.query(points[rows], self._count)), batches)
        order = np.argsort(np.concatenate(batches))
        return [np.concatenate(tallies)[order] for tallies in zip(*parts, strict=True)]

    def confidences(self, tallies: list[np.ndarray], workers: Workers) -> list[np.ndarray | None]:
        """Return how often a winner with each cell's share is right, when reference cells are labelled by the rest."""
        cells = sample_cells(len(self._index), _TRIAL_CELLS, stream(0, "trial votes"))
        trials = self._tallies(*self._index.among_itself(min(self._count, len(self._index) - 1), workers, cells))
        return [
            None if column.n_labels is None else _calibrated(shares.max(axis=1), trial, column.values[cells])
            for column, shares, trial in zip(self._columns, tallies, trials, strict=True)
        ]

    def _tallies(self, indices: np.ndarray, squared: np.ndarray) -> list[np.ndarray]:
        return [column.tally(indices, nearness(squared)) for column in self._columns]


def nearness(squared: np.ndarray) -> np.ndarray:
    """Weigh each cell's neighbours, given their squared distances."""
    farthest = np.where(np.isfinite(squared), squared, 0).max(axis=1, keepdims=True).astype(np.float64)
    return np.exp(-_DECAY * (squared / np.where(farthest > 0, farthest, 1)))


def _calibrated(shares: np.ndarray, trial: np.ndarray, truth: np.ndarray) -> np.ndarray:
    is_right = trial.argmax(axis=1) == truth
    # Shares are pooled in twentieths, or a few lucky trials at the top would read as certainty.
    pooled = np.round(trial.max(axis=1).astype(np.float64) * 20) / 20
    curve = IsotonicRegression(out_of_bounds="clip").fit(np.r_[pooled, _PRIOR_SHARES], np.r_[is_right, _PRIOR_SHARES])
    return curve.predict(shares.astype(np.float64)).astype(np.float32)
