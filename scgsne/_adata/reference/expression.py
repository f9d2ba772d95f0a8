"""Samples of expression values, from any kind of matrix."""

from typing import Any

import numpy as np
from scipy import sparse

from ..._checks import in_memory
from ..._fast.runtime.workers import blocks
from ..._fast.sampling import sample_cells, stream

ROUNDING = 1e-3  # of expression values, after scaling and unscaling in float32
_SAMPLED_VALUES = 10**7
_FEWEST_CELLS, _MOST_CELLS = 500, 5000


def sample_rows(n_cells: int, n_genes: int) -> np.ndarray:
    size = min(max(_SAMPLED_VALUES // max(n_genes, 1), _FEWEST_CELLS), _MOST_CELLS)
    return np.sort(sample_cells(n_cells, size, stream(0, "expression")))


def read_sample(matrix: Any, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
    """Return dense values from any kind of matrix, never holding many cells' unused genes."""
    if hasattr(matrix, "to_delayed"):
        parts = [in_memory(matrix[rows][:, columns])]
    else:
        matrix = getattr(matrix, "iloc", matrix)
        parts = [_indexable(matrix[rows[some]])[:, columns] for some in blocks(len(rows), _FEWEST_CELLS)]
    return np.vstack([part.toarray() if sparse.issparse(part) else part for part in parts], dtype=np.float64)


def has_negatives(values: np.ndarray) -> bool:
    return bool(values.min() < -ROUNDING)


def _indexable(block: Any) -> Any:
    return block if sparse.issparse(block) else np.asarray(block)
