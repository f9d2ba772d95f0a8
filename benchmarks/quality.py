"""The default map after sc.pp.neighbors beside other tools' maps, and what each of its parts buys."""

import sys
import warnings

import numpy as np
import pandas as pd
import scanpy as sc
from common import TEN_SETS, THREADS, Simulator, cells, draw_map, load, publish, save_figure
from map_scores import density, leiden_clusters, room, specks
from matplotlib import pyplot as plt
from prepared import HALF, peer_map, scorer_of, with_graph
from sklearn.metrics import silhouette_score

import scgsne
from scgsne._regimes import SKETCHED_CELLS

COUNT_SETS = tuple(name + HALF for name in ("pbmc3k", "paul15", "kang_donors", "mixology"))
OTHER_SETS = ("kang_donors", "mixology", "fashion70k", "smallvis_mnist6k", "mammoth")
SEEDS = {"g-SNE": 3, "UMAP": 3, "t-SNE": 1, "PaCMAP": 1}
VARIANTS = {
    "`pressure=0`": {"pressure": 0},
    "`pressure=2`": {"pressure": 2},
    "`n_neighbors=45`": {"n_neighbors": 45},
    "`exaggeration=2`": {"exaggeration": 2},
    "`exaggeration=1, pressure=0`": {"exaggeration": 1, "pressure": 0},
    "`tension=0`": {"tension": 0},
    "`tension=3`": {"tension": 3},
    "`denoise=False`": {"denoise": False},
    "`lam=2`": {"lam": 2},
}


def embed(name, **options):
    return scgsne.tl.gsne(with_graph(name), n_jobs=THREADS, copy=True, **options).obsm["X_gsne"]


def map_by(method, name, seed=0):
    return embed(name, random_state=seed) if method == "g-SNE" else peer_map(name, method, seed)


def n_false(name, embedding):
    """Count the islands and bridges that `check_map` calls false."""
    adata = with_graph(name)
    adata.obsm["X_map"] = embedding
    scgsne.tl.check_map(adata, "map", n_jobs=THREADS)
    return sum((adata.uns["map_check"][table]["verdict"] == "false").sum() for table in ("islands", "bridges"))


def scores_of(name, embedding):
    return scorer_of(name)(embedding, with_graph(name).obs["label"])


def compare():
    rows, by_set = [], {}
    for method, n_seeds in SEEDS.items():
        maps = {(name, seed): map_by(method, name, seed) for name in TEN_SETS for seed in range(n_seeds)}
        table = pd.DataFrame({key: scores_of(key[0], y) | {"false": n_false(key[0], y)} for key, y in maps.items()}).T
        held_out = [scorer_of(n).recall(map_by(method, n, seed), 10) for n in COUNT_SETS for seed in range(n_seeds)]
        by_set[method], means = table.groupby(level=0, sort=False).mean(), table.mean()
        counts = {"specks": f"{means['specks']:.1f}", "false": f"{len(TEN_SETS) * means['false']:.1f}"}
        rows.append({"map": method, "purity": means["purity"], "held-out recall": np.mean(held_out), **means} | counts)
    publish("quality", rows)
    ours, umap = (
        pd.concat([by_set[method], pd.DataFrame({n: scores_of(n, map_by(method, n)) for n in OTHER_SETS}).T])
        for method in ("g-SNE", "UMAP")
    )
    digits = {"purity": 3, "CPD": 2, "separation": 3, "wholeness": 3, "room": 3, "specks": 0}
    table = {s: [f"{a:.{n}f} ({b:.{n}f})" for a, b in zip(ours[s], umap[s], strict=True)] for s, n in digits.items()}
    publish("quality_by_set", {"data": ours.index, **table})


def draw():
    figure, axes = plt.subplots(4, 5, figsize=(17, 13.5), layout="constrained")
    for name, panels in zip(TEN_SETS, [*axes[:2].T, *axes[2:].T], strict=True):
        for ax, method in zip(panels, ("UMAP", "g-SNE"), strict=True):
            draw_map(ax, map_by(method, name), load(name).obs["label"], f"{name}: {method}")
    save_figure(figure, "quality.jpg")


def vary():
    rows = []
    for label, options in VARIANTS.items():
        means = pd.DataFrame([scores_of(name, embed(name, **options)) for name in TEN_SETS]).mean()
        rows.append({"map": label, **means, "specks": f"{means['specks']:.1f}"})
    publish("variants", rows)


def densities():
    rows = []
    for name in ("hao_pbmc", "stephenson_pbmc", "pbmc3k", "paul15"):
        maps = {"default": embed(name), "`density=1`": embed(name, density=1)}
        usual, dense = (scores_of(name, embedding) for embedding in maps.values())
        row = {method: density(load(name).obsm["X_pca"], embedding) for method, embedding in maps.items()}
        rows.append({"data": name, **row, "change of purity": dense["purity"] - usual["purity"]})
    publish("density", rows)


def sizes():
    """Either side of the size at which a map begins on a sketch, and far past it. The groups are the same in each."""
    rows = []
    for name in ("bodenmiller_cytof", "smooth", "near-copies"):
        is_real = name == "bodenmiller_cytof"
        points = load(name).obsm["X_pca"] if is_real else Simulator().draw(10**6, is_smooth=name == "smooth")[0]
        points = np.random.default_rng(0).permutation(points)
        groups = leiden_clusters(points[:5000])
        for n_cells in (SKETCHED_CELLS - 1, SKETCHED_CELLS, len(points)):
            adata = scgsne.tl.gsne(cells(points[:n_cells]), n_jobs=THREADS, copy=True)
            embedding = adata.obsm["X_gsne"]
            row = {"data": name, "cells": f"{n_cells:,}"}
            separation = float(silhouette_score(embedding[:5000], groups))
            rows.append(row | {"separation": separation, "room": room(embedding), "specks": specks(embedding)})
    publish("sizes", rows)


if __name__ == "__main__":
    sc.settings.n_jobs, sc.settings.verbosity = THREADS, 0
    warnings.simplefilter("ignore", FutureWarning)
    for part in sys.argv[1:] or ("compare", "draw", "vary", "densities", "sizes"):
        globals()[part]()
