"""The map at one iteration, with the summaries that the forces share."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from .runtime.jit import inline, kernel

Summary = tuple[tuple[float, float, float, float], ...]  # for each axis: the least, greatest, sum and sum of squares


@dataclass(frozen=True)
class Layout:
    positions: np.ndarray
    lower: np.ndarray
    upper: np.ndarray
    centre: tuple[np.float32, ...]  # a tuple, so that a kernel is compiled for its length
    mean_squared_distance: float

    @classmethod
    def of(cls, positions: np.ndarray, block_summaries: list[Summary] | None = None) -> Self:
        """Measure `positions`, or combine what `summarize` found in each block of them."""
        summaries, n_cells = block_summaries or [summarize(positions)], len(positions)
        by_axis = [list(zip(*axis, strict=True)) for axis in zip(*summaries, strict=True)][: positions.shape[1]]
        lower, upper, centre, squares = zip(
            *((min(a), max(b), sum(c) / n_cells, sum(d)) for a, b, c, d in by_axis), strict=True
        )
        scatter = sum(squares) - n_cells * sum(mean * mean for mean in centre)
        return cls(
            positions,
            np.array(lower),
            np.array(upper),
            tuple(map(np.float32, centre)),
            2 * abs(scatter) / (n_cells - 1),
        )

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
def summarize(positions: np.ndarray) -> Summary:
    first = second = third = np.inf, -np.inf, 0.0, 0.0
    for i in range(len(positions)):
        first, second = _including(first, positions[i, 0]), _including(second, positions[i, 1])
        third = _including(third, positions[i, 2]) if positions.shape[1] == 3 else third
    return first, second, third


@inline
def _including(summary: tuple[float, float, float, float], coordinate: np.float32) -> tuple[float, float, float, float]:
    (least, greatest, total, squares), value = summary, float(np.float64(coordinate))
    return (
        value if value < least else least,
        value if value > greatest else greatest,
        total + value,
        squares + value * value,
    )
