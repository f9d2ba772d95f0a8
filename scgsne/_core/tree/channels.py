"""Σ_j (U_i · V_j) (y_i − y_j) / (s² + |y_i − y_j|²), with the cells j lumped into a few hundred boxes."""

import numpy as np

from ..layout import Layout
from ..runtime.jit import kernel
from .octree import build_octree, groups_of

Lumps = tuple[np.ndarray, np.ndarray]  # a column a box: its centre and softened floor, and its summed charges

_BOXES = 192  # no box holds more than the inverse of this; there are about four times as many


def lump(layout: Layout, charges: np.ndarray, floor: float) -> Lumps:
    size = -(-len(charges) // _BOXES)
    tree = build_octree(layout, size)
    boxes = groups_of(tree, size)
    places = np.ascontiguousarray(tree.moments[boxes][:, [0, 1, 2, 4]].T)
    places[3] = floor + places[3] / 3  # a ball's field, to second order in its radius
    return places, np.ascontiguousarray(np.add.reduceat(charges[tree.order], tree.links[boxes, 0]).T)


@kernel
def sum_lumps(cells: np.ndarray, receivers: np.ndarray, lumps: Lumps, sums: np.ndarray) -> None:
    places, charges = lumps
    weights = np.empty(places.shape[1], np.float32)
    for i in range(len(cells)):
        weights[:] = 0
        for channel in range(len(charges)):
            for k in range(len(weights)):
                weights[k] += receivers[i, channel] * charges[channel, k]
        g0 = g1 = g2 = np.float32(0)
        for k in range(len(weights)):
            d0, d1, d2 = cells[i, 0] - places[0, k], cells[i, 1] - places[1, k], cells[i, 2] - places[2, k]
            push = weights[k] / (places[3, k] + d0 * d0 + d1 * d1 + d2 * d2)
            g0, g1, g2 = g0 + push * d0, g1 + push * d1, g2 + push * d2
        sums[i, 0], sums[i, 1], sums[i, 2] = g0, g1, g2
