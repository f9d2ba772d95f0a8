"""Local radii on the map that follow those in the data (Narayan, Berger & Cho 2021).

    value = 1 − mean(r t) / √(mean r² + 0.1),   r_i = log (Σ_j w_ij |y_i − y_j|² / Σ_j w_ij), less its mean

The sums are over a cell's edges, and t is the standardised logarithm of its radius in the data. But for the 0.1, which
keeps an even map from being moved by noise, the value is one less the correlation of the two.
"""

import numpy as np
from scipy import sparse

from ..._fast.layout import Layout
from ..._fast.ordering import reordered
from ..._fast.runtime.jit import inline, kernel
from ..._fast.runtime.workers import Once, Workers, blocks
from ..inputs.affinities import Edges, edges_of
from ..problem import Problem
from ..recipe import Stage
from .term import Costs, FixedMap, Force, Iteration, Term, Work

_LEAST_VARIANCE = 0.1
_LEAST_LENGTHS = 1e-2  # added to a cell's sum, or copies would have no radius


class Density(Term):
    def force(self, problem: Problem, stage: Stage, workers: Workers) -> Force | None:
        if problem.radii is None or not stage.density:
            return None
        return Radii(reordered(problem.affinities, problem.order, workers), problem.radii, stage.density, workers)

    def costs(self, problem: Problem, stage: Stage, fixed: FixedMap) -> Costs:
        if problem.radii is None:
            return {}
        value = Radii(problem.affinities, problem.radii, 1, fixed.workers).measure(fixed.layout)[0]
        return {"density": (stage.density, value)}


class Radii:
    """∂value/∂y_i = 2 Σ_j (k_i + k_j) w_ij² (y_i − y_j)."""

    def __init__(self, affinities: sparse.csr_array, targets: np.ndarray, weight: float, workers: Workers) -> None:
        self._edges, self._targets, self._weight, self._workers = edges_of(affinities), targets, weight, workers

    def at(self, now: Iteration) -> Work:
        layout = now.layout
        factors = Once(lambda: (2 * self._weight * self.measure(layout)[1]).astype(np.float32))
        return Work(
            [factors], lambda gradient, rows: _pull(layout.positions, self._edges, factors(), rows.start, gradient)
        )

    def measure(self, layout: Layout) -> tuple[float, np.ndarray]:
        """Return the value and k."""
        sums = np.empty((len(self._targets), 2), np.float32)
        self._workers.map(
            lambda rows: _sum_rows(layout.positions, self._edges, rows.start, sums[rows]), blocks(len(sums))
        )
        lengths, nearness = sums[:, 0] + np.float64(_LEAST_LENGTHS), sums[:, 1] + np.float64(1e-30)
        radii = np.log(lengths / nearness)
        radii -= radii.mean()
        spread = (np.square(radii).mean() + _LEAST_VARIANCE) ** 0.5
        correlation = (radii * self._targets).mean() / spread
        slopes = (correlation * radii / spread - self._targets) / (spread * len(radii))
        return 1 - float(correlation), slopes * (1 / lengths + 1 / nearness)


@kernel
def _sum_rows(positions: np.ndarray, edges: Edges, first: int, sums: np.ndarray) -> None:
    """Fill in Σ w d² and Σ w."""
    row_starts, neighbors, _ = edges
    for row in range(len(sums)):
        lengths = nearness = np.float32(0)
        for edge in range(row_starts[first + row], row_starts[first + row + 1]):
            d0, d1, d2, w = _offset(positions, first + row, neighbors[edge])
            lengths, nearness = lengths + w * (d0 * d0 + d1 * d1 + d2 * d2), nearness + w
        sums[row, 0], sums[row, 1] = lengths, nearness


@kernel
def _pull(positions: np.ndarray, edges: Edges, factors: np.ndarray, first: int, gradient: np.ndarray) -> None:
    row_starts, neighbors, _ = edges
    for row in range(len(gradient)):
        g0 = g1 = g2 = np.float32(0)
        for edge in range(row_starts[first + row], row_starts[first + row + 1]):
            d0, d1, d2, w = _offset(positions, first + row, neighbors[edge])
            pull = (factors[first + row] + factors[neighbors[edge]]) * w * w
            g0, g1, g2 = g0 + pull * d0, g1 + pull * d1, g2 + pull * d2
        for axis in range(gradient.shape[1]):
            gradient[row, axis] += (g0, g1, g2)[axis]


@inline
def _offset(positions: np.ndarray, i: int, j: np.uint32) -> tuple[np.float32, ...]:
    """Return y_i − y_j in three dimensions, and w."""
    d0, d1 = positions[i, 0] - positions[j, 0], positions[i, 1] - positions[j, 1]
    d2 = positions[i, 2] - positions[j, 2] if positions.shape[1] == 3 else np.float32(0)
    return d0, d1, d2, np.float32(1) / (np.float32(1) + d0 * d0 + d1 * d1 + d2 * d2)
