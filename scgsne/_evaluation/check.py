"""Where one map departs from its data: by cell, by group and by pair of groups."""

from collections.abc import Callable
from dataclasses import dataclass
from itertools import combinations
from typing import Self

import numpy as np
import pandas as pd
from scipy.spatial.distance import cdist, pdist

from .._core.runtime.workers import Workers, blocks, serial_blas
from .._core.sampling import sample_cells, stream
from .pieces import Contacts, Gaps, Pieces, members
from .survey import Populations, Survey, nearest_on_map

MAX_GROUPS = 2000  # two million pairs
_VISIBLE_GAP = 0.15  # of the map's size; narrower gaps open by chance in sound maps
_WIDE_GAPS = 1.5  # maps are meant to draw a visible gap between related types, so a false one must be wider
_EXCESS_EDGES = 10  # on the map for each in the data, so that a weak contact is not called false
_COUNTED_CELLS = 2000
_COMPARED_CELLS = 500
_BLOCK_ROWS = 128
_COLUMN_BITS = 2**20 - 1
_DISTANCE_BITS = 2**63 - 1 - _COLUMN_BITS  # without the sign, which rounding can set


@dataclass(frozen=True)
class MapCheck:
    """`scgsne.tl.check_map` documents the tables."""

    labels: pd.Categorical
    local: np.ndarray
    global_: np.ndarray
    groups: pd.DataFrame
    pairs: pd.DataFrame
    scale: float  # map distance for a unit of data distance
    centres: np.ndarray  # of each group on the map
    tears: np.ndarray  # the two ends of a line across each
    gaps: np.ndarray  # the same for each false gap

    @classmethod
    def run(cls, survey: Survey, embedding: np.ndarray, labels: pd.Categorical | None, seed: int) -> Self:
        """Every category of `labels` must have a cell."""
        data, nearest, workers = survey.points, survey.nearest, survey.workers
        labels = survey.clusters(seed) if labels is None else labels
        codes, names = labels.codes.astype(np.intp), labels.categories
        size = Survey(embedding, workers).size
        local = local_trust(embedding, nearest, size, seed, workers)
        global_ = global_trust(data, embedding, seed, workers)

        gap = _VISIBLE_GAP * size
        pieces = Pieces.find(embedding, codes, gap)
        tears = _tears(pieces, nearest)
        grouped = Populations(np.flatnonzero(codes >= 0), codes[codes >= 0])
        groups = {
            "n_cells": grouped.sizes,
            "local": grouped.means(local),
            "global": grouped.means(global_),
            "n_pieces": np.bincount(pieces.group),
            "torn": np.isin(np.arange(len(names)), pieces.group[tears[:, 0]]),
        }

        first, second = np.triu_indices(len(names), 1)
        in_data, on_map = pdist(grouped.means(data)), pdist(grouped.means(embedding))
        scale, distortion = _distortion(in_data, on_map)
        # Without the strays, or a few cells with the wrong label would join their group to another.
        data_contacts = Contacts.count(nearest, pieces.group_of_cell, len(names))
        map_contacts = _map_contacts(embedding, pieces, nearest.shape[1], gap, workers)
        data_edges, map_edges = (side.between(first, second).sum(axis=0) for side in (data_contacts, map_contacts))
        joined = data_contacts.touching(first, second)
        false_contact = map_contacts.touching(first, second) & ~joined & (map_edges >= _EXCESS_EDGES * data_edges)
        bridges = Gaps(embedding, pieces.group_of_cell).bridges(np.column_stack([first, second])[joined])
        is_wide = np.linalg.norm(bridges[:, 0] - bridges[:, 1], axis=1) > _WIDE_GAPS * gap
        false_gap = joined.copy()
        false_gap[joined] = is_wide
        pairs = {
            "first": pd.Categorical.from_codes(first, names),
            "second": pd.Categorical.from_codes(second, names),
            "data_distance": in_data,
            "map_distance": on_map,
            "distortion": distortion,
            "false_contact": false_contact,
            "false_gap": false_gap,
        }
        tables = pd.DataFrame(groups, names), pd.DataFrame(pairs)
        lines = Gaps(embedding, pieces.of_cell).bridges(tears), bridges[is_wide]
        return cls(labels, local, global_, *tables, scale, grouped.medians(embedding), *lines)


def _tears(pieces: Pieces, nearest: np.ndarray) -> np.ndarray:
    """Return the pairs of pieces of one group that touch in the data."""
    siblings = [pair for of_group in members(pieces.group).values() for pair in combinations(of_group, 2)]
    pairs = np.array(siblings, np.intp).reshape(-1, 2)
    return pairs[Contacts.count(nearest, pieces.of_cell, len(pieces.group)).touching(*pairs.T)]


