"""g-SNE beside t-SNE on the PBMC data that ships inside scanpy."""

from argparse import Namespace
from pathlib import Path
from typing import Any

import numpy as np
from anndata import AnnData
from scipy.spatial import KDTree

from .. import _scanpy, metrics, pl, tl
from .._destinations import PAGE_SUFFIXES, PLOT_SUFFIXES, free_name, require_destination
from ..pl._canvas import save_figure
from .arguments import PLOT_DPI

_KEY = """Purity is the share of a cell's 10 nearest on the map that have its type. Held-out recall is the share of them
that are its 10 nearest in the data too, when the map has seen one half of the counts and is judged by the other."""


def run_demo(arguments: Namespace) -> None:
    from matplotlib.figure import Figure

    picture = arguments.plot or _demo_path(Path(), ".png", overwrite=arguments.overwrite)
    page = arguments.report or _demo_path(picture.parent, ".html", overwrite=arguments.overwrite)
    require_destination(picture, PLOT_SUFFIXES, [], overwrite=arguments.overwrite)
    require_destination(page, PAGE_SUFFIXES, [], overwrite=arguments.overwrite)

    sc = _scanpy.load()
    adata = sc.datasets.pbmc68k_reduced()
    data = adata.obsm["X_pca"]
    sc.tl.tsne(adata, n_pcs=data.shape[1])
    tl.gsne(adata, n_pcs=data.shape[1], **arguments.options)

    first, second = _halves(adata)
    sc.tl.tsne(first)
    tl.gsne(first, **arguments.options)

    print(f"{adata.n_obs} PBMCs, {data.shape[1]} PCs\n{'':6}  purity  held-out recall  distance correlation")
    figure = Figure(figsize=(11, 4.2), layout="constrained")
    for ax, name, basis in zip(figure.subplots(1, 2), ("t-SNE", "g-SNE"), ("tsne", "gsne"), strict=True):
        purity = _purity(adata.obsm[f"X_{basis}"], adata.obs["bulk_labels"].to_numpy())
        recall = metrics.neighbor_recall(second.obsm["X_pca"], first.obsm[f"X_{basis}"])
        correlation = metrics.distance_correlation(data, adata.obsm[f"X_{basis}"])
        print(f"{name:6}  {purity:6.3f}  {recall:15.3f}  {correlation:20.3f}")
        title = f"{name}\npurity {purity:.2f}, held-out recall {recall:.2f},\ndistance correlation {correlation:.2f}"
        look: dict[str, Any] = {
            "title": title,
            "legend_loc": "right margin" if basis == "gsne" else None,
            "size": 50,
        }
        pl.gsne(adata, basis=basis, color="bulk_labels", ax=ax, show=False, **look)
        ax.set(xlabel="", ylabel="")
    print(_KEY)
    save_figure(ax, picture, PLOT_DPI)
    shared = {name: value for name, value in arguments.options.items() if name != "lam"}
    look = {"groupby": "bulk_labels", "color": ["phase", "CD3D", "CD79A", "LYZ"], "title": "700 blood cells"}
    pl.report(adata, page, bases=["gsne", "tsne"], **look, **shared)
    print(f"Saved {picture}, and a report to open in a browser: {page}")


def _halves(adata: Any) -> list[AnnData]:
    """Deal each count into one of two halves, and give each its own PCA. A cell's least value was one count."""
    sc, values = _scanpy.load(), np.expm1(adata.raw.X.toarray())
    counts = np.rint(values / np.where(values > 0, values, np.inf).min(axis=1, keepdims=True)).astype(int)
    first = np.random.default_rng(0).binomial(counts, 0.5)
    logs = (np.log1p(1e4 * half / half.sum(axis=1, keepdims=True)) for half in (first, counts - first))
    return [sc.pp.pca(AnnData(sc.pp.scale(half, max_value=10)), 50, copy=True) for half in logs]


def _purity(embedding: np.ndarray, labels: np.ndarray) -> float:
    return float((labels[KDTree(embedding).query(embedding, 11)[1][:, 1:]] == labels[:, None]).mean())


def _demo_path(folder: Path, suffix: str, *, overwrite: bool) -> Path:
    return (Path if overwrite else free_name)(folder / f"gsne_demo{suffix}")
