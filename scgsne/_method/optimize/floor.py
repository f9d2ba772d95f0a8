"""s², the floor of the global similarities q̂_ij ∝ s² + |y_i − y_j|²."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from ..._fast.distances import squared_pair_distances
from ..._fast.layout import Layout
from ..._fast.sampling import random_pairs
from ..inputs.long_distances import LongDistances
from ..settings import Settings

_PAIRS = 20_000
_FIRST_SHARE, _LEAST_SHARE, _GREATEST_SHARE = 0.5, 1e-3, 10.0
# Above its fitted value, the floor stops the global term from prising near cells apart. At 2.5, half the room is lost.
_AUTO_RAISE = 1.4


@dataclass(frozen=True)
class Floor:
    """A floor that stays as given."""

    value: float

    def renumbered(self, place_of: np.ndarray) -> Self:
        """Return the floor for a map in which cell i is row `place_of[i]`."""
        return self

    def following(self, layout: Layout) -> Self:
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
        return cls(1.0, _FIRST_SHARE, raised_by, first, second, (weights / weights.sum()).astype(np.float32))

    def renumbered(self, place_of: np.ndarray) -> Self:
        return replace(
            self, first=place_of[self.first].astype(np.uint32), second=place_of[self.second].astype(np.uint32)
        )

    def following(self, layout: Layout) -> Self:
        """Weigh mean(s² + d²) against Σ p̂ / (s² + d²), over the same pairs so that their sampling errors cancel."""
        similarities = squared_pair_distances(layout.positions, self.first, self.second)
        similarities += np.float32(max(1.0, self.share * layout.mean_squared_distance))
        balance = float(similarities.mean() * (self.weights / similarities).sum())
        share = min(max(self.share * balance**2, _LEAST_SHARE), _GREATEST_SHARE)
        return replace(self, value=max(1.0, self.raised_by * share * layout.mean_squared_distance), share=share)

    def resuming(self, earlier: Self) -> Self:
        return replace(self, share=earlier.share)


def first_floor(settings: Settings, long_distances: LongDistances, rng: np.random.Generator) -> Floor:
    if isinstance(settings.floor, str):
        return FittedFloor.of(long_distances, _AUTO_RAISE if settings.floor == "auto" else 1.0, rng)
    return Floor(settings.floor)
