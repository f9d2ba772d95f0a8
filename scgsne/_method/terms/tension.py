"""Tension on trusted edges, which keeps a stretched trajectory from tearing.

    cost = β B arctan(T / B),   T = Σ W_ij g_ij / (1 + g_ij / u₁),   g_ij = u_ij² / (u_ij + u₀)
    u_ij = |y_i − y_j|² / m,   m = mean |y_i − y_j|²

t-SNE's attraction is concave in an edge's length, so it puts all the stretch into one gap. This cost is convex, and
shares it out. Past u₁ it levels off, or a cell with edges into two far groups would be held halfway between them, as
dust. The arctangent lets go where no map could make the edges short, as in a featureless cloud.

An edge's weight is W_ij = (2 J_ij)⁴ over the number of edges. The overlap J of its cells' neighbours is high along a
trajectory, and low inside a noisy cluster and on a stray edge. A cap on J would leave rare populations farther apart,
but opens the malaria ring.
"""

import math

from ..._fast.layout import Layout
from ..._fast.runtime.jit import inline
from ..._fast.runtime.simd import Vector, eight
from ..inputs.affinities import LEVELS
from ..recipe import Stage

_SLACK, _REACH, _BUDGET = 0.3, 0.035, 0.008  # u₀, u₁ and B
# While the map is small, β is at most this times m, or the descent would overshoot. Edges that level off bear more.
_MOST_STIFFNESS = {False: 0.3, True: 2.4}
_USUAL_WEIGHT, _MOST_RAISED = 1320.0, 4  # that bound follows β, up to so many times its default


class Tension:
    """The force is 4 k (F_i − c (y_i − ȳ)). F is the pull of the edges, and c follows from m being in u."""

    def __init__(self, stage: Stage, n_edges: int) -> None:
        self._weight, self._reach = stage.tension, _REACH if stage.lets_go else math.inf
        self._unit = (2 / LEVELS) ** 4 / n_edges  # of W, and so of F and all sums, as `on_edges` gives them
        self._most_stiffness = _MOST_STIFFNESS[stage.lets_go] * min(_MOST_RAISED, stage.tension / _USUAL_WEIGHT)

    def shape(self, layout: Layout) -> tuple[float, float]:
        """Return what `on_edges` needs: u₀ and 1 / u₁ in the map's units."""
        return _SLACK * _spread(layout), 1 / (self._reach * _spread(layout))

    def constants(self, layout: Layout, sums: list[tuple[float, float]]) -> tuple[float, float, tuple[float, float]]:
        """Return k, c, and the cost as β and its factor, from m T and the work of F in each block of edges."""
        m = _spread(layout)
        stretch, work = (sum(parts) / m for parts in zip(*sums, strict=True))
        stretch *= self._unit
        weight = min(self._weight, self._most_stiffness * m)
        stiffness = self._unit * weight / m / (1 + (stretch / _BUDGET) ** 2)
        return stiffness, work / (len(layout.positions) - 1), (weight, _BUDGET * math.atan(stretch / _BUDGET))


def _spread(layout: Layout) -> float:
    return max(layout.mean_squared_distance, 1e-12)


@inline
def on_edges(levels: Vector, squared: Vector, shape: tuple[float, ...]) -> tuple[Vector, Vector]:
    """Return each edge's part of T over u, and its slope in u."""
    root_of_trust = levels * levels
    # With g = u² / (u + u₀), one division gives both u / (u + u₀) and 1 / (1 + g / u₁).
    slackened = squared + eight(shape[0])
    inverse = eight(1) / (slackened + squared * squared * eight(shape[1]))
    weight = root_of_trust * root_of_trust * squared * inverse
    return weight, weight * (inverse * (slackened + eight(shape[0])))
