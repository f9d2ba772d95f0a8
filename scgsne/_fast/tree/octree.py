"""An octree over a 3-D map, with the centre of mass of each box."""

from typing import NamedTuple

import numpy as np

from ..layout import Layout
from ..runtime.jit import inline, kernel

_DEPTH = 16
# A box's radius is the root mean square, but a few stray cells hardly move that, and would be lost to their neighbours.
_FARTHEST_SHARE = 1 / 3.5  # of the farthest cell's squared distance, which is about the mean in an evenly filled box


class Octree(NamedTuple):
    """Boxes are listed depth first, so a box's first child follows it."""

    order: np.ndarray  # the cells, such that each box holds a range of them
    cells: np.ndarray  # their positions in that order, a row an axis
    links: np.ndarray  # a row a box: its first cell, the end of its cells, and the next box outside it
    moments: np.ndarray  # a row a box: its centre of mass, its cells, and its squared radius


def build_octree(layout: Layout, leaf_size: int) -> Octree:
    codes = _morton_codes(layout.positions, layout.lower, (2**_DEPTH - 1) / layout.extent)
    order = np.argsort(codes, kind="stable")
    cells = np.ascontiguousarray(layout.positions[order].T)
    links = _boxes(codes[order], leaf_size)
    return Octree(order, cells, links, _moments(cells, links))


def groups_of(tree: Octree, size: int) -> np.ndarray:
    """Return the largest boxes of at most `size` cells, or leaves, which between them hold each cell once."""
    return _groups(tree.links, size)


@kernel
def _morton_codes(positions: np.ndarray, lower: np.ndarray, scale: float) -> np.ndarray:
    codes = np.zeros(len(positions), np.int64)
    for i in range(len(positions)):
        for axis in range(3):
            codes[i] |= _every_third_bit(int((positions[i, axis] - lower[axis]) * scale)) << axis
    return codes


@inline
def _every_third_bit(bits: int) -> int:
    bits = (bits | bits << 16) & 0x0000FF0000FF
    bits = (bits | bits << 8) & 0x00F00F00F00F
    bits = (bits | bits << 4) & 0x0C30C30C30C3
    return (bits | bits << 2) & 0x249249249249


@kernel
def _boxes(codes: np.ndarray, leaf_size: int) -> np.ndarray:
    links = np.empty((2 * len(codes), 3), np.int32)
    open_boxes, shifts = np.empty(_DEPTH + 2, np.int64), np.empty(_DEPTH + 2, np.int64)
    count, depth, first, last = 0, 0, 0, len(codes)
    while True:
        links[count, 0], links[count, 1], links[count, 2] = first, last, count + 1
        if last - first > leaf_size and codes[first] != codes[last - 1]:
            shift = 3 * (_DEPTH - 1)
            while codes[first] >> shift == codes[last - 1] >> shift:  # a box with one child is left out
                shift -= 3
            open_boxes[depth], shifts[depth], depth = count, shift, depth + 1
        else:
            first = last
        count += 1
        while depth and first == links[open_boxes[depth - 1], 1]:
            depth -= 1
            links[open_boxes[depth], 2] = count
        if not depth:
            return links[:count]
        last, shift = first + 1, shifts[depth - 1]
        while last < len(codes) and codes[last] >> shift == codes[first] >> shift:
            last += 1


@kernel
def _moments(cells: np.ndarray, links: np.ndarray) -> np.ndarray:
    moments = np.empty((len(links), 5), np.float32)
    for box in range(len(links)):
        first, last = np.uint64(links[box, 0]), np.uint64(links[box, 1])
        moments[box, 3], moments[box, 4] = last - first, 0
        for axis in range(3):
            total = squares = np.float32(0)
            origin = cells[axis, first]
            for i in range(first, last):
                total += cells[axis, i] - origin
                squares += (cells[axis, i] - origin) ** 2
            mean = total / moments[box, 3]
            moments[box, axis] = origin + mean
            moments[box, 4] += max(squares / moments[box, 3] - mean * mean, 0)
        c0, c1, c2, farthest = moments[box, 0], moments[box, 1], moments[box, 2], np.float32(0)
        for i in range(first, last):
            farthest = max(farthest, (cells[0, i] - c0) ** 2 + (cells[1, i] - c1) ** 2 + (cells[2, i] - c2) ** 2)
        moments[box, 4] = max(moments[box, 4], _FARTHEST_SHARE * farthest)
    return moments


@kernel
def _groups(links: np.ndarray, size: int) -> np.ndarray:
    groups = np.empty(len(links), np.int32)
    box = count = 0
    while box < len(links):
        if links[box, 1] - links[box, 0] <= size or links[box, 2] == box + 1:
            groups[count], count, box = box, count + 1, links[box, 2]
        else:
            box += 1
    return groups[:count]
