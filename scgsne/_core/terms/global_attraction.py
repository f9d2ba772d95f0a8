"""Global attraction: the cost λ log Ẑy, and the force 4λ N (y_i − ȳ) / Ẑy, since q̂_ij v_ij = 1 / Ẑy."""

import math

import numpy as np

from ..layout import Layout
from ..model import Model
from ..runtime.jit import inline, kernel
from ..settings import Settings
from .term import FixedMap, Force, NewCell, Pair, Plan, Setup, Stage, State, Term


class GlobalAttraction(Term):
    part = "global"

    def weight(self, lam: float, settings: Settings) -> float:
        return lam

    def value(self, setup: Setup, layout: Layout, model: Model) -> float:
        return math.log(model.z_hat_y)

    def force(self, setup: Setup, stage: Stage) -> Force:
        return PullToCentre(setup.weight)

    def field(self, fixed: FixedMap) -> tuple[np.ndarray, float]:
        stiffness = 2 * fixed.model.lam * len(fixed.layout.positions) ** 2 / fixed.model.z_hat_y
        return np.array(fixed.layout.centre), stiffness

    @staticmethod
    @inline
    def force_on_new_cell(y: Pair, cell: NewCell, field: tuple[np.ndarray, float], slope: Pair) -> Pair:
        centre, stiffness = field[0], np.float32(field[1])
        return slope[0] + stiffness * (y[0] - centre[0]), slope[1] + stiffness * (y[1] - centre[1])


class PullToCentre:
    def __init__(self, lam: float) -> None:
        self._lam = lam

    def plan(self, state: State) -> Plan:
        layout = state.layout
        stiffness = 4 * self._lam * len(layout.positions) / layout.global_normalizer(state.floor)
        return Plan(
            [], lambda gradient, rows: _pull_to_centre(layout.positions[rows], layout.centre, stiffness, gradient)
        )


@kernel
def _pull_to_centre(cells: np.ndarray, centre: tuple[np.float32, ...], stiffness: float, gradient: np.ndarray) -> None:
    flat, slopes = cells.ravel(), gradient.ravel()
    for i in range(len(cells)):
        for axis in range(len(centre)):
            k = i * len(centre) + axis
            slopes[k] += np.float32(stiffness) * (flat[k] - centre[axis])
