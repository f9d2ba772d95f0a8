"""The neighbour graph of all cells: a rough search, mended until it stops improving."""

from typing import NamedTuple

import numpy as np

from ... import _regimes as regimes
from ..distances import squared_distances_to
from ..ordering import inverse
from ..runtime.workers import Workers, blocks, serial_blas
from ..sampling import stream
from .lists import Lists, grouped, lists_to_probe
from .points import Units, part_copies
from .products import PRODUCT_SIZE, nearest_of, with_norms
from .widening import Rows, contacts_of, widen

_ROUGH_NEIGHBORS, _MOST_CONTACTS, _CONTACTS_PER_NEIGHBOR = 14, 18, 0.6
_MOST_REFINED_NEIGHBORS = 64  # more are beyond two steps along the nearest edges, and are searched for in full
_WATCHED_NEIGHBORS = 12
_REMOTE = 2.0  # a cell's squared distance to its last neighbour, over that neighbour's to its middle one
_MOST_REMOTE_SHARE = 1 / 16
_BLOCK_LISTS = 8


class Effort(NamedTuple):
    n_lists: int  # near each cell, in the rough search
    least_contacts: int
    most_passes: int
    settled: float  # a pass that replaces a smaller share of the watched neighbours is the last
    may_end_on_filling: bool  # the pass that fills up narrow rows finds only nine in ten of the added neighbours


THOROUGH = Effort(n_lists=6, least_contacts=_MOST_CONTACTS, most_passes=6, settled=0.04, may_end_on_filling=False)
# Misses up to a sixth of the neighbours, mostly outer ones, which costs a map under 1% of its recall.
FOR_A_MAP = Effort(n_lists=4, least_contacts=10, most_passes=6, settled=0.15, may_end_on_filling=True)
# With a map's few lists, a small group can lose all edges to its surroundings, and a sound bridge is called false.
FOR_A_CHECK = Effort(n_lists=6, least_contacts=14, most_passes=1, settled=1, may_end_on_filling=True)


def nearest_cells(points: np.ndarray, count: int, workers: Workers, effort: Effort = THOROUGH) -> Rows:
    if len(points) <= regimes.EXACT_SEARCH_CELLS:
        return search_all_pairs(points, count, workers)
    is_rough = count <= _MOST_REFINED_NEIGHBORS
    lists = Lists(points, effort.n_lists if is_rough else lists_to_probe(count), workers)
    rows = search_lists(lists, _ROUGH_NEIGHBORS if is_rough else count, workers)
    order, points = lists.order, workers.take(lists.points, lists.order)  # near cells lie near in memory
    del lists
    rows = _with_remote_cells_joined(points, rows, workers, effort)
    contacts, n_contacts = None, min(max(round(_CONTACTS_PER_NEIGHBOR * count), effort.least_contacts), _MOST_CONTACTS)
    for _ in range(effort.most_passes):
        contacts = contacts_of(rows, n_contacts, workers, contacts)
        before, rows = rows, widen(points, rows, contacts, max(count, n_contacts, _ROUGH_NEIGHBORS), workers)
        may_end = effort.may_end_on_filling or before[0].shape == rows[0].shape
        if may_end and _replaced_share(before, rows, workers) < effort.settled:
            break
    del points, before, contacts  # or the copy below would set the peak of memory
    return _renumbered((rows[0][:, :count], rows[1][:, :count]), order, workers)


