"""The default map after sc.pp.neighbors beside other tools' maps, and what each of its parts buys."""

import sys

import pandas as pd
import scanpy as sc
from common import TEN_SETS, THREADS, cells, draw_map, load, publish, save_figure, scores
from map_scores import density
from matplotlib import pyplot as plt
from prepared import peer_map, scorer_of, with_graph

import scgsne
from scgsne._regimes import SKETCHED_CELLS

OTHER_SETS = ("mammoth", "smallvis_mnist6k", "smallvis_fashion6k")
PEERS = ("t-SNE", "UMAP", "DREAMS")
VARIANTS = {
    "`tension=0`": {"tension": 0},
    "`tension=3`": {"tension": 3},
    "`denoise=False`": {"denoise": False},
    "`lam=2`": {"lam": 2},
    "`n_neighbors=60`": {"n_neighbors": 60},
    "`exaggeration=2`": {"exaggeration": 2},
}


def embed(name, **options):
    return scgsne.tl.gsne(with_graph(name), n_jobs=THREADS, copy=True, **options).obsm["X_gsne"]


def scores_of(maps):
    rows = {(name, method): scorer_of(name)(embedding) for name in maps for method, embedding in maps[name].items()}
    return pd.DataFrame(rows).T.rename_axis(["data", "map"])


def means(table):
    table = table.loc[list(TEN_SETS)].groupby("map", sort=False).mean()
    return table.assign(specks=table["specks"].map("{:.1f}".format)).reset_index()


def draw(maps, names, file):
    figure, axes = plt.subplots(2, len(names), figsize=(3.6 * len(names), 7.5), layout="constrained")
    for column, name in zip(axes.T, names, strict=True):
        for ax, method in zip(column, ("UMAP", "g-SNE"), strict=True):
            draw_map(ax, maps[name][method], load(name).obs["label"], f"{name}: {method}")
    save_figure(figure, file)


def compare():
    names = (*TEN_SETS, *OTHER_SETS)
    maps = {name: {"g-SNE": embed(name), **{peer: peer_map(name, peer) for peer in PEERS}} for name in names}
    table = scores_of(maps)
    publish("quality", means(table))
    ours, tsne, umap = (table.xs(method, level="map") for method in ("g-SNE", "t-SNE", "UMAP"))
    by_set = pd.DataFrame({"recall over t-SNE's": ours["recall 10"] / tsne["recall 10"]})
    for score, peer in {"CPD": tsne, "separation": umap, "wholeness": umap, "room": umap, "specks": umap}.items():
        digits = 0 if score == "specks" else 3
        by_set[score] = [f"{a:.{digits}f} ({b:.{digits}f})" for a, b in zip(ours[score], peer[score], strict=True)]
    publish("quality_by_set", by_set.reset_index())
    draw(maps, ("stephenson_pbmc", "hao_pbmc", "malaria_berghei", "celegans_embryo", "paul15"), "quality.jpg")


def vary():
    maps = {name: {label: embed(name, **options) for label, options in VARIANTS.items()} for name in TEN_SETS}
    publish("variants", means(scores_of(maps)))


def densities():
    rows = []
    for name in ("hao_pbmc", "stephenson_pbmc", "pbmc3k", "paul15"):
        maps = {"default": embed(name), "`density=1`": embed(name, density=1), "DensNE": peer_map(name, "DensNE")}
        usual, dense = (scorer_of(name)(maps[method]) for method in ("default", "`density=1`"))
        row = {method: density(load(name).obsm["X_pca"], embedding) for method, embedding in maps.items()}
        changes = {"recall kept": dense["recall 10"] / usual["recall 10"], "change of CPD": dense["CPD"] - usual["CPD"]}
        rows.append({"data": name, **row, **changes})
    publish("density", rows)


def step():
    """Recall just below the size at which a map begins on a sketch, and just above it."""
    rows = []
    for name in ("fashion70k", "bodenmiller_cytof"):
        points, row = sc.pp.sample(load(name), n=SKETCHED_CELLS + 1, rng=0, copy=True).obsm["X_pca"], {"data": name}
        for some in (points[:-2], points):
            embedding = scgsne.tl.gsne(cells(some), n_jobs=THREADS, copy=True).obsm["X_gsne"]
            row[f"{len(some):,} cells"] = scores(some, embedding, 20_000)["recall"]
        rows.append(row)
    publish("step", rows)


if __name__ == "__main__":
    sc.settings.n_jobs, sc.settings.verbosity = THREADS, 0
    for part in sys.argv[1:] or ("compare", "vary", "densities", "step"):
        globals()[part]()
