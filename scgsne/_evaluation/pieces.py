"""The pieces into which a map parts each group, and which sets of cells touch, in the data or on a map."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.sparse.csgraph import connected_components
from scipy.spatial import KDTree

from .survey import Survey, numbered_by_size

_SPACING_NEIGHBOR, _SPACINGS_BRIDGED = 5, 3  # a sparse group has wider gaps by chance
_LEAST_CELLS, _LEAST_SHARE = 5, 0.05  # of its group; anything smaller is a few strays
# Many islands crowd a page, so narrower gaps count too, if most of the group lies in islands narrower still.
_NARROWER_GAPS, _SHATTERED_SHARE = (1 / 2, 1 / 4, 1 / 8), 0.6
_BINS_PER_GAP = 3
# Where two sets border on each other, the edges between them grow at least as the square root of their cells.
# Halves of a flat cloud have a strength of about 0.5, and halves of a cloud in many dimensions far more.
_TOUCHING_STRENGTH, _TOUCHING_EDGES = 0.2, 10
_STRETCHED_SHARE = 0.25  # under a half, since the edges of a set of a few cells are long wherever it lies
_NEAREST_SHARE = 0.01  # so that a few strays do not close a gap
_MOST_QUERIES = 2000


@dataclass(frozen=True)
class Contacts:
    """The edges of a neighbour graph between labelled sets."""

    edges: sparse.csr_array  # from a set's cells to their neighbours in another
    stretched: sparse.csr_array  # those of them that are too long on the other side: on the map, or in the data
    scale: np.ndarray  # of each set: the neighbours of a cell, times the square root of its cells

    @classmethod
    def count(cls, nearest: np.ndarray, labels: np.ndarray, n_sets: int, is_stretched: np.ndarray) -> Self:
        """A label of −1 is for no set, and a neighbour of −1 for none."""
        sources, targets = np.broadcast_arrays(labels[:, None], np.append(labels, -1)[nearest])
        between = (sources != targets) & (sources >= 0) & (targets >= 0)
        edges, stretched = (
            sparse.csr_array((np.ones(chosen.sum()), (sources[chosen], targets[chosen])), (n_sets, n_sets))
            for chosen in (between, between & is_stretched)
        )
        return cls(edges, stretched, nearest.shape[1] * np.sqrt(np.bincount(labels[labels >= 0], minlength=n_sets)))

    def between(self, first: np.ndarray, second: np.ndarray) -> np.ndarray:
        return _both_ways(self.edges, first, second).sum(axis=0)

    def touching(self, first: np.ndarray, second: np.ndarray) -> np.ndarray:
        return _are_many(_both_ways(self.edges, first, second), np.minimum(self.scale[first], self.scale[second]))

    def pulled_apart(self, first: np.ndarray, second: np.ndarray) -> np.ndarray:
        """Whether each pair touches by edges that the other side stretches."""
        stretched = _both_ways(self.stretched, first, second).sum(axis=0)
        return self.touching(first, second) & (stretched >= _STRETCHED_SHARE * self.between(first, second))

    def torn_off(self) -> np.ndarray:
        """Return the sets that are pulled apart from all earlier ones together, each with the nearest of those.

        Among many islands no two need touch, although each touches the rest.
        """
        edges, stretched = ([sparse.tril(m, format="csr") for m in (e, e.T)] for e in (self.edges, self.stretched))
        n_edges, n_stretched = (np.array([way.sum(axis=1) for way in ways]) for ways in (edges, stretched))
        is_torn = _are_many(n_edges, self.scale) & (n_stretched.sum(axis=0) >= _STRETCHED_SHARE * n_edges.sum(axis=0))
        return np.column_stack([np.arange(len(is_torn)), (edges[0] + edges[1]).argmax(axis=1)])[is_torn]


def _both_ways(edges: sparse.csr_array, first: np.ndarray, second: np.ndarray) -> np.ndarray:
    return np.array([edges[first, second], edges[second, first]]) if len(first) else np.empty((2, 0))


def _are_many(n_edges: np.ndarray, scale: np.ndarray) -> np.ndarray:
    """Edges must run both ways, since a rare or noisy set has to find its neighbours somewhere."""
    return n_edges.min(axis=0) >= np.maximum(_TOUCHING_STRENGTH * scale, _TOUCHING_EDGES)


@dataclass(frozen=True)
class Pieces:
    of_cell: np.ndarray  # −1 for a stray, and for a cell in no group
    group: np.ndarray  # of each piece
    tears: np.ndarray  # pairs of pieces that the data join
    chance_gaps: np.ndarray  # the widest that each group's own spacing explains

    @classmethod
    def find(cls, data: Survey, is_stretched: np.ndarray, points: np.ndarray, groups: np.ndarray, gap: float) -> Self:
        """`points` are the map with its copies parted."""
        of_cell, place = np.full(len(groups), -1), np.full(len(groups), -1)
        owners: list[int] = []
        tears, chance_gaps = [], []
        n_copies = (data.lengths == 0).sum(axis=1)
        for group, cells in members(groups).items():
            place[cells] = np.arange(len(cells))
            chance_gaps.append(_chance_gap(points[cells], 1 + int(np.median(n_copies[cells]))))
            pieces, torn = _split(points[cells], place[data.nearest[cells]], is_stretched[cells], gap, chance_gaps[-1])
            place[cells], of_cell[cells] = -1, np.where(pieces >= 0, pieces + len(owners), -1)
            tears.append(torn + len(owners))
            owners += [group] * (pieces.max() + 1)
        return cls(of_cell, np.array(owners), np.vstack(tears), np.array(chance_gaps))

    @property
    def group_of_cell(self) -> np.ndarray:
        """Each cell's group, but −1 for a stray."""
        return np.where(self.of_cell >= 0, self.group[self.of_cell], -1)


