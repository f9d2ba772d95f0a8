from anndata import AnnData
from pandas.api.types import is_bool_dtype

from .. import _scanpy
from .._adata.read.blockwise import label_cells, place_cells
from .._adata.read.catalog import Catalog
from .._adata.read.results import (
    Reference,
)
from .._adata.reference.labels import Columns, Labels
from .._adata.reference.query import describe_foreign, query_representation
from .._adata.store.output import Output
from .._adata.store.records import as_key, new_record, params_of
from .._checks import as_flag, as_integer, require_cells
from .._errors import InputError, warn
from .._fast.runtime.workers import Workers
from .._method.projector import Projector
from .._reference.vote import N_VOTERS, Voters


def project(
    query: AnnData,
    reference: AnnData,
    *,
    obs: Columns = None,
    n_neighbors: int = N_VOTERS,
    label_novel: bool = False,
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
        The AnnData with the map, as it was embedded. It is not changed.
    obs
        Columns of `reference.obs` to carry over: a name, a list of names, or a dict from their names in the reference
        to new ones. A column that the query already has is refused, unless the last projection wrote it.
    n_neighbors
        How many of a cell's nearest reference cells vote on its label, at most 1,000. Nearer ones count for more,
        and so do those of a rare type.
    label_novel
        Give novel cells the winning label too, though it is a guess.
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
    `obs["gsne_novel"]`
        True for a cell that is unlike any in the reference. Its labels are left missing, at a confidence of 0.
    `obs[column]`, `obs[column + "_confidence"]`
        For each column in `obs`, the winning label and its share of the vote, from 0 to 1. The reference's colours
        for the labels go to `uns[column + "_colors"]`.
    `obsm[column + "_shares"]`
        A table of every label's share of the vote. In its headings, a "/" becomes "|".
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
    >>> list(query.obs.columns[-4:])
    ['gsne_distance', 'gsne_novel', 'predicted', 'predicted_confidence']
    """
    new, known = Catalog.of(query, "query"), Catalog.of(reference, "reference")
    require_cells(query.n_obs, "the query", 1)
    output = Output(query, copy)
    fitted = Reference.read(known, basis)
    key = fitted.key if key_added is None else as_key("key_added", key_added)
    if query is reference and key == fitted.key and not copy:
        raise InputError("The query is the reference, whose map would be overwritten. Pass `key_added` or copy=True.")
    n_neighbors, label_novel = as_integer("n_neighbors", n_neighbors, 1, 1000), as_flag("label_novel", label_novel)
    uns_key = "gsne" if key == "X_gsne" else key
    distance_column, novel_column = (f"{key.removeprefix('X_')}_{name}" for name in ("distance", "novel"))
    output.claim_map(key, uns_key)
    output.spare(fitted.representation.key)
    output.claim_measurement(distance_column)
    output.claim_measurement(novel_column, is_bool_dtype)
    labels = Labels.read(reference, obs, fitted.landmarks)
    replaced = labels.replaced_in(
        query, params_of(new.records.get(key)).get("obs", ()), (distance_column, novel_column)
    )
    representation = query_representation(new, fitted.representation)

    _scanpy.info(f"placing {query.n_obs:,} cells on {fitted.key!r} by {representation}")
    progress = _scanpy.shows_progress()
    with Workers(n_jobs) as workers:
        projector = Projector(fitted.points, fitted.embedding, fitted.model, workers, judge_novelty=True)
        positions, remoteness, is_novel = place_cells(projector, representation, workers, progress=progress)
        voters = Voters(projector.index, labels.labellings, n_neighbors)
        votes = label_cells(voters, representation, workers, progress=progress) if labels.columns else []
    columns = {distance_column: remoteness, novel_column: is_novel}
    columns |= labels.elected(votes, is_novel & (not label_novel), replaced)

    n_novel = int(is_novel.sum())
    news = (
        f"{n_novel:,} of {query.n_obs:,} cells are unlike any in the reference: see `obs[{novel_column!r}]`. "
        + ("Their labels are left missing. " if votes and not label_novel else "")
        + "To give them a place of their own, map all cells together with `scgsne.tl.gsne(both, anchor=reference)`."
    )
    concerns = [foreign] if (foreign := describe_foreign(representation, fitted.representation, remoteness)) else []
    if projector.novelty is not None and projector.novelty.is_beyond_chance(n_novel, query.n_obs):
        concerns.append(news)
    elif n_novel:
        _scanpy.info(f"    {n_novel:,} cells are novel, about as many as in any sample")
    if concerns:
        warn(" ".join(concerns))

    params = {**representation.params, "projected_on": fitted.key, "obs": list(labels.columns) or None}
    vote = {"n_neighbors": n_neighbors, "label_novel": label_novel} if votes else {}
    records = labels.colors | {uns_key: new_record("map", params | vote, n_novel=n_novel)}
    return output.write(records, obsm={key: positions} | labels.tables(votes, query.obs_names), obs=columns)
