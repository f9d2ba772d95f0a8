"""Each set's graph, scorer and maps by other tools. They take minutes, so they are kept between runs."""

import scanpy as sc
from common import NINE_SETS, kept, load
from map_scores import Scorer
from peers import localmap, manifolds

PEERS = ("t-SNE", "UMAP", "LocalMAP")


@kept
def with_graph(name):
    sc.pp.neighbors(adata := load(name), use_rep="X_pca")
    return adata


@kept
def scorer_of(name):
    return Scorer(load(name).obsm["X_pca"])


@kept
def peer_maps(name):
    points = (adata := with_graph(name)).obsm["X_pca"]
    maps = {"t-SNE": manifolds(points), "UMAP": sc.tl.umap(adata, copy=True).obsm["X_umap"]}
    return maps | ({"LocalMAP": localmap(points)} if name in NINE_SETS else {})  # only their means are published