def members(labels: np.ndarray) -> dict[int, np.ndarray]:
    """Return the cells with each label from 0."""
    return {int(label): cells for label, cells in pd.Series(labels).groupby(labels).indices.items() if label >= 0}


def _chance_gap(points: np.ndarray, multiplicity: int) -> float:
    """Cells that the data hold several times over count once."""
    if len(points) < 2 * _LEAST_CELLS * multiplicity:
        return 0.0
    spacings = KDTree(points).query(_thinned(points), [(_SPACING_NEIGHBOR + 1) * multiplicity])[0]
    return _SPACINGS_BRIDGED * float(np.median(spacings))


def _split(
    points: np.ndarray, nearest: np.ndarray, is_stretched: np.ndarray, gap: float, chance_gap: float
) -> tuple[np.ndarray, np.ndarray]:
    """Return the piece of each cell of one group, and the tears between those."""
    pieces, tears = np.zeros(len(points), int), np.empty((0, 2), int)
    widths = np.unique(np.maximum(gap * np.array([1, *_NARROWER_GAPS]), chance_gap))
    for width in widths[::-1] if len(points) >= 2 * _LEAST_CELLS else ():
        islands = _islands(points, width)
        sizes = np.bincount(islands)
        shares, n_counted = sizes / len(points), int((sizes >= _LEAST_CELLS).sum())
        counted = np.where(islands < n_counted, islands, -1)
        if is_visible := width == widths[-1]:
            pieces = np.where(shares[islands] >= _LEAST_SHARE, counted, -1)
        if n_counted > 1:
            torn = Contacts.count(nearest, counted, n_counted, is_stretched).torn_off()
            is_narrow = pd.DataFrame(points).groupby(islands).var().sum(axis=1).to_numpy() <= width**2
            needed, shares = (_LEAST_SHARE, shares) if is_visible else (_SHATTERED_SHARE, shares * is_narrow)
            if shares[torn[:, 0]].sum() >= needed:
                pieces, tears = counted, torn
    return (pieces if pieces.max() >= 0 else np.zeros_like(pieces)), tears


def _islands(points: np.ndarray, gap: float) -> np.ndarray:
    """Number the sets that no gap divides, from the largest. Points are binned first, which keeps the work linear."""
    corners, of_point = np.floor(points * (_BINS_PER_GAP / gap)), np.zeros(len(points), int)
    for column in corners.T:
        of_point = pd.factorize(of_point * len(points) + pd.factorize(column)[0])[0]
    bins = np.empty((of_point.max() + 1, points.shape[1]))
    bins[of_point] = corners
    first, second = KDTree(bins).query_pairs(_BINS_PER_GAP, output_type="ndarray").T
    links = sparse.coo_array((np.ones(len(first), bool), (first, second)), (len(bins),) * 2)
    return numbered_by_size(connected_components(links, directed=False)[1][of_point])


def bridges(points: np.ndarray, labels: np.ndarray, pairs: np.ndarray) -> np.ndarray:
    """Return the two ends of a shortest line from one set to the other, for each pair of labels."""
    used = np.where(np.isin(labels, pairs), labels, -1)
    trees = {label: KDTree(points[cells]) for label, cells in members(used).items()}

    def bridge(pair: np.ndarray) -> list[np.ndarray]:
        smaller, larger = sorted((trees[pair[0]], trees[pair[1]]), key=lambda tree: tree.n)
        lengths, ends = larger.query(starts := _thinned(smaller.data))
        start = np.argsort(lengths)[int(_NEAREST_SHARE * len(starts))]
        return [starts[start], larger.data[ends[start]]]

    return np.array([bridge(pair) for pair in pairs]).reshape(len(pairs), 2, points.shape[1])


def _thinned(points: np.ndarray) -> np.ndarray:
    return points[:: 1 + len(points) // _MOST_QUERIES]
