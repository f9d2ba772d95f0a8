"""The loops that stand out in one random half of the cells. Angles are in radians, and NaN for a cell off the loop."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.stats import rankdata

from .._fast.runtime.workers import blocks
from ..topology._circular import Cycles
from .survey import Populations

MOST_LOOPS = 6
# A few clusters that merely stand around an empty space die by 1.3 times their birth, in PBMCs; the cell cycle
# of neural progenitors dies at 1.5 to 2 times.
_LEAST_DEATH_OVER_BIRTH = 1.4
_LEAST_LEAD = 1.75  # over the longest bar that is left as noise
_LEAST_SHARE_OF_LONGEST = 0.1
_BLENDED_CENTRES = 4
_LEAST_OVERLAP = 0.5
_SECTORS, _LEAST_SECTORS = 8, 7
_LEAST_AGREEMENT = 0.7
_PATH_POINTS = 36


@dataclass(frozen=True)
class Sighting:
    """A loop as one resample shows it."""

    bar: np.ndarray  # birth and death
    centres: np.ndarray
    centre_angles: np.ndarray
    diagram: np.ndarray  # all bars of the resample

    def angles_of(self, points: np.ndarray) -> np.ndarray:
        """Blend the angles of each cell's nearest centres. The very nearest says whether it is on the loop."""
        return np.concatenate([self._blend(points[rows]) for rows in blocks(len(points))])

    def _blend(self, points: np.ndarray) -> np.ndarray:
        from sklearn.metrics import euclidean_distances

        origin = self.centres.mean(axis=0)
        squared = euclidean_distances(points - origin, self.centres - origin, squared=True)
        nearest = np.argpartition(squared, range(_BLENDED_CENTRES), axis=1)[:, :_BLENDED_CENTRES]
        squared = np.take_along_axis(squared, nearest, axis=1) + np.finfo(float).tiny
        arrows = np.nan_to_num(np.exp(1j * self.centre_angles))[nearest]
        blended = np.angle((arrows * (squared[:, :1] / squared)).sum(axis=1)) % (2 * np.pi)
        return np.where(arrows[:, 0] == 0, np.nan, blended)


@dataclass(frozen=True)
class Resample:
    populations: Populations
    diagram: np.ndarray
    sightings: list[Sighting]

    @classmethod
    def of(cls, points: np.ndarray, populations: Populations) -> Self:
        cycles = Cycles(centres := populations.means(points))
        found = [
            Sighting(cycles.bars[bar], centres, cycles.angles(bar), cycles.bars) for bar in standing_out(cycles.bars)
        ]
        return cls(populations, cycles.bars, found)


def standing_out(bars: np.ndarray) -> np.ndarray:
    """Return the round bars ahead of the last wide gap in length, so that two equal loops both count."""
    lengths = np.append(bars[:, 1] - bars[:, 0], 0)
    is_round = bars[:, 1] >= _LEAST_DEATH_OVER_BIRTH * bars[:, 0]  # wider than the widest gap in the chain around it
    eligible = np.flatnonzero(is_round & (lengths[:-1] >= _LEAST_SHARE_OF_LONGEST * lengths[0]))
    eligible = eligible[eligible < MOST_LOOPS]
    before_gap = eligible[lengths[eligible] >= _LEAST_LEAD * lengths[eligible + 1]]
    return eligible[eligible <= before_gap.max(initial=-1)]


def is_same_loop(first: np.ndarray, second: np.ndarray) -> bool:
    """Whether mostly the same cells lie on both, in the same order up to a turn and a reflection."""
    on_first, on_second = np.isfinite(first), np.isfinite(second)
    both = on_first & on_second
    mostly_shared = both.sum() > _LEAST_OVERLAP * (on_first | on_second).sum()
    # A map that shrinks a hole has fewer cells around it, but unlike those around a chance void they go all the way.
    nested = both.sum() > _LEAST_OVERLAP * min(on_first.sum(), on_second.sum())
    if not (mostly_shared or (nested and _go_around(first[both]) and _go_around(second[both]))):
        return False
    # As ranks, or two loops would agree merely by passing through the same dense cluster.
    a, b = (2 * np.pi * rankdata(angles[both]) / both.sum() for angles in (first, second))
    return bool(max(abs(_resultant(a - b)), abs(_resultant(a + b))) >= _LEAST_AGREEMENT)


def consensus(estimates: Sequence[np.ndarray]) -> np.ndarray:
    """Average estimates of one loop, each turned to face the first. A cell must be on half of them."""
    total, votes = np.zeros(len(estimates[0]), complex), np.zeros(len(estimates[0]), int)
    for angles in estimates:
        sense = max((1, -1), key=lambda sense: abs(_resultant(estimates[0] - sense * angles)))
        turn = np.angle(_resultant(estimates[0] - sense * angles))
        total += np.nan_to_num(np.exp(1j * (sense * angles + turn)))
        votes += np.isfinite(angles)
    return np.where(2 * votes >= len(estimates), np.angle(total) % (2 * np.pi), np.nan)


def path_on(embedding: np.ndarray, angles: np.ndarray) -> np.ndarray:
    """Return a closed line through a map, which follows the cells in the order of their angles."""
    on_loop = np.flatnonzero(np.isfinite(angles))
    sectors = (angles[on_loop] * _PATH_POINTS / (2 * np.pi)).astype(int)
    stops = [np.median(embedding[on_loop[sectors == sector]], axis=0) for sector in np.unique(sectors)]
    return np.array([*stops, stops[0]])


def _go_around(angles: np.ndarray) -> bool:
    return len(np.unique((angles * _SECTORS / (2 * np.pi)).astype(int))) >= _LEAST_SECTORS


def _resultant(angles: np.ndarray) -> complex:
    return complex(np.exp(1j * angles[np.isfinite(angles)]).mean())
