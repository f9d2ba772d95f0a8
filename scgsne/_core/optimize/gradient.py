"""The forces of all terms as one, for one stage of a run."""

import numpy as np

from ..inputs.ordering import inverse, reordered, spatial_order
from ..inputs.problem import Problem
from ..runtime.workers import Workers
from ..settings import Settings
from ..terms import TERMS
from ..terms.term import Plan, Setup, State
from .schedule import Stage


class Gradient:
    """Sees cell `order[k]` of the problem as row k, and cell i as row `place_of[i]`."""

    def __init__(
        self, problem: Problem, lam: float, settings: Settings, stage: Stage, positions: np.ndarray, workers: Workers
    ) -> None:
        all_pairs = settings.uses_all_pairs(len(positions))
        self.order = np.arange(len(positions)) if all_pairs else spatial_order(positions, workers)
        self.place_of = inverse(self.order)
        affinities, overlaps = problem.affinities, problem.overlaps if lam else None
        if not all_pairs:
            affinities, overlaps = reordered(affinities, overlaps, self.order, self.place_of, workers)
        setup = Setup(
            problem=problem,
            order=self.order,
            affinities=affinities,
            overlaps=overlaps,
            tension=settings.tension,
            lam=lam,
            all_pairs=all_pairs,
            takes_shortcuts=settings.takes_shortcuts,
            exaggeration=stage.exaggeration,
            learning_rate=stage.learning_rate,
            n_rough=stage.n_rough,
            follows_sketch=stage.follows_sketch,
            workers=workers,
        )
        forces = [force for term in TERMS if (force := term.force(setup)) is not None]
        self._forces = sorted(forces, key=lambda force: not force.starts_first)

    def plan(self, state: State) -> Plan:
        plans = [force.plan(state) for force in self._forces]

        def add_to(gradient: np.ndarray, rows: slice) -> None:
            for plan in plans:
                plan.add_to(gradient, rows)

        return Plan([task for plan in plans for task in plan.tasks], add_to)
