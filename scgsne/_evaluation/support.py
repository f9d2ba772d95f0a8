"""Whether cells stand apart again on new maps of resampled cells. Sets of cells are masks."""

from collections.abc import Callable, Iterator, Sequence

import numpy as np

from .._fast.sampling import stream
from .border import followed
from .picture import Picture
from .survey import Survey

N_MAPS, MOST_CELLS, RESAMPLED_SHARE = 10, 5000, 0.8
_ENOUGH_CELLS = 150  # of each side, on a map
_LEAST_ZONE = 4  # times the cells of the smaller side
_OWN_PARTS = 0.8

Embed = Callable[[np.ndarray, int], np.ndarray]  # from cells and a seed to a map
Feature = tuple[np.ndarray, np.ndarray]  # some cells, and those that they are set against


def support_of(survey: Survey, cells: np.ndarray, versus: np.ndarray, embed: Embed, seed: int) -> int:
    """Count the maps on which a gap or a neck parts the two sides."""
    maps = resampled_pictures(survey, [(cells, versus)], embed, seed)
    return sum(stand_apart(picture.lobe, cells[rows], versus[rows]) for rows, picture in maps)


def resampled_pictures(
    survey: Survey,
    features: Sequence[Feature],
    embed: Embed,
    seed: int,
    n_maps: int = N_MAPS,
    n_cells: int = MOST_CELLS,
) -> Iterator[tuple[np.ndarray, Picture]]:
    """Yield the rows and the picture of each new map. Together the features decide which cells are kept most often."""
    chances = _chances(survey, features, n_cells)
    for number in range(n_maps):
        rng = stream(seed, f"support {number}")
        rows = np.flatnonzero(rng.random(len(chances)) < chances)
        yield rows, Picture.of(Survey(embed(survey.points[rows], int(rng.integers(2**31))), survey.workers))


def stand_apart(parts: np.ndarray, cells: np.ndarray, versus: np.ndarray) -> bool:
    """Whether most cells of each side lie in parts of a map in which that side leads."""
    own, other = (np.bincount(parts, side) / max(side.sum(), 1) for side in (cells, versus))
    return bool(min(own[own > other].sum(), other[other > own].sum()) >= _OWN_PARTS)


def _chances(survey: Survey, features: Sequence[Feature], n_cells: int) -> np.ndarray:
    """A small feature is kept more often, and so are the cells around it, or it would become a peak of density."""
    total = len(survey.points)
    if RESAMPLED_SHARE * total <= n_cells:
        return np.full(total, RESAMPLED_SHARE)
    chances = np.full(total, n_cells / total / 2)
    for feature in features:
        fewer, more = sorted(feature, key=np.count_nonzero)
        chance, other_chance = (min(_ENOUGH_CELLS / max(side.sum(), 1), RESAMPLED_SHARE) for side in (fewer, more))
        size = int(max(n_cells / 2 / chance / len(features), _LEAST_ZONE * fewer.sum()))
        zone = followed(survey, np.flatnonzero(fewer), np.ones(total, bool), size, 0)[:size]
        chances[zone], chances[more] = chances[zone].clip(chance), chances[more].clip(other_chance)
    return (chances * n_cells / chances.sum()).clip(max=RESAMPLED_SHARE)
