"""A potential with several charges a cell, each in a channel of its own."""

import numpy as np

from ..runtime.jit import kernel
from .grid import locate, spline, spline_slope


def spread_channels(cells: np.ndarray, charges: np.ndarray, frame: np.ndarray, shape: tuple[int, int]) -> np.ndarray:
    grid = np.zeros((*shape, charges.shape[1]), np.float32)
    _spread(cells, charges, frame, shape, grid.reshape(shape[0], -1))
    return grid


@kernel
def _spread(
    cells: np.ndarray, charges: np.ndarray, frame: np.ndarray, shape: tuple[int, int], grid: np.ndarray
) -> None:
    n_channels = charges.shape[1]
    line = np.empty(4 * n_channels, np.float32)  # one row of the stencil, which is contiguous in the mesh
    for i in range(len(cells)):
        row, t0 = locate(cells[i, 0], frame[0], frame[2], shape[0])
        column, t1 = locate(cells[i, 1], frame[1], frame[2], shape[1])
        down, across = spline(t0), spline(t1)
        for channel in range(n_channels):
            for b in range(4):
                line[np.uint64(b * n_channels + channel)] = across[b] * charges[i, channel]
        for a in range(4):
            for k in range(len(line)):
                grid[np.uint64(row + a), np.uint64(column * n_channels + k)] += down[a] * line[k]


def gather_channels(potential: np.ndarray, frame: np.ndarray, cells: np.ndarray, receivers: np.ndarray) -> np.ndarray:
    """Return U · ∇Φ at each cell."""
    sums = np.empty_like(cells)
    _gather(cells, receivers, potential, frame, sums)
    return sums


@kernel
def _gather(
    cells: np.ndarray, receivers: np.ndarray, potential: np.ndarray, frame: np.ndarray, sums: np.ndarray
) -> None:
    for i in range(len(cells)):
        row, t0 = locate(cells[i, 0], frame[0], frame[2], potential.shape[0])
        column, t1 = locate(cells[i, 1], frame[1], frame[2], potential.shape[1])
        down, down_slope, across, across_slope = spline(t0), spline_slope(t0), spline(t1), spline_slope(t1)
        g0 = g1 = np.float32(0)
        for channel in range(receivers.shape[1]):
            c0 = c1 = np.float32(0)
            for a in range(4):
                value = slope = np.float32(0)
                for b in range(4):
                    node = potential[np.uint64(row + a), np.uint64(column + b), channel]
                    value += across[b] * node
                    slope += across_slope[b] * node
                c0 += down_slope[a] * value
                c1 += down[a] * slope
            g0 += receivers[i, channel] * c0
            g1 += receivers[i, channel] * c1
        sums[i, 0], sums[i, 1] = g0 * frame[2], g1 * frame[2]
