"""A potential with several charges a cell, each in a channel of its own."""

import numpy as np

from ..runtime.jit import kernel
from ..runtime.simd import LANES, eight, load_eight, store, total
from .grid import Mesh, spline, spline_slope


def spread_channels(cells: np.ndarray, charges: np.ndarray, mesh: Mesh) -> np.ndarray:
    charges = _in_whole_vectors(charges)
    grid = np.zeros((*mesh.shape, charges.shape[1]), np.float32)
    _spread(*mesh.stencils(cells), charges, mesh.shape[1], grid.reshape(-1, charges.shape[1]))
    return grid


def gather_channels(potential: np.ndarray, mesh: Mesh, cells: np.ndarray, receivers: np.ndarray) -> np.ndarray:
    """Return U · ∇Φ at each cell."""
    sums, by_node = np.empty_like(cells), potential.reshape(-1, potential.shape[2])
    _gather(*mesh.stencils(cells), _in_whole_vectors(receivers), mesh.shape[1], by_node, sums)
    return sums * mesh.frame[2]


def _in_whole_vectors(channels: np.ndarray) -> np.ndarray:
    return np.pad(channels, ((0, 0), (0, missing))) if (missing := -channels.shape[1] % LANES) else channels


@kernel
def _spread(first_nodes: np.ndarray, past: np.ndarray, charges: np.ndarray, width: int, grid: np.ndarray) -> None:
    for i in range(len(first_nodes)):
        down, across = spline(past[i, 0]), spline(past[i, 1])
        for channel in range(0, charges.shape[1], LANES):
            charge = load_eight(charges, (i, channel))
            for node in range(16):
                place = first_nodes[i] + node // 4 * width + node % 4, channel
                store(grid, place, eight(down[node // 4] * across[node % 4]) * charge + load_eight(grid, place))


@kernel
def _gather(
    first_nodes: np.ndarray, past: np.ndarray, receivers: np.ndarray, width: int, grid: np.ndarray, sums: np.ndarray
) -> None:
    for i in range(len(first_nodes)):
        t0, t1 = past[i, 0], past[i, 1]
        down, down_slope, across, across_slope = spline(t0), spline_slope(t0), spline(t1), spline_slope(t1)
        g0 = g1 = eight(0)
        for channel in range(0, receivers.shape[1], LANES):
            receiver = load_eight(receivers, (i, channel))
            for node in range(16):
                a, b = node // 4, node % 4
                felt = receiver * load_eight(grid, (first_nodes[i] + a * width + b, channel))
                g0, g1 = g0 + eight(down_slope[a] * across[b]) * felt, g1 + eight(down[a] * across_slope[b]) * felt
        sums[i, 0], sums[i, 1] = total(g0), total(g1)
