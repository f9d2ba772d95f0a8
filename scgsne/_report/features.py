"""The islands and bridges of each map, with the evidence that their cards give."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from .._evaluation.check import MapCheck
from .._evaluation.confounders import n_samples_seen, sole_sample
from .._evaluation.contacts import members


@dataclass
class Feature:
    row: Any  # of the check's table, from `itertuples`
    cells: np.ndarray
    is_island: bool
    n_samples: int | None = None  # that it is seen in
    sole_sample: str = ""
    support: int | None = None
    genes: list[str] = field(default_factory=list)


def features_of(check: MapCheck, samples: pd.Categorical | None) -> Iterator[Feature]:
    """A stored check may know samples that were not named for the report, so its own columns on them are not read."""
    islands = zip(check.islands.itertuples(), members(check.island.codes).values(), strict=True)
    found = [Feature(row, cells, True) for row, cells in islands]
    found += [Feature(row, check.bridge_cells[row.Index], False) for row in check.bridges.itertuples()]
    for feature in found:
        if samples is not None:
            feature.n_samples, feature.sole_sample = (
                n_samples_seen(samples, feature.cells),
                sole_sample(samples, feature.cells),
            )
        yield feature
