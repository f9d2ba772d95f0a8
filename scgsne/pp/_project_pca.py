from typing import Any

import numpy as np
from anndata import AnnData
from scipy import sparse

from .. import _scanpy
from .._adata import has_x, is_mudata, require_anndata
from .._adata.read.blockwise import map_blocks
from .._adata.reference.expression import read_sample, require_same_preparation, sample_rows
from .._adata.reference.pca import Matched, Recipe, StoredPCA, find_recipe, match
from .._adata.reference.query import ABSENT, find_by_name, listed
from .._adata.store.output import Output
from .._adata.store.records import new_record
from .._checks import refuse_rows, require_cells
from .._core.runtime.workers import blocks
from .._errors import InputError, missing_key, warn

_MOST_MISSING = 0.5  # of the squared loadings: beyond it, cells would be more the reference's average than their own
_BLOCK_VALUES = 10**7


def project_pca(
    query: AnnData, reference: AnnData, *, basis: str = "pca", layer: str | None = None, copy: bool = False
) -> AnnData | None:
    """Compute the reference's principal components for new cells, from their genes.

    Genes are matched by name. The reference's gene selection, means, standard deviations, `max_value` and loadings
    are applied, after checking that they give the reference's own coordinates again. Nothing is estimated from the
    query, and no batch effect is corrected.

    Parameters
    ----------
    query
        The new cells, normalised and log-transformed as the reference was, but not scaled. Raw counts against a
        normalised reference are refused. Missing genes get the reference's average, with a warning.
    reference
        The AnnData on which `sc.pp.pca` ran, with its expression values. It is not changed.
    basis
        The PCA's key in `reference.obsm`, with or without `"X_"`.
    layer
        The layer of the query to read instead of `X`.
    copy
        Return a copy instead of writing to `query`.

    Returns
    -------
    `None`, or the copy. These fields of the query are set, under the keys that the reference uses. As with
    `sc.pp.pca`, they replace an earlier PCA.

    `obsm["X_pca"]`
        The cells' coordinates in the reference's PCA.
    `varm["PCs"]`
        The reference's loadings, and zeros for genes that were not used.
    `uns["pca"]["missing_genes"]`
        The genes of the PCA that the query lacks.

    Examples
    --------
    >>> import scanpy as sc
    >>> import scgsne
    >>> cells = sc.datasets.pbmc68k_reduced().raw.to_adata()  # normalised and log-transformed
    >>> reference, query = cells[:600].copy(), cells[600:].copy()
    >>> sc.pp.scale(reference, zero_center=False, max_value=10)
    >>> sc.pp.pca(reference, n_comps=20)
    >>> scgsne.pp.project_pca(query, reference)
    >>> query.obsm["X_pca"].shape
    (100, 20)
    """
    require_anndata(query, "query")
    require_anndata(reference, "reference")
    if is_mudata(query) or is_mudata(reference):
        raise InputError("A PCA belongs to one modality. Pass that one, as in `query['rna']` and `reference['rna']`.")
    require_cells(query.n_obs, "the query", 1)
    require_cells(reference.n_obs, "the reference")
    output = Output(query, copy)
    if query is reference and not copy:
        raise InputError("The query is the reference, whose PCA would be overwritten. Pass copy=True.")
    matrix, name = _expression(query, layer)
    pca = StoredPCA.read(reference, basis)
    output.claim_pca(key := pca.key)
    recipe = find_recipe(pca)

    columns = find_by_name(
        query.var_names, reference.var_names, pca.genes, fix="Call `.var_names_make_unique()` on both."
    )
    present = columns != ABSENT
    missing = np.asarray(reference.var_names[pca.genes[~present]], object)
    _report_missing(missing, recipe, present, query.var_names)
    sample = read_sample(matrix, sample_rows(query.n_obs, int(present.sum())), columns[present])
    sample = np.nan_to_num(sample, posinf=0, neginf=0)  # refused below, where all cells are seen
    require_same_preparation(sample, recipe.sample[:, present], name, logged="log1p" in reference.uns)

    _scanpy.info(f"computing the reference's {key!r} for {query.n_obs:,} cells, from {present.sum():,} genes")
    matched = match(recipe, columns, present)
    coordinates = _coordinates(matrix, matched)
    refuse_rows(np.flatnonzero(~np.isfinite(coordinates).all(axis=1)), f"The query's {name}")
    loadings = np.zeros((query.n_vars, matched.loadings.shape[1]), np.float32)
    loadings[matched.columns] = matched.loadings
    record = new_record("pca", {"projected_on": key, "layer": layer}, missing_genes=missing)
    uns_key = "pca" if key == "X_pca" else key
    return output.write({uns_key: record}, obsm={key: coordinates}, varm={pca.loadings_key: loadings})


def _expression(query: AnnData, layer: str | None) -> tuple[Any, str]:
    if layer is None and not has_x(query):
        raise InputError("The query has no `X`. Give it expression values, or pass `layer`.")
    if layer is not None and not (isinstance(layer, str) and layer in query.layers):
        raise missing_key(layer, "`query.layers`", filter(None, query.layers))
    matrix, name = (query.X, "`X`") if layer is None else (query.layers[layer], f"`layers[{layer!r}]`")
    return matrix.tocsr() if sparse.issparse(matrix) else matrix, name


def _report_missing(missing: np.ndarray, recipe: Recipe, present: np.ndarray, own_names: Any) -> None:
    if present.all():
        return
    share = (recipe.loadings[~present] ** 2).sum() / (recipe.loadings**2).sum()
    lack = (
        f"The query lacks {len(missing):,} of the {len(present):,} genes of the reference's PCA, "
        f"which carry {share:.1%} of its weight: {listed(missing)}."
    )
    if share > _MOST_MISSING:
        raise InputError(
            f"{lack} Its own are named {listed(own_names, 3)}. Use the same kind of name in both, and a query "
            "with all its genes, or compute the reference's PCA on the genes that they share."
        )
    warn(f"{lack} They get the reference's average.")


def _coordinates(matrix: Any, matched: Matched) -> np.ndarray:
    if hasattr(matrix, "to_delayed"):
        return np.concatenate(map_blocks(matched.coordinates, matrix))
    n_cells, n_genes = matrix.shape
    return np.concatenate([matched.coordinates(matrix[rows]) for rows in blocks(n_cells, _BLOCK_VALUES // n_genes)])
