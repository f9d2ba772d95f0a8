"""Easing the global term on a cramped map that has correlation to spare.

At its full weight the term presses the large compartments of an atlas into knots. But it is not eased where the page is
well used, or where distances are ranked only loosely, as in noisy data whose clusters are simply far apart.
"""

import numpy as np
from scipy.stats import entropy

from ..._fast.distances import squared_pair_distances
from ..problem import Problem

_AMPLE_ROOM = 0.24
_LOOSE_CORRELATION = 0.73
_LEAST_EASE = 0.2
_MOST_SQUARES = 40  # along a side of the page


def ease_for(positions: np.ndarray, problem: Problem) -> float:
    """Return the factor for the global term's weight in the last stage."""
    first, second, in_data = problem.sampled_pairs
    sides = in_data, squared_pair_distances(positions, first, second)
    gaps = np.subtract(*(np.argsort(np.argsort(side)) for side in sides)) / len(first)
    shortfall = 6 * np.square(gaps).mean()  # one less Spearman's correlation
    needs = (
        (_room(positions[first, :2], len(positions)) / _AMPLE_ROOM) ** 3,
        (shortfall / (1 - _LOOSE_CORRELATION)) ** 2,
    )
    return float(np.clip(max(needs), _LEAST_EASE, 1))


def _room(sample: np.ndarray, n_cells: int) -> float:
    """Return the share of a square page that the cells effectively use. Few cells could not fill many squares."""
    side = min(_MOST_SQUARES, 1 + int(n_cells**0.5 / 2))
    places = (sample - sample.min(axis=0)) * ((side - 1e-3) / (np.ptp(sample, axis=0).max() or 1))
    return float(np.exp(entropy(np.bincount(places.astype(int) @ (side, 1))))) / side**2
