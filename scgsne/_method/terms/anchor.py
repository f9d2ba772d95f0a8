"""Old cells held where an earlier map had them.

    value = min over β and τ of (1 / N) Σ u_i / (1 + u_i / u₁),   u_i = |β y_i + τ − a_i|²

The sum is over the held cells, whose old places a are centred and have a root mean square of 1. The scale β is free,
since a map widens with its cells, and the value levels off, so that a cell which the data now place elsewhere can go.
"""

from typing import Self

import numpy as np

from ..._fast.layout import Layout
from ..._fast.runtime.jit import kernel
from ..._fast.runtime.workers import Workers
from ..problem import Problem
from ..recipe import Stage
from .term import Costs, FixedMap, Force, Iteration, Term, Work

REACH = 0.5  # u₁; at 0.1, a tenth of paul15's cells left when its PCA was made anew
_MOST_STIFFNESS = 0.55  # a step closes at most this share of a cell's way, or the descent would overshoot
_FITTING_ROUNDS = 10


class Anchor(Term):
    def force(self, problem: Problem, stage: Stage, workers: Workers) -> Force | None:
        if problem.anchors is None or not stage.anchor:
            return None
        return Springs(problem.anchors, stage.anchor, stage.learning_rate)

    def costs(self, problem: Problem, stage: Stage, fixed: FixedMap) -> Costs:
        if problem.anchors is None or not stage.anchor:
            return {}
        return {"anchor": (stage.anchor, Springs(problem.anchors).fitted(fixed.layout).value)}


class Springs:
    """β and τ take one step of reweighted least squares at each iteration. At their optimum they add no force.

    They are kept for a map that is centred and scaled, so that they do not lag while it grows.
    """

    def __init__(self, anchors: np.ndarray, weight: float = 0, learning_rate: float = 1) -> None:
        self._centre, self._radius = centre_and_radius(anchors)
        self._anchors = ((anchors - self._centre) / self._radius).astype(np.float32)
        self._weight, self._learning_rate = weight, learning_rate
        self._sums: dict[int, np.ndarray] = {}  # from each block of the last iteration
        self.value, self._scale, self._shift = 0.0, 0.0, np.zeros(anchors.shape[1])

    def at(self, now: Iteration) -> Work:
        layout, n_cells = now.layout, len(self._anchors)
        if self._sums:
            self._refit()
        else:
            self.fitted(layout)
        beta = self._scale / _size(layout)
        stiffness = min(2 * self._weight / n_cells * beta**2, _MOST_STIFFNESS / self._learning_rate)
        return Work([], lambda gradient, rows: self._pull(layout, stiffness / (beta or 1), gradient, rows))

    def fitted(self, layout: Layout) -> Self:
        """Find β and τ from nothing. In the first round all cells count alike."""
        for round_ in range(_FITTING_ROUNDS):
            everything = slice(0, len(self._anchors))
            self._pull(layout, 0.0, np.zeros_like(layout.positions), everything, REACH if round_ else np.inf)
            self._refit()
        return self

    def frame(self, layout: Layout) -> tuple[float, np.ndarray]:
        """Return the scale and the shift that take the map into the frame of the old one."""
        beta = self._scale / _size(layout)
        return self._radius * beta, self._radius * (self._shift - beta * np.array(layout.centre)) + self._centre

    def _pull(self, layout: Layout, strength: float, gradient: np.ndarray, rows: slice, reach: float = REACH) -> None:
        numbers = np.array([1 / _size(layout), self._scale, strength, 1 / reach, *self._shift], np.float32)
        self._sums[rows.start] = sums = np.zeros(4 + 2 * gradient.shape[1])
        _pull(layout.positions[rows], layout.centre, self._anchors[rows], numbers, gradient, sums)

    def _refit(self) -> None:
        sums = np.sum([self._sums.pop(first) for first in sorted(self._sums)], axis=0)
        self.value = sums[0] / len(self._anchors)
        if sums[1] > 0:
            (zz, za), (z, a) = sums[2:4] / sums[1], sums[4:].reshape(2, -1) / sums[1]
            self._scale = max((za - z @ a) / max(zz - z @ z, 1e-12), 1e-3)
            self._shift = a - self._scale * z


def centre_and_radius(anchors: np.ndarray) -> tuple[np.ndarray, float]:
    """Return the mean of the rows that are not NaN, and their root mean square distance from it."""
    known = anchors[~np.isnan(anchors[:, 0])].astype(np.float64)
    return known.mean(axis=0), float(known.var(axis=0).sum() ** 0.5)


def _size(layout: Layout) -> float:
    return max(layout.mean_squared_distance / 2, 1e-12) ** 0.5


@kernel
def _pull(
    cells: np.ndarray,
    centre: tuple[np.float32, ...],
    anchors: np.ndarray,
    numbers: np.ndarray,
    gradient: np.ndarray,
    sums: np.ndarray,
) -> None:
    """Add the force. With z the centred and scaled cells, sum the value, then h, h z·z, h z·a, h z and h a."""
    shrink, scale, strength, inverse_reach, n_axes = numbers[0], numbers[1], numbers[2], numbers[3], len(centre)
    for i in range(len(cells)):
        if np.isnan(anchors[i, 0]):
            continue
        u = zz = za = np.float32(0)
        for k in range(n_axes):
            z = shrink * (cells[i, k] - centre[k])
            offset = scale * z + numbers[4 + k] - anchors[i, k]
            u, zz, za = u + offset * offset, zz + z * z, za + z * anchors[i, k]
        root = np.float32(1) / (np.float32(1) + u * inverse_reach)
        hold = root * root
        sums[0], sums[1], sums[2], sums[3] = (
            sums[0] + u * root,
            sums[1] + hold,
            sums[2] + hold * zz,
            sums[3] + hold * za,
        )
        for k in range(n_axes):
            z = shrink * (cells[i, k] - centre[k])
            gradient[i, k] += strength * hold * (scale * z + numbers[4 + k] - anchors[i, k])
            sums[4 + k] += hold * z
            sums[4 + n_axes + k] += hold * anchors[i, k]
