"""A query's values beside those of the reference cells that are most like them, so that no cell type looks odd.

The figures are from held-out cells of pbmc3k and paul15, with single cells and types that the reference lacked.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np
from sklearn.preprocessing import normalize

from ..._fast.runtime.workers import serial_blas

_MATCHES = 15
_FEWEST_GENES = 100  # in a small panel of markers, another cell type can have any profile
_LEAST_CORRELATION = 0.2  # of mean profiles: at least 0.3 with the right names, and about 0 with shuffled ones
_MANY_CELLS, _MANY_GENES = 20, 1000
_COMMON, _FEWEST_COMMON, _MOST_ERROR = 0.25, 10, 0.3  # a share of the cells, such genes, and a standard error
# Less three standard errors, sound queries reach 1.24 with 2,000 variable genes, and 2.19 with 500 or 200.
_MOST_RATIO, _MOST_RATIO_IN_FEW_GENES = 1.7, 2.2
_MOST_SUM_RATIO, _MOST_SUM_RATIO_OF_FEW_CELLS = 3.0, 30.0  # they reach 2.7 and 24
_TELLING_DETECTIONS = (4.0, 8.0)  # chance hides such a gene once in 50 and in 3,000 times; few cells need the first
_LIKELY_DETECTIONS = 3.0
_FAINT = 1 / 3  # of the expected detections
_FEWEST_SILENT, _LEAST_SILENT_SHARE = 5, 0.02  # a donor of the other sex lacks a few genes altogether

Rows = np.ndarray | slice


@dataclass(frozen=True)
class Resemblance:
    """Samples of the same genes, with no negative values."""

    query: np.ndarray
    reference: np.ndarray
    matches: np.ndarray  # for each query cell, rows of the reference

    @classmethod
    def of(cls, query: np.ndarray, reference: np.ndarray) -> Self:
        """Match by direction, which a total hardly changes, and in the genes that the query has measured."""
        measured, count = query.any(axis=0), min(_MATCHES, len(reference))
        ours, theirs = (normalize(np.sqrt(values, dtype=np.float32) * measured) for values in (query, reference))
        with serial_blas():
            return cls(query, reference, np.argpartition(-ours @ theirs.T, count - 1, axis=1)[:, :count])

    def has_other_genes(self) -> bool:
        """True if the genes that are abundant in the reference are not those of the query."""
        halves = self.reference[::2].sum(axis=0), self.reference[1::2].sum(axis=0)
        is_telling = self.query.shape[1] >= _FEWEST_GENES and _correlation(*halves) > 0.9
        return is_telling and _correlation(self.query.sum(axis=0), self._expected(self.reference)) < _LEAST_CORRELATION

    def padded_genes(self, cells: Rows = slice(None)) -> np.ndarray:
        """Mark the genes that are zero in these cells because they were not measured.

        Another kind of cell turns genes down by every degree, and stray RNA keeps few of them at zero. Padding leaves
        many at exactly zero, and no more than usual just above it.
        """
        seen, expected = (self.query[cells] > 0).sum(axis=0), self._expected(self.reference > 0, cells)
        if (is_common := (expected >= min(_TELLING_DETECTIONS)) & (seen > 0)).any():
            expected *= min(1.0, float(np.median(seen[is_common] / expected[is_common])))  # shallower sequencing
        for least in _TELLING_DETECTIONS if is_common.any() else ():
            shares = seen[expected >= least] / expected[expected >= least]
            n_silent, n_faint = (shares == 0).sum(), ((shares > 0) & (shares < _FAINT)).sum()
            by_chance = n_faint + np.exp(-expected[expected >= least]).sum()
            if n_silent >= 2 * by_chance + max(_FEWEST_SILENT, _LEAST_SILENT_SHARE * len(shares)):
                return (seen == 0) & (expected >= _LIKELY_DETECTIONS)
        return np.zeros(len(seen), bool)

    def total_ratio(self, query: np.ndarray, reference: np.ndarray, genes: np.ndarray) -> float | None:
        """Given both samples before the logarithm, return how many times larger the query's are, if that is telling."""
        ours, theirs = query.sum(axis=0)[genes], self._expected(reference)[genes]
        detections = self._expected(self.reference > 0)[genes]
        # A few genes can take most of a cell's total, as haemoglobin does, so each counts by its detections.
        common = detections >= _COMMON * len(query)
        weighted = ours[common] / theirs[common] * detections[common]
        if common.sum() >= _FEWEST_COMMON and weighted.any():
            ratio = float(weighted.sum() / detections[common].sum())
            if (error := np.sqrt(np.sum((weighted - ratio * detections[common]) ** 2)) / weighted.sum()) < _MOST_ERROR:
                most = _MOST_RATIO if len(genes) >= _MANY_GENES else _MOST_RATIO_IN_FEW_GENES
                return ratio if abs(np.log(ratio)) - 3 * error > np.log(most) else None
        if not (ours.any() and theirs.any()):
            return None
        ratio = float(ours.sum() / theirs.sum())
        most = _MOST_SUM_RATIO if len(query) >= _MANY_CELLS else _MOST_SUM_RATIO_OF_FEW_CELLS
        return ratio if max(ratio, 1 / ratio) > most else None

    def _expected(self, of_reference: np.ndarray, cells: Rows = slice(None)) -> np.ndarray:
        """Return for each gene the sum over these query cells, if they had the values of their matches."""
        weights = np.bincount(self.matches[cells].ravel(), minlength=len(of_reference)) / self.matches.shape[1]
        return np.einsum("i,ij->j", weights, of_reference)


def _correlation(first: np.ndarray, second: np.ndarray) -> float:
    """NaN, which fails every comparison, where either is constant."""
    with np.errstate(invalid="ignore", divide="ignore"):
        return float(np.corrcoef(first, second)[0, 1])
