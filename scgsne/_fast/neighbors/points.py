"""Cells as a search needs them: as float32 whatever their scale and offset, and with exact copies parted.

Copies would all share one list of the search, and all choose the same neighbours.
"""

import numpy as np

from ..runtime.simd import LANES
from ..runtime.workers import Workers, blocks
from ..sampling import sample_cells, stream

_PARTING = 2.0**-12  # of a cell's largest coordinate
_LEAST_PARTING = 2.0**-30  # for copies at the origin; typical cells lie about 1 from it
_FARTHEST = 1e15  # its square fits float32


def part_copies(points: np.ndarray, workers: Workers) -> np.ndarray:
    """Return float32 `points` with each copy moved a little at random, or the same array if there is none."""
    bits, factors = points.view(np.uint32), stream(0, "hash").integers(2**64, size=points.shape[1], dtype=np.uint64)
    hashes = np.concatenate(workers.map(lambda rows: bits[rows] @ factors, blocks(len(points))))
    ordered = np.sort(hashes)
    repeated = ordered[1:][ordered[1:] == ordered[:-1]]
    if not repeated.size:
        return points
    copies = np.flatnonzero(np.isin(hashes, repeated))
    reach = _PARTING * np.abs(points[copies]).max(axis=1, keepdims=True) + _LEAST_PARTING
    parted = points.copy()
    parted[copies] += reach * stream(0, "copies").standard_normal((len(copies), points.shape[1]), np.float32)
    return parted


class Units:
    """An origin and a length that put typical cells where float32 is precise."""

    def __init__(self, points: np.ndarray) -> None:
        sample = points[sample_cells(len(points), 1000, stream(0, "units"))].astype(np.float64)
        self._origin = np.median(sample, axis=0)
        extents = np.abs(sample - self._origin).max(axis=1)
        typical = np.median(extents[extents > 0]) if extents.any() else 1.0
        self._length = 2.0 ** np.round(np.log2(typical))  # dividing by a power of two keeps ties

    def convert(self, points: np.ndarray, workers: Workers) -> np.ndarray:
        """Columns of zeros fill each row up to whole SIMD registers, since a ragged end takes as long as the rest."""
        n_cells, n_features = points.shape
        converted = np.zeros((n_cells, n_features + -n_features % LANES), np.float32)

        def fill(rows: slice) -> None:
            offsets = points[rows] - self._origin
            offsets /= self._length
            np.clip(offsets, -_FARTHEST, _FARTHEST, out=converted[rows, :n_features], casting="same_kind")

        workers.map(fill, blocks(n_cells, 2**16 // n_features))
        return converted
