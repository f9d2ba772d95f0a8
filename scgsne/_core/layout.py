"""The map at one iteration, with the summaries that the forces share."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from .runtime.jit import inline, kernel

_LANE_CELLS = 64


@dataclass(frozen=True)
class Layout:
    positions: np.ndarray
    lower: np.ndarray
    upper: np.ndarray
    centre: tuple[np.float32, ...]  # a tuple, so that a kernel is compiled for its length
    mean_squared_distance: float

    @classmethod
    def of(cls, positions: np.ndarray, block_summaries: list[np.ndarray] | None = None) -> Self:
        """Measure `positions`, or combine what `summarize` found in each block of them."""
        summary, spread = _combine(np.array(block_summaries or [summarize(positions)]), len(positions))
        return cls(positions, summary[0], summary[1], tuple(summary[2].astype(np.float32)), spread)

    @property
    def extent(self) -> float:
        """The longest side of the bounding box, kept from zero."""
        return max(*(self.upper - self.lower).tolist(), 1e-2)

    @property
    def n_pairs(self) -> float:
        return len(self.positions) * (len(self.positions) - 1.0)

    def global_normalizer(self, floor: float) -> float:
        """Ẑy = Σ (s² + |y_i − y_j|²)."""
        return self.n_pairs * (floor + self.mean_squared_distance)


@kernel
def summarize(positions: np.ndarray) -> np.ndarray:
    """Return four rows: the least, greatest, sum and sum of squares along each axis."""
    flat, n_axes = positions.ravel(), positions.shape[1]
    # Each of several cells in a row has a summary of its own, so that the loop over them vectorises.
    lanes = np.empty((4, _LANE_CELLS * n_axes))
    summary = np.empty((4, n_axes))
    for k in range(lanes.shape[1]):
        lanes[0, k], lanes[1, k], lanes[2, k], lanes[3, k] = np.inf, -np.inf, 0, 0
    for first in range(0, len(flat), lanes.shape[1]):
        for k in range(min(lanes.shape[1], len(flat) - first)):
            value = np.float64(flat[np.uint64(first + k)])
            _merge(lanes, k, value, value, value, value * value)
    for k in range(lanes.shape[1]):
        if k < n_axes:
            summary[0, k], summary[1, k], summary[2, k], summary[3, k] = np.inf, -np.inf, 0, 0
        _merge(summary, k % n_axes, lanes[0, k], lanes[1, k], lanes[2, k], lanes[3, k])
    return summary


@inline
def _merge(summary: np.ndarray, k: int, least: float, greatest: float, total: float, squares: float) -> None:
    summary[0, k] = least if least < summary[0, k] else summary[0, k]
    summary[1, k] = greatest if greatest > summary[1, k] else summary[1, k]
    summary[2, k] += total
    summary[3, k] += squares


@kernel
def _combine(summaries: np.ndarray, n_cells: int) -> tuple[np.ndarray, float]:
    """Return the bounds and the centre as rows, and the mean squared distance between cells."""
    whole = summaries[0]
    scatter = 0.0
    for axis in range(whole.shape[1]):
        for block in range(1, len(summaries)):
            part = summaries[block]
            _merge(whole, axis, part[0, axis], part[1, axis], part[2, axis], part[3, axis])
        whole[2, axis] /= n_cells
        scatter += whole[3, axis] - n_cells * (whole[2, axis] * whole[2, axis])
    return whole, 2 * abs(scatter) / (n_cells - 1)
