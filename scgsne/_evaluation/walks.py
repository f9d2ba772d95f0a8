"""Whether cells lead all the way round a loop. Separate clusters around an empty space make a hole, but no path."""

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from .._fast.ordering import inverse
from .survey import Survey
from .valley import Valley

_LEAST_CELLS = 30
# Edges that must pass every point of the loop: so many, or this share of those that pass a typical cell.
# Gaussian clusters eight standard deviations apart have about five between them, and an even ring fifty or more.
_ENOUGH_EDGES, _ENOUGH_SHARE = 10, 0.01
# A step is an edge not much longer than is usual at both of its ends, for a diffuse cluster or a doublet has to find
# its neighbours somewhere. Along a thin ring of uneven density it is enough to be short beside the hole.
_USUAL_STEP, _SHORT_STEP = 1.75, 0.25
_REACHES = (1 / 32, 1 / 12)  # of a loop's cells, on each side of a place at which a valley is sought
_LEAST_CLUSTERS, _LONGEST_STRETCH = 3, 0.5  # of the cells
_EMPTY = 0.12  # the floor between Gaussian clusters five standard deviations apart
_MENDED_BREAK = 0.1  # of the hole's width


def is_walked(
    survey: Survey, angles: np.ndarray, hole_width: float, on_map: tuple[np.ndarray, float] | None = None
) -> bool:
    """Whether more than a stray few edges pass each point of the loop, and steps between neighbours lead round it.

    `on_map` is a map of the same cells, and the longest that an edge may be on it.
    """
    rows, survey = survey.distinct
    angles = angles[rows]
    if np.isfinite(angles).sum() < _LEAST_CELLS:
        return False
    # Chance breaks the graph of a thin ring here and there. Short edges from a graph of half the cells mend it.
    nearest = np.hstack([survey.nearest, survey.nearest_in_half])
    lengths, n_own = survey.lengths_to(nearest), survey.nearest.shape[1]
    usual = _USUAL_STEP * np.median(survey.lengths, axis=1)
    is_step = lengths <= np.maximum(np.minimum(usual[:, None], usual[nearest]), _SHORT_STEP * hole_width)
    turns = np.abs(angles[nearest] - angles[:, None])
    is_along = np.abs(turns - np.pi) > np.pi / 2  # and not across the hole, or off the loop
    is_along[:, n_own:] &= lengths[:, n_own:] <= _MENDED_BREAK * hole_width
    if on_map is not None:
        is_along &= Survey(on_map[0][rows], survey.workers).lengths_to(nearest) <= on_map[1]

    passes_zero = turns > np.pi
    del lengths, turns  # the largest arrays of a search for loops

    def edges(chosen: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        return np.arange(len(rows), dtype=np.int32).repeat(chosen.sum(axis=1)), nearest[chosen], passes_zero[chosen]

    passing = _n_passing(angles, *edges(is_along))
    is_passed = passing.min() >= min(_ENOUGH_EDGES, _ENOUGH_SHARE * np.median(passing))
    return bool(is_passed) and _has_lap(len(rows), *edges(is_along & is_step))


def is_made_of_clusters(survey: Survey, angles: np.ndarray, seed: int) -> bool:
    """Whether valleys cut a ring into clusters, which only their tails or doublets join.

    A true cycle has valleys too, where cells pass quickly, but few are nearly empty, and they spare most of its cells.
    """
    rows, survey = survey.distinct
    floors = _valleys_along(survey, angles[rows], seed)
    if len(floors) < _LEAST_CLUSTERS:
        return False
    longest = np.diff(floors.index, append=floors.index[0] + 1).max()
    return bool(longest <= _LONGEST_STRETCH or (floors <= _EMPTY).sum() > _LEAST_CLUSTERS)


def _valleys_along(survey: Survey, angles: np.ndarray, seed: int) -> pd.Series:
    """Return the floor of each valley, by the share of the loop's cells before it. Few edges pass a valley."""
    turns = np.abs(angles[survey.nearest] - angles[:, None])
    is_along = np.abs(turns - np.pi) > np.pi / 2
    passing = _n_passing(angles, np.nonzero(is_along)[0], survey.nearest[is_along], turns[is_along] > np.pi)
    in_order, n_cells, floors = np.argsort(angles)[: len(passing)], len(passing), {}
    reaches = np.clip(n_cells * np.array(_REACHES), _LEAST_CELLS, n_cells // 2).astype(int)
    while np.isfinite(passing[narrowest := passing.argmin()]):
        spans = [(narrowest + np.arange(1 - reach, 1 + reach)) % n_cells for reach in reaches]
        passing[spans[0]] = np.inf
        sides = [np.split(in_order[span], 2) for span in spans]
        valleys = [Valley.between(survey.points, before, after, seed) for before, after in sides]
        if found := [valley.floor for valley in valleys if valley.verdict == "distinct"]:
            floors[narrowest / n_cells] = min(found)
    return pd.Series(floors, dtype=float).sort_index()


def _n_passing(angles: np.ndarray, first: np.ndarray, second: np.ndarray, passes_zero: np.ndarray) -> np.ndarray:
    """Count the edges that pass between each cell on the loop and the next."""
    places = inverse(np.argsort(angles))
    ends = np.minimum(places[first], places[second]), np.maximum(places[first], places[second])
    opened, closed = (np.bincount(end, np.where(passes_zero, -1, 1), len(angles)) for end in ends)
    return passes_zero.sum() + np.cumsum(opened - closed)[: np.isfinite(angles).sum()]


def _has_lap(n_cells: int, first: np.ndarray, second: np.ndarray, passes_zero: np.ndarray) -> bool:
    """In two copies of the graph, swapped at angle 0, a lap leads from a cell to its twin."""
    ends = np.append(first, first + n_cells), np.append(second + n_cells * passes_zero, second + n_cells * ~passes_zero)
    parts = connected_components(sparse.coo_array((np.ones(len(ends[0]), bool), ends), (2 * n_cells,) * 2), False)[1]
    return bool((parts[:n_cells] == parts[n_cells:]).any())
