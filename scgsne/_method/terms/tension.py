"""Tension on trusted edges, which keeps a stretched trajectory from tearing.

    cost = β B arctan(T / B),   T = Σ W_ij g_ij / (1 + g_ij / u₁),   g_ij = u_ij² / (u_ij + u₀)
    u_ij = |y_i − y_j|² / m,   m = mean |y_i − y_j|²

t-SNE's attraction is concave in an edge's length, so it puts all the stretch into one gap. This cost is convex, and
shares it out. Past u₁ it levels off, or a cell with edges into two far groups would be held halfway between them, as
dust. The arctangent lets go where no map could make the edges short, as in a featureless cloud.

An edge's weight is W_ij = (2 J_ij)⁴ over the number of edges, or times p_ij in the method of 0.2. The overlap
J_ij = |N_i ∩ N_j| / √(|N_i| |N_j|) of its cells' neighbours is high along a trajectory, and low inside a noisy cluster
and on a stray edge. A cap on J would leave rare populations farther apart, but opens the malaria ring.
"""

import math

import numpy as np
from scipy import sparse

from ... import _regimes as regimes
from ..._fast.layout import Layout
from ..._fast.runtime.jit import kernel
from ..._fast.runtime.workers import Once, Workers, blocks
from ..model import Model
from ..settings import Settings, TensionShape
from .attraction import Attraction
from .edges import LEVELS, Walk, edges_of
from .term import Force, Plan, Setup, Stage, State, Term, add_scaled

_HALF_LAM = 5.0  # β grows with λ as the stretch does, and levels off with it
_MOST_STIFFNESS = 0.3  # of an edge. It bounds β while the map is small, or the descent would overshoot


class Tension(Term):
    """Its weight is λ, since it answers the stretch that the global term makes."""

    part = "tension"
    carries = (Attraction,)

    def weight(self, lam: float, settings: Settings) -> float:
        return lam if settings.tension else 0.0

    def per_edge(self, affinities: sparse.csr_array, settings: Settings, workers: Workers) -> np.ndarray | None:
        """Return the level of J for each edge of P, which holds every edge in both directions."""
        if not settings.tension:
            return None
        overlaps, edges = np.empty(affinities.nnz, np.uint8), edges_of(affinities)[:2]
        workers.map(
            lambda rows: _fill_overlaps(*edges, rows.start, rows.stop, np.zeros(len(edges[0]), np.uint8), overlaps),
            blocks(affinities.shape[0]),
        )
        return overlaps

    def value(self, setup: Setup, layout: Layout, model: Model) -> float:
        return TautEdges(setup, 0, lets_go=True).value(layout) if setup.weight else 0.0

    def force(self, setup: Setup, stage: Stage) -> Force:
        """Until the last stage no edge is let go, since a trajectory that has torn would not mend."""
        return TautEdges(setup, stage.exaggeration, lets_go=stage.is_last)


class TautEdges:
    """The attraction, and λ · 4 k (F_i − c (y_i − ȳ)). F is the pull of the edges, and c follows from m being in u."""

    def __init__(self, setup: Setup, exaggeration: float, *, lets_go: bool) -> None:
        shape = setup.settings.defaults.tension_shape
        self._shape = shape = shape if lets_go else shape._replace(reach=math.inf)
        self._walk, self._workers = Walk(setup.affinities, setup.per_edge, is_even=shape.is_even), setup.workers
        self._weight, self._exaggeration = setup.weight, float(exaggeration)
        tension = setup.settings.tension * (min(1, len(setup.order) / regimes.TAUT_CELLS) ** 3 if shape.fades else 1)
        self._strength = tension * shape.strength * 2 / (setup.lam + _HALF_LAM)  # β / λ
        self._most_stiffness = _MOST_STIFFNESS / _steepest_slope(shape) * (min(1, tension) if shape.fades else 1)

    def plan(self, state: State) -> Plan:
        layout = state.layout
        pulls, tasks = self._tasks(layout)
        constants = Once(lambda: self._constants(layout, [task() for task in tasks]))

        def add_to(gradient: np.ndarray, rows: slice) -> None:
            stiffness, outward, _ = constants()
            add_scaled(gradient, 4 * self._exaggeration, pulls[0, rows])
            add_scaled(gradient, 4 * self._weight * stiffness, pulls[1, rows])
            add_scaled(gradient, -4 * self._weight * stiffness * outward, layout.positions[rows], layout.centre)

        return Plan(list(tasks), add_to)

    def value(self, layout: Layout) -> float:
        tasks = self._tasks(layout)[1]
        return self._constants(layout, self._workers.map(Once.__call__, tasks))[2]

    def _tasks(self, layout: Layout) -> tuple[np.ndarray, list[Once[tuple[float, float]]]]:
        return self._walk.tasks(layout, self._shape.slack * _spread(layout), self._shape.reach * _spread(layout))

    def _constants(self, layout: Layout, sums: list[tuple[float, float]]) -> tuple[float, float, float]:
        """Return k, c and the value."""
        m, budget = _spread(layout), self._shape.budget
        stretch, work = (sum(parts) / m for parts in zip(*sums, strict=True))
        strength = min(self._strength, self._most_stiffness * m / self._weight)
        stiffness = strength / m / (1 + (stretch / budget) ** 2)
        return stiffness, work / (len(layout.positions) - 1), strength * budget * math.atan(stretch / budget)


def _steepest_slope(shape: TensionShape) -> float:
    u = np.geomspace(1e-3, 1e3, 100)
    return float(np.max(u * (u + 2 * shape.slack) / (u + shape.slack + u**2 / shape.reach) ** 2))


def _spread(layout: Layout) -> float:
    return max(layout.mean_squared_distance, 1e-12)


@kernel
def _fill_overlaps(
    row_starts: np.ndarray, neighbors: np.ndarray, first: int, last: int, marks: np.ndarray, overlaps: np.ndarray
) -> None:
    for i in range(first, last):
        start, stop = row_starts[i], row_starts[i + 1]
        for edge in range(start, stop):
            marks[neighbors[edge]] = 1
        for edge in range(start, stop):
            other_start, other_stop = row_starts[neighbors[edge]], row_starts[neighbors[edge] + 1]
            size, other_size = stop - start, other_stop - other_start
            if other_size > size or (other_size == size and neighbors[edge] > i):
                continue  # the cell with the longer row scans the shorter one, and writes both ways of the edge
            common, back = 0, edge
            for other in range(other_start, other_stop):
                common += marks[neighbors[other]]
                back = other if neighbors[other] == i else back
            overlaps[edge] = overlaps[back] = LEVELS * common / math.sqrt(size * other_size) + 0.5
        for edge in range(start, stop):
            marks[neighbors[edge]] = 0
