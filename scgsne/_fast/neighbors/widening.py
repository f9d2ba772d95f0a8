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

    def fill(some: slice) -> None:
        own = np.arange(some.start, some.stop, dtype=np.int32)[:, None]
        cells[some, :n_forward] = np.where(squared[some, :n_forward] < np.inf, indices[some, :n_forward], own)
        back, lengths = (
            own.repeat(_BACKWARD_CONTACTS, axis=1),
            np.full((len(own), _BACKWARD_CONTACTS), np.inf, np.float32),
        )
        _fill_backward(indices, squared, squared[some, n_forward - 1].copy(), some.start, back, lengths)
        cells[some, n_forward:] = back
        if earlier is not None:
            _put_new_first(cells[some], earlier.cells[some], np.zeros(len(cells), np.uint8), n_new[some])

    workers.map(fill, shares)
    return Contacts(cells, n_new)


def widen(points: np.ndarray, rows: Rows, contacts: Contacts, count: int, workers: Workers) -> Rows:
    """Return each cell's `count` nearest among its neighbours, its contacts and the contacts of those.

    A way through two old contacts is not walked again. `points` are as `Units` converts them.
    """
    wider = np.empty((len(points), count), np.int32), np.empty((len(points), count), np.float32)
    width = contacts.cells.shape[1]

    def fill(cells: slice) -> None:
        candidates = np.zeros(rows[0].shape[1] + width * (width + 1) + 6, np.uint32)
        scratch = candidates, np.empty(len(candidates), np.float32), np.zeros(len(points) // 8 + 1, np.uint8)
        wider[0][cells], wider[1][cells] = 0, np.inf
        _nearest_candidates(points, rows, *contacts, cells.start, cells.stop, scratch, wider)

    workers.map(fill, blocks(len(points), _BLOCK_CELLS))
    return wider


@kernel
def _fill_backward(
    indices: np.ndarray, squared: np.ndarray, farthest: np.ndarray, first: int, back: np.ndarray, lengths: np.ndarray
) -> None:
    """For each cell from `first` on, find the nearest that count it as a neighbour and lie beyond its `farthest`."""
    for i in range(len(indices)):
        for k in range(indices.shape[1]):
            row = indices[i, k] - first
            if 0 <= row < len(back) and farthest[row] < squared[i, k] < lengths[row, -1]:
                insert(back, lengths, row, i, squared[i, k])


@kernel
def _put_new_first(contacts: np.ndarray, earlier: np.ndarray, is_old: np.ndarray, n_new: np.ndarray) -> None:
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
    points: np.ndarray,
    rows: Rows,
    contacts: np.ndarray,
    n_new: np.ndarray,
    first: int,
    last: int,
    scratch: tuple[np.ndarray, ...],
    wider: Rows,
) -> None:
    (indices, squared), (nearest, nearest_lengths), (candidates, lengths, seen) = rows, wider, scratch
    width, n_features = contacts.shape[1], points.shape[1]
    for i in range(first, last):
        for a in range(width):
            prefetch(contacts, contacts[i, a] * width)
            prefetch(contacts, (contacts[i, a] + 1) * width - 1)
        count = _offer(np.uint32(i), candidates, np.int64(0), seen)
        for k in range(indices.shape[1]):
            count = _offer(np.uint32(indices[i, k] if squared[i, k] < np.inf else i), candidates, count, seen)
        for a in range(width):
            j = np.uint32(contacts[i, a])
            count = _offer(j, candidates, count, seen)
            for b in range(width if a < n_new[i] else np.int64(n_new[j])):
                count = _offer(np.uint32(contacts[j, b]), candidates, count, seen)

        for c in range(0, count, 4):  # the squared distances, four at a time
            for ahead in range(c + 12, c + 16 if c + 16 < count else count):
                for axis in range(0, n_features, 16):
                    prefetch(points, candidates[ahead] * n_features + axis)
            s0 = s1 = s2 = s3 = eight(0)
            j0, j1, j2, j3 = candidates[c], candidates[c + 1], candidates[c + 2], candidates[c + 3]
            for axis in range(0, n_features, LANES):
                own = load_eight(points, (i, axis))
                d0, d1 = own - load_eight(points, (j0, axis)), own - load_eight(points, (j1, axis))
                d2, d3 = own - load_eight(points, (j2, axis)), own - load_eight(points, (j3, axis))
                s0, s1, s2, s3 = s0 + d0 * d0, s1 + d1 * d1, s2 + d2 * d2, s3 + d3 * d3
            lengths[c], lengths[c + 1], lengths[c + 2], lengths[c + 3] = total(s0), total(s1), total(s2), total(s3)

        for c in range(count):
            seen[candidates[c] >> np.uint32(3)] = 0
            if c and lengths[c] < nearest_lengths[i, -1]:
                insert(nearest, nearest_lengths, i, np.int64(candidates[c]), lengths[c])


@inline
def _offer(cell: np.uint32, candidates: np.ndarray, count: np.int64, seen: np.ndarray) -> np.int64:
    """Append a cell unless its bit is set, without a branch."""
    byte, bit = cell >> np.uint32(3), cell & np.uint32(7)
    before = seen[byte]
    candidates[np.uint32(count)] = cell
    seen[byte] = before | np.uint8(1 << bit)
    return count + 1 - np.int64((before >> bit) & 1)


@inline
def insert(cells: np.ndarray, lengths: np.ndarray, row: int, cell: int | np.int64, length: np.float32) -> None:
    """Put a cell into a sorted row, whose last entry drops out."""
    at, place, one = np.uint64(row), np.uint64(cells.shape[1] - 1), np.uint64(1)
    while place and lengths[at, place - one] > length:
        cells[at, place], lengths[at, place] = cells[at, place - one], lengths[at, place - one]
        place -= one
    cells[at, place], lengths[at, place] = cell, length
