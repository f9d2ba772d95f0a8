"""New cells on a fixed map.

Each minimises, alone,  Σ_j p_j log(1 + d_j²) + N Σ_j [w_j / Z + λ ((s² + d_j²) / Ẑy − p̂_j log(s² + d_j²))]
over its position y, where j runs over the reference and d_j = |y − y_j|.
"""

import math
from dataclasses import dataclass, replace
from functools import reduce
from typing import Any

import numpy as np

from ..._errors import InputError
from ..inputs.affinities import calibrate
from ..inputs.long_distances import LongDistances, receivers_of
from ..layout import Layout
from ..model import Model
from ..neighbors.finding import DEFAULT_NEIGHBORS
from ..neighbors.index import NeighborIndex
from ..optimize.descent import accelerate
from ..runtime.jit import inline, kernel
from ..runtime.workers import Workers
from ..settings import NEIGHBORS_PER_PERPLEXITY
from ..terms import TERMS
from ..terms.term import FixedMap, NewCell, Pair, Term
from .remoteness import Remoteness

# Tension is not among them. A lone cell cannot tear a fixed map, and tension would hold it between clusters.
_TERMS = [term for term in TERMS if term.force_on_new_cell is not None]
_START_NEIGHBORS = 5
_SAME_CELL = 1e-8  # of the squared distance to its farthest neighbour; such a cell keeps its fitted place
_ITERATIONS = 100
_RATE, _MOMENTUM = np.float32(0.1), np.float32(0.8)
_MAX_STEP = np.float32(1)
_MARGIN = 0.1  # of the map's extent: how far outside it a new cell may go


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
        # Half the usual neighbours keep a new cell closer to its own, and a rare one inside its population.
        count = model.n_neighbors if model.denoised is None else min(model.n_neighbors, DEFAULT_NEIGHBORS)
        self._perplexity = model.perplexity if model.denoised is None else min(model.perplexity, DEFAULT_NEIGHBORS / 2)
        self._n_neighbors = min(count, math.ceil(NEIGHBORS_PER_PERPLEXITY * model.perplexity))
        self._index = NeighborIndex(points, workers)
        self._preparation = model.preparation
        if model.denoised is None:
            self._long_distances: LongDistances | None = LongDistances(points, model.preparation, workers)
            self._charges = self._long_distances.charges
        else:
            self._long_distances = None
            self._charges = np.insert(model.denoised, 0, 1, axis=1)
        layout = Layout.of(self._embedding)
        margin = _MARGIN * layout.extent
        layout = replace(layout, lower=layout.lower - margin, upper=layout.upper + margin)
        self._bounds = np.array([layout.lower, layout.upper], np.float32)
        fixed = FixedMap(layout, self._charges, model, workers)
        self._fields: Any = ()
        for term in _TERMS:
            self._fields = self._fields, term.field(fixed)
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
            if self._long_distances is None:  # a new cell is denoised by its reference neighbours
                charges = np.einsum("ij,ijk->ik", weights, self._charges[indices])
            else:
                charges = self._long_distances.charges_of_new(cells, workers)
            new_cells = neighbors, weights, receivers_of(charges, self._preparation)
            _settle(positions, new_cells, self._fields, self._bounds)
            is_fitted = squared[:, 0] <= _SAME_CELL * np.where(squared < np.inf, squared, 0).max(axis=1)
            positions[is_fitted] = neighbors[is_fitted, 0]
            placement.positions[rows] = positions
            if self._remoteness is not None:
                placement.remoteness[rows] = self._remoteness(indices, squared, workers)

        if len(points):
            workers.map(place_block, self._index.batches(points, workers))
        return placement


@inline
def _no_force(y: Pair, cell: NewCell, fields: tuple[()]) -> Pair:
    return np.float32(0), np.float32(0)


def _with_term(earlier: Any, term: Term) -> Any:
    add: Any = term.force_on_new_cell
    return inline(lambda y, cell, fields: add(y, cell, fields[1], earlier(y, cell, fields[0])))


# One function, so that a cell's hundred steps run in registers. Its fields are nested as the terms are.
_slope = reduce(_with_term, _TERMS, _no_force)


@kernel
def _settle(positions: np.ndarray, cells: tuple[np.ndarray, ...], fields: Any, bounds: np.ndarray) -> None:
    neighbors, weights, receivers = cells
    lower, upper = bounds[0], bounds[1]
    for i in range(len(positions)):
        y0, y1 = positions[i, 0], positions[i, 1]
        v0 = v1 = np.float32(0)
        gain0 = gain1 = np.float32(1)
        for _ in range(_ITERATIONS):
            g0, g1 = _slope((y0, y1), NewCell(neighbors[i], weights[i], receivers[i]), fields)
            v0, gain0 = accelerate(g0, _RATE, _MOMENTUM, v0, gain0)
            v1, gain1 = accelerate(g1, _RATE, _MOMENTUM, v1, gain1)
            v0, v1 = min(max(v0, -_MAX_STEP), _MAX_STEP), min(max(v1, -_MAX_STEP), _MAX_STEP)
            y0, y1 = min(max(y0 + v0, lower[0]), upper[0]), min(max(y1 + v1, lower[1]), upper[1])
        positions[i, 0], positions[i, 1] = y0, y1
