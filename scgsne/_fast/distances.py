"""Distances in the input."""

import numpy as np

from .runtime.jit import kernel
from .runtime.workers import Workers, blocks

ANGULAR_METRICS = ("cosine", "correlation")


def to_euclidean(points: np.ndarray, metric: str) -> np.ndarray:
    """Put cells on the unit sphere for an angular metric, where straight lines rank pairs as the metric does."""
    if metric not in ANGULAR_METRICS:
        return points
    on_sphere = np.empty(points.shape, np.float32)
    for rows in blocks(len(points)):
        block = points[rows].astype(np.float64)
        if metric == "correlation":
            block -= block.mean(axis=1, keepdims=True)
        lengths = np.linalg.norm(block, axis=1, keepdims=True)
        on_sphere[rows] = block / np.where(lengths > 0, lengths, 1)
    return on_sphere


def squared_distance_matrix(points: np.ndarray, workers: Workers) -> np.ndarray:
    squared = np.empty((len(points), len(points)), points.dtype)
    workers.map(lambda rows: _fill_matrix(points[rows], points, squared[rows]), blocks(len(points), 64))
    return squared


@kernel
def _fill_matrix(some: np.ndarray, points: np.ndarray, squared: np.ndarray) -> None:
    for j in range(len(points)):
        for i in range(len(some)):
            total = squared.dtype.type(0)
            for k in range(points.shape[1]):
                offset = some[i, k] - points[j, k]
                total += offset * offset
            squared[i, j] = total


def squared_pair_distances(points: np.ndarray, first: np.ndarray, second: np.ndarray) -> np.ndarray:
    squared = np.empty(len(first), points.dtype)
    _fill_pairs(points, first.astype(np.uint32, copy=False), second.astype(np.uint32, copy=False), squared)
    return squared


@kernel
def _fill_pairs(points: np.ndarray, first: np.ndarray, second: np.ndarray, squared: np.ndarray) -> None:
    for pair in range(len(first)):
        i, j = first[pair], second[pair]
        total = points.dtype.type(0)
        for k in range(points.shape[1]):
            offset = points[i, k] - points[j, k]
            total += offset * offset
        squared[pair] = total


def squared_distances_to(queries: np.ndarray, points: np.ndarray, indices: np.ndarray) -> np.ndarray:
    """Return the squared distance from each query to the points that its row of `indices` names."""
    offsets = points[indices] - queries[:, None]
    return np.einsum("ijk,ijk->ij", offsets, offsets)
