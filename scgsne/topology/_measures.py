"""Betti curves, persistence diagrams, and the representation topology divergence (Barannikov et al. 2022)."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from .._checks import as_number, require_same_cells
from .._errors import InputError
from ._order_complex import checked_distances, edge_ranks, load_engine, n_edges, point_limit, rips_bars

_RELATIVE_ERROR = 1e-4  # Hera's auction is approximate, and cannot be asked for none
_ROUNDING = 1e-10
MAX_RTD_POINTS = 300


@dataclass(frozen=True)
class BettiCurves:
    """The Betti numbers of an order complex, edge by edge."""

    #: The share of all edges that is present. Entry `k` is for `k` edges.
    density: np.ndarray
    #: `betti[d, k]` is the number of `d`-dimensional holes with `k` edges. Row 0 counts connected pieces.
    betti: np.ndarray
    #: `integrated[d]` is the area under `betti[d]`, over the densities covered.
    integrated: np.ndarray


def betti_curves(
    X: Any, *, max_dim: int = 3, order: str = "nearest", metric: str = "euclidean", max_density: float = 0.6
) -> BettiCurves:
    """Count the holes of each dimension as edges are added in order of length (clique topology).

    Parameters
    ----------
    X
        Points as rows, or a square matrix of distances. For `max_dim` 1, 2 and 3 there may be 1,000, 500
        and 200 points nearest-first, and 500, 150 and 100 farthest-first.
    max_dim
        The top dimension of holes: 1 for loops, 2 for voids, at most 3.
    order
        `"nearest"` adds the shortest edges first, `"farthest"` the longest.
    metric
        `"euclidean"`, `"cosine"`, `"correlation"`, `"cityblock"` or `"precomputed"`.
    max_density
        The curves end at this share of all edges.

    Examples
    --------
    >>> import scgsne
    >>> square = [[0, 0], [1, 0], [1, 1], [0, 1]]
    >>> scgsne.topology.betti_curves(square, max_density=1).betti[1].tolist()  # a loop, until the diagonals enter
    [0, 0, 0, 0, 1, 1, 0]
    """
    limit = point_limit(max_dim, order)
    max_density = as_number("max_density", max_density, 0, 1)
    ranks = edge_ranks(checked_distances(X, "X", metric, limit, f"max_dim={max_dim}, order={order!r}"), order)
    total = n_edges(len(ranks))
    return count_bars(rips_bars(ranks, range(max_dim + 1), max_density * total + 0.5), total, max_density)


def count_bars(bars_by_dimension: list[np.ndarray], total_edges: int, max_density: float = 1) -> BettiCurves:
    edges = np.arange(int(max_density * total_edges + 1e-9) + 1)
    betti = np.array(
        [
            np.searchsorted(np.sort(bars[:, 0]), edges, "right") - np.searchsorted(np.sort(bars[:, 1]), edges, "right")
            for bars in bars_by_dimension
        ]
    )
    density = edges / total_edges
    return BettiCurves(density, betti, area_under(betti, density, max_density))


def area_under(curves: np.ndarray, density: np.ndarray, max_density: float = 1) -> np.ndarray:
    """Integrate step functions along the last axis."""
    return (curves * np.diff(density, append=max_density)).sum(axis=-1)


def persistence_diagrams(
    X: Any, *, max_dim: int = 1, order: str = "nearest", metric: str = "euclidean"
) -> list[np.ndarray]:
    """The edge densities at which each hole is born and filled in.

    Parameters
    ----------
    X, max_dim, order, metric
        As in :func:`betti_curves`, with the same limits. `max_dim` may also be 0.

    Returns
    -------
    For each dimension from 0 to `max_dim`, an array of (birth, death) rows. Values are normalised ranks:
    the share of all edges present. The one connected piece that never dies is given the death 1.

    Examples
    --------
    >>> import scgsne
    >>> square = [[0, 0], [1, 0], [1, 1], [0, 1]]
    >>> scgsne.topology.persistence_diagrams(square)[1].round(2).tolist()
    [[0.67, 1.0]]
    """
    limit = point_limit(max_dim, order, least_dim=0)
    ranks = edge_ranks(checked_distances(X, "X", metric, limit, f"max_dim={max_dim}, order={order!r}"), order)
    return [np.minimum(bars / n_edges(len(ranks)), 1) for bars in rips_bars(ranks, range(max_dim + 1))]


def bottleneck_distance(first: Any, second: Any) -> float:
    """The longest move in the best matching of two diagrams, in which a bar may also go to the diagonal.

    Parameters
    ----------
    first, second
        Finite (birth, death) rows of one dimension. A move is measured in the maximum norm.

    Examples
    --------
    >>> import scgsne
    >>> scgsne.topology.bottleneck_distance([[0, 4], [1, 2]], [[0, 4.25]])
    0.5
    """
    hera = load_engine("gudhi.hera")
    return float(hera.bottleneck_distance(_as_diagram(first), _as_diagram(second), delta=0))


def wasserstein_distance(first: Any, second: Any, *, order: float = 1) -> float:
    """The cost of the best matching of two diagrams, in which a bar may also go to the diagonal.

    Parameters
    ----------
    first, second
        Finite (birth, death) rows of one dimension. A move is measured in the maximum norm.
    order
        Moves are combined in this norm. The result is within 0.01% of the least cost.

    Examples
    --------
    >>> import scgsne
    >>> round(scgsne.topology.wasserstein_distance([[0, 4], [1, 2]], [[0, 4.25]]), 2)
    0.75
    """
    hera = load_engine("gudhi.hera")
    order = as_number("order", order, 1, 10)
    a, b = _as_diagram(first), _as_diagram(second)
    if bottleneck_distance(a, b) <= _ROUNDING * np.abs(np.vstack([a, b])).max(initial=0):
        return 0.0  # a relative error of a cost of zero is never reached, and Hera would not return
    return float(hera.wasserstein_distance(a, b, order=order, internal_p=np.inf, delta=_RELATIVE_ERROR))


def _as_diagram(values: Any) -> np.ndarray:
    try:
        bars = np.asarray(values, np.float64)
    except (TypeError, ValueError):
        bars = np.zeros(1)
    if bars.size == 0:
        return np.empty((0, 2))
    if bars.ndim != 2 or bars.shape[1] != 2:
        raise InputError("A diagram is an array of (birth, death) rows. Pass one dimension, such as `diagrams[1]`.")
    if not np.isfinite(bars).all() or (bars[:, 1] < bars[:, 0]).any():
        raise InputError("A diagram has NaN, infinity or a death before a birth. Clip or drop those bars.")
    return bars[bars[:, 1] > bars[:, 0]]  # bars of no length can hang Hera


def rtd(X: Any, Y: Any, *, metric: str = "euclidean") -> float:
    """How differently two representations of the same cells join them up; 0 if all distances rank alike.

    Unlike Betti curves it pairs the cells, so it tells a map from the same map shuffled. It grows with the
    number of cells, and it improves as a map collapses: compare at one size, and beside recall.

    Parameters
    ----------
    X, Y
        The same cells as rows, at most 300; or two square matrices of distances.
    metric
        As in :func:`betti_curves`, for both.

    Examples
    --------
    >>> import scgsne
    >>> round(scgsne.topology.rtd([[0], [1], [3]], [[0], [3], [1]]), 2)
    0.33
    """
    first, second = (
        edge_ranks(checked_distances(values, name, metric, MAX_RTD_POINTS, "RTD"))
        for values, name in ((X, "X"), (Y, "Y"))
    )
    require_same_cells(first, second)
    return rtd_of_ranks(first, second)


def rtd_of_ranks(first: np.ndarray, second: np.ndarray) -> float:
    return (_cross_barcode_length(first, second) + _cross_barcode_length(second, first)) / (2 * n_edges(len(first)))


def _cross_barcode_length(a: np.ndarray, b: np.ndarray) -> float:
    upper = np.where(np.tri(len(a), k=-1, dtype=bool), np.inf, a)
    (bars,) = rips_bars(np.block([[np.minimum(a, b), upper], [upper.T, np.zeros_like(a)]]), range(1, 2))
    return float((bars[:, 1] - bars[:, 0]).sum())
