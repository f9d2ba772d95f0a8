import numpy as np
import pandas as pd
from anndata import AnnData

from .. import _scanpy
from .._adata.accessors import plain_key
from .._adata.read.catalog import Catalog
from .._adata.read.maps import Comparison, masked_rows, read_groups
from .._adata.read.source import Request
from .._adata.store.output import Output
from .._adata.store.records import as_key
from .._checks import RandomState, as_seed
from .._evaluation.check import MAX_GROUPS, MapCheck
from .._evaluation.findings import map_findings
from .._evaluation.survey import Survey
from .._fast.runtime.workers import Workers


def check_map(
    adata: AnnData,
    basis: str = "gsne",
    *,
    groupby: str | None = None,
    use_rep: str | None = None,
    n_pcs: int | None = None,
    neighbors_key: str | None = None,
    mask_obs: str | np.ndarray | None = None,
    random_state: RandomState = 0,
    n_jobs: int | None = None,
    key_added: str | None = None,
    copy: bool = False,
) -> AnnData | None:
    """Find the cells, groups and pairs of groups that a map shows wrongly.

    The worst findings go to scanpy's log, at verbosity 2. :func:`scgsne.pl.check_map` draws them.

    Parameters
    ----------
    adata
        The cells.
    basis
        The key in `obsm` of any 2-D or 3-D map, with or without `"X_"`.
    groupby
        The column of `obs` with your clusters or cell types, at most 2,000. A cell without a label is scored, but
        belongs to no group. By default the cells are split into up to 15 k-means clusters.
    use_rep, n_pcs, neighbors_key, mask_obs
        The original data and the cells to use, as in :func:`compare_topology`.
    random_state, n_jobs, copy
        As in :func:`gsne`.
    key_added
        Store the tables under this key of `uns`, and the scores as `"<key_added>_local"` and `"<key_added>_global"`.

    Returns
    -------
    `None`, or the copy. These fields are set, and higher scores are better:

    `obs["<basis>_local"]`
        Does the cell lie among its neighbours? It is 1 if they surround it, and 0 if they lie as far as any cells.
    `obs["<basis>_global"]`
        Is it at the right distances from the rest? This is a rank correlation, from −1 to 1.
    `uns["<basis>_check"]["groups"]`
        A row a group: `n_cells`, its mean `local` and `global` scores, its `n_pieces` on the map, and `torn`, which
        is true if the data join pieces that the map parts, or if the map scatters the group.
    `uns["<basis>_check"]["pairs"]`
        A row for each `first` and `second` group: the `data_distance` and `map_distance` between their means; their
        `distortion` after one common scale, as a log₂ ratio, so 1 is twice too far and −1 twice too close;
        `false_contact`, if they touch on the map and not in the data; and `false_gap`, for the reverse.
    `uns["<basis>_check"]["findings"]`
        The sentences of the log.
    `uns["<basis>_check"]["clusters"]`
        Without `groupby`, each cell's cluster.

    Examples
    --------
    >>> import scanpy as sc, scgsne
    >>> adata = sc.datasets.pbmc68k_reduced()
    >>> scgsne.tl.check_map(adata, "umap", groupby="bulk_labels")
    >>> adata.uns["umap_check"]["groups"].loc["CD19+ B", ["n_cells", "torn"]].tolist()
    [np.int64(95), np.False_]
    """
    output, catalog = Output(adata, copy), Catalog.of(adata)
    basis, groupby = plain_key(basis, "obsm", adata.obsm), plain_key(groupby, "obs", adata.obs.columns)
    seed, key = as_seed(random_state), catalog.obsm_key(as_key("basis", basis))
    maps = {basis: catalog.map(key, to_draw=True)}
    stem = key.removeprefix("X_") if key_added is None else as_key("key_added", key_added)
    uns_key = f"{stem}_check" if key_added is None else stem
    output.claim_record(uns_key, "check")
    rows = masked_rows(adata.obs, mask_obs)
    labels = None if groupby is None else read_groups(adata.obs, groupby, rows, MAX_GROUPS)

    with Workers(n_jobs) as workers:
        given = Comparison.read(adata, maps, Request(use_rep, n_pcs, neighbors_key), rows, workers)
        _scanpy.info(f"checking {basis!r} against {given.source.representation}")
        check = MapCheck.run(Survey(given.data, workers), given.maps[basis], labels, seed)

    sentences = map_findings(check.groups, check.pairs, check.scale, check.local)
    scores = {f"{stem}_local": check.local, f"{stem}_global": check.global_}
    columns = {name: given.for_all_cells(values.astype(np.float32)) for name, values in scores.items()}
    clusters = pd.Categorical.from_codes(given.for_all_cells(check.labels.codes, -1), check.labels.categories)
    record = given.record(
        "check",
        {"basis": key, "groupby": groupby, "obs_prefix": stem, "random_state": seed},
        groups=check.groups,
        pairs=check.pairs,
        findings=np.array(sentences, object),
        scale=check.scale,
        centres=check.centres,
        tears=check.tears,
        gaps=check.gaps,
        **({"clusters": clusters} if groupby is None else {}),
    )
    for sentence in sentences:
        _scanpy.info(f"    {sentence}")
    _scanpy.info(f"    finished: added `obs[{stem + '_local'!r}]`, `obs[{stem + '_global'!r}]` and `uns[{uns_key!r}]`")
    return output.write({uns_key: record}, obs=columns, new_pca=given.source.representation.new_pca)
