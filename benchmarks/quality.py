"""The default map after sc.pp.neighbors, beside t-SNE: scores, pictures, and time against sc.tl.umap."""

import numpy as np
import peers
import scanpy as sc
from common import THREADS, draw_map, interleaved, load, publish, save_figure, scores
from matplotlib import pyplot as plt

import scgsne

SETS = (
    *("pbmc3k", "pbmc_facs", "kang_ifnb", "paul15", "malaria_berghei", "cell_lines"),
    *("stephenson_pbmc", "braun_ipc_cycle", "fashion70k"),
)


def embed(adata, **options):
    return scgsne.tl.gsne(adata, n_jobs=THREADS, copy=True, **options).obsm["X_gsne"]


def change_of_units(adata, ours):
    """The most that recall or CPD moves when the input is multiplied by 1e-4 or 1e4."""
    changes = []
    for factor in (1e-4, 1e4):
        scaled = adata.copy()
        scaled.obsm["X_pca"] *= factor
        scaled.obsp["distances"] *= factor
        theirs = scores(scaled.obsm["X_pca"], embed(scaled))
        changes += [abs(theirs[score] - ours[score]) for score in ("recall", "CPD")]
    return max(changes)


def against_umap(adata):
    times, _ = interleaved({"g-SNE": lambda: embed(adata), "sc.tl.umap": lambda: sc.tl.umap(adata, copy=True)}, 3)
    ours, theirs = (np.median(seconds) for seconds in times.values())
    return {"g-SNE, s": f"{ours:.1f}", "sc.tl.umap, s": f"{theirs:.1f}", "ratio": f"{ours / theirs:.2f}"}


def main():
    sc.settings.n_jobs = THREADS
    rows, speeds = [], []
    figure, axes = plt.subplots(3, 6, figsize=(21, 11), layout="constrained")
    for name, (left, right) in zip(SETS, axes.reshape(-1, 2), strict=True):
        adata = load(name)
        points = adata.obsm["X_pca"]
        sc.pp.neighbors(adata, use_rep="X_pca")
        tsne_map, gsne_map = peers.manifolds(points), embed(adata)
        tsne, gsne = scores(points, tsne_map), scores(points, gsne_map)
        rows.append(
            {
                "data": name,
                "cells": f"{adata.n_obs:,}",
                **{f"{score}, t-SNE / g-SNE": f"{tsne[score]:.3f} / {gsne[score]:.3f}" for score in tsne},
                "recall ratio": gsne["recall"] / tsne["recall"],
                "change with units": change_of_units(adata, gsne),
            }
        )
        draw_map(left, tsne_map, adata.obs["label"], f"{name}: t-SNE")
        draw_map(right, gsne_map, adata.obs["label"], "g-SNE")
        if name == SETS[0]:
            sc.tl.umap(adata)  # compiles it
        if adata.n_obs >= 18_000:
            speeds.append({"data": name, **against_umap(adata)})
    publish("quality", rows)
    publish("stored_graph", speeds)
    save_figure(figure, "quality.jpg")


if __name__ == "__main__":
    main()