def _map_contacts(embedding: np.ndarray, pieces: Pieces, count: int, gap: float, workers: Workers) -> Contacts:
    nearest = nearest_on_map(embedding, np.arange(len(embedding)), count, 0, workers)
    for column in nearest.T:
        across_a_gap = np.flatnonzero(np.square(embedding[column] - embedding, dtype=np.float64).sum(axis=1) > gap**2)
        column[across_a_gap] = across_a_gap
    return Contacts.count(nearest, pieces.group_of_cell, pieces.group[-1] + 1)


def _distortion(in_data: np.ndarray, on_map: np.ndarray) -> tuple[float, np.ndarray]:
    """Return the median ratio of map to data distances, and the log₂ of each ratio over it."""
    both = (in_data > 0) & (on_map > 0)
    scale = float(np.median(on_map[both] / in_data[both])) if both.any() else 1.0
    with np.errstate(divide="ignore", invalid="ignore"):
        return scale, np.where((in_data > 0) | (on_map > 0), np.log2(on_map / (scale * in_data)), 0)


def local_trust(embedding: np.ndarray, nearest: np.ndarray, size: float, seed: int, workers: Workers) -> np.ndarray:
    """Score the share of the map that a circle around a cell must cover to hold half of its true neighbours.

    The share is of the cells, or of the area if that is more, as for a cell that is alone in empty space.
    The scale is logarithmic: 1 is for the least share that can be, and 0 for a half, as on a random map.
    """
    counted = embedding[sample_cells(len(embedding), _COUNTED_CELLS, stream(seed, "local trust"))]
    least = min(max(nearest.shape[1] / 2 + 2, len(embedding) / len(counted)) / len(embedding), 0.25)

    def covered_share(rows: slice) -> np.ndarray:
        offsets = embedding[nearest[rows]] - embedding[rows, None].astype(np.float64)
        squared_radii = np.median(np.square(offsets).sum(axis=2), axis=1, keepdims=True)
        of_cells = (cdist(embedding[rows], counted, "sqeuclidean") <= squared_radii).mean(axis=1)
        return np.maximum(of_cells, squared_radii[:, 0] / size**2)

    shares = np.concatenate(workers.map(covered_share, blocks(len(embedding), _BLOCK_ROWS)))
    return np.log(2 * shares.clip(least, 0.5)) / np.log(2 * least) + 0.0  # never −0


def global_trust(data: np.ndarray, embedding: np.ndarray, seed: int, workers: Workers) -> np.ndarray:
    """Return Spearman's correlation between a cell's distances to other cells in the data and on the map."""
    compared = sample_cells(len(data), _COMPARED_CELLS, stream(seed, "global trust"))
    sides = [_distance_ranks(points, compared) for points in (data, embedding)]

    def correlate(rows: slice) -> np.ndarray:
        a, b = (ranks(rows) for ranks in sides)
        scale = np.sqrt(np.vecdot(a, a) * np.vecdot(b, b))
        return np.vecdot(a, b) / np.where(scale > 0, scale, 1)

    with serial_blas():
        return np.concatenate(workers.map(correlate, blocks(len(data), _BLOCK_ROWS)))


def _distance_ranks(points: np.ndarray, compared: np.ndarray) -> Callable[[slice], np.ndarray]:
    """Return a function that gives, for each cell of some rows, the centred ranks of its distances to `compared`."""
    origin = np.median(points[compared], axis=0).astype(np.float64)
    others, places = points[compared] - origin, np.arange(len(compared))
    others = np.vstack([-2 * others.T, np.vecdot(others, others), np.ones(len(others))])

    def ranks(rows: slice) -> np.ndarray:
        cells = points[rows] - origin
        squared = np.column_stack([cells, np.ones(len(cells)), np.vecdot(cells, cells)]) @ others
        # The last bits of each distance give way to its column, since a sort is far quicker than an argsort.
        keys = squared.view(np.int64)
        keys &= _DISTANCE_BITS
        keys |= places
        keys.sort(axis=1)
        in_order = places - places.mean()
        if (tied := (keys[:, 1:] ^ keys[:, :-1]) <= _COLUMN_BITS).any():
            first = np.maximum.accumulate(np.where(np.pad(tied, ((0, 0), (1, 0))), 0, places), axis=1)
            last = np.maximum.accumulate(np.where(np.pad(tied[:, ::-1], ((0, 0), (1, 0))), 0, places), axis=1)
            in_order = (first - last[:, ::-1]) / 2
        keys &= _COLUMN_BITS
        keys += len(places) * np.arange(len(keys))[:, None]
        found = np.empty(keys.size)
        found[keys] = in_order
        return found.reshape(keys.shape)

    return ranks
