from anndata import AnnData

from .._adata.reference.atlas import Atlas
from .._adata.reference.labels import Columns, Labels
from .._errors import warn
from .._fast.runtime.workers import Workers


def make_reference(
    adata: AnnData,
    *,
    basis: str = "gsne",
    obs: Columns = None,
    use_rep: str | None = None,
    n_jobs: int | None = None,
) -> AnnData:
    """Make a small reference, with which others can place and label their cells without the study's matrix.

    It holds the recipe from counts to the PCA, checked against the study's own coordinates, the cells' representation
    and places, the named columns and their colours, and the mean expression of clusters of at least five cells. It
    holds no cell's expression, no cell's name, and no other column.

    Parameters
    ----------
    adata
        The study, with its map, and with the expression values from which its PCA was made. Counts or log-normalised
        values of all genes, in `.raw` or a layer, let it find the most novel cells. It is not changed.
    basis
        The map's key in `obsm`, with or without `"X_"`: a g-SNE, a UMAP, a t-SNE or any other.
    obs
        The labels and measurements to publish: a name, a list of names, or a dict from their names to new ones.
    use_rep
        The key in `obsm` in which new cells find their neighbours. By default it is what the map was made from.
    n_jobs
        As in :func:`scgsne.tl.gsne`.

    Returns
    -------
    An AnnData without `X`, for `write_h5ad` and :func:`scgsne.tl.project`.

    Warns
    -----
    UserWarning
        If the representation cannot be computed from genes, so that every query will have to bring it.

    Examples
    --------
    >>> import scanpy as sc
    >>> import scgsne
    >>> study = sc.datasets.pbmc68k_reduced().raw.to_adata()  # log-normalised, with a UMAP
    >>> sc.pp.pca(study)
    >>> reference = scgsne.pp.make_reference(study, basis="umap", obs="bulk_labels")
    >>> list(reference.obs), list(reference.obsm)
    (['bulk_labels'], ['X_pca', 'X_umap'])
    """
    atlas = Atlas.read(adata, basis, use_rep)
    atlas.require_publishable()
    labels = Labels.read(adata, obs, atlas.rows)
    with Workers(n_jobs) as workers:
        if atlas.model is None:
            atlas.placer(workers)  # which refuses a map that does not belong to the representation
        genes, obstacle = atlas.genes(workers)
    if obstacle is not None:
        warn(f"Counts will not be enough: a query has to bring {atlas.representation.name}. {obstacle}")
    return atlas.to_anndata(labels, genes, obstacle)
