"""Attraction between neighbours: the cost Σ p_ij log(p_ij / w_ij), and the force 4 Σ_j p_ij w_ij (y_i − y_j).

The same walk along the edges sums the pull of tension, since reading an edge costs more than either pull.
"""

from functools import partial
from typing import Any

import numpy as np

from ... import _regimes as regimes
from ..._fast.distances import squared_pair_distances
from ..._fast.lanes import EDGES_AHEAD, Lanes
from ..._fast.layout import Layout
from ..._fast.runtime.jit import kernel
from ..._fast.runtime.simd import LANES, eight, load_eight, prefetch, take_rows, total
from ..._fast.runtime.workers import Once, Workers, blocks
from ..inputs.affinities import rows_of
from ..problem import Problem
from ..recipe import Stage
from .tension import Tension, on_edges
from .term import Costs, Field, FixedMap, Force, Iteration, NewCells, Term, Work, add_scaled

_CACHED_CELLS = regimes.CACHED_CELLS


class Attraction(Term):
    def force(self, problem: Problem, stage: Stage, workers: Workers) -> Force:
        return EdgePull(problem, stage, workers)

    def costs(self, problem: Problem, stage: Stage, fixed: FixedMap) -> Costs:
        layout, workers = fixed.layout, fixed.workers

        def of_rows(rows: slice) -> np.ndarray:
            edges = rows_of(problem.affinities, rows).tocoo()
            inverse_w = 1 + squared_pair_distances(layout.positions, edges.row + rows.start, edges.col)
            return np.array([np.sum(edges.data * np.log(side), dtype=np.float64) for side in (edges.data, inverse_w)])

        constant, stretch = np.sum(workers.map(of_rows, blocks(len(layout.positions))), axis=0).tolist()
        return {
            "local": (1.0, constant + stretch),
            "exaggeration": (stage.exaggeration - 1, stretch),
            "tension": EdgePull(problem, stage, workers).tension(layout, workers),
        }

    def field(self, fixed: FixedMap) -> Field:
        return partial(_on_new_cells, 2 * fixed.model.exaggeration)


class EdgePull:
    def __init__(self, problem: Problem, stage: Stage, workers: Workers) -> None:
        overlaps = problem.overlaps if stage.tension and problem.overlaps is not None else np.empty(0, np.uint8)
        self._lanes, self._is_tense = Lanes.of(problem.affinities, overlaps, problem.order, workers), len(overlaps) > 0
        self._exaggeration, self._tension = stage.exaggeration, Tension(stage, problem.affinities.nnz)

    def at(self, now: Iteration) -> Work:
        layout = now.layout
        pulls, tasks = self._walk(layout)
        constants = Once(lambda: self._tension.constants(layout, [task() for task in tasks]))

        def add_to(gradient: np.ndarray, rows: slice) -> None:
            add_scaled(gradient, 4 * self._exaggeration, pulls[0, rows])
            if self._is_tense:
                stiffness, outward, _ = constants()
                add_scaled(gradient, 4 * stiffness, pulls[1, rows])
                add_scaled(gradient, -4 * stiffness * outward, layout.positions[rows], layout.centre)

        return Work(list(tasks), add_to)

    def tension(self, layout: Layout, workers: Workers) -> tuple[float, float]:
        return self._tension.constants(layout, workers.map(Once.__call__, self._walk(layout)[1]))[2]

    def _walk(self, layout: Layout) -> tuple[np.ndarray, list[Once[tuple[float, float]]]]:
        """Return an array for each cell's attraction and tension's pull F, and the tasks that fill it."""
        pulls = np.empty((2, *layout.positions.shape), np.float32)
        (cells, starts, by_edge, groups), shape = self._lanes, self._tension.shape(layout)
        pull = partial(_pull, layout.positions, layout.centre, cells, starts, *by_edge, shape)
        return pulls, [Once(partial(pull, some.start, some.stop, pulls)) for some in groups]


@kernel
def _pull(
    positions: np.ndarray,
    axes: tuple[Any, ...],
    cells: np.ndarray,
    starts: np.ndarray,
    neighbors: np.ndarray,
    weights: np.ndarray,
    levels: np.ndarray,
    shape: tuple[float, ...],
    first: int,
    stop: int,
    pulls: np.ndarray,
) -> tuple[float, float]:
    """Return m T, and the sum over the edges of F's pull times their length. Only the length of `axes` counts."""
    x0, x1, x2 = take_rows(positions, neighbors, starts[first], axes)  # always a step ahead of the arithmetic
    stretch = work = eight(0)
    for group in range(first, stop):
        y0, y1, y2 = take_rows(positions, cells, LANES * group, axes)
        a0 = a1 = a2 = f0 = f1 = f2 = eight(0)
        for edge in range(starts[group], starts[group + 1], LANES):
            if len(positions) > _CACHED_CELLS:  # at a million cells, waiting for neighbours took half of the time
                for lane in range(LANES):
                    prefetch(positions, len(axes) * neighbors[np.uint64(edge + EDGES_AHEAD + lane)])
            d0, d1, d2 = y0 - x0, y1 - x1, y2 - x2
            x0, x1, x2 = take_rows(positions, neighbors, edge + LANES, axes)
            squared = d0 * d0 + d1 * d1
            if len(axes) == 3:
                squared = squared + d2 * d2
            attraction = load_eight(weights, edge) / (eight(1) + squared)
            a0, a1, a2 = a0 + attraction * d0, a1 + attraction * d1, a2 + attraction * d2
            if len(levels):
                weight, pull = on_edges(load_eight(levels, edge), squared, shape)
                f0, f1, f2 = f0 + pull * d0, f1 + pull * d1, f2 + pull * d2
                stretch, work = stretch + weight * squared, work + pull * squared
        for lane in range(LANES):
            i = cells[np.uint64(LANES * group + lane)]
            pulls[0, i, 0], pulls[0, i, 1], pulls[1, i, 0], pulls[1, i, 1] = a0[lane], a1[lane], f0[lane], f1[lane]
            if len(axes) == 3:
                pulls[0, i, 2], pulls[1, i, 2] = a2[lane], f2[lane]
    return float(total(stretch)), float(total(work))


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
