"""Cells that are known only by the distances between them."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.sparse.linalg import eigsh

from ..._errors import InputError
from ..._fast.runtime.workers import blocks, serial_blas
from ..._fast.sampling import stream

_AXES = 50
_BLOCK_ROWS = 256


def require_distances(distances: np.ndarray, *, square: bool) -> None:
    if square and distances.shape[0] != distances.shape[1]:
        raise InputError(f"With metric='precomputed', X must be square; its shape is {distances.shape}.")
    if distances.min(initial=0) < 0:
        raise InputError("With metric='precomputed', X must hold distances, and it has negative values.")
    if square:
        skews = (np.abs(distances[rows] - distances[:, rows].T).max() for rows in blocks(len(distances), _BLOCK_ROWS))
        if max(distances.diagonal().max(), *skews) > 1e-3 * distances.max():
            raise InputError("With metric='precomputed', X must hold distances: symmetric, and 0 on the diagonal.")


@dataclass(frozen=True)
class Scaling:
    """Classical scaling: coordinates whose straight lines come closest to the distances."""

    unit: float
    mean_squares: np.ndarray
    loadings: np.ndarray

    @classmethod
    def fit(cls, distances: np.ndarray) -> Self:
        unit = float(distances.max())
        products = np.square(distances / unit, dtype=np.float64)
        mean_squares = products.mean(axis=0)
        products -= mean_squares
        products -= products.mean(axis=1, keepdims=True)
        with serial_blas():
            start = stream(0, "scaling").standard_normal(len(products))
            values, axes = eigsh(products, min(_AXES, len(products) - 1), which="SA", v0=start, tol=1e-8)
        is_real = values < 1e-6 * values.min()  # the matrix is −2 times that of the inner products
        return cls(unit, mean_squares, axes[:, is_real] / -np.sqrt(-2 * values[is_real]))

    def coordinates(self, distances: np.ndarray) -> np.ndarray:
        """Place cells by their distances to the fitted ones."""

        def place(rows: slice) -> np.ndarray:
            squares = np.square(distances[rows] / self.unit, dtype=np.float64)
            return np.einsum("ij,jk->ik", squares - self.mean_squares, self.loadings)

        return self.unit * np.concatenate([place(rows) for rows in blocks(len(distances), _BLOCK_ROWS)])
