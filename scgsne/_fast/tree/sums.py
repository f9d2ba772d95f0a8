"""The two repulsions of a 3-D map.

Σ_j w² (y_i − y_j) and Σ_j w, where w = 1 / (1 + r²), are found by Barnes and Hut's method. The cells of a small box
share one walk of the tree, and then sum over what it found in vector registers. For
Σ_j (U_i · V_j) (y_i − y_j) / (s² + |y_i − y_j|²), the cells j are lumped into a few hundred boxes.
"""

import numpy as np

from ..layout import Layout
from ..runtime.jit import inline, kernel
from ..runtime.workers import Workers, blocks
from .octree import Octree, build_octree, groups_of

OPENING = 0.3  # a box counts as one mass if its radius is under this share of its distance
_LEAF_CELLS, _GROUP_CELLS = 12, 128
_BLOCK_GROUPS = 64
Lumps = tuple[np.ndarray, np.ndarray]  # a column a box: its centre and softened floor, and its summed charges

_BOXES = 192  # no box holds more than the inverse of this; there are about four times as many


def tree_of(layout: Layout) -> Octree:
    return build_octree(layout, _LEAF_CELLS)


def tree_sums(layout: Layout, opening: float, workers: Workers) -> np.ndarray:
    """Return a row a cell: the three axes of the first sum, and the second."""
    tree = tree_of(layout)
    groups = tree.links[groups_of(tree, _GROUP_CELLS)]
    sums = np.empty((len(layout.positions), 4), np.float32)
    workers.map(
        lambda some: _sum_groups(tree, tree.cells, tree.order, groups[some], opening, sums),
        blocks(len(groups), _BLOCK_GROUPS),
    )
    sums[:, 3] -= 1  # each cell met itself
    return sums


def tree_sums_at(tree: Octree, points: np.ndarray, opening: float) -> np.ndarray:
    """Return the same for points outside the tree, each by a walk of its own."""
    rows, sums = np.arange(len(points)), np.empty((len(points), 4), np.float32)
    groups = np.column_stack([rows, rows + 1]).astype(np.int32)
    _sum_groups(tree, np.ascontiguousarray(points.T), rows, groups, opening, sums)
    return sums


@kernel
def _sum_groups(
    tree: Octree, points: np.ndarray, rows: np.ndarray, groups: np.ndarray, opening: float, sums: np.ndarray
) -> None:
    """`points` has a row an axis, and a row of `groups` begins with a range of its columns."""
    masses = np.empty((4, len(tree.order)), np.float32)
    one = np.float32(1)
    for group in range(len(groups)):
        first, last = groups[group, 0], groups[group, 1]
        count = _walk(tree, points, first, last, np.float32(opening**2), masses)
        for i in range(first, last):
            y0, y1, y2 = points[0, i], points[1, i], points[2, i]
            g0 = g1 = g2 = total = np.float32(0)
            for k in range(count):
                d0, d1, d2 = y0 - masses[0, k], y1 - masses[1, k], y2 - masses[2, k]
                w = one / (one + d0 * d0 + d1 * d1 + d2 * d2)
                total += masses[3, k] * w
                push = masses[3, k] * w * w
                g0, g1, g2 = g0 + push * d0, g1 + push * d1, g2 + push * d2
            row = rows[i]
            sums[row, 0], sums[row, 1], sums[row, 2], sums[row, 3] = g0, g1, g2, total


@inline
def _walk(
    tree: Octree, points: np.ndarray, first: int, last: int, squared_opening: np.float32, masses: np.ndarray
) -> np.int64:
    """List what acts on a range of points, a column each: its position and its number of cells."""
    links, moments, cells = tree.links, tree.moments, tree.cells
    low0 = high0 = points[0, first]
    low1 = high1 = points[1, first]
    low2 = high2 = points[2, first]
    for i in range(first, last):
        low0, low1, low2 = min(low0, points[0, i]), min(low1, points[1, i]), min(low2, points[2, i])
        high0, high1, high2 = max(high0, points[0, i]), max(high1, points[1, i]), max(high2, points[2, i])
    zero, one = np.float32(0), np.float32(1)
    box = count = np.uint64(0)
    while box < len(links):
        c0, c1, c2, spread = moments[box, 0], moments[box, 1], moments[box, 2], moments[box, 4]
        d0, d1, d2 = (
            max(low0 - c0, c0 - high0, zero),
            max(low1 - c1, c1 - high1, zero),
            max(low2 - c2, c2 - high2, zero),
        )
        squared = d0 * d0 + d1 * d1 + d2 * d2
        # Within a unit w is smooth, so the cells of a tight box act as one even on their neighbours.
        if spread < squared_opening * (squared + np.float32(0.25)):
            masses[0, count], masses[1, count], masses[2, count] = c0, c1, c2
            masses[3, count] = moments[box, 3]
            count, box = count + np.uint64(1), np.uint64(links[box, 2])
            continue
        if links[box, 2] == box + np.uint64(1):
            for j in range(np.uint64(links[box, 0]), np.uint64(links[box, 1])):
                masses[0, count], masses[1, count], masses[2, count] = cells[0, j], cells[1, j], cells[2, j]
                masses[3, count] = one
                count += np.uint64(1)
        box += np.uint64(1)
    return np.int64(count)


def lump(layout: Layout, charges: np.ndarray, floor: float) -> Lumps:
    size = -(-len(charges) // _BOXES)
    tree = build_octree(layout, size)
    boxes = groups_of(tree, size)
    places = np.ascontiguousarray(tree.moments[boxes][:, [0, 1, 2, 4]].T)
    places[3] = floor + places[3] / 3  # a ball's field, to second order in its radius
    return places, np.ascontiguousarray(np.add.reduceat(charges[tree.order], tree.links[boxes, 0]).T)


def sum_lumps(lumps: Lumps, cells: np.ndarray, receivers: np.ndarray) -> np.ndarray:
    sums = np.empty_like(cells)
    _sum_lumps(cells, receivers, lumps, sums)
    return sums


@kernel
def _sum_lumps(cells: np.ndarray, receivers: np.ndarray, lumps: Lumps, sums: np.ndarray) -> None:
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
