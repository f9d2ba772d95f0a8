"""The order complex: edges enter in the order of their length, and every clique is filled in."""

import importlib
import math
from itertools import combinations
from types import ModuleType
from typing import Any

import numpy as np
from scipy import sparse
from scipy.spatial.distance import pdist, squareform
from scipy.stats import rankdata

from .._checks import as_choice, as_integer, as_points, as_table, require_cells
from .._errors import InputError
from .._fast.sampling import stream

# The most points that take about a second, by order and top dimension.
_MAX_POINTS = {"nearest": (1000, 1000, 500, 200), "farthest": (500, 500, 150, 100)}
MAX_DIM = 3
_MAX_SIMPLICES = 2 * 10**8  # at about 70 ns each
_PURPOSES = {"gudhi": "Betti curves, diagrams and the choice of λ need", "ripser": "Finding loops needs"}


def point_limit(max_dim: object, order: object, *, least_dim: int = 1) -> int:
    """Check a top dimension and an order, and return how many points they allow."""
    limits = _MAX_POINTS[as_choice("order", order, tuple(_MAX_POINTS))]
    return limits[as_integer("max_dim", max_dim, least_dim, MAX_DIM)]


def checked_distances(values: Any, name: str, metric: str, limit: int, purpose: str) -> np.ndarray:
    """Return the condensed distances of a user's points, or of their distance matrix."""
    table = as_table(values, name)
    require_cells(table.shape[0], name, 2)
    if table.shape[0] > limit:
        raise InputError(f"{name} has {table.shape[0]:,} rows; the most for {purpose} is {limit}. Pass a sample.")
    points = as_points(table, name).astype(np.float64)
    if as_choice("metric", metric, ("euclidean", "cosine", "correlation", "cityblock", "precomputed")) != "precomputed":
        distances = pdist(points, metric)
        if np.isnan(distances).any():
            raise InputError(f"The {metric} distance is undefined for some rows of {name}. Drop those without length.")
        return distances
    if points.shape[0] != points.shape[1] or not np.allclose(points, points.T, atol=1e-6 * np.abs(points).max()):
        raise InputError(f"With metric='precomputed', {name} must be a square, symmetric matrix of distances.")
    return squareform(points, checks=False)


def edge_ranks(distances: np.ndarray, order: str = "nearest") -> np.ndarray:
    """Return the matrix of how many edges are present once each has entered. Tied edges enter together."""
    keys = distances if order == "nearest" else -distances
    by_key = np.argsort(keys)
    ascending = keys[by_key]
    # Lengths that differ by rounding error are tied, or a rotation would change the answer. The tolerance is
    # relative to each length, so that one far cell or a steep transform does not tie all the short edges.
    steps = np.diff(ascending) > 1e-10 * np.abs(ascending[1:]) + 1e-14 * abs(ascending[len(keys) // 2])
    levels = np.empty(len(keys))
    levels[by_key] = np.concatenate([[0], np.cumsum(steps)])
    return squareform(rankdata(levels, method="max").astype(np.float64))


def rips_bars(filtration: np.ndarray, dimensions: range, last: float = math.inf) -> list[np.ndarray]:
    """Return the (birth, death) rows of each dimension, sorted, without bars of no length.

    No edge enters after `last`, and a hole still open then never dies.
    """
    from sklearn import config_context

    _require_few_simplices(filtration, dimensions[-1], last)
    rips = load_engine("gudhi.sklearn").RipsPersistence(
        list(dimensions), threshold=last, input_type="full distance matrix", homology_coeff_field=2, n_jobs=1
    )
    with config_context(transform_output="default"):  # a user's choice of DataFrames would reach GUDHI too
        (found,) = rips.fit_transform([filtration])
    diagrams = (np.asarray(bars, np.float64).reshape(-1, 2) for bars in found)
    lasting = (bars[bars[:, 1] > bars[:, 0]] for bars in diagrams)
    return [bars[np.lexsort(bars.T[::-1])] for bars in lasting]


def _require_few_simplices(filtration: np.ndarray, max_dim: int, last: float) -> None:
    """Refuse what would take minutes. GUDHI prunes most edges if some point is central, but few on a sphere."""
    n_points, n_corners = len(filtration), max_dim + 2
    if (possible := math.comb(n_points, n_corners)) <= _MAX_SIMPLICES:
        return
    present = np.triu(filtration <= min(last, filtration.max(axis=1).min()), 1)
    kept = load_engine("gudhi.flag_filtration.edge_collapse").reduce_graph(sparse.coo_matrix(filtration * present))
    edges = (kept + kept.T).toarray() > 0
    corners = stream(0, "simplices").integers(n_points, size=(n_corners, 10_000))
    share = np.all([edges[a, b] for a, b in combinations(corners, 2)], axis=0).mean()
    if share * possible > _MAX_SIMPLICES:
        enough = max(n for n in range(0, n_points, 10) if math.comb(n, n_corners) <= _MAX_SIMPLICES)
        raise InputError(
            f"Holes up to dimension {max_dim} among these {n_points} points would take minutes to count, because all "
            f"lie about equally far from the centre, as binary or normalised data do. Lower `max_dim`, or use at "
            f"most {enough} points."
        )


def n_edges(n_points: int) -> int:
    return n_points * (n_points - 1) // 2


def load_engine(module: str) -> ModuleType:
    package = module.partition(".")[0]
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise InputError(
            f"{_PURPOSES[package]} the package {package}, which cannot be imported ({error}). Run `pip install "
            f"{package}`; where pip has no build, as on Linux on ARM, run `conda install -c conda-forge {package}`."
        ) from error
