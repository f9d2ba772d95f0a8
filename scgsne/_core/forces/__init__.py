"""The four forces of the gradient, a file each.

∂C/∂y_i = 4 Σ_j [ p_ij w_ij  −  q_ij w_ij  +  λ q̂_ij v_ij  −  λ p̂_ij v_ij ] (y_i − y_j)
                  attraction    repulsion     global attr.     global rep.

with w_ij = 1 / (1 + |y_i − y_j|²) and v_ij = 1 / (s² + |y_i − y_j|²).
"""

from typing import Protocol

import numpy as np

from ..layout import Layout
from ..workers import Task


class Force(Protocol):
    def plan(self, layout: Layout) -> list[Task]:
        """Return the work that must be done before `add_to`. The tasks of all forces run side by side."""

    def add_to(self, gradient: np.ndarray, rows: slice) -> None:
        """Add this force's part of ∂C/∂y for the cells `rows`, which are all that `gradient` holds."""
