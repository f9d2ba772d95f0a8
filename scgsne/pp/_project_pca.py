from typing import Any

import numpy as np
from anndata import AnnData
from scipy import sparse

from .. import _scanpy
from .._adata import has_x, is_mudata, require_anndata
from .._adata.accessors import plain_key
from .._adata.read.blockwise import map_blocks
from .._adata.reference.agreement import compare
from .._adata.reference.expression import read_sample, sample_rows
from .._adata.reference.genes import ABSENT, GeneNames, listed, match_genes, naming_advice
from .._adata.reference.pca import Matched, Recipe, StoredPCA, find_recipe, match
from .._adata.store.output import Output
from .._adata.store.records import new_record
from .._checks import in_memory, is_word, refuse_rows, require_cells
from .._errors import InputError, missing_key, warn
from .._fast.runtime.workers import blocks

_MOST_MISSING = 0.5  # of the squared loadings: beyond it, cells would be more the reference's average than their own
_SHARED_GENES = "If these were not measured, compute the reference's PCA on the genes that both have."
_BLOCK_VALUES = 10**7


def project_pca(
    query: AnnData,
    reference: AnnData,
    *,
    basis: str = "pca",
    layer: str | None = None,
    gene_symbols: str | None = None,
    copy: bool = False,
) -> AnnData | None:
    """Compute the reference's principal components for new cells, from their genes.

    Genes are matched by name. The reference's gene selection, means, standard deviations, `max_value` and loadings
    are applied, after checking that they give the reference's own coordinates again. Nothing is estimated from the
    query, and no batch effect is corrected.

    Parameters
    ----------
    query
        The new cells, normalised and log-transformed as the reference was, but not scaled. Raw counts against a
        normalised reference are refused. Genes that are missing, or were padded in as zeros, get the reference's
        average, with a warning.
    reference
        The AnnData on which `sc.pp.pca` ran, with its expression values. It is not changed.
    basis
        The PCA's key in `reference.obsm`, with or without `"X_"`.
    layer
        The layer of the query to read instead of `X`.
    gene_symbols
        A column of `var` with symbols or IDs to match genes by. A side that has no such column uses its `var_names`.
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
    layer, gene_symbols = plain_key(layer, "layers", query.layers), plain_key(gene_symbols, "var", query.var.columns)
    layer = None if is_word(layer, "X") and "X" not in query.layers else layer
    matrix, name = _expression(query, layer)
    pca, recipe = find_recipe(reference, basis)
    output.claim_pca(key := pca.key)
    columns = _usable_columns(query, reference, matrix, name, pca, recipe, gene_symbols)
    present = columns != ABSENT
    missing = np.asarray(reference.var_names[pca.genes[~present]], object)

    _scanpy.info(f"computing the reference's {key!r} for {query.n_obs:,} cells, from {present.sum():,} genes")
    matched = match(recipe, columns, present)
    coordinates = _coordinates(matrix, matched)
    refuse_rows(np.flatnonzero(~np.isfinite(coordinates).all(axis=1)), f"The query's {name}")
    loadings = np.zeros((query.n_vars, matched.loadings.shape[1]), np.float32)
    loadings[matched.columns] = matched.loadings
    record = new_record(
        "pca", {"projected_on": key, "layer": layer, "gene_symbols": gene_symbols}, missing_genes=missing
    )
    uns_key = "pca" if key == "X_pca" else key
    return output.write({uns_key: record}, obsm={key: coordinates}, varm={pca.loadings_key: loadings})


def _expression(query: AnnData, layer: str | None) -> tuple[Any, str]:
    if layer is None and not has_x(query):
        raise InputError("The query has no `X`. Give it expression values, or pass `layer`.")
    if layer is not None and not (isinstance(layer, str) and layer in query.layers):
        raise missing_key(layer, "`query.layers`", filter(None, query.layers))
    matrix: Any
    matrix, name = (query.X, "`X`") if layer is None else (query.layers[layer], f"`layers[{layer!r}]`")
    return matrix.tocsr() if sparse.issparse(matrix) else matrix, name


def _usable_columns(
    query: AnnData, reference: AnnData, matrix: Any, name: str, pca: StoredPCA, recipe: Recipe, gene_symbols: str | None
) -> np.ndarray:
    """Return where the query has measured each gene of the PCA, or ABSENT, once its values have been found to agree."""
    ours, theirs = GeneNames.of(query.var), GeneNames.of(reference.var)
    columns, genes = match_genes(ours, theirs, pca.genes, gene_symbols).copy(), theirs.by(gene_symbols)[pca.genes]
    advice = naming_advice(ours, theirs, pca.genes, int((columns != ABSENT).sum()))
    if _weight(recipe, columns == ABSENT) > _MOST_MISSING:
        advice = advice or f"Use the same kind of name in both, and a query with all its genes. {_SHARED_GENES}"
        own = listed(ours.by(gene_symbols), 3)
        raise InputError(f"The query lacks {_described(recipe, columns == ABSENT, genes)} Its own are {own}. {advice}")

    rows = sample_rows(query.n_obs, int((columns != ABSENT).sum()))
    sample = read_sample(matrix, rows, columns[columns != ABSENT])
    if not (is_empty := np.isnan(sample).all(axis=0)).all():  # as an outer join of dense matrices leaves them
        columns[np.flatnonzero(columns != ABSENT)[is_empty]], sample = ABSENT, sample[:, ~is_empty]
    sample = np.nan_to_num(sample, posinf=0, neginf=0)  # refused later, where all cells are seen
    present = columns != ABSENT
    doubts = compare(sample, in_memory(query.obs).iloc[rows], recipe, present, genes[present], name)
    messages = list(doubts.warnings)
    if doubts.has_other_genes:
        problem = "The genes that are abundant in the query are not those of the reference"
        if all(gene.isdigit() for gene in genes):
            raise InputError(f"{problem}, and their names are mere numbers. Put the genes' names in `var_names`.")
        messages.append(f"{problem}. Check that its `var_names` are in the order of the columns of its {name}.")

    columns[np.flatnonzero(present)[doubts.padded]] = ABSENT
    if (is_missing := columns == ABSENT).any():
        lack = f"The query lacks {_described(recipe, is_missing, genes)}"
        if doubts.padded.any():
            lack += (
                f" It lists {doubts.padded.sum():,} of them, but as zeros where similar cells express them, "
                "as padding or an outer join leaves them."
            )
        if _weight(recipe, is_missing) > _MOST_MISSING:
            raise InputError(f"{lack} {_SHARED_GENES}")
        messages.append(f"{lack} They get the reference's average. {advice or ''}".strip())
    for message in messages:
        warn(message)
    return columns


def _weight(recipe: Recipe, genes: np.ndarray) -> float:
    return float((recipe.loadings[genes] ** 2).sum() / (recipe.loadings**2).sum())


def _described(recipe: Recipe, some: np.ndarray, names: Any) -> str:
    return (
        f"{some.sum():,} of the {len(some):,} genes of the reference's PCA, "
        f"which carry {_weight(recipe, some):.1%} of its weight: {listed(names[some])}."
    )


def _coordinates(matrix: Any, matched: Matched) -> np.ndarray:
    if hasattr(matrix, "to_delayed"):
        return np.concatenate(map_blocks(matched.coordinates, matrix))
    n_cells, n_genes = matrix.shape
    return np.concatenate([matched.coordinates(matrix[rows]) for rows in blocks(n_cells, _BLOCK_VALUES // n_genes)])
