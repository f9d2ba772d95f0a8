"""Labels for new cells, by a vote of their nearest reference cells."""

import numpy as np

from .._fast.neighbors.index import NeighborIndex
from .._fast.runtime.workers import Workers

N_VOTERS = 15
UNLABELLED = -1  # as in a pandas Categorical
# The farthest voter counts exp(-2) of one at the cell itself. That settles ties by distance, and was right
# 0.1% to 0.4% more often than an even vote on five labelled sets.
_DECAY = 2.0
# A type with fewer cells than these, as a count and as a share, votes as if it had so many. With pbmc3k's NK cells cut
# to 15, that finds eight in ten of the new ones in place of one, and it lowered the accuracy on none of five sets.
_ENOUGH_CELLS, _ENOUGH_SHARE = 100, 0.1
_FEWEST_CELLS = 5  # a smaller type may be a slip, and is raised no further


class Voters:
    """Reference cells, with a column of codes for each labelling. It can be pickled, and shared between threads."""

    def __init__(self, index: NeighborIndex, labellings: list[tuple[np.ndarray, int]], n_voters: int) -> None:
        """A labelling is a code for each cell, and the number of labels."""
        self._index, self._count = index, min(n_voters, len(index))
        self._labellings = [(codes, _strengths(codes, n_labels)) for codes, n_labels in labellings]

    def vote(self, points: np.ndarray, workers: Workers) -> list[np.ndarray]:
        """Return each label's share of each cell's vote, for each labelling. Unlabelled voters hold the rest."""
        shares = [np.empty((len(points), len(strengths) - 1), np.float32) for _, strengths in self._labellings]

        def vote_on(rows: np.ndarray) -> None:
            indices, squared = self._index.query(points[rows], self._count)
            farthest = np.where(np.isfinite(squared), squared, 0).max(axis=1, keepdims=True).astype(np.float64)
            weights = np.exp(-_DECAY * (squared / np.where(farthest > 0, farthest, 1)))
            for (codes, strengths), of_labels in zip(self._labellings, shares, strict=True):
                votes = np.zeros((len(rows), len(strengths)))
                np.add.at(votes, (np.arange(len(rows))[:, None], codes[indices]), weights)
                votes *= strengths
                of_labels[rows] = votes[:, :UNLABELLED] / votes.sum(axis=1, keepdims=True)

        if len(points):
            workers.map(vote_on, self._index.batches(points, workers))
        return shares


def _strengths(codes: np.ndarray, n_labels: int) -> np.ndarray:
    """Return what one vote counts for each label, and last for none."""
    sizes = np.bincount(codes[codes != UNLABELLED], minlength=n_labels)
    enough = min(_ENOUGH_CELLS, _ENOUGH_SHARE * len(codes))
    return np.append(np.maximum(1, enough / np.maximum(sizes, _FEWEST_CELLS)), 1)
