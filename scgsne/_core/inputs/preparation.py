"""The input of the global term: denoised, centred, with far cells drawn in, and scaled up if it is tiny."""

from dataclasses import dataclass
from functools import partial
from typing import Self

import numpy as np
from scipy import sparse

from ..._errors import InputError
from .. import regimes
from ..runtime.jit import inline, kernel
from ..runtime.workers import Workers, blocks
from ..sampling import sample_cells, stream
from ..settings import Settings

# Far below this the 1 in 1 + |x_i − x_j|² makes P̂ uniform and the map a disc. Ordinary PCA has about 400.
_LEAST_MEAN_SQUARED_DISTANCE = 100.0
_BLOCK_VALUES = 2**17
_SAMPLED_CELLS = 2000
_WILD = 5.0  # times the radius that holds 85% of the cells
PASSES = 2


@dataclass(frozen=True)
class Preparation:
    """x ↦ scale · (clip(x − median) − mean)."""

    median: np.ndarray
    clip_radius: float  # infinite for no clipping
    mean: np.ndarray
    scale: float
    mean_squared_distance: float  # over pairs of prepared cells

    @classmethod
    def fit(cls, points: np.ndarray, settings: Settings, workers: Workers) -> Self:
        n_cells, n_features = points.shape
        row_blocks = blocks(n_cells, _BLOCK_VALUES // n_features)
        some = np.sort(sample_cells(n_cells, regimes.FULL_PRECISION_CELLS, stream(0, "median")))
        median = np.concatenate(workers.map(lambda columns: _medians(points[some, columns]), blocks(n_features, 8)))

        radius = np.inf
        if settings.clip_quantile is not None:
            radii = np.concatenate(workers.map(lambda rows: _lengths(points[rows] - median), row_blocks))
            radius = float(np.quantile(radii, settings.clip_quantile)) or np.inf  # 0 would erase every difference

        def moments(rows: slice) -> tuple[np.ndarray, float]:
            clipped = _clip(points[rows] - median, radius)
            return clipped.sum(axis=0), np.einsum("ij,ij->", clipped, clipped)

        sums, squares = zip(*workers.map(moments, row_blocks), strict=True)
        mean = sum(sums) / n_cells
        spread = float(2 * (sum(squares) - n_cells * np.square(mean).sum()) / (n_cells - 1))
        if not spread > 1e-250:
            raise InputError("All cells are identical, or differ by less than 1e-125. Use another representation.")
        growth = max(1.0, _LEAST_MEAN_SQUARED_DISTANCE / spread) if settings.rescale else 1.0
        return cls(median, radius, mean, growth**0.5, spread * growth)

    def to_unit(self, points: np.ndarray) -> np.ndarray:
        """Return prepared cells over their root mean squared distance, which any input lets float32 hold."""
        factor = self.scale / self.mean_squared_distance**0.5
        prepared = (_clip(points - self.median, self.clip_radius) - self.mean) * factor
        return np.clip(prepared, -1e6, 1e6).astype(np.float32)  # the bound is reached only by an unclipped query


def without_wild_cells(points: np.ndarray, workers: Workers) -> np.ndarray:
    """Draw in the cells that lie so far out that they would drag their neighbours along when these are averaged."""
    sample = points[sample_cells(len(points), _SAMPLED_CELLS, stream(0, "wild cells"))]
    median = _medians(sample)
    radius = _WILD * float(np.quantile(_lengths(sample - median), 0.85)) or np.inf
    row_blocks = blocks(len(points), _BLOCK_VALUES // points.shape[1])
    is_wild = np.concatenate(workers.map(lambda rows: _lengths(points[rows] - median) > radius, row_blocks))
    if is_wild.any():
        points = workers.take(points, np.arange(len(points)))  # a copy, made on all threads
        points[is_wild] = median + _clip(points[is_wild] - median, radius)
    return points


def _medians(columns: np.ndarray) -> np.ndarray:
    return np.median(columns.T.astype(np.float64, order="C"), axis=1, overwrite_input=True)


def _lengths(offsets: np.ndarray) -> np.ndarray:
    return np.sqrt(np.square(offsets).sum(axis=1))


def _clip(offsets: np.ndarray, radius: float) -> np.ndarray:
    """Draw a cell at r > R in to R (1.5 − 0.5 R / r), in place. Far cells keep their order."""
    lengths = _lengths(offsets)
    far = lengths > radius
    ratio = radius / lengths[far, None]
    offsets[far] *= ratio * (1.5 - 0.5 * ratio)
    return offsets


def average_along(affinities: sparse.csr_array, points: np.ndarray, workers: Workers) -> np.ndarray:
    """Return each cell's neighbours' mean under P, itself counted as much as the nearest."""
    edges = affinities.indptr, affinities.indices, affinities.data
    move, means = min(1.0, len(points) / regimes.FEW_CELLS), np.empty_like(points)
    workers.map(partial(_average_rows, points, edges, move, means), blocks(len(points)))
    return means


def _average_rows(
    points: np.ndarray, edges: tuple[np.ndarray, ...], move: float, means: np.ndarray, rows: slice
) -> None:
    _average(points, edges, move, rows.start, means[rows])


@kernel
def _average(points: np.ndarray, edges: tuple[np.ndarray, ...], move: float, first: int, means: np.ndarray) -> None:
    row_starts, _, weights = edges
    shift = np.empty(points.shape[1], points.dtype)
    for row in range(len(means)):
        i = first + row
        total = greatest = 0.0
        for edge in range(row_starts[i], row_starts[i + 1]):
            total += weights[edge]
            greatest = max(greatest, weights[edge])
        shift[:] = 0
        last, scale = row_starts[i + 1], move / (total + greatest)
        for edge in range(row_starts[i], last, 4):  # four at a time, since entering so short a loop costs the most
            (a, wa), (b, wb) = _edge(edges, edge, last, scale), _edge(edges, edge + 1, last, scale)
            (c, wc), (d, wd) = _edge(edges, edge + 2, last, scale), _edge(edges, edge + 3, last, scale)
            for axis in range(len(shift)):
                own = points[i, axis]
                shift[axis] += (
                    wa * (points[a, axis] - own)
                    + wb * (points[b, axis] - own)
                    + wc * (points[c, axis] - own)
                    + wd * (points[d, axis] - own)
                )
        for axis in range(len(shift)):
            means[row, axis] = points[i, axis] + shift[axis]


@inline
def _edge(edges: tuple[np.ndarray, ...], edge: int, last: int, scale: float) -> tuple[np.uint32, np.float32]:
    """Return a neighbour and its share, which is 0 past the end of the row."""
    at = np.uint64(min(edge, last - 1))
    return np.uint32(edges[1][at]), np.float32(scale * edges[2][at] if edge < last else 0)
