"""Gradient descent with momentum and a gain for each coordinate."""

import math
from collections.abc import Callable
from functools import partial

import numpy as np

from ..._errors import InputError
from ..layout import Layout, summarize
from ..ordering import inverse, spatial_order
from ..problem import Problem
from ..runtime.jit import inline, kernel
from ..runtime.workers import Workers, iteration_blocks
from ..settings import Settings
from ..terms.term import Plan, Stage, State
from .floor import Floor

_GAIN_STEP, _GAIN_DECAY, _LEAST_GAIN = np.float32(0.2), np.float32(0.8), np.float32(0.01)
MAX_STEP = np.float32(5)
_SAFE_SPEED = MAX_STEP / np.float32(3**0.5)  # along each axis, no step needs cutting below this
_RUNAWAY_SHARE = 0.9  # of cells still at the longest step when a stage ends
_FLOOR_INTERVAL = 5  # iterations


class Gradient:
    """Sees cell `order[k]` of the problem as row k, and cell i as row `place_of[i]`."""

    def __init__(
        self, problem: Problem, lam: float, settings: Settings, stage: Stage, positions: np.ndarray, workers: Workers
    ) -> None:
        all_pairs = settings.uses_all_pairs(len(positions))
        self.order = np.arange(len(positions)) if all_pairs else spatial_order(positions, workers)
        self.place_of = inverse(self.order)
        setups = problem.setups(lam, settings, workers, None if all_pairs else self.order)
        acting = {term: setup for term, setup in setups.items() if setup.weight}
        carried = tuple(kind for term in acting for kind in term.carries)
        forces = (term.force(setup, stage) for term, setup in acting.items() if not isinstance(term, carried))
        self._forces = [force for force in forces if force is not None]

    def plan(self, state: State) -> Plan:
        plans = [force.plan(state) for force in self._forces]

        def add_to(gradient: np.ndarray, rows: slice) -> None:
            for plan in plans:
                plan.add_to(gradient, rows)

        return Plan([task for plan in plans for task in plan.tasks], add_to)


def descend(
    gradient: Gradient, start: np.ndarray, floor: Floor, stage: Stage, workers: Workers, tick: Callable[[], object]
) -> tuple[np.ndarray, Floor]:
    """Return the positions and the floor after one stage."""
    layout = Layout.of(start[gradient.order])
    moved = np.empty_like(start)  # a second buffer, since other blocks still read the first
    velocity, gains = np.zeros_like(start), np.ones_like(start)
    pace = stage.learning_rate, stage.momentum
    row_blocks = iteration_blocks(len(start))

    def advance(plan: Plan, rows: slice) -> np.ndarray:
        slopes = np.zeros((rows.stop - rows.start, start.shape[1]), start.dtype)
        plan.add_to(slopes, rows)
        _step(layout.positions[rows], slopes, pace, velocity[rows], gains[rows], moved[rows])
        return summarize(moved[rows])

    for iteration in range(stage.n_iter):
        if iteration % _FLOOR_INTERVAL == 0:
            floor = floor.following(layout, gradient.place_of)
        plan = gradient.plan(State(layout, iteration, floor.value))
        workers.run(plan.tasks)
        summaries = workers.map(partial(advance, plan), row_blocks)
        layout, moved = Layout.of(moved, summaries), layout.positions
        if not math.isfinite(layout.mean_squared_distance):
            raise _diverged(stage)
        tick()
    if np.mean(np.linalg.norm(velocity, axis=1) > 0.99 * MAX_STEP) > _RUNAWAY_SHARE:
        raise _diverged(stage)
    return layout.positions[gradient.place_of], floor


def _diverged(stage: Stage) -> InputError:
    return InputError(
        f"The optimisation diverged at a learning rate of {stage.learning_rate:g}. "
        "Lower `learning_rate` or leave it at 'auto', or lower `lam` or `early_exaggeration`."
    )


@inline
def accelerate(
    gradient: np.float32, rate: np.float32, momentum: np.float32, velocity: np.float32, gain: np.float32
) -> tuple[np.float32, np.float32]:
    """Return one coordinate's next velocity and gain. The gain grows while it keeps going downhill."""
    gain = gain + _GAIN_STEP if gradient * velocity < 0 else max(gain * _GAIN_DECAY, _LEAST_GAIN)
    return momentum * velocity - rate * gain * gradient, gain


@kernel
def _step(
    cells: np.ndarray,
    gradient: np.ndarray,
    pace: tuple[float, float],
    velocity: np.ndarray,
    gains: np.ndarray,
    moved: np.ndarray,
) -> None:
    slopes, speeds, factors = gradient.ravel(), velocity.ravel(), gains.ravel()
    n_quick = np.int32(0)
    for k in range(len(slopes)):
        speeds[k], factors[k] = accelerate(slopes[k], np.float32(pace[0]), np.float32(pace[1]), speeds[k], factors[k])
        n_quick += abs(speeds[k]) > _SAFE_SPEED
    for i in range(len(cells) if n_quick else 0):
        v0, v1, v2 = velocity[i, 0], velocity[i, 1], velocity[i, 2] if cells.shape[1] == 3 else np.float32(0)
        squared = v0 * v0 + v1 * v1 + v2 * v2
        if squared > MAX_STEP * MAX_STEP:
            shrink = MAX_STEP / math.sqrt(squared) if squared < np.inf else np.nan
            for axis in range(cells.shape[1]):
                velocity[i, axis] *= shrink
    before, after = cells.ravel(), moved.ravel()
    for k in range(len(speeds)):
        after[k] = before[k] + speeds[k]
