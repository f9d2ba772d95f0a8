"""φ(y) = Σ_j w(y − y_j) on a mesh, where w = 1 / (1 + r²)."""

import math
from dataclasses import dataclass

import numpy as np

from ..layout import Layout
from ..runtime.jit import kernel
from ..runtime.simd import four, load_four, store, total
from ..runtime.workers import Workers, iteration_blocks
from .convolution import Convolution
from .grid import Mesh, spline, spline_slope

SPACING = 0.65
_ROUGHEST_SPACING = 1.6  # in rough iterations; only the last ones decide who ends up beside whom
_COARSENING = 1.25
_LEAST_NODES = 32  # across a small map, whose forces vary within one unit


@dataclass(frozen=True)
class Potential:
    mesh: Mesh
    potential: np.ndarray
    ripple: float  # how much more a cell feels of its own charge on a node than between two
    normalizer: float  # Z: Σ_i φ(y_i) less each cell's own part

    def slopes(self, cells: np.ndarray, strength: float, workers: Workers) -> np.ndarray:
        """Return strength · ∇φ at cells whose own charges are in the field."""
        slopes, mesh = np.empty_like(cells), self.mesh
        field = self.potential.reshape(-1), mesh.shape[1], self.ripple, strength / mesh.spacing

        def push(rows: slice) -> None:
            first_nodes, past = mesh.stencils(cells[rows])
            _push(first_nodes, past.reshape(-1), *field, slopes[rows].reshape(-1))

        workers.map(push, iteration_blocks(len(cells)))
        return slopes


class CauchySolver:
    """Keeps the spectrum of w for as long as the mesh stays the same."""

    def __init__(self, workers: Workers, spacing: float = SPACING) -> None:
        self._workers, self._spacing = workers, spacing
        self._convolution: Convolution | None = None

    def solve(self, layout: Layout, node_budget: float = math.inf) -> Potential:
        """The mesh is coarsened towards `node_budget` nodes a side."""
        positions = layout.positions
        mesh = Mesh.over(layout.lower, layout.upper, _fit_spacing(self._spacing, node_budget, layout))
        if self._convolution is None or not self._convolution.suits(mesh):
            self._convolution = Convolution(mesh, lambda squared: 1 / (1 + squared))
        charges = charges_on(mesh, positions, self._workers)
        potential = self._convolution(charges, self._workers)
        own_potential, ripple = self._convolution.self_potential
        z = float(np.einsum("ij,ij->i", charges, potential).sum(dtype=np.float64)) - len(positions) * own_potential
        # By Jensen's inequality Z is at least this, and the mesh's error can exceed the Z of a few scattered cells.
        return Potential(mesh, potential, ripple, max(z, layout.n_pairs / (1 + layout.mean_squared_distance)))


def charges_on(mesh: Mesh, positions: np.ndarray, workers: Workers) -> np.ndarray:
    charges = np.zeros(mesh.shape, np.float32)
    # Every band passes over all cells, so there are none for the threads that are busy with the attraction.
    bands = mesh.bands(positions, (workers.count + 1) // 2)
    stencils, width = mesh.stencils(positions), mesh.shape[1]
    workers.map(lambda band: _spread(*stencils, width, band[0] * width, band[1] * width, charges.reshape(-1)), bands)
    return charges


def _fit_spacing(spacing: float, node_budget: float, layout: Layout) -> float:
    """Refine under a small map and coarsen under a far-flung one, in steps so that the spectrum is reused."""
    nodes = layout.extent / spacing
    hard_limit = max(1024.0, 3 * len(layout.positions) ** 0.5)
    most_nodes = min(hard_limit, max(node_budget, _COARSENING * layout.extent / _ROUGHEST_SPACING, 2 * _LEAST_NODES))
    if nodes < _LEAST_NODES:
        return spacing / 2 ** math.ceil(math.log2(_LEAST_NODES / nodes))
    return spacing * _COARSENING ** max(0, math.ceil(math.log(nodes / most_nodes, _COARSENING)))


@kernel
def _spread(first_nodes: np.ndarray, past: np.ndarray, width: int, first: int, stop: int, charges: np.ndarray) -> None:
    """Only the nodes from `first` to `stop` get their charges."""
    for i in range(len(first_nodes)):
        if first - 3 * width <= first_nodes[i] < stop:
            down, across = spline(past[i, 0]), spline(past[i, 1])
            for a in range(4):
                node = first_nodes[i] + a * width
                if first <= node < stop:
                    store(charges, node, four(down[a]) * across + load_four(charges, node))


@kernel
def _push(
    first_nodes: np.ndarray,
    past: np.ndarray,
    potential: np.ndarray,
    width: int,
    ripple: float,
    strength: float,
    found: np.ndarray,
) -> None:
    # A cell's own potential is close to c − 16 ripple t² (1 − t)² along each axis. The force that this gives,
    # which would pin cells between the nodes, is taken off.
    own, one = np.float32(16 * ripple), np.float32(1)
    for i in range(len(first_nodes)):
        down, down_slope = spline(past[2 * i]), spline_slope(past[2 * i])
        values = slopes = four(0)  # in each of the four columns
        for a in range(4):
            nodes = load_four(potential, first_nodes[i] + a * width)
            values, slopes = four(down[a]) * nodes + values, four(down_slope[a]) * nodes + slopes
        t = past[2 * i + 1]
        found[2 * i], found[2 * i + 1] = total(slopes * spline(t)), total(values * spline_slope(t))
    for k in range(len(found)):
        t = past[k]
        found[k] = np.float32(strength) * (found[k] + own * t * (one - t) * (one - t - t))
