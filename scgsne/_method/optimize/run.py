"""Carrying out a recipe, stage by stage."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from ..._fast.runtime.workers import ALONE, Workers
from ..._fast.sampling import stream
from ..anchoring import onto_anchors
from ..problem import Problem
from ..recipe import Recipe
from ..settings import Settings
from .descent import descend
from .ease import ease_for
from .floor import Floor, first_floor
from .sketch import Sketch


def run(
    recipe: Recipe, problem: Problem, settings: Settings, workers: Workers, tick: Callable[[], object]
) -> tuple[np.ndarray, Floor, Recipe]:
    """Return the positions, the floor, and the recipe as it ran: with the sketches' true sizes, and the ease."""
    rng = stream(settings.random_state, "descent")
    problems, sketches, ran = [problem], [], []
    for _ in range(recipe.stages[0].depth):
        sketches.append(Sketch.of(problems[-1], rng, workers))
        problems.append(sketches[-1].problem)
    positions, floor = problems[-1].start, first_floor(settings, problems[-1].long_distances, rng)

    for stage in recipe.stages:
        del problems[stage.depth + 1 :]
        problem = problems[stage.depth]
        stage = stage.on(len(problem.start))
        if stage.is_eased:
            places = positions[sketches[-1].stand_in] if sketches else positions
            stage = replace(stage, lam=stage.lam * ease_for(places, problem))
        if stage.depth < len(sketches):
            floor = first_floor(settings, problem.long_distances, rng).resuming(floor)
            positions = sketches.pop().spread(positions * np.float32(stage.widening), problem, rng, workers)
        if stage.anchor and problem.anchors is not None:
            positions = onto_anchors(positions, problem.anchors, problem.affinities, workers)
        if stage.n_iter:
            team = workers if stage.is_threaded else ALONE
            positions, floor = descend(
                problem.with_fewer_edges if stage.is_thinned else problem, stage, positions, floor, team, tick
            )
            if stage.start_share:
                positions += np.float32(stage.start_share) * problem.start
            ran.append(stage)
    return positions, floor, replace(recipe, stages=tuple(ran))
