"""g-SNE in plain NumPy, straight from the formulas. It judges every fast path."""

import numpy as np
from scipy.optimize import brentq, minimize
from scipy.spatial.distance import cdist, pdist
from scipy.stats import spearmanr, zscore

CLIP_QUANTILE = 0.88


def squared(points):
    return cdist(points, points, "sqeuclidean")


def normalized(weights):
    weights = weights * (1 - np.eye(len(weights)))
    return weights / weights.sum()


def calibrated(squared_distances, perplexity):
    def weights(log_precision):
        row = np.exp(-np.exp(log_precision) * (squared_distances - squared_distances.min()))
        return row / row.sum()

    def excess(log_precision):
        row = weights(log_precision)
        return -(row * np.log(row + 1e-300)).sum() - np.log(perplexity)

    return weights(brentq(excess, -40, 40))


def affinities(points, perplexity, n_neighbors=None):
    distances = squared(points) + np.diag(np.full(len(points), np.inf))
    conditional = np.zeros_like(distances)
    for i, row in enumerate(distances):
        nearest = np.argsort(row)[: n_neighbors or len(points) - 1]
        conditional[i, nearest] = calibrated(row[nearest], perplexity)
    return normalized(conditional + conditional.T)


def evened(p):
    return normalized(p / np.cbrt(np.outer(p.sum(axis=1), p.sum(axis=1))))


def prepared(points, quantile=CLIP_QUANTILE):
    points = points - np.median(points, axis=0)
    radii = np.linalg.norm(points, axis=1, keepdims=True)
    limit = np.quantile(radii, quantile)
    points = points * np.where(radii > limit, limit * (1.5 - 0.5 * limit / radii) / radii, 1)
    points = points - points.mean(axis=0)
    return points * max(1, 100 / (2 * points.var(axis=0, ddof=1).sum())) ** 0.5


def denoised(p, points):
    shares = p + np.diag(p.max(axis=1))
    shares /= shares.sum(axis=1, keepdims=True)
    move = min(1, len(p) / 300)
    step = move * shares + (1 - move) * np.eye(len(p))
    return step @ points


def tension(p, embedding):
    """At λ = 5, on a map wide enough for its full strength."""
    edges = (p > 0).astype(float)
    overlap = edges @ edges / np.sqrt(np.outer(edges.sum(axis=1), edges.sum(axis=1)))
    trust = (2 * np.floor(255 * overlap + 0.5) / 255) ** 4  # it is kept in a byte
    u = squared(embedding) / pdist(embedding, "sqeuclidean").mean()
    g = u**2 / (u + 0.3)
    return 1320 * 0.008 * np.arctan((normalized(edges) * trust * g / (1 + g / 0.035)).sum() / 0.008)


def crowding(embedding, dot):
    """Pressure's value."""
    variance = dot**2 * pdist(embedding, "sqeuclidean").mean()
    return np.log(np.exp(-squared(embedding) / (2 * variance)).sum() / len(embedding))


def density(p, points, embedding):
    """At `density=1`."""
    in_data = np.log((p * squared(points)).sum(axis=1) / p.sum(axis=1))
    low, middle, high = np.quantile(in_data, [0.16, 0.5, 0.84])
    targets = zscore(np.clip((in_data - middle) / ((high - low) / 2), -4, 4))
    w = (p > 0) / (1 + squared(embedding))
    on_map = np.log(((w * squared(embedding)).sum(axis=1) + 0.01) / w.sum(axis=1))
    return 0.3 * (1 - np.mean(targets * on_map) / np.sqrt(on_map.var() + 0.1))


def anchor(old, embedding):
    """At `anchor_weight=1`. A new cell has NaN in `old`."""
    held = ~np.isnan(old[:, 0])
    a, y = ((side[held] - side[held].mean(axis=0)) / side[held].var(axis=0).sum() ** 0.5 for side in (old, embedding))

    def cost(frame):
        u = np.square(frame[0] * y + frame[1:] - a).sum(axis=1)
        return (u / (1 + u / 0.5)).sum()

    return 60 * minimize(cost, np.eye(1 + a.shape[1])[0], tol=1e-10).fun / len(old)


def divergence(p, q):
    return (p[p > 0] * np.log(p[p > 0] / q[p > 0])).sum()


def costs(p, points, embedding, floor=1.0):
    local = divergence(p, normalized(1 / (1 + squared(embedding))))
    return local, divergence(normalized(1 + squared(points)), normalized(floor + squared(embedding)))


def forces(p, points, embedding, floor=1.0):
    """The four parts of the gradient, the global ones at λ = 1."""
    embedding = embedding.astype(np.float64)
    w, v = 1 / (1 + squared(embedding)), 1 / (floor + squared(embedding))
    weights = {
        "attraction": p * w,
        "repulsion": -normalized(w) * w,
        "global attraction": normalized(1 / v) * v,
        "global repulsion": -normalized(1 + squared(points)) * v,
    }
    return {name: 4 * (m.sum(axis=1)[:, None] * embedding - m @ embedding) for name, m in weights.items()}


def slope(function, at, step=1e-5):
    """Central differences."""
    nudges = step * np.eye(at.size).reshape(-1, *at.shape)
    return np.array([function(at + nudge) - function(at - nudge) for nudge in nudges]).reshape(at.shape) / (2 * step)


def recall(points, embedding, k=10):
    ours, theirs = (np.argsort(squared(side) - np.eye(len(side)), axis=1)[:, 1 : k + 1] for side in (points, embedding))
    return np.array([len(set(a) & set(b)) / k for a, b in zip(ours, theirs, strict=True)])


def correlation(points, embedding):
    return spearmanr(pdist(points), pdist(embedding)).statistic


def relative_error(found, expected):
    return np.linalg.norm(found - expected) / np.linalg.norm(expected)
