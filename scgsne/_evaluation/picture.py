"""What the eye sees on a map, without the data: which cells touch, the islands, and the lobes that necks part."""

from dataclasses import dataclass
from itertools import product
from typing import Self

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.cluster.hierarchy import DisjointSet
from scipy.spatial import KDTree
from scipy.spatial.distance import cdist

from .survey import ROUNDING, Populations, Survey, components, numbered_by_size

LEAST_ISLAND = 10  # cells; anything smaller is a speck
_VISIBLE_GAP = 0.015  # of the map's width: about three dots on a page
_MOST_SPREAD = 6  # widths of the square that the cells would fill; past that a reader zooms in
_SPACING_NEIGHBOR = 4  # the fifth, whose distance is a cell's spacing
_CHANCE_GAP = 1.2  # in median spacings; chance opens narrower gaps all over a map of few cells
_SPARSE_GAP, _LONGEST_LINK = 2, 4  # in the spacings at a link's own ends, and in visible gaps
_BINS_PER_GAP = 3
_TRAIL_LINKS = 12  # at most, of 14
_CROWDED_LINKS = 6  # serve where dots hide each other, and halve the work on a large map
_CROWD_GAPS = 2  # how far a crowd must reach beyond the cells that it buries
# A neck is this much thinner than the lower of two peaks, and by more than chance: counts vary by 0.5 in their root.
_NECK, _NECK_ROOTS, _LEAST_LOBE = 0.5, 1.0, 20


@dataclass(frozen=True)
class Picture:
    gap: float  # the narrowest that shows
    links: np.ndarray  # the pairs of cells that touch, in two rows
    is_on_trail: np.ndarray  # the cells whose nearest are not all within reach
    island: np.ndarray  # of each cell, numbered from the largest
    lobe: np.ndarray

    @classmethod
    def of(cls, drawn: Survey) -> Self:
        points, n_cells = drawn.points.astype(np.float64), len(drawn.points)
        spacing, width = _spacing(drawn), float(np.ptp(points, axis=0).max()) or 1.0
        usual = float(np.median(spacing))
        packed = usual * np.sqrt(np.pi * n_cells / (_SPACING_NEIGHBOR + 1)) if usual > ROUNDING * drawn.size else width
        gap = max(_VISIBLE_GAP * min(width, _MOST_SPREAD * packed), _CHANCE_GAP * usual)

        # Cells touch across a gap that does not show. Bins find those pairs in linear time, however dense the map.
        bins = Populations(np.arange(n_cells), _binned(points, gap / _BINS_PER_GAP))
        delegates = np.unique(bins.labels, return_index=True)[1]
        near = KDTree(bins.means(points)).query_pairs(gap, output_type="ndarray").T
        # The eye also follows a sparse trail, as long as its steps are usual there.
        longest = _LONGEST_LINK * max(gap, _VISIBLE_GAP * width)
        reach = np.clip(_SPARSE_GAP * np.sqrt(spacing[:, None] * spacing[drawn.nearest]), gap, longest)
        # One cell in a gap is no trail. It goes with its nearest, and does not join the crowds on either side.
        reach[spacing > _SPARSE_GAP * spacing[drawn.nearest[:, :2]].max(axis=1), 1:] = gap
        touch = drawn.lengths <= reach
        is_on_trail = touch.sum(axis=1) <= _TRAIL_LINKS
        touch[drawn.lengths[:, -1] < gap / _BINS_PER_GAP, _CROWDED_LINKS:] = False
        cells, ranks = np.nonzero(touch)
        links = np.hstack([[cells, drawn.nearest[cells, ranks]], delegates[near]]).astype(np.int32)

        ends = bins.labels[links]
        ends = ends[:, ends[0] != ends[1]]
        island = numbered_by_size(components(len(delegates), *ends)[bins.labels])
        lobe = _lobes(bins.sizes, _densities(bins.sizes, *near), *ends)
        return cls(gap, links, is_on_trail, island, numbered_by_size(lobe[bins.labels]))


def is_buried(points: np.ndarray, cells: np.ndarray, gap: float) -> bool:
    """Whether a crowd closes in on these cells from every side, so that they show no shape of their own."""
    offsets = points - np.median(points[cells], axis=0)
    radius = np.median(np.linalg.norm(offsets[cells], axis=1)) + _CROWD_GAPS * gap
    ways = np.array([way for way in product((-1, 0, 1), repeat=points.shape[1]) if any(way)])
    around = offsets[np.abs(offsets).max(axis=1) <= radius + gap]
    return bool(cdist(radius * ways / np.linalg.norm(ways, axis=1, keepdims=True), around).min(axis=1).max() <= gap)


def _spacing(drawn: Survey) -> np.ndarray:
    """Copies of a cell count once."""
    rows, distinct = drawn.distinct
    if len(rows) < 2:
        return np.zeros(len(drawn.points))
    spacing = distinct.lengths[:, min(_SPACING_NEIGHBOR, distinct.lengths.shape[1] - 1)]
    return spacing if distinct is drawn else spacing[KDTree(distinct.points).query(drawn.points)[1]]


def _binned(points: np.ndarray, side: float) -> np.ndarray:
    bins = np.zeros(len(points), int)
    for column in np.floor(points / side).T:
        bins = pd.factorize(bins * len(points) + pd.factorize(column)[0])[0]
    return bins


def _densities(counts: np.ndarray, first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Count the cells within a visible gap of each bin, and average that count twice over those cells."""
    near = sparse.coo_array((np.ones(len(first)), (first, second)), (len(counts),) * 2)

    def total(values: np.ndarray) -> np.ndarray:
        return values + near @ values + near.T @ values

    around = total(counts)
    return total(counts * total(counts * around) / around) / around


def _lobes(counts: np.ndarray, densities: np.ndarray, first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Let each bin climb to a peak, and merge the peaks that no neck parts, as ToMATo does (Chazal et al. 2013)."""
    by_height = np.argsort(densities, kind="stable")
    heights = np.argsort(by_height)
    highest = heights.copy()
    np.maximum.at(highest, np.append(first, second), heights[np.append(second, first)])
    peaks = by_height[highest]
    while not np.array_equal(higher := peaks[peaks], peaks):
        peaks = higher

    crosses = peaks[first] != peaks[second]
    first, second = first[crosses], second[crosses]
    passes = pd.Series(np.minimum(densities[first], densities[second])).groupby([peaks[first], peaks[second]]).max()
    lobes, tops, sizes = DisjointSet(np.unique(peaks)), densities.copy(), np.bincount(peaks, counts)
    for (one, other), height in passes.sort_values(ascending=False, kind="stable").items():
        pair = [lobes[one], lobes[other]]
        top = tops[pair].min()
        is_neck = height <= _NECK * top and top**0.5 - height**0.5 >= _NECK_ROOTS and sizes[pair].min() >= _LEAST_LOBE
        if not is_neck and lobes.merge(*pair):
            tops[lobes[one]], sizes[lobes[one]] = tops[pair].max(), sizes[pair].sum()
    peaks, of_bin = np.unique(peaks, return_inverse=True)
    return np.unique([lobes[peak] for peak in peaks], return_inverse=True)[1][of_bin]
