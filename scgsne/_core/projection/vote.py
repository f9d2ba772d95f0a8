"""Labels for new cells, by a vote of their nearest reference cells."""

from dataclasses import dataclass

import numpy as np

from ..neighbors.index import NeighborIndex
from ..runtime.workers import Workers

N_VOTERS = 15
UNLABELLED = -1  # as in a pandas Categorical
# The farthest voter counts exp(-2) of one at the cell itself. That settles ties by distance, and was right
# 0.1% to 0.4% more often than an even vote on five labelled sets.
_DECAY = 2.0


@dataclass(frozen=True)
class Votes:
    """A row for each new cell, and a column for each labelling."""

    codes: np.ndarray
    shares: np.ndarray


class Voters:
    """Reference cells, with a column of codes for each labelling. It can be pickled, and shared between threads."""

    def __init__(self, points: np.ndarray, codes: np.ndarray, workers: Workers) -> None:
        self._index = NeighborIndex(points, workers)
        self._codes = codes
        self._count = min(N_VOTERS, len(points))

    def vote(self, points: np.ndarray, workers: Workers) -> Votes:
        shape = (len(points), self._codes.shape[1])
        votes = Votes(np.empty(shape, np.int32), np.empty(shape, np.float32))

        def vote_on(rows: np.ndarray) -> None:
            indices, squared = self._index.query(points[rows], self._count)
            weights = _weights(squared)
            for column, codes in enumerate(self._codes.T):
                votes.codes[rows, column], votes.shares[rows, column] = _winners(codes[indices], weights)

        if len(points):
            workers.map(vote_on, self._index.batches(points, workers))
        return votes


def _weights(squared: np.ndarray) -> np.ndarray:
    farthest = np.where(np.isfinite(squared), squared, 0).max(axis=1, keepdims=True).astype(np.float64)
    weights = np.exp(-_DECAY * (squared / np.where(farthest > 0, farthest, 1)))
    return weights / weights.sum(axis=1, keepdims=True)


def _winners(codes: np.ndarray, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Unlabelled voters cannot win, but lower the winner's share. A tie goes to a label, never to a row."""
    shares = ((codes[:, :, None] == codes[:, None, :]) * weights[:, None, :]).sum(axis=2) * (codes != UNLABELLED)
    best = shares.max(axis=1)
    return np.where(shares == best[:, None], codes, UNLABELLED).max(axis=1), best
