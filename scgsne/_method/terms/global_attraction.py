"""Global attraction: the cost λ log Ẑy, and the force 4λ N (y_i − ȳ) / Ẑy, since q̂_ij v_ij = 1 / Ẑy."""

import math
from functools import partial

import numpy as np

from ..._fast.layout import Layout
from ..model import Model
from ..settings import Settings
from .term import Field, FixedMap, Force, NewCells, Plan, Setup, Stage, State, Term, add_scaled


class GlobalAttraction(Term):
    part = "global"
    is_far_reaching = True

    def weight(self, lam: float, settings: Settings) -> float:
        return lam * settings.ease

    def value(self, setup: Setup, layout: Layout, model: Model) -> float:
        return math.log(model.z_hat_y)

    def force(self, setup: Setup, stage: Stage) -> Force:
        return PullToCentre(setup.weight)

    def field(self, fixed: FixedMap) -> Field:
        stiffness = 2 * fixed.model.lam * fixed.model.ease * len(fixed.layout.positions) ** 2 / fixed.model.z_hat_y
        return partial(_on_new_cells, np.array(fixed.layout.centre), np.float32(stiffness))


def _on_new_cells(centre: np.ndarray, stiffness: np.float32, positions: np.ndarray, cells: NewCells) -> np.ndarray:
    return stiffness * (positions - centre)


class PullToCentre:
    def __init__(self, lam: float) -> None:
        self._lam = lam

    def plan(self, state: State) -> Plan:
        layout = state.layout
        stiffness = 4 * self._lam * len(layout.positions) / layout.global_normalizer(state.floor)
        return Plan([], lambda gradient, rows: add_scaled(gradient, stiffness, layout.positions[rows], layout.centre))
