"""Global attraction: 4λ Σ_j q̂_ij v_ij (y_i − y_j) = 4λ N (y_i − ȳ) / Ẑy, since q̂_ij v_ij = 1 / Ẑy."""

import numpy as np

from ..floor import Floor
from ..jit import kernel
from ..layout import Layout
from ..workers import Task


class GlobalAttraction:
    def __init__(self, lam: float, floor: Floor) -> None:
        self._lam = lam
        self._floor = floor

    def plan(self, layout: Layout) -> list[Task]:
        self._layout = layout
        self._stiffness = 4 * self._lam * len(layout.positions) / layout.global_normalizer(self._floor.value)
        return []

    def add_to(self, gradient: np.ndarray, rows: slice) -> None:
        _pull_to_centre(self._layout.positions[rows], self._layout.centre, self._stiffness, gradient)


@kernel
def _pull_to_centre(cells: np.ndarray, centre: np.ndarray, stiffness: float, gradient: np.ndarray) -> None:
    for axis in range(cells.shape[1]):
        middle = centre[axis]
        for i in range(len(cells)):
            gradient[i, axis] += stiffness * (cells[i, axis] - middle)
