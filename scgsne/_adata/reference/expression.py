"""Samples of expression values, and whether a query's were prepared as the reference's were."""

from typing import Any

import numpy as np
from scipy import sparse

from ..._checks import in_memory
from ..._core.runtime.workers import blocks
from ..._core.sampling import sample_cells, stream
from ..._errors import InputError, warn

ROUNDING = 1e-3  # of expression values, after scaling and unscaling in float32
_SAMPLED_VALUES = 10**7
_FEWEST_CELLS, _MOST_CELLS = 500, 5000
_MOST_LOGARITHM = 25.0  # counts per million end at 20 even in base 2
_MOST_PEAK_RATIO = 5.0  # logarithms end near 8, and normalised counts in the hundreds
_MOST_DEPTH_RATIO = 3.0  # the usual totals (the median, 1e4, 1e6) lie further apart
_OTHER_MATRIX = "If the right values are in a layer, pass `layer`; if in `.raw`, use `query.raw.to_adata()`."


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


def require_same_preparation(query: np.ndarray, reference: np.ndarray, name: str, *, logged: bool) -> None:
    """Compare samples of the same genes. `logged` says that the reference went through `sc.pp.log1p`."""
    if (problem := _mismatch(query, reference)) is not None:
        raise InputError(f"The query's {name} {problem} {_OTHER_MATRIX}")
    if logged and not has_negatives(reference) and not _are_counts(reference):
        linear = (np.expm1(np.minimum(values, _MOST_LOGARITHM)) for values in (query, reference))
        ours, theirs = (np.median(values.sum(axis=1)) for values in linear)
        if min(ours, theirs) > 0 and max(ours, theirs) > _MOST_DEPTH_RATIO * min(ours, theirs):
            warn(
                f"Before the logarithm, the query's cells have {ours / theirs:.2g} times the reference's total in the "
                "PCA's genes. Check that `sc.pp.normalize_total` had the same `target_sum` for both."
            )


def _mismatch(query: np.ndarray, reference: np.ndarray) -> str | None:
    if has_negatives(reference) and not has_negatives(query):
        return (
            "has no negative values, but the reference's PCA was made from centred ones, by a step that left no "
            "record, such as `sc.pp.regress_out` or Pearson residuals. Compute that PCA without the step, or apply "
            "it to the query too."
        )
    if has_negatives(query) and not has_negatives(reference):
        return "has negative values, so it is already scaled. It must not be: the reference's scaling is applied here."
    if _are_counts(query) and not _are_counts(reference):
        return (
            "holds raw counts, and the reference was normalised. Normalise the query in the same way, usually with "
            "`sc.pp.normalize_total` and `sc.pp.log1p`."
        )
    if _are_counts(reference) and not _are_counts(query) and query.any():
        return "is normalised, and the reference's PCA was made from raw counts. Give it the query's counts."
    ours, theirs = query.max(), reference.max()
    if (ours > _MOST_LOGARITHM) != (theirs > _MOST_LOGARITHM) and not _comparable(query, reference):
        return (
            f"reaches {ours:.3g} where the reference's values reach {theirs:.3g}. Prepare both in the same way: "
            "only one of them seems to have been through `sc.pp.log1p`."
        )
    return None


def _comparable(query: np.ndarray, reference: np.ndarray) -> bool:
    """Compare typical cells' largest values, which do not grow with the number of cells."""
    low, high = sorted(np.median(values.max(axis=1)) for values in (query, reference))
    return bool(high <= _MOST_PEAK_RATIO * low)


def _are_counts(values: np.ndarray) -> bool:
    """Most, not all: values that were clipped do not come back whole."""
    found = values[np.abs(values) > ROUNDING]
    return bool(found.size and (np.abs(found - found.round()) < ROUNDING).mean() > 0.5)


def _indexable(block: Any) -> Any:
    return block if sparse.issparse(block) else np.asarray(block)
