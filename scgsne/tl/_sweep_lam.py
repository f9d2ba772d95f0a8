from collections.abc import Iterable
from dataclasses import asdict, fields
from typing import Any

import numpy as np
from anndata import AnnData

from .. import _scanpy
from .._adata.keys import as_key
from .._adata.map_input import MapInput
from .._adata.neighbors import warn_of_partial_integration
from .._adata.output import Output
from .._adata.record import map_record, new_record
from .._adata.source import Request
from .._checks import RandomState
from .._core.runtime.workers import Workers
from .._core.settings import Settings
from .._evaluation.judge import SamplingPlan
from .._evaluation.sweep import as_lams, sweep

_REQUEST_OPTIONS = {field.name for field in fields(Request)}
_OPTIONS = {field.name for field in fields(Settings)} | _REQUEST_OPTIONS | {"init_pos"}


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

    Among the maps that have not collapsed and keep 90% of the recall at λ = 0, the smallest λ within one
    paired standard error of the lowest RTD is recommended.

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
        Any other option of :func:`gsne` but `n_landmarks`.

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
        given = MapInput.read(adata, request, gsne_options.get("init_pos", "pca"), settings, workers)
        output.spare(given.source.representation.key)
        if any(lams):
            warn_of_partial_integration(given.source, settings)
        swept = sweep(given.points, given.problem, settings, lams, plan, workers, progress=_scanpy.shows_progress())

    for key, fit in zip(keys, swept.fits.values(), strict=True):
        output.obsm[key], output.uns[key] = fit.embedding, map_record(given, fit)
    output.uns[uns_key] = new_record(
        {**asdict(plan), **given.source.representation.params},
        summary=swept.summary().assign(basis=keys),
        best_lam=swept.best_lam,
    )
    given.source.representation.add_new_pca(output)
    _scanpy.info(f"    finished: lam={swept.best_lam:g} is recommended; added `uns[{uns_key!r}]`")
    return output.write()
