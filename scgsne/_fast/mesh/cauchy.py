"""φ(y) = Σ_j w(y − y_j) on a mesh, where w = 1 / (1 + r²)."""

import math
from dataclasses import dataclass

import numpy as np

from ..layout import Layout
from ..runtime.jit import kernel
from ..runtime.simd import four, load_four, store, total
from ..runtime.workers import Workers, iteration_blocks
from .convolution import Convolution
from .grid import Mesh, locate, spline, spline_slope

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
        slopes, field = np.empty_like(cells), (self.potential, self.mesh.frame, self.ripple, strength)
        workers.map(lambda rows: _push(cells[rows], *field, slopes[rows]), iteration_blocks(len(cells)))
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
    workers.map(lambda band: _spread(positions, mesh.frame, band, charges), bands)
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
def _spread(positions: np.ndarray, frame: np.ndarray, band: tuple[int, int], charges: np.ndarray) -> None:
    top, bottom = band
    origin0, origin1, inverse_spacing = frame[0], frame[1], frame[2]
    for i in range(len(positions)):
        row, t0 = locate(positions[i, 0], origin0, inverse_spacing, charges.shape[0])
        if row + 4 <= top or row >= bottom:
            continue
        column, t1 = locate(positions[i, 1], origin1, inverse_spacing, charges.shape[1])
        down, across = spline(t0), spline(t1)
        for a in range(4):
            if top <= row + a < bottom:
                store(charges, (row + a, column), four(down[a]) * across + load_four(charges, (row + a, column)))


@kernel
def _push(
    cells: np.ndarray, potential: np.ndarray, frame: np.ndarray, ripple: float, strength: float, found: np.ndarray
) -> None:
    # A cell's own potential is close to c − 16 ripple t² (1 − t)² along each axis. The force that this gives,
    # which would pin cells between the nodes, is taken off.
    own = np.float32(16 * ripple) * frame[2]
    one = np.float32(1)
    for i in range(len(cells)):
        row, t0 = locate(cells[i, 0], frame[0], frame[2], potential.shape[0])
        column, t1 = locate(cells[i, 1], frame[1], frame[2], potential.shape[1])
        down, down_slope = spline(t0), spline_slope(t0)
        values = slopes = four(0)  # in each of the four columns
        for a in range(4):
            nodes = load_four(potential, (row + a, column))
            values, slopes = four(down[a]) * nodes + values, four(down_slope[a]) * nodes + slopes
        g0, g1 = total(slopes * spline(t1)) * frame[2], total(values * spline_slope(t1)) * frame[2]
        found[i, 0] = np.float32(strength) * (g0 + own * t0 * (one - t0) * (one - t0 - t0))
        found[i, 1] = np.float32(strength) * (g1 + own * t1 * (one - t1) * (one - t1 - t1))
