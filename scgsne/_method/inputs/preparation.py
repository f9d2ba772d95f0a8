"""The input of the global term: centred, with far cells drawn in, and scaled up if it is tiny."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from ... import _regimes as regimes
from ..._errors import InputError
from ..._fast.runtime.workers import Workers, blocks
from ..._fast.sampling import sample_cells, stream
from ..settings import Settings

# Far below this the 1 in 1 + |x_i − x_j|² makes P̂ uniform and the map a disc. Ordinary PCA has about 400.
_LEAST_MEAN_SQUARED_DISTANCE = 100.0
_BLOCK_VALUES = 2**17
_SAMPLED_CELLS = 2000
_WILD = 5.0  # times the radius that holds 85% of the cells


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
        some = np.sort(sample_cells(n_cells, regimes.SUMMARISED_CELLS, stream(0, "median")))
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
    """A sort is several times quicker than `np.median`, whose selection has no SIMD."""
    ordered = np.sort(np.ascontiguousarray(columns.T))
    return ordered[:, [(len(columns) - 1) // 2, len(columns) // 2]].mean(axis=1, dtype=np.float64)


def _lengths(offsets: np.ndarray) -> np.ndarray:
    return np.sqrt(np.einsum("ij,ij->i", offsets, offsets))


def _clip(offsets: np.ndarray, radius: float) -> np.ndarray:
    """Draw a cell at r > R in to R (1.5 − 0.5 R / r), in place. Far cells keep their order."""
    lengths = _lengths(offsets)
    far = lengths > radius
    ratio = radius / lengths[far, None]
    offsets[far] *= ratio * (1.5 - 0.5 * ratio)
    return offsets
