"""Faults planted in a sound map, and flat data whose own plane is a true map. Nothing here uses scgsne."""

from itertools import product

import numpy as np
from scipy.spatial import KDTree
from scipy.stats import ortho_group
from sklearn.cluster import KMeans
from sklearn.neighbors import NearestNeighbors

ISLAND_CELLS, BRIDGE_CELLS = (25, 60, 300), (25, 60, 200)


class Planter:
    """Each fault is a new map, with the cells that were moved."""

    def __init__(self, points, seed=0):
        self.rng = np.random.default_rng(seed)
        self.clusters = KMeans(12, n_init=1, random_state=seed).fit_predict(points)
        self.sizes = np.bincount(self.clusters)
        nearest = NearestNeighbors(n_neighbors=14, algorithm="brute").fit(points).kneighbors(return_distance=False)
        edges = np.zeros((12, 12))
        np.add.at(edges, (self.clusters[:, None], self.clusters[nearest]), 1)
        self.are_apart = edges + edges.T <= 0.001 * 14 * np.minimum.outer(self.sizes, self.sizes)

    def islands(self, sound):
        """Cells from within a cluster, from its rim or from all over it, put in an empty place."""
        for size, kind in product(ISLAND_CELLS, ("within", "rim", "all over")):
            if not len(large := np.flatnonzero(self.sizes >= 3 * size)):
                continue
            cells = np.flatnonzero(self.clusters == self.rng.choice(large))
            offsets = np.linalg.norm(sound[cells] - np.median(sound[cells], axis=0), axis=1)
            hub = cells[np.argsort(offsets)[int(len(cells) * (0.8 if kind == "rim" else 0.1))]]
            cut = (
                self.rng.choice(cells, size, replace=False)
                if kind == "all over"
                else nearest_to(sound, cells, sound[hub], size)
            )
            width, embedding = np.ptp(sound, axis=0).max(), sound.copy()
            blob = self.rng.normal(0, 0.15 * width * (size / len(sound)) ** 0.5, (size, 2)).clip(
                -0.03 * width, 0.03 * width
            )
            places = self.rng.uniform(sound.min(axis=0) - 0.15 * width, sound.max(axis=0) + 0.15 * width, (500, 2))
            embedding[cut] = blob + places[np.argmax(KDTree(sound).query(places)[0] > 0.12 * width)]
            yield f"{kind}, {size}", embedding, cut

    def bridges(self, sound):
        """A string across empty space between two clusters that the data do not join, from both or from one."""
        width, tree, spans = np.ptp(sound, axis=0).max(), KDTree(sound), []
        for pair in np.argwhere(self.are_apart):
            sides = [np.flatnonzero(self.clusters == cluster) for cluster in pair]
            centres = [np.median(sound[side], axis=0) for side in sides]
            ends = [
                sound[nearest_to(sound, side, aim, len(side) // 10 + 1)[-1]]
                for side, aim in zip(sides, centres[::-1], strict=True)
            ]
            distances, nearest = tree.query(np.linspace(*ends, 50))
            is_empty = distances > 0.02 * width
            if is_empty.mean() > 0.4 and (is_empty | np.isin(self.clusters[nearest], pair)).mean() > 0.9:
                spans.append((sides, ends))
        for size, share in product(BRIDGE_CELLS, (0.5, 1)):
            counts = int(share * size), size - int(share * size)
            fitting = [
                span for span in spans if all(len(s) >= max(2 * n, 50) for s, n in zip(span[0], counts, strict=True))
            ]
            if fitting:
                sides, ends = fitting[self.rng.integers(len(fitting))]
                string = np.concatenate([nearest_to(sound, *each) for each in zip(sides, ends, counts, strict=True)])
                embedding = sound.copy()
                embedding[string] = np.linspace(*ends, size) + self.rng.normal(0, 0.005 * width, (size, 2))
                yield f"{'both sides' if share < 1 else 'one side'}, {size}", embedding, string

    def seams(self, sound):
        """A cluster moved until it lies against, or upon, one that the data do not join to it."""
        pairs = np.argwhere(self.are_apart & (np.minimum.outer(self.sizes, self.sizes) >= 50))
        for kind, depth in (("against", 0.1), ("upon", 0.5)) if len(pairs) else ():
            moved, host = (np.flatnonzero(self.clusters == cluster) for cluster in self.rng.choice(pairs))
            outward = np.median(sound[host], axis=0) - sound.mean(axis=0)
            embedding = sound.copy()
            embedding[moved] += rim(sound[host], outward, depth) - rim(sound[moved], -outward, depth)
            yield kind, embedding, moved


def nearest_to(embedding, cells, place, count):
    return cells[np.argsort(np.linalg.norm(embedding[cells] - place, axis=1))[:count]]


def rim(points, direction, depth):
    """The middle of the cells that lie farthest this way."""
    along = points @ direction
    return np.median(points[along >= np.quantile(along, 1 - 2 * depth)], axis=0)


def lifted(flat, rng, noise=0.002):
    """Return the plane turned into 50 dimensions, with noise of this share of its width in each."""
    turned = flat @ ortho_group.rvs(50, random_state=rng)[: flat.shape[1]]
    return (turned + rng.normal(0, noise * np.ptp(flat, axis=0).max(), turned.shape)).astype(np.float32)
