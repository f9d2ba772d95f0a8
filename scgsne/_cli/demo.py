"""g-SNE beside t-SNE on the PBMC data that ships inside scanpy."""

from argparse import Namespace
from itertools import chain, count
from pathlib import Path

from .. import _scanpy, metrics, pl, tl
from .destinations import PLOT_SUFFIXES, require_destination, write_figure


def run_demo(arguments: Namespace) -> None:
    from matplotlib.figure import Figure

    names = chain(["gsne_demo.png"], (f"gsne_demo_{number}.png" for number in count(2)))
    picture = arguments.plot or next(path for path in map(Path, names) if arguments.overwrite or not path.exists())
    require_destination(picture, PLOT_SUFFIXES, [], overwrite=arguments.overwrite)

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
        look = {"title": title, "legend_loc": "right margin" if basis == "gsne" else None, "frameon": False, "size": 50}
        pl.gsne(adata, basis=basis, color="bulk_labels", ax=ax, show=False, **look)
    write_figure(ax, picture)
    print(f"Saved {picture}")
