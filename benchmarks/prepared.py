"""Each set's graph, scorer and maps by other tools. They take minutes, so they are kept between runs."""

import anndata as ad
import numpy as np
import peers
import scanpy as sc
from common import DATA, cells, kept, load
from map_scores import Scorer

HALF = " (half of its counts)"  # ends the name of a set that is mapped from one half, and scored by the other


@kept
def halves(name):
    """Deal each count into one of two halves, and give each half the standard preprocessing and its own PCA."""
    stored = ad.read_h5ad(DATA / f"{name}.h5ad")
    first = stored.X.copy()
    first.data = np.random.default_rng(0).binomial(first.data.astype(int), 0.5).astype(np.float32)
    parts = []
    for counts in (first, stored.X - first):
        half = ad.AnnData(counts)
        sc.pp.filter_genes(half, min_cells=3)
        sc.pp.normalize_total(half, target_sum=1e4)
        sc.pp.log1p(half)
        sc.pp.highly_variable_genes(half, n_top_genes=2000, subset=True)
        half.X = half.X.toarray()
        sc.pp.scale(half, max_value=10)
        parts.append(cells(sc.pp.pca(half.X, 50), stored.obs))
    return parts


@kept
def with_graph(name):
    adata = halves(name.removesuffix(HALF))[0] if name.endswith(HALF) else load(name)
    sc.pp.neighbors(adata, use_rep="X_pca")
    return adata


@kept
def scorer_of(name):
    adata = halves(name.removesuffix(HALF))[1] if name.endswith(HALF) else load(name)
    return Scorer(adata.obsm["X_pca"])


@kept
def peer_map(name, method, seed=0):
    if method == "UMAP":
        return sc.tl.umap(with_graph(name), random_state=seed, copy=True).obsm["X_umap"]
    make = {"t-SNE": peers.manifolds, "PaCMAP": peers.pacmap}[method]
    return np.asarray(make(with_graph(name).obsm["X_pca"]))
