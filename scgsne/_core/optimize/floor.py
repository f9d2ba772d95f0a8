"""s², the floor of the global similarities q̂_ij ∝ s² + |y_i − y_j|²."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from ..inputs.long_distances import LongDistances
from ..layout import Layout
from ..runtime.jit import kernel
from ..sampling import random_pairs
from ..settings import Settings

_PAIRS = 20_000
_FIRST_SHARE, _LEAST_SHARE, _GREATEST_SHARE = 0.5, 1e-3, 10.0
# Above its fitted value, the floor stops the global term from prising near cells apart. At 2, clusters are less parted.
_AUTO_RAISE = 1.5


@dataclass(frozen=True)
class Floor:
    """A floor that stays as given."""

    value: float

    def following(self, layout: Layout, place_of: np.ndarray) -> Self:
        """Return the floor for a map in which cell i of the input is row `place_of[i]`."""
        return self

    def resuming(self, earlier: Self) -> Self:
        """Return the floor that goes on from one for a sketch of these cells."""
        return self


@dataclass(frozen=True)
class FittedFloor(Floor):
    """s² as a share of the map's mean squared distance, moved towards where the global cost is flat in it."""

    share: float
    raised_by: float  # the factor from the fitted value to the one that the map feels
    first: np.ndarray
    second: np.ndarray
    weights: np.ndarray

    @classmethod
    def of(cls, long_distances: LongDistances, raised_by: float, rng: np.random.Generator) -> Self:
        first, second = random_pairs(len(long_distances.charges), _PAIRS, rng)
        weights = long_distances.pair_weights(first, second)
        return cls(1.0, _FIRST_SHARE, raised_by, first, second, weights / weights.sum())

    def following(self, layout: Layout, place_of: np.ndarray) -> Self:
        floor = max(1.0, self.share * layout.mean_squared_distance)
        balance = _balance(layout.positions, place_of, (self.first, self.second), self.weights, floor)
        share = min(max(self.share * balance**2, _LEAST_SHARE), _GREATEST_SHARE)
        return replace(self, value=max(1.0, self.raised_by * share * layout.mean_squared_distance), share=share)

    def resuming(self, earlier: Self) -> Self:
        return replace(self, share=earlier.share)


def first_floor(settings: Settings, long_distances: LongDistances, rng: np.random.Generator) -> Floor:
    if isinstance(settings.floor, str):
        return FittedFloor.of(long_distances, _AUTO_RAISE if settings.floor == "auto" else 1.0, rng)
    return Floor(settings.floor)


@kernel
def _balance(
    positions: np.ndarray, place_of: np.ndarray, pairs: tuple[np.ndarray, ...], weights: np.ndarray, floor: float
) -> float:
    """Return mean(s² + d²) · Σ p̂ / (s² + d²), over the same pairs so that their sampling errors cancel."""
    total = inverse_total = 0.0
    for pair in range(len(weights)):
        i, j = np.uint32(place_of[np.uint64(pairs[0][pair])]), np.uint32(place_of[np.uint64(pairs[1][pair])])
        d0, d1 = positions[i, 0] - positions[j, 0], positions[i, 1] - positions[j, 1]
        d2 = positions[i, 2] - positions[j, 2] if positions.shape[1] == 3 else np.float32(0)
        similarity = floor + (d0 * d0 + d1 * d1 + d2 * d2)
        total += similarity
        inverse_total += weights[pair] / similarity
    return total / len(weights) * inverse_total
