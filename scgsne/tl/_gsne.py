from dataclasses import replace
from typing import Literal

import numpy as np
import pandas as pd
from anndata import AnnData

from .. import _scanpy
from .._adata.read.anchor import OldMap
from .._adata.read.blockwise import for_blocks
from .._adata.read.catalog import Catalog
from .._adata.read.cells import Cells
from .._adata.read.naming import name_cells
from .._adata.read.source import Request
from .._adata.store.output import Output
from .._adata.store.records import result_keys
from .._checks import MIN_CELLS, RandomState, as_integer
from .._errors import warn
from .._evaluation.sweep import default_sweep
from .._fast.runtime.workers import Workers
from .._method.anchoring import drift, moved_together, near_anchors
from .._method.fit import fit_map, warn_if_collapsed
from .._method.projector import Projector
from .._method.settings import Settings, as_lam_or_auto
from ._counterparts import naming_counterparts
from ._fitting import anchor_entries, build_problem, map_record


@naming_counterparts
def gsne(
    adata: AnnData,
    lam: float | Literal["auto"] = 5,
    *,
    n_components: int = 2,
    perplexity: float | None = None,
    n_neighbors: int | None = None,
    use_rep: str | None = None,
    n_pcs: int | None = None,
    neighbors_key: str | None = None,
    denoise: bool | None = None,
    tension: float | None = None,
    density: float = 0,
    exaggeration: float | None = None,
    pressure: float | None = None,
    floor: float | Literal["auto", "fit"] | None = None,
    rescale: bool = True,
    clip_quantile: float | None = 0.88,
    anchor: AnnData | pd.DataFrame | str | None = None,
    anchor_weight: float = 1,
    init_pos: str | np.ndarray = "pca",
    n_iter: int | None = None,
    early_exaggeration: float = 4,
    learning_rate: float | Literal["auto"] = "auto",
    method: Literal["auto", "fft", "exact"] = "auto",
    n_landmarks: int | None = None,
    random_state: RandomState = 0,
    n_jobs: int | None = None,
    key_added: str | None = None,
    copy: bool = False,
) -> AnnData | None:
    """Embed cells with global t-SNE (Zhou & Sharpee 2022).

    Like t-SNE, the map puts similar cells side by side. A second term, weighted by `lam`, also keeps the long
    distances between groups of cells.

    Neighbours come from the graph of :func:`scanpy.pp.neighbors`, and long distances from the representation
    that it was built on. Where there is no graph, or it cannot serve, neighbours are searched for.

    Parameters
    ----------
    adata
        The cells.
    lam
        λ, the weight of the global term; 0 gives t-SNE. `"auto"` takes what :func:`sweep_lam` would
        recommend, which costs five fits.
    n_components
        2 or 3.
    perplexity
        The effective number of neighbours: by default about 0.7 of `n_neighbors`, and at most 30. For a value that
        the stored graph is too narrow to serve, three times as many neighbours are searched for.
    n_neighbors
        The neighbours of a cell, without itself: by default 30, falling to 14 for very few or very many cells. A wider
        stored graph is cut to this, and a narrower one is widened with the neighbours of neighbours.
    use_rep
        A key of `obsm`, `"X"`, or one of scanpy's accessors. By default what the graph was built on, or else what
        scanpy would choose.
    n_pcs
        Use only this many leading columns of an `obsm` representation.
    neighbors_key
        Where in `uns` the graph is described, if not under `"neighbors"`; or `"obsp.<name>"` for a bare graph.
    denoise
        Average each cell with its neighbours before long distances are measured. This parts clusters and removes
        the halo of noisy cells. It is on by default.
    tension
        How firmly trajectories are held in one piece. The default is 1, and 0 turns it off.
    density
        The weight of a term that spaces cells as the data do: closely where they are alike, and loosely where they
        are diverse. 1 is usual.
    exaggeration
        Multiplies the attraction between neighbours to the end of the run. A higher value widens the gaps between
        clusters. By default it is about 1.5, and grows with the cells to 3.5 at a million.
    pressure
        How strongly cells are kept from crowding, as by UMAP's `min_dist`. The default is 1, and 0 turns it off.
        `exaggeration=1, pressure=0` gives t-SNE's fine grain, and is the default at `lam=0`.
    floor
        The constant in the map's long distances. `"fit"` follows the map and prevents its collapse. The default,
        `"auto"`, is 1.4 times that, which also keeps near cells from being prised apart.
    rescale
        For the global term, scale the input up until its mean squared distance is at least 100.
    clip_quantile
        For the global term, draw in the cells beyond this quantile of distance from the centre, so that they do
        not squeeze the rest. Rare, far populations then appear too close. `None` turns it off.
        `rescale=False, clip_quantile=None` asks for the published cost: `denoise`, `tension`, `exaggeration` and
        `pressure` are then off, the floor is 1, the graph keeps its width and the perplexity is half of that, unless
        you set them.
    anchor
        An earlier map, whose cells stay where they were while the new ones find their place: an AnnData with a g-SNE
        map, a DataFrame of coordinates indexed by cell name, or a key of `obsm` whose rows are NaN for new cells.
        Cells are matched by name. Any tool's map can serve, and the result is in its frame.
    anchor_weight
        How firmly the old cells are held. At 0 the map is free, and is only turned or mirrored to face as the old
        one does, which suits a closer look at some of its cells.
    init_pos
        `"pca"`, `"random"`, `"paga"` or a key of `obsm`, each scaled to suit; or an array, used as given.
    n_iter
        The number of iterations: by default 240, or 280 at `lam=0` and from 30,000 cells on, and 500 for the
        published method.
    early_exaggeration
        Multiplies `P` in the early stage, which has at most 100 iterations. The default method gathers the cells
        before that, with three times as much.
    learning_rate
        Multiplies the gradient, its factor 4 included. `"auto"` scales it to the cells, λ and the exaggeration.
    method
        `"auto"` visits all pairs in small data, uses meshes or, in 3-D, a tree in larger data. There it computes
        the repulsion in every second iteration, and begins maps of 30,000 cells or more on a sample. `"fft"` always
        uses meshes, on all cells and in every iteration. `"exact"`, for up to 10,000 cells, always visits all pairs,
        and does so for the affinities too if `perplexity` is given.
    n_landmarks
        Fit on this many cells, drawn at random, and place the others as :func:`project` does. A Dask
        representation is then never loaded whole.
    random_state
        An integer, `None`, or a NumPy `Generator` or `RandomState`. One seed gives the same bits at any `n_jobs`.
    n_jobs
        The number of threads: by default Numba's, and never more than the cores. −1 takes all.
    key_added
        Store under this key, in both `obsm` and `uns`.
    copy
        Return a copy instead of writing to `adata`.

    Returns
    -------
    `None`, or the copy. These fields are set:

    `obsm["X_gsne" | key_added]`
        The map.
    `uns["gsne" | key_added]`
        The resolved `params`, the `recipe` that ran, the `cost`, whether the map has `collapsed`, and the `model` that
        :func:`project` needs. With an anchor, `anchor` says how many cells were held and how far they moved.
    `obs["gsne_moved"]`
        With an anchor, how far each cell has moved, as a share of the old map's radius. It is NaN for new cells.

    Warns
    -----
    CollapseWarning
        If λ has pressed the map into a blob.

    Examples
    --------
    >>> import scanpy as sc
    >>> import scgsne
    >>> adata = sc.datasets.pbmc68k_reduced()
    >>> scgsne.tl.gsne(adata)
    >>> adata.obsm["X_gsne"].shape
    (700, 2)
    """
    settings = Settings.checked(locals())
    lam = as_lam_or_auto(lam)
    output = Output(adata, copy)
    obsm_key, uns_key = result_keys(key_added)
    output.claim_map(obsm_key, uns_key)
    n_landmarks = None if n_landmarks is None else as_integer("n_landmarks", n_landmarks, MIN_CELLS)
    old, moved_column = None, f"{obsm_key.removeprefix('X_')}_moved"
    if anchor is None:
        settings = replace(settings, anchor_weight=None)
    else:
        output.claim_measurement(moved_column)
        old = OldMap.read(anchor, Catalog.of(adata), adata.obs_names, obsm_key, settings.n_components)

    _scanpy.info("computing g-SNE")
    progress = _scanpy.shows_progress()
    with Workers(n_jobs) as workers:
        cells = Cells.read(adata, Request(use_rep, n_pcs, neighbors_key), init_pos, settings, workers, n_landmarks)
        output.spare(cells.source.representation.key)
        if old is not None:
            cells = old.holding(cells, is_free=not settings.anchor_weight)
        problem, cells = build_problem(cells, settings, workers, has_global_term=bool(lam))
        if lam == "auto":
            fit = (swept := default_sweep(cells.points, problem, settings, workers, progress=progress)).best
        else:
            fit, swept = fit_map(problem, lam, settings, workers, progress=progress), None
        warn_if_collapsed(fit)
        embedding = fit.embedding
        if cells.landmarks is not None:
            projector = Projector(cells.points, fit.embedding, fit.model, workers)
            embedding = np.concatenate(
                for_blocks(
                    projector.positions, cells.source.representation, workers, "placing cells", progress=progress
                )
            )
            embedding[cells.landmarks] = fit.embedding
            if old is not None and settings.anchor_weight:
                embedding = near_anchors(embedding, old.positions, cells.landmarks, workers)

    record, columns = map_record(cells, fit), {}
    if old is not None:
        columns[moved_column] = drift(embedding, old.positions, old.radius, is_free=not settings.anchor_weight)
        record["anchor"] = anchor_entries(moved := columns[moved_column])
        if settings.anchor_weight and (left := moved_together(old.positions, moved)).any():
            warn(
                f"{left.sum():,} old cells, {name_cells(adata, left, ~np.isnan(moved))}, have left their old place by "
                f"{np.median(moved[left]):.0%} of the map's radius, since the data now put them elsewhere. "
                f"`obs[{moved_column!r}]` shows them, and a higher `anchor_weight` holds them more firmly."
            )
    if swept is not None:
        record["lam_selection"] = swept.summary()
    _scanpy.info(f"    finished with lam={fit.model.lam:g}: added `obsm[{obsm_key!r}]` and `uns[{uns_key!r}]`")
    new_pca = cells.source.representation.new_pca
    return output.write({uns_key: record}, obsm={obsm_key: embedding}, obs=columns, new_pca=new_pca)
