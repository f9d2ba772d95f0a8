"""Attraction between neighbours: the cost Σ p_ij log(p_ij / w_ij), and the force 4 Σ_j p_ij w_ij (y_i − y_j)."""

import math
from functools import partial

import numpy as np
from scipy import sparse

from ..runtime.jit import inline, kernel
from ..runtime.workers import blocks
from .edges import Edges, edge_blocks, edges_of
from .term import FinishedMap, FixedMap, Force, NewCell, Pair, Plan, Setup, State

PART = "local"


def value(finished: FinishedMap) -> float:
    affinities, positions = finished.problem.affinities, finished.layout.positions

    def of_rows(rows: slice) -> float:
        row_starts = affinities.indptr[rows.start : rows.stop + 1]
        return _sum_edges(positions[rows], positions, row_starts, affinities.indices, affinities.data)

    return sum(finished.workers.map(of_rows, blocks(len(positions))))


def force(setup: Setup) -> Force | None:
    """Where there is tension, its loop over the edges does this work too."""
    return Attraction(setup.affinities, setup.exaggeration) if setup.overlaps is None else None


def field(fixed: FixedMap) -> None:
    return None


@inline
def force_on_new_cell(y: Pair, cell: NewCell, field: None, slope: Pair) -> Pair:
    g0, g1 = slope
    for j in range(len(cell.weights)):
        d0, d1 = y[0] - cell.neighbors[j, 0], y[1] - cell.neighbors[j, 1]
        pull = np.float32(2) * cell.weights[j] / (np.float32(1) + d0 * d0 + d1 * d1)
        g0 += pull * d0
        g1 += pull * d1
    return g0, g1


class Attraction:
    starts_first = False

    def __init__(self, affinities: sparse.csr_array, exaggeration: float) -> None:
        self._row_starts, self._neighbors, self._weights = edges_of(affinities)
        self._strength = 4.0 * exaggeration
        self._blocks = edge_blocks(affinities)

    def plan(self, state: State) -> Plan:
        positions = state.layout.positions
        pulls = np.empty_like(positions)

        def pull(rows: slice) -> None:
            edges = self._row_starts[rows.start : rows.stop + 1], self._neighbors, self._weights
            along_edges = _pull_2d if positions.shape[1] == 2 else _pull_3d
            along_edges(positions[rows], positions.ravel(), edges, self._strength, pulls[rows])

        def add_to(gradient: np.ndarray, rows: slice) -> None:
            gradient += pulls[rows]

        return Plan([partial(pull, rows) for rows in self._blocks], add_to)


@kernel
def _pull_2d(cells: np.ndarray, flat: np.ndarray, edges: Edges, strength: float, force: np.ndarray) -> None:
    row_starts, neighbors, weights = edges
    one = cells.dtype.type(1)
    for i in range(len(cells)):
        y0, y1 = cells[i, 0], cells[i, 1]
        g0 = g1 = cells.dtype.type(0)
        for edge in range(row_starts[i], row_starts[i + 1]):
            j = np.uint64(2) * neighbors[edge]
            d0, d1 = y0 - flat[j], y1 - flat[j + np.uint64(1)]
            pull = weights[edge] / (one + d0 * d0 + d1 * d1)
            g0 += pull * d0
            g1 += pull * d1
        force[i, 0], force[i, 1] = strength * g0, strength * g1


@kernel
def _pull_3d(cells: np.ndarray, flat: np.ndarray, edges: Edges, strength: float, force: np.ndarray) -> None:
    row_starts, neighbors, weights = edges
    one = cells.dtype.type(1)
    for i in range(len(cells)):
        g0 = g1 = g2 = cells.dtype.type(0)
        for edge in range(row_starts[i], row_starts[i + 1]):
            j = 3 * neighbors[edge]
            d0, d1, d2 = cells[i, 0] - flat[j], cells[i, 1] - flat[j + 1], cells[i, 2] - flat[j + 2]
            pull = weights[edge] / (one + d0 * d0 + d1 * d1 + d2 * d2)
            g0, g1, g2 = g0 + pull * d0, g1 + pull * d1, g2 + pull * d2
        force[i, 0], force[i, 1], force[i, 2] = strength * g0, strength * g1, strength * g2


@kernel
def _sum_edges(
    cells: np.ndarray, positions: np.ndarray, row_starts: np.ndarray, neighbors: np.ndarray, weights: np.ndarray
) -> float:
    total = 0.0
    for i in range(len(cells)):
        for edge in range(row_starts[i], row_starts[i + 1]):
            inverse_w = 1.0
            for axis in range(cells.shape[1]):
                offset = cells[i, axis] - positions[neighbors[edge], axis]
                inverse_w += offset * offset
            total += weights[edge] * math.log(weights[edge] * inverse_w)
    return total
