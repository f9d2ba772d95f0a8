"""Σ_ij exp(−|y_i − y_j|² / 2σ²) and its slope, with no convolution.

A cubic B-spline on the way to the nodes and another on the way back are close to that Gaussian, at a spacing of √1.5 σ.
"""

import numpy as np

from ..layout import Layout
from ..runtime.jit import kernel
from ..runtime.simd import four, load_four, store, total
from ..runtime.workers import Workers, iteration_blocks
from .cauchy import Potential, charges_on
from .grid import MARGIN_NODES, Mesh, locate, spline, spline_slope

_OWN, _OWN_RIPPLE = 0.4794, 0.0399  # the sum of a spline's squared weights: its mean, and its excess on a node
_MOST_NODES = {2: 1500, 3: 150}  # a side. Only a far-flung map would need more, and gets a wider Gaussian


def log_crowding(layout: Layout, width: float, workers: Workers, weight: float = 1) -> tuple[float, np.ndarray]:
    """Return the logarithm of the sum at σ = `width`, and `weight` times its slope for each cell."""
    positions, n_axes = layout.positions, layout.positions.shape[1]
    spacing = max(1.5**0.5 * width, layout.extent / _MOST_NODES[n_axes])
    if n_axes == 2:
        mesh = Mesh.over(layout.lower, layout.upper, spacing)
        charges = charges_on(mesh, positions, workers)
    else:
        frame = np.array([*(layout.lower - 2 * spacing), 1 / spacing], np.float32)
        charges = np.zeros(((layout.upper - layout.lower) / spacing).astype(int) + MARGIN_NODES + 1, np.float32)
        _spread_in_space(positions, frame, charges.shape, charges.reshape(-1))
    squares = float(np.einsum("ij,ij->i", *[charges.reshape(len(charges), -1)] * 2).sum(dtype=np.float64))
    strength = 2 * weight / squares
    if n_axes == 2:
        slopes = Potential(mesh, charges, _OWN * _OWN_RIPPLE, squares).slopes(positions, strength, workers)
    else:
        slopes, grid = np.empty_like(positions), (frame, charges.shape, charges.reshape(-1))
        workers.map(
            lambda rows: _push_in_space(positions[rows], *grid, strength, slopes[rows]), iteration_blocks(len(slopes))
        )
    return float(np.log(squares / _OWN**n_axes)), slopes


@kernel
def _spread_in_space(positions: np.ndarray, frame: np.ndarray, shape: tuple[int, ...], charges: np.ndarray) -> None:
    for i in range(len(positions)):
        layer, t0 = locate(positions[i, 0], frame[0], frame[3], shape[0])
        row, t1 = locate(positions[i, 1], frame[1], frame[3], shape[1])
        column, t2 = locate(positions[i, 2], frame[2], frame[3], shape[2])
        deep, down, across = spline(t0), spline(t1), spline(t2)
        for node in range(16):
            at = ((layer + node // 4) * shape[1] + row + node % 4) * shape[2] + column
            store(charges, at, four(deep[node // 4] * down[node % 4]) * across + load_four(charges, at))


@kernel
def _push_in_space(
    cells: np.ndarray,
    frame: np.ndarray,
    shape: tuple[int, ...],
    charges: np.ndarray,
    strength: float,
    slopes: np.ndarray,
) -> None:
    factor = np.float32(strength) * frame[3]
    for i in range(len(cells)):
        layer, t0 = locate(cells[i, 0], frame[0], frame[3], shape[0])
        row, t1 = locate(cells[i, 1], frame[1], frame[3], shape[1])
        column, t2 = locate(cells[i, 2], frame[2], frame[3], shape[2])
        deep, down, across = spline(t0), spline(t1), spline(t2)
        deep_slope, down_slope = spline_slope(t0), spline_slope(t1)
        g0 = g1 = g2 = four(0)
        for node in range(16):
            a, b = node // 4, node % 4
            weight = four(deep[a] * down[b])
            others = load_four(charges, ((layer + a) * shape[1] + row + b) * shape[2] + column) - weight * across
            g0, g1 = g0 + four(deep_slope[a] * down[b]) * others, g1 + four(deep[a] * down_slope[b]) * others
            g2 = g2 + weight * others
        slopes[i, 0], slopes[i, 1] = factor * total(g0 * across), factor * total(g1 * across)
        slopes[i, 2] = factor * total(g2 * spline_slope(t2))
