"""The necks and seams at which parts of a map touch, put to the data."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.sparse.csgraph import connected_components, dijkstra

from .contacts import TOUCHING_EDGES, Contacts, edges_across, entries, members
from .picture import Picture, is_buried
from .survey import ROUNDING, Populations, Survey, components

_OUT_OF_SCALE = 1.5  # on a map that is true to scale, no link is this much longer in the data
_USUAL_LINKS, _MOST_STEPS = 0.75, 3
_MOST_REMOTE = 0.03  # of all links
_LEANING = 0.1  # of its edges: a rare type that seeks so many neighbours in another is rightly drawn beside it
_LEAST_PART = 20  # cells behind each side of a seam
_LEAST_CELLS, _CROWD = 4, 15
_WALKED_STEPS, _LEAST_WALKED, _MINGLED = 6, 8, 0.3  # the cells that each walk must reach, and the share that both do
_TRAIL_STEPS = 6
_TURNED_LINKS = 1000
_STRANGER_SHARE = 0.25

Sides = tuple[np.ndarray, np.ndarray]


@dataclass(frozen=True)
class Bridge:
    sides: Sides  # the rows of the cells that touch
    edges: int  # of the data, from those cells to the other side
    verdict: str

    @property
    def cells(self) -> np.ndarray:
        return np.concatenate(self.sides)


def find_bridges(survey: Survey, drawn: Survey, picture: Picture) -> tuple[list[Bridge], float]:
    """Return the seams and necks, the widest first, and the share of all cells that are drawn among strangers."""
    unfounded, remote = _unfounded_links(survey, drawn, picture)
    seams, bridges, is_listed = _Seams(survey, picture, unfounded), [], np.zeros(len(picture.lobe), bool)

    def add(found: list[Sides], may_overlap: bool) -> None:
        """A small seam that shares cells with a larger one is the same place."""
        for sides in sorted(found, key=lambda sides: -sum(map(len, sides))):
            cells, is_wide = np.concatenate(sides), min(map(len, sides)) >= _LEAST_PART
            if (may_overlap and is_wide) or not is_listed[cells].any():
                shows = is_wide or (_is_visible(*sides) and not is_buried(drawn.points, cells, picture.gap))
                bridges.append(Bridge(sides, edges_across(survey, *sides), "false" if shows else "unclear"))
                is_listed[cells] = True

    add(seams.between_parts() + seams.folds(), may_overlap=True)
    if 0 < remote.sum() < unfounded.sum():  # the small folds of a cloud can hide a glaring one
        seams = _Seams(survey, picture, remote)
        add(seams.between_parts() + seams.folds() + seams.folds(_has_many(picture, remote)), may_overlap=False)
    bridges += _necks(survey, picture, unfounded, set(picture.lobe[is_listed]))
    return sorted(bridges, key=lambda bridge: -len(bridge.cells)), _among_strangers(picture, unfounded, bridges)


def _unfounded_links(survey: Survey, drawn: Survey, picture: Picture) -> tuple[np.ndarray, np.ndarray]:
    """Mark the pairs of cells that touch on the map but lie in parts of the data that do not, and the remote ones.

    Single cells are too noisy to say so. Their communities are not, and one doublet does not join two of those.
    """
    community = survey.communities.astype(np.int32)
    contacts = Contacts.count(survey.nearest, community, int(community.max()) + 1)
    leaning = sparse.diags_array(1 / (contacts.sizes * contacts.n_neighbors)) @ contacts.edges >= _LEANING
    adjacent = contacts.touching() + leaning + leaning.T + sparse.eye_array(len(contacts.sizes), dtype=bool)

    # A flat map of a cloud in many dimensions is folded everywhere, so allow as many steps as its usual link takes.
    ends = community[picture.links]
    left, near = np.flatnonzero(ends[0] != ends[1]), adjacent
    beyond = [left]
    for _ in range(_MOST_STEPS):
        beyond.append(left := left[~entries(near, ends[0][left], ends[1][left])])
        near = near @ adjacent
    n_within = picture.links.shape[1] - np.array([len(links) for links in beyond])
    links = beyond[allowed := max(int(np.argmax(n_within >= _USUAL_LINKS * n_within[-1])), 1)]

    first, second = picture.links[:, links]
    # A cell may have neighbours where its community has few.
    known = community[survey.nearest]
    is_known = (known[first] == ends[1][links, None]) | (known[second] == ends[0][links, None])
    links = links[~is_known.any(axis=1)]
    first, second = picture.links[:, links]
    in_data, on_map = (side.lengths_to(second[:, None], first)[:, 0] / side.size for side in (survey, drawn))
    reach = survey.lengths.max(axis=1) / survey.size
    is_far = in_data > np.hypot(np.maximum(reach[first], reach[second]), _OUT_OF_SCALE * on_map) + ROUNDING
    unfounded, remote = np.zeros((2, picture.links.shape[1]), bool)
    unfounded[links[is_far]] = remote[beyond[min(allowed + 1, _MOST_STEPS)]] = True
    remote &= unfounded
    # In a noisy cycle a quarter of all links can be that remote, and a string across it would be lost among them.
    if len(links := np.flatnonzero(remote)) > (most := int(_MOST_REMOTE * len(remote))):
        centres = Survey(Populations(np.arange(len(community)), community).means(survey.points), survey.workers)
        remote[links[np.argsort(-centres.lengths_to(ends[1][links, None], ends[0][links])[:, 0])[most:]]] = False
    return unfounded, remote


def _is_visible(first: np.ndarray, second: np.ndarray) -> bool:
    """Whether a reader would point at it: several cells touch on each side, or a few run into a crowd."""
    return min(len(first), len(second)) >= _LEAST_CELLS or len(first) + len(second) >= _CROWD


class _Seams:
    """Without its unfounded links, an island falls into parts. A seam lies between two, or folds one onto itself."""

    def __init__(self, survey: Survey, picture: Picture, unfounded: np.ndarray) -> None:
        links, self._is_on_trail = picture.links, picture.is_on_trail
        self._survey, self._links = survey, links
        self._n_cells = n_cells = len(survey.points)
        founded = _graph(n_cells, links[:, ~unfounded])
        self._steps = sparse.diags_array(1 / founded.sum(axis=1).clip(1)) @ founded
        part = connected_components(founded, directed=False)[1]
        is_stray = np.bincount(part)[part] < _LEAST_PART
        self._part = _with_strays(survey, links, np.where(is_stray, -1, part))
        self._is_between = self._part[links[0]] != self._part[links[1]]
        self._folds = links[:, unfounded & ~self._is_between]
        is_along = ~self._is_between & (~unfounded | is_stray[links].all(axis=0))
        self._trails = _graph(n_cells, links[:, is_along & picture.is_on_trail[links].all(axis=0)])

    def between_parts(self) -> list[Sides]:
        seams = (self._with_trails(*ends) for _, *ends in _meetings(self._part, self._links[:, self._is_between]))
        return [sides for sides in seams if sum(map(len, sides)) >= _LEAST_CELLS]

    def folds(self, among: np.ndarray | None = None) -> list[Sides]:
        """`among` marks the cells that a fold may have, so that the odd cells of a crowd do not run all into one."""
        links, n_cells = self._links, self._n_cells
        folds = self._folds if among is None else self._folds[:, among[self._folds].all(axis=0)]
        is_in_fold = np.bincount(folds.ravel(), minlength=n_cells) > 0
        place = components(n_cells, *links[:, is_in_fold[links[0]] & is_in_fold[links[1]]])
        may_show = (np.bincount(place) >= 2 * _LEAST_CELLS) | (np.bincount(place, self._is_on_trail) > 0)
        folds = folds[:, may_show[place[folds[0]]]]
        places = (_two_sides(self._survey, folds[:, chosen]) for chosen in members(place[folds[0]]).values())
        seams = ((sides, self._with_trails(*sides)) for sides in places)
        # Every map of a cloud has small ones.
        return [whole for sides, whole in seams if _is_visible(*whole) and _is_barrier(self._steps, sides)]

    def _with_trails(self, first: np.ndarray, second: np.ndarray) -> Sides:
        """A sparse trail meets the other side in two or three cells, but it shows by its length."""
        if not self._is_on_trail[np.append(first, second)].any():
            return first, second
        for _ in range(_TRAIL_STEPS):
            before = first, second
            first = np.setdiff1d(np.append(first, self._trails[first].indices), second)
            second = np.setdiff1d(np.append(second, self._trails[second].indices), first)
            if all(map(np.array_equal, before, (first, second))):
                break
        return first, second


def _with_strays(survey: Survey, links: np.ndarray, part: np.ndarray) -> np.ndarray:
    """Give each stray a part, so that one in a crowd makes no seam, and a string of them makes one.

    It goes with its kin in the data if other strays lead there, and else with the nearest part on the map.
    """
    n_cells, is_stray = len(part), part < 0
    if is_stray.all():
        return part
    ways = links[:, is_stray[links].any(axis=0)]
    string = components(n_cells, *ways[:, is_stray[ways].all(axis=0)]).astype(np.int64)
    kin = part[survey.nearest[is_stray]]
    kin = kin[np.arange(len(kin)), (kin >= 0).argmax(axis=1)]
    reached = (string[ways] * n_cells + part[ways[::-1]])[~is_stray[ways[::-1]]]
    part = part.copy()
    part[is_stray] = np.where(np.isin(string[is_stray] * n_cells + kin, reached), kin, -1)
    hosts = dijkstra(_graph(n_cells, ways), True, np.flatnonzero(part >= 0), return_predecessors=True, min_only=True)[2]
    return np.where(hosts >= 0, part[hosts.clip(0)], -1)


def _is_barrier(steps: sparse.csr_array, sides: Sides) -> bool:
    """Whether short walks along founded links keep to their own sides. Around odd cells in a crowd they mingle."""
    sizes = np.array([len(side) for side in sides])
    starts = np.repeat(1 / sizes.clip(1), sizes), np.concatenate(sides), [0, *sizes.cumsum()]
    walks = sparse.csr_array(starts, (2, steps.shape[0]))
    for _ in range(_WALKED_STEPS):
        walks = (walks @ steps).sorted_indices()  # or SciPy would compare the two through arrays of all cells
        if walks[[0]].minimum(walks[[1]]).sum() > _MINGLED:  # and more with each step
            return False
    return bool(np.diff(walks.indptr).min() >= _LEAST_WALKED)


def _graph(n_cells: int, links: np.ndarray) -> sparse.csr_array:
    both_ways = tuple(np.hstack([links, links[::-1]]))
    return sparse.csr_array((np.ones(len(both_ways[0]), bool), both_ways), (n_cells, n_cells))


def _two_sides(survey: Survey, links: np.ndarray) -> Sides:
    """Turn all links to face one way in the data, and return their two ends."""
    cells, ends = np.unique(links, return_inverse=True)
    points = survey.points[cells].astype(np.float64)
    steps = np.subtract(*points[ends[:, :: 1 + links.shape[1] // _TURNED_LINKS]])
    along = np.einsum("ij,j->i", points, steps[np.square(steps).sum(axis=1).argmax()])
    is_first = np.bincount(np.where(along[ends[0]] < along[ends[1]], *ends), minlength=len(cells)) > 0
    return cells[is_first], cells[~is_first]


def _among_strangers(picture: Picture, unfounded: np.ndarray, bridges: Iterable[Bridge]) -> float:
    """Return the share of all cells that lie at a false bridge, with many of their links across it."""
    is_at_bridge = np.zeros(len(picture.island), bool)
    for bridge in bridges:
        is_at_bridge[bridge.cells] |= bridge.verdict == "false"
    return float(np.mean(is_at_bridge & _has_many(picture, unfounded)))


def _has_many(picture: Picture, marked: np.ndarray) -> np.ndarray:
    """Mark the cells of whose links many are marked."""
    ends, n_cells = picture.links.ravel(), len(picture.island)
    n_links, n_marked = (np.bincount(ends, weights, n_cells) for weights in (None, np.tile(marked, 2)))
    return n_marked > _STRANGER_SHARE * n_links


def _necks(survey: Survey, picture: Picture, unfounded: np.ndarray, sewn: set[int]) -> Iterator[Bridge]:
    """A neck is false if it has no link between cells that belong to their lobes, as when it is made of strays."""
    lobe, links = picture.lobe, picture.links
    is_inner = lobe[links[0]] == lobe[links[1]]
    part = components(len(lobe), *links[:, is_inner & ~unfounded])
    sizes = pd.Series(np.bincount(part)[part])
    belongs = (sizes == sizes.groupby(lobe).transform("max")).to_numpy()
    holds = (~unfounded & belongs[links].all(axis=0))[~is_inner]
    edges = Contacts.count(survey.nearest, np.where(belongs, lobe, -1), lobe.max() + 1).edges
    for chosen, first, second in _meetings(lobe, links[:, ~is_inner]):
        if len(first) + len(second) < _LEAST_CELLS:
            continue
        one, other = lobe[first[0]], lobe[second[0]]
        n_edges = int(edges[one, other] + edges[other, one])
        if holds[chosen].any():
            yield Bridge((first, second), n_edges, "real" if n_edges >= TOUCHING_EDGES else "unclear")
        elif not sewn & {one, other}:
            yield Bridge((first, second), n_edges, "false" if _is_visible(first, second) else "unclear")


def _meetings(labels: np.ndarray, links: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray, np.ndarray]]:
    """For each two labels that links join, yield those links, and their cells on either side."""
    links = np.where(labels[links[0]] < labels[links[1]], links, links[::-1])
    low, high = labels[links].astype(np.int64)
    for chosen in members(np.where(low < high, low * len(labels) + high, -1)).values():
        yield chosen, np.unique(links[0, chosen]), np.unique(links[1, chosen])
