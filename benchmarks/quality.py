"""The default map after sc.pp.neighbors beside t-SNE, UMAP and LocalMAP, and what each of its parts buys."""

import sys

import pandas as pd
import scanpy as sc
from common import NINE_SETS, THREADS, draw_map, load, publish, save_figure
from matplotlib import pyplot as plt
from prepared import peer_maps, scorer_of, with_graph
from sklearn.decomposition import PCA

import scgsne

OTHER_SETS = ("mammoth", "fashion70k", "bodenmiller_cytof")
ABLATIONS = {
    "without denoising": {"denoise": False},
    "floor fitted but not raised": {"floor": "fit"},
    "floor of 1": {"floor": 1},
    "14 neighbours": {"n_neighbors": 14},
    "clipped at 0.95": {"clip_quantile": 0.95},
    "without tension": {"tension": 0},
    "all five, as in 0.1": {"denoise": False, "floor": 1, "n_neighbors": 14, "clip_quantile": 0.95, "tension": 0},
    "`exaggeration=2`": {"exaggeration": 2},
}


def embed(name, **options):
    return scgsne.tl.gsne(with_graph(name), n_jobs=THREADS, copy=True, **options).obsm["X_gsne"]


def scores_of(maps):
    rows = {(name, method): scorer_of(name)(embedding) for name in maps for method, embedding in maps[name].items()}
    return pd.DataFrame(rows).T.rename_axis(["data", "map"])


def means(scores):
    return scores.loc[list(NINE_SETS)].groupby("map", sort=False).mean().reset_index()


def draw(maps, names, file):
    figure, axes = plt.subplots(3, len(names), figsize=(3.6 * len(names), 11), layout="constrained")
    for column, name in zip(axes.T, names, strict=True):
        labels = load(name).obs["label"]
        for ax, method in zip(column, ("t-SNE", "UMAP", "g-SNE"), strict=True):
            draw_map(ax, maps[name][method], labels, f"{name}: {method}")
    save_figure(figure, file)


def compare():
    names = (*NINE_SETS, *OTHER_SETS)
    maps = {
        name: {"g-SNE": embed(name), **peer_maps(name), "two PCs": PCA(2).fit_transform(load(name).obsm["X_pca"])}
        for name in names
    }
    scores = scores_of(maps)
    publish("quality", means(scores))
    ours, tsne = (scores.xs(method, level="map") for method in ("g-SNE", "t-SNE"))
    by_set = pd.DataFrame({"recall 10 over t-SNE's": ours["recall 10"] / tsne["recall 10"]})
    for score in ("CPD", "separation", "wholeness", "fill"):
        by_set[score] = ours[score].map("{:.3f}".format) + tsne[score].map(" ({:.3f})".format)
    publish("quality_by_set", by_set.reset_index())
    draw(maps, names[:6], "quality.jpg")
    draw(maps, names[6:], "quality_large.jpg")


def ablate():
    variants = {"default": {}, **ABLATIONS}
    maps = {name: {label: embed(name, **options) for label, options in variants.items()} for name in NINE_SETS}
    publish("ablations", means(scores_of(maps)))


if __name__ == "__main__":
    sc.settings.n_jobs, sc.settings.verbosity = THREADS, 0
    for part in sys.argv[1:] or ("compare", "ablate"):
        {"compare": compare, "ablate": ablate}[part]()
