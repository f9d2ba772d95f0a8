"""Pressure, which keeps cells from crowding at the scale of a dot on the page.

    cost = κ log (1 / N) Σ_ij exp(−|y_i − y_j|² / 2σ²),   σ = dot · √m,   m = mean |y_i − y_j|²

The sum includes i = j, so cells that lie farther apart than σ feel nothing. Since σ grows with the map, the cost does
not depend on the map's size, and the force is the slope at a fixed σ less its radial part.
"""

import math

import numpy as np

from ..._fast.layout import Layout
from ..._fast.mesh.crowding import log_crowding
from ..._fast.runtime.workers import Workers
from ..problem import Problem
from ..recipe import Stage
from .repulsion import EverySecondIteration
from .term import Costs, FixedMap, Force, Iteration, Term, Work, add_scaled

_MOST_STIFFNESS = 1.5  # it bounds κ while the map is small, or the descent would overshoot


class Pressure(Term):
    def force(self, problem: Problem, stage: Stage, workers: Workers) -> Force | None:
        if not stage.pressure:
            return None
        return EverySecondIteration(Push(stage, workers), 1) if stage.repulsion_refresh == 2 else Push(stage, workers)

    def costs(self, problem: Problem, stage: Stage, fixed: FixedMap) -> Costs:
        if not stage.pressure:
            return {}
        crowding = log_crowding(fixed.layout, _width(stage, fixed.layout), fixed.workers)[0]
        return {"pressure": (stage.pressure, crowding - math.log(stage.n_cells))}


class Push:
    def __init__(self, stage: Stage, workers: Workers) -> None:
        self._stage, self._workers = stage, workers

    def at(self, now: Iteration) -> Work:
        stage, layout, width = self._stage, now.layout, _width(self._stage, now.layout)
        weight = min(stage.pressure, _MOST_STIFFNESS * stage.n_cells * width**2 / stage.learning_rate)

        def solve() -> np.ndarray:
            slopes, offsets = log_crowding(layout, width, self._workers, weight)[1], np.zeros_like(layout.positions)
            add_scaled(offsets, 1, layout.positions, layout.centre)
            work = float(np.einsum("i,i->", slopes.reshape(-1), offsets.reshape(-1)))
            add_scaled(slopes, -2 * work / ((stage.n_cells - 1) * (width / stage.dot) ** 2), offsets)
            return slopes

        return Work.of(solve)


def _width(stage: Stage, layout: Layout) -> float:
    return stage.dot * max(layout.mean_squared_distance, 1e-12) ** 0.5
