"""The terms of the cost, a file each. `term.py` says what each file provides.

∂C/∂y_i = 4 Σ_j [ p_ij w_ij  −  q_ij w_ij  +  λ q̂_ij v_ij  −  λ p̂_ij v_ij ] (y_i − y_j)
                  attraction    repulsion     global attr.     global rep.

with w_ij = 1 / (1 + |y_i − y_j|²) and v_ij = 1 / (s² + |y_i − y_j|²). The other terms are not in the paper. Tension
acts on the same edges as the attraction, which computes it.
"""

from .anchor import Anchor
from .attraction import Attraction
from .density import Density
from .global_attraction import GlobalAttraction
from .global_repulsion import GlobalRepulsion
from .pressure import Pressure
from .repulsion import Repulsion
from .term import Term

# The repulsions come first: the one task of each is long, and would otherwise leave the other threads waiting.
TERMS: tuple[Term, ...] = (
    Repulsion(),
    GlobalRepulsion(),
    Pressure(),
    GlobalAttraction(),
    Attraction(),
    Density(),
    Anchor(),
)
