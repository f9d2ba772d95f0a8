"""Global repulsion: −4λ Σ_j p̂_ij (y_i − y_j) / (s² + |y_i − y_j|²)."""

from functools import partial

import numpy as np

from ..convolution import Convolution
from ..floor import Floor
from ..jit import inline, kernel
from ..layout import Layout
from ..mesh import MARGIN_NODES, Mesh, locate, spline, spline_slope
from ..workers import Task, Workers, iteration_blocks
from .all_pairs import by_axis, pair_blocks

NODES = 32  # 1.3% force error on PBMC data, and the same scores as 48
REFRESH = 10  # iterations at most; recall is within 1% of refreshing at each


class ExactGlobalRepulsion:
    def __init__(self, lam: float, floor: Floor, weights: np.ndarray) -> None:
        """`weights` is `Target.weight_matrix`."""
        self._lam, self._floor, self._weights = lam, floor, weights

    def plan(self, layout: Layout) -> list[Task]:
        axes = by_axis(layout.positions)
        self._sums = np.empty((axes.shape[1], 3), axes.dtype)
        self._strength = 4 * self._lam / layout.n_pairs
        return [
            partial(_sum_pairs, axes, rows.start, self._weights[rows], self._floor.value, self._sums[rows])
            for rows in pair_blocks(axes.shape[1])
        ]

    def add_to(self, gradient: np.ndarray, rows: slice) -> None:
        gradient -= self._strength * self._sums[rows, : gradient.shape[1]]


class MeshGlobalRepulsion:
    """p̂_ij ∝ U_i · V_j, so the sum is U_i · ∇Φ(y_i), where Φ(y) = Σ_j V_j ½ log(s² + |y − y_j|²).

    Between refreshes each cell's force is only rescaled for the growth of the map. Left as it was, it
    would lag behind the global attraction that it nearly cancels, and the whole map would pulse.
    """

    def __init__(
        self,
        lam: float,
        floor: Floor,
        channels: tuple[np.ndarray, np.ndarray],
        workers: Workers,
        *,
        learning_rate: float,
        nodes: int = NODES,
    ) -> None:
        """`channels` holds V and U, a row a cell."""
        self._lam, self._floor, self._workers = lam, floor, workers
        self._learning_rate, self._nodes = learning_rate, nodes
        self._sources, self._receivers = channels
        self._sums = np.empty((len(self._sources), 2), np.float32)
        self._age = REFRESH

    def plan(self, layout: Layout) -> list[Task]:
        spread = max(layout.mean_squared_distance, 1e-30)
        typical_push = spread**0.5 / (self._floor.value + spread)
        # The share of its way to the centre that one step of the global attraction alone would take a cell.
        # In a small map it nears 1, and a stale force would blow up a map whose true minimum is collapsed.
        stiffness = 4 * self._lam * self._learning_rate / (len(layout.positions) * (self._floor.value + spread))
        is_stale = self._age >= REFRESH or self._age * stiffness >= 1
        if is_stale:
            self._push_at_refresh, self._age = typical_push, 0
        self._age += 1
        self._strength = np.float32(4 * self._lam / layout.n_pairs * typical_push / self._push_at_refresh)
        return [partial(self._refresh, layout)] if is_stale else []

    def add_to(self, gradient: np.ndarray, rows: slice) -> None:
        if self._age == 1:
            _gather_sums(self._cells[rows], self._receivers[rows], self._potential, self._mesh.frame, self._sums[rows])
        gradient -= self._strength * self._sums[rows]

    def _refresh(self, layout: Layout) -> None:
        self._cells = layout.positions
        self._mesh, self._potential = channel_potential(
            layout, self._sources, self._floor.value, self._nodes, self._workers
        )


