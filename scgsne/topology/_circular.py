"""The loops among a few hundred points, and an angle around each (de Silva, Morozov & Vejdemo-Johansson 2011)."""

import numpy as np
from scipy.sparse.csgraph import dijkstra, laplacian
from scipy.spatial.distance import pdist, squareform

from ._order_complex import load_engine

_PRIME = 47  # large enough that a cocycle's small integers can be read from their remainders
_LONGEST_DETOUR = 1.5  # takes in a flat ring whose outer radius is three times its inner one


class Cycles:
    """The H1 bars of the Rips filtration, longest first, in the points' own units."""

    def __init__(self, points: np.ndarray) -> None:
        distances = squareform(pdist(points))
        self._unit = distances.max() or 1.0
        self._distances = (distances / self._unit).astype(np.float32)  # as Ripser rounds them
        found = load_engine("ripser").ripser(self._distances, distance_matrix=True, coeff=_PRIME, do_cocycles=True)
        bars = found["dgms"][1].reshape(-1, 2)
        longest_first = np.argsort(bars[:, 0] - bars[:, 1], kind="stable")
        self.bars = bars[longest_first] * self._unit
        self._cocycles = [found["cocycles"][1][bar] for bar in longest_first]

    def angles(self, bar: int, longest_detour: float = _LONGEST_DETOUR) -> np.ndarray:
        """Return each point's place around this bar's loop in radians, or NaN for a point that is off it."""
        birth, death = self.bars[bar] / self._unit
        edges = self._distances <= np.sqrt(birth * death)
        np.fill_diagonal(edges, False)
        first, second, remainders = self._cocycles[bar].T
        turns = np.zeros(edges.shape)
        turns[first, second] = (remainders + _PRIME // 2) % _PRIME - _PRIME // 2
        turns = (turns - turns.T) * edges

        on_loop = _near_the_loop(self._distances * edges, turns, longest_detour)
        angles = np.full(len(edges), np.nan)
        if on_loop.any():
            among = np.ix_(on_loop, on_loop)
            angles[on_loop] = 2 * np.pi * (_spread_evenly(edges[among], turns[among]) % 1)
        return angles


def _near_the_loop(lengths: np.ndarray, turns: np.ndarray, longest_detour: float) -> np.ndarray:
    """Mark the points from which a walk once around the hole is not much longer than the shortest such walk."""
    # In two copies of the graph, swapped at each turn, such a walk leads from a point to its twin.
    crossing, n_points = lengths * (turns % 2), len(lengths)
    staying = lengths - crossing
    walks = dijkstra(np.block([[staying, crossing], [crossing, staying]]), indices=range(n_points))
    around = walks[:, n_points:].diagonal()
    return np.isfinite(around) & (around <= longest_detour * around.min())


def _spread_evenly(edges: np.ndarray, turns: np.ndarray) -> np.ndarray:
    """Return the f that minimises Σ w_ij (f_j − f_i − turns_ij)², with w making up for uneven density."""
    degrees = np.maximum(edges.sum(axis=1), 1)
    weights = edges / np.outer(degrees, degrees)
    # The ridge fixes the constant that the cost leaves free.
    return np.linalg.solve(laplacian(weights) + 1e-10 * np.eye(len(edges)), (weights * turns).sum(axis=0))
