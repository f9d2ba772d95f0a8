"""The pieces into which a map parts each group, and which sets of cells touch, in the data or on a map."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.sparse.csgraph import connected_components
from scipy.spatial import KDTree

_SPACING_NEIGHBOR, _SPACINGS_BRIDGED = 5, 3  # a sparse group has wider gaps by chance
_LEAST_CELLS, _LEAST_SHARE = 5, 0.05  # of its group; anything smaller is a few strays
_BINS_PER_GAP = 3
# Where two sets border on each other, the edges between them grow at least as the square root of their cells.
# Halves of a flat cloud have a strength of about 0.5, and halves of a cloud in many dimensions far more.
_TOUCHING_STRENGTH, _TOUCHING_EDGES = 0.2, 10
_NEAREST_SHARE = 0.01  # so that a few strays do not close a gap


@dataclass(frozen=True)
class Pieces:
    of_cell: np.ndarray  # −1 for a stray, and for a cell in no group
    group: np.ndarray  # of each piece

    @classmethod
    def find(cls, embedding: np.ndarray, groups: np.ndarray, gap: float) -> Self:
        of_cell = np.full(len(groups), -1)
        owners: list[int] = []
        for group, cells in members(groups).items():
            islands = _islands(embedding[cells], gap)
            sizes = np.bincount(islands)
            counted = np.flatnonzero(sizes >= max(_LEAST_CELLS, _LEAST_SHARE * len(cells)))
            for is_in in [islands == island for island in counted] or [np.ones(len(cells), bool)]:
                of_cell[cells[is_in]] = len(owners)
                owners.append(group)
        return cls(of_cell, np.array(owners))

    @property
    def group_of_cell(self) -> np.ndarray:
        """Each cell's group, but −1 for a stray."""
        return np.where(self.of_cell >= 0, self.group[self.of_cell], -1)


def members(labels: np.ndarray) -> dict[int, np.ndarray]:
    """Return the cells with each label from 0."""
    return {int(label): cells for label, cells in pd.Series(labels).groupby(labels).indices.items() if label >= 0}


def _islands(points: np.ndarray, gap: float) -> np.ndarray:
    """Number the sets that no gap divides. Points are binned first, which keeps the work linear."""
    if len(points) < 2 * _LEAST_CELLS:
        return np.zeros(len(points), int)
    distinct = np.unique(points, axis=0)  # copies would make the tree quadratic
    spacing = np.median(KDTree(distinct).query(distinct, [min(_SPACING_NEIGHBOR + 1, len(distinct))])[0])
    if len(distinct) < 2 * _LEAST_CELLS:
        spacing = 0
    side = max(gap, _SPACINGS_BRIDGED * spacing) / _BINS_PER_GAP
    bins, of_point = np.unique(np.floor(points / side), axis=0, return_inverse=True)
    first, second = KDTree(bins).query_pairs(_BINS_PER_GAP, output_type="ndarray").T
    links = sparse.coo_array((np.ones(len(first), bool), (first, second)), (len(bins),) * 2)
    return connected_components(links, directed=False)[1][of_point.ravel()]


@dataclass(frozen=True)
class Contacts:
    """The edges of a neighbour graph between labelled sets."""

    edges: sparse.csr_array  # from a set's cells to their neighbours in another
    scale: np.ndarray  # of each set: the neighbours of a cell, times the square root of its cells

    @classmethod
    def count(cls, nearest: np.ndarray, labels: np.ndarray, n_sets: int) -> Self:
        sources, targets = np.broadcast_arrays(labels[:, None], labels[nearest])
        between = (sources != targets) & (sources >= 0) & (targets >= 0)
        edges = sparse.csr_array((np.ones(between.sum()), (sources[between], targets[between])), (n_sets, n_sets))
        return cls(edges, nearest.shape[1] * np.sqrt(np.bincount(labels[labels >= 0], minlength=n_sets)))

    def touching(self, first: np.ndarray, second: np.ndarray) -> np.ndarray:
        """Edges must run both ways, since a rare or noisy set has to find its neighbours somewhere."""
        scale = np.minimum(self.scale[first], self.scale[second])
        return self.between(first, second).min(axis=0) >= np.maximum(_TOUCHING_STRENGTH * scale, _TOUCHING_EDGES)

    def between(self, first: np.ndarray, second: np.ndarray) -> np.ndarray:
        """Return the number of edges for each pair, a row a direction."""
        return np.array([self.edges[first, second], self.edges[second, first]]) if len(first) else np.empty((2, 0))


class Gaps:
    """The empty space between labelled sets on a map."""

    def __init__(self, embedding: np.ndarray, labels: np.ndarray) -> None:
        self._n_dimensions = embedding.shape[1]
        self._trees = {label: KDTree(np.unique(embedding[cells], axis=0)) for label, cells in members(labels).items()}

    def bridges(self, pairs: np.ndarray) -> np.ndarray:
        """Return the two ends of a shortest line from one set to the other, for each pair of labels."""
        return np.array([self._bridge(*pair) for pair in pairs]).reshape(len(pairs), 2, self._n_dimensions)

    def _bridge(self, first: int, second: int) -> np.ndarray:
        smaller, larger = sorted((self._trees[first], self._trees[second]), key=lambda tree: tree.n)
        lengths, ends = larger.query(smaller.data)
        start = np.argsort(lengths)[int(_NEAREST_SHARE * smaller.n)]
        return np.array([smaller.data[start], larger.data[ends[start]]])
