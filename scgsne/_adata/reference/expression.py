"""The expression matrices of an AnnData, each read as sparse rows, whatever holds it."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any, TypeVar, cast

import numpy as np
from anndata import AnnData
from scipy import sparse

from ..._checks import in_memory
from ..._fast.runtime.workers import blocks
from ..._fast.sampling import sample_cells, stream
from ..._reference.recipe import ROUNDING, Scaling
from .. import has_x
from ..read.blockwise import map_blocks
from .genes import GeneNames, are_row_numbers

Part = TypeVar("Part")

_BLOCK_VALUES = 10**7


@dataclass(frozen=True, eq=False)
class Expression:
    name: str  # for messages
    matrix: Any
    genes: GeneNames
    scaling: Scaling | None = None  # which reading undoes

    def parts(self, rows: np.ndarray) -> Iterator[sparse.csr_array]:
        """Yield these cells, which must be in increasing order."""
        matrix = self.matrix
        if hasattr(matrix, "to_delayed"):  # each read would go through all chunks
            matrix, rows = sparse.vstack(map_blocks(_as_rows, matrix[rows], self.scaling), "csr"), np.arange(len(rows))
        for some in blocks(len(rows), _BLOCK_VALUES // matrix.shape[1]):
            yield _as_rows(matrix[rows[some]], self.scaling if matrix is self.matrix else None)

    def read(self, rows: np.ndarray) -> sparse.csr_array:
        return sparse.vstack(list(self.parts(rows)), "csr")

    def map(self, function: Callable[[sparse.csr_array], Part]) -> list[Part]:
        """Call a function on every cell, a block at a time."""
        if hasattr(self.matrix, "to_delayed"):
            return map_blocks(partial(_on_rows, function), self.matrix)
        n_cells, n_genes = self.matrix.shape
        return [_on_rows(function, self.matrix[rows]) for rows in blocks(n_cells, _BLOCK_VALUES // n_genes)]


def matrices_of(adata: AnnData) -> dict[str, Expression]:
    """Return `X`, each layer and `.raw`, under keys such as "X", "layers.counts" and "raw"."""
    found, genes = {}, GeneNames.of(adata.var) if adata.n_vars else None
    if genes is not None:
        found = {"X": Expression("`X`", _by_row(adata.X), genes)} if has_x(adata) else {}
        for name in filter(None, adata.layers):
            found[f"layers.{name}"] = Expression(f"`layers[{name!r}]`", _by_row(adata.layers[name]), genes)
    if adata.raw is not None:
        found["raw"] = Expression("`.raw`", _by_row(cast(Any, adata.raw).X), _genes_of_raw(adata.raw.var, genes))
    return found


def sample_rows(n_cells: int, size: int) -> np.ndarray:
    return np.sort(sample_cells(n_cells, size, stream(0, "expression")))


def has_negatives(values: np.ndarray) -> bool:
    return bool((values < -ROUNDING * max(1, values.max(initial=0) / 100)).any())


def _genes_of_raw(var: Any, genes: GeneNames | None) -> GeneNames:
    """Converters from R number the genes of `.raw`, and keep their names in a column or not at all."""
    own = GeneNames.of(var)
    if genes is None:
        return own
    if not are_row_numbers(own.names) or are_row_numbers(genes.names):
        return genes if own.names.equals(genes.names) else own
    named = (GeneNames(names, own.columns) for names in own.columns.values() if genes.names.isin(names).all())
    return next(named, genes if len(own.names) == len(genes.names) else own)


def _by_row(matrix: Any) -> Any:
    return matrix.tocsr() if sparse.issparse(matrix) else getattr(matrix, "values", matrix)


def _on_rows(function: Callable[[sparse.csr_array], Part], block: Any) -> Part:
    return function(_as_rows(block, None))


def _as_rows(block: Any, scaling: Scaling | None) -> sparse.csr_array:
    block = in_memory(block)
    if scaling is not None:
        values = scaling.undo(block.toarray() if sparse.issparse(block) else np.asarray(block))
        values[np.abs(values) < ROUNDING * scaling.std] = 0
        # Clipping mostly cuts a rare gene's one count, which is worth as much as the cell's least whole value.
        is_cut = scaling.is_clipped(values) & (values > 0)
        least = np.where(is_cut | (values <= 0), np.inf, values).min(axis=1, keepdims=True)
        block = np.where(is_cut & (values < least) & (least < np.inf), least, values)
    rows = sparse.csr_array(block if sparse.issparse(block) else np.asarray(block, np.float32), None, np.float32, True)
    rows.sum_duplicates()
    rows.eliminate_zeros()
    return rows
