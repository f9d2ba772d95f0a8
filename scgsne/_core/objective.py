"""The forces of one stage of a run, on cells in one order."""

import numpy as np

from .floor import Floor
from .forces import Force
from .forces.attraction import Attraction
from .forces.global_attraction import GlobalAttraction
from .forces.global_repulsion import ExactGlobalRepulsion, MeshGlobalRepulsion
from .forces.repulsion import ExactRepulsion, MeshRepulsion
from .layout import Layout
from .optimizer import Stage
from .ordering import reordered, spatial_order
from .problem import Problem
from .settings import Settings
from .workers import Task, Workers

_FLOOR_INTERVAL = 5  # iterations
_EDGES_PER_NODE = 12  # a mesh node costs about this many edges, so the two forces can run side by side


class Objective:
    """All four forces as one. They see cell `order[k]` of the input as row k."""

    def __init__(
        self,
        problem: Problem,
        settings: Settings,
        floor: Floor,
        stage: Stage,
        positions: np.ndarray,
        workers: Workers,
    ) -> None:
        exact = settings.uses_all_pairs(len(positions))
        self.order = np.arange(len(positions)) if exact else spatial_order(positions)
        self.place_of = np.empty(len(positions), np.int64)
        self.place_of[self.order] = np.arange(len(positions))
        self._floor = floor
        self._age = 0

        affinities = problem.affinities if exact else reordered(problem.affinities, self.order, self.place_of, workers)
        rough_nodes = (affinities.nnz / _EDGES_PER_NODE) ** 0.5
        self._forces: list[Force] = [
            ExactRepulsion()
            if exact
            else MeshRepulsion(workers, n_rough=stage.n_rough, rough_nodes=rough_nodes),  # longest task first
            Attraction(affinities, stage.exaggeration),
        ]
        if settings.lam > 0:
            target, attraction = problem.target, GlobalAttraction(settings.lam, floor)
            if exact:
                self._forces += [attraction, ExactGlobalRepulsion(settings.lam, floor, target.weight_matrix(workers))]
            else:
                sources = target.sources.take(self.order, axis=0)
                channels = sources, target.receivers(sources)
                repulsion = MeshGlobalRepulsion(
                    settings.lam, floor, channels, workers, learning_rate=stage.learning_rate
                )
                self._forces = [repulsion, *self._forces, attraction]

    def plan(self, layout: Layout) -> list[Task]:
        if self._age % _FLOOR_INTERVAL == 0:
            self._floor.update(layout, self.place_of)
        self._age += 1
        return [task for force in self._forces for task in force.plan(layout)]

    def add_to(self, gradient: np.ndarray, rows: slice) -> None:
        for force in self._forces:
            force.add_to(gradient, rows)
