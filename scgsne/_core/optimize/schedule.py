"""The stages of a run: on all cells, or first on a sketch of them."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from .. import regimes
from ..problem import Problem
from ..runtime.workers import Workers
from ..sampling import stream
from ..settings import Settings
from ..terms.term import Stage
from .descent import Gradient, descend
from .floor import Floor, first_floor
from .sketch import Sketch

_EXAGGERATED_ITERATIONS = _SETTLING_ITERATIONS = 100
_MOMENTUM = 0.8
_MOMENTUM_AFTER_A_SKETCH = 0.9  # few iterations are left for the map to spread; at 0.95 it no longer settles
_MOMENTUM_UNDER_TENSION = 0.85  # tension slows the spreading of the map, and a narrow map keeps fewer neighbours
_LEAST_ITERATIONS = 250
_WHOLE_SHARE = 0.3  # of the iterations, which are run on all cells


def schedule(lam: float, settings: Settings, n_cells: int, n_iter: int, *, settles: bool) -> list[Stage]:
    """Return the early stage and the late one. Only a map that `settles` needs exact forces at the end."""
    n_early = min(_EXAGGERATED_ITERATIONS, settings.n_iter // 5, n_iter)
    exaggeration = max(settings.early_exaggeration, settings.exaggeration)
    early = Stage(n_early, exaggeration, _rate(settings, n_cells, exaggeration + lam), n_early, _MOMENTUM)
    n_settling = max(_SETTLING_ITERATIONS, n_iter // 5) if settles else 0
    late = _late_stage(
        lam,
        settings,
        n_cells,
        n_iter - n_early,
        n_settling,
        _MOMENTUM_UNDER_TENSION if lam and settings.tension else _MOMENTUM,
    )
    return [stage for stage in (early, late) if stage.n_iter]


def after_sketch(lam: float, settings: Settings, n_cells: int, n_iter: int, *, settles: bool) -> list[Stage]:
    stage = _late_stage(lam, settings, n_cells, n_iter, n_iter // 3 if settles else 0, _MOMENTUM_AFTER_A_SKETCH)
    return [replace(stage, follows_sketch=True)]


def _late_stage(lam: float, settings: Settings, n_cells: int, n_iter: int, n_settling: int, momentum: float) -> Stage:
    rate = _rate(settings, n_cells, settings.exaggeration + lam / 10)
    return Stage(n_iter, settings.exaggeration, rate, max(0, n_iter - n_settling), momentum)


def _rate(settings: Settings, n_cells: int, stiffness: float) -> float:
    """The stable rate falls as exaggeration or λ stiffens the forces."""
    return n_cells / (4 * stiffness) if settings.learning_rate == "auto" else settings.learning_rate


def optimize(
    problem: Problem, lam: float, settings: Settings, workers: Workers, tick: Callable[[], object]
) -> tuple[np.ndarray, Floor]:
    """Return the positions and the floor after `settings.n_iter` iterations."""
    rng = stream(settings.random_state, "descent")
    may_sketch = settings.takes_shortcuts and not problem.is_start_given

    def run(problem: Problem, n_iter: int, *, settles: bool) -> tuple[np.ndarray, Floor]:
        n_cells, floor = len(problem.start), first_floor(settings, problem.long_distances, rng)
        sketch = (
            Sketch.of(problem, settings, rng, workers)
            if may_sketch and n_cells >= regimes.SKETCHED_CELLS and n_iter >= _LEAST_ITERATIONS
            else None
        )
        if sketch is None:
            positions, stages = problem.start, schedule(lam, settings, n_cells, n_iter, settles=settles)
        else:
            n_whole = round(_WHOLE_SHARE * n_iter)
            sketched, sketched_floor = run(sketch.problem, n_iter - n_whole, settles=False)
            positions, floor = sketch.spread(sketched, rng), floor.resuming(sketched_floor)
            stages = after_sketch(lam, settings, n_cells, n_whole, settles=settles)
            del sketch
        is_light = (
            n_cells <= regimes.ONE_THREAD_CELLS and settings.n_components == 2 and not settings.uses_all_pairs(n_cells)
        )
        threads = Workers(1) if is_light else workers
        for stage in stages:
            gradient = Gradient(problem, lam, settings, stage, positions, threads)
            positions, floor = descend(gradient, positions, floor, stage, threads, tick)
            del gradient  # its copy of the affinities, before the next is made
        return positions, floor

    return run(problem, settings.n_iter, settles=True)
