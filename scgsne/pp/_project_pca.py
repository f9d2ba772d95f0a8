from anndata import AnnData

from .. import _scanpy
from .._adata import is_mudata, require_anndata
from .._adata.accessors import plain_key
from .._adata.read.catalog import Catalog
from .._adata.reference.atlas import pca_variance, read_recipe
from .._adata.reference.counts import Counts
from .._adata.store.output import Output
from .._adata.store.records import new_record
from .._checks import require_cells
from .._errors import InputError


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

    :func:`scgsne.tl.project` does this by itself. Call it where another tool needs the coordinates. Genes are matched
    by name, and brought to the reference's total. Its scaling and loadings are then applied, after checking that they
    give its own coordinates again. No batch effect is corrected.

    Parameters
    ----------
    query
        The new cells, as counts or log-normalised to any total, but not scaled. If it lacks some of the PCA's genes,
        the others stand in for them, with a warning.
    reference
        The result of :func:`make_reference`, or the AnnData on which `sc.pp.pca` ran, with its expression values.
        It is not changed.
    basis
        The PCA's key in `reference.obsm`, with or without `"X_"`.
    layer
        The layer of the query to read. By default `X`, `layers["counts"]` or `.raw`, whichever is not scaled and has
        the most genes.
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
    output.claim_pca(key := Catalog.of(reference).obsm_key(basis, "reference"))
    genes, recipe, loadings_key = read_recipe(reference, key)
    layer, gene_symbols = plain_key(layer, "layers", query.layers), plain_key(gene_symbols, "var", query.var.columns)
    counts = Counts.read(query, genes, layer, gene_symbols)

    _scanpy.info(f"computing the reference's {key!r} for {query.n_obs:,} cells, from {counts.expression.name}")
    coordinates, _ = counts.go_through(recipe, None)
    variance = pca_variance(reference, key)
    record = new_record(
        "pca",
        {"projected_on": key, "layer": layer, "gene_symbols": gene_symbols},
        missing_genes=counts.missing_genes,
        **({} if variance is None else {"variance": variance}),
    )
    varm = {loadings_key: counts.loadings_for(query, recipe)}
    return output.write({"pca" if key == "X_pca" else key: record}, obsm={key: coordinates}, varm=varm)
