"""s², the floor of the global similarities q̂_ij ∝ s² + |y_i − y_j|²."""

import numpy as np

from .distances import squared_pair_distances
from .layout import Layout
from .sampling import random_pairs
from .target import Target

_PAIRS = 20_000
_FIRST_SHARE, _LEAST_SHARE, _GREATEST_SHARE = 0.5, 1e-3, 10.0


class Floor:
    """A floor that stays as given."""

    def __init__(self, value: float) -> None:
        self.value = value

    def update(self, layout: Layout, place_of: np.ndarray) -> None:
        """Follow the map, in which cell i of the input is row `place_of[i]`."""


class FittedFloor(Floor):
    """s² as a share of the map's mean squared distance, moved towards where the global cost is flat in it."""

    def __init__(self, target: Target, rng: np.random.Generator) -> None:
        super().__init__(1.0)
        self._share = _FIRST_SHARE
        self._first, self._second = random_pairs(len(target.sources), _PAIRS, rng)
        weights = target.pair_weights(self._first, self._second)
        self._weights = weights / weights.sum()

    def update(self, layout: Layout, place_of: np.ndarray) -> None:
        squared = squared_pair_distances(layout.positions, place_of[self._first], place_of[self._second])
        # The mean comes from the same pairs as the sum, so that their sampling errors cancel.
        floor = max(1.0, self._share * layout.mean_squared_distance)
        balance = (floor + squared.mean()) * (self._weights / (floor + squared)).sum()
        self._share = min(max(self._share * float(balance) ** 2, _LEAST_SHARE), _GREATEST_SHARE)
        self.value = max(1.0, self._share * layout.mean_squared_distance)
