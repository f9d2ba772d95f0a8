"""The loops on which resamples agree, whether a map shows them, and the loops that only a map has."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd

from .._fast.runtime.workers import serial_blas
from .._fast.sampling import sample_cells, stream
from ..topology._circular import Cycles
from ..topology._order_complex import load_engine
from .sightings import MOST_LOOPS, Resample, Sighting, consensus, is_same_loop, path_on, standing_out
from .survey import Populations, Survey
from .walks import is_made_of_clusters, is_walked

MIN_CELLS = 50
LEAST_SUPPORT = 0.5
_POPULATIONS, _LEAST_CELLS_EACH = 200, 2
_COMPARED_CELLS = 3000
# Chance leaves voids among a few cells, and denoising widens them: in Gaussian clouds, to twice the gaps around them.
_FEW_CELLS, _LEAST_DEATH_OVER_BIRTH_OF_FEW = 300, 2.1
_UNSEEN_GAP = 0.33  # a map may leave a gap of this share of the hole's width, about 30° of a circle
_LONGEST_EDGE = 0.6  # of the same width, for an edge of the data to span such a gap
_SECTORS = 48


@dataclass(frozen=True)
class Loop:
    angles: np.ndarray  # of every cell
    support: float
    sightings: list[Sighting]

    @property
    def typical(self) -> Sighting:
        """The sighting of median persistence."""
        return sorted(self.sightings, key=lambda sighting: sighting.bar[1] - sighting.bar[0])[len(self.sightings) // 2]

    @property
    def n_cells(self) -> int:
        return int(np.isfinite(self.angles).sum())

    @property
    def width(self) -> float:
        """Of the hole."""
        return float(self.typical.bar[1])

    @property
    def persistence(self) -> float:
        return float(self.typical.bar[1] - self.typical.bar[0])


class LoopSearch:
    """The loops of one representation, most persistent first. Rings of clusters are `unclear`."""

    def __init__(self, survey: Survey, n_resamples: int, seed: int, *, denoise: bool) -> None:
        self._survey, self._workers = survey, (workers := survey.workers)
        count = min(_POPULATIONS, len(survey.points) // 2 // _LEAST_CELLS_EACH)
        if denoise:
            points, halves = survey.smoothed, survey.populations(count, n_resamples, seed)
        else:
            points, halves = survey.points, Populations.of_halves(survey.points, count, n_resamples, seed, workers)
        with serial_blas():
            self._resamples = workers.map(lambda half: Resample.of(points, half), halves)
            compared = points[sample_cells(len(points), _COMPARED_CELLS, stream(seed, "loop agreement"))]
            loops = [self._merged(sightings, points) for sightings in self._agreeing(compared)]
        self.loops: list[Loop] = []
        self.unclear: list[Loop] = []
        for loop in sorted(loops, key=lambda loop: -loop.persistence):
            if _is_beyond_chance(loop) and is_walked(survey, loop.angles, loop.width):
                (self.unclear if is_made_of_clusters(survey, loop.angles, seed) else self.loops).append(loop)

    def typical_diagram(self) -> tuple[np.ndarray, np.ndarray]:
        """Return the H1 bars of one resample, and each loop's bar: in that resample, if it finds the loop."""
        diagram = self.loops[0].typical.diagram if self.loops else self._resamples[0].diagram
        marked = [next((s for s in loop.sightings if s.diagram is diagram), loop.typical).bar for loop in self.loops]
        return diagram, np.reshape(marked, (-1, 2))

    def kept_share(self, loop: Loop, drawn: Survey) -> float:
        """Return the share of resamples whose populations, placed on the map, close this loop."""
        halves = [resample.populations for resample in self._resamples]
        with serial_blas():
            found = self._workers.map(lambda half: _ring_on_map(loop.angles, half, drawn.points), halves)
        if not len(bars := np.array([bar for bar in found if bar is not None])):
            return 0.0
        width = float(np.median(bars[:, 1]))
        if not is_walked(self._survey, loop.angles, loop.width, on_map=(drawn.points, _LONGEST_EDGE * width)):
            return 0.0  # the map has a ring, but the loop is torn somewhere off it
        # Populations lie far apart on a thick or a sparse ring, but that is no gap if single cells lead across.
        has_no_gap = _is_tight(bars).all() or is_walked(drawn, loop.angles, width)
        return float(len(bars) if has_no_gap else _is_tight(bars).sum()) / len(halves)

    def is_also_in(self, loop: Loop, data: Survey) -> bool:
        """Whether the data close a loop of this map, though it may be too faint there to stand out by itself."""
        width = loop.width * data.size / self._survey.size
        return is_walked(data, loop.angles, width) and self.kept_share(loop, data) >= LEAST_SUPPORT

    def _agreeing(self, compared: np.ndarray) -> list[list[Sighting]]:
        """Group the sightings of the same loop, at most one a resample, and return the groups with enough support."""
        seen = [
            (number, sighting, sighting.angles_of(compared))
            for number, resample in enumerate(self._resamples)
            for sighting in resample.sightings
        ]
        agrees = np.eye(len(seen), dtype=bool)
        for i, j in zip(*np.triu_indices(len(seen), 1), strict=True):
            agrees[i, j] = agrees[j, i] = is_same_loop(seen[i][2], seen[j][2])
        groups = []
        while agrees.any():
            hub = agrees.sum(axis=1).argmax()
            members = np.flatnonzero(agrees[hub])
            by_resample = {seen[member][0]: seen[member][1] for member in members}
            if len(by_resample) > LEAST_SUPPORT * len(self._resamples):
                groups.append([by_resample.pop(seen[hub][0]), *by_resample.values()])
            agrees[members] = agrees[:, members] = False
        return groups

    def _merged(self, sightings: list[Sighting], points: np.ndarray) -> Loop:
        angles = consensus(self._workers.map(lambda sighting: sighting.angles_of(points), sightings))
        return Loop(angles, len(sightings) / len(self._resamples), sightings)


