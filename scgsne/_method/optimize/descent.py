"""Gradient descent with momentum and a gain for each coordinate."""

import math
from collections.abc import Callable
from functools import partial

import numpy as np

from ..._errors import InputError
from ..._fast.layout import Layout, Summary, summarize
from ..._fast.ordering import inverse, spatial_order
from ..._fast.runtime.jit import inline, kernel
from ..._fast.runtime.workers import Workers, iteration_blocks
from ..problem import Problem
from ..recipe import Stage
from ..terms import TERMS
from ..terms.term import Force, Iteration, Work
from .floor import Floor

_GAIN_STEP, _GAIN_DECAY, _LEAST_GAIN = np.float32(0.2), np.float32(0.8), np.float32(0.01)
MAX_STEP = np.float32(5)
_SAFE_SPEED = MAX_STEP / np.float32(3**0.5)  # along each axis, no step needs cutting below this
_RUNAWAY_SHARE = 0.9  # of cells still at the longest step when a stage ends
_CALM_MOMENTUM = np.float32(0.5)
_FLOOR_INTERVAL = 5  # iterations


def forces_of(problem: Problem, stage: Stage, workers: Workers) -> list[Force]:
    return [force for term in TERMS if (force := term.force(problem, stage, workers)) is not None]


def descend(
    problem: Problem, stage: Stage, start: np.ndarray, floor: Floor, workers: Workers, tick: Callable[[], object]
) -> tuple[np.ndarray, Floor]:
    """Return the positions and the floor after one stage, during which near cells lie near in memory too."""
    order = np.arange(len(start)) if stage.sums == "all pairs" else spatial_order(start, workers)
    place_of = inverse(order)
    forces = forces_of(problem.in_order(order), stage, workers)
    layout, floor = Layout.of(workers.take(start, order)), floor.renumbered(place_of)
    moved = np.empty_like(start)  # a second buffer, since other blocks still read the first
    velocity, gains = np.zeros_like(start), np.ones_like(start)
    row_blocks = iteration_blocks(len(start))

    def advance(works: list[Work], pace: tuple[np.float32, ...], rows: slice) -> Summary:
        slopes = np.zeros((rows.stop - rows.start, start.shape[1]), start.dtype)
        for work in works:
            work.add_to(slopes, rows)
        if _speed_up(slopes.reshape(-1), pace, velocity[rows].reshape(-1), gains[rows].reshape(-1)):
            _cut_long_steps(velocity[rows])
        np.add(layout.positions[rows], velocity[rows], out=moved[rows])
        return summarize(moved[rows])

    for iteration in range(stage.n_iter):
        if iteration % _FLOOR_INTERVAL == 0:
            floor = floor.following(layout)
        works = [force.at(Iteration(iteration, layout, floor.value)) for force in forces]
        workers.run([task for work in works for task in work.tasks])
        summaries = workers.map(partial(advance, works, _pace(stage, iteration)), row_blocks)
        layout, moved = Layout.of(moved, summaries), layout.positions
        if not math.isfinite(layout.mean_squared_distance):
            raise _diverged(stage)
        tick()
    if np.mean(np.linalg.norm(velocity[:: 1 + len(start) // 10_000], axis=1) > 0.99 * MAX_STEP) > _RUNAWAY_SHARE:
        raise _diverged(stage)
    return workers.take(layout.positions, place_of), floor.renumbered(order)


def _pace(stage: Stage, iteration: int) -> tuple[np.float32, np.float32]:
    """Return the learning rate and the momentum."""
    if (left := stage.n_iter - iteration) > stage.n_calm:
        return np.float32(stage.learning_rate), np.float32(stage.momentum)
    return np.float32(stage.learning_rate * left / stage.n_calm), _CALM_MOMENTUM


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
    decayed = gain * _GAIN_DECAY
    gain = gain + _GAIN_STEP if gradient * velocity < 0 else decayed if decayed > _LEAST_GAIN else _LEAST_GAIN
    return momentum * velocity - rate * gain * gradient, gain


@kernel
def _speed_up(slopes: np.ndarray, pace: tuple[np.float32, ...], speeds: np.ndarray, gains: np.ndarray) -> np.int32:
    """Return how many coordinates may now be too quick."""
    n_quick = np.int32(0)
    for k in range(len(slopes)):
        speeds[k], gains[k] = accelerate(slopes[k], pace[0], pace[1], speeds[k], gains[k])
        n_quick += abs(speeds[k]) > _SAFE_SPEED
    return n_quick


def _cut_long_steps(velocity: np.ndarray) -> None:
    quick = np.flatnonzero(np.abs(velocity) > _SAFE_SPEED) // velocity.shape[1]
    with np.errstate(over="ignore", invalid="ignore"):  # a run that diverges is refused by its positions
        lengths = np.linalg.norm(velocity[quick], axis=1, keepdims=True)
        velocity[quick] *= np.where(lengths < np.inf, np.minimum(MAX_STEP / lengths, 1), np.nan)
