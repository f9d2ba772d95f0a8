"""How far each cell's place on a map can be trusted: among its neighbours, and among all cells."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.spatial import KDTree

from .._fast.runtime.workers import Workers, blocks, serial_blas
from .._fast.sampling import sample_cells, stream
from .survey import ROUNDING, Survey

_STRETCH = 1.5  # an edge of the data is stretched if it is this much longer than any of its cell's edges on the map
_FLUNG = 0.5  # of the map's size
_COUNTED_CELLS = 2000
_COMPARED_CELLS = 250  # a score of 0.7 then has an error of about 0.03; 500 took a quarter of a large check's time
_BLOCK_ROWS = 128
_COLUMN_BITS = 2**20 - 1
_DISTANCE_BITS = 2**63 - 1 - _COLUMN_BITS  # without the sign, which rounding can set


def stretched_edges(drawn: Survey, lengths: np.ndarray) -> np.ndarray:
    """Mark those of the data's edges, which have these `lengths` on the map, that it draws too long."""
    return lengths > _STRETCH * drawn.lengths[:, -1:] + ROUNDING * drawn.size


@dataclass(frozen=True)
class Radii:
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


def local_trust(drawn: Survey, radii: Radii, seed: int) -> np.ndarray:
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