def channel_potential(
    layout: Layout, sources: np.ndarray, floor: float, nodes: int, workers: Workers
) -> tuple[Mesh, np.ndarray]:
    """Return a mesh of at most `nodes` a side over the layout's bounds, and Φ on it."""
    extent = layout.extent
    mesh = Mesh.over(layout.lower, layout.upper, extent / (nodes - MARGIN_NODES))
    parts = workers.map(
        lambda rows: _spread(layout.positions[rows], sources[rows], mesh.frame, mesh.shape),
        iteration_blocks(len(sources)),
    )
    # Only the slope counts, so a constant is taken off to leave float32 its digits.
    convolution = Convolution(mesh, lambda squared: 0.5 * np.log((floor + squared) / (floor + extent**2)))
    return mesh, convolution(np.sum(parts, axis=0), workers)


@inline
def gather_channels(
    potential: np.ndarray, frame: np.ndarray, receiver: np.ndarray, y0: np.float32, y1: np.float32
) -> tuple[np.float32, np.float32]:
    """Return U · ∇Φ at one point."""
    row, t0 = locate(y0, frame[0], frame[2], potential.shape[0])
    column, t1 = locate(y1, frame[1], frame[2], potential.shape[1])
    down, down_slope, across, across_slope = spline(t0), spline_slope(t0), spline(t1), spline_slope(t1)
    g0 = g1 = np.float32(0)
    for channel in range(len(receiver)):
        c0 = c1 = np.float32(0)
        for a in range(4):
            value = slope = np.float32(0)
            for b in range(4):
                node = potential[np.uint64(row + a), np.uint64(column + b), channel]
                value += across[b] * node
                slope += across_slope[b] * node
            c0 += down_slope[a] * value
            c1 += down[a] * slope
        g0 += receiver[channel] * c0
        g1 += receiver[channel] * c1
    return g0 * frame[2], g1 * frame[2]


@kernel
def _sum_pairs(axes: np.ndarray, first: int, weights: np.ndarray, floor: float, sums: np.ndarray) -> None:
    s2 = axes.dtype.type(floor)
    for row in range(len(sums)):
        y0, y1, y2 = axes[0, first + row], axes[1, first + row], axes[2, first + row]
        g0 = g1 = g2 = axes.dtype.type(0)
        for j in range(axes.shape[1]):
            d0, d1, d2 = y0 - axes[0, j], y1 - axes[1, j], y2 - axes[2, j]
            push = weights[row, j] / (s2 + d0 * d0 + d1 * d1 + d2 * d2)
            g0 += push * d0
            g1 += push * d1
            g2 += push * d2
        sums[row, 0], sums[row, 1], sums[row, 2] = g0, g1, g2


@kernel
def _spread(cells: np.ndarray, sources: np.ndarray, frame: np.ndarray, shape: tuple[int, int]) -> np.ndarray:
    n_channels = sources.shape[1]
    charges = np.zeros((shape[0], shape[1] * n_channels), np.float32)
    line = np.empty(4 * n_channels, np.float32)  # one row of the stencil, which is contiguous in the mesh
    for i in range(len(cells)):
        row, t0 = locate(cells[i, 0], frame[0], frame[2], shape[0])
        column, t1 = locate(cells[i, 1], frame[1], frame[2], shape[1])
        down, across = spline(t0), spline(t1)
        for channel in range(n_channels):
            for b in range(4):
                line[np.uint64(b * n_channels + channel)] = across[b] * sources[i, channel]
        for a in range(4):
            for k in range(len(line)):
                charges[np.uint64(row + a), np.uint64(column * n_channels + k)] += down[a] * line[k]
    return charges.reshape(shape[0], shape[1], n_channels)


@kernel
def _gather_sums(
    cells: np.ndarray, receivers: np.ndarray, potential: np.ndarray, frame: np.ndarray, sums: np.ndarray
) -> None:
    for i in range(len(cells)):
        sums[i, 0], sums[i, 1] = gather_channels(potential, frame, receivers[i], cells[i, 0], cells[i, 1])
