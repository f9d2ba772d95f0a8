"""The scores of a map that docs/benchmarks.md defines."""

import random

import igraph
import numpy as np
from scipy import ndimage
from scipy.spatial import KDTree
from scipy.spatial.distance import pdist
from scipy.stats import entropy, spearmanr
from sklearn.metrics import silhouette_score
from sklearn.neighbors import NearestNeighbors


def leiden_clusters(points):
    nearest = NearestNeighbors(n_neighbors=14, algorithm="brute").fit(points).kneighbors(return_distance=False)
    edges = np.column_stack([np.repeat(np.arange(len(points)), 14), nearest.ravel()])
    graph = igraph.Graph(len(points), np.unique(np.sort(edges, axis=1), axis=0))
    random.seed(0)
    return np.array(graph.community_leiden("modularity", resolution=0.5, n_iterations=2).membership)


def pixels_of(embedding):
    return ((embedding - embedding.min(axis=0)) / (0.01 * np.ptp(embedding, axis=0).max())).astype(int)


def island_sizes(pixels):
    picture = np.zeros((103, 103), bool)
    picture[*pixels.T] = True
    islands = ndimage.label(ndimage.binary_dilation(picture, np.ones((2, 2))), np.ones((3, 3)))[0]
    return np.unique(islands[*pixels.T], return_counts=True)[1]


def wholeness(embedding, clusters):
    pixels, sizes = pixels_of(embedding), np.bincount(clusters)
    large = np.flatnonzero(sizes >= 30)
    return float(np.mean([island_sizes(pixels[clusters == cluster]).max() / sizes[cluster] for cluster in large]))


def specks(embedding):
    return int((island_sizes(pixels_of(embedding)) < 5).sum())


def room(embedding):
    lower, side = embedding.min(axis=0), np.ptp(embedding, axis=0).max()
    counts = np.histogram2d(*((embedding - lower) / side).T, bins=40, range=[(0, 1), (0, 1)])[0]
    return float(np.exp(entropy(counts.ravel())) / counts.size)


def density(points, embedding):
    some = np.random.default_rng(0).permutation(len(points))[:3000]
    searches = ((NearestNeighbors(n_neighbors=31).fit(side), side[some]) for side in (points, embedding))
    return spearmanr(*(np.square(search.kneighbors(cells)[0]).sum(axis=1) for search, cells in searches)).statistic


class Scorer:
    """Finds what it needs of the data once, with scikit-learn and SciPy alone, and then scores any map of them."""

    def __init__(self, points):
        order = np.random.default_rng(0).permutation(len(points))
        self.queries, self.sample, self.paired = order[:5000], order[-2000:], order[-1000:]
        search = NearestNeighbors(n_neighbors=11, algorithm="brute").fit(points)
        self.truth = search.kneighbors(points[self.queries], return_distance=False)[:, 1:]
        self.clusters = leiden_clusters(points)
        self.distances, self.cluster_distances = pdist(points[self.paired]), self.between_clusters(points)

    def between_clusters(self, points):
        large = np.flatnonzero(np.bincount(self.clusters) >= 10)
        return pdist([points[self.clusters == cluster].mean(axis=0) for cluster in large])

    def recall(self, embedding, k):
        found = KDTree(embedding).query(embedding[self.queries], k + 1)[1][:, 1:]
        both = np.sort(np.hstack([found, self.truth[:, :k]]), axis=1)
        return float((both[:, 1:] == both[:, :-1]).sum(axis=1).mean() / k)

    def purity(self, embedding, labels):
        codes = labels.cat.codes.to_numpy()
        return float(
            (codes[KDTree(embedding).query(embedding[self.queries], 11)[1][:, 1:]] == codes[self.queries, None]).mean()
        )

    def __call__(self, embedding, labels):
        embedding = np.asarray(embedding, np.float64)
        return {
            "purity": self.purity(embedding, labels),
            "CPD": spearmanr(self.distances, pdist(embedding[self.paired])).statistic,
            "cluster CPD": spearmanr(self.cluster_distances, self.between_clusters(embedding)).statistic,
            "separation": silhouette_score(embedding[self.sample], self.clusters[self.sample]),
            "wholeness": wholeness(embedding, self.clusters),
            "room": room(embedding),
            "specks": specks(embedding),
            "recall": self.recall(embedding, 10),
        }
