"""Attraction between neighbours: the cost Σ p_ij log(p_ij / w_ij), and the force 4 Σ_j p_ij w_ij (y_i − y_j)."""

from functools import partial

import numpy as np
from scipy import sparse

from ..._fast.distances import squared_pair_distances
from ..._fast.layout import Layout
from ..._fast.runtime.jit import kernel
from ..._fast.runtime.workers import blocks
from ..inputs.affinities import rows_of
from ..model import Model
from .edges import Walk
from .term import Field, FixedMap, Force, NewCells, Plan, Setup, Stage, State, Term


class Attraction(Term):
    part = "local"

    def value(self, setup: Setup, layout: Layout, model: Model) -> float:
        def of_rows(rows: slice) -> float:
            edges = rows_of(setup.affinities, rows).tocoo()
            inverse_w = 1 + squared_pair_distances(layout.positions, edges.row + rows.start, edges.col)
            return float(np.sum(edges.data * np.log(edges.data * inverse_w), dtype=np.float64))

        return sum(setup.workers.map(of_rows, blocks(len(layout.positions))))

    def force(self, setup: Setup, stage: Stage) -> Force:
        return EdgePull(setup.affinities, stage.exaggeration)

    def field(self, fixed: FixedMap) -> Field:
        return partial(_on_new_cells, 2 * fixed.model.exaggeration)


class EdgePull:
    def __init__(self, affinities: sparse.csr_array, exaggeration: float) -> None:
        self._walk, self._strength = Walk(affinities), np.float32(4 * exaggeration)

    def plan(self, state: State) -> Plan:
        pulls, tasks = self._walk.tasks(state.layout)

        def add_to(gradient: np.ndarray, rows: slice) -> None:
            gradient += self._strength * pulls[0, rows]

        return Plan(list(tasks), add_to)


def _on_new_cells(strength: float, positions: np.ndarray, cells: NewCells) -> np.ndarray:
    slopes = np.zeros_like(positions)
    _pull_new_cells(positions, cells.neighbors, cells.weights, slopes)
    return slopes * np.float32(strength)


@kernel
def _pull_new_cells(positions: np.ndarray, neighbors: np.ndarray, weights: np.ndarray, slopes: np.ndarray) -> None:
    zero, last = np.float32(0), positions.shape[1] - 1
    for i in range(len(positions)):
        g0 = g1 = g2 = zero
        for j in range(weights.shape[1]):
            d0, d1 = positions[i, 0] - neighbors[i, j, 0], positions[i, 1] - neighbors[i, j, 1]
            d2 = positions[i, 2] - neighbors[i, j, 2] if last == 2 else zero
            pull = weights[i, j] / (np.float32(1) + d0 * d0 + d1 * d1 + d2 * d2)
            g0, g1, g2 = g0 + pull * d0, g1 + pull * d1, g2 + pull * d2
        slopes[i, last] = g2
        slopes[i, 0], slopes[i, 1] = g0, g1
