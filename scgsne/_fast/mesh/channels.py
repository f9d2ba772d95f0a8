"""A potential with several charges a cell, each in a channel of its own."""

import numpy as np

from ..runtime.jit import kernel
from ..runtime.simd import LANES, eight, load_eight, store, total
from .grid import locate, spline, spline_slope


def spread_channels(cells: np.ndarray, charges: np.ndarray, frame: np.ndarray, shape: tuple[int, int]) -> np.ndarray:
    charges = _in_whole_vectors(charges)
    grid = np.zeros((*shape, charges.shape[1]), np.float32)
    _spread(cells, charges, frame, shape, grid.reshape(-1, charges.shape[1]))
    return grid


def gather_channels(potential: np.ndarray, frame: np.ndarray, cells: np.ndarray, receivers: np.ndarray) -> np.ndarray:
    """Return U · ∇Φ at each cell."""
    sums, by_node = np.empty_like(cells), potential.reshape(-1, potential.shape[2])
    _gather(cells, _in_whole_vectors(receivers), frame, potential.shape[:2], by_node, sums)
    return sums


def _in_whole_vectors(channels: np.ndarray) -> np.ndarray:
    return np.pad(channels, ((0, 0), (0, missing))) if (missing := -channels.shape[1] % LANES) else channels


@kernel
def _spread(
    cells: np.ndarray, charges: np.ndarray, frame: np.ndarray, shape: tuple[int, int], grid: np.ndarray
) -> None:
    for i in range(len(cells)):
        row, t0 = locate(cells[i, 0], frame[0], frame[2], shape[0])
        column, t1 = locate(cells[i, 1], frame[1], frame[2], shape[1])
        down, across = spline(t0), spline(t1)
        for channel in range(0, charges.shape[1], LANES):
            charge = load_eight(charges, (i, channel))
            for node in range(16):
                place = (row + node // 4) * shape[1] + column + node % 4, channel
                store(grid, place, eight(down[node // 4] * across[node % 4]) * charge + load_eight(grid, place))


@kernel
def _gather(
    cells: np.ndarray,
    receivers: np.ndarray,
    frame: np.ndarray,
    shape: tuple[int, ...],
    grid: np.ndarray,
    sums: np.ndarray,
) -> None:
    for i in range(len(cells)):
        row, t0 = locate(cells[i, 0], frame[0], frame[2], shape[0])
        column, t1 = locate(cells[i, 1], frame[1], frame[2], shape[1])
        down, down_slope, across, across_slope = spline(t0), spline_slope(t0), spline(t1), spline_slope(t1)
        g0 = g1 = eight(0)
        for channel in range(0, receivers.shape[1], LANES):
            receiver = load_eight(receivers, (i, channel))
            for node in range(16):
                a, b = node // 4, node % 4
                felt = receiver * load_eight(grid, ((row + a) * shape[1] + column + b, channel))
                g0, g1 = g0 + eight(down_slope[a] * across[b]) * felt, g1 + eight(down[a] * across_slope[b]) * felt
        sums[i, 0], sums[i, 1] = total(g0) * frame[2], total(g1) * frame[2]
