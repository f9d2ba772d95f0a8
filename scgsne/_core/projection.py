"""New cells on a fixed map.

Each minimises, alone,  Σ_j p_j log(1 + d_j²) + N Σ_j [w_j / Z + λ ((s² + d_j²) / Ẑy − p̂_j log(s² + d_j²))]
over its position y, where j runs over the reference and d_j = |y − y_j|.
"""

import math
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from .._errors import InputError
from .affinities import calibrate
from .fit import Model
from .forces.global_repulsion import channel_potential, gather_channels
from .forces.repulsion import MeshRepulsion
from .jit import inline, kernel
from .layout import Layout
from .mesh import gather
from .neighbors import NeighborIndex
from .optimizer import accelerate
from .remoteness import Remoteness
from .settings import NEIGHBORS_PER_PERPLEXITY
from .target import Target
from .workers import Workers

_START_NEIGHBORS = 5
_ITERATIONS = 100
_RATE = np.float32(0.1)
_MAX_STEP = np.float32(1)
_MARGIN = 0.1  # of the map's extent: how far outside it a new cell may go
_SPACING, _GLOBAL_NODES = 0.5, 64  # finer than in a fit, since the fields are built only once


class Fields(NamedTuple):
    """What the reference does to a cell anywhere, with the constants of the cost multiplied in."""

    repulsion: np.ndarray
    repulsion_frame: np.ndarray
    channels: np.ndarray
    channels_frame: np.ndarray
    anchors: np.ndarray  # three rows: the lower and upper bounds, and the centre
    stiffness: float


@dataclass(frozen=True)
class Placement:
    positions: np.ndarray
    remoteness: np.ndarray  # NaN unless the projector was asked to measure it


class Projector:
    """Built once from the reference; it can be pickled, and shared between threads."""

    def __init__(
        self,
        points: np.ndarray,
        embedding: np.ndarray,
        model: Model,
        workers: Workers,
        *,
        measure_remoteness: bool = False,
    ) -> None:
        if embedding.shape[1] != 2:
            raise InputError("New cells can be placed on 2-D maps only. Embed the reference with n_components=2.")
        self._embedding = np.array(embedding, np.float32, order="C")
        self._perplexity = model.perplexity
        self._n_neighbors = min(model.n_neighbors, math.ceil(NEIGHBORS_PER_PERPLEXITY * model.perplexity))
        self._index = NeighborIndex(points, workers)
        self._target = Target(points, model.preparation, workers)
        self._fields = _build_fields(self._embedding, self._target, model, workers)
        self._remoteness = Remoteness(self._index, self._n_neighbors, workers) if measure_remoteness else None

    def place(self, points: np.ndarray, workers: Workers) -> Placement:
        placement = Placement(np.empty((len(points), 2), np.float32), np.full(len(points), np.nan, np.float32))

        def place_block(rows: np.ndarray) -> None:
            cells = points[rows]
            indices, squared = self._index.query(cells, self._n_neighbors)
            weights = np.empty_like(squared)
            calibrate(squared, self._perplexity, weights)
            neighbors = self._embedding[indices]
            positions = np.median(neighbors[:, :_START_NEIGHBORS], axis=1)
            _settle(positions, neighbors, weights, self._target.receivers_of_new(cells, workers), self._fields)
            placement.positions[rows] = positions
            if self._remoteness is not None:
                placement.remoteness[rows] = self._remoteness(indices, squared, workers)

        if len(points):
            workers.map(place_block, self._index.batches(points, workers))
        return placement


def _build_fields(embedding: np.ndarray, target: Target, model: Model, workers: Workers) -> Fields:
    n_cells, layout = len(embedding), Layout.of(embedding)
    margin = _MARGIN * layout.extent
    layout = replace(layout, lower=layout.lower - margin, upper=layout.upper + margin)
    repulsion = MeshRepulsion(workers, _SPACING)
    repulsion.solve(layout)
    mesh, channels = channel_potential(layout, target.sources, model.floor, _GLOBAL_NODES, workers)
    return Fields(
        repulsion.potential * np.float32(n_cells / model.z),
        repulsion.mesh.frame,
        channels * np.float32(-2 * model.lam * n_cells / layout.n_pairs),
        mesh.frame,
        np.array([layout.lower, layout.upper, layout.centre], np.float32),
        2 * model.lam * n_cells**2 / model.z_hat_y,
    )


@inline
def _gradient(
    y0: np.float32, y1: np.float32, neighbors: np.ndarray, weights: np.ndarray, receiver: np.ndarray, fields: Fields
) -> tuple[np.float32, np.float32]:
    g0, g1 = gather(fields.repulsion, fields.repulsion_frame, y0, y1)
    h0, h1 = gather_channels(fields.channels, fields.channels_frame, receiver, y0, y1)
    g0 += h0 + np.float32(fields.stiffness) * (y0 - fields.anchors[2, 0])
    g1 += h1 + np.float32(fields.stiffness) * (y1 - fields.anchors[2, 1])
    for j in range(len(weights)):
        d0, d1 = y0 - neighbors[j, 0], y1 - neighbors[j, 1]
        pull = np.float32(2) * weights[j] / (np.float32(1) + d0 * d0 + d1 * d1)
        g0 += pull * d0
        g1 += pull * d1
    return g0, g1


@kernel
def _settle(
    positions: np.ndarray, neighbors: np.ndarray, weights: np.ndarray, receivers: np.ndarray, fields: Fields
) -> None:
    lower, upper = fields.anchors[0], fields.anchors[1]
    for i in range(len(positions)):
        y0, y1 = positions[i, 0], positions[i, 1]
        v0 = v1 = np.float32(0)
        gain0 = gain1 = np.float32(1)
        for _ in range(_ITERATIONS):
            g0, g1 = _gradient(y0, y1, neighbors[i], weights[i], receivers[i], fields)
            v0, gain0 = accelerate(g0, _RATE, v0, gain0)
            v1, gain1 = accelerate(g1, _RATE, v1, gain1)
            v0, v1 = min(max(v0, -_MAX_STEP), _MAX_STEP), min(max(v1, -_MAX_STEP), _MAX_STEP)
            y0, y1 = min(max(y0 + v0, lower[0]), upper[0]), min(max(y1 + v1, lower[1]), upper[1])
        positions[i, 0], positions[i, 1] = y0, y1
