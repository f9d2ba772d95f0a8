"""Whether cells thin out between two sets, along the axis that parts them.

Any cut through one cloud leaves its density along a line with a single peak. But an axis that is fitted to some cells
parts those very cells, so each cell is placed by an axis that was fitted to others.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.ndimage import gaussian_filter1d
from scipy.stats import iqr

from .._fast.runtime.workers import serial_blas
from .._fast.sampling import sample_cells, stream

_FOLDS = 5
_MOST_FITTED, _MOST_COLUMNS = 1500, 100
_OWN_SIDE = 0.8  # of each set must lie on its own side of a valley
# The density in the valley over that at the lower peak. Two equal Gaussians 3 SD apart have 0.64, and 4 SD apart 0.27.
_LEVEL, _DEEP = 0.7, 0.6
# A valley must lie so many standard errors under this share of the peak. The cut may have sought out a chance dip.
_CERTAINTY, _NULL_FLOOR = 3.0, 0.8
_STEPS_PER_BANDWIDTH, _MOST_STEPS = 4, 4000


@dataclass(frozen=True)
class Valley:
    cells: np.ndarray  # those of the first set, and then of the second
    places: np.ndarray  # of those cells along the axis, on which the first set lies low
    floor: float  # the least density between the sets, over that at the lower peak
    verdict: str  # "distinct", "continuous" or "unclear"

    @classmethod
    def between(cls, points: np.ndarray, first: np.ndarray, second: np.ndarray, seed: int) -> Self:
        """`first` and `second` are rows. Where the two meet, they must leave no cell out."""
        cells = np.append(first, second)
        if min(len(first), len(second)) < _FOLDS:
            return cls(cells, (np.arange(len(cells)) >= len(first)).astype(float), np.nan, "unclear")
        places = held_out_places(points, first, second, seed)
        floor, certainty = _deepest(places[: len(first)], places[len(first) :])
        is_deep = floor <= _DEEP and certainty >= _CERTAINTY
        return cls(cells, places, floor, "distinct" if is_deep else "continuous" if floor >= _LEVEL else "unclear")


def held_out_places(points: np.ndarray, first: np.ndarray, second: np.ndarray, seed: int) -> np.ndarray:
    """Place both sets on Fisher's discriminant axis, scaled so that their fitted means lie at 0 and 1."""
    from sklearn.covariance import ledoit_wolf
    from sklearn.utils.extmath import randomized_svd

    rng, values = stream(seed, "held-out axis"), points[np.append(first, second)].astype(np.float64)
    values -= values.mean(axis=0)
    values /= np.abs(values).max() or 1
    sides = np.split(np.arange(len(values)), [len(first)])
    folds = np.concatenate([rng.permutation(len(side)) % _FOLDS for side in sides])
    fitted = [side[sample_cells(len(side), _MOST_FITTED, rng)] for side in sides]
    places = np.zeros(len(values))
    with serial_blas():
        if values.shape[1] > _MOST_COLUMNS:
            values = values @ randomized_svd(values[np.concatenate(fitted)], _MOST_COLUMNS, random_state=0)[2].T
        for fold in range(_FOLDS):
            low, high = (values[rows[folds[rows] != fold]] for rows in fitted)
            origin, step = low.mean(axis=0), high.mean(axis=0) - low.mean(axis=0)
            spread = ledoit_wolf(np.vstack([low - origin, high - origin - step]), assume_centered=True)[0]
            axis = np.linalg.solve(spread + 1e-12 * np.eye(len(step)), step)
            places[folds == fold] = (values[folds == fold] - origin) @ axis / (step @ axis or 1)
    return places


def _deepest(low: np.ndarray, high: np.ndarray) -> tuple[float, float]:
    """Return the floor of the deepest valley that parts the two, and how sure it is, in standard errors."""
    start, end = np.quantile(low, _OWN_SIDE), np.quantile(high, 1 - _OWN_SIDE)
    if not start < end:
        return 1.0, 0.0
    fewer, both = min(low, high, key=len), np.append(low, high)
    span = np.quantile(low, 0.01), np.quantile(high, 0.99)
    bandwidth = iqr(fewer, scale="normal") * max(1.2 * len(fewer) ** -0.2, 0.25)
    step = max(bandwidth / _STEPS_PER_BANDWIDTH, (span[1] - span[0]) / _MOST_STEPS)
    counts, edges = np.histogram(both, np.arange(span[0] - step, span[1] + 2 * step, step))
    is_between = (edges[1:] >= start) & (edges[:-1] <= end)
    floors, certainties = [], []
    for sigma in _STEPS_PER_BANDWIDTH * np.array([1, 2, 4]):  # a wide valley is surest under a wide kernel
        # So scaled, a density varies as a Poisson count does, whose root has a standard error of a half.
        density = gaussian_filter1d(counts * 2 * np.sqrt(np.pi) * sigma, sigma, mode="constant")
        peak = np.minimum(np.maximum.accumulate(density), np.maximum.accumulate(density[::-1])[::-1])
        density, peak = density[is_between], peak[is_between]
        floors.append((density / peak).min())
        certainties.append(np.sqrt(2) * (np.sqrt(_NULL_FLOOR * peak) - np.sqrt(density)).max())
    return float(floors[0]), float(max(certainties))
