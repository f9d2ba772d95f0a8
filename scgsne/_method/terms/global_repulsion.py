"""Global repulsion: the cost λ Σ p̂_ij log(p̂_ij v_ij), and the force −4λ Σ_j p̂_ij v_ij (y_i − y_j)."""

from collections.abc import Callable
from functools import partial

import numpy as np

from ..._fast.distances import squared_pair_distances
from ..._fast.layout import Layout
from ..._fast.mesh.channels import gather_channels, spread_channels
from ..._fast.mesh.convolution import Convolution
from ..._fast.mesh.grid import MARGIN_NODES, Mesh
from ..._fast.runtime.jit import kernel
from ..._fast.runtime.workers import Workers, blocks
from ..._fast.sampling import random_pairs, stream
from ..._fast.tree.sums import lump, sum_lumps
from ..inputs.long_distances import LongDistances, receivers_of
from ..problem import Problem
from ..recipe import Stage
from .term import Costs, Field, FixedMap, Force, Iteration, NewCells, Term, Work, add_scaled, by_axis, pair_blocks

NODES = 32  # with 14 components and a floor of 1, 2.9% force error on PBMC data; the same scores as 48
_NODES_FOR_NEW_CELLS = 64  # finer than in a fit, since the field is built only once
_SAMPLED_PAIRS, _BLOCK_PAIRS, _BLOCK_CELLS = 2**17, 2**14, 10_000

Sums = Callable[[np.ndarray, np.ndarray], np.ndarray]  # from the positions and the U of some cells to U · ∇Φ


class GlobalRepulsion(Term):
    is_far_reaching = True

    def costs(self, problem: Problem, stage: Stage, fixed: FixedMap) -> Costs:
        """Over all pairs or a fixed sample. It is taken from the whole divergence, whose sampling errors cancel."""
        positions, model = fixed.layout.positions, fixed.model
        n_cells = len(positions)
        n_pairs = n_cells * (n_cells - 1)
        sample = None
        if stage.sums != "all pairs" and n_pairs > _SAMPLED_PAIRS:
            n_pairs, sample = _SAMPLED_PAIRS, random_pairs(n_cells, _SAMPLED_PAIRS, stream(0, "cost"))

        def sums(block: slice) -> np.ndarray:
            if sample is None:
                first, other = np.divmod(np.arange(block.start, block.stop), n_cells - 1)
                second = other + (other >= first)
            else:
                first, second = sample[0][block], sample[1][block]
            p = problem.long_distances.pair_weights(first, second)
            q = np.float64(model.floor) + squared_pair_distances(positions, first, second)
            return np.array([p.sum(), q.sum(), (p * np.log(p / q)).sum()])

        p_total, q_total, divergence = np.sum(fixed.workers.map(sums, blocks(n_pairs, _BLOCK_PAIRS)), axis=0)
        return {"global": (stage.lam, float(divergence / p_total + np.log(q_total / p_total / model.z_hat_y)))}

    def force(self, problem: Problem, stage: Stage, workers: Workers) -> Force | None:
        if not stage.lam:
            return None
        if stage.sums == "all pairs":
            return ExactGlobalRepulsion(stage.lam, problem.long_distances.weight_matrix(workers))
        return FastGlobalRepulsion(problem.long_distances, problem.order, stage, workers)

    def field(self, fixed: FixedMap) -> Field:
        layout, model = fixed.layout, fixed.model
        sums = _solve(layout, fixed.charges, model.floor, _NODES_FOR_NEW_CELLS, fixed.workers)
        return partial(
            _on_new_cells, sums, np.float32(-2 * model.lam * model.ease * len(layout.positions) / layout.n_pairs)
        )


def _on_new_cells(sums: Sums, strength: np.float32, positions: np.ndarray, cells: NewCells) -> np.ndarray:
    return strength * sums(positions, cells.receivers)


