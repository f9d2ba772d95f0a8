"""Each island of a map, put to the data."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd
from scipy.stats import iqr

from .border import valley_at_border
from .contacts import STRETCHED_SHARE, TOUCHING_EDGES, Contacts, edges_across, members
from .picture import LEAST_ISLAND, Picture
from .survey import Survey

_STRAY = 0.2  # a stray has under this share of its neighbours on its island, of whose cells such are under this share
_LEAST_PARTNER = 0.5  # of an island's cells: a chip that falls off an island does not make the island false
# Of the edges that it sends. Cells that were cut from a cluster receive about as many, and rare types under a tenth.
_ENGULFED = 0.2
# The edges that an island receives, over those that cross its own waist. A cut through one cloud has about 1, in any
# number of dimensions. A state at the end of a thin tail has no valley either, but far fewer edges, or else it sends
# many more than it receives.
_LOOSE, _TIGHT, _TIGHT_IF_ONE_WAY = 0.1, 0.5, 1.5
_REMOTE = 6  # standard deviations of the other side; the halves of an even line lie 2.7 apart


@dataclass(frozen=True)
class Islands:
    """Islands are numbered from the largest."""

    of_cell: np.ndarray  # −1 for a speck
    edges: np.ndarray  # of the data, that each island receives from the others
    joined_to: np.ndarray  # the island with which it shares most edges, or −1 if it is real
    verdicts: np.ndarray

    @classmethod
    def judge(cls, survey: Survey, drawn: Survey, picture: Picture, is_stretched: np.ndarray, seed: int) -> Self:
        """`is_stretched` marks the data's edges that the map draws too long."""
        sizes = np.bincount(picture.island)
        sizes = sizes[sizes >= LEAST_ISLAND]
        of_all = np.where(picture.island < len(sizes), picture.island, -1)
        of_cell = _without_strays(survey, of_all)
        edges, stretched = (Contacts.count(survey.nearest, of_cell, len(sizes), e).edges for e in (True, is_stretched))
        arriving, both_ways, stretched = edges.T.tocsr(), edges + edges.T, stretched + stretched.T
        verdicts, joined_to = np.full(len(sizes), "real", object), np.full(len(sizes), -1)
        for island, cells in members(of_cell).items():
            n_partners = int((sizes >= _LEAST_PARTNER * len(cells)).sum())
            received, shared, long = (m[[island]].toarray()[0, :n_partners] for m in (arriving, both_ways, stretched))
            if shared.sum() < TOUCHING_EDGES or long.sum() < STRETCHED_SHARE * shared.sum():
                continue
            if received.sum() < _LOOSE * (waist := _edges_across_waist(survey, drawn, cells)):
                continue
            if received.sum() >= max(_ENGULFED * survey.nearest[cells].size, waist):
                in_data = "continuous"
            else:
                partners = (of_cell >= 0) & (of_cell < n_partners) & (of_cell != island)
                valley = valley_at_border(survey, of_cell == island, partners, seed)
                is_tail = valley.verdict == "continuous" and _is_remote(valley.places, partners[valley.cells])
                in_data = "unclear" if is_tail else valley.verdict
            if in_data != "distinct":
                tight = _TIGHT if 3 * received.sum() >= shared.sum() else _TIGHT_IF_ONE_WAY
                is_false = in_data == "continuous" and received.sum() >= max(tight * waist, TOUCHING_EDGES)
                verdicts[island], joined_to[island] = "false" if is_false else "unclear", shared.argmax()
        return cls(of_all, edges.sum(axis=0), joined_to, verdicts)


def _is_remote(places: np.ndarray, is_partner: np.ndarray) -> bool:
    """Red cells trail off into the cells that they contaminate. No valley parts them, but a gap is no lie."""
    distance = np.median(places[is_partner]) - np.median(places[~is_partner])
    return bool(distance > _REMOTE * iqr(places[is_partner], scale="normal"))


def _without_strays(survey: Survey, of_cell: np.ndarray) -> np.ndarray:
    """A few cells that landed on the wrong island have all their edges elsewhere, and say nothing of the island."""
    is_alone = (of_cell[survey.nearest] == of_cell[:, None]).mean(axis=1) < _STRAY
    shares = pd.Series(is_alone).groupby(of_cell).transform("mean").to_numpy()
    return np.where(is_alone & (shares < _STRAY), -1, of_cell)


def _edges_across_waist(survey: Survey, drawn: Survey, cells: np.ndarray) -> float:
    """Halve the island across its length on the map, and count the data's edges from one half to the other."""
    points = drawn.points[cells] - drawn.points[cells].mean(axis=0, dtype=np.float64)
    along = np.einsum("ij,j->i", points, np.linalg.eigh(np.einsum("ij,ik->jk", points, points))[1][:, -1])
    first, second = np.array_split(cells[np.argsort(along, kind="stable")], 2)
    return edges_across(survey, first, second) / 2
