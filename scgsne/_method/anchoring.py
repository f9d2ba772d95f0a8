"""Carrying cells between a new map and the earlier one that anchors it. A new cell has NaN for its old place."""

import numpy as np
from scipy import sparse
from scipy.spatial import KDTree

from .._fast.runtime.workers import Workers
from .._fast.sampling import sample_cells, stream
from .inputs.affinities import average_along
from .terms.anchor import centre_and_radius

_GUIDES, _SAMPLED_GUIDES, _SAMPLED_FOLLOWERS = 30, 20_000, 5000
_ASTRAY = 0.7  # of the map's radius, where the anchor's pull begins to fall
_FAR, _FEWEST_MOVED = 0.3, 10  # in radii, about three times what nine in ten held cells move


def onto_anchors(free: np.ndarray, anchors: np.ndarray, affinities: sparse.csr_array, workers: Workers) -> np.ndarray:
    """Put the old cells of a free map at their anchors, and move each new cell as the old cells nearest to it move.

    A new type thus keeps the place that the free map found for it. No force would carry it across the old cells.
    """
    is_old, positions = ~np.isnan(anchors[:, 0]), facing(free, anchors)
    places = in_frame_of(anchors, positions)[is_old]
    positions[~is_old] += _mean_nearby(places - positions[is_old], positions[is_old], positions[~is_old], workers)
    positions[is_old] = places
    # A cell whose neighbours now lie far from its old place begins among them.
    settled = average_along(affinities, average_along(affinities, positions, workers), workers)
    is_astray = np.square(settled - positions).sum(axis=1) > (_ASTRAY * centre_and_radius(places)[1]) ** 2
    return np.where(is_astray[:, None], settled, positions)


def near_anchors(placed: np.ndarray, anchors: np.ndarray, landmarks: np.ndarray, workers: Workers) -> np.ndarray:
    """Return a map on which each old cell that is no landmark has moved as the old landmarks nearest to it did."""
    is_old, held = ~np.isnan(anchors[:, 0]), placed.copy()
    guides, others = landmarks[is_old[landmarks]], np.setdiff1d(np.flatnonzero(is_old), landmarks, assume_unique=True)
    moves = _mean_nearby(placed[guides] - anchors[guides], anchors[guides], anchors[others], workers)
    held[others] = anchors[others] + moves
    return held


def facing(positions: np.ndarray, targets: np.ndarray) -> np.ndarray:
    """Turn or mirror a map to match the rows of `targets` that are not NaN."""
    known = ~np.isnan(targets[:, 0])
    ours, theirs = (side.T.compress(known, axis=1).astype(np.float64) for side in (positions, targets))
    ours, theirs = (side - side.mean(axis=1, keepdims=True) for side in (ours, theirs))
    left, _, right = np.linalg.svd(np.einsum("ji,ki->jk", ours, theirs))
    return np.einsum("ij,jk->ik", positions, (left @ right).astype(np.float32), order="C")


def in_frame_of(positions: np.ndarray, other: np.ndarray) -> np.ndarray:
    """Give the rows that both sides have the centre and the size that they have in `other`."""
    (centre, size), (other_centre, other_size) = map(centre_and_radius, (positions + 0 * other, other + 0 * positions))
    return (positions - centre) * (other_size / size) + other_centre


def drift(embedding: np.ndarray, anchors: np.ndarray, radius: float, *, is_free: bool) -> np.ndarray:
    """Return how far each cell has moved, in radii of the old map. A free map is first given its centre and size."""
    positions = in_frame_of(embedding, anchors) if is_free else embedding
    return (np.linalg.norm(positions - anchors, axis=1) / radius).astype(np.float32)


def moved_together(anchors: np.ndarray, moved: np.ndarray) -> np.ndarray:
    """Tell which old cells have gone far, along with most of those that lay beside them."""
    old, far = np.flatnonzero(~np.isnan(moved)), moved > _FAR
    if far.sum() >= _FEWEST_MOVED:
        nearest = KDTree(anchors[old]).query(anchors[far], _FEWEST_MOVED)[1]
        far[far] = far[old[nearest]].mean(axis=1) > 0.5
    return far & (far.sum() >= _FEWEST_MOVED)


def _mean_nearby(moves: np.ndarray, guides: np.ndarray, followers: np.ndarray, workers: Workers) -> np.ndarray:
    """Return the mean move of the guides nearest to each follower. Samples of both keep the time linear."""
    if not len(followers):
        return np.zeros_like(followers)
    rng = stream(0, "guides")
    some = sample_cells(len(guides), _SAMPLED_GUIDES, rng)
    posts = followers[sample_cells(len(followers), _SAMPLED_FOLLOWERS, rng)]
    lengths, nearest = KDTree(guides[some]).query(posts, np.arange(1, min(_GUIDES, len(some)) + 1))
    weights = 1 / (lengths + 0.1 * lengths[:, -1:] + 1e-30) ** 2  # or the few old cells of a rare type are outvoted
    means = np.einsum("ij,ijk->ik", weights / weights.sum(axis=1, keepdims=True), moves[some[nearest]])
    return means[KDTree(posts).query(followers, workers=workers.count)[1]]
