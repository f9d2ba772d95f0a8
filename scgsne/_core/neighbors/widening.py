"""A better and wider graph from a rough or narrow one: a neighbour's neighbour is often a neighbour."""

from typing import NamedTuple

import numpy as np

from ..runtime.jit import inline, kernel
from ..runtime.simd import LANES, eight, load_eight, prefetch, total
from ..runtime.workers import Workers, blocks

Rows = tuple[np.ndarray, np.ndarray]  # indices and squared distances, nearest first, padded with infinity

_BLOCK_CELLS = 1024
_BACKWARD_CONTACTS = 6


class Contacts(NamedTuple):
    """For each cell, those through which it meets others. The ones that no earlier pass went through come first."""

    cells: np.ndarray
    n_new: np.ndarray


def contacts_of(rows: Rows, n_forward: int, workers: Workers, earlier: Contacts | None = None) -> Contacts:
    """Take each cell's `n_forward` nearest, and the nearest few beyond those that count it as a neighbour."""
    indices, squared = rows
    n_forward = min(n_forward, indices.shape[1])
    cells = np.empty((len(indices), n_forward + _BACKWARD_CONTACTS), np.int32)
    n_new = np.full(len(cells), cells.shape[1], np.uint32)
    shares = blocks(len(cells), len(cells) // workers.count + 1)  # where they are cut changes no row
    workers.map(lambda some: _fill_contacts(indices, squared, n_forward, some.start, cells[some]), shares)
    if earlier is not None:
        workers.map(lambda some: _put_new_first(cells[some], earlier.cells[some], len(cells), n_new[some]), shares)
    return Contacts(cells, n_new)


def widen(points: np.ndarray, rows: Rows, contacts: Contacts, count: int, workers: Workers) -> Rows:
    """Return each cell's `count` nearest among its neighbours, its contacts and the contacts of those.

    A way through two old contacts is not walked again. `points` are as `Units` converts them.
    """
    wider = np.empty((len(points), count), np.int32), np.empty((len(points), count), np.float32)
    workers.map(
        lambda cells: _nearest_candidates(points, rows, *contacts, cells.start, cells.stop, wider),
        blocks(len(points), _BLOCK_CELLS),
    )
    return wider


@kernel
def _fill_contacts(indices: np.ndarray, squared: np.ndarray, n_forward: int, first: int, contacts: np.ndarray) -> None:
    """Write a row for each cell from `first` on, filled up with the cell itself."""
    farthest = np.empty(len(contacts), np.float32)
    lengths = np.empty((len(contacts), contacts.shape[1] - n_forward), np.float32)
    for row in range(len(contacts)):
        i = first + row
        for k in range(contacts.shape[1]):
            contacts[row, k] = indices[i, k] if k < n_forward and squared[i, k] < np.inf else i
        for k in range(lengths.shape[1]):
            lengths[row, k] = np.inf
        farthest[row] = squared[i, n_forward - 1]
    for i in range(len(indices)):
        for k in range(indices.shape[1]):
            row = indices[i, k] - first
            if 0 <= row < len(contacts) and farthest[row] < squared[i, k] < lengths[row, -1]:
                _insert(contacts[row, n_forward:], lengths[row], i, squared[i, k])


@kernel
def _put_new_first(contacts: np.ndarray, earlier: np.ndarray, n_cells: int, n_new: np.ndarray) -> None:
    is_old = np.zeros(n_cells, np.uint8)
    for row in range(len(contacts)):
        for k in range(earlier.shape[1]):
            is_old[np.uint32(earlier[row, k])] = 1
        n_new[row] = 0
        for k in range(contacts.shape[1]):
            cell = contacts[row, k]
            contacts[row, k], contacts[row, n_new[row]] = contacts[row, n_new[row]], cell
            n_new[row] += 1 - is_old[np.uint32(cell)]
        for k in range(earlier.shape[1]):
            is_old[np.uint32(earlier[row, k])] = 0


@kernel
def _nearest_candidates(
    points: np.ndarray, rows: Rows, contacts: np.ndarray, n_new: np.ndarray, first: int, last: int, wider: Rows
) -> None:
    (indices, squared), (nearest, nearest_lengths), width = rows, wider, contacts.shape[1]
    candidates = np.zeros(indices.shape[1] + width * (width + 1) + 6, np.uint32)
    lengths = np.empty(len(candidates), np.float32)
    seen = np.zeros(len(points) // 8 + 1, np.uint8)
    for i in range(first, last):
        for a in range(width):
            prefetch(contacts, contacts[i, a] * width)
            prefetch(contacts, (contacts[i, a] + 1) * width - 1)
        count = _offer(i, candidates, 0, seen)
        for k in range(indices.shape[1]):
            count = _offer(indices[i, k] if squared[i, k] < np.inf else i, candidates, count, seen)
        for a in range(width):
            j = np.uint32(contacts[i, a])
            count = _offer(j, candidates, count, seen)
            for b in range(width if a < n_new[i] else np.int64(n_new[j])):
                count = _offer(contacts[j, b], candidates, count, seen)
        for c in range(count):
            seen[candidates[c] >> np.uint32(3)] = 0
        _measure(points, i, candidates, count, lengths)
        row, row_lengths = nearest[i], nearest_lengths[i]
        for k in range(len(row)):
            row[k], row_lengths[k] = 0, np.inf
        for c in range(1, count):
            if lengths[c] < row_lengths[-1]:
                _insert(row, row_lengths, candidates[c], lengths[c])


@inline
def _measure(points: np.ndarray, i: int, cells: np.ndarray, count: int, lengths: np.ndarray) -> None:
    """Fill in the squared distances from cell i to the first `count` cells, four at a time."""
    flat, width = points.ravel(), points.shape[1]
    for c in range(0, count, 4):
        j0, j1, j2, j3 = cells[c] * width, cells[c + 1] * width, cells[c + 2] * width, cells[c + 3] * width
        for ahead in range(c + 12, min(c + 16, count)):
            for axis in range(0, width, 16):
                prefetch(flat, cells[ahead] * width + axis)
        s0 = s1 = s2 = s3 = eight(0)
        for axis in range(0, width, LANES):
            own = load_eight(flat, i * width + axis)
            d0, d1 = own - load_eight(flat, j0 + axis), own - load_eight(flat, j1 + axis)
            d2, d3 = own - load_eight(flat, j2 + axis), own - load_eight(flat, j3 + axis)
            s0, s1, s2, s3 = s0 + d0 * d0, s1 + d1 * d1, s2 + d2 * d2, s3 + d3 * d3
        lengths[c], lengths[c + 1], lengths[c + 2], lengths[c + 3] = total(s0), total(s1), total(s2), total(s3)


@inline
def _offer(cell: int | np.integer, candidates: np.ndarray, count: int, seen: np.ndarray) -> int:
    """Append a cell unless its bit is set, without a branch."""
    byte, bit = np.uint32(cell) >> np.uint32(3), np.uint32(cell) & np.uint32(7)
    before = seen[byte]
    candidates[np.uint32(count)] = cell
    seen[byte] = before | np.uint8(1 << bit)
    return count + 1 - int(np.int64((before >> bit) & 1))


@inline
def _insert(cells: np.ndarray, lengths: np.ndarray, cell: int, length: float) -> None:
    """Put a cell into a sorted row, whose last entry drops out."""
    place = len(cells) - 1
    while place > 0 and lengths[place - 1] > length:
        cells[place], lengths[place] = cells[place - 1], lengths[place - 1]
        place -= 1
    cells[place], lengths[place] = cell, length
