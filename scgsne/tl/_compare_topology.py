from collections.abc import Iterable
from dataclasses import asdict
from typing import Any, Literal

import numpy as np
import pandas as pd
from anndata import AnnData

from .. import _scanpy
from .._adata.read.catalog import Catalog
from .._adata.read.maps import Comparison, masked_rows, named_maps
from .._adata.read.source import Request, Source
from .._adata.store.output import Output
from .._adata.store.records import as_key
from .._checks import RandomState, as_choice, as_integer
from .._errors import InputError
from .._evaluation.findings import format_summary
from .._evaluation.judge import BASELINES, BETTER, Distances, Judge, SamplingPlan, Shape, score_table, standard_error
from .._evaluation.survey import Diffusion, Survey
from .._fast.runtime.workers import Workers


def compare_topology(
    adata: AnnData,
    bases: str | Iterable[str] | None = None,
    *,
    use_rep: str | None = None,
    n_pcs: int | None = None,
    neighbors_key: str | None = None,
    mask_obs: str | np.ndarray | None = None,
    level: Literal["auto", "populations", "cells"] = "auto",
    metric: Literal["euclidean", "diffusion"] = "euclidean",
    diffusion_steps: int = 32,
    n_samples: int = 20,
    sample_size: int = 100,
    max_dim: int = 3,
    order: Literal["nearest", "farthest"] = "nearest",
    random_state: RandomState = 0,
    n_jobs: int | None = None,
    key_added: str | None = None,
    copy: bool = False,
) -> AnnData | None:
    """Compare maps with the original data by their neighbours, distances and holes.

    Every map is measured on the same samples, beside two baselines: `shuffled`, the data's own shapes on the
    wrong cells, and `random`, Gaussian points in the plane.

    Parameters
    ----------
    adata
        The cells.
    bases
        Keys of `obsm`, with or without `"X_"`. By default all with two or three columns, but `spatial`.
        A wider `"pca"` is judged by its first two components.
    use_rep, n_pcs, neighbors_key
        The original data, as in :func:`gsne`. By default what g-SNE used, or else what the graph was built on.
    mask_obs
        Use only these cells: a boolean array, or the name of such a column of `obs`.
    level
        What the topological scores compare. `"populations"` are the centres of small k-means clusters, which
        average away the noise of single `"cells"`. `"auto"` takes populations from ten times `sample_size` cells.
    metric
        `"diffusion"` measures the data along its neighbour graph, which can find loops that noise hides.
        Maps, and recall, are always measured in straight lines.
    diffusion_steps
        The length of the random walks. More cells need more steps.
    n_samples
        The number of samples. With one, standard errors are NaN.
    sample_size
        Populations or cells a sample. For `max_dim` 1, 2 and 3 at most 300, 300 and 200 nearest-first, and 300,
        150 and 100 farthest-first. If there are no more cells than this, they form the only sample.
    max_dim, order
        As in :func:`scgsne.topology.betti_curves`.
    random_state, n_jobs, copy
        As in :func:`gsne`.
    key_added
        Store under this key of `uns`.

    Returns
    -------
    `None`, or the copy. `uns["topology" | key_added]` is set, with:

    `"summary"`
        A row a map and baseline. `trustworthiness`, `recall`, `distance_correlation` and `h0_correlation` are better
        high; `betti_distance`, `wasserstein` and `rtd` are better low. Each has its standard error in a `_se` column.
        Do not choose a map by `recall`, which mostly rewards drawing each cell's noise.
    `"better"`
        `"higher"` or `"lower"` for each score.
    `"data"`, `"maps"`
        The Betti curves, integrated Betti values and H1 diagrams of the data, and of each map by name.

    Examples
    --------
    >>> import scanpy as sc, scgsne
    >>> adata = sc.datasets.pbmc68k_reduced()
    >>> scgsne.tl.compare_topology(adata, "umap", n_samples=3, sample_size=50)
    >>> adata.uns["topology"]["summary"]["rtd"].idxmin()
    'umap'
    """
    output, catalog = Output(adata, copy), Catalog.of(adata)
    plan = SamplingPlan.checked(n_samples, sample_size, max_dim, order, random_state, level)
    diffuses = as_choice("metric", metric, ("euclidean", "diffusion")) == "diffusion"
    steps = as_integer("diffusion_steps", diffusion_steps, 1, 1000)
    uns_key = "topology" if key_added is None else as_key("key_added", key_added)
    output.claim_record(uns_key, "topology")
    if not (maps := {name: catalog.map(key) for name, key in named_maps(catalog, bases).items()}):
        raise InputError("There is no map to compare. Run `scgsne.tl.gsne`, or name entries of `obsm` in `bases`.")
    for name in set(maps) & set(BASELINES):
        raise InputError(f"A basis cannot be called {name!r}, which names a baseline. Rename it in `obsm`.")
    rows = masked_rows(adata.obs, mask_obs)

    with Workers(n_jobs) as workers:
        given = Comparison.read(adata, maps, Request(use_rep, n_pcs, neighbors_key), rows, workers)
        _scanpy.info(f"comparing the topology of {list(maps)} with {given.source.representation}")
        survey = Survey(given.data, workers)
        judge = Judge(survey, plan, _diffusion(given.source, survey, steps) if diffuses else None)
        verdicts = judge.verdicts(given.maps, progress=_scanpy.shows_progress())

    samples = judge.samples if rows is None else rows[judge.samples]
    params = {**asdict(plan), "level": judge.level, "n_samples": len(samples), "sample_size": samples.shape[1]}
    summary = pd.DataFrame(score_table(verdicts), index=list(verdicts))
    record = given.record(
        "topology",
        params | ({"metric": "diffusion", "diffusion_steps": steps} if diffuses else {}),
        summary=summary,
        better=dict(BETTER),
        samples=samples,
        density=judge.shape.density,
        data=_stored(judge.shape),
        maps={name: _stored(verdict.shape) for name, verdict in verdicts.items()},
    )
    _scanpy.info(f"{format_summary(summary)}\n    finished comparing {judge.level}: added `uns[{uns_key!r}]`")
    return output.write({uns_key: record}, new_pca=given.source.representation.new_pca)


def _diffusion(source: Source, survey: Survey, steps: int) -> Distances:
    source.announce()
    n_cells = len(survey.points)
    if source.edges is not None:
        walk = Diffusion(source.edges.indices, np.isfinite(source.edges.lengths), steps)
    else:
        walk = Diffusion(survey.nearest, survey.nearest != np.arange(n_cells)[:, None], steps)
    return lambda sample: walk.distances(sample.shares(n_cells))


def _stored(shape: Shape) -> dict[str, Any]:
    return {
        "betti": shape.betti.mean(axis=0).astype(np.float32),
        "betti_se": standard_error(shape.betti).astype(np.float32),
        "integrated_betti": shape.integrated.mean(axis=0),
        "integrated_betti_se": standard_error(shape.integrated),
        "diagram": np.concatenate(shape.loops),
        "diagram_sample": np.repeat(np.arange(len(shape.loops)), [len(bars) for bars in shape.loops]),
    }
