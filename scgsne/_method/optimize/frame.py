"""Which way a finished map faces, and where it lies. The cost knows neither."""

import numpy as np

from ..._fast.layout import Layout
from ..problem import Problem
from ..settings import Settings
from ..terms.anchor import Springs, centre_and_radius


def framed(positions: np.ndarray, problem: Problem, settings: Settings) -> tuple[np.ndarray, float]:
    """Return the map as it is stored, and the length that a unit of `positions` has there."""
    if problem.anchors is not None and settings.anchor_weight:
        layout = Layout.of(positions)
        scale, shift = Springs(problem.anchors).fitted(layout).frame(layout)
        return (scale * positions.astype(np.float64) + shift).astype(np.float32), float(scale)
    if problem.anchors is not None:
        return facing(positions, problem.anchors), 1.0
    if problem.start_name == "pca":
        return facing(positions, problem.start), 1.0
    return positions, 1.0


def facing(positions: np.ndarray, targets: np.ndarray) -> np.ndarray:
    """Turn or mirror a map to match the rows of `targets` that are not NaN."""
    known = ~np.isnan(targets[:, 0])
    ours, theirs = (side[known] - side[known].mean(axis=0, dtype=np.float64) for side in (positions, targets))
    left, _, right = np.linalg.svd(np.einsum("ij,ik->jk", ours, theirs))
    return np.einsum("ij,jk->ik", positions, (left @ right).astype(np.float32), order="C")


def drift(embedding: np.ndarray, anchors: np.ndarray, radius: float, *, is_free: bool) -> np.ndarray:
    """Return how far each cell has moved, in radii of the old map. A free map is first given its centre and size."""
    positions = embedding.astype(np.float64)
    if is_free:
        (centre, size), (old_centre, old_size) = map(centre_and_radius, (positions + 0 * anchors, anchors))
        positions = (positions - centre) * (old_size / size) + old_centre
    return (np.linalg.norm(positions - anchors, axis=1) / radius).astype(np.float32)
