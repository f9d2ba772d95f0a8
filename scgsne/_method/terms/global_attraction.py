"""Global attraction: the cost λ log Ẑy, and the force 4λ N (y_i − ȳ) / Ẑy, since q̂_ij v_ij = 1 / Ẑy."""

import math
from functools import partial

import numpy as np

from ..._fast.runtime.workers import Workers
from ..problem import Problem
from ..recipe import Stage
from .term import Costs, Field, FixedMap, Force, Iteration, NewCells, Term, Work, add_scaled


class GlobalAttraction(Term):
    is_far_reaching = True

    def costs(self, problem: Problem, stage: Stage, fixed: FixedMap) -> Costs:
        return {"global": (stage.lam, math.log(fixed.model.z_hat_y))}

    def force(self, problem: Problem, stage: Stage, workers: Workers) -> Force | None:
        return PullToCentre(stage.lam) if stage.lam else None

    def field(self, fixed: FixedMap) -> Field:
        stiffness = 2 * fixed.model.lam * fixed.model.ease * len(fixed.layout.positions) ** 2 / fixed.model.z_hat_y
        return partial(_on_new_cells, np.array(fixed.layout.centre), np.float32(stiffness))


def _on_new_cells(centre: np.ndarray, stiffness: np.float32, positions: np.ndarray, cells: NewCells) -> np.ndarray:
    return stiffness * (positions - centre)


class PullToCentre:
    def __init__(self, lam: float) -> None:
        self._lam = lam

    def at(self, now: Iteration) -> Work:
        layout = now.layout
        stiffness = 4 * self._lam * len(layout.positions) / layout.global_normalizer(now.floor)
        return Work([], lambda gradient, rows: add_scaled(gradient, stiffness, layout.positions[rows], layout.centre))
