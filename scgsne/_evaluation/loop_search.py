"""The loops on which resamples agree, whether a map shows them, and the loops that only a map has."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd

from .._core.runtime.workers import serial_blas
from .._core.sampling import sample_cells, stream
from ..topology._circular import Cycles
from ..topology._order_complex import load_engine
from .sightings import MOST_LOOPS, Resample, Sighting, consensus, is_round, is_same_loop, path_on
from .survey import Populations, Survey

MIN_CELLS = 50
LEAST_SUPPORT = 0.5
_POPULATIONS, _LEAST_CELLS_EACH = 200, 2
_COMPARED_CELLS = 3000
# Chance leaves voids among a few cells, and denoising widens them: in Gaussian clouds, to twice the gaps around them.
_FEW_CELLS, _LEAST_DEATH_OVER_BIRTH_OF_FEW = 300, 2.1
# A map may leave a gap of this share of the hole's width, about 30° of a circle, or a somewhat wider one than the data.
_UNSEEN_GAP = 0.33
_GAP_ALLOWANCE = 1.5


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
    def persistence(self) -> float:
        return float(self.typical.bar[1] - self.typical.bar[0])


class LoopSearch:
    """The loops of one representation, most persistent first."""

    def __init__(self, survey: Survey, n_resamples: int, seed: int, *, denoise: bool) -> None:
        self._workers = workers = survey.workers
        count = min(_POPULATIONS, len(survey.points) // 2 // _LEAST_CELLS_EACH)
        if denoise:
            points, halves = survey.smoothed, survey.populations(count, n_resamples, seed)
        else:
            points, halves = survey.points, Populations.of_halves(survey.points, count, n_resamples, seed, workers)
        with serial_blas():
            self._resamples = workers.map(lambda half: Resample.of(points, half), halves)
            compared = points[sample_cells(len(points), _COMPARED_CELLS, stream(seed, "loop agreement"))]
            loops = [self._merged(sightings, points) for sightings in self._agreeing(compared)]
        self.loops = sorted((loop for loop in loops if _is_beyond_chance(loop)), key=lambda loop: -loop.persistence)

    def typical_diagram(self) -> tuple[np.ndarray, np.ndarray]:
        """Return the H1 bars of one resample, and each loop's bar: in that resample, if it finds the loop."""
        diagram = self.loops[0].typical.diagram if self.loops else self._resamples[0].diagram
        marked = [next((s for s in loop.sightings if s.diagram is diagram), loop.typical).bar for loop in self.loops]
        return diagram, np.reshape(marked, (-1, 2))

    def kept_share(self, loop: Loop, embedding: np.ndarray) -> float:
        """Return the share of resamples whose populations, placed on the map, close this loop."""
        halves = [resample.populations for resample in self._resamples]
        with serial_blas():
            return float(np.mean(self._workers.map(lambda half: _closes(loop, half, embedding), halves)))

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


def _closes(loop: Loop, half: Populations, embedding: np.ndarray) -> bool:
    on_loop = np.isfinite(loop.angles[half.cells])
    if not on_loop.any():
        return False
    populations = Populations(half.cells[on_loop], np.unique(half.labels[on_loop], return_inverse=True)[1])
    cycles = Cycles(populations.medians(embedding))
    birth, death = loop.typical.bar
    widest_gap = max(_UNSEEN_GAP, _GAP_ALLOWANCE * birth / death)
    bars = cycles.bars[:MOST_LOOPS]
    closed = np.flatnonzero(is_round(bars) & (bars[:, 0] <= widest_gap * bars[:, 1]))
    return any(
        is_same_loop(loop.angles[populations.cells], cycles.angles(int(bar))[populations.labels]) for bar in closed
    )


@dataclass(frozen=True)
class LoopReport:
    """`scgsne.tl.find_loops` documents the tables."""

    summary: pd.DataFrame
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
        for basis, embedding in maps.items():
            summary[f"kept_{basis}"] = np.array([search.kept_share(loop, embedding) for loop in search.loops], float)

        drawn_only = [
            (basis, drawn)
            for basis, embedding in maps.items()
            for drawn in LoopSearch(Survey(embedding, survey.workers), n_resamples, seed, denoise=False).loops
            if not any(is_same_loop(drawn.angles, loop.angles) for loop in search.loops)
        ]
        named = {f"artefact{number}": found for number, found in enumerate(drawn_only, 1)}
        artefacts = _table({name: loop for name, (_, loop) in named.items()})
        artefacts.insert(0, "basis", pd.Categorical([basis for basis, _ in drawn_only], list(maps) or [""]))
        return cls(
            summary,
            {name: loop.angles for name, loop in loops.items()},
            *search.typical_diagram(),
            artefacts,
            {name: path_on(maps[basis], loop.angles) for name, (basis, loop) in named.items()},
        )


def _table(loops: Mapping[str, Loop]) -> pd.DataFrame:
    columns: dict[str, Any] = {"support": float, "persistence": float, "n_cells": int}
    values = {name: np.array([getattr(loop, name) for loop in loops.values()], kind) for name, kind in columns.items()}
    return pd.DataFrame(values, pd.Index(list(loops), dtype=object))
