"""The stages of a run. The map is laid out, on a sketch if there are many cells, and then finished in a last stage."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from ... import _regimes as regimes
from ..._fast.runtime.workers import Workers
from ..._fast.sampling import stream
from ..problem import Problem
from ..settings import Settings
from ..terms.term import Stage
from .descent import Gradient, descend
from .ease import ease_for
from .floor import Floor, first_floor
from .sketch import Sketch, at_full_size

_EXAGGERATED_ITERATIONS = _SETTLING_ITERATIONS = 100  # at most, and at least
_GATHERING = 1.8  # the exaggeration between the early stage and the last
_MOMENTUM = 0.8
_LATE_MOMENTUM = 0.9  # under tension or after a sketch, for a narrow map keeps fewer neighbours. At 0.93 none settles
_HASTE, _HASTE_AFTER_A_SKETCH = 1.2, 3.6  # times the learning rate that is stable on a small map
_HASTY_LAM = 5.0  # past it haste fades, since a map that λ collapses is as stiff as a small one
_LEAST_SKETCHED_ITERATIONS = 50
_LEAST_OWN_SHARE = 0.26  # of the iterations, which are run on all cells after a sketch


class Run:
    def __init__(self, lam: float, settings: Settings, workers: Workers, tick: Callable[[], object]) -> None:
        self._lam, self.settings, self._workers, self._tick = lam, settings, workers, tick
        self._rng = stream(settings.random_state, "descent")
        # A floor that is given asks for a cost that is fixed.
        self._eases = bool(lam) and settings.defaults.has_three_stages and isinstance(settings.floor, str)
        self._momentum = _LATE_MOMENTUM if lam and settings.tension else _MOMENTUM

    def optimize(self, problem: Problem) -> tuple[np.ndarray, Floor]:
        """Return the positions and the floor after at most `n_iter` iterations. `settings` then holds the ease."""
        n_iter = self.settings.n_iter
        n_last = _own_iterations(problem, n_iter)
        sketched = self._from_sketch(problem, min(n_iter - n_last, n_iter // 2))  # more gain nothing
        n_last = n_last if sketched else n_iter - n_iter // 2
        positions, floor = sketched or self._lay_out(problem, n_iter - n_last)
        if self._eases:
            self.settings = replace(self.settings, ease=ease_for(positions, problem))
        n_settling = n_last // 3 if sketched else max(_SETTLING_ITERATIONS, n_iter // 5)
        stage = self._late_stage(problem, n_last, self.settings.exaggeration, follows_sketch=bool(sketched))
        return self._descend(problem, positions, floor, replace(stage, n_rough=n_last - n_settling, is_last=True))

    def _lay_out(self, problem: Problem, n_iter: int) -> tuple[np.ndarray, Floor]:
        settings = self.settings
        n_early = min(_EXAGGERATED_ITERATIONS, settings.n_iter // 5, n_iter)
        floor = first_floor(settings, problem.long_distances, self._rng)
        if problem.start_name == "anchor":  # laid out already; exaggeration would cost 4% of the neighbours
            start = at_full_size(problem.start, len(problem.start), settings)
            return self._descend(problem, start, floor, self._late_stage(problem, n_iter, settings.exaggeration))
        exaggeration = max(settings.early_exaggeration, settings.exaggeration)
        early = Stage(n_early, exaggeration, self._rate(problem, exaggeration + self._lam), n_early, _MOMENTUM)
        positions, floor = self._descend(problem, problem.start, floor, early)
        return self._descend(problem, positions, floor, self._late_stage(problem, n_iter - n_early, self._gathering))

    def _from_sketch(self, problem: Problem, n_iter: int) -> tuple[np.ndarray, Floor] | None:
        """Lay the map out on a sketch, if one may serve, and put all cells on it."""
        is_worthwhile = len(problem.start) >= regimes.SKETCHED_CELLS and n_iter >= _LEAST_SKETCHED_ITERATIONS
        if not is_worthwhile or not self.settings.takes_shortcuts or problem.start_name == "array":
            return None  # in a start that is given, every cell's place counts
        if (sketch := Sketch.of(problem, self.settings, self._rng, self._workers)) is None:
            return None
        n_own = _own_iterations(sketch.problem, n_iter)
        if from_smaller := self._from_sketch(sketch.problem, n_iter - n_own):
            stage = self._late_stage(sketch.problem, n_own, self._gathering, follows_sketch=True)
            positions, floor = self._descend(sketch.problem, *from_smaller, stage)
        else:
            positions, floor = self._lay_out(sketch.problem, n_iter)
        own_floor = first_floor(self.settings, problem.long_distances, self._rng)
        return sketch.spread(positions, problem, self.settings, self._rng, self._workers), own_floor.resuming(floor)

    @property
    def _gathering(self) -> float:
        return max(self.settings.exaggeration, min(_GATHERING, self.settings.early_exaggeration) if self._eases else 1)

    def _late_stage(self, problem: Problem, n_iter: int, exaggeration: float, *, follows_sketch: bool = False) -> Stage:
        momentum = _LATE_MOMENTUM if follows_sketch else self._momentum
        haste = _HASTE_AFTER_A_SKETCH if follows_sketch else _HASTE
        haste = 1 + (haste - 1) * _HASTY_LAM / max(self._lam, _HASTY_LAM)
        rate = self._rate(problem, (exaggeration + self._lam / 10) / haste)
        return Stage(n_iter, exaggeration, rate, n_iter, momentum, follows_sketch)

    def _rate(self, problem: Problem, stiffness: float) -> float:
        """The stable rate falls as exaggeration or λ stiffens the forces."""
        given = self.settings.learning_rate
        return len(problem.start) / (4 * stiffness) if given == "auto" else given

    def _descend(self, problem: Problem, positions: np.ndarray, floor: Floor, stage: Stage) -> tuple[np.ndarray, Floor]:
        if not stage.n_iter:
            return positions, floor
        on_a_mesh = self.settings.n_components == 2 and not self.settings.uses_all_pairs(len(positions))
        workers = Workers(1) if on_a_mesh and len(positions) <= regimes.ONE_THREAD_CELLS else self._workers
        gradient = Gradient(problem, self._lam, self.settings, stage, positions, workers)
        return descend(gradient, positions, floor, stage, workers, self._tick)


def _own_iterations(problem: Problem, n_iter: int) -> int:
    """Those after a sketch. Their share falls smoothly with the cells, so that no size brings a step in quality."""
    return round(n_iter * max(_LEAST_OWN_SHARE, 0.6 * regimes.SKETCHED_CELLS / len(problem.start)))
