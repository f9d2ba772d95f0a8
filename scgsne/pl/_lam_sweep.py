from typing import Any

from anndata import AnnData

from .._adata.read.catalog import Catalog
from .._adata.read.results import (
    changes_since_fit,
    stored_result,
)
from .._errors import warn
from .._evaluation.sweep import MOST_TRUST_LOST
from ._canvas import PANEL_INCHES, finish, map_key, panels
from ._gsne import gsne

_SCORES = {
    "trustworthiness": "trustworthiness (higher is better)",
    "distance_correlation": "distance correlation (higher is better)",
    "rtd": "RTD (lower is better)",
}


def lam_sweep(
    adata: AnnData, *, color: str | None = None, key: str = "gsne_sweep", ax: Any = None, show: bool | None = None
) -> Any:
    """Draw the maps of a sweep side by side, and under them the scores against λ, with two standard errors.

    Parameters
    ----------
    adata
        The cells, after :func:`scgsne.tl.sweep_lam`.
    color
        A column of `obs`, or a gene.
    key
        Where in `uns` the sweep stored its result.
    ax
        One axes for each map, then three for the scores.
    show
        As in scanpy.

    Examples
    --------
    >>> import scanpy as sc, scgsne
    >>> adata = sc.datasets.pbmc68k_reduced()
    >>> scgsne.tl.sweep_lam(adata, [5], n_samples=3, sample_size=30)
    >>> axes = scgsne.pl.lam_sweep(adata, color="bulk_labels", show=False)
    """
    catalog, record = Catalog.of(adata), stored_result(adata, key, "sweep")
    summary, best = record["summary"], record["best_lam"]
    bases = [map_key(adata, basis) for basis in summary["basis"]]
    changes = (changes_since_fit(catalog, key) if catalog.records[key] else "a map has been replaced" for key in bases)
    if change := next(filter(None, changes), None):
        warn(f"Since `scgsne.tl.sweep_lam` ran, {change}. The scores are the old ones; run it again for new ones.")
    axes = panels(_two_rows(len(bases)) if ax is None else ax, len(bases) + len(_SCORES))

    for panel, basis, lam, collapsed in zip(axes, bases, summary["lam"], summary["collapsed"], strict=False):
        title = f"λ = {lam:g}" + (", recommended" if lam == best else ", collapsed" if collapsed else "")
        look: dict[str, Any] = {"size": min(40, 40_000 / adata.n_obs), "title": title}
        if basis != bases[-1]:
            look |= {"legend_loc": None, "colorbar_loc": None}
        gsne(adata, basis=basis, color=color, ax=panel, show=False, **look)
        panel.set(xlabel="", ylabel="")

    places = range(len(summary))
    for panel, (score, title) in zip(axes[len(bases) :], _SCORES.items(), strict=True):
        panel.errorbar(places, summary[score], 2 * summary[f"{score}_se"], marker="o", capsize=3)
        panel.axvline(list(summary["lam"]).index(best), color="C2", alpha=0.2, linewidth=12)
        panel.set_xticks(places, [f"{lam:g}" for lam in summary["lam"]])
        panel.set(xlabel="λ", title=title)
    axes[len(bases)].axhline(summary["trustworthiness"].iloc[0] - MOST_TRUST_LOST, color="grey", linestyle=":")
    return finish(axes, show)


def _two_rows(n_maps: int) -> list[Any]:
    from matplotlib import pyplot as plt

    figure = plt.figure(figsize=(0.85 * PANEL_INCHES * max(n_maps, 4), 1.8 * PANEL_INCHES), layout="constrained")
    top, bottom = figure.subfigures(2, squeeze=False)[:, 0]
    return [*top.subplots(1, n_maps, squeeze=False)[0], *bottom.subplots(1, len(_SCORES))]
