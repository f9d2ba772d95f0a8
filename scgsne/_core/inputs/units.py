"""Cells as float32, whatever their scale and offset."""

import numpy as np

from ..runtime.eights import LANES
from ..runtime.workers import Workers, blocks
from ..sampling import sample_cells, stream

_FARTHEST = 1e15  # its square fits float32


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
