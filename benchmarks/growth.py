"""Maps that grow: half of the cells, lacking one type, are mapped first, and the rest are then added."""

import sys
from functools import partial

import anndata as ad
import numpy as np
import pandas as pd
import scanpy as sc
from common import DATA, THREADS, Simulator, cells, draw_map, interleaved, kept, load, publish, save_figure, scores
from matplotlib import pyplot as plt
from scipy.spatial import KDTree
from sklearn.decomposition import PCA

import scgsne

WITHHELD = {"pbmc3k": "B", "paul15": "Erythrocyte", "pbmc_facs": "CD56+ NK", "stephenson_pbmc": "B_cell"}
WITH_COUNTS = ("pbmc3k", "paul15")
gsne = partial(scgsne.tl.gsne, n_jobs=THREADS, copy=True)


@kept
def subset(name, rows):
    """Return these cells with a PCA of their own: from the counts where there are any, else from the stored PCs."""
    if name not in WITH_COUNTS:
        part = load(name)[rows]
        return cells(PCA(random_state=0).fit_transform(part.obsm["X_pca"]), part.obs)
    part = ad.read_h5ad(DATA / f"{name}.h5ad")[rows].copy()
    sc.pp.filter_genes(part, min_cells=3)
    sc.pp.normalize_total(part, target_sum=10_000)
    sc.pp.log1p(part)
    sc.pp.highly_variable_genes(part, n_top_genes=2000, subset=True)
    scaled = sc.pp.scale(part.X.toarray(), max_value=10)
    return cells(PCA(50, svd_solver="randomized", random_state=0).fit_transform(scaled), part.obs)


def halves(name):
    labels = load(name).obs["label"]
    is_old = ((np.random.default_rng(0).random(len(labels)) < 0.5) & (labels != WITHHELD[name])).to_numpy()
    return is_old, subset(name, is_old), subset(name, np.ones(len(labels), bool))


def drift(old, new):
    return np.linalg.norm(new - old, axis=1) / old.var(axis=0).sum() ** 0.5


def grow():
    rows = []
    figure, axes = plt.subplots(len(WITHHELD), 3, figsize=(10, 3.2 * len(WITHHELD)), layout="constrained")
    for name, panels in zip(WITHHELD, axes, strict=True):
        is_old, old, whole = halves(name)
        first, is_withheld = gsne(old), (whole.obs["label"] == WITHHELD[name]).to_numpy()
        maps = {
            label: (first.obsm["X_gsne"], gsne(whole, anchor=anchor).obsm["X_gsne"])
            for label, anchor in (("anchored", first), ("fresh", None))
        }
        labels = whole.obs["label"]
        draw_map(panels[0], first.obsm["X_gsne"], labels[is_old], f"{name}: the first half")
        for ax, (label, (before, after)) in zip(panels[1:], maps.items(), strict=True):
            median, high = np.quantile(drift(before, after[is_old]), [0.5, 0.9])
            own = is_withheld[KDTree(after).query(after[is_withheld], 11)[1][:, 1:]].mean()
            measured = {score: value for score, value in scores(whole.obsm["X_pca"], after).items() if score != "room"}
            moved = {"median drift": median, "90th percentile": high}
            rows.append({"data": name, "map": label, **moved, **measured, "new type's own neighbours": own})
            draw_map(ax, after, labels, label)
    publish("growth", rows)
    save_figure(figure, "growth.jpg")


def after_five_batches(name):
    batch, anchor, maps = np.random.default_rng(0).integers(6, size=load(name).n_obs), None, []
    for last in range(6):
        anchor = gsne(subset(name, batch <= last), anchor=anchor)
        maps.append(anchor.obsm["X_gsne"][batch[batch <= last] == 0])
    return np.median(drift(maps[0], maps[-1]))


def steady_trials(name):
    """Count the maps of 95% of the cells that are not mirrored, and are turned by under 20°."""
    n_cells, count = load(name).n_obs, 0
    whole = gsne(subset(name, np.ones(n_cells, bool))).obsm["X_gsne"]
    for trial in range(20):
        rows = np.random.default_rng(trial).random(n_cells) < 0.95
        ours, theirs = (side - side.mean(axis=0) for side in (gsne(subset(name, rows)).obsm["X_gsne"], whole[rows]))
        left, _, right = np.linalg.svd(ours.T @ theirs)
        count += np.linalg.det(turn := left @ right) > 0 and turn[0, 0] > np.cos(np.radians(20))
    return f"{count} of 20"


def steadiness():
    columns = {"median drift after five batches": after_five_batches, "facing the same way": steady_trials}
    publish("steadiness", [{"data": name, **{title: run(name) for title, run in columns.items()}} for name in WITHHELD])


def cost():
    rows = []
    for n_cells in (50_000, 250_000):
        whole = cells(Simulator().draw(n_cells)[0])
        old = gsne(whole[::2])
        anchor = pd.DataFrame(old.obsm["X_gsne"], old.obs_names)
        runs = {"fresh": partial(gsne, whole), "anchored": partial(gsne, whole, anchor=anchor)}
        times, results = interleaved(runs, 3)
        fresh, anchored = (np.median(seconds) for seconds in times.values())
        row = {"simulated cells": f"{n_cells:,}", "seconds": f"{anchored:.1f}", "over a fresh map's": anchored / fresh}
        rows.append(row | {"median drift": results["anchored"].uns["gsne"]["anchor"]["median_moved"]})
    publish("growth_cost", rows)


if __name__ == "__main__":
    sc.settings.verbosity = 0
    for part in sys.argv[1:] or ("grow", "steadiness", "cost"):
        globals()[part]()
