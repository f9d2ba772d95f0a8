from typing import Any

import numpy as np
import pandas as pd
from anndata import AnnData

from .. import _scanpy
from .._adata.accessors import plain_key
from .._adata.read.catalog import Catalog
from .._adata.read.maps import Comparison, masked_rows, read_groups
from .._adata.read.selection import plain_neighbors, read_samples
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
    sample_key: str | None = None,
    use_rep: str | None = None,
    n_pcs: int | None = None,
    neighbors_key: str | None = None,
    mask_obs: str | np.ndarray | None = None,
    random_state: RandomState = 0,
    n_jobs: int | None = None,
    key_added: str | None = None,
    copy: bool = False,
) -> AnnData | None:
    """Find the islands and bridges that the eye sees on a map, and ask the data whether each is real.

    The worst findings go to scanpy's log, at verbosity 2. :func:`scgsne.pl.check_map` draws them, and
    :func:`explain` gives the evidence for one feature.

    Parameters
    ----------
    adata
        The cells.
    basis
        The key in `obsm` of any 2-D or 3-D map, with or without `"X_"`.
    groupby
        The column of `obs` with your clusters or cell types, at most 2,000. A cell without a label is scored, but
        belongs to no group. By default the cells are split into up to 15 k-means clusters. Islands and bridges
        do not depend on the groups, which only name them.
    sample_key
        The column of `obs` with each cell's donor or sample, to learn in how many each island is seen.
    use_rep, n_pcs, neighbors_key, mask_obs
        The original data and the cells to use, as in :func:`compare_topology`.
    random_state, n_jobs, copy
        As in :func:`gsne`.
    key_added
        Store the tables under this key of `uns`, and the columns as `"<key_added>_island"` and so on.

    Returns
    -------
    `None`, or the copy. These fields are set. A `verdict` is `"real"`, `"false"` or `"unclear"`.

    `uns["<basis>_check"]["islands"]`
        A row for each island of at least ten cells, from the largest: `n_cells`, its main `groups`, the `edges` of the
        data's neighbour graph that it receives from other islands, its `verdict`, and unless it is real the island
        that it is `joined_to`. With `sample_key` also the `n_samples` in which it is seen, and in `one_sample` the
        name of the sample, if nine in ten of its cells come from one.
    `uns["<basis>_check"]["bridges"]`
        A row for each neck or seam at which two parts touch: the `n_cells` that touch, their `island`, the main group
        on the `first` and `second` side, the `groups` of both, the `edges` of the data between the sides, and the
        `verdict`. `uns["<basis>_check"]["bridge_cells"]` has the positions in `obs` of each bridge's cells.
    `obs["<basis>_island"]`
        Each cell's row of `islands`, or NaN for a cell in a speck.
    `obs["<basis>_local"]`
        Does the cell lie among its neighbours? It is 1 if they surround it, and 0 if they lie as far as any cells.
    `obs["<basis>_global"]`
        Is it at the right distances from the rest? This is a rank correlation, from −1 to 1.
    `uns["<basis>_check"]["groups"]`
        A row a group: `n_cells`, its mean `local` and `global` scores, the `n_pieces` in which islands hold it,
        and `torn`, which is true if a false island takes a part of the group, or if the map scatters it.
    `uns["<basis>_check"]["pairs"]`
        A row for each `first` and `second` group: the `data_distance` and `map_distance` between their means; their
        `distortion` after one common scale, as a log₂ ratio, so 1 is twice too far and −1 twice too close;
        whether they `touch_in_data` and `touch_on_map`; `false_contact`, if only a false `bridge` joins them; and
        `false_gap`, if they touch in the data and the map draws a wide gap.
    `uns["<basis>_check"]["among_strangers"]`
        The share of the cells that are drawn among cells that the data keep apart from them.
    `uns["<basis>_check"]["findings"]`
        The sentences of the log.
    `uns["<basis>_check"]["clusters"]`
        Without `groupby`, each cell's cluster.

    Examples
    --------
    >>> import scanpy as sc, scgsne
    >>> adata = sc.datasets.pbmc68k_reduced()
    >>> scgsne.tl.check_map(adata, "umap", groupby="bulk_labels")
    >>> adata.uns["umap_check"]["islands"].loc["island1", "verdict"]
    'real'
    """
    output, catalog = Output(adata, copy), Catalog.of(adata)
    basis, groupby = plain_key(basis, "obsm", adata.obsm), plain_key(groupby, "obs", adata.obs.columns)
    seed, key = as_seed(random_state), catalog.obsm_key(as_key("basis", basis))
    maps = {basis: catalog.map(key, to_draw=True)}
    stem = key.removeprefix("X_") if key_added is None else as_key("key_added", key_added)
    uns_key = f"{stem}_check" if key_added is None else stem
    output.claim_record(uns_key, "check")
    output.claim_measurement(f"{stem}_island", _names_islands)
    rows = masked_rows(adata.obs, mask_obs)
    labels = None if groupby is None else read_groups(adata.obs, groupby, rows, MAX_GROUPS)
    sample_key = plain_key(sample_key, "obs", adata.obs.columns)
    samples = None if sample_key is None else read_samples(adata.obs, sample_key, rows)

    with Workers(n_jobs) as workers:
        given = Comparison.read(adata, maps, Request(use_rep, n_pcs, neighbors_key), rows, workers)
        _scanpy.info(f"checking {basis!r} against {given.source.representation}")
        survey = Survey.quick(given.data, workers, plain_neighbors(given.source))
        check = MapCheck.run(survey, given.maps[basis], labels, seed, samples)

    sentences = map_findings(check)
    scores = {f"{stem}_local": check.local, f"{stem}_global": check.global_}
    columns: dict[str, Any] = {name: given.for_all_cells(values.astype(np.float32)) for name, values in scores.items()}
    clusters, columns[f"{stem}_island"] = (
        pd.Categorical.from_codes(given.for_all_cells(names.codes, -1), names.categories)
        for names in (check.labels, check.island)
    )
    record = given.record(
        "check",
        {"basis": key, "groupby": groupby, "sample_key": sample_key, "obs_prefix": stem, "random_state": seed},
        islands=check.islands,
        bridges=check.bridges,
        bridge_cells={name: cells if rows is None else rows[cells] for name, cells in check.bridge_cells.items()},
        bridge_sides=check.bridge_sides,
        among_strangers=check.among_strangers,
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
    _scanpy.info(f"    finished: added `uns[{uns_key!r}]`" + "".join(f", `obs[{column!r}]`" for column in columns))
    return output.write({uns_key: record}, obs=columns, new_pca=given.source.representation.new_pca)


def _names_islands(column: pd.Series) -> bool:
    return bool(column.drop_duplicates().dropna().astype(str).str.fullmatch(r"island\d+").all())
