"""g-SNE beside t-SNE on the PBMC data that ships inside scanpy."""

from argparse import Namespace
from itertools import chain, count
from pathlib import Path
from typing import Any

from .. import _scanpy, metrics, pl, tl
from .._destinations import PAGE_SUFFIXES, PLOT_SUFFIXES, require_destination
from ..pl._canvas import save_figure
from .arguments import PLOT_DPI


def run_demo(arguments: Namespace) -> None:
    from matplotlib.figure import Figure

    picture = arguments.plot or _free_name(Path(), ".png", overwrite=arguments.overwrite)
    page = arguments.report or _free_name(picture.parent, ".html", overwrite=arguments.overwrite)
    require_destination(picture, PLOT_SUFFIXES, [], overwrite=arguments.overwrite)
    require_destination(page, PAGE_SUFFIXES, [], overwrite=arguments.overwrite)

    sc = _scanpy.load()
    adata = sc.datasets.pbmc68k_reduced()
    data = adata.obsm["X_pca"]
    sc.tl.tsne(adata, n_pcs=data.shape[1])
    tl.gsne(adata, n_pcs=data.shape[1], **arguments.options)

    print(f"{adata.n_obs} PBMCs, {data.shape[1]} PCs\n{'':6}  neighbour recall  distance correlation")
    figure = Figure(figsize=(11, 4.2), layout="constrained")
    for ax, name, basis in zip(figure.subplots(1, 2), ("t-SNE", "g-SNE"), ("tsne", "gsne"), strict=True):
        recall = metrics.neighbor_recall(data, adata.obsm[f"X_{basis}"])
        correlation = metrics.distance_correlation(data, adata.obsm[f"X_{basis}"])
        print(f"{name:6}  {recall:16.3f}  {correlation:20.3f}")
        title = f"{name}\nrecall {recall:.2f}, distance correlation {correlation:.2f}"
        look: dict[str, Any] = {
            "title": title,
            "legend_loc": "right margin" if basis == "gsne" else None,
            "size": 50,
        }
        pl.gsne(adata, basis=basis, color="bulk_labels", ax=ax, show=False, **look)
        ax.set(xlabel="", ylabel="")
    save_figure(ax, picture, PLOT_DPI)
    shared = {name: value for name, value in arguments.options.items() if name != "lam"}
    look = {"groupby": "bulk_labels", "color": ["phase", "CD3D", "CD79A", "LYZ"], "title": "700 blood cells"}
    pl.report(adata, page, bases=["gsne", "tsne"], **look, **shared)
    print(f"Saved {picture}, and a report to open in a browser: {page}")


def _free_name(folder: Path, suffix: str, *, overwrite: bool) -> Path:
    paths = (folder / f"gsne_demo{ending}{suffix}" for ending in chain([""], map("_{}".format, count(2))))
    return next(path for path in paths if overwrite or not path.exists())
