"""Each set's graph, scorer and maps by other tools. They take minutes, so they are kept between runs."""

import numpy as np
import peers
import scanpy as sc
from common import kept, load
from map_scores import Scorer


@kept
def with_graph(name):
    sc.pp.neighbors(adata := load(name), use_rep="X_pca")
    return adata


@kept
def scorer_of(name):
    return Scorer(load(name).obsm["X_pca"])


@kept
def peer_map(name, method):
    if method == "UMAP":
        return sc.tl.umap(with_graph(name), copy=True).obsm["X_umap"]
    make = {"t-SNE": peers.manifolds, "DREAMS": peers.dreams, "DensNE": peers.densne}[method]
    return np.asarray(make(load(name).obsm["X_pca"]))