def widened(points: np.ndarray, rows: Rows, count: int, workers: Workers) -> Rows:
    """Return `count` neighbours a cell from a graph that has fewer. Each pass about doubles them."""
    points = Units(points).convert(points, workers)
    while (width := rows[0].shape[1]) < count:
        rows = widen(points, rows, contacts_of(rows, max(14, width // 2), workers), min(count, 2 * width + 2), workers)
    return rows


def _with_remote_cells_joined(points: np.ndarray, rows: Rows, workers: Workers, effort: Effort) -> Rows:
    """Search among the cells that lie far from what was found for them.

    A rare population has no list of its own. Its cells scatter over distant lists, and never meet there.
    """
    indices, squared = rows
    middle = squared.shape[1] // 2
    # The neighbour may itself be a scattered rare cell, whose long reach would make the distance look ordinary.
    reach = np.maximum(np.minimum(squared[:, middle], np.median(squared[:, middle])), 1e-30)
    with np.errstate(invalid="ignore", over="ignore"):
        remoteness = np.nan_to_num(squared[:, -1] / reach[indices[:, -1]], nan=np.inf)
    remote = np.flatnonzero(remoteness > _REMOTE)
    remote = remote[np.argsort(-remoteness[remote], kind="stable")[: int(_MOST_REMOTE_SHARE * len(points))]]
    if len(remote) < 2:
        return rows
    found, _ = nearest_cells(points[remote], min(squared.shape[1], len(remote) - 1), workers, effort)
    both = np.hstack([indices[remote], remote[found]])
    lengths = np.concatenate(
        workers.map(
            lambda some: squared_distances_to(points[remote[some]], points, both[some]), blocks(len(remote), 256)
        )
    )
    lengths[:, : squared.shape[1]][squared[remote] == np.inf] = np.inf
    is_known = (both[:, squared.shape[1] :, None] == both[:, None, : squared.shape[1]]).any(axis=2)
    lengths[:, squared.shape[1] :][is_known | (remote[found] == remote[:, None])] = np.inf
    nearest = np.argsort(lengths, axis=1, kind="stable")[:, : squared.shape[1]]
    indices[remote], squared[remote] = (np.take_along_axis(side, nearest, axis=1) for side in (both, lengths))
    return rows


def _replaced_share(before: Rows, after: Rows, workers: Workers) -> float:
    """Of a cell's nearest, the share that lie beyond what now bounds as many. Rounding and ties count as kept."""
    earlier, bounds = before[1][:, :_WATCHED_NEIGHBORS], after[1][:, _WATCHED_NEIGHBORS - 1, None]

    def n_replaced(cells: slice) -> int:
        return int(np.count_nonzero(earlier[cells] > np.float32(1.0001) * bounds[cells]))

    return sum(workers.map(n_replaced, blocks(len(earlier)))) / earlier.size


def _renumbered(rows: Rows, order: np.ndarray, workers: Workers) -> Rows:
    """Return the graph in which cell k is cell `order[k]`."""
    place_of = inverse(order)
    indices, squared = np.empty(rows[0].shape, np.int32), np.empty(rows[1].shape, np.float32)

    def copy(block: slice) -> None:
        indices[block], squared[block] = order[rows[0][place_of[block]]], rows[1][place_of[block]]

    workers.map(copy, blocks(len(order)))
    return indices, squared


def search_all_pairs(points: np.ndarray, count: int, workers: Workers) -> Rows:
    """Return each cell's nearest. The product is taken in float64, which has digits to spare."""
    points = Units(points).convert(points, workers)
    shuffle, parted = stream(0, "ties").permutation(len(points)).astype(np.int32), part_copies(points, workers)
    cells = with_norms(parted[shuffle])
    indices, squared = np.empty((len(cells), count), np.int32), np.empty((len(cells), count), np.float32)

    def search(rows: slice) -> None:
        found, least = nearest_of(rows, cells, count)
        own = shuffle[rows]
        indices[own] = shuffle[found]
        squared[own] = least if parted is points else squared_distances_to(points[own], points, indices[own])

    with serial_blas():
        workers.map(search, blocks(len(cells), PRODUCT_SIZE // len(cells)))
    return indices, squared


def search_lists(lists: Lists, count: int, workers: Workers) -> Rows:
    """Compare the members of each list with each other, and with its visitors: the other cells that it is near.

    Cell `lists.order[k]` is cell k of the result. Its distances are rough, though taken around the list's centre.
    """
    n_cells, n_visits = len(lists.order), lists.near.shape[1] - 1
    visits, first_visits = grouped(workers.take(lists.near[:, 1:], lists.order).ravel(), len(lists.centres))
    indices, squared = np.empty((n_cells, count), np.int32), np.empty((n_cells, count), np.float32)

    def search(some: slice) -> None:
        for number in range(some.start, some.stop):
            members = np.arange(*lists.firsts[number : number + 2])
            if not len(members):
                continue
            visitors = visits[first_visits[number] : first_visits[number + 1]] // n_visits
            candidates = np.concatenate([members, visitors])
            cells = with_norms(lists.parted.take(lists.order[candidates], axis=0), np.float32, lists.centres[number])
            for rows in blocks(len(members), PRODUCT_SIZE // len(cells)):
                found, squared[members[rows]] = nearest_of(rows, cells, count)
                indices[members[rows]] = candidates[found]

    with serial_blas():
        workers.map(search, blocks(len(lists.centres), _BLOCK_LISTS))
    return indices, squared
