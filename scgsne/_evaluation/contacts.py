"""Which sets of cells touch, by the edges of a neighbour graph."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.spatial import KDTree

from .survey import Survey

# Where two sets border on each other, the edges between them grow at least as the square root of their cells.
# Halves of a flat cloud have a strength of about 0.5, and halves of a cloud in many dimensions far more.
_TOUCHING_STRENGTH, TOUCHING_EDGES = 0.2, 10
STRETCHED_SHARE = 0.25  # of the edges across a false gap; under a half, since those of a few cells are long anywhere
_NEAREST_SHARE = 0.01  # so that a few strays do not close a gap
_MOST_QUERIES = 2000


@dataclass(frozen=True)
class Contacts:
    edges: sparse.csr_array  # from a set's cells to their neighbours in another
    sizes: np.ndarray
    n_neighbors: int

    @classmethod
    def count(cls, nearest: np.ndarray, labels: np.ndarray, n_sets: int, only: np.ndarray | bool = True) -> Self:
        """A label of −1 is for no set. `only` marks the entries of `nearest` that count."""
        sources, targets = np.broadcast_arrays(labels[:, None], labels[nearest])
        edges = tally(np.where(only, sources, -1).ravel(), targets.ravel(), n_sets)
        return cls(edges, np.bincount(labels[labels >= 0], minlength=n_sets), nearest.shape[1])

    def touching(self) -> sparse.csr_array:
        """Edges must run both ways, since a rare or noisy set has to find its neighbours somewhere."""
        mutual = self.edges.minimum(self.edges.T).tocoo()
        border = self.n_neighbors * np.sqrt(np.minimum(self.sizes[mutual.row], self.sizes[mutual.col]))
        are_many = mutual.data >= np.maximum(_TOUCHING_STRENGTH * border, TOUCHING_EDGES)
        return sparse.csr_array((are_many[are_many], (mutual.row[are_many], mutual.col[are_many])), mutual.shape)


def tally(first: np.ndarray, second: np.ndarray, n_sets: int) -> sparse.csr_array:
    """Count the pairs of two different labels, neither of them −1."""
    between = (first != second) & (first >= 0) & (second >= 0)
    return sparse.csr_array((np.ones(between.sum(), int), (first[between], second[between])), (n_sets, n_sets))


def edges_across(survey: Survey, first: np.ndarray, second: np.ndarray) -> int:
    """Count the edges between two sets of rows, both ways."""
    return int(np.isin(survey.nearest[first], second).sum() + np.isin(survey.nearest[second], first).sum())


def entries(matrix: sparse.csr_array, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
    """SciPy gives no array for no entries, and scans whole rows unless they are sorted."""
    matrix.sum_duplicates()
    return matrix[rows, columns] if len(rows) else np.empty(0, matrix.dtype)


def members(labels: np.ndarray) -> dict[int, np.ndarray]:
    """Return the places of each label from 0."""
    return {int(label): cells for label, cells in pd.Series(labels).groupby(labels).indices.items() if label >= 0}


def shortest_lines(points: np.ndarray, labels: np.ndarray, pairs: np.ndarray) -> np.ndarray:
    """Return the two ends of a shortest line from one set to the other, for each pair of labels."""
    used = np.where(np.isin(labels, pairs), labels, -1)
    trees = {label: KDTree(points[cells]) for label, cells in members(used).items()}

    def line(pair: np.ndarray) -> list[np.ndarray]:
        smaller, larger = sorted((trees[pair[0]], trees[pair[1]]), key=lambda tree: tree.n)
        lengths, ends = larger.query(starts := smaller.data[:: 1 + smaller.n // _MOST_QUERIES])
        start = np.argsort(lengths)[int(_NEAREST_SHARE * len(starts))]
        return [starts[start], larger.data[ends[start]]]

    return np.array([line(pair) for pair in pairs]).reshape(len(pairs), 2, points.shape[1])
