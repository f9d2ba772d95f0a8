from collections.abc import Iterable
from typing import Any

import numpy as np
from anndata import AnnData

from .. import _scanpy
from .._adata.accessors import plain_key
from .._adata.read.catalog import Catalog
from .._adata.read.colors import GeneSource, color_names
from .._adata.read.maps import Comparison
from .._adata.read.selection import expression_reader, plain_neighbors, read_column, read_samples, read_selection
from .._adata.read.source import Request
from .._checks import RandomState, as_seed, require_variation
from .._errors import InputError
from .._estimator import GSNE
from .._evaluation.explanation import LEAST_CELLS, Explanation, Names
from .._evaluation.survey import Survey
from .._fast.runtime.workers import Workers


def explain(
    adata: AnnData,
    cells: Any,
    versus: Any = None,
    *,
    basis: str | None = None,
    sample_key: str | None = None,
    covariates: str | Iterable[str] | None = None,
    uncorrected: str | None = None,
    gene_symbols: str | None = None,
    layer: str | None = None,
    use_raw: bool | None = None,
    use_rep: str | None = None,
    n_pcs: int | None = None,
    neighbors_key: str | None = None,
    random_state: RandomState = 0,
    n_jobs: int | None = None,
) -> Explanation:
    """Say whether some cells are distinct from others in the data, and what might account for it.

    The answer prints as a few sentences, and :func:`scgsne.pl.explain` draws it. `adata` is not changed.

    Parameters
    ----------
    adata
        The cells.
    cells
        At least ten cells: a boolean array or the name of such a column, a list of cell names, or a pair of a column
        of `obs` and one or several of its values, such as `("leiden", "3")` or `("umap_island", "island4")`.
    versus
        The other side, in the same forms. By default the surroundings: about as many cells, the nearest in the data.
        For a bridge, name the cells at its two ends as `cells` and `versus`.
    basis
        The key in `obsm` of the 2-D or 3-D map in question, with or without `"X_"`. By default the g-SNE map, or else
        the first that there is. There need not be one. `support` is measured on new default g-SNE maps of the same
        data, whichever tool made this one.
    sample_key
        The column of `obs` with each cell's donor or sample.
    covariates
        More columns of `obs` that might account for the split, such as depth or a doublet score.
    uncorrected
        The key in `obsm` of the data before integration, such as `"X_pca"`, to learn whether the split was there.
    gene_symbols, layer, use_raw
        Where to find the genes, as in :func:`scanpy.pl.embedding`. Whole numbers are taken for counts, and are
        normalised to 10,000 a cell and logged.
    use_rep, n_pcs, neighbors_key
        The data, as in :func:`compare_topology`.
    random_state, n_jobs
        As in :func:`gsne`.

    Returns
    -------
    An :class:`Explanation`, with the `verdict`, `map_agrees`, `support`, `confounded_by` and `genes`.

    Examples
    --------
    >>> import scanpy as sc, scgsne
    >>> adata = sc.datasets.pbmc68k_reduced()
    >>> answer = scgsne.tl.explain(adata, ("bulk_labels", "CD19+ B"), covariates="n_counts")
    >>> answer.verdict, answer.confounded_by
    ('distinct', [])
    """
    catalog, seed = Catalog.of(adata), as_seed(random_state)
    own, own_name = read_selection(adata, cells, "cells", LEAST_CELLS)
    other, other_name = (None, "") if versus is None else read_selection(adata, versus, "versus", LEAST_CELLS)
    if other is not None and (shared := int((own & other).sum())):
        raise InputError(f"`cells` and `versus` overlap in {shared:,} cells. Put each cell on one side only.")
    if (left := int((~own).sum())) < LEAST_CELLS:
        raise InputError(f"`cells` leaves {left} other cells to compare with, and at least {LEAST_CELLS} are needed.")

    sample_key = plain_key(sample_key, "obs", adata.obs.columns)
    columns = {
        key: read_column(adata.obs, key) for key in color_names(covariates, adata.obs.columns) if key is not None
    }
    if sample_key is not None:
        columns[sample_key] = read_samples(adata.obs, sample_key)
    expression = expression_reader(adata, GeneSource(gene_symbols, layer, use_raw))
    before = None if uncorrected is None else catalog.choose(uncorrected, None)
    keys = list(catalog.map_keys().values()) if basis is None else [catalog.obsm_key(basis)]
    maps = {key.removeprefix("X_"): catalog.map(key, to_draw=True) for key in sorted(keys, key="X_gsne".__ne__)[:1]}

    def embed(points: np.ndarray, seed: int) -> np.ndarray:
        return GSNE(random_state=seed, n_jobs=n_jobs).fit_transform(points)

    with Workers(n_jobs) as workers:
        given = Comparison.read(adata, maps, Request(use_rep, n_pcs, neighbors_key), None, workers)
        data, unchanged = given.source.representation, None
        if before is not None:
            if before.key == data.key:
                raise InputError(
                    f"`uncorrected` names {data.name}, the data themselves. Name the integrated data in `use_rep`."
                )
            require_variation(points := before.measured_by(data.metric).read(), before.name)
            unchanged = Survey.quick(points, workers)
        _scanpy.info(f"explaining {own.sum():,} cells by {data}")
        name, embedding = next(iter(given.maps.items()), ("", None))
        return Explanation.of(
            Survey.quick(given.data, workers, plain_neighbors(given.source)),
            own,
            other,
            seed,
            embedding=None if embedding is None else embedding.copy(),
            columns=columns,
            sample_key=sample_key,
            uncorrected=unchanged,
            expression=expression,
            embed=embed,
            names=Names(own_name, other_name, name, "" if before is None else repr(before.key)),
        )
