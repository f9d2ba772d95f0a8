"""The islands and bridges of the maps, with the evidence that their cards give."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from .._estimator import GSNE
from .._evaluation.border import surroundings
from .._evaluation.check import MapCheck
from .._evaluation.confounders import n_samples_seen, sole_sample
from .._evaluation.contacts import members
from .._evaluation.genes import Expression, telling_genes
from .._evaluation.picture import LEAST_ISLAND
from .._evaluation.support import resampled_pictures, stand_apart
from .._evaluation.survey import Survey

# Ten such maps take less time than the checks of two maps of 20,000 cells. With the default iterations, no count on
# stephenson_pbmc changed by more than two.
MAP_CELLS, MAP_ITERATIONS = 3000, 200
_MOST_TESTED = 60  # they share the new maps' cells
_LEAST_SIDE = 4  # of a bridge, on a new map


@dataclass
class Feature:
    row: Any  # of the check's table, from `itertuples`
    cells: np.ndarray
    sides: np.ndarray | None = None  # 0 or 1 for each cell of a bridge
    n_samples: int | None = None  # that it is seen in
    sole_sample: str = ""
    is_tried: bool = False
    n_maps: int = 0  # the new maps that drew enough of its cells
    n_again: int = 0  # those of them on which it appeared again
    genes: pd.DataFrame | None = None

    @property
    def is_island(self) -> bool:
        return self.sides is None


def features_of(check: MapCheck, samples: pd.Categorical | None) -> list[Feature]:
    """A stored check may know samples that were not named for the report, so its own columns on them are not read."""
    found = list(map(Feature, check.islands.itertuples(), members(check.island.codes).values()))
    for row in check.bridges.itertuples():
        found.append(Feature(row, check.bridge_cells[row.Index], check.bridge_sides[row.Index]))
    if samples is not None:
        for feature in found:
            feature.n_samples = n_samples_seen(samples, feature.cells)
            feature.sole_sample = sole_sample(samples, feature.cells)
    return found


def put_to_the_test(features: list[Feature], survey: Survey, expression: Expression | None, seed: int) -> None:
    """Fill in support and genes, for the doubtful before the real, and the large before the small."""
    features = sorted(features, key=lambda one: (one.row.verdict == "real", not one.is_island, -len(one.cells)))
    tested = []
    for feature in features[:_MOST_TESTED]:
        feature.is_tried = True
        if min(map(np.count_nonzero, sides := _two_sides(survey, feature))) >= _LEAST_SIDE:
            tested.append((feature, sides))
    if not tested:
        return

    def embed(points: np.ndarray, seed: int) -> np.ndarray:
        return GSNE(n_iter=MAP_ITERATIONS, random_state=seed, n_jobs=survey.workers.count).fit_transform(points)

    for rows, picture in resampled_pictures(survey, [sides for _, sides in tested], embed, seed, n_cells=MAP_CELLS):
        for feature, sides in tested:
            own, other = (side[rows] for side in sides)
            if min(own.sum(), other.sum()) < (LEAST_ISLAND if feature.is_island else _LEAST_SIDE):
                continue
            feature.n_maps += 1
            if feature.is_island:
                feature.n_again += stand_apart(picture.lobe, own, other)
            else:
                ends = picture.links
                feature.n_again += any((own[near] & other[far]).any() for near, far in (ends, ends[::-1]))
    if expression is not None:
        for feature, sides in tested:
            feature.genes = telling_genes(expression, *sides, seed)


def _two_sides(survey: Survey, feature: Feature) -> tuple[np.ndarray, np.ndarray]:
    """Return masks of an island and its surroundings in the data, or of the two sides of a bridge."""
    side = np.full(len(survey.points), -1, np.int8)
    side[feature.cells] = 0 if feature.sides is None else feature.sides
    return side == 0, surroundings(survey, side == 0) if feature.is_island else side == 1
