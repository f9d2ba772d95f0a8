"""Tension on trusted edges, which keeps a stretched trajectory from tearing.

    cost = β B arctan(T / B),   T = Σ W_ij u_ij² / (u_ij + u₀),   u_ij = |y_i − y_j|² / m,   m = mean |y_i − y_j|²

t-SNE's attraction is concave in an edge's length, so it puts all the stretch into one gap. This cost is convex, and
shares it out. The arctangent lets go where no map could make the edges short, as in a featureless cloud.
"""

import math
from functools import partial
from typing import Any

import numpy as np
from scipy import sparse

from ..inputs.trust import LEVELS
from ..layout import Layout
from ..runtime.eights import LANES, between, eight, load, take_column, take_pairs, total
from ..runtime.jit import inline, kernel
from ..runtime.prefetch import prefetch
from ..runtime.workers import Once, Workers
from .edges import edge_blocks, edges_of
from .term import FinishedMap, FixedMap, Force, NewCell, Pair, Plan, Setup, State

PART = "tension"
STRENGTH = 140.0  # β at λ = 5
_HALF_LAM = 5.0  # β grows with λ as the stretch does, and levels off with it
SLACK = 0.02  # u₀
BUDGET = 0.003  # B; single-cell maps end at a T of 0.0002 to 0.002, and a 5-D Gaussian at 0.02
MOST_STIFFNESS = 0.3  # β / m is held to this while the map is small, or the descent would overshoot
_CACHED_CELLS, _EDGES_AHEAD = 130_000, 128  # a smaller map fits in L2, where prefetching costs a fifth more


def value(finished: FinishedMap) -> float:
    problem, lam = finished.problem, finished.model.lam
    if not lam or problem.overlaps is None:
        return 0.0
    tension = Tension(problem.affinities, problem.overlaps, _strength(lam, finished.settings.tension), 0)
    return tension.cost(finished.layout, finished.workers) / lam


def force(setup: Setup) -> Force | None:
    if setup.overlaps is None:
        return None
    return Tension(setup.affinities, setup.overlaps, _strength(setup.lam, setup.tension), setup.exaggeration)


def field(fixed: FixedMap) -> None:
    return None


@inline
def force_on_new_cell(y: Pair, cell: NewCell, field: None, slope: Pair) -> Pair:
    """None. A lone cell cannot tear a fixed map, and tension left ten times as many new cells between clusters."""
    return slope


class Tension:
    """∂cost/∂y_i = 4 k (F_i − c (y_i − ȳ)), where F is the pull of the edges and c follows from m being in u.

    Reading an edge costs more than either pull along it, so this force carries the attraction too.
    """

    starts_first = False

    def __init__(
        self, affinities: sparse.csr_array, overlaps: np.ndarray, strength: float, exaggeration: float
    ) -> None:
        row_starts, *by_edge = *edges_of(affinities), overlaps
        # The kernel reads eight edges at a time, and a handful of cells can have fewer.
        self._edges = row_starts, *(part if len(part) >= LANES else np.resize(part, LANES) for part in by_edge)
        self._blocks = edge_blocks(affinities)
        self._strength, self._exaggeration = strength, exaggeration

    def plan(self, state: State) -> Plan:
        layout = state.layout
        pulls = _empty_pulls(layout)
        tasks = [Once(partial(self._pull, layout, pulls, rows)) for rows in self._blocks]
        constants = Once(lambda: self._constants(layout, [task() for task in tasks]))

        def add_to(gradient: np.ndarray, rows: slice) -> None:
            stiffness, outward, _ = constants()
            _add(
                layout.positions[rows],
                layout.centre,
                pulls[rows],
                (float(self._exaggeration), stiffness, outward),
                gradient,
            )

        return Plan(list(tasks), add_to)

    def cost(self, layout: Layout, workers: Workers) -> float:
        sums = workers.map(partial(self._pull, layout, _empty_pulls(layout)), self._blocks)
        return self._constants(layout, sums)[2]

    def _pull(self, layout: Layout, pulls: np.ndarray, rows: slice) -> tuple[float, float]:
        positions, rest = layout.positions, (self._edges, rows.start, SLACK * _spread(layout), pulls[rows])
        if positions.shape[1] == 3:
            return _pull_3d(positions, *rest)
        return _pull_2d(positions, positions.ravel().view(np.float64), *rest)

    def _constants(self, layout: Layout, sums: list[tuple[float, float]]) -> tuple[float, float, float]:
        """Return k, c and the cost."""
        m = _spread(layout)
        stretch, work = (sum(parts) / m for parts in zip(*sums, strict=True))
        strength = min(self._strength, MOST_STIFFNESS * m)
        stiffness = strength / m / (1 + (stretch / BUDGET) ** 2)
        return stiffness, work / (len(layout.positions) - 1), strength * BUDGET * math.atan(stretch / BUDGET)


def _strength(lam: float, tension: float) -> float:
    return tension * STRENGTH * 2 * lam / (lam + _HALF_LAM)


