"""Where one map departs from its data: by cell, by group and by pair of groups."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd
from scipy.spatial import KDTree
from scipy.spatial.distance import pdist

from .._fast.runtime.workers import Workers, blocks, serial_blas
from .._fast.sampling import sample_cells, stream
from .pieces import Contacts, Pieces, bridges
from .survey import ROUNDING, Populations, Survey, parted

MAX_GROUPS = 2000  # two million pairs
_VISIBLE_GAP = 0.15  # of the map's size; narrower gaps open by chance in sound maps
_WIDE_GAPS = 1.5  # maps are meant to draw a visible gap between related types, so a false one must be wider
_EXCESS_EDGES = 10  # on the map for each in the data, so that a weak contact is not called false
_MOST_SPREAD = 2  # t-SNE, UMAP and g-SNE maps of eleven sets reach 1.5
_STRETCH = 1.5  # an edge of the data is stretched if it is this much longer than any of its cell's edges on the map
_FLUNG = 0.5  # of the map's size
_SCATTERED_SHARE, _SCATTERED_CELLS = 0.2, 10  # so many flung cells tear a group, islands or not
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
        data, drawn = survey.points, Survey(embedding, survey.workers)
        labels = survey.clusters(seed) if labels is None else labels
        codes, names = labels.codes.astype(np.intp), labels.categories
        lengths = drawn.lengths_to(survey.nearest)  # of the data's edges, on the map
        is_stretched = lengths > _STRETCH * drawn.lengths[:, -1:] + ROUNDING * drawn.size
        radii = _Radii.of(survey, drawn, lengths)
        local = local_trust(drawn, radii, seed)
        global_ = global_trust(data, embedding, seed, survey.workers)

        gap, points = _visible_gap(drawn), parted(embedding, 0)
        pieces = Pieces.find(survey, is_stretched, points, codes, gap)
        grouped = Populations(np.flatnonzero(codes >= 0), codes[codes >= 0])
        is_scattered = grouped.means(radii.is_flung) >= np.maximum(_SCATTERED_SHARE, _SCATTERED_CELLS / grouped.sizes)
        groups = {
            "n_cells": grouped.sizes,
            "local": grouped.means(local),
            "global": grouped.means(global_),
            "n_pieces": np.bincount(pieces.group),
            "torn": np.isin(np.arange(len(names)), pieces.group[pieces.tears[:, 0]]) | is_scattered,
        }

        first, second = np.triu_indices(len(names), 1)
        in_data, on_map = pdist(grouped.means(data)), pdist(grouped.means(embedding))
        scale, distortion = _distortion(in_data, on_map, survey.size, drawn.size)
        # Without the strays, or a few cells with the wrong label would join their group to another.
        contacts = Contacts.count(survey.nearest, pieces.group_of_cell, len(names), is_stretched)
        map_contacts = _map_contacts(survey, drawn, pieces, gap)
        is_excessive = map_contacts.between(first, second) >= _EXCESS_EDGES * contacts.between(first, second)
        false_contact = map_contacts.pulled_apart(first, second) & ~contacts.touching(first, second) & is_excessive
        false_gap = contacts.pulled_apart(first, second)
        apart = np.column_stack([first, second])[false_gap]
        gaps = bridges(points, pieces.group_of_cell, apart)
        least_widths = np.maximum(_WIDE_GAPS * gap, pieces.chance_gaps[apart].max(axis=1))
        false_gap[false_gap] = is_wide = np.linalg.norm(gaps[:, 0] - gaps[:, 1], axis=1) > least_widths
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
        lines = bridges(points, pieces.of_cell, pieces.tears), gaps[is_wide]
        return cls(labels, local, global_, *tables, scale, grouped.medians(embedding), *lines)


def _visible_gap(drawn: Survey) -> float:
    """A map's size counts only up to twice the square that its cells would fill, or a wide tear hides others."""
    packed = np.median(drawn.lengths[:, -1]) * np.sqrt(np.pi * len(drawn.lengths) / drawn.lengths.shape[1])
    return _VISIBLE_GAP * (min(drawn.size, _MOST_SPREAD * packed) if packed > ROUNDING * drawn.size else drawn.size)


def _map_contacts(survey: Survey, drawn: Survey, pieces: Pieces, gap: float) -> Contacts:
    """Count the map's edges, without those that a few cells have to seek across a gap."""
    longest = np.maximum(gap, 3 * drawn.lengths[:, :4].max(axis=1, keepdims=True))
    nearest = np.where(drawn.lengths <= longest, drawn.nearest, -1)
    # In many dimensions a stranger is barely farther than a neighbour, so only a tie is excused.
    reach = 1.01 * survey.lengths.max(axis=1, keepdims=True) + ROUNDING * survey.size
    return Contacts.count(nearest, pieces.group_of_cell, pieces.group[-1] + 1, survey.lengths_to(drawn.nearest) > reach)


def _distortion(in_data: np.ndarray, on_map: np.ndarray, data_size: float, map_size: float) -> tuple[float, np.ndarray]:
    """Return the median ratio of map to data distances, and the log₂ of each ratio over it."""
    differ = (in_data > ROUNDING * data_size) | (on_map > ROUNDING * map_size)
    both = differ & (in_data > 0) & (on_map > 0)
    scale = float(np.median(on_map[both] / in_data[both])) if both.any() else map_size / data_size
    with np.errstate(divide="ignore", invalid="ignore"):
        return scale, np.where(differ, np.log2(on_map / (scale * in_data)), 0)


@dataclass(frozen=True)
class _Radii:
    """The circle around each cell that holds half of its true neighbours, over the median distance between cells."""

    in_data: np.ndarray
    on_map: np.ndarray

    @classmethod
    def of(cls, survey: Survey, drawn: Survey, lengths: np.ndarray) -> Self:
        sides = (survey.lengths / survey.size, lengths / drawn.size)
        return cls(*(np.sqrt(np.median(np.square(side), axis=1)) for side in sides))

    @property
    def is_to_scale(self) -> np.ndarray:
        return np.maximum(self.on_map, self.in_data) <= 2 * np.minimum(self.on_map, self.in_data) + ROUNDING

    @property
    def is_flung(self) -> np.ndarray:
        return self.on_map > np.maximum(_FLUNG, _STRETCH * self.in_data)


def local_trust(drawn: Survey, radii: _Radii, seed: int) -> np.ndarray:
    """Score the share of the map that a circle around a cell must cover to hold half of its true neighbours.

    The share is of the cells, or of the area if that is more, as for a cell that is alone in empty space.
    The scale is logarithmic: 1 is for the least share that can be, and 0 for a half, as on a random map.
    """
    points, (n_cells, n_neighbors) = drawn.points, drawn.nearest.shape
    counted = KDTree(points[sample_cells(n_cells, _COUNTED_CELLS, stream(seed, "local trust"))])
    least = min(max(n_neighbors / 2 + 2, n_cells / counted.n) / n_cells, 0.25)
    widths = radii.on_map * drawn.size

    def count(rows: slice) -> np.ndarray:
        return counted.query_ball_point(points[rows], widths[rows] * (1 + ROUNDING), return_length=True)

    shares = np.maximum(np.concatenate(drawn.workers.map(count, blocks(n_cells))) / counted.n, radii.on_map**2)
    # Sparse cells and copies need much of the map even if it is exact: there the circle is the data's own.
    is_tight = widths <= drawn.lengths[:, min(n_neighbors - 1, n_cells // 2)] + ROUNDING * drawn.size
    shares[is_tight & radii.is_to_scale] = least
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