def _is_beyond_chance(loop: Loop) -> bool:
    birth, death = loop.typical.bar
    return loop.n_cells >= _FEW_CELLS or (loop.n_cells > 0 and death >= _LEAST_DEATH_OVER_BIRTH_OF_FEW * birth)


def _is_tight(bars: np.ndarray) -> np.ndarray:
    return bars[:, 0] <= _UNSEEN_GAP * bars[:, 1]


def _ring_on_map(angles: np.ndarray, half: Populations, embedding: np.ndarray) -> np.ndarray | None:
    """Return the bar of the ring that the loop's cells form on a map, if they form one in their own order."""
    on_loop = np.isfinite(angles[half.cells])
    if not on_loop.any():
        return None
    # Populations are few where the loop is sparse. Its sectors fill in the gaps that they would leave there.
    cells = half.cells[on_loop]
    sectors = (angles[cells] * _SECTORS / (2 * np.pi)).astype(int)
    labels = np.unique(np.append(half.labels[on_loop], -1 - sectors), return_inverse=True)[1]
    stops = Populations(np.tile(cells, 2), labels)
    # Each is placed at a cell, since the median of one that a tear cuts evenly would be a stepping stone across it.
    offsets = pd.Series(np.square(embedding[stops.cells] - stops.medians(embedding)[labels]).sum(axis=1))
    bars = (cycles := Cycles(embedding[stops.cells[offsets.groupby(labels).idxmin()]])).bars
    # Any even spread of populations has small voids, which are round but neither tight nor ahead of the rest.
    for bar in np.union1d(standing_out(bars), np.flatnonzero(_is_tight(bars[:MOST_LOOPS]))):
        # However long their way round: where a ring is pinched, half of it lies far from the widest hole.
        if is_same_loop(angles[stops.cells], cycles.angles(int(bar), np.inf)[labels]):
            return bars[bar]
    return None


@dataclass(frozen=True)
class LoopReport:
    """`scgsne.tl.find_loops` documents the tables."""

    summary: pd.DataFrame
    unclear: pd.DataFrame
    angles: dict[str, np.ndarray]
    diagram: np.ndarray
    marked_bars: np.ndarray  # each loop's bar in the diagram
    artefacts: pd.DataFrame
    artefact_paths: dict[str, np.ndarray]

    @classmethod
    def run(cls, survey: Survey, maps: Mapping[str, np.ndarray], n_resamples: int, seed: int) -> Self:
        load_engine("ripser")  # if it is missing, say so before the work
        search = LoopSearch(survey, n_resamples, seed, denoise=True)
        loops = {f"loop{number}": loop for number, loop in enumerate(search.loops, 1)}
        summary = _table(loops)
        drawn_only = []
        for basis, embedding in maps.items():
            drawn = Survey(embedding, survey.workers)
            summary[f"kept_{basis}"] = np.array([search.kept_share(loop, drawn) for loop in search.loops], float)
            on_map = LoopSearch(drawn, n_resamples, seed, denoise=False)
            drawn_only += [
                (basis, seen)
                for seen in on_map.loops
                if not any(is_same_loop(seen.angles, loop.angles) for loop in search.loops + search.unclear)
                and not on_map.is_also_in(seen, survey)
            ]
        named = {f"artefact{number}": found for number, found in enumerate(drawn_only, 1)}
        artefacts = _table({name: loop for name, (_, loop) in named.items()})
        artefacts.insert(0, "basis", pd.Categorical([basis for basis, _ in drawn_only], list(maps) or [""]))
        return cls(
            summary,
            _table({f"ring{number}": ring for number, ring in enumerate(search.unclear, 1)}),
            {name: loop.angles for name, loop in loops.items()},
            *search.typical_diagram(),
            artefacts,
            {name: path_on(maps[basis], loop.angles) for name, (basis, loop) in named.items()},
        )


def _table(loops: Mapping[str, Loop]) -> pd.DataFrame:
    columns: dict[str, Any] = {"support": float, "persistence": float, "n_cells": int}
    values = {name: np.array([getattr(loop, name) for loop in loops.values()], kind) for name, kind in columns.items()}
    return pd.DataFrame(values, pd.Index(list(loops), dtype=object))