def _empty_pulls(layout: Layout) -> np.ndarray:
    n_cells, n_axes = layout.positions.shape
    return np.empty((n_cells, 2, n_axes), np.float32)


def _spread(layout: Layout) -> float:
    return max(layout.mean_squared_distance, 1e-12)


@kernel
def _pull_2d(
    positions: np.ndarray, pairs: np.ndarray, edges: tuple[np.ndarray, ...], first: int, slack: float, pulls: np.ndarray
) -> Any:
    """Fill in each cell's attraction and F. Return m T, and the sum over the edges of F's pull times their length."""
    row_starts, neighbors, weights, overlaps = edges
    stretch = work = eight(0)
    for row in range(len(pulls)):
        y0, y1 = eight(positions[first + row, 0]), eight(positions[first + row, 1])
        a0 = a1 = f0 = f1 = eight(0)
        last = np.int64(row_starts[first + row + 1])
        for edge in range(np.int64(row_starts[first + row]), last, LANES):
            start = min(edge, len(weights) - LANES)
            _look_ahead(positions, neighbors, edge, 2)
            x0, x1 = take_pairs(pairs, neighbors, start)
            d0, d1 = y0 - x0, y1 - x1
            squared = d0 * d0 + d1 * d1
            p = between(load(weights, start), edge - start, last - start)
            attraction, weight, pull = _along(p, load(overlaps, start), squared, slack)
            a0, a1, f0, f1 = a0 + attraction * d0, a1 + attraction * d1, f0 + pull * d0, f1 + pull * d1
            stretch, work = stretch + weight * squared, work + pull * squared
        pulls[row, 0, 0], pulls[row, 0, 1] = total(a0), total(a1)
        pulls[row, 1, 0], pulls[row, 1, 1] = total(f0), total(f1)
    return float(total(stretch)), float(total(work))


@kernel
def _pull_3d(positions: np.ndarray, edges: tuple[np.ndarray, ...], first: int, slack: float, pulls: np.ndarray) -> Any:
    row_starts, neighbors, weights, overlaps = edges
    stretch = work = eight(0)
    for row in range(len(pulls)):
        i = first + row
        a0 = a1 = a2 = f0 = f1 = f2 = eight(0)
        last = np.int64(row_starts[i + 1])
        for edge in range(np.int64(row_starts[i]), last, LANES):
            start = min(edge, len(weights) - LANES)
            _look_ahead(positions, neighbors, edge, 3)
            d0 = eight(positions[i, 0]) - take_column(positions, neighbors, start, 0)
            d1 = eight(positions[i, 1]) - take_column(positions, neighbors, start, 1)
            d2 = eight(positions[i, 2]) - take_column(positions, neighbors, start, 2)
            squared = d0 * d0 + d1 * d1 + d2 * d2
            p = between(load(weights, start), edge - start, last - start)
            attraction, weight, pull = _along(p, load(overlaps, start), squared, slack)
            a0, a1, a2 = a0 + attraction * d0, a1 + attraction * d1, a2 + attraction * d2
            f0, f1, f2 = f0 + pull * d0, f1 + pull * d1, f2 + pull * d2
            stretch, work = stretch + weight * squared, work + pull * squared
        pulls[row, 0, 0], pulls[row, 0, 1], pulls[row, 0, 2] = total(a0), total(a1), total(a2)
        pulls[row, 1, 0], pulls[row, 1, 1], pulls[row, 1, 2] = total(f0), total(f1), total(f2)
    return float(total(stretch)), float(total(work))


@inline
def _look_ahead(positions: np.ndarray, neighbors: np.ndarray, edge: int, n_axes: int) -> None:
    if len(positions) > _CACHED_CELLS:
        start = min(edge + _EDGES_AHEAD, len(neighbors) - LANES)
        for lane in range(LANES):
            prefetch(positions, n_axes * neighbors[np.uint64(start + lane)])


@inline
def _along(p: Any, levels: Any, squared: Any, slack: float) -> Any:
    """For eight edges, return the attraction, W u / (u + u₀), and F's pull. The trust W / p is (2 J)⁴."""
    twice_overlap = levels * eight(2 / LEVELS)
    root_of_trust = twice_overlap * twice_overlap
    taut = squared / (squared + eight(slack))
    weight = p * root_of_trust * root_of_trust * taut
    return p / (eight(1) + squared), weight, weight * (eight(2) - taut)


@kernel
def _add(
    cells: np.ndarray,
    centre: tuple[np.float32, ...],
    pulls: np.ndarray,
    factors: tuple[float, ...],
    gradient: np.ndarray,
) -> None:
    exaggeration, stiffness, outward = np.float32(4 * factors[0]), np.float32(4 * factors[1]), np.float32(factors[2])
    flat, both, slopes, n_axes = cells.ravel(), pulls.ravel(), gradient.ravel(), len(centre)
    for i in range(len(cells)):
        for axis in range(n_axes):
            k = i * n_axes + axis
            tension = both[k + (i + 1) * n_axes] - outward * (flat[k] - centre[axis])
            slopes[k] += exaggeration * both[k + i * n_axes] + stiffness * tension
