"""Attraction between neighbours: the cost Σ p_ij log(p_ij / w_ij), and the force 4 Σ_j p_ij w_ij (y_i − y_j)."""

import math

import numpy as np
from scipy import sparse

from ..layout import Layout
from ..model import Model
from ..runtime.jit import inline, kernel
from ..runtime.workers import blocks
from .edges import Edges, Walk, edges_of
from .term import Force, NewCell, Pair, Plan, Setup, Stage, State, Term


class Attraction(Term):
    part = "local"

    def value(self, setup: Setup, layout: Layout, model: Model) -> float:
        positions, edges = layout.positions, edges_of(setup.affinities)
        return sum(
            setup.workers.map(lambda rows: _sum_edges(positions, edges, rows.start, rows.stop), blocks(len(positions)))
        )

    def force(self, setup: Setup, stage: Stage) -> Force:
        return EdgePull(setup.affinities, stage.exaggeration)

    @staticmethod
    @inline
    def force_on_new_cell(y: Pair, cell: NewCell, field: None, slope: Pair) -> Pair:
        g0, g1 = slope
        for j in range(len(cell.weights)):
            d0, d1 = y[0] - cell.neighbors[j, 0], y[1] - cell.neighbors[j, 1]
            pull = np.float32(2) * cell.weights[j] / (np.float32(1) + d0 * d0 + d1 * d1)
            g0 += pull * d0
            g1 += pull * d1
        return g0, g1


class EdgePull:
    def __init__(self, affinities: sparse.csr_array, exaggeration: float) -> None:
        self._walk, self._strength = Walk(affinities), np.float32(4 * exaggeration)

    def plan(self, state: State) -> Plan:
        pulls, tasks = self._walk.tasks(state.layout)

        def add_to(gradient: np.ndarray, rows: slice) -> None:
            gradient += self._strength * pulls[rows, 0]

        return Plan(list(tasks), add_to)


@kernel
def _sum_edges(positions: np.ndarray, edges: Edges, first: int, last: int) -> float:
    row_starts, neighbors, weights = edges
    total = 0.0
    for i in range(first, last):
        for edge in range(row_starts[i], row_starts[i + 1]):
            inverse_w = 1.0
            for axis in range(positions.shape[1]):
                offset = positions[i, axis] - positions[neighbors[edge], axis]
                inverse_w += offset * offset
            total += weights[edge] * math.log(weights[edge] * inverse_w)
    return total
