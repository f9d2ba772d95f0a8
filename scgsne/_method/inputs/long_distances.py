"""P̂: the long distances that the global term asks the map to keep."""

from copy import copy
from typing import Self

import numpy as np
from sklearn.decomposition import PCA

from ... import _regimes as regimes
from ..._fast.distances import squared_distance_matrix, squared_pair_distances
from ..._fast.runtime.workers import Workers, blocks, serial_blas
from ..._fast.sampling import sample_cells, stream
from .preparation import Preparation

# Components past these are folded into each cell's norm. With two more channels they fill two AVX registers.
LEADING_COMPONENTS = 14
_BLOCK_VALUES = 2**17


class LongDistances:
    """p̂_ij = (1 + |x_i − x_j|²) / Ẑx, held as weights N (N − 1) p̂_ij whose mean is 1."""

    def __init__(
        self, points: np.ndarray, preparation: Preparation, workers: Workers, n_leading: int = LEADING_COMPONENTS
    ) -> None:
        self.preparation = preparation
        self.n_pairs = len(points) * (len(points) - 1.0)
        self._offset, self._slope = _offset_and_slope(preparation)
        sample = points[np.sort(sample_cells(len(points), regimes.SUMMARISED_CELLS, stream(0, "axes")))]
        units = workers.map(lambda rows: preparation.to_unit(sample[rows]), _blocks_of(sample))
        self._axes = principal_axes(np.concatenate(units), n_leading)
        self._unit = np.empty(points.shape, np.float32 if len(points) <= regimes.FULL_PRECISION_CELLS else np.float16)
        self.charges = self._channels(points, workers, self._unit)

    @property
    def normalizer(self) -> float:
        """Ẑx."""
        return self.n_pairs / self._offset

    @property
    def principal_components(self) -> np.ndarray:
        return self.charges[:, 2:]

    def among(self, cells: np.ndarray) -> Self:
        """Return P̂ for some of the cells, scaled so that its weights have a mean of 1 again."""
        some = copy(self)
        some.n_pairs = len(cells) * (len(cells) - 1.0)
        some._unit, some.charges = self._unit[cells].astype(np.float32, copy=False), self.charges[cells]
        spread = np.float32(2 * some._unit.var(axis=0, ddof=1, dtype=np.float64).sum() or 1)
        some._unit /= np.sqrt(spread)
        some.charges[:, 1] /= spread
        some.charges[:, 2:] /= np.sqrt(spread)
        return some

    def pair_weights(self, first: np.ndarray, second: np.ndarray) -> np.ndarray:
        unit = self._unit
        if unit.dtype == np.float16:  # which Numba cannot read
            unit = unit[np.append(first, second)].astype(np.float32)
            first, second = np.arange(len(unit)).reshape(2, -1)
        return self._offset + np.float64(self._slope) * squared_pair_distances(unit, first, second)

    def weight_matrix(self, workers: Workers) -> np.ndarray:
        weights = squared_distance_matrix(self._unit, workers)
        weights *= self._slope
        weights += self._offset
        return weights

    def charges_of_new(self, points: np.ndarray, workers: Workers) -> np.ndarray:
        return self._channels(points, workers)

    def _channels(self, points: np.ndarray, workers: Workers, units: np.ndarray | None = None) -> np.ndarray:
        """Return V for each cell, and leave the prepared cells in `units`."""
        charges = np.empty((len(points), 2 + len(self._axes)), np.float32)

        def fill(rows: slice) -> None:
            unit = self.preparation.to_unit(points[rows])
            charges[rows, 0], charges[rows, 1] = 1, np.einsum("ij,ij->i", unit, unit)
            charges[rows, 2:] = np.einsum(
                "ij,kj->ik", unit, self._axes
            )  # BLAS's rounding of a row depends on the others
            if units is not None:
                units[rows] = unit

        workers.map(fill, _blocks_of(points))
        return charges


def receivers_of(charges: np.ndarray, preparation: Preparation) -> np.ndarray:
    """Turn V = [1, |x|², x] into U = [1 + |x|², 1, −2x], in units where U_i · V_j is the pair's weight."""
    offset, slope = _offset_and_slope(preparation)
    receivers = charges * np.float32(-2 * slope)
    receivers[:, 0] = offset + slope * charges[:, 1]
    receivers[:, 1] = slope
    return receivers


def _offset_and_slope(preparation: Preparation) -> tuple[float, float]:
    offset = 1 / (1 + preparation.mean_squared_distance)
    return offset, preparation.mean_squared_distance * offset


def _blocks_of(points: np.ndarray) -> list[slice]:
    return blocks(len(points), _BLOCK_VALUES // points.shape[1])


def principal_axes(sample: np.ndarray, count: int) -> np.ndarray:
    with serial_blas(), np.errstate(invalid="ignore", divide="ignore"):  # a sample may have no variance to share out
        pca = PCA(min(count, *sample.shape), random_state=0).fit(sample.astype(np.float64))
    return np.ascontiguousarray(pca.components_, np.float32)
