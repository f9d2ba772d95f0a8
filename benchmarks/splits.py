"""Cuts through data that have no gap, the major types of real data, and rings that are no cycle."""

import random
from itertools import combinations

import igraph
import numpy as np
import scanpy as sc
from anndata import AnnData
from sklearn.neighbors import kneighbors_graph

# Lineages, and types that every textbook parts.
MAJOR_TYPES = {
    "pbmc3k": {
        "B": ["B"],
        "CD4 T": ["Naive CD4 T", "Memory CD4 T"],
        "NK": ["NK"],
        "monocytes": ["CD14+ Mono", "FCGR3A+ Mono"],
    },
    "stephenson_pbmc": {"B": ["B_cell"], "CD4 T": ["CD4"], "NK": ["NK_16hi"], "monocytes": ["CD14", "CD16"]},
    "mixology": {line: [line] for line in ("A549", "H1975", "H2228", "H838", "HCC827")},
}


def one_type(n_cells, rng):
    """Negative binomial counts of one profile at uneven depths, after the standard preprocessing."""
    means = rng.lognormal(0, 0.4, (n_cells, 1)) * rng.lognormal(-1, 1.5, 800)
    adata = AnnData(rng.poisson(means * rng.gamma(3, 1 / 3, means.shape)).astype(np.float32))
    sc.pp.filter_genes(adata, min_cells=3)
    sc.pp.normalize_total(adata, target_sum=1e4)
    sc.pp.log1p(adata)
    sc.pp.scale(adata, max_value=10)
    return sc.pp.pca(adata.X, n_comps=50, svd_solver="randomized")


def in_noise(points, noise, rng):
    return np.pad(points, ((0, 0), (0, 30 - points.shape[1]))) + rng.normal(0, noise, (len(points), 30))


GAPLESS = {
    "a round cloud": lambda n, rng: rng.normal(size=(n, 50)),
    "a long cloud": lambda n, rng: rng.normal(size=(n, 30)) * 0.75 ** np.arange(30),
    "a line": lambda n, rng: in_noise(rng.random((n, 1)), rng.choice([0.001, 0.01, 0.05]), rng),
    "a bent line": lambda n, rng: in_noise(np.sin(rng.uniform(0, 4, (n, 1)) + np.array([0, np.pi / 2])), 0.05, rng),
    "counts of one type": one_type,
}


def leiden(points):
    graph = igraph.Graph(len(points), np.column_stack(kneighbors_graph(points, 14).nonzero())).simplify()
    random.seed(0)
    return np.array(graph.community_leiden("modularity", n_iterations=2).membership)


def cuts(points, embedding, rng):
    """Yield the two sides of cuts by hand, on the map and by Leiden. None stands for the surroundings."""
    for source, along in ((points, points[:, 0]), (embedding, embedding @ rng.normal(size=2))):
        yield along > np.median(along), along <= np.median(along)
        yield along > np.quantile(along, 0.9), None
        yield along > np.quantile(along, 0.7), along < np.quantile(along, 0.3)
        distances = np.linalg.norm(source - source[rng.integers(len(source))], axis=1)
        yield distances < np.sort(distances)[40], None
    clusters = leiden(points)
    for _ in range(3):
        first, second = rng.choice(np.flatnonzero(np.bincount(clusters) >= 10), 2, replace=False)
        yield clusters == first, clusters == second
        yield clusters == first, None


def type_splits(name, labels):
    """Each two major types, and each against its surroundings unless it is a part of a larger lineage."""
    masks = {kind: labels.isin(own).to_numpy() for kind, own in MAJOR_TYPES[name].items()}
    yield from ((f"{first} and {second}", masks[first], masks[second]) for first, second in combinations(masks, 2))
    yield from ((kind, mask, None) for kind, mask in masks.items() if kind not in ("CD4 T", "NK"))


def ring_of_clusters(spacing, doublet_share, rng):
    """Six Gaussian clusters around an empty space, with doublets between those that stand side by side."""
    corners = spacing * np.column_stack([np.cos(turns := np.arange(7) * np.pi / 3), np.sin(turns)])
    cluster = rng.integers(6, size=1500)
    shares = (rng.random((1500, 1)) < doublet_share) * rng.uniform(0.25, 0.75, (1500, 1))
    return in_noise((1 - shares) * corners[cluster] + shares * corners[cluster + 1], 1, rng)
