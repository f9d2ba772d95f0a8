"""What a run needs of the input. It does not depend on λ, so a sweep builds it once."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy import sparse

from .affinities import joint_affinities
from .neighbors import Neighbors
from .preparation import Preparation
from .settings import Settings
from .start import Start
from .target import Target
from .workers import Workers


@dataclass(frozen=True)
class Problem:
    affinities: sparse.csr_array
    target: Target
    start: np.ndarray
    n_neighbors: int
    perplexity: float

    @classmethod
    def build(
        cls, points: np.ndarray, neighbors: Neighbors, start: Start, settings: Settings, workers: Workers
    ) -> Self:
        affinities = joint_affinities(neighbors, workers)
        target = Target(points, Preparation.fit(points, settings, workers), workers)
        positions = start.place(target, settings.n_components, np.random.default_rng(settings.random_state))
        n_neighbors = min(neighbors.indices.shape[1], len(points) - 1)
        return cls(affinities, target, positions, n_neighbors, neighbors.perplexity)
