from functools import partial

import numpy as np
import pandas as pd
from anndata import AnnData
from pandas.api.types import is_bool_dtype

from .. import _scanpy
from .._adata.read.blockwise import for_blocks
from .._adata.read.catalog import Catalog
from .._adata.reference.atlas import Atlas
from .._adata.reference.expression import sample_rows
from .._adata.reference.labels import Columns, Labels
from .._adata.reference.query import Query, default_key
from .._adata.store.output import Output
from .._adata.store.records import as_key, new_record, params_of
from .._checks import as_flag, as_integer, require_cells
from .._errors import InputError, warn
from .._fast.runtime.workers import Workers
from .._reference.novelty import FEWEST_CELLS, KNOWN, distinct
from .._reference.strangeness import SAMPLED_CELLS, Remoteness, Strays
from .._reference.vote import N_VOTERS, Voters

_USUAL_SHARE = 0.05  # of known cells, that may be marked novel
_MOST_TYPICAL_REMOTENESS = 2.0  # held-out cells have a median of about 1.1


def project(
    query: AnnData,
    reference: AnnData,
    *,
    obs: Columns = None,
    n_neighbors: int = N_VOTERS,
    label_novel: bool = False,
    basis: str | None = None,
    layer: str | None = None,
    gene_symbols: str | None = None,
    n_jobs: int | None = None,
    key_added: str | None = None,
    copy: bool = False,
) -> AnnData | None:
    """Place new cells on the map of a reference, give them its labels, and mark those of types that it lacks.

    The map stays as it is. A cell's place and vote do not depend on the other cells in the query, and its novelty does.
    Dask arrays are worked through block by block, on Dask's current scheduler.

    Parameters
    ----------
    query
        The new cells, as counts or log-normalised to any total. They are brought into the reference's PCA, and a PCA of
        their own is left alone. If the map was made from another space, such as Harmony's or scVI's, the query must
        already be in it, under the same key of `obsm`.
    reference
        The result of :func:`scgsne.pp.make_reference`, or a whole study with a map. It is not changed.
    obs
        Columns of `reference.obs` to carry over: a name, a list of names, or a dict from their names in the reference
        to new ones. A column that the query already has is refused, unless the last projection wrote it.
    n_neighbors
        How many of a cell's nearest reference cells vote, at most 1,000. Nearer ones count for more.
    label_novel
        Give novel cells the winning label and the measurements too, though they are guesses.
    basis
        The map's key in `reference.obsm`, with or without `"X_"`. It may be a UMAP, a t-SNE or any other map. By
        default it is the one map of a made reference, and else `"gsne"`.
    layer, gene_symbols
        As in :func:`scgsne.pp.project_pca`.
    n_jobs
        As in :func:`gsne`.
    key_added
        Store under this key instead of the map's own. If the query has its own `X_umap`, that is `"X_ref_umap"`.
    copy
        Return a copy instead of writing to `query`.

    Returns
    -------
    `None`, or the copy. These fields of the query are set, with "umap" for "gsne" on a UMAP:

    `obsm["X_gsne"]`
        The positions on the reference's map.
    `obsm["X_pca_ref"]`
        The coordinates in the reference's PCA, if they were computed from genes.
    `obs["gsne_novel"]`, `obs["gsne_novel_group"]`
        True for a cell that is unlike any in the reference, and its group if genes set it apart. Its labels are left
        missing, at a confidence of 0.
    `obs["gsne_distance"]`
        About 1 for a cell that is as close to its nearest reference cells as they are to their own neighbours.
    `obs[column]`, `obs[column + "_confidence"]`
        For labels, the winner, and how often such a winner is right among the reference's own cells. Their colours go
        to `uns[column + "_colors"]`. For a column of floats, the voters' weighted mean.
    `obsm[column + "_shares"]`
        A table of every label's share of the vote. In its headings, a "/" becomes "|".
    `uns["gsne"]`
        The `params`, the `missing_genes`, and in `novel_groups` each group's size and the genes that set it apart.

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
    new = Catalog.of(query, "query")
    require_cells(query.n_obs, "the query", 1)
    output = Output(query, copy)
    atlas = Atlas.read(reference, basis)
    if query is reference and key_added in (None, atlas.key) and not copy:
        raise InputError("The query is the reference, whose map would be overwritten. Pass `key_added` or copy=True.")
    key = default_key(query, atlas) if key_added is None else as_key("key_added", key_added)
    n_neighbors, label_novel = as_integer("n_neighbors", n_neighbors, 1, 1000), as_flag("label_novel", label_novel)
    uns_key = "gsne" if key == "X_gsne" else key
    distance, novel, group = (f"{key.removeprefix('X_')}_{name}" for name in ("distance", "novel", "novel_group"))
    output.claim_map(key, uns_key)
    output.spare(atlas.representation.key)
    output.claim_measurement(distance)
    output.claim_measurement(novel, is_bool_dtype)
    output.claim_measurement(group, lambda _: novel in query.obs)
    labels = Labels.read(reference, obs, atlas.rows)
    replaced = labels.replaced_in(query, params_of(new.records.get(key)).get("obs", ()), (distance, novel, group))

    with Workers(n_jobs) as workers:
        placer = atlas.placer(workers)
        cells = Query.read(query, atlas, layer, gene_symbols, workers)
        _scanpy.info(f"placing {query.n_obs:,} cells on {atlas.key!r} by {cells.representation}")
        remoteness, voters = Remoteness(placer.index, workers), Voters(placer.index, labels.for_voters, n_neighbors)
        tasks = [placer.positions, remoteness, voters.vote]
        if cells.groups is None:
            sample = cells.representation.read(sample_rows(query.n_obs, SAMPLED_CELLS))
            if len(sample := sample[distinct(sample)]) >= FEWEST_CELLS:
                tasks.append(Strays(placer.index, atlas.points, sample, workers))
        parts = for_blocks(
            partial(_all_of, tasks), cells.representation, workers, "placing cells", progress=_scanpy.shows_progress()
        )
        places, distances, votes, *strays = zip(*parts, strict=True)
        tallies = [np.concatenate(each) for each in zip(*votes, strict=True)]
        confidences = voters.confidences(tallies, workers)

    columns = {distance: np.concatenate(distances)}
    groups, table = cells.novel_groups(query.n_obs)
    columns[novel] = is_novel = remoteness.is_far(columns[distance]) | (groups.codes != KNOWN)
    is_novel |= np.concatenate(strays[0]) if strays else False
    columns |= {group: groups} if len(table) else {}
    columns |= labels.elected(tallies, confidences, is_novel & (not label_novel), replaced)
    _announce(cells, table, is_novel, np.median(columns[distance]), novel, bool(labels.columns) and not label_novel)

    params = {**cells.representation.params, "projected_on": atlas.key, "on_gsne": atlas.is_gsne}
    params |= {"obs": list(labels.columns), "n_neighbors": n_neighbors, "label_novel": label_novel} if tallies else {}
    record = new_record("map", params, n_novel=int(is_novel.sum()), novel_groups=table)
    obsm = {key: np.concatenate(places)} | labels.tables(tallies, query.obs_names)
    if cells.missing_genes is not None:
        record["missing_genes"], obsm[cells.representation.key] = cells.missing_genes, cells.representation.matrix
    return output.write(labels.colors | {uns_key: record}, obsm=obsm, obs=columns, obsolete_obs=[group])


def _all_of(tasks: list, points: np.ndarray, workers: Workers) -> list:
    return [task(points, workers) for task in tasks]


def _announce(
    cells: Query, groups: pd.DataFrame, is_novel: np.ndarray, typical: float, column: str, withholds: bool
) -> None:
    news = f"{is_novel.sum():,} of {len(is_novel):,} cells are unlike any in the reference: see `obs[{column!r}]`."
    if len(groups):
        news += f" The largest group expresses {groups['genes'].iloc[0]}."
    if cells.is_one_kind and is_novel.mean() > 0.5:
        news += " With so few kinds of cell in the query, a treatment or another technology can look the same."
    if typical > _MOST_TYPICAL_REMOTENESS:
        news += (
            f" The query's cells lie {typical:.1f} times as far from the reference as its own do. Unless most are new, "
            f"its {cells.representation.name} is in another space."
        )
    if withholds:
        news += " Their labels are left missing, unless you pass label_novel=True."
    usual = _USUAL_SHARE * len(is_novel)
    if is_novel.sum() > usual + 2 * usual**0.5 or typical > _MOST_TYPICAL_REMOTENESS or (groups["n_cells"] >= 25).any():
        warn(f"{news} To give them a place of their own, use `scgsne.tl.gsne(both, anchor=reference)`.")
    elif is_novel.any():
        _scanpy.info(f"    {news}")
