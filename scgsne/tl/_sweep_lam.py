from collections.abc import Iterable
from dataclasses import asdict, fields
from typing import Any

import numpy as np
from anndata import AnnData

from .. import _scanpy
from .._adata.read.cells import Cells
from .._adata.read.source import Request
from .._adata.store.output import Output
from .._adata.store.records import as_key, new_record
from .._checks import RandomState
from .._evaluation.judge import SamplingPlan
from .._evaluation.sweep import as_lams, sweep
from .._fast.runtime.workers import Workers
from .._method.settings import CHECKS, Settings
from ._counterparts import naming_counterparts
from ._fitting import build_problem, map_record

_REQUEST_OPTIONS = {field.name for field in fields(Request)}
_OPTIONS = (CHECKS.keys() - {"anchor_weight"}) | _REQUEST_OPTIONS | {"init_pos"}


@naming_counterparts
def sweep_lam(
    adata: AnnData,
    lams: Iterable[float] = (0, 1, 2.5, 5, 10),
    *,
    n_samples: int = 20,
    sample_size: int = 100,
    random_state: RandomState = 0,
    n_jobs: int | None = None,
    key_added: str | None = None,
    copy: bool = False,
    **gsne_options: Any,
) -> AnnData | None:
    """Embed at several λ from one graph and one start, score each map, and recommend a λ.

    Among the maps that have not collapsed and whose trustworthiness is within 0.02 of that at λ = 0, the smallest
    λ within one paired standard error of the lowest RTD is recommended.

    Parameters
    ----------
    adata
        The cells.
    lams
        The values to try. 0 is always added.
    n_samples, sample_size
        As in :func:`compare_topology`.
    random_state, n_jobs, copy
        As in :func:`gsne`.
    key_added
        Store the table under this key, and the maps under `"X_<key_added>_lam<λ>"`.
    **gsne_options
        Any other option of :func:`gsne` but `n_landmarks` and the anchor.

    Returns
    -------
    `None`, or the copy. These fields are set:

    `obsm["X_gsne_lam<λ>"]`, `uns["X_gsne_lam<λ>"]`
        Each map and its record, as :func:`gsne` would store them.
    `uns["gsne_sweep" | key_added]`
        `"summary"`, with a row a λ and the columns of :func:`compare_topology`, `lam`, `collapsed` and `basis`;
        and `"best_lam"`.

    Examples
    --------
    >>> import scanpy as sc
    >>> import scgsne
    >>> adata = sc.datasets.pbmc68k_reduced()
    >>> scgsne.tl.sweep_lam(adata, [0, 5], n_samples=2, sample_size=30)
    >>> list(adata.uns["gsne_sweep"]["summary"]["basis"])
    ['X_gsne_lam0', 'X_gsne_lam5']
    """
    if unknown := sorted(gsne_options.keys() - _OPTIONS):
        raise TypeError(f"sweep_lam() got an unexpected keyword argument {unknown[0]!r}")
    output = Output(adata, copy)
    lams = as_lams(lams)
    settings = Settings.checked({**gsne_options, "random_state": random_state})
    plan = SamplingPlan.checked(n_samples, sample_size, SamplingPlan.max_dim, SamplingPlan.order, settings.random_state)
    request = Request(**{name: gsne_options.get(name) for name in _REQUEST_OPTIONS})
    uns_key = "gsne_sweep" if key_added is None else as_key("key_added", key_added)
    stem = "gsne" if key_added is None else uns_key.removeprefix("X_")
    keys = [f"X_{stem}_lam{np.format_float_positional(lam, trim='-')}" for lam in lams]
    output.claim_record(uns_key, "sweep")
    for key in keys:
        output.claim_map(key, key)

    _scanpy.info(f"computing g-SNE at lam={lams}")
    with Workers(n_jobs) as workers:
        cells = Cells.read(adata, request, gsne_options.get("init_pos", "pca"), settings, workers)
        representation = cells.source.representation
        output.spare(representation.key)
        problem, cells = build_problem(cells, settings, workers, has_global_term=any(lams))
        swept = sweep(cells.points, problem, settings, lams, plan, workers, progress=_scanpy.shows_progress())

    fits = dict(zip(keys, swept.fits.values(), strict=True))
    records = {key: map_record(cells, fit) for key, fit in fits.items()}
    params, summary = asdict(plan) | representation.params, swept.summary().assign(basis=keys)
    records[uns_key] = new_record("sweep", params, summary=summary, best_lam=swept.best_lam)
    _scanpy.info(f"    finished: lam={swept.best_lam:g} is recommended; added `uns[{uns_key!r}]`")
    return output.write(records, obsm={key: fit.embedding for key, fit in fits.items()}, new_pca=representation.new_pca)
