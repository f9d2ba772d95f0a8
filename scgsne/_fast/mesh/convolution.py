"""From charges on a mesh to their potential, by a zero-padded FFT."""

from collections.abc import Callable
from functools import cache, cached_property

import numpy as np
from scipy import fft

from ..runtime.workers import Workers, blocks
from .grid import Mesh

_BLOCK_VALUES = 2**16  # a block stays in L2 through its forward and inverse transforms

# A spline's four weights correlated with themselves at lags 0 to 3, by where the cell lies.
_ON_NODE = (18 / 36, 8 / 36, 1 / 36, 0.0)
_BETWEEN_NODES = (1060 / 2304, 575 / 2304, 46 / 2304, 1 / 2304)
_ANYWHERE = (2416 / 5040, 1191 / 5040, 120 / 5040, 1 / 5040)


class Convolution:
    """Convolves with `profile(r²)`, undoing the blur of one spline on the way in and one on the way out."""

    def __init__(self, mesh: Mesh, profile: Callable[[np.ndarray], np.ndarray]) -> None:
        self.shape, self.spacing = mesh.shape, mesh.spacing
        rows, columns = (np.arange(nodes + 1) for nodes in self.shape)
        quadrant = profile(mesh.spacing**2 * (rows[:, None] ** 2 + columns**2))
        # The profile is even along both axes, so its spectrum is the cosine transform of one quadrant.
        spectrum = fft.dctn(quadrant, type=1) / np.outer(*map(_blur, self.shape))
        # Complex, since NumPy is several times slower when it has to convert as it multiplies.
        self._spectrum = np.concatenate([spectrum, spectrum[-2:0:-1]], dtype=np.complex64)
        self._even_spectrum = spectrum

    @cached_property
    def self_potential(self) -> tuple[float, float]:
        """What a cell feels from its own charge: on average, and how much more on a node than between two."""
        rows, columns = self.shape
        by_row = np.einsum("ij,j->i", self._even_spectrum, _overlap(columns, _ANYWHERE))
        mean, on_node, between = (
            float((by_row * _overlap(rows, place)).sum()) for place in (_ANYWHERE, _ON_NODE, _BETWEEN_NODES)
        )
        return mean, on_node - between

    def suits(self, mesh: Mesh) -> bool:
        return (mesh.shape, mesh.spacing) == (self.shape, self.spacing)

    def __call__(self, charges: np.ndarray, workers: Workers) -> np.ndarray:
        """Transform axis by axis, which skips the rows that are all padding. A third axis holds channels."""
        rows, columns, *channels = charges.shape
        spectrum = self._spectrum[:, :, None] if channels else self._spectrum
        halfway = np.empty((rows, columns + 1, *channels), np.complex64)
        potential = np.empty_like(charges)

        def forward(block: slice) -> None:
            halfway[block] = fft.rfft(charges[block], 2 * columns, axis=1)

        def filter_columns(block: slice) -> None:
            waves = fft.fft(halfway[:, block], 2 * rows, axis=0)
            waves *= spectrum[:, block]
            halfway[:, block] = fft.ifft(waves, axis=0, overwrite_x=True)[:rows]

        def backward(block: slice) -> None:
            potential[block] = fft.irfft(halfway[block], 2 * columns, axis=1)[:, :columns]

        row_blocks = blocks(rows, _BLOCK_VALUES * rows // (2 * charges.size))
        workers.map(forward, row_blocks)
        workers.map(filter_columns, blocks(columns + 1, _BLOCK_VALUES * columns // (4 * charges.size)))
        workers.map(backward, row_blocks)
        return potential


@cache
def _blur(nodes: int) -> np.ndarray:
    """The squared spectrum of the cubic B-spline, sampled at the nodes."""
    return ((2 + np.cos(np.linspace(0, np.pi, nodes + 1))) / 3) ** 2


@cache
def _overlap(nodes: int, autocorrelation: tuple[float, ...]) -> np.ndarray:
    """Weights that sum a spectrum, along one axis, into the potential that a spline feels from itself."""
    waves = np.cos(np.outer(np.linspace(0, np.pi, nodes + 1), range(4)))
    weights = (waves * autocorrelation * (1, 2, 2, 2)).sum(axis=1) / nodes
    weights[[0, -1]] /= 2
    return weights