class ExactGlobalRepulsion:
    def __init__(self, lam: float, weights: np.ndarray) -> None:
        """`weights` is `LongDistances.weight_matrix`."""
        self._lam, self._weights = lam, weights

    def at(self, now: Iteration) -> Work:
        axes = by_axis(now.layout.positions)
        sums = np.empty((axes.shape[1], 3), axes.dtype)
        strength = 4 * self._lam / now.layout.n_pairs

        def push(rows: slice) -> None:
            _sum_pairs(axes, rows.start, self._weights[rows], now.floor, sums[rows])

        def add_to(gradient: np.ndarray, rows: slice) -> None:
            gradient -= strength * sums[rows, : gradient.shape[1]]

        return Work([partial(push, rows) for rows in pair_blocks(len(sums))], add_to)


class FastGlobalRepulsion:
    """p̂_ij ∝ U_i · V_j, so the sum is U_i · ∇Φ(y_i), where Φ(y) = Σ_j V_j ½ log(s² + |y − y_j|²).

    In two dimensions Φ is found on a mesh, and in three the cells j are lumped into boxes.

    Between refreshes each cell's force is only rescaled for the growth of the map. Left as it was, it
    would lag behind the global attraction that it nearly cancels, and the whole map would pulse.
    """

    def __init__(
        self, long_distances: LongDistances, order: np.ndarray, stage: Stage, workers: Workers, nodes: int = NODES
    ) -> None:
        """Row k of the map is cell `order[k]` of `long_distances`."""
        self._lam, self._learning_rate, self._refresh = stage.lam, stage.learning_rate, stage.global_refresh
        self._nodes, self._workers = nodes, workers
        self._charges, self._preparation = workers.take(long_distances.charges, order), long_distances.preparation
        # What the last refresh found.
        self._sums = np.empty((0, 0), np.float32)
        self._refreshed_at, self._push_at_refresh = -self._refresh, 1.0

    def at(self, now: Iteration) -> Work:
        layout, floor = now.layout, now.floor
        spread = max(layout.mean_squared_distance, 1e-30)
        typical_push = spread**0.5 / (floor + spread)
        # The share of its way to the centre that one step of the global attraction alone would take a cell.
        # In a small map it nears 1, and a stale force would blow up a map whose true minimum is collapsed.
        stiffness = 4 * self._lam * self._learning_rate / (len(layout.positions) * (floor + spread))
        age = now.number - self._refreshed_at
        if is_stale := age >= self._refresh or age * stiffness >= 1:
            self._refreshed_at, self._push_at_refresh = now.number, typical_push
        strength = np.float32(4 * self._lam / layout.n_pairs * typical_push / self._push_at_refresh)

        def add_to(gradient: np.ndarray, rows: slice) -> None:
            add_scaled(gradient, -float(strength), self._sums[rows])

        return Work([partial(self._find_sums, layout, floor)] if is_stale else [], add_to)

    def _find_sums(self, layout: Layout, floor: float) -> None:
        sums_at = _solve(layout, self._charges, floor, self._nodes, self._workers)

        def of_rows(rows: slice) -> np.ndarray:
            return sums_at(layout.positions[rows], receivers_of(self._charges[rows], self._preparation))

        self._sums = np.concatenate(self._workers.map(of_rows, blocks(len(layout.positions), _BLOCK_CELLS)))


def _solve(layout: Layout, charges: np.ndarray, floor: float, nodes: int, workers: Workers) -> Sums:
    """In two dimensions, Φ is found on a mesh of at most `nodes` a side over the layout's bounds."""
    if layout.positions.shape[1] == 3:
        return partial(sum_lumps, lump(layout, charges, floor))
    extent = layout.extent
    mesh = Mesh.over(layout.lower, layout.upper, extent / (nodes - MARGIN_NODES))
    parts = workers.map(
        lambda rows: spread_channels(layout.positions[rows], charges[rows], mesh),
        blocks(len(layout.positions), _BLOCK_CELLS),
    )
    # Only the slope counts, so a constant is taken off to leave float32 its digits.
    convolution = Convolution(mesh, lambda squared: 0.5 * np.log((floor + squared) / (floor + extent**2)))
    return partial(gather_channels, convolution(np.sum(parts, axis=0), workers), mesh)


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
