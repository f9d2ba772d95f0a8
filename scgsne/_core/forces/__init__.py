"""The four forces of the gradient, a file each.

∂C/∂y_i = 4 Σ_j [ p_ij w_ij  −  q_ij w_ij  +  λ q̂_ij v_ij  −  λ p̂_ij v_ij ] (y_i − y_j)
                  attraction    repulsion     global attr.     global rep.

with w_ij = 1 / (1 + |y_i − y_j|²) and v_ij = 1 / (s² + |y_i − y_j|²).
"""

from typing import Protocol

import numpy as np

from ..layout import Layout


class Force(Protocol):
    def update(self, layout: Layout) -> None:
        """Do the work that needs the whole map."""

    def add_to(self, gradient: np.ndarray, rows: slice) -> None:
        """Add this force's part of ∂C/∂y for the cells `rows`, which are all that `gradient` holds."""
