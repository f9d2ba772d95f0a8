"""All stages of a run: on all cells, or first on a sketch of them."""

from collections.abc import Callable

import numpy as np

from ..inputs.problem import Problem
from ..inputs.sketch import Sketch
from ..runtime.workers import Workers
from ..sampling import stream
from ..settings import Settings
from .descent import Gradient, descend
from .floor import Floor, first_floor
from .schedule import after_sketch, schedule

_SKETCHED_CELLS = 50_000  # with fewer, a sketch saves little time and costs a few per cent of the neighbours
_LEAST_ITERATIONS = 250
_UNSHARED_CELLS = 4096  # on a mesh, an iteration over so few is quicker without waking a second thread
_WHOLE_SHARE = 0.3  # of the iterations, which are run on all cells


def optimize(
    problem: Problem, lam: float, settings: Settings, workers: Workers, tick: Callable[[], object]
) -> tuple[np.ndarray, Floor]:
    """Return the positions and the floor after `settings.n_iter` iterations."""
    rng = stream(settings.random_state, "descent")
    may_sketch = settings.takes_shortcuts and not problem.is_start_given

    def run(problem: Problem, n_iter: int, *, settles: bool) -> tuple[np.ndarray, Floor]:
        n_cells, floor = len(problem.start), first_floor(settings, problem.long_distances, rng)
        sketch = (
            Sketch.of(problem, rng, workers)
            if may_sketch and n_cells >= _SKETCHED_CELLS and n_iter >= _LEAST_ITERATIONS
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
        is_light = n_cells <= _UNSHARED_CELLS and settings.n_components == 2 and not settings.uses_all_pairs(n_cells)
        threads = Workers(1) if is_light else workers
        for stage in stages:
            gradient = Gradient(problem, lam, settings, stage, positions, threads)
            positions, floor = descend(gradient, positions, floor, stage, threads, tick)
            del gradient  # its copy of the affinities, before the next is made
        return positions, floor

    return run(problem, settings.n_iter, settles=True)
