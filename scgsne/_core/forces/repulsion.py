"""Repulsion between all cells: −4 Σ_j w_ij² (y_i − y_j) / Z, with Z = Σ w."""

import math
from functools import partial
from itertools import chain, repeat

import numpy as np

from ..convolution import Convolution
from ..jit import kernel
from ..lanes import load, multiply_add, splat, store
from ..layout import Layout
from ..mesh import Mesh, gather, locate, spline
from ..workers import Task, Workers
from .all_pairs import by_axis, pair_blocks

SPACING = 0.65
_ROUGHEST_SPACING = 1.6  # in rough iterations; only the last ones decide who ends up beside whom
_COARSENING = 1.25
_LEAST_NODES = 32  # across a small map, whose forces vary within one unit


class ExactRepulsion:
    def plan(self, layout: Layout) -> list[Task]:
        axes = by_axis(layout.positions)
        self._sums = np.empty((axes.shape[1], 4), axes.dtype)
        return [partial(_sum_pairs, axes, rows.start, self._sums[rows]) for rows in pair_blocks(axes.shape[1])]

    @property
    def normalizer(self) -> float:
        return float(self._sums[:, 3].sum(dtype=np.float64))

    def add_to(self, gradient: np.ndarray, rows: slice) -> None:
        gradient -= 4 / self.normalizer * self._sums[rows, : gradient.shape[1]]


class MeshRepulsion:
    """With φ(y) = Σ_j w(y − y_j), the sum is −½ ∇φ(y_i), and Z is Σ_i φ(y_i) less each cell's own part."""

    def __init__(
        self, workers: Workers, spacing: float = SPACING, *, n_rough: int = 0, rough_nodes: float = math.inf
    ) -> None:
        """In its first `n_rough` iterations the mesh is coarsened towards `rough_nodes` a side."""
        self._workers, self._spacing = workers, spacing
        self._node_budgets = chain(repeat(rough_nodes, n_rough), repeat(math.inf))
        self._convolution: Convolution | None = None

    def plan(self, layout: Layout) -> list[Task]:
        return [partial(self.solve, layout)]

    def solve(self, layout: Layout) -> None:
        positions = layout.positions
        self._positions = positions
        self.mesh = mesh = Mesh.over(
            layout.lower, layout.upper, _fit_spacing(self._spacing, next(self._node_budgets), layout)
        )
        if self._convolution is None or not self._convolution.suits(mesh):
            self._convolution = Convolution(mesh, lambda squared: 1 / (1 + squared))
        charges = np.empty(mesh.shape, np.float32)
        # Every band passes over all cells, so there are none for the threads that are busy with the attraction.
        bands = mesh.bands(positions, (self._workers.count + 1) // 2)
        self._workers.map(lambda band: _spread(positions, mesh.frame, band, charges), bands)
        self.potential = self._convolution(charges, self._workers)
        own_potential, self._ripple = self._convolution.self_potential
        total = _inner_product(charges, self.potential) - len(positions) * own_potential
        # By Jensen's inequality Z is at least this, and the mesh's error can exceed the Z of a few scattered cells.
        self.normalizer = max(total, layout.n_pairs / (1 + layout.mean_squared_distance))

    def add_to(self, gradient: np.ndarray, rows: slice) -> None:
        _push(self._positions[rows], self.potential, self.mesh.frame, self._ripple, 2 / self.normalizer, gradient)


def _fit_spacing(spacing: float, node_budget: float, layout: Layout) -> float:
    """Refine under a small map and coarsen under a far-flung one, in steps so that the spectrum is reused."""
    nodes = layout.extent / spacing
    hard_limit = max(1024.0, 3 * len(layout.positions) ** 0.5)
    most_nodes = min(hard_limit, max(node_budget, _COARSENING * layout.extent / _ROUGHEST_SPACING, 2 * _LEAST_NODES))
    if nodes < _LEAST_NODES:
        return spacing / 2 ** math.ceil(math.log2(_LEAST_NODES / nodes))
    return spacing * _COARSENING ** max(0, math.ceil(math.log(nodes / most_nodes, _COARSENING)))


@kernel
def _sum_pairs(axes: np.ndarray, first: int, sums: np.ndarray) -> None:
    """Fill in Σ_j w² (y_i − y_j) and, in a fourth column, Σ_j w, for the cells from `first` on."""
    zero, one = axes.dtype.type(0), axes.dtype.type(1)
    for row in range(len(sums)):
        i = first + row
        y0, y1, y2 = axes[0, i], axes[1, i], axes[2, i]
        g0 = g1 = g2 = total = zero
        for j in range(axes.shape[1]):
            d0, d1, d2 = y0 - axes[0, j], y1 - axes[1, j], y2 - axes[2, j]
            w = one / (one + d0 * d0 + d1 * d1 + d2 * d2)
            total += w if j != i else zero
            g0 += w * w * d0
            g1 += w * w * d1
            g2 += w * w * d2
        sums[row, 0], sums[row, 1], sums[row, 2], sums[row, 3] = g0, g1, g2, total


@kernel
def _spread(positions: np.ndarray, frame: np.ndarray, band: tuple[int, int], charges: np.ndarray) -> None:
    top, bottom = band
    charges[top:bottom] = 0
    origin0, origin1, inverse_spacing = frame[0], frame[1], frame[2]
    for i in range(len(positions)):
        row, t0 = locate(positions[i, 0], origin0, inverse_spacing, charges.shape[0])
        if row + 4 <= top or row >= bottom:
            continue
        column, t1 = locate(positions[i, 1], origin1, inverse_spacing, charges.shape[1])
        down, across = spline(t0), spline(t1)
        for a in range(4):
            if top <= row + a < bottom:
                store(charges, row + a, column, multiply_add(splat(down[a]), across, load(charges, row + a, column)))


@kernel
def _inner_product(charges: np.ndarray, potential: np.ndarray) -> float:
    total = 0.0
    for row in range(charges.shape[0]):
        in_row = np.float32(0)
        for column in range(charges.shape[1]):
            in_row += charges[row, column] * potential[row, column]
        total += float(in_row)
    return total


@kernel
def _push(
    cells: np.ndarray, potential: np.ndarray, frame: np.ndarray, ripple: float, strength: float, gradient: np.ndarray
) -> None:
    # A cell's own potential is close to c − 16 ripple t² (1 − t)² along each axis. The force that this gives,
    # which would pin cells between the nodes, is taken off.
    own = np.float32(16 * ripple) * frame[2]
    one = np.float32(1)
    for i in range(len(cells)):
        g0, g1 = gather(potential, frame, cells[i, 0], cells[i, 1])
        t0 = locate(cells[i, 0], frame[0], frame[2], potential.shape[0])[1]
        t1 = locate(cells[i, 1], frame[1], frame[2], potential.shape[1])[1]
        gradient[i, 0] += np.float32(strength) * (g0 + own * t0 * (one - t0) * (one - t0 - t0))
        gradient[i, 1] += np.float32(strength) * (g1 + own * t1 * (one - t1) * (one - t1 - t1))
