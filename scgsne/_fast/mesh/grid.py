"""A square-celled grid over the map, and the cubic B-splines that tie cells to its nodes."""

from dataclasses import dataclass
from functools import cache
from itertools import pairwise
from typing import Self

import numpy as np

from ..runtime.jit import inline, kernel
from ..runtime.simd import Vector, four

MARGIN_NODES = 5  # a spline reaches two nodes to each side; one more absorbs rounding

# The weights of a cell's four nodes as polynomials in how far it lies past the second, highest power first.
_WEIGHTS = np.array([[-1, 3, -3, 1], [3, -6, 3, 0], [-3, 0, 3, 0], [1, 4, 1, 0]]) / 6
_CUBIC = tuple(map(tuple, _WEIGHTS.astype(np.float32)))
_SLOPE = tuple(map(tuple, (_WEIGHTS[:3] * [[3], [2], [1]]).astype(np.float32)))

# For each cell, the first of its 4 × 4 nodes, counted row by row, and how far it lies past the second along each axis.
Stencils = tuple[np.ndarray, np.ndarray]


@dataclass(frozen=True)
class Mesh:
    shape: tuple[int, int]
    spacing: float
    frame: np.ndarray  # for kernels: the two coordinates of node (0, 0), and 1 / spacing

    @classmethod
    def over(cls, lower: np.ndarray, upper: np.ndarray, spacing: float) -> Self:
        (top, left), (bottom, right) = lower.tolist(), upper.tolist()
        rows, columns = (_round_up(int(side / spacing) + MARGIN_NODES) for side in (bottom - top, right - left))
        origin = (top + bottom - spacing * (rows - 1)) / 2, (left + right - spacing * (columns - 1)) / 2
        return cls((rows, columns), spacing, np.array([*origin, 1 / spacing], np.float32))

    def stencils(self, positions: np.ndarray) -> Stencils:
        first_nodes, past = np.empty(len(positions), np.uint32), np.empty_like(positions)
        top, left, inverse_spacing = self.frame
        _fill_stencils(positions.reshape(-1), top, left, inverse_spacing, *self.shape, first_nodes, past.reshape(-1))
        return first_nodes, past

    def bands(self, positions: np.ndarray, n_threads: int) -> list[tuple[int, int]]:
        """Give each thread a range of mesh rows with about as many cells as the others.

        A node has one owner, who adds cells to it in their order, so where the cuts fall changes no sum.
        """
        count = min(n_threads, 1 + len(positions) // 8192)
        if count == 1:
            return [(0, self.shape[0])]
        heights = np.sort(positions[:: len(positions) // 256, 0])
        cuts = (heights[len(heights) * np.arange(1, count) // count] - self.frame[0]) * self.frame[2] + 1
        edges = [0, *np.clip(cuts, 0, self.shape[0]).astype(int).tolist(), self.shape[0]]
        return list(pairwise(edges))


@cache
def _round_up(nodes: int) -> int:
    """Return a size that transforms quickly, from a ladder so sparse that a growing map seldom needs a new one."""
    unit = 2 ** max(0, nodes.bit_length() - 5)
    return next(unit * step for step in (8, 12, 16, 18, 20, 24, 27, 30, 32) if unit * step >= nodes)


@kernel
def _fill_stencils(
    coordinates: np.ndarray,
    top: np.float32,
    left: np.float32,
    inverse_spacing: np.float32,
    n_rows: int,
    n_columns: int,
    first_nodes: np.ndarray,
    past: np.ndarray,
) -> None:
    """A loop of its own takes eight cells at a time, which those that visit the nodes cannot."""
    for i in range(len(first_nodes)):
        row, past[2 * i] = locate(coordinates[2 * i], top, inverse_spacing, n_rows)
        column, past[2 * i + 1] = locate(coordinates[2 * i + 1], left, inverse_spacing, n_columns)
        first_nodes[i] = row * n_columns + column


@inline
def locate(
    coordinate: np.float32, origin: np.float32, inverse_spacing: np.float32, n_nodes: int
) -> tuple[np.int32, np.float32]:
    """Return the first of a cell's four nodes along an axis, and how far it lies past the second."""
    place = (coordinate - origin) * inverse_spacing
    inside, last = place if place > 1 else np.float32(1), np.float32(n_nodes - 3)
    node = np.int32(inside if inside < last else last)
    return node - 1, place - np.float32(node)


@inline
def spline(t: np.float32) -> Vector:
    return ((four(_CUBIC[0]) * four(t) + four(_CUBIC[1])) * four(t) + four(_CUBIC[2])) * four(t) + four(_CUBIC[3])


@inline
def spline_slope(t: np.float32) -> Vector:
    return (four(_SLOPE[0]) * four(t) + four(_SLOPE[1])) * four(t) + four(_SLOPE[2])
