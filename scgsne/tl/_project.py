from anndata import AnnData

from .. import _scanpy
from .._adata.read.blockwise import label_cells, place_cells
from .._adata.read.catalog import Catalog
from .._adata.read.results import (
    Reference,
)
from .._adata.reference.labels import Columns, Labels
from .._adata.reference.query import query_representation, warn_if_foreign
from .._adata.store.output import Output
from .._adata.store.records import as_key, new_record, params_of
from .._checks import require_cells
from .._core.projection.projector import Projector
from .._core.projection.vote import Voters
from .._core.runtime.workers import Workers
from .._errors import InputError


def project(
    query: AnnData,
    reference: AnnData,
    *,
    obs: Columns = None,
    basis: str = "gsne",
    n_jobs: int | None = None,
    key_added: str | None = None,
    copy: bool = False,
) -> AnnData | None:
    """Place new cells on a map that :func:`gsne` made, and give them the reference's labels.

    The map stays as it is, and a cell's result does not depend on the other cells in the query. If the query's
    representation is a Dask array, the work runs block by block on Dask's current scheduler.

    Parameters
    ----------
    query
        The new cells. They need the representation that the map was made from, under the same key and in the same
        space. For a PCA, :func:`scgsne.pp.project_pca` computes it. Columns that both sides name are matched by name.
    reference
        The AnnData with the 2-D map, as it was embedded. It is not changed.
    obs
        Columns of `reference.obs` to carry over: a name, a list of names, or a dict from their names in the reference
        to new ones. Each cell's 15 nearest reference cells in the representation vote, and nearer ones count for
        more. A column that the query already has is refused, unless the last projection wrote it.
    basis
        The map's key in `reference.obsm`, with or without `"X_"`.
    n_jobs
        As in :func:`gsne`.
    key_added
        Store under this key instead of the map's own.
    copy
        Return a copy instead of writing to `query`.

    Returns
    -------
    `None`, or the copy. These fields of the query are set:

    `obsm["X_gsne"]`
        The positions on the reference's map.
    `obs["gsne_distance"]`
        How unusual each cell is. At about 1 it is as close to its nearest reference cells as they are to their own
        neighbours. Far above 1, it is unlike the cells that it lands among.
    `obs[column]`, `obs[column + "_confidence"]`
        For each column in `obs`, the winning label and its share of the vote, from 0 to 1. The reference's colours
        for the labels go to `uns[column + "_colors"]`.
    `uns["gsne"]`
        The representation that was used, and the columns that were carried over.

    Examples
    --------
    >>> import scanpy as sc
    >>> import scgsne
    >>> cells = sc.datasets.pbmc68k_reduced()
    >>> reference, query = cells[:600].copy(), cells[600:].copy()
    >>> sc.pp.neighbors(reference)
    >>> scgsne.tl.gsne(reference)
    >>> scgsne.tl.project(query, reference, obs={"bulk_labels": "predicted"})
    >>> query.obsm["X_gsne"].shape
    (100, 2)
    >>> list(query.obs.columns[-3:])
    ['gsne_distance', 'predicted', 'predicted_confidence']
    """
    new, known = Catalog.of(query, "query"), Catalog.of(reference, "reference")
    require_cells(query.n_obs, "the query", 1)
    output = Output(query, copy)
    fitted = Reference.read(known, basis)
    key = fitted.key if key_added is None else as_key("key_added", key_added)
    if query is reference and key == fitted.key and not copy:
        raise InputError("The query is the reference, whose map would be overwritten. Pass `key_added` or copy=True.")
    uns_key, distance_column = "gsne" if key == "X_gsne" else key, f"{key.removeprefix('X_')}_distance"
    output.claim_map(key, uns_key)
    output.spare(fitted.representation.key)
    output.claim_measurement(distance_column)
    labels = Labels.read(reference, obs, fitted.landmarks)
    replaced = labels.replaced_in(query.obs, params_of(new.records.get(key)).get("obs", ()), distance_column)
    representation = query_representation(new, fitted.representation)

    _scanpy.info(f"placing {query.n_obs:,} cells on {fitted.key!r} by {representation}")
    progress = _scanpy.shows_progress()
    with Workers(n_jobs) as workers:
        projector = Projector(fitted.points, fitted.embedding, fitted.model, workers, measure_remoteness=True)
        placement = place_cells(projector, representation, workers, progress=progress)
        columns = {distance_column: placement.remoteness}
        if labels.columns:
            voters = Voters(fitted.points, labels.codes, workers)
            columns |= labels.elected(label_cells(voters, representation, workers, progress=progress), replaced)
    warn_if_foreign(representation, fitted.representation, placement.remoteness)

    params = {**representation.params, "projected_on": fitted.key, "obs": list(labels.columns) or None}
    records = labels.colors | {uns_key: new_record("map", params)}
    return output.write(records, obsm={key: placement.positions}, obs=columns)
