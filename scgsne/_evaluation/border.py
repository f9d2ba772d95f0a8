"""Where two sets of cells meet in the data's neighbour graph, and whether a valley runs there. Sets are masks."""

from dataclasses import replace

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import breadth_first_order, connected_components, maximum_flow

from .._fast.runtime.workers import blocks, serial_blas
from .._fast.sampling import sample_cells, stream
from .survey import Survey
from .valley import Valley

# Each side is followed from the border until it has this share of the smaller set's cells, which is about up to its
# peak. Beyond that a trajectory may bend, and cells would pile up at both ends of a straight axis.
_FOLLOWED_SHARE, _LEAST_FOLLOWED, _LEAST_STEPS = 0.4, 100, 3
_LEAST_SURROUNDINGS, _LEAST_PIECE = 50, 10
_LEAST_EDGES, _SOUGHT_CELLS, _NEAREST_PAIRS = 10, 200, 20
# So few cells may be too spread out to form a peak. That joins them to nothing if they receive so few of their edges.
_FEW_CELLS, _ALOOF = 50, 0.1
_LABEL_WEIGHT = 4  # edges that a cut must spare to put one cell on the wrong side
_KEPT_SHARE = 0.8


def surroundings(survey: Survey, cells: np.ndarray) -> np.ndarray:
    """Return about as many other cells as these, the fewest steps away."""
    count = min(max(int(cells.sum()), _LEAST_SURROUNDINGS), int((~cells).sum()))
    found = np.zeros_like(cells)
    while (n_found := int(found.sum())) < _LEAST_SURROUNDINGS and n_found < count:
        rest = ~cells & ~found
        found[followed(survey, _crossings(survey, cells, rest)[1], rest, count - n_found, 0)] = True
    return found


def valley_between(survey: Survey, first: np.ndarray, second: np.ndarray, seed: int) -> Valley:
    """Look for a valley at the narrowest place between two sets, which need not meet, or have clean labels."""
    rows, distinct = survey.distinct
    if not (first[rows].any() and second[rows].any()):  # one set only repeats cells of the other
        return Valley.between(survey.points, np.flatnonzero(first), np.flatnonzero(second), seed)
    side = _divided(distinct, first[rows], second[rows])
    valley = valley_at_border(distinct, side, ~side, seed)
    return replace(valley, cells=rows[valley.cells])


def valley_at_border(survey: Survey, first: np.ndarray, second: np.ndarray, seed: int) -> Valley:
    """If the sets meet in several places, this looks at the widest."""
    ends, sides = _crossings(survey, first, second), (first, second)
    count = max(int(_FOLLOWED_SHARE * min(first.sum(), second.sum())), _LEAST_FOLLOWED)
    for side, allowed in enumerate(sides):
        rows = np.sort(followed(survey, ends[side], allowed, count, _LEAST_STEPS))
        parts = connected_components(survey.graph[rows][:, rows], directed=False)[1]
        at_ends = parts[rows.searchsorted(ends[side])]
        # A few strays have many edges across, but nothing behind them.
        widest = (np.bincount(at_ends) * (sizes := np.bincount(parts)).clip(max=count)).argmax()
        ends = ends[:, at_ends == widest] if sizes[widest] >= _LEAST_PIECE else ends
    near, far = (followed(survey, own, side, count, _LEAST_STEPS) for own, side in zip(ends, sides, strict=True))
    valley, (fewer, more) = Valley.between(survey.points, near, far, seed), sorted((near, far), key=len)
    if valley.verdict == "continuous" and len(fewer) < _FEW_CELLS:
        received = np.isin(survey.nearest[more], fewer).sum()
        if received < _ALOOF * survey.nearest[fewer].size:
            return replace(valley, floor=np.nan, verdict="unclear")
    return valley


def _divided(survey: Survey, first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Return the cells on the first set's side of the narrowest place between the two, among all cells.

    A few cells with the wrong label would hide a valley, so a cut may overrule some if that spares edges.
    """
    for weight in (_LABEL_WEIGHT, int(survey.graph.sum(axis=1).max()) + 1):
        side = _minimum_cut(survey.graph, first * weight, second * weight)
        if min(side[first].mean(), 1 - side[second].mean()) >= _KEPT_SHARE:
            break
    return side


def _minimum_cut(graph: sparse.csr_array, supply: np.ndarray, demand: np.ndarray) -> np.ndarray:
    source, nothing = len(supply), sparse.csr_array((1, 1))
    rows = [[graph, None, demand[:, None]], [supply[None], nothing, None], [None, None, nothing]]
    capacities = sparse.block_array(rows, format="csr", dtype=np.int32)
    spare = capacities - maximum_flow(capacities, source, source + 1).flow
    return np.isin(np.arange(source), breadth_first_order(spare > 0, source, return_predecessors=False))


def _crossings(survey: Survey, first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Return both ends of each edge between the sets, or of their nearest pairs if edges are too few to go by."""
    if first.sum() > second.sum():
        return _crossings(survey, second, first)[::-1]
    rows, others = np.flatnonzero(first), np.flatnonzero(second)
    starts, ends = survey.graph[rows].nonzero()
    if second[ends].sum() >= _LEAST_EDGES:
        return np.array([rows[starts], ends])[:, second[ends]]

    from sklearn.metrics import euclidean_distances

    rows = np.union1d(rows[sample_cells(len(rows), _SOUGHT_CELLS, stream(0, "border"))], rows[starts[second[ends]]])
    origin = survey.points[rows].mean(axis=0)
    sought = survey.points[rows] - origin
    with serial_blas():
        found = [euclidean_distances(survey.points[others[some]] - origin, sought) for some in blocks(len(others))]
    nearest = np.argsort(np.concatenate([block.min(axis=1) for block in found]), kind="stable")[:_NEAREST_PAIRS]
    return np.array([rows[np.concatenate([block.argmin(axis=1) for block in found])[nearest]], others[nearest]])


def followed(survey: Survey, starts: np.ndarray, allowed: np.ndarray, count: int, least_steps: int) -> np.ndarray:
    """Return the rows that whole steps along edges reach among `allowed`, once they are at least `count`."""
    is_open, rings = allowed.copy(), [np.unique(starts)]
    while len(rings[-1]) and (len(rings) <= least_steps or sum(map(len, rings)) < count):
        is_open[rings[-1]] = False
        reached = survey.graph[rings[-1]].indices
        reached = np.sort(reached[is_open[reached]])
        rings.append(reached[np.diff(reached, prepend=-1) > 0])  # np.unique hashes, which takes several times as long
    return np.concatenate(rings)
