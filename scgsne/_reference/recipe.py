"""The way from counts to a reference's PCA: its genes, its total, its scaling and its loadings."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from scipy import sparse

from .._fast.runtime.workers import serial_blas
from .units import NOT_COUNTS, Units, times, to_total

ROUNDING = 1e-3  # of expression values, after scaling and unscaling in float32
_MOST_COUNTS = 0.8  # shared genes that hold so much of the depth tell it better than a query's other genes do
_SAME_LEVEL, _PLAUSIBLE_LEVEL = 1.15, 3.0  # one type of pbmc3k has up to 2.7 times the usual sum of variable genes
_COMMON, _FEWEST_SILENT, _LIKELY_DETECTIONS = 0.5, 3, 3.0


@dataclass(frozen=True)
class Panel:
    """All the genes of a reference, and the units in which it had them."""

    units: Units
    means: np.ndarray  # before the logarithm
    detected: np.ndarray  # the share of the cells that express each
    has_negatives: bool

    @property
    def is_common(self) -> np.ndarray:
        return (self.detected > _COMMON) & (self.units.transform != NOT_COUNTS)

    def padded(self, sample: sparse.csr_array, genes: np.ndarray) -> np.ndarray:
        """Mark the genes that are zero throughout a sample because they were not measured.

        Another kind of cell turns common genes down by every degree. Padding leaves many at zero, and few just above.
        """
        seen, expected = (sample > 0).sum(axis=0), self.detected[genes] * sample.shape[0]
        shares = (seen / np.maximum(expected, 1))[self.is_common[genes] & (expected > 8)]
        n_silent, n_faint = (shares == 0).sum(), ((shares > 0) & (shares < 1 / 3)).sum()
        is_padded = n_silent >= 2 * n_faint + max(_FEWEST_SILENT, 0.02 * len(shares))
        return (seen == 0) & (expected >= _LIKELY_DETECTIONS) & is_padded


@dataclass(frozen=True)
class Normaliser:
    """Brings a query's cells to the reference's total, each on its own."""

    units: Units  # the query's
    columns: np.ndarray  # where the query has the genes that it shares with the reference
    summed: np.ndarray | None  # the columns whose sum becomes `total`; with None, `total` is a factor
    total: float

    @classmethod
    def choose(
        cls,
        sample: sparse.csr_array,
        units: Units,
        measured: np.ndarray,
        columns: np.ndarray,
        genes: np.ndarray,
        panel: Panel,
    ) -> Self:
        """Take the first way that gives the shared genes about the sum that they have in the reference."""
        ours, expected = panel.units, float(panel.means[genes].sum())
        if ours.transform == NOT_COUNTS or not ours.is_normalised:
            return cls(units, columns, None, 1.0)
        share, has_others = (
            expected / panel.means.sum(),
            np.count_nonzero(np.delete(sample.sum(axis=0), columns)) > 0.05 * len(columns),
        )
        on_shared = cls(units, columns, columns, ours.total * share if ours.is_whole else expected)
        was_cut = units.total > 0 and not units.is_whole
        if ours.is_whole and share > _MOST_COUNTS and (has_others or not was_cut):
            return on_shared
        if was_cut and abs(ours.total / units.total - 1) < 1e-3:
            return cls(units, columns, None, 1.0)
        ways = [(cls(units, columns, None, ours.total / units.total), _PLAUSIBLE_LEVEL)] if was_cut else []
        if has_others:
            ways.append((cls(units, columns, measured, ours.total), _PLAUSIBLE_LEVEL))
        if units.is_normalised:
            ways.append((cls(units, columns, None, 1.0), _SAME_LEVEL))
        for way, most in ways:
            level = way(sample).sum(axis=1).mean() / expected  # NaN if the reference's total is unknown
            if 1 / most < level < most:
                return way
        return on_shared

    def __call__(self, block: sparse.csr_array) -> sparse.csr_array:
        """Return the shared genes, without a logarithm."""
        linear = self.units.undo(block.astype(np.float64))
        if self.summed is None:
            return times(linear[:, self.columns], np.full(block.shape[0], self.total))
        return to_total(linear[:, self.columns], self.total, linear[:, self.summed].sum(axis=1))


@dataclass(frozen=True)
class Scaling:
    shift: np.ndarray
    std: np.ndarray
    low: float = -np.inf
    high: float = np.inf

    @classmethod
    def none(cls, n_genes: int) -> Self:
        return cls(np.zeros(n_genes), np.ones(n_genes))

    def apply(self, values: np.ndarray, genes: Any = slice(None)) -> np.ndarray:
        return np.clip((values - self.shift[genes]) / self.std[genes], self.low, self.high)

    def undo(self, scaled: np.ndarray) -> np.ndarray:
        return scaled * self.std + self.shift

    def is_clipped(self, values: np.ndarray) -> np.ndarray:
        scaled = self.apply(values)
        return (scaled < self.low + ROUNDING) | (scaled > self.high - ROUNDING)


@dataclass(frozen=True)
class Recipe:
    """Coordinates are `(scaling.apply(values) - centre) @ loadings + origin`, over the genes that have a loading."""

    genes: np.ndarray  # in the panel
    scaling: Scaling
    centre: np.ndarray
    loadings: np.ndarray
    origin: np.ndarray
    covariance: np.ndarray  # of the reference's coordinates
    noise: float  # the variance of a scaled gene that the PCA leaves out

    @classmethod
    def of(
        cls, genes: np.ndarray, scaling: Scaling, loadings: np.ndarray, values: np.ndarray, coordinates: np.ndarray
    ) -> Self:
        """Given a sample of the reference, before its scaling and after its PCA."""
        scaled = scaling.apply(values)
        left = scaled - coordinates @ np.linalg.pinv(loadings)
        noise = float(np.average(left.var(axis=0), weights=np.square(loadings).sum(axis=1)))
        covariance = np.atleast_2d(np.cov(coordinates.T))
        return cls(
            genes, scaling, scaled.mean(axis=0), loadings, coordinates.mean(axis=0, dtype=float), covariance, noise
        )

    def weight(self, genes: np.ndarray) -> float:
        return float(np.square(self.loadings[genes]).sum() / np.square(self.loadings).sum())

    def without(self, is_missing: np.ndarray, shared: np.ndarray) -> Self:
        """Return the recipe for a query that has the panel's `shared` genes, which `genes` then counts among.

        Its loadings are the regression of the full coordinates on what the remaining genes give. To fill in averages
        instead would draw every cell to the middle.
        """
        kept, loadings = ~is_missing, self.loadings[~is_missing]
        if is_missing.any():
            with serial_blas():
                seen = loadings.T @ np.linalg.pinv(self.loadings).T[kept]  # what is left of each component
                noise = self.noise * (loadings.T @ loadings - seen @ self.loadings.T @ self.loadings @ seen.T)
                loadings = loadings @ np.linalg.pinv(seen @ self.covariance @ seen.T + noise) @ seen @ self.covariance
        scaling = Scaling(self.scaling.shift[kept], self.scaling.std[kept], self.scaling.low, self.scaling.high)
        genes = np.searchsorted(shared, self.genes[kept])
        return type(self)(genes, scaling, self.centre[kept], loadings, self.origin, self.covariance, self.noise)

    def coordinates(self, values: sparse.csr_array) -> np.ndarray:
        """Measured from what zeros become, scaled values stay sparse."""
        scaled = values[:, self.genes].astype(np.float64)
        of_zero = self.scaling.apply(np.zeros(len(self.genes)))
        scaled.data = self.scaling.apply(scaled.data, scaled.indices) - of_zero[scaled.indices]
        offset = self.origin + np.einsum("i,ij->j", of_zero - self.centre, self.loadings)
        return (scaled @ self.loadings + offset).astype(np.float32)
