"""From charges on a mesh to their potential, by a zero-padded FFT."""

from collections.abc import Callable
from functools import cache

import numpy as np
from scipy import fft

from .mesh import Mesh
from .workers import Workers, blocks

_BLOCK_VALUES = 2**16  # a block stays in L2 through its forward and inverse transforms


class Convolution:
    """Convolves with `profile(r²)`, undoing the blur of one spline on the way in and one on the way out."""

    def __init__(self, mesh: Mesh, profile: Callable[[np.ndarray], np.ndarray]) -> None:
        self.shape, self.spacing = mesh.shape, mesh.spacing
        rows, columns = (np.arange(nodes + 1) for nodes in mesh.shape)
        quadrant = profile(mesh.spacing**2 * (rows[:, None] ** 2 + columns**2))
        # The profile is even along both axes, so its spectrum is the cosine transform of one quadrant.
        spectrum = fft.dctn(quadrant, type=1) / np.outer(*map(_blur, mesh.shape))
        self._spectrum = np.concatenate([spectrum, spectrum[-2:0:-1]]).astype(np.float32)
        self.self_potential = float(np.einsum("i,ij,j->", _overlap(mesh.shape[0]), spectrum, _overlap(mesh.shape[1])))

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
def _overlap(nodes: int) -> np.ndarray:
    """Weights that sum a spectrum into the potential that a cell feels from itself, averaged over its place."""
    angle = np.linspace(0, np.pi, nodes + 1)
    # The spline convolved with itself is the B-spline of degree 7, with these values at the nodes.
    weights = (2416 + 2382 * np.cos(angle) + 240 * np.cos(2 * angle) + 2 * np.cos(3 * angle)) / 5040 / nodes
    weights[[0, -1]] /= 2
    return weights
